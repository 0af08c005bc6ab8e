"""What a checkpoint holds beside its trees, so that only its own fit goes on from it."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _core, _params
from ._job import all_gather
from ._planning import Plan, Set
from ._progress import Scores

ATTRIBUTE = "ringfold_checkpoint"

# Each round's index and scores.
Rounds = list[tuple[int, Scores]]


def _sum(values: np.ndarray | None) -> int:
    return 0 if values is None else int(values.view(np.uint32).sum(dtype=np.uint64))


def describe(plan: Plan, sets: Sequence[Set], rank: _core.Rank | None) -> dict[str, str]:
    """What decides the model, whatever the ranks and the partitions. Every rank calls it."""
    sums = {}
    for index, own in enumerate(sets):
        batches = (batch[-1] if isinstance(batch, tuple) else batch for batch in own.rows)
        name = f"eval_set[{plan.validation.index(index)}]" if index else "the training set"
        sums[f"the number of rows of {name}"] = len(own.labels)
        sums[f"the checksum of X in {name}"] = sum(map(_sum, batches))
        for what in ("labels", "weights", "base_margins"):
            sums[f"the checksum of the {what} of {name}"] = _sum(getattr(own, what))
    everyone = all_gather(rank, sums)
    params = {name: text for name, text in plan.params if name not in _params.ROUNDS}
    return params | {name: str(sum(own[name] for own in everyone)) for name in sums}


def text(fit: dict[str, str], rounds: Rounds, model: _core.Model) -> str:
    """The attribute of a checkpoint that holds `model`."""
    return json.dumps({"fit": fit, "rounds": [own for own in rounds if own[0] < model.rounds]})


def earlier_rounds(model: _core.Model, fit: dict[str, str]) -> Rounds:
    """Those of a checkpoint, which must be one of this fit."""
    stored: dict[str, Any] = json.loads(model.attribute(ATTRIBUTE) or "{}")
    if not stored:
        raise ValueError("the checkpoint is an ordinary model; to add to it, pass it as xgb_model")
    for name in sorted(fit.keys() | stored["fit"].keys()):
        if stored["fit"].get(name) != fit.get(name):
            raise ValueError(
                f"the checkpoint is of another fit: {name} was {stored['fit'].get(name)}, and is "
                f"{fit.get(name)}; to add to its model, pass it as xgb_model"
            )
    return list(stored["rounds"])
