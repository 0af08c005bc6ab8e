"""Time a whole fit from Python, as fit_times.rs does: python_fit.py LIBRARY ROWS ROUNDS."""

import json
import sys
import time
from typing import Any

import numpy as np

FEATURES = 28


def estimator(library: str, rounds: int) -> Any:
    """Each grows trees of depth 6 on 255 bins."""
    params: Any = {"n_estimators": rounds, "max_depth": 6, "learning_rate": 0.3, "max_bin": 255}
    if library == "LightGBM":
        import lightgbm

        return lightgbm.LGBMRegressor(**params, num_leaves=64, verbose=-1)
    if library == "XGBoost":
        import xgboost

        return xgboost.XGBRegressor(**params)
    import ringfold

    return ringfold.RingfoldRegressor(**params)


def main(library: str, rows: str, rounds: str) -> None:
    """Print the fit, the prediction, and then a second fit of one round on 100 rows."""
    X = np.random.default_rng(1).uniform(-2.147, 2.147, (int(rows), FEATURES)).astype("f4")
    y = np.sin(2 * X) @ (1 - np.arange(FEATURES) / 35).astype("f4") + X[:, 0] * X[:, 1]
    model = estimator(library, int(rounds))
    started = time.perf_counter()
    model.fit(X, y)
    fitted = time.perf_counter()
    rmse = float(np.sqrt(np.mean((model.predict(X) - y) ** 2)))
    figures = {
        "fit_us": 1e6 * (fitted - started),
        "predict_us": 1e6 * (time.perf_counter() - fitted),
    }
    for _ in range(2):
        started = time.perf_counter()
        estimator(library, 1).fit(X[:100], y[:100])
        figures["small_us"] = 1e6 * (time.perf_counter() - started)
    print(json.dumps(figures | {"rmse": rmse, "wrong": int(not rmse < 0.8 * y.std())}))


if __name__ == "__main__":
    main(*sys.argv[1:4])
