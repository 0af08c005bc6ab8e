"""Every form of the same rows gives the same model, and a bad one gets a message."""

import datetime
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from conftest import contents
from ringfold import RingfoldClassifier, RingfoldRegressor, _tables


def fitted(X, y, **params):
    return RingfoldRegressor(n_estimators=3, **params).fit(X, y)


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    monkeypatch.setattr(_tables, "BATCH_VALUES", 4001)


def unaligned(X):
    return np.frombuffer(b"x" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


def with_duplicates(X):
    """Each entry as two halves, in a row's columns backwards."""
    columns = np.tile(np.arange(X.shape[1])[::-1], 2 * len(X))
    values = np.hstack([X[:, ::-1] / 2] * 2).ravel()
    return scipy.sparse.csr_array((values, columns, np.arange(len(X) + 1) * 2 * X.shape[1]))


FORMS = {
    **{
        kind: lambda X, kind=kind: X.astype(kind)
        for kind in ["f2", ">f4", "f8", "g", "i2", "u8", "O"]
    },
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "backwards": lambda X: X[::-1].copy()[::-1],
    "unaligned": unaligned,
    "lists": np.ndarray.tolist,
    "duplicates": with_duplicates,
    **{kind: getattr(scipy.sparse, kind) for kind in ["csr_matrix", "csc_array", "coo_array"]},
}


@pytest.mark.parametrize("form", FORMS)
def test_arrays_of_any_type_and_layout(numbers, form):
    X, y = numbers[0][:, :3].copy(), numbers[1]
    expected, model = fitted(X, y), fitted(FORMS[form](X), y)
    assert contents(model) == contents(expected)
    np.testing.assert_array_equal(model.predict(FORMS[form](X)), expected.predict(X))


def test_all_ways_to_say_missing(numbers):
    X, y, _ = numbers
    gaps = np.isnan(X)
    expected = contents(fitted(X, y))
    assert contents(fitted(np.ma.array(np.nan_to_num(X), mask=gaps), y)) == expected
    assert contents(fitted(np.where(gaps, -999, X), y, missing=-999)) == expected
    assert contents(fitted(scipy.sparse.coo_array((X[~gaps], np.nonzero(~gaps))), y)) == expected


def test_a_c_ordered_float32_array_is_not_copied(monkeypatch):
    monkeypatch.setattr(_tables, "BATCH_VALUES", 1 << 30)
    X = np.random.default_rng(0).random((20_000, 50), np.float32)
    peaks = []
    for own in X, X.astype(float):
        tracemalloc.start()
        fitted(own, X[:, 0], max_depth=2)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[0] < X.nbytes / 8 and peaks[1] > X.nbytes


@pytest.fixture
def frame(flights):
    """With a gap in each kind of column."""
    X, y = flights
    X = X.astype({"carrier": str, "dest": str}).assign(is_late=(X["hour"] > 17).astype("boolean"))
    X = X.astype({"day": "Int64"})
    X.loc[::13, ["day", "carrier", "is_late"]] = None
    return X, y


def chunked(table):
    return pa.concat_tables([table[:1000], table[1000:1000], table[1000:]])


def dictionaries(X):
    halves = [
        pa.table(X[part].astype({"dest": "category"})) for part in (slice(999), slice(999, None))
    ]
    return pa.concat_tables([half.select(list(X)) for half in halves], promote_options="permissive")


FRAMES = {
    "category": lambda X: X.astype({"carrier": "category", "dest": "category"}),
    "other codes": lambda X: X.assign(dest=pd.Categorical(X["dest"], X["dest"].unique())),
    "object": lambda X: X.astype({"carrier": object, "dest": "string[python]"}),
    "nullable": lambda X: X.convert_dtypes(),
    "backed by arrow": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "sparse and half": lambda X: X.astype({"dep_delay": "Sparse[float]", "month": "float16"}),
    "index": lambda X: X.set_index(np.arange(len(X))[::-1] % 7),
    "polars": pl.from_pandas,
    "polars categorical": lambda X: pl.from_pandas(X).cast(
        {"carrier": pl.Categorical, "dest": pl.Categorical}
    ),
    "polars enum": lambda X: pl.from_pandas(X).cast({"dest": pl.Enum(X["dest"].unique().tolist())}),
    "polars decimal": lambda X: pl.from_pandas(X).cast({"day": pl.Decimal(10, 2)}),
    "arrow": lambda X: chunked(pa.table(X)),
    "arrow batch": pa.RecordBatch.from_pandas,
    "arrow dictionaries": dictionaries,
}


@pytest.mark.parametrize("form", FRAMES)
def test_frames_of_any_library(frame, form):
    X, y = frame
    expected, model = fitted(X, y), fitted(FRAMES[form](X), pl.Series(y))
    assert contents(model) == contents(expected)
    assert model.feature_names_in_.tolist() == list(X)
    assert all(model.feature_importances_[5:7] > 0)
    np.testing.assert_array_equal(expected.predict(FRAMES[form](X)), expected.predict(X))


def test_a_frames_numbers_are_an_arrays(frame):
    X, y = frame
    X = X.drop(columns=["carrier", "dest"])
    array = X.to_numpy(float, na_value=np.nan)
    np.testing.assert_array_equal(fitted(X, y).predict(X), fitted(array, y).predict(array))


def test_columns_and_categories_go_by_name(frame):
    X, y = frame
    X["gate"] = pd.Categorical(X["month"] * 10)
    y = y + 30 * (X["month"] % 2)
    model = fitted(X, y)
    expected = model.predict(X)
    np.testing.assert_array_equal(model.predict(X[X.columns[::-1]]), expected)
    np.testing.assert_array_equal(model.predict(X.astype({"gate": float})), expected)
    for row in range(15):
        record = {name: [None if pd.isna(own) else own] for name, own in X.iloc[row].items()}
        for library in pd.DataFrame, pl.DataFrame, pa.table:
            assert model.predict(library(record)) == expected[row]
    unseen = model.predict(X.assign(dest="Atlantis", gate=7))
    np.testing.assert_array_equal(unseen, model.predict(X.assign(dest=None, gate=np.nan)))
    assert (unseen != expected).any() and model.predict(X[:0]).shape == (0,)


def test_a_default_frames_columns_go_by_name_too(numbers):
    X, y = pd.DataFrame(numbers[0]), numbers[1]
    model = fitted(X, y)
    np.testing.assert_array_equal(model.predict(X[[4, 3, 2, 1, 0]]), model.predict(numbers[0]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.rename(columns={"day": "Day"}), r"lacks the columns \['day'\].*\['Day'\]"),
        (lambda X: X.drop(columns="dest"), r"lacks the columns \['dest'\]"),
        (lambda X: X.assign(label=1), r"\['label'\]"),
        (lambda X: X.rename(columns={"day": "hour"}), "2 columns named 'hour'"),
        (lambda X: X.assign(dest=X["dest"].factorize()[0]), "'dest' has numbers"),
        (lambda X: X.astype({"hour": "category"}), "'hour' has categories"),
        (lambda X: X.assign(day=pd.Timestamp("2013-01-01")), "'day' holds datetime"),
        (lambda X: X.assign(day=datetime.date(2013, 1, 1)), "'day' holds objects, among them date"),
        (
            lambda X: X.assign(dest=["a"] * (len(X) - 1) + [3]),
            "'dest' holds objects, among them int",
        ),
        (lambda X: X.assign(dest=[[1]] * len(X)), "'dest' holds objects"),
        (
            lambda X: pl.from_pandas(X).with_columns(day=datetime.date(2013, 1, 1)),
            "'day' holds Date",
        ),
        (lambda X: np.zeros(X.shape), "'carrier' by their names"),
    ],
)
def test_columns_are_never_misread(frame, change, message):
    X, y = frame
    with pytest.raises(ValueError, match=message):
        fitted(X, y).predict(change(X))


