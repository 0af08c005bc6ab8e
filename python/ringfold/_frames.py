"""Data frames of pandas, polars and Arrow, as numbers and codes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import narwhals as nw
import numpy as np

from ._schema import BLANK, CODES, NUMBERS, STRINGS, Categories, Schema

# Takes the first row and the end.
Reader = Callable[[int, int], Any]


def as_frame(X: Any) -> "FrameTable | None":
    """`X` as a table, if it is a data frame."""
    if nw.dependencies.is_pandas_dataframe(X):
        names = [
            " ".join(map(str, own)) if isinstance(own, tuple) else str(own) for own in X.columns
        ]
        columns = [nw.from_native(own, series_only=True) for _, own in X.items()]
        return FrameTable(len(X), names, columns)
    if hasattr(X, "__arrow_c_stream__") or hasattr(X, "__arrow_c_array__"):
        if nw.dependencies.is_into_series(X):
            return None
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            frame = nw.from_arrow(X, backend="pyarrow")
        return FrameTable(len(frame), frame.columns, list(frame.iter_columns()))
    if nw.dependencies.is_dask_dataframe(X) or nw.dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a lazy frame; collect its rows, or for Dask use `ringfold.dask`")
    return None


def _is_whole(name: Any) -> bool:
    if isinstance(name, bool) or not isinstance(name, Real):
        return False
    return abs(name) < 2**63 and (isinstance(name, Integral) or float(name).is_integer())


def _text(name: Any) -> str:
    """A category's name. It does not depend on the type of any numbers in it."""
    if _is_whole(name):
        return str(int(name))
    if isinstance(name, float | np.floating):
        return str(blanked(np.array(name), np.nan))
    if hasattr(name, "closed_left"):
        opening, closing = "(["[name.closed_left], ")]"[name.closed_right]
        return f"{opening}{_text(name.left)}, {_text(name.right)}{closing}"
    return str(name)


@dataclass
class Coded:
    """A column of categories. Each row has an index of `names`, or -1 if it is missing."""

    kind: str
    names: list[Any]
    codes: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, names: list[Any], kind: str = "i64") -> "Coded":
        """Whole numbers stay numbers, as XGBoost keeps them. All other names become strings."""
        if all(map(_is_whole, names)):
            return cls(kind if names else BLANK, [int(name) for name in names], codes)
        return cls(STRINGS, list(map(_text, names)), codes)

    def reader(self, categories: Categories) -> Reader:
        """It gives the model's codes. A category that the model lacks is missing."""
        known = {str(name): code for code, name in enumerate(categories.names)}
        table = np.array(
            [known.get(str(name), np.nan) for name in self.names] + [np.nan], np.float32
        )
        return lambda start, end: table[self.codes[start:end]]


def _integer_kind(dtype: Any) -> str:
    dtype = getattr(dtype, "numpy_dtype", dtype)
    return (
        f"{dtype.kind}{8 * dtype.itemsize}" if getattr(dtype, "kind", "") in ("i", "u") else "i64"
    )


def _factorize(series: nw.Series[Any]) -> tuple[np.ndarray, list[Any], str]:
    """Its codes, the values that they stand for, and their kind if those are integers.

    Categories that a type declares count even if no row has them, since XGBoost needs them.
    """
    native = series.to_native()
    if series.implementation.is_polars():
        polars = series.implementation.to_native_namespace()
        if series.dtype != nw.Enum:
            native = native.cast(polars.String)
            native = native.cast(polars.Enum(native.drop_nulls().unique()))
        codes = native.to_physical().cast(polars.Int32).fill_null(-1)
        return codes.to_numpy(), native.dtype.categories.to_list(), "i64"
    if series.implementation.is_pyarrow():
        coded = native.dictionary_encode().unify_dictionaries().combine_chunks()
        codes = coded.indices.cast("int32").fill_null(-1).to_numpy()
        names = coded.dictionary.to_pylist()
        if None in names:
            null = names.index(None)
            codes = np.where(codes == null, -1, codes - (codes > null))
            del names[null]
        return (
            codes,
            names,
            _integer_kind(coded.dictionary[:0].to_numpy(zero_copy_only=False).dtype),
        )
    if hasattr(native.dtype, "categories"):
        categories = native.cat.categories
        return native.cat.codes.to_numpy(), categories.tolist(), _integer_kind(categories.dtype)
    codes, uniques = native.factorize()
    return codes.astype(np.int32), uniques.tolist(), "i64"


