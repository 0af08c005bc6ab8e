"""`python -m ringfold`: name the devices, check a training, and time a fit beside XGBoost."""

import argparse
import hashlib
import importlib.util
import os
import platform
import sys
import time
import warnings
from typing import Any

import numpy as np

import ringfold
from ringfold._devices import software_advice

# The SHA-256 of the margins that `check` gets on every device.
EXPECTED = "c7b5d7b729d233d20bef87a5491cd031cc298cafcfcaf6e2f71ea99e48da7d52"

FEATURES = 28
ROUNDS = 100


def check(device: ringfold.Device) -> bool:
    """Train on categories, missing values and samples, and compare the bits."""
    # Whole numbers, so that the rows do not depend on NumPy's version or on the machine.
    numbers = np.arange(1, 5000 * 6 + 1, dtype=np.uint64).reshape(-1, 6) ** 2 * 2654435761 % 1000003
    X = (numbers % np.array([1000, 1000, 300, 40, 12, 3], np.uint64)).astype(np.float32)
    y = (X[:, 0] // 250 + X[:, 1] // 500 + X[:, 4] % 3) % 3
    X[::7, 1] = np.nan
    model = ringfold.RingfoldClassifier(
        n_estimators=10,
        max_bin=256,
        subsample=0.8,
        colsample_bynode=0.8,
        feature_types=list("qqqqcc"),
        devices=[device.index],
    )
    margins = model.fit(X, y, verbose=False).predict(X, output_margin=True)
    digest = hashlib.sha256(margins.astype("<f4").tobytes()).hexdigest()
    verdict = (
        "has the expected bits" if digest == EXPECTED else f"is WRONG, with the digest {digest}"
    )
    print(f"check     training on device {device.index} {verdict}")
    return digest == EXPECTED


def time_fit(name: str, model: Any, X: np.ndarray, y: np.ndarray) -> float:
    """Print a whole fit's time and its error."""
    print(f"fit       {name:<32}", end="", flush=True)
    started = time.perf_counter()
    model.fit(X, y, verbose=False)
    seconds = time.perf_counter() - started
    print(f"{seconds:8.2f} s   rmse {np.sqrt(np.mean((model.predict(X) - y) ** 2)):.4f}")
    return seconds


def time_fits(rows: int) -> None:
    """ringfold's first fit compiles kernels, so its second is the one that is compared."""
    X = np.random.default_rng(1).uniform(-2, 2, (rows, FEATURES)).astype(np.float32)
    y = np.sin(2 * X) @ (1 - np.arange(FEATURES) / 35) + X[:, 0] * X[:, 1]
    print(f"data      {rows:,} rows of {FEATURES} features; {ROUNDS} rounds of depth 6")
    time_fit("ringfold, first", ringfold.RingfoldRegressor(n_estimators=ROUNDS), X, y)
    own = time_fit("ringfold, again", ringfold.RingfoldRegressor(n_estimators=ROUNDS), X, y)
    if importlib.util.find_spec("xgboost") is None:
        print("          install xgboost to time it too")
        return
    import xgboost

    name = f"XGBoost {xgboost.__version__} on the CPU"
    theirs = time_fit(name, xgboost.XGBRegressor(n_estimators=ROUNDS), X, y)
    print(f"speed     {theirs / own:.2f} times XGBoost's")


def main() -> int:
    """The exit status is 1 if there is no device, or one gives a wrong result."""
    parser = argparse.ArgumentParser(prog="python -m ringfold", description=__doc__)
    parser.add_argument(
        "--rows", type=int, help="rows to time, or 0 (default: 1,000,000, or 100,000 on a CPU)"
    )
    rows = parser.parse_args().rows
    if rows is not None and rows < 0:
        parser.error(f"--rows is {rows}, and cannot be negative")
    print(f"ringfold  {ringfold.__version__}, on Python {platform.python_version()}")
    print(f"machine   {platform.platform()}, {os.cpu_count()} CPUs")
    # The report has that advice already.
    warnings.filterwarnings("ignore", "ringfold's device is")
    try:
        devices = ringfold.devices()
        for device in devices:
            print(f"device {device.index}  {device.name} ({device.backend}), {device.driver}")
        if devices[0].is_software:
            print(f"          {software_advice(devices[0])}")
        if not all([check(device) for device in devices]):
            return 1
        rows = (100_000 if devices[0].is_software else 1_000_000) if rows is None else rows
        if rows:
            time_fits(rows)
    except (ringfold.RingfoldError, MemoryError) as error:
        print(f"error     {error}")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