@pytest.mark.parametrize(
    "classes",
    [["früh", "on time", "spät"], [False, True], [-5, 3, 2**60], [0.5, 1.5, 2.25], [1.0, 2.0]],
    ids=str,
)
@pytest.mark.parametrize("form", [np.array, list, pd.Series, pd.Categorical, pl.Series, pa.array])
def test_labels_of_any_type(numbers, classes, form, tmp_path):
    X, delay, _ = numbers
    indices = np.digitize(delay, [0, 30][: len(classes) - 1])
    y = form([classes[index] for index in indices])
    model = RingfoldClassifier(n_estimators=2).fit(X, y, eval_set=[(X[:9], y[:9])], verbose=False)
    expected = np.array(classes)[RingfoldClassifier(n_estimators=2).fit(X, indices).predict(X)]
    model.save_model(tmp_path / "model.json")
    for own in (
        model,
        RingfoldClassifier().load_model(tmp_path / "model.json"),
        pickle.loads(pickle.dumps(model)),
    ):
        assert repr(own.classes_.tolist()) == repr(classes)
        assert own.predict(X).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (RingfoldRegressor, {"y": [1, 2, np.nan, 4]}, "row 2 has the label NaN"),
        (RingfoldRegressor, {"y": pd.array([1, None, 3, 4], "Int64")}, "row 1 has the label NaN"),
        (RingfoldRegressor, {"y": [1, None, 3, 4]}, "None in row 1"),
        (RingfoldRegressor, {"y": list("abcd")}, "in row 0, which is not a number"),
        (RingfoldRegressor, {"y": [1, 2, 3]}, "X has 4 rows, and y has 3"),
        (RingfoldRegressor, {"y": np.ones((4, 2))}, "MultiOutputRegressor"),
        (RingfoldRegressor, {"sample_weight": [1, 1, 1, -2]}, "row 3 has the weight -2"),
        (RingfoldRegressor, {"base_margin": [0, np.inf, 0, 0]}, "row 1 has the base margin inf"),
        (RingfoldRegressor, {"eval_set": (np.eye(4), np.ones(4))}, "list of pairs"),
        (RingfoldRegressor, {"eval_set": [(np.eye(3), np.ones(3))]}, "X has 3 features"),
        (RingfoldRegressor, {"eval_set": [(np.eye(4), [0, 1, 1, np.nan])]}, "validation_0.*row 3"),
        (RingfoldClassifier, {"y": ["a", "b", None, "a"]}, "None in row 2"),
        (RingfoldClassifier, {"y": [0, 1, 1, np.nan]}, "nan in row 3"),
        (RingfoldClassifier, {"y": pd.Series(["a", 1, 1, "a"])}, "mixes strings and numbers"),
        (RingfoldClassifier, {"y": [1, 1, 1, 1]}, "only one class"),
        (
            RingfoldClassifier,
            {"eval_set": [(np.eye(4), [0, 1, 2, 0])]},
            r"eval_set\[0\] has the label 2",
        ),
    ],
)
def test_bad_labels_and_weights_are_named(kind, arguments, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(**{"X": np.eye(4), "y": [0, 1, 0, 1]} | arguments)


def test_going_on_with_new_categories_keeps_the_old_codes(frame):
    X, y = frame
    early = X["dest"] > "M"
    first = fitted(X[early], y[early])
    more = RingfoldRegressor(n_estimators=3).fit(X[X.columns[::-1]], y, xgb_model=first)
    np.testing.assert_array_equal(more.predict(X, iteration_range=(0, 3)), first.predict(X))
    assert (more.predict(X[~early]) != more.predict(X[~early].assign(dest=None))).any()


def test_categories_match_whatever_the_type_of_their_numbers():
    k = np.arange(200) % 4

    def frame(values):
        return pd.DataFrame({"v": values})

    tenths = k * 0.1 + 0.1
    for training, other in [
        (pd.Categorical(tenths), pd.Categorical(tenths.astype(np.float32))),
        (pd.cut(k, [-1, 0, 1, 2, 3]), pd.cut(k, [-1.0, 0, 1, 2, 3])),
    ]:
        model = fitted(frame(training), k)
        assert len(set(model.predict(frame(other)))) == 4
        assert model.predict(frame(other)).tolist() == model.predict(frame(training)).tolist()
    with pytest.raises(ValueError, match="'v' has nested categories"):
        model.predict(pa.Table.from_pandas(frame(training)))
    with pytest.raises(ValueError, match="'v' has numbers, and the model has categories"):
        fitted(frame(pd.Categorical(10 * k + 10)), k).predict(frame(k))


def test_booleans_with_gaps_are_numbers():
    y = np.arange(90) % 3
    objects, numbers = pd.Series([True, False, None] * 30), pd.Series([1, 0, np.nan] * 30)
    assert contents(fitted(objects.to_frame("b"), y)) == contents(fitted(numbers.to_frame("b"), y))


def test_a_column_with_too_many_categories_is_named():
    y = np.arange(65_537)
    with pytest.raises(ValueError, match=r'feature 1 \("id"\) .* limit of 65536 categories'):
        fitted(pd.DataFrame({"day": y % 7, "id": y.astype(str)}), y)
