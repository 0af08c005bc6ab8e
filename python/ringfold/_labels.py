"""Labels, weights and base margins, and a classifier's classes."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.utils.validation import column_or_1d

from . import _core

# The model's attribute that holds its classes.
CLASSES = "ringfold_classes"


def _as_array(values: Any) -> np.ndarray:
    if nw.dependencies.is_into_series(values):
        values = nw.from_native(values, series_only=True).to_numpy()
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        raise ValueError("labels, weights and base margins cannot have masked values")
    return np.asarray(values)


def as_labels(y: Any, rows: int) -> np.ndarray:
    """One for each row, in their own type."""
    if y is None:
        raise ValueError("ringfold requires y to be passed, but the target y is None")
    labels = _as_array(y)
    if labels.ndim == 2 and labels.shape[1] > 1:
        raise ValueError(
            f"y has {labels.shape[1]} columns, and ringfold fits one target; for several, use "
            "scikit-learn's MultiOutputRegressor or MultiOutputClassifier"
        )
    labels = column_or_1d(labels, warn=True) if labels.ndim != 1 else labels
    if len(labels) != rows:
        raise ValueError(f"X has {rows} rows, and y has {len(labels)}")
    return labels


def as_numbers(values: Any, name: str) -> np.ndarray:
    """As contiguous `float32`."""
    array = _as_array(values)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, and {name} has it")
    if array.dtype.kind not in "biuf":
        for row, value in enumerate(
            array.ravel().tolist() if array.dtype == object else array.ravel()
        ):
            if array.dtype != object or not hasattr(value, "__float__"):
                raise ValueError(f"{name} has {value!r} in row {row}, which is not a number")
    with np.errstate(over="ignore"):
        return np.require(array, np.float32, ["C", "A"])


def per_row(values: Any, rows: int, name: str, *, is_vector: bool) -> np.ndarray | None:
    """Weights, or base margins, which may have several columns."""
    if values is None:
        return None
    numbers = as_numbers(values, name)
    if numbers.ndim not in ((1,) if is_vector else (1, 2)) or len(numbers) != rows:
        raise ValueError(f"{name} has the shape {numbers.shape}, and X has {rows} rows")
    return numbers


def _distinct(labels: np.ndarray) -> list[Any]:
    if labels.dtype.kind in "biuf":
        return list(np.unique(labels).tolist())
    if labels.dtype.kind not in "OUT":
        raise ValueError(f"Unknown label type: y holds {labels.dtype}; use strings or numbers")
    try:
        return [own.item() if isinstance(own, np.generic) else own for own in set(labels.tolist())]
    except TypeError:
        raise ValueError("Unknown label type: y holds containers; use strings or numbers") from None


@dataclass(frozen=True)
class Classes:
    """A classifier's labels, in ascending order."""

    values: np.ndarray

    @staticmethod
    def describe(labels: np.ndarray) -> dict[str, Any]:
        """What `merge` needs of one part of `y`."""
        distinct = _distinct(labels)
        for own in distinct:
            if not isinstance(own, str) and not (
                isinstance(own, int | float) and math.isfinite(own)
            ):
                rows = (
                    row for row, label in enumerate(labels.tolist()) if repr(label) == repr(own)
                )
                raise ValueError(
                    f"y has {own!r} in row {next(rows, 0)}, which is not a class; "
                    "use strings or finite numbers"
                )
        return {"dtype": labels.dtype.str if labels.dtype.kind != "T" else "|O", "values": distinct}

    @classmethod
    def merge(cls, descriptions: Sequence[dict[str, Any]], rows: int) -> "Classes":
        """The classes of all `rows` of `y`."""
        values = {value for own in descriptions for value in own["values"]}
        if len({isinstance(value, str) for value in values}) > 1:
            raise ValueError("Unknown label type: y mixes strings and numbers")
        is_whole = all(isinstance(value, str) or value == int(value) for value in values)
        if not is_whole and len(values) > max(rows // 2, 2):
            raise ValueError(
                f"Unknown label type: continuous. y has {len(values)} different values in {rows} "
                "rows; use RingfoldRegressor"
            )
        dtype = np.result_type(*{own["dtype"] for own in descriptions})
        if dtype.kind == "O" and not isinstance(next(iter(values)), str):
            return cls(np.array(sorted(values)))
        return cls(np.array(sorted(values), dtype))

    @classmethod
    def of(cls, model: _core.Model) -> "Classes":
        """XGBoost's own models have the classes 0, 1 and so on."""
        count = max(model.outputs, 2)
        text = model.attribute(CLASSES)
        if text is None:
            return cls(np.arange(count))
        try:
            stored = json.loads(text)
            kind = np.dtype(stored["dtype"]).kind
            values = np.array(stored["values"], str if kind == "U" else stored["dtype"])
        except (KeyError, OverflowError, TypeError, ValueError):
            values = np.array([])
        if values.shape != (count,):
            raise ValueError(f"the model's attribute {CLASSES} does not list {count} classes")
        return cls(values)

    def text(self) -> str:
        """The value of the model's attribute."""
        dtype = self.values.dtype
        return json.dumps(
            {"dtype": "U" if dtype.kind == "U" else dtype.name, "values": self.values.tolist()}
        )

    def indices(self, labels: np.ndarray, name: str) -> np.ndarray:
        """Each label's class."""
        known = {value: index for index, value in enumerate(self.values.tolist())}
        for own in _distinct(labels):
            if own not in known:
                raise ValueError(f"{name} has the label {own!r}, and the classes are {self.values}")
        if labels.dtype.kind in "biuf":
            return np.searchsorted(self.values, labels).astype(np.float32)
        return np.fromiter(map(known.__getitem__, labels), np.float32, len(labels))
