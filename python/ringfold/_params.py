"""From an estimator's parameters to the booster's."""

import difflib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from . import _core
from ._schema import Schema

BOOSTERS = frozenset(_core.parameter_names())

ROUNDS = ("n_estimators", "num_boost_round", "num_round", "rounds")

# They cannot change a model.
NO_EFFECT = {
    "max_cached_hist_node",
    "n_jobs",
    "nthread",
    "predictor",
    "silent",
    "use_label_encoder",
    "validate_parameters",
}

# The estimator reads these itself.
OWN = {
    "device",
    "devices",
    "enable_categorical",
    "feature_types",
    "gpu_id",
    "importance_type",
    "missing",
    "verbosity",
}

# XGBoost has other values for these, or in the last lines any, that would give another model.
ONLY: dict[str, tuple[Any, ...]] = {
    "booster": ("gbtree",),
    "multi_strategy": ("one_output_per_tree",),
    "process_type": ("default",),
    "sampling_method": ("uniform",),
    "tree_method": ("hist", "auto", "gpu_hist"),
    "rate_drop": (0,),
    **dict.fromkeys(["callbacks", "feature_weights", "refresh_leaf", "updater"], ()),
    **dict.fromkeys(["normalize_type", "one_drop", "sample_type", "skip_drop"], ()),
}

KNOWN = BOOSTERS | NO_EFFECT | OWN | set(ONLY)


def check_names(names: Iterable[str]) -> None:
    """Refuse one that neither ringfold nor XGBoost's trees have."""
    for name in names:
        if name not in KNOWN:
            hints = [
                f"; did you mean {own!r}?" for own in difflib.get_close_matches(name, KNOWN, 1)
            ]
            raise ValueError(
                f"Invalid parameter {name!r}: ringfold has none of that name{''.join(hints)}"
            )


def check(params: Mapping[str, Any]) -> None:
    """Refuse what would be ignored."""
    check_names(params)
    for name, allowed in ONLY.items():
        value = params.get(name)
        if value is None or (isinstance(value, list) and not value):
            continue
        plain = value.strip().lower() if isinstance(value, str) else value
        if not isinstance(plain, str | int | float) or plain not in allowed:
            only = f"only as {' or '.join(map(repr, allowed))}" if allowed else "only as None"
            hint = "; for early stopping, set early_stopping_rounds" if name == "callbacks" else ""
            raise ValueError(f"{name} is {value!r}, and ringfold supports it {only}{hint}")


def wanted_devices(params: Mapping[str, Any]) -> Any:
    """`devices`, or else the card that XGBoost's `device` names, or else `None`."""
    device = str(params.get("device") or "cpu").strip().lower()
    named = re.fullmatch(r"(?:cpu|cuda|gpu)(?::(\d+))?", device)
    if not named:
        raise ValueError(f"device is {params['device']!r}, and must be 'cpu', 'cuda' or 'cuda:N'")
    for wanted in (params.get("devices"), named[1] and int(named[1]), params.get("gpu_id")):
        if wanted is not None and not (isinstance(wanted, int) and wanted == -1):
            return wanted
    return None


def _feature(feature: Any, schema: Schema, parameter: str) -> int:
    if isinstance(feature, str):
        if feature in schema.names:
            return schema.names.index(feature)
    elif isinstance(feature, int | np.integer) and 0 <= feature < schema.features:
        return int(feature)
    raise ValueError(
        f"{parameter} has {feature!r}, which is not the name or the index of a feature"
    )


def _text(name: str, value: Any, schema: Schema) -> str:
    if name == "monotone_constraints" and isinstance(value, Mapping):
        directions = {_feature(feature, schema, name): own for feature, own in value.items()}
        value = [directions.get(feature, 0) for feature in range(schema.features)]
    elif name == "interaction_constraints" and not isinstance(value, str):
        if not np.iterable(value) or any(
            isinstance(own, str) or not np.iterable(own) for own in value
        ):
            raise ValueError(f"{name} is {value!r}, and must be lists of features")
        return json.dumps([[_feature(own, schema, name) for own in group] for group in value])
    elif isinstance(value, np.random.RandomState):
        value = value.randint(2**31 - 1)
    elif isinstance(value, np.random.Generator):
        value = value.integers(2**31 - 1)
    if np.iterable(value) and not isinstance(value, str):
        return ",".join(map(str, value))
    return str(value)


def for_booster(params: Mapping[str, Any], schema: Schema) -> list[tuple[str, str]]:
    """Those that the booster has, as text. It checks their values."""
    given = {
        name: value for name, value in params.items() if name in BOOSTERS and value is not None
    }
    return [(name, _text(name, value, schema)) for name, value in given.items()]
