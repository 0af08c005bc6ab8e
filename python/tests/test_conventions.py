"""scikit-learn's conventions, and XGBoost's parameters."""

import inspect
import pickle

import numpy as np
import pytest
import xgboost as xgb
from conftest import contents
from ringfold import RingfoldClassifier, RingfoldRegressor
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

PAIRS = [(RingfoldRegressor, xgb.XGBRegressor), (RingfoldClassifier, xgb.XGBClassifier)]


@parametrize_with_checks([RingfoldRegressor(n_estimators=10), RingfoldClassifier(n_estimators=10)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
def test_parameters_and_defaults_are_xgboosts(ours, theirs):
    own, expected = ours().get_params(), theirs().get_params()
    assert own.keys() - expected.keys() == {"devices", "gradient_bits"}
    np.testing.assert_equal({name: own[name] for name in expected}, expected)
    assert repr(ours(max_depth=3, eta=0.1)) == f"{ours.__name__}(eta=0.1, max_depth=3)"
    assert "max_depth" in inspect.signature(ours).parameters


@pytest.mark.parametrize(
    "params",
    [
        {"learning_rate": np.float32(0.1), "max_depth": np.int64(3), "reg_lambda": 2},
        {"eta": "0.1", "max_depth": 3.0, "lambda": 2.0, "n_jobs": -1, "nthread": 3, "verbosity": 0},
        {"eta": 0.1, "learning_rate": 0.1, "max_depth": 3, "reg_lambda": 2, "device": "cuda:0"},
        {"eta": 0.1, "max_depth": 3, "reg_lambda": 2, "tree_method": "hist", "booster": "gbtree"},
    ],
)
def test_spellings_give_one_model(numbers, params):
    X, y, _ = numbers
    expected = RingfoldRegressor(n_estimators=3, learning_rate=0.1, max_depth=3, reg_lambda=2.0)
    model = clone(RingfoldRegressor(n_estimators=3).set_params(**params))
    assert contents(model.fit(X, y)) == contents(expected.fit(X, y))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_dept": 3}, "'max_dept'.*did you mean 'max_depth'"),
        ({"tree_method": "exact"}, "tree_method is 'exact'"),
        ({"booster": "dart"}, "booster is 'dart'"),
        ({"rate_drop": 0.1}, "rate_drop is 0.1"),
        ({"sampling_method": "gradient_based"}, "sampling_method"),
        ({"feature_weights": np.ones(5)}, "feature_weights"),
        ({"callbacks": [object()]}, "early_stopping_rounds"),
        ({"eta": 0.1, "learning_rate": 0.2}, "they are one parameter"),
        ({"max_depth": 2.5}, 'max_depth is "2.5"'),
        ({"max_depth": -1}, 'max_depth is "-1"'),
        ({"subsample": 1.5}, "subsample is 1.5"),
        ({"reg_lambda": -1}, "reg_lambda is -1"),
        ({"objective": "rank:ndcg"}, "rank:ndcg"),
        ({"objective": "reg:quantileerror"}, "quantile_alpha"),
        ({"objective": "reg:pseudohubererror", "scale_pos_weight": 2}, "no effect"),
        ({"objective": "reg:absoluteerror", "monotone_constraints": (1,)}, "monotone"),
        ({"eval_metric": "accuracy"}, "no metric"),
        ({"early_stopping_rounds": 5}, "needs a validation set"),
        ({"monotone_constraints": {"age": 1}}, "'age'"),
        ({"monotone_constraints": (1,) * 6}, "6 monotone_constraints"),
        ({"devices": [99]}, r"devices is \[99\]"),
        ({"device": "tpu"}, "'tpu'"),
        ({"missing": "?"}, "missing is"),
    ],
)
def test_nothing_is_ignored_in_silence(numbers, params, message):
    X, y, _ = numbers
    with pytest.raises(ValueError, match=message):
        RingfoldRegressor(**params).fit(X, y)


def test_set_params_refuses_a_misspelt_name():
    with pytest.raises(ValueError, match="did you mean 'subsample'"):
        RingfoldClassifier().set_params(sub_sample=0.5)


def test_constraints_take_names(flights):
    X, y = flights
    by_name = {"monotone_constraints": {"hour": 1}, "interaction_constraints": [["day", "dest"]]}
    by_index = {"monotone_constraints": "(0,0,1)", "interaction_constraints": "[[1, 6]]"}
    models = [RingfoldRegressor(n_estimators=3, **own).fit(X, y) for own in (by_name, by_index, {})]
    assert contents(models[0]) == contents(models[1]) != contents(models[2])


class Wrapper(RingfoldRegressor):
    def __init__(self, share=0.1, **kwargs):
        super().__init__(**kwargs)
        self.share = share


class Narrow(RingfoldRegressor):
    def __init__(self, share=0.1, max_depth=None):
        super().__init__(max_depth=max_depth)
        self.share = share


@pytest.mark.parametrize("subclass", [Wrapper, Narrow])
def test_a_subclass_may_have_parameters_of_its_own(subclass):
    X = np.arange(50.0).reshape(-1, 1)
    model = clone(subclass(max_depth=1).set_params(share=0.3)).fit(X, X[:, 0])
    model = clone(pickle.loads(pickle.dumps(model))).fit(X, X[:, 0])
    assert (model.share, model.max_depth) == (0.3, 1)
    plain = RingfoldRegressor(max_depth=1).fit(X, X[:, 0])
    assert model.predict(X).tolist() == plain.predict(X).tolist()
