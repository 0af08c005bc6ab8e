"""Write what XGBoost makes of the objectives whose leaves are refitted.

    pip install xgboost-cpu==3.2.0 safetensors
    python make_refitted.py objectives.safetensors refitted.safetensors

It needs that release: 3.4.1 smooths these losses instead. README.md describes the format.
"""

import sys
from typing import Any

import numpy as np
import xgboost as xgb
from safetensors.numpy import load_file, save_file

RUNS: dict[str, dict[str, Any]] = {
    "median": {"objective": "reg:absoluteerror"},
    "quantile": {"objective": "reg:quantileerror", "quantile_alpha": 0.75},
    "quantiles": {"objective": "reg:quantileerror", "quantile_alpha": [0.125, 0.875]},
}


def main(source: str, path: str) -> None:
    """Train with and without weights."""
    given = load_file(source)
    label = given["reg:squarederror/label"] + np.arange(len(given["label"]), dtype="f4") / 4096
    tensors = {"label": label}
    for name, params in RUNS.items():
        for kind, weight in [("plain", None), ("weighted", given["weight"])]:
            matrix = xgb.DMatrix(given["values"], label, weight=weight)
            log: dict[str, dict[str, list[float]]] = {}
            settings = params | {"max_depth": 3, "max_bin": 1000, "min_child_weight": 20}
            booster = xgb.train(settings, matrix, 4, evals=[(matrix, "own")], evals_result=log)
            tensors[f"{name}/{kind}/margin"] = booster.predict(matrix, output_margin=True)
            tensors[f"{name}/{kind}/loss"] = np.array(list(log["own"].values())[0], np.float32)
    save_file(tensors, path)


if __name__ == "__main__":
    main(*sys.argv[1:3])
