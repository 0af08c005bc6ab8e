"""XGBoost reads ringfold's models, and ringfold reads XGBoost's."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost as xgb
from conftest import ROOT, contents
from ringfold import RingfoldClassifier, RingfoldRegressor, _core
from safetensors import safe_open

NAMES = ["Zürich", "東京", "a", "", 'q"\\', "NaN", "Ω", "b\tc\n", "🙂"]


def assert_agree(model, booster, X, matrix):
    """Margins, predictions, leaves and importances, and SHAP values that add up."""
    margins = model.predict(X, output_margin=True)
    np.testing.assert_allclose(margins, booster.predict(matrix, output_margin=True), 1e-5, 1e-5)
    np.testing.assert_allclose(model.predict(X), booster.predict(matrix), 1e-5, 1e-5)
    np.testing.assert_array_equal(model.apply(X), booster.predict(matrix, pred_leaf=True))
    expected = booster.predict(matrix, output_margin=True, iteration_range=(1, 3))
    some = model.predict(X, output_margin=True, iteration_range=(1, 3))
    np.testing.assert_allclose(some, expected, 1e-5, 1e-5)
    shap = booster.predict(matrix.slice(range(100)), pred_contribs=True)
    np.testing.assert_allclose(shap.sum(axis=-1), margins[:100], atol=1e-5 * abs(margins).max())
    names = booster.feature_names or [f"f{feature}" for feature in range(X.shape[1])]
    for kind in "weight", "gain", "cover", "total_gain", "total_cover":
        scores = booster.get_score(importance_type=kind)
        expected = np.array([scores.get(name, 0) for name in names])
        model.set_params(importance_type=kind)
        np.testing.assert_allclose(model.feature_importances_, expected / expected.sum(), 1e-4)


def assert_xgboost_reads(model, X, matrix, folder):
    read = []
    for name in "model.json", "model.ubj":
        model.save_model(folder / name)
        booster = xgb.Booster(model_file=folder / name)
        assert_agree(model, booster, X, matrix)
        assert contents(RingfoldRegressor().load_model(folder / name)) == contents(model)
        read.append(booster.save_raw())
    assert read[0] == read[1], "XGBoost gets the same bits from the text"
    json.loads((folder / "model.json").read_text("utf-8"), parse_constant=pytest.fail)


def assert_ringfold_reads(booster, X, matrix, folder):
    for name in "theirs.json", "theirs.ubj":
        booster.save_model(folder / name)
        model = RingfoldRegressor().load_model(folder / name)
        assert_agree(model, booster, X, matrix)
    assert_xgboost_reads(model, X, matrix, folder)


@pytest.mark.parametrize(
    "path", sorted((ROOT / "cases/tables").iterdir()), ids=lambda path: path.stem
)
def test_every_tables_model_goes_both_ways(path, tmp_path):
    with safe_open(path, "numpy") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        settings = file.metadata()
    types = ["c" if flag else "q" for flag in tensors["categorical"]]

    def rows(prefix):
        values = tensors[f"{prefix}values"]
        if values.ndim == 2:
            return values
        parts = (
            values,
            tensors[f"{prefix}columns"].astype(int),
            tensors[f"{prefix}row_ptrs"].astype(int),
        )
        return scipy.sparse.csr_array(parts, (len(parts[2]) - 1, len(types)))

    params = {name: value for name, value in settings.items() if name in _core.parameter_names()}
    params |= {"n_estimators": int(params.pop("rounds")), "feature_types": types}
    params |= {"max_bin": int(params["max_bin"])}
    params |= {"monotone_constraints": tuple(tensors["monotone"].tolist())}
    params |= {"num_class": settings["classes"]} if settings["classes"] != "1" else {}
    X = rows("valid_")
    X = np.vstack([X, X]) if X.shape[0] < 100 else X
    matrix = xgb.DMatrix(X, feature_types=types, enable_categorical=True)
    assert_xgboost_reads(
        RingfoldRegressor(**params).fit(rows(""), tensors["label"]), X, matrix, tmp_path
    )
    theirs = xgb.XGBRegressor(**params).fit(rows(""), tensors["label"])
    assert_ringfold_reads(theirs.get_booster(), X, matrix, tmp_path)


@pytest.fixture
def awkward(flights):
    """With non-ASCII names, integer categories of several types, and a gap that says much."""
    X, delay = flights
    X = X.rename(columns={"day": "Tag ü 日"})
    X["city"] = pd.Categorical(np.array(NAMES)[X["hour"] % len(NAMES)], NAMES)
    X["gate"] = pd.Categorical((X["month"] * 7 - 20).astype("int16"))
    X["wide"] = pd.Categorical((X["month"] * 5000 + 1).astype("uint16"))
    X["known"] = X["dep_delay"] * 0
    X["dep_delay"] = X["dep_delay"].fillna(0)
    return X, delay + 80 * X["known"].isna() + 10 * (X["hour"] % 9) + 9 * (X["month"] % 3)


def test_deep_trees_infinite_thresholds_and_names_go_both_ways(awkward, tmp_path):
    X, y = awkward
    # Other codes than in training, which XGBoost must match by name.
    other = X.assign(city=X["city"].cat.reorder_categories(NAMES[::-1]))
    matrix = xgb.DMatrix(other, enable_categorical=True)
    model = RingfoldRegressor(n_estimators=4, max_depth=12).fit(X, y)
    assert_xgboost_reads(model, other, matrix, tmp_path)
    text = (tmp_path / "model.json").read_text("utf-8")
    trees = json.loads(text)["learner"]["gradient_booster"]["model"]["trees"]
    assert any(abs(value) > 1e38 for tree in trees for value in tree["split_conditions"])
    assert (
        max(
            len(dump) - len(dump.lstrip("\t"))
            for dump in model.to_xgboost().get_dump()[0].split("\n")
        )
        == 12
    )
    theirs = xgb.XGBRegressor(n_estimators=4, max_depth=12).fit(X, y)
    assert_ringfold_reads(theirs.get_booster(), other, matrix, tmp_path)


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize(
    "params",
    [
        {"booster": "dart", "rate_drop": 0.5, "objective": "binary:logistic"},
        {"tree_method": "exact", "gamma": 3},
        {"num_parallel_tree": 2, "subsample": 0.5, "objective": "multi:softmax", "num_class": 3},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.5, 0.9]},
        *(
            {"objective": name}
            for name in ["binary:logitraw", "binary:hinge", "reg:squaredlogerror"]
        ),
        *({"objective": name} for name in ["rank:ndcg", "survival:cox", "reg:absoluteerror"]),
        {"targets": 2},
    ],
    ids=str,
)
def test_ringfold_predicts_models_that_it_does_not_train(numbers, params, tmp_path):
    X, delay, _ = numbers
    X, params = X[:300], dict(params)
    y = np.stack([delay > 10, delay > -5], 1)[:300, : params.pop("targets", 1)]
    booster = xgb.train(params, xgb.DMatrix(X, y + ("cox" in str(params))), 5)
    if "gamma" in params:
        assert b'"num_deleted":"0"' not in booster[0].save_raw("json")
    assert_ringfold_reads(booster, X, xgb.DMatrix(X), tmp_path)


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "reg:absoluteerror"},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.5, 0.9]},
        {"objective": "reg:quantileerror", "quantile_alpha": 0.3},
        {"objective": "reg:tweedie", "num_parallel_tree": 2, "subsample": 0.7},
        *({"objective": name} for name in ["count:poisson", "reg:gamma", "reg:pseudohubererror"]),
    ],
    ids=str,
)
def test_xgboost_predicts_and_goes_on_from_each_objective(numbers, params, tmp_path):
    X, delay, _ = numbers
    y = 2 + delay / 60
    model = RingfoldRegressor(n_estimators=4, **params).fit(X, y)
    assert_xgboost_reads(model, X, xgb.DMatrix(X), tmp_path)
    assert (
        xgb.train({}, xgb.DMatrix(X, y), 2, xgb_model=model.to_xgboost()).num_boosted_rounds() == 6
    )


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize(
    ("params", "name"),
    [
        ({"booster": "gblinear"}, "gblinear"),
        ({"multi_strategy": "multi_output_tree"}, "multi_output_tree"),
        ({"objective": "reg:expectileerror", "expectile_alpha": 0.3}, "reg:expectileerror"),
    ],
)
def test_other_models_are_refused_by_name(numbers, params, name):
    X, delay, _ = numbers
    y = np.stack([delay, -delay], 1) if "multi_strategy" in params else delay
    booster = xgb.train(params, xgb.DMatrix(X, y), 2)
    for form in "json", "ubj":
        with pytest.raises(ValueError, match=name):
            RingfoldRegressor().load_model(booster.save_raw(form))


def test_the_estimators_read_each_others_files_and_go_on(flights, tmp_path):
    X, delay = flights
    y = np.digitize(delay, [0, 30])
    path = tmp_path / "model.json"
    ours = RingfoldClassifier(n_estimators=3).fit(X, y)
    ours.save_model(path)
    theirs = xgb.XGBClassifier()
    theirs.load_model(path)
    np.testing.assert_array_equal(theirs.predict(X), ours.predict(X))

    theirs = xgb.XGBClassifier(early_stopping_rounds=3, objective="multi:softmax")
    theirs.fit(X[::2], y[::2], eval_set=[(X[1::2], y[1::2])], verbose=False).save_model(path)
    ours = RingfoldClassifier().load_model(path)
    assert ours.best_iteration == theirs.best_iteration
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)

    more = RingfoldClassifier(n_estimators=5).fit(X, y, xgb_model=theirs)
    assert more.to_xgboost().num_boosted_rounds() == theirs.get_booster().num_boosted_rounds() + 5
    assert more.score(X, y) > ours.score(X, y) and not hasattr(more, "best_iteration")


def test_infinite_values_go_the_same_way_in_xgboost():
    X = np.tile([1, 2, np.inf, -np.inf, np.nan, np.nan], 5).reshape(-1, 1)
    y = 10.0 * np.isnan(X[:, 0])
    for rows in (slice(None), ~np.isinf(X[:, 0])):
        model = RingfoldRegressor(n_estimators=1, learning_rate=1, reg_lambda=0)
        model.fit(X[rows], y[rows])
        np.testing.assert_allclose(model.predict(X), y, atol=1e-5)
        np.testing.assert_allclose(model.to_xgboost().inplace_predict(X), y, atol=1e-5)
