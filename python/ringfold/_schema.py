"""What features and categories are called, and how several tables' names become one model's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from . import _core

# A feature's kind is one of these, or the Rust name of its categories' integer type.
NUMBERS = "numbers"
CODES = "codes"
STRINGS = "strings"
# A table's column may also have no values to tell by.
BLANK = "blank"


@dataclass(frozen=True)
class Categories:
    """What a categorical feature's codes stand for. Under `CODES` they have no names."""

    kind: str
    names: list[Any]


@dataclass(frozen=True)
class Schema:
    """A model's features. `names` is empty if they have none."""

    features: int
    names: list[str]
    categorical: dict[int, Categories]

    @classmethod
    def of(cls, model: _core.Model) -> "Schema":
        """The schema that a model has saved."""
        names, plain = model.schema
        categorical = {}
        for feature, own in plain.items():
            if isinstance(own, tuple):
                categorical[feature] = Categories(own[1], own[0])
            else:
                categorical[feature] = Categories(CODES if own is None else STRINGS, own or [])
        return cls(model.features, names, categorical)

    def plain(self) -> tuple[list[str], dict[int, Any]]:
        """As `_core` takes it."""

        def own(categories: Categories) -> Any:
            forms = {CODES: None, STRINGS: categories.names}
            return forms.get(categories.kind, (categories.names, categories.kind))

        return self.names, {feature: own(each) for feature, each in self.categorical.items()}

    def has_own_names(self) -> bool:
        """Whether the names are more than a data frame's default numbers."""
        return any(name != str(feature) for feature, name in enumerate(self.names))


def merge(descriptions: Sequence[dict[str, Any]], feature_types: Any) -> Schema:
    """The schema of training rows, from each of their tables' `describe()`."""
    first = descriptions[0]
    for other in descriptions:
        for key in ("features", "names", "is_sparse"):
            if other[key] != first[key] and (key != "names" or {*other[key]} != {*first[key]}):
                raise ValueError(f"parts of X differ in `{key}`: {first[key]} and {other[key]}")
    categorical = {}
    tables = [dict(zip(own["names"], own.get("columns", []), strict=True)) for own in descriptions]
    for feature, name in enumerate(first["names"]):
        columns = [table[name] for table in tables]
        kinds = {kind for kind, _ in columns} - {BLANK}
        if NUMBERS in kinds and len(kinds) > 1:
            raise ValueError(f"column {name!r} has numbers in one part of X, and categories in one")
        if kinds - {NUMBERS}:
            kind = STRINGS if STRINGS in kinds else kinds.pop() if len(kinds) == 1 else "i64"
            names = {str(own) if kind == STRINGS else own for _, each in columns for own in each}
            categorical[feature] = Categories(kind, sorted(names))
    for feature in _marked(feature_types, first["features"]):
        categorical.setdefault(feature, Categories(CODES, []))
    return Schema(first["features"], first["names"], categorical)


def _marked(feature_types: Any, features: int) -> list[int]:
    if feature_types is None:
        return []
    types = [feature_types] * features if isinstance(feature_types, str) else list(feature_types)
    if len(types) != features or not set(types) <= {"c", "q", "i", "int", "float"}:
        raise ValueError(
            f"feature_types is {feature_types!r}, and must have 'c' for a category or 'q' for a "
            f"number, for each of {features} features"
        )
    return [feature for feature, kind in enumerate(types) if kind == "c"]


def extend(earlier: Schema, later: Schema) -> Schema:
    """A model's schema, with the new categories of later rows after its own."""
    categorical = dict(earlier.categorical)
    places = {name: feature for feature, name in enumerate(earlier.names)}
    for column, categories in later.categorical.items():
        feature = places.get(later.names[column], -1) if places and later.names else column
        own = categorical.get(feature)
        if own is None or own.kind == CODES or categories.kind == CODES:
            continue
        known = {str(name) for name in own.names}
        new = [name for name in categories.names if str(name) not in known]
        if own.kind == STRINGS or categories.kind == own.kind:
            new = [str(name) for name in new] if own.kind == STRINGS else new
            categorical[feature] = Categories(own.kind, own.names + new)
        elif new:
            raise ValueError(
                f"column {later.names[column]!r} has new categories of "
                f"the type {categories.kind}, and the model's are {own.kind}"
            )
    return Schema(earlier.features, earlier.names, categorical)
