"""Predicting a partition at a time."""

import copy
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._estimators import RingfoldClassifier, RingfoldRegressor
from ._partitions import beside, whole_rows


def predict(
    estimator: RingfoldRegressor | RingfoldClassifier,
    X: Any,
    *,
    output_margin: bool = False,
    base_margin: Any = None,
    iteration_range: tuple[int, int] | None = None,
) -> Any:
    """`estimator.predict`, as a lazy array or series with the partitions and the index of `X`.

    With several values for a row, a data frame's result is a data frame. `base_margin` is a Dask
    collection, as in `fit`.
    """
    options = {"output_margin": output_margin, "iteration_range": iteration_range}
    return _lazily(estimator, X, base_margin, "predict", options, None)


def predict_proba(
    estimator: RingfoldClassifier,
    X: Any,
    *,
    base_margin: Any = None,
    iteration_range: tuple[int, int] | None = None,
) -> Any:
    """`estimator.predict_proba`, as a lazy array, or a data frame with a column for each class."""
    if not isinstance(estimator, RingfoldClassifier):
        raise TypeError(f"predict_proba needs a RingfoldClassifier, not {type(estimator).__name__}")
    options = {"iteration_range": iteration_range}
    return _lazily(estimator, X, base_margin, "predict_proba", options, estimator.classes_.tolist())


def _of_block(
    block: Any, estimator: Any, method: str, options: dict[str, Any], base_margin: Any = None
) -> np.ndarray:
    try:
        return getattr(estimator, method)(block, base_margin=base_margin, **options)
    except ValueError as error:
        if block.shape[0] == 0:
            raise
        raise ValueError(f"within one partition, {error}") from error


def _of_frame(
    frame: Any,
    estimator: Any,
    method: str,
    options: dict[str, Any],
    columns: Any,
    base_margin: Any = None,
) -> Any:
    import pandas

    values = _of_block(frame, estimator, method, options, base_margin)
    if values.ndim == 1:
        return pandas.Series(
            values, frame.index, str if values.dtype.kind in "OU" else None, "prediction"
        )
    return pandas.DataFrame(values, frame.index, columns)


def _margins_for(X: Any, base_margin: Any) -> Any:
    """As the kind of collection that `X` is, since Dask maps over only one kind at a time."""
    own = beside(X, base_margin, "base_margin")
    if not isinstance(X, da.Array):
        return own.to_dask_dataframe() if isinstance(own, da.Array) else own
    own = own if isinstance(own, da.Array) else own.to_dask_array()
    # Dask pairs blocks from their last axes.
    return own[:, None] if own.ndim == 1 else own


def _lazily(
    estimator: Any, X: Any, base_margin: Any, method: str, options: dict[str, Any], columns: Any
) -> Any:
    X = whole_rows(X, "X")
    margins = None if base_margin is None else _margins_for(X, base_margin)
    # The graph holds the model once, and as it is now.
    shared = dask.delayed(copy.copy(estimator), traverse=False)
    # No rows show the result's type, and any mistake in the columns.
    if not isinstance(X, da.Array):
        meta = _of_frame(X._meta, estimator, method, options, columns)
        return X.map_partitions(_of_frame, shared, method, options, columns, margins, meta=meta)
    if X.ndim != 2:
        raise ValueError(f"X has the shape {X.shape}, and needs rows and features")
    features = estimator.n_features_in_ if np.isnan(X.shape[1]) else X.shape[1]
    empty = _of_block(np.empty((0, features)), estimator, method, options)
    shape: Any = {"drop_axis": 1} if empty.ndim == 1 else {"chunks": (X.chunks[0], empty.shape[1:])}
    return da.map_blocks(
        _of_block, X, shared, method, options, margins, dtype=empty.dtype, meta=empty, **shape
    )
