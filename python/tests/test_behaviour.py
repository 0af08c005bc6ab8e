"""What a Python library owes its callers: threads, interrupts, forks, pickles and messages."""

import os
import pickle
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
import ringfold
from conftest import ROOT, contents, run
from ringfold import RingfoldClassifier, RingfoldRegressor, _progress
from sklearn.model_selection import GridSearchCV

SAMPLED = {"n_estimators": 6, "subsample": 0.7, "colsample_bynode": 0.7, "random_state": 5}

NO_DRIVER = os.environ | {"VK_ICD_FILENAMES": "/nonexistent", "VK_DRIVER_FILES": "/nonexistent"}

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs signals, forks or Vulkan")

START = """
import multiprocessing, os, pickle, signal, sys, threading, time
import numpy as np, ringfold
X = np.random.default_rng(0).random((5000, 8), np.float32)
y = X[:, 0] + X[:, 1]
"""


def centred(y_true, y_pred, sample_weight):
    """It needs all the rows at once."""
    errors = y_pred - y_true
    return (errors - errors.mean() / 2) * sample_weight, sample_weight


def worst(y_true, y_pred, sample_weight):
    return abs(y_true - y_pred).max()


@pytest.mark.parametrize(
    "params", [{}, {"objective": centred, "eval_metric": worst}], ids=["own", "python"]
)
def test_several_devices_give_the_bits_of_one(flights, numbers, params):
    X, y = flights
    weights = numbers[2]
    given = {"sample_weight": weights, "base_margin": weights, "eval_set": [(X[:2], y[:2])]}
    given |= {"sample_weight_eval_set": [weights[:2]], "verbose": False}
    one, *others = (
        RingfoldRegressor(devices=own, **SAMPLED, **params).fit(X, y, **given)
        for own in ([0], [0, 0, 0], "all")
    )
    assert all(
        contents(own) == contents(one) and own.evals_result() == one.evals_result()
        for own in others
    )


@pytest.mark.parametrize("devices", [[0], [0, 0]])
def test_a_functions_exception_reaches_the_caller_and_leaves_the_model(numbers, devices):
    def broken(y_true, y_pred):
        raise KeyError("mine")

    X, y, _ = numbers
    model = RingfoldRegressor(n_estimators=2, devices=devices).fit(X, y)
    before = contents(model)
    for params in {"objective": broken}, {"objective": None, "eval_metric": broken}:
        with pytest.raises(KeyError, match="mine"):
            model.set_params(**params).fit(X, y, eval_set=[(X, y)])
    with pytest.raises(ValueError, match="must return gradients and hessians"):
        model.set_params(objective=lambda y_true, y_pred: y_pred).fit(X, y)
    with pytest.raises(ValueError, match="label NaN"):
        model.set_params(objective=None).fit(X, np.append(y[1:], np.nan))
    assert contents(model) == before


def test_going_on_gives_the_bits_of_an_unbroken_fit(flights, tmp_path):
    X, y = flights[0], np.where(flights[1] > 10, "late", "on time")
    half = RingfoldClassifier(**SAMPLED | {"n_estimators": 3})
    half.fit(X, y).save_model(tmp_path / "half.json")
    half.fit(X, y, xgb_model=tmp_path / "half.json")
    assert contents(half) == contents(RingfoldClassifier(**SAMPLED).fit(X, y))


def test_threads_and_processes_fit_at_once(numbers):
    X, y, _ = numbers

    def fit(seed):
        return contents(RingfoldRegressor(**SAMPLED | {"random_state": seed}).fit(X, y))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit, range(8))) == [fit(seed) for seed in range(8)]
    searches = [
        GridSearchCV(RingfoldRegressor(**SAMPLED), {"eta": [0.1, 0.5]}, cv=2, n_jobs=n)
        for n in (1, 2)
    ]
    scores = [search.fit(X, y).cv_results_["mean_test_score"].tolist() for search in searches]
    assert scores[0] == scores[1]


def test_other_threads_run_while_the_booster_does(numbers):
    """With no switching between threads, only a call that lets go of the GIL lets another run."""
    X, y, _ = numbers
    ticks, seen, is_done = [], [], threading.Event()

    def tick():
        while not is_done.wait(0.0002):
            ticks.append(1)

    def objective(y_true, y_pred):
        seen.append(len(ticks))
        return [0.5] * len(y_true), [1.0] * len(y_true)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    thread = threading.Thread(target=tick)
    thread.start()
    try:
        RingfoldRegressor(n_estimators=30, objective=objective).fit(X[:200], y[:200])
    finally:
        is_done.set()
        sys.setswitchinterval(interval)
    assert seen[-1] > seen[0]


