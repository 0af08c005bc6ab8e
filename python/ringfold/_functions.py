"""Objectives and metrics that are Python functions."""

import inspect
import threading
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

# Takes margins or predictions row after row, labels and weights.
Function = Callable[[np.ndarray, np.ndarray, np.ndarray | None], Any]


def _name(function: Any) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", type(function).__name__))


def describe(function: Any) -> str:
    """Its name, and the numbers that a `partial`, a closure or an object gives it."""
    bound: dict[Any, Any]
    if isinstance(function, partial):
        bound = dict(enumerate(function.args)) | function.keywords
    elif inspect.isfunction(function):
        bound = dict(inspect.getclosurevars(function).nonlocals)
    else:
        bound = getattr(getattr(function, "__self__", function), "__dict__", {})
    # A string might be a secret, and this goes into a file.
    numbers = (f"{name}={float(own)}" for name, own in bound.items() if isinstance(own, Real))
    return f"{_name(function)}({', '.join(sorted(numbers))})"


def _call(function: Any, values: np.ndarray, labels: np.ndarray, weights: np.ndarray | None) -> Any:
    """Call it as XGBoost's estimators do."""
    values = values if len(values) == len(labels) else values.reshape(len(labels), -1)
    if weights is None:
        return function(labels, values)
    parameters = inspect.signature(function).parameters.values()
    if not any(own.name == "sample_weight" or own.kind == own.VAR_KEYWORD for own in parameters):
        raise ValueError(
            f"the rows have weights, from sample_weight or scale_pos_weight, so {_name(function)} "
            "needs the parameter `sample_weight`"
        )
    return function(labels, values, sample_weight=weights)


def objective(function: Any) -> Function:
    """It gives each margin's gradient and hessian, side by side."""

    def pairs(margins: np.ndarray, labels: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        outcome = _call(function, margins, labels, weights)
        shape = (len(labels), len(margins) // len(labels))
        parts = [np.asarray(own, np.float32) for own in outcome] if np.iterable(outcome) else []
        if len(parts) != 2 or any(own.shape not in (shape, margins.shape) for own in parts):
            raise ValueError(
                f"{_name(function)} must return gradients and hessians, each shaped like y_pred, "
                f"and returned {len(parts)} arrays: {[own.shape for own in parts[:3]]}"
            )
        return np.stack([own.ravel() for own in parts], axis=1).ravel()

    return pairs


def metric(function: Any) -> tuple[str, bool, Function]:
    """Its name, whether more is better, and what gives its value."""
    name = _name(function)
    # XGBoost goes by those prefixes alone, and so minimises `roc_auc_score`.
    module = getattr(getattr(function, "func", function), "__module__", None) or ""
    is_score = module.startswith("sklearn.metrics") and name.endswith("_score")
    is_maximised = name.startswith(("auc", "pre", "map", "ndcg")) and not name.startswith("mape")

    def value(predictions: np.ndarray, labels: np.ndarray, weights: np.ndarray | None) -> float:
        outcome = _call(function, predictions, labels, weights)
        if isinstance(outcome, tuple | str) or outcome is None or np.size(outcome) != 1:
            raise TypeError(f"the metric {name} must return one number, and returned {outcome!r}")
        return float(np.asarray(outcome).item())

    return name, is_score or is_maximised, value


class Together:
    """Calls an objective once with the rows of all this process's ranks, as one device would."""

    def __init__(self, function: Function, ranks: int) -> None:
        self._function = function
        self._given: list[Any] = [None] * ranks
        self._pairs: list[np.ndarray] = []
        self.barrier = threading.Barrier(ranks, action=self._run)

    def _run(self) -> None:
        margins, labels, weights = zip(*self._given, strict=True)
        all_weights = None if weights[0] is None else np.concatenate(weights)
        pairs = self._function(np.concatenate(margins), np.concatenate(labels), all_weights)
        self._pairs = np.split(pairs, np.cumsum([2 * len(own) for own in margins]))

    def of_rank(self, rank: int) -> Function:
        """What that rank calls."""

        def pairs(*given: Any) -> np.ndarray:
            self._given[rank] = given
            self.barrier.wait()
            return self._pairs[rank]

        return pairs
