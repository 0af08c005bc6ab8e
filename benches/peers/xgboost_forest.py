"""Time XGBoost as forest_times.rs times ringfold: xgboost_forest.py ROWS [DEVICE]."""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
import xgboost as xgb

FEATURES, TREES, FOREST_ROWS, BEST_FIRST_ROWS = 28, 100, 20_000, 200_000


def timed(work: Callable[[], object], runs: int = 2) -> float:
    """The median time in microseconds, after the first."""
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        work()
        times.append(1e6 * (time.perf_counter() - started))
    return statistics.median(times[1:])


def main(rows: str, device: str = "cpu") -> None:
    """Print the times, and whether the trees lack the sizes that were asked for."""
    values = np.random.default_rng(1).uniform(-2.147, 2.147, (int(rows), FEATURES)).astype("f4")
    known = values[:BEST_FIRST_ROWS]
    label = np.sin(2 * known) @ (1 - np.arange(FEATURES) / 35) + known[:, 0] * known[:, 1]
    threads = len(os.sched_getaffinity(0))
    options = {"nthread": threads, "device": device, "base_score": 0}

    small = xgb.QuantileDMatrix(known[:FOREST_ROWS], label[:FOREST_ROWS])
    forest = xgb.train(options, small, TREES)
    matrix = xgb.QuantileDMatrix(known, label)
    leafwise = {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 255}
    booster = xgb.Booster(options | leafwise, [matrix])
    figures = {
        "matrix_us": timed(lambda: xgb.QuantileDMatrix(values, nthread=threads)),
        "prediction_us": timed(lambda: forest.inplace_predict(values)),
        "best_first_us": timed(lambda: booster.update(matrix, booster.num_boosted_rounds()), 7),
        "wrong": sum(tree.count("leaf") != 255 for tree in booster.get_dump()),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:3])