def _coded(name: str, series: nw.Series[Any]) -> Coded | None:
    """The column's categories, or `None` if it has numbers."""
    dtype = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        return None
    if dtype in (nw.Categorical, nw.Enum):
        codes, names, kind = _factorize(series)
        if any(isinstance(own, dict | list) for own in names):
            raise ValueError(f"column {name!r} has nested categories; convert them to strings")
        return Coded.of(codes, names, kind)
    if series.null_count() == len(series):
        return Coded.of(np.full(len(series), -1, np.int8), [])
    # Such as pandas's sparse columns.
    if dtype == nw.Unknown and series[:1].to_numpy().dtype.kind in "biuf":
        return None
    found = str(series.to_native().dtype if series.implementation.is_pandas() else dtype)
    if dtype == nw.String or (dtype == nw.Object and series.implementation.is_pandas()):
        try:
            codes, names, _ = _factorize(series)
            others = [type(own).__name__ for own in names if not isinstance(own, str)]
        except TypeError:
            others = ["a container"]
        if not others:
            return Coded(STRINGS, names, codes)
        # So `read_csv` gives a column of booleans with gaps.
        if set(others) == {"bool"} and len(others) == len(names):
            return None
        found = f"objects, among them {others[0]}"
    raise ValueError(
        f"column {name!r} holds {found}; ringfold takes numbers, booleans, categories and strings, "
        "so convert it or leave it out"
    )


def _numbers(series: nw.Series[Any]) -> np.ndarray:
    """Nulls become NaN."""
    if series.dtype == nw.Object:
        return np.asarray(
            series.to_native().astype("boolean").to_numpy(np.float32, na_value=np.nan)
        )
    return (series.cast(nw.Float32) if series.dtype == nw.Boolean else series).to_numpy()


class FrameTable:
    """A data frame. Its numbers are converted a batch at a time."""

    def __init__(self, rows: int, names: list[str], columns: list[nw.Series[Any]]) -> None:
        for name, count in Counter(names).items():
            if count > 1:
                raise ValueError(f"X has {count} columns named {name!r}")
        self.rows = rows
        self.features = len(names)
        self.names = names
        self._columns = columns
        self._coded = [_coded(name, own) for name, own in zip(names, columns, strict=True)]

    def describe(self) -> dict[str, Any]:
        """What `_schema.merge` needs."""
        columns: list[tuple[str, list[Any]]] = []
        for series, coded in zip(self._columns, self._coded, strict=True):
            if coded:
                columns.append((coded.kind, coded.names))
            else:
                columns.append((BLANK if _is_blank(series) else NUMBERS, []))
        return {
            "features": self.features,
            "names": self.names,
            "is_sparse": False,
            "columns": columns,
        }

    def batch_rows(self, values: int) -> int:
        """How many rows have about this many values, or repay the Python that each column costs."""
        return max(values // max(self.features, 1), 8192)

    def reader(self, schema: Schema, missing: float) -> Reader:
        """It gives the model's features in the model's order."""
        places = {name: place for place, name in enumerate(self.names)}
        absent = [name for name in schema.names if name not in places]
        extra = sorted(set(self.names) - set(schema.names)) if schema.names else []
        if absent or extra:
            problems = [f"lacks the columns {absent[:10]}"] if absent else []
            problems += [f"has the columns {extra[:10]}, which the model has not"] if extra else []
            raise ValueError(f"X {', and '.join(problems)}")
        readers = [
            self._column(places[name], schema.categorical.get(feature), missing)
            for feature, name in enumerate(schema.names or self.names)
        ]

        def read(start: int, end: int) -> np.ndarray:
            batch = np.empty((end - start, len(readers)), np.float32, order="F")
            for feature, reader in enumerate(readers):
                batch[:, feature] = reader(start, end)
            return batch

        return read

    def _column(self, place: int, categories: Categories | None, missing: float) -> Reader:
        name, series, coded = self.names[place], self._columns[place], self._coded[place]
        has_names = categories is not None and categories.kind != CODES
        if coded is None and not has_names:
            return lambda start, end: blanked(_numbers(series[start:end]), missing)
        if _is_blank(series):
            return lambda start, end: np.nan
        if categories is None or not has_names:
            wanted = "codes with no names" if categories else "numbers"
            raise ValueError(f"column {name!r} has categories, and the model has {wanted} there")
        if coded is None:
            values, codes = np.unique(_numbers(series), return_inverse=True)
            coded = Coded.of(codes, values.tolist())
            # With a gap, a column of whole numbers often arrives as floats. Codes are not those.
            could_be_one = categories.kind != STRINGS and len(coded.names) == 1
            if not could_be_one and set(map(str, coded.names)).isdisjoint(
                map(str, categories.names)
            ):
                raise ValueError(f"column {name!r} has numbers, and the model has categories there")
        return coded.reader(categories)


def _is_blank(series: nw.Series[Any]) -> bool:
    return bool(series.null_count() == len(series))


def blanked(values: np.ndarray, missing: float) -> np.ndarray:
    """The values as `float32`, with NaN in place of `missing`. If they are that, it is no copy."""
    with np.errstate(over="ignore"):
        values = values.astype(np.float32, copy=False)
    return values if np.isnan(missing) else np.where(values == np.float32(missing), np.nan, values)
