"""Time XGBoost's rounds on a case's bins: xgboost_round.py CASE [DEVICE]."""

import json
import os
import statistics
import sys
import time

import numpy as np
import xgboost as xgb
from safetensors import safe_open


def main(path: str, device: str = "cpu") -> None:
    """Print the median round after the first, and whether the error is the case's."""
    with safe_open(path, "numpy") as case:
        bins, label, settings = case.get_tensor("bins"), case.get_tensor("label"), case.metadata()
    values = np.where(bins == int(settings.get("missing", -1)), np.nan, bins).astype(np.float32)
    # With room to spare, XGBoost gives each of the case's bins one of its own.
    options = {"max_bin": 4096, "nthread": len(os.sched_getaffinity(0)), "device": device}
    names = ["eta", "lambda", "min_child_weight", "max_depth", "base_score"]
    matrix = xgb.DMatrix(values, label)
    booster = xgb.Booster(options | {name: settings[name] for name in names}, [matrix])
    times = []
    for index in range(int(settings["rounds"])):
        started = time.perf_counter()
        booster.update(matrix, index)
        times.append(time.perf_counter() - started)
    rmse = np.sqrt(np.mean((booster.predict(matrix).astype(np.float64) - label) ** 2))
    wrong = int(abs(rmse / float(settings["rmse"]) - 1) > 1e-3)
    print(json.dumps({"time_us": 1e6 * statistics.median(times[1:]), "wrong": wrong}))


if __name__ == "__main__":
    main(*sys.argv[1:3])
