"""Time a fit on a new cluster of two workers: dask_fit.py LIBRARY ROWS ROUNDS.

It counts all the bytes that cross loopback, so run it in a network namespace of its own.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import psutil
import ringfold.dask
import xgboost.dask
from distributed import Client, LocalCluster, wait

FEATURES = 28
PARTITION_ROWS = 62_500


def peak_bytes() -> int:
    """A worker's peak resident memory."""
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def fit(library: str, rounds: int, client: Client, X: Any, y: Any) -> tuple[float, int, Any]:
    """Its seconds, its bytes, and an ordinary model."""
    params: dict[str, Any] = {"n_estimators": rounds, "max_bin": 255}
    started, sent = time.perf_counter(), psutil.net_io_counters(pernic=True)["lo"].bytes_sent
    if library == "XGBoost":
        model = xgboost.dask.DaskXGBRegressor(**params).fit(X, y).get_booster().inplace_predict
    else:
        model = ringfold.dask.fit(ringfold.RingfoldRegressor(**params), X, y, client=client).predict
    seconds = time.perf_counter() - started
    return seconds, psutil.net_io_counters(pernic=True)["lo"].bytes_sent - sent, model


def main(library: str, rows: str, rounds: str) -> None:
    """A round is the difference between a fit of one and a longer one, both on warm workers."""
    # As between machines, the histograms go through sockets.
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "env": {"RINGFOLD_SHARED_MEMORY": "off"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        shape, chunks = (int(rows), FEATURES), (PARTITION_ROWS, FEATURES)
        X = da.random.default_rng(1).uniform(-2.147, 2.147, shape, chunks=chunks).astype("f4")
        y = X.map_blocks(lambda own: np.sin(2 * own).sum(axis=1), drop_axis=1, dtype="f4")
        X, y = client.persist([X, y])
        wait([X, y])
        first, _, _ = fit(library, 1, client, X, y)
        peak = max(client.run(peak_bytes).values())
        one, one_bytes, _ = fit(library, 1, client, X, y)
        more, more_bytes, predict = fit(library, 1 + int(rounds), client, X, y)
        sample, labels = da.compute(X[:10_000], y[:10_000])
    figures = {
        "first_us": 1e6 * first,
        "round_us": 1e6 * (more - one) / int(rounds),
        "round_bytes": (more_bytes - one_bytes) / int(rounds),
        "peak_bytes": peak,
        "wrong": int(not (predict(sample) - labels).std() < 0.9 * labels.std()),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:4])
