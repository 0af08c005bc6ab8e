"""Any `X`, read a batch of `float32` at a time, so that it is never copied whole."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import check_array

from ._frames import FrameTable, Reader, as_frame, blanked
from ._schema import CODES, Schema

# Python can interrupt between two batches.
BATCH_VALUES = 2 << 20


class ArrayTable:
    """A NumPy array, or a sparse one. There, as in XGBoost, an absent entry is missing."""

    def __init__(self, X: Any) -> None:
        if np.ma.isMaskedArray(X):
            X = X.astype(np.float32).filled(np.nan)
        X = np.asarray(X) if isinstance(X, np.matrix) else X
        X = check_array(
            X, accept_sparse="csr", ensure_all_finite=False, ensure_min_samples=0, input_name="X"
        )
        if X.dtype.kind not in "biuf":
            raise ValueError(f"X holds {X.dtype}, and ringfold takes numbers or a data frame")
        self.is_sparse = scipy.sparse.issparse(X)
        if self.is_sparse and not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        self.rows, self.features = X.shape
        self.names: list[str] = []
        self.values = X

    def describe(self) -> dict[str, Any]:
        """What `_schema.merge` needs."""
        return {"features": self.features, "names": [], "is_sparse": self.is_sparse}

    def batch_rows(self, values: int) -> int:
        """How many rows have about this many values."""
        return max(1, values * self.rows // max(self.values.size, 1))

    def reader(self, schema: Schema, missing: float) -> Reader:
        """It gives the features in their own order."""
        for feature, categories in schema.categorical.items():
            if categories.kind != CODES:
                name = schema.names[feature] if schema.names else feature
                raise ValueError(
                    f"the model knows the categories of {name!r} by their names, so X must be a "
                    "data frame"
                )
        X = self.values

        def dense(start: int, end: int) -> np.ndarray:
            batch = blanked(X[start:end], missing)
            return np.require(
                batch,
                requirements=["F", "A"] if batch.strides[0] < batch.strides[1] else ["C", "A"],
            )

        def sparse(start: int, end: int) -> tuple[np.ndarray, ...]:
            entries = slice(X.indptr[start], X.indptr[end])
            row_ptrs = (X.indptr[start : end + 1] - entries.start).astype(np.uintp)
            values = np.require(blanked(X.data[entries], missing), requirements=["C", "A"])
            return row_ptrs, X.indices[entries].astype(np.uint32), values

        return sparse if self.is_sparse else dense


Table = ArrayTable | FrameTable


def as_table(X: Any) -> Table:
    """Checks all that does not depend on a model."""
    return as_frame(X) or ArrayTable(X)


@dataclass(frozen=True)
class Source:
    """Some tables' rows, one table after another, as `_core` reads them."""

    features: int
    # Each batch's reader, its first row and its end.
    batches: Sequence[tuple[Reader, int, int]]
    # It is called before each batch, and may raise.
    check: Callable[[], None] = lambda: None

    @classmethod
    def of(cls, tables: Sequence[Table], schema: Schema, missing: Any, owner: str) -> "Source":
        """`owner` is the estimator's name, for errors."""
        try:
            missing = np.nan if missing is None else float(missing)
        except (TypeError, ValueError):
            raise ValueError(f"missing is {missing!r}, and must be a number") from None
        batches = []
        for table in tables:
            if table.features != schema.features and not (table.names and schema.names):
                raise ValueError(
                    f"X has {table.features} features, but {owner} is expecting "
                    f"{schema.features} features as input"
                )
            reader = table.reader(schema, missing)
            step = table.batch_rows(BATCH_VALUES)
            batches += [
                (reader, at, min(at + step, table.rows)) for at in range(0, table.rows, step)
            ]
        return cls(schema.features, batches)

    def shard(self, first: int, end: int, check: Callable[[], None]) -> "Source":
        """Only these rows."""
        batches = []
        before = 0
        for reader, start, stop in self.batches:
            own = max(start, start + first - before), min(stop, start + end - before)
            batches += [(reader, *own)] if own[0] < own[1] else []
            before += stop - start
        return Source(self.features, batches, check)

    def __iter__(self) -> Iterator[Any]:
        for reader, start, end in self.batches:
            self.check()
            yield reader(start, end)
