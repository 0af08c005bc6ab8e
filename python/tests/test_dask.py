"""On a cluster of real processes, which are all on loopback."""

import copy
import logging
import os
import pickle
import secrets
import signal
import threading
import time
import tracemalloc
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import ringfold.dask
import scipy.sparse
import xgboost
from distributed import Client, LocalCluster, wait
from ringfold import (
    RingfoldClassifier,
    RingfoldError,
    RingfoldRegressor,
    _devices,
    _functions,
    _tables,
)

SAMPLED = {"n_estimators": 6, "subsample": 0.6, "colsample_bynode": 0.7, "random_state": 5}
ENDLESS = SAMPLED | {"n_estimators": 10**8, "max_depth": 2}


def contents(model):
    return model.__getstate__()["model"]


@pytest.fixture(scope="module")
def cluster():
    # One card is listed twice, and stands for two.
    options = {"host": "127.0.0.1", "dashboard_address": None, "env": {"RINGFOLD_DEVICES": "0,0"}}
    with LocalCluster(n_workers=3, threads_per_worker=1, **options) as own, Client(own) as client:
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(3, timeout=60)
    yield cluster
    eventually(lambda: not any(cluster.processing().values()))
    eventually(lambda: not any(cluster.run(fitting_threads).values()))


def eventually(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("it did not come about")


def fitting_threads():
    return [own.name for own in threading.enumerate() if own.name.startswith("ringfold_")]


def spread(client, parts, owners):
    """A collection whose parts are on the workers with these indices."""
    workers = sorted(client.nthreads())
    pairs = zip(parts, owners, strict=True)
    futures = [
        client.scatter([part], workers=[workers[owner]], hash=False)[0] for part, owner in pairs
    ]
    if not isinstance(parts[0], np.ndarray):
        return dd.from_delayed(futures, meta=parts[0].iloc[:0], verify_meta=False)
    blocks = zip(futures, parts, strict=True)
    return da.concatenate(
        [da.from_delayed(future, part.shape, part.dtype) for future, part in blocks]
    )


ENDS = [0, 500, 500, 1300, 1301, 2000, None]


def cut(whole):
    whole = getattr(whole, "iloc", whole)
    return [whole[start:end] for start, end in zip(ENDS, ENDS[1:], strict=False)]


@pytest.mark.parametrize("owners", [[0, 1, 2, 0, 1, 0], [2, 0, 1, 1, 2, 1], [1] * 6], ids=str)
@pytest.mark.parametrize("bits", [64, 16])
def test_arrays_give_the_bits_of_one_process(client, numbers, owners, bits):
    X, y, weights = numbers
    model = RingfoldRegressor(**SAMPLED, gradient_bits=bits, eval_metric=["mae", "rmse"])
    valid = X[:300], y[:300]
    expected = model.fit(X, y, sample_weight=weights, eval_set=[valid], verbose=False)
    fitted = ringfold.dask.fit(
        model,
        spread(client, cut(X), owners),
        da.from_array(y, 700),
        sample_weight=spread(client, cut(weights), owners[::-1]),
        ports="21400-21499",
        eval_set=[(da.from_array(valid[0], (200, 2)), da.from_array(valid[1]))],
        client=client,
    )
    assert fitted is not model and type(fitted) is RingfoldRegressor
    assert (
        contents(fitted) == contents(expected) and fitted.evals_result() == expected.evals_result()
    )


def test_classes_and_categories_are_agreed(client, flights, capsys):
    X, delay = flights[0].astype({"carrier": str, "dest": str}), flights[1]
    y = pd.Series(np.array(["early", "late", "very late"])[np.digitize(delay, [0, 30])], name="y")
    order = y.argsort()
    X, y = X.iloc[order], y.iloc[order]
    parts = [part.astype({"dest": "category"}) for part in cut(X)]
    owners = [0, 0, 1, 1, 2, 2]
    lazy = spread(client, parts, owners), spread(client, cut(y), owners)
    model = RingfoldClassifier(**SAMPLED, eval_metric="auc", early_stopping_rounds=2)
    fitted = ringfold.dask.fit(model, *lazy, eval_set=[lazy])
    printed = capsys.readouterr().out
    assert contents(fitted) == contents(model.fit(X, y, eval_set=[(X, y)]))
    assert printed == capsys.readouterr().out != ""

    classes, chances = (
        ringfold.dask.predict(fitted, lazy[0]),
        ringfold.dask.predict_proba(fitted, lazy[0]),
    )
    assert classes.map_partitions(len).compute().tolist() == list(map(len, parts))
    pd.testing.assert_series_equal(
        classes.compute(), pd.Series(model.predict(X), X.index, str, "prediction")
    )
    pd.testing.assert_frame_equal(
        chances.compute(), pd.DataFrame(model.predict_proba(X), X.index, model.classes_)
    )


def test_predictions_of_arrays_are_lazy(client, numbers):
    X, y, _ = numbers
    model = RingfoldClassifier(n_estimators=3).fit(X, y > 0)
    lazy = da.from_array(X, (1000, 2))
    classes, chances = ringfold.dask.predict(model, lazy), ringfold.dask.predict_proba(model, lazy)
    expected = model.predict(X), model.predict_proba(X)
    model.fit(X, y > 30)
    assert classes.chunks == lazy.chunks[:1] and chances.chunks == (lazy.chunks[0], (2,))
    np.testing.assert_equal(da.compute(classes, chances), expected)
    with pytest.raises(ValueError, match="X has 4 features"):
        ringfold.dask.predict(model, lazy[:, :4])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("X_is_frame", [False, True])
@pytest.mark.parametrize("base_is_frame", [False, True])
def test_predictions_start_from_base_margins(client, numbers, classes, X_is_frame, base_is_frame):
    X, y = numbers[0], np.digitize(numbers[1], [0, 30][: classes - 1])
    base = np.random.default_rng(0).normal(size=(len(X), 3) if classes == 3 else len(X))
    model = RingfoldClassifier(n_estimators=2).fit(X, y, base_margin=base)

    def lazy(values, is_frame):
        if not is_frame:
            return da.from_array(values, {0: tuple(map(len, cut(values)))})
        table = pd.DataFrame if values.ndim == 2 else pd.Series
        return dd.from_map(copy.copy, cut(table(values)))

    rows, margins = lazy(X, X_is_frame), lazy(base, base_is_frame)
    for method in "predict", "predict_proba":
        found = getattr(ringfold.dask, method)(model, rows, base_margin=margins).compute()
        np.testing.assert_equal(np.asarray(found), getattr(model, method)(X, base_margin=base))
        assert not X_is_frame or found.index.tolist() == list(range(len(X)))
    with pytest.raises(
        ValueError, match=r"within one partition, base_margin .* needs \(\d+, [13]\)"
    ):
        ringfold.dask.predict(model, rows, base_margin=lazy(X[:, :2], base_is_frame)).compute()
    with pytest.raises(ValueError, match="X has .*, and base_margin has 1($|;)"):
        ringfold.dask.predict(model, rows, base_margin=da.zeros(1))


def test_rows_stay_where_they_are_and_workers_take_different_cards(client):
    def start():
        _tables.BATCH_VALUES = 1 << 16
        tracemalloc.start()

    def peak():
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    parts = list(np.random.default_rng(0).random((4, 20_000, 100)))
    X = spread(client, parts, [0, 1, 0, 1]).persist()
    y = X[:, 0].persist()
    wait([X, y])
    holders = client.who_has(client.futures_of(X))
    client.run(lambda: _devices._opened.clear())
    client.run(start)
    tracemalloc.start()
    ringfold.dask.fit(RingfoldRegressor(n_estimators=1, max_depth=2), X, y)
    assert peak() < parts[0].nbytes / 8
    assert max(client.run(peak).values()) < parts[0].nbytes / 4
    assert client.who_has(client.futures_of(X)) == holders
    assert sorted(client.run(lambda: list(_devices._opened)).values()) == [[], [0], [1]]


@pytest.fixture
def lazy(client, numbers):
    X, y, _ = numbers
    return spread(client, cut(X), [0, 1, 2, 0, 1, 2]), da.from_array(y, 1000)


def test_a_worker_that_raises_is_named_and_the_token_is_in_no_log(
    client, lazy, numbers, monkeypatch, caplog
):
    token = secrets.token_hex(32)
    monkeypatch.setattr(secrets, "token_hex", lambda length: token)
    y = numbers[1].copy()
    y[600] = np.nan
    culprit = sorted(client.nthreads())[2]
    client.run(lambda: logging.getLogger("distributed.worker").setLevel(logging.DEBUG))
    caplog.set_level(logging.DEBUG, "distributed")
    with pytest.raises(ValueError, match=f"{culprit} raised ValueError.*label NaN") as caught:
        ringfold.dask.fit(RingfoldRegressor(), lazy[0], da.from_array(y))
    client.run(lambda: logging.getLogger("distributed.worker").setLevel(logging.WARNING))
    stories = client.run_on_scheduler(lambda dask_scheduler: repr(dask_scheduler.transition_log))
    logs = [
        client.get_worker_logs(),
        client.get_scheduler_logs(),
        client.get_events(),
        stories,
        caplog.text,
    ]
    assert "label NaN" in repr(logs[0]) and "ringfold-" in stories
    assert token not in repr([logs, caught.value])
    assert contents(ringfold.dask.fit(RingfoldRegressor(**SAMPLED), *lazy))


def test_two_fits_at_once(client, lazy, numbers):
    models = [RingfoldRegressor(**SAMPLED | {"random_state": seed}) for seed in range(3)]
    with ThreadPoolExecutor(3) as pool:
        fitted = list(
            pool.map(lambda model: ringfold.dask.fit(model, *lazy, client=client), models)
        )
    assert [contents(own) for own in fitted] == [contents(own.fit(*numbers[:2])) for own in models]


def test_cancelling_frees_the_workers(client, lazy, tmp_path):
    path = tmp_path / "model.ubj"

    def interrupt():
        eventually(path.exists)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        ringfold.dask.fit(RingfoldRegressor(**ENDLESS), *lazy, checkpoint=path, checkpoint_rounds=1)
    signal.signal(signal.SIGINT, handler)
    eventually(lambda: not any(client.run(fitting_threads).values()))

    # The same, if the client goes away.
    path.unlink()
    with (
        ThreadPoolExecutor(1) as pool,
        Client(client.scheduler.address, set_as_default=False) as other,
    ):
        options = {"client": other, "checkpoint": path, "checkpoint_rounds": 1}
        running = pool.submit(ringfold.dask.fit, RingfoldRegressor(**ENDLESS), *lazy, **options)
        eventually(path.exists)
    assert isinstance(running.exception(), CancelledError | OSError | RuntimeError)


@pytest.mark.parametrize("victim", [0, 2])
def test_a_killed_worker_is_named_and_the_checkpoint_goes_on(
    client, lazy, numbers, tmp_path, victim
):
    X, y, _ = numbers
    path = tmp_path / "model.json"
    address, pid = sorted(client.run(os.getpid).items())[victim]
    with ThreadPoolExecutor(1) as pool:
        options = {"client": client, "checkpoint": path, "checkpoint_rounds": 2}
        running = pool.submit(ringfold.dask.fit, RingfoldRegressor(**ENDLESS), *lazy, **options)
        eventually(path.exists)
        os.kill(pid, signal.SIGKILL)
        with pytest.raises(RingfoldError, match=f"{address} died"):
            running.result(60)
    eventually(lambda: address not in client.nthreads())
    done = RingfoldRegressor().load_model(path).to_xgboost().num_boosted_rounds()
    model = RingfoldRegressor(**ENDLESS | {"n_estimators": done + 3})
    again = spread(client, cut(X), [1, 0, 1, 0, 1, 1]), da.from_array(y)
    fitted = ringfold.dask.fit(model, *again, checkpoint=path, resume=True)
    assert pickle.dumps(fitted) == pickle.dumps(model.fit(X, y))


def test_a_finished_fit_is_its_checkpoint_also_after_early_stopping(client, tmp_path):
    X = np.random.default_rng(0).normal(size=(400, 3))
    rows, labels = da.from_array(X[:, :2], (100, 2)), da.from_array(X[:, 0] + X[:, 2] / 2, 100)
    path = tmp_path / "model.ubj"

    def fit(rounds, **options):
        model = RingfoldRegressor(n_estimators=rounds, early_stopping_rounds=3)
        valid = [(rows[300:], labels[300:])]
        return ringfold.dask.fit(model, rows[:300], labels[:300], eval_set=valid, **options)

    best = fit(100).best_iteration
    assert 2 < best < 50
    for rounds in 2, 2, best + 2, best + 2, 100, 100:
        fitted, expected = fit(rounds, checkpoint=path, resume=True), fit(rounds)
        assert pickle.dumps(fitted) == pickle.dumps(expected)
        saved = RingfoldRegressor().load_model(path)
        np.testing.assert_equal(saved.predict(X[:, :2]), expected.predict(X[:, :2]))


def squared(y_true, y_pred, scale=1):
    return scale * (y_pred - y_true), np.ones_like(y_pred)


class Scaled:
    def __init__(self, scale):
        self.scale = scale

    def __call__(self, y_true, y_pred):
        return squared(y_true, y_pred, self.scale)


def test_functions_are_told_apart_by_what_is_bound_to_them():
    for make in (
        Scaled,
        lambda scale: Scaled(scale).__call__,
        lambda scale: partial(squared, scale=scale),
        lambda scale: lambda y_true, y_pred: squared(y_true, y_pred, scale),
    ):
        one, same, other = (_functions.describe(make(own)) for own in (2, np.float32(2), 3))
        assert one == same != other


@pytest.mark.parametrize("block", [np.asarray, scipy.sparse.csr_array])
def test_only_its_own_fit_goes_on_from_a_checkpoint(client, tmp_path, block):
    X = np.random.default_rng(0).normal(size=(400, 3)).clip(0)
    y = np.arange(400) % 2
    starts = [RingfoldRegressor(n_estimators=1, max_depth=depth).fit(X, y) for depth in (1, 2)]
    path = tmp_path / "model.ubj"

    def fit(X=X, y=y, start=starts[0], sets=(100,), resume=True, objective=squared, **params):
        lazy = {
            rows: (da.from_array(X, (rows, 3)).map_blocks(block), da.from_array(y, rows))
            for rows in (100, 170)
        }
        model = RingfoldRegressor(objective=objective, **{"n_estimators": 2} | params)
        options = {"eval_set": [lazy[rows] for rows in sets], "xgb_model": start, "resume": resume}
        return ringfold.dask.fit(model, *lazy[100], checkpoint=path, **options)

    first, saved = fit(), path.read_bytes()
    for change, cause in (
        ({"y": 1 - y}, "labels"),
        ({"X": 2 * X}, "features"),
        ({"X": X[:, ::-1]}, "features"),
        ({"X": np.roll(X, 200, axis=0)}, "features"),
        ({"max_depth": 1}, "max_depth was unset, and is 1"),
        ({"missing": 1}, "missing"),
        ({"objective": Scaled(2)}, r"was squared\(\), and is Scaled\(scale=2.0\)"),
        ({"start": starts[1]}, "xgb_model"),
        ({"start": path}, "xgb_model"),
        ({"sets": (100, 100)}, "eval_set"),
    ):
        with pytest.raises(ValueError, match=f"another fit: [^.]*{cause}"):
            fit(**change)
    with pytest.raises(FileExistsError, match="resume=True"):
        fit(resume=False)
    assert path.read_bytes() == saved
    again = fit(sets=(170,), eta=0.3, reg_lambda=1.0)
    assert (contents(again), again.evals_result()) == (contents(first), first.evals_result())

    xgboost.train({}, xgboost.DMatrix(X, -y), 1, xgb_model=str(path)).save_model(path)
    with pytest.raises(ValueError, match="has been changed"):
        fit(n_estimators=9)


def test_a_file_that_another_writes_during_a_fit_is_kept(client, lazy, tmp_path):
    path = tmp_path / "model.ubj"

    def writes(y_true, y_pred):
        path.write_text("another's")
        return squared(y_true, y_pred)

    model = RingfoldRegressor(n_estimators=1, objective=writes)
    with pytest.raises(FileExistsError, match="during this fit"):
        ringfold.dask.fit(model, *lazy, checkpoint=path)
    assert path.read_text() == "another's"


def test_a_metric_in_python_gets_rows_in_the_collections_order(client, numbers):
    def by_place(y_true, y_pred):
        return np.arange(len(y_true)) @ (y_true - y_pred / 2)

    X, y, _ = numbers
    training = spread(client, cut(X), [2, 0, 1, 1, 0, 2]), da.from_array(y)
    valid = spread(client, cut(-X), [1, 2, 0, 2, 1, 0]), da.from_array(y)
    model = RingfoldRegressor(n_estimators=2, eval_metric=by_place)
    fitted = ringfold.dask.fit(model, *training, eval_set=[training, valid])
    assert fitted.evals_result() == model.fit(X, y, eval_set=[(X, y), (-X, y)]).evals_result()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda X, y: (X, y.compute()), TypeError, "y is ndarray"),
        (lambda X, y: (X, y[1:]), ValueError, "rows, and y has"),
        (
            lambda X, y: (dd.from_dask_array(X), dd.from_dask_array(y)),
            ValueError,
            "partitions, and y has 3",
        ),
        (lambda X, y: (X, y[:, None, None]), ValueError, "y has the shape"),
        (
            lambda X, y: (X, y.rechunk(X.chunks[:1]).map_blocks(lambda own: own[:500])),
            ValueError,
            "in partition ., X has .* rows, and y has 500",
        ),
        (lambda X, y: (X[:0], y[:0]), ValueError, "0 rows"),
        (
            lambda X, y: (X.map_blocks(lambda block: 1 // 0, dtype=float), y),
            ZeroDivisionError,
            "zero",
        ),
    ],
)
def test_bad_collections_are_named(client, lazy, change, error, message):
    with pytest.raises(error, match=message):
        ringfold.dask.fit(RingfoldRegressor(), *change(*lazy))