@on_linux
@pytest.mark.parametrize("devices", ["[0]", "[0, 0]"])
def test_an_interrupt_ends_an_endless_fit_and_the_next_works(devices):
    program = f"""
def objective(y_true, y_pred):
    if not sent:
        sent.append(os.kill(os.getpid(), signal.SIGINT))
    return y_pred - y_true, np.ones_like(y_true)
sent = []
signal.signal(signal.SIGINT, signal.default_int_handler)
model = ringfold.RingfoldRegressor(n_estimators=10**9, objective=objective, devices={devices})
try:
    model.fit(X, y)
except KeyboardInterrupt:
    print(model.set_params(n_estimators=20).fit(X, y).score(X, y) > 0.99)
"""
    assert run(START + program).stdout == "True\n"


@on_linux
def test_a_forked_child_works_or_gets_an_error():
    program = """
def in_child(work):
    pid = os.fork()
    if pid == 0:
        try:
            print(work())
        except ringfold.RingfoldError as error:
            print(error)
        sys.exit()
    assert os.waitpid(pid, 0)[1] == 0
model = ringfold.RingfoldRegressor(n_estimators=40)
in_child(lambda: model.fit(X, y).score(X, y) > 0.99)
model.fit(X, y).predict(X)
in_child(lambda: model.score(X, y) > 0.99)
in_child(lambda: model.fit(X, y))
"""
    before, predicts, fits = run(START + program).stdout.splitlines()
    assert before == predicts == "True" and "spawn" in fits


@on_linux
def test_a_pickle_predicts_with_no_adapter_and_a_fit_says_what_to_install(numbers, tmp_path):
    X, y, _ = numbers
    model = RingfoldClassifier(n_estimators=3, eta=0.2).fit(X, y > 0)
    joblib.dump((model, X, model.predict_proba(X)), tmp_path / "model.joblib")
    program = """
        import sys, joblib, ringfold
        model, X, expected = joblib.load(sys.argv[1])
        assert (model.predict_proba(X) == expected).all() and model.get_params()["eta"] == 0.2
        try:
            model.fit(X, X[:, 0] > 5)
        except ringfold.RingfoldError as error:
            print(error)
        assert "xgboost" not in sys.modules
    """
    assert "mesa-vulkan-drivers" in run(program, tmp_path / "model.joblib", env=NO_DRIVER).stdout


def test_the_first_format_of_pickle_opens_whole():
    model = pickle.loads((ROOT / "cases/models/format-1.pickle").read_bytes())
    expected = RingfoldClassifier().load_model(ROOT / "cases/models/ringfold-classes.ubj")
    assert contents(model) == contents(expected)
    assert model.classes_.tolist() == ["früh", "on time", "spät"] and model.note == "mine"
    assert model.get_params()["eta"] == 0.5 and model.max_depth == 3
    assert len(model.evals_result()["validation_0"]["mlogloss"]) == 3
    with pytest.raises(ValueError, match="format 2.*upgrade"):
        RingfoldClassifier().__setstate__({"format": 2})


def test_the_report_checks_the_bits_and_a_software_driver_is_named_once():
    done = run("import runpy; runpy.run_module('ringfold', run_name='__main__')", "--rows", 500)
    device = ringfold.devices()[0]
    assert device.name in done.stdout and "has the expected bits" in done.stdout
    assert "times XGBoost's" in done.stdout
    twice = (
        "import warnings; warnings.simplefilter('always')\n"
        + "ringfold.RingfoldRegressor(n_estimators=1).fit(X, y)\n" * 2
    )
    assert run(START + twice).stderr.count("a software driver") == device.is_software


@pytest.mark.parametrize("is_notebook", [False, True])
def test_a_long_fit_shows_progress(numbers, monkeypatch, capsys, is_notebook):
    def slow(y_true, y_pred):
        time.sleep(0.15)
        return y_pred - y_true, np.ones_like(y_true)

    X, y, _ = numbers
    monkeypatch.setattr(_progress, "LONG", 0)
    if is_notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    else:
        monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    model = RingfoldRegressor(n_estimators=4, objective=slow)
    model.fit(X, y)
    assert "of 4" in capsys.readouterr().err
    model.fit(X, y, verbose=False)
    assert capsys.readouterr().err == ""


def test_ranks_of_a_job_get_the_model_of_one_process(flights):
    X, y = flights[0].astype({"dest": str}), pd.Series(np.digitize(flights[1], [0, 30]))
    order = y.argsort()
    X, y = X.iloc[order], y.iloc[order]
    point = ringfold.MeetingPoint("127.0.0.1")
    shares = [slice(0, 700), slice(0, 0), slice(700, None)]

    def fit(number):
        rank = ringfold.join(
            point.address if number else point, rank=number, size=3, token="secret"
        )
        model = RingfoldClassifier(**SAMPLED).fit(X[shares[number]], y[shares[number]], rank=rank)
        with pytest.raises((ValueError, ringfold.RingfoldError), match="y has 1$"):
            model.fit(X[:9], y[: 1 if number == 1 else 9], rank=rank)
        return contents(model)

    with ThreadPoolExecutor(3) as pool:
        assert (
            list(pool.map(fit, range(3))) == [contents(RingfoldClassifier(**SAMPLED).fit(X, y))] * 3
        )
