"""Training, with stock XGBoost as the oracle. These rows get a bin for each value from both."""

import numpy as np
import pytest
import xgboost as xgb
from ringfold import RingfoldClassifier, RingfoldRegressor
from sklearn import metrics

ON_VALUES = ["rmse", "rmsle", "mae", "mape"]

LABELS = {
    "hours": lambda delay: 2 + delay / 60,
    "late": lambda delay: delay > 10,
    "quarters": lambda delay: np.maximum(delay, 0) // 15,
    "classes": lambda delay: np.digitize(delay, [-10, 10, 60]),
}

RUNS = [
    ("hours", {"eval_metric": [*ON_VALUES, "mphe"]}),
    ("hours", {"objective": "reg:gamma", "eval_metric": ["gamma-deviance", *ON_VALUES]}),
    ("hours", {"objective": "reg:pseudohubererror", "huber_slope": 2.5}),
    ("hours", {"num_parallel_tree": 3, "reg_alpha": 2, "gamma": 0.1, "base_score": 1.5}),
    ("hours", {"monotone_constraints": (0, 0, 1, -1), "interaction_constraints": "[[0,4],[2,3]]"}),
    ("hours", {"grow_policy": "lossguide", "max_leaves": 9, "max_depth": 0}),
    ("late", {"objective": "reg:logistic"}),
    ("late", {"objective": "binary:logistic"}),
    (
        "late",
        {"objective": "binary:logistic", "eval_metric": ["error", "error@0.3", "auc", "aucpr"]},
    ),
    ("late", {"objective": "binary:logistic", "scale_pos_weight": 3.5}),
    ("late", {"scale_pos_weight": 0.5, "eval_metric": ["auc", "error"]}),
    ("quarters", {"objective": "count:poisson"}),
    ("quarters", {"objective": "count:poisson", "max_delta_step": 0.3, "eval_metric": "mae"}),
    ("quarters", {"objective": "reg:tweedie", "tweedie_variance_power": 1.3}),
    (
        "quarters",
        {"objective": "reg:tweedie", "eval_metric": ["poisson-nloglik", "tweedie-nloglik@1.7"]},
    ),
    ("classes", {"objective": "multi:softprob", "num_class": 4}),
    ("classes", {"objective": "multi:softmax", "num_class": 4, "eval_metric": "merror"}),
    ("classes", {"objective": "multi:softprob", "num_class": 4, "eval_metric": ["auc", "aucpr"]}),
]


def fit_both(kinds, params, X, y, weights, **more):
    """The second validation set has other weights, and rows that training saw: no ties matter."""
    sets = {"eval_set": [(X, y), (X[::2], y[::2])], "verbose": False, "sample_weight": weights}
    if weights is not None:
        sets["sample_weight_eval_set"] = [weights, weights[::-1][::2]]
    settings = {"n_estimators": 6, "max_depth": 3, "max_bin": 1000} | params
    return [kind(**settings).fit(X, y, **sets, **more) for kind in kinds]


def assert_same_history(ours, theirs):
    assert list(ours.evals_result()) == list(theirs.evals_result())
    for name, scores in theirs.evals_result().items():
        assert list(ours.evals_result()[name]) == list(scores)
        for metric, values in scores.items():
            np.testing.assert_allclose(
                ours.evals_result()[name][metric], values, 2e-5, err_msg=metric
            )


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("label", "params"), RUNS, ids=str)
def test_each_objective_and_metric_follows_xgboost(numbers, label, params, is_weighted):
    X, delay, weights = numbers
    kinds = RingfoldRegressor, xgb.XGBRegressor
    ours, theirs = fit_both(
        kinds, params, X, LABELS[label](delay), weights if is_weighted else None
    )
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, 1e-5, 1e-6)
    assert_same_history(ours, theirs)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), 1e-4, 1e-5)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, 1e-3, 1e-6)


def test_base_margins_follow_xgboost(numbers):
    X, delay, weights = numbers
    base = np.random.default_rng(1).normal(size=(len(X), 4))
    more = {"base_margin": base, "base_margin_eval_set": [base, -base[::2]]}
    kinds = RingfoldClassifier, xgb.XGBClassifier
    ours, theirs = fit_both(kinds, {}, X, LABELS["classes"](delay), weights, **more)
    assert_same_history(ours, theirs)
    for given in None, base:
        expected = theirs.predict_proba(X, base_margin=given)
        np.testing.assert_allclose(ours.predict_proba(X, base_margin=given), expected, atol=1e-5)


def test_functions_follow_xgboost(numbers):
    def log_cosh(y_true, y_pred, sample_weight):
        return np.tanh(y_pred - y_true) * sample_weight, sample_weight

    def softmax(y_true, y_pred):
        chances = np.exp(y_pred) / np.exp(y_pred).sum(axis=1, keepdims=True)
        return chances - np.eye(4)[y_true.astype(int)], chances * (1 - chances)

    X, delay, weights = numbers
    params = {"objective": log_cosh, "eval_metric": metrics.mean_absolute_error}
    ours, theirs = fit_both([RingfoldRegressor, xgb.XGBRegressor], params, X, delay / 60, weights)
    assert_same_history(ours, theirs)
    kinds = RingfoldClassifier, xgb.XGBClassifier
    ours, theirs = fit_both(kinds, {"objective": softmax}, X, LABELS["classes"](delay), None)
    assert_same_history(ours, theirs)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("metric", ["logloss", "auc", metrics.brier_score_loss])
def test_early_stopping_follows_xgboost(numbers, metric, capsys):
    X, delay, _ = numbers
    X, y = X[:, :3], delay > 10
    params = {
        "eval_metric": metric,
        "early_stopping_rounds": 4,
        "max_depth": 2,
        "learning_rate": 0.8,
    }
    models, printed = [], []
    for kind in RingfoldClassifier, xgb.XGBClassifier:
        models.append(kind(**params).fit(X[::2], y[::2], eval_set=[(X[1::2], y[1::2])], verbose=3))
        printed.append([line.split(":")[0] for line in capsys.readouterr().out.splitlines()])
    ours, theirs = models
    assert 0 < ours.best_iteration == theirs.best_iteration < 90
    assert ours.best_score == pytest.approx(theirs.best_score, 1e-5)
    assert printed[0] == printed[1]
    assert_same_history(ours, theirs)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    assert ours.to_xgboost().num_boosted_rounds() == ours.best_iteration + 1


def test_scikit_learns_scores_are_maximised(numbers):
    X, delay, _ = numbers
    model = RingfoldClassifier(eval_metric=metrics.roc_auc_score, early_stopping_rounds=3)
    model.fit(X[::2], delay[::2] > 10, eval_set=[(X[1::2], delay[1::2] > 10)], verbose=False)
    assert model.best_score == max(model.evals_result()["validation_0"]["roc_auc_score"])


def test_pseudo_huber_starts_among_labels_that_are_far_from_zero(numbers):
    X, delay, _ = numbers
    model = RingfoldRegressor(objective="reg:pseudohubererror", huber_slope=30).fit(X, delay + 1000)
    assert model.score(X, delay + 1000) > 0.7
