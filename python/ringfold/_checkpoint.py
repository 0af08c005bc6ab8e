"""What a checkpoint holds beside its trees, so that only its own fit goes on from it."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from . import _core, _functions, _params
from ._job import all_gather
from ._labels import CLASSES
from ._planning import Plan, Request, Set
from ._progress import Scores

ATTRIBUTE = "ringfold_checkpoint"

# Each round's index and scores.
Rounds = list[tuple[int, Scores]]

# The booster's "params", other "settings", and "checksums", each by name.
Fit = dict[str, dict[str, str]]


def _mixed(words: np.ndarray) -> np.ndarray:
    """SplitMix64's hash of each."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        words = (words ^ words >> np.uint64(shift)) * np.uint64(factor)
    return words


def _row_hashes(batch: Any) -> np.ndarray:
    """For each row of a matrix or of CSR, a hash of its values and their columns."""
    if not isinstance(batch, tuple):
        factors = _mixed(np.arange(batch.shape[1], dtype=np.uint64))
        return np.asarray(np.einsum("rc,c->r", batch.view(np.uint32), factors))
    row_ptrs, columns, values = batch
    # An entry of 0 is not an absent one.
    terms = (values.view(np.uint32).astype(np.uint64) + 1) * _mixed(columns.astype(np.uint64))
    return np.diff(np.insert(terms.cumsum(), 0, 0)[row_ptrs])


def _checksum(batches: Iterable[Any], indices: np.ndarray) -> int:
    """It depends on each row's index in the job, and the ranks' add up modulo 2⁶⁴."""
    total = 0
    for hashes in map(_row_hashes, batches):
        own, indices = np.split(indices, [len(hashes)])
        total += int(_mixed(hashes ^ _mixed(own)).sum())
    return total


def _sums(own: Set) -> dict[str, int]:
    rows = len(own.labels)
    runs = [np.arange(*run, dtype=np.uint64) for run in own.row_indices or [(0, rows)]]
    indices = np.concatenate(runs)
    sums = {"the features": _checksum(own.rows, indices)}
    for name, values in (
        ("the labels", own.labels),
        ("the weights", own.weights),
        ("the base margins", own.base_margins),
    ):
        batches = [values.reshape(rows, -1)] if rows and values is not None else []
        sums[name] = _checksum(batches, indices)
    return sums


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()


def describe(request: Request, plan: Plan, sets: Sequence[Set], rank: _core.Rank | None) -> Fit:
    """What decides the model, whatever the ranks and the partitions. Every rank calls it."""
    objective, missing = request.params["objective"], request.params["missing"]
    settings = {
        "missing": str(np.float32(np.nan if missing is None else missing)),
        "the objective function": _functions.describe(objective) if plan.objective else "",
        "the list of metric functions": ", ".join(name for name, _, _ in plan.metrics),
        "the length of eval_set": str(len(plan.validation)),
    }
    schema = json.dumps(plan.schema, sort_keys=True)
    checksums = {
        "xgb_model": _digest(plan.start.to_bytes()) if plan.start else "",
        "the classes": _digest(str(plan.attributes[CLASSES]).encode()),
        "the columns' names, order or categories": _digest(schema.encode()),
    }
    everyone = all_gather(rank, [_sums(own) for own in sets])
    names = ["the training set", *(f"eval_set[{n}]" for n in range(len(plan.validation)))]
    for name, index in zip(names, [0, *plan.validation], strict=True):
        for what in everyone[0][index]:
            checksums[f"{what} of {name}"] = str(sum(own[index][what] for own in everyone) % 2**64)
    params = {name: text for name, text in plan.params if name not in _params.ROUNDS}
    return {"params": params, "settings": settings, "checksums": checksums}


def made(model: _core.Model, plan: Plan, fit: Fit, rounds: Rounds) -> _core.Model:
    """The checkpoint that holds `model`."""
    scores = [own for own in rounds if own[0] < model.rounds]
    text = json.dumps({"fit": fit, "rounds": model.rounds, "scores": scores})
    return model.with_attributes(plan.attributes | {ATTRIBUTE: text})


def _difference(before: Fit, now: Fit) -> str:
    def differing(part: str) -> list[tuple[str, str, str]]:
        names = before[part] | now[part]
        values = (
            (name, before[part].get(name) or "unset", now[part].get(name) or "unset")
            for name in names
        )
        return [own for own in values if own[1] != own[2]]

    # A parameter has several names, and a value several spellings.
    are_same = _core.are_same_params(*(list(own["params"].items()) for own in (before, now)))
    changes = ([] if are_same else differing("params")) + differing("settings")
    causes = [f"{name} was {old}, and is {new}" for name, old, new in changes]
    return "; ".join(causes or [f"it differs in {own[0]}" for own in differing("checksums")[:1]])


def earlier_rounds(model: _core.Model, fit: Fit) -> Rounds:
    """Those of a checkpoint, which must be one of this fit."""
    stored: dict[str, Any] = json.loads(model.attribute(ATTRIBUTE) or "{}")
    cure = "To start again, choose another path. To add to that model, also pass it as xgb_model"
    # XGBoost keeps the attribute when it adds rounds.
    if stored.get("rounds") != model.rounds:
        raise ValueError(f"the checkpoint is an ordinary model, or has been changed. {cure}")
    if difference := _difference(stored["fit"], fit):
        raise ValueError(f"the checkpoint is of another fit: {difference}. {cure}")
    return list(stored["scores"])
