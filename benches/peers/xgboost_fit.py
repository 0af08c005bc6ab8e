"""Time XGBoost as fit_times.rs times ringfold: xgboost_fit.py ROWS ROUNDS [DEVICE]."""

import json
import os
import statistics
import sys
import time

import numpy as np
import xgboost as xgb

FEATURES = 28


def main(rows: str, rounds: str, device: str = "cpu") -> None:
    """Print the median round after the first, the whole fit, and whether it left the device."""
    values = np.random.default_rng(1).uniform(-2.147, 2.147, (int(rows), FEATURES)).astype("f4")
    factors = (1 - np.arange(FEATURES) / 35).astype("f4")
    label = np.sin(2 * values) @ factors + values[:, 0] * values[:, 1]
    threads = len(os.sched_getaffinity(0))
    options = {"nthread": threads, "device": device, "max_bin": 255}

    started = time.perf_counter()
    matrix = xgb.QuantileDMatrix(values, label, nthread=threads, max_bin=255)
    booster, times = xgb.Booster(options, [matrix]), []
    for index in range(int(rounds)):
        before = time.perf_counter()
        booster.update(matrix, index)
        times.append(time.perf_counter() - before)
    fit = time.perf_counter() - started
    used = json.loads(booster.save_config())["learner"]["generic_param"]["device"]
    figures = {
        "round_us": 1e6 * statistics.median(times[1:]),
        "fit_us": 1e6 * fit,
        "rmse": float(np.sqrt(np.mean((booster.predict(matrix).astype("f8") - label) ** 2))),
        "wrong": int(not used.startswith(device)),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:4])
