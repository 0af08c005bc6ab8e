"""From the arguments of `fit` to what the booster takes. Among ranks, all agree on it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from . import _core, _functions, _params, _schema
from ._job import all_gather
from ._labels import CLASSES, Classes, as_labels, as_numbers, per_row
from ._schema import CODES, Schema
from ._tables import Source, as_table

# A classifier's predictions are probabilities under these.
BINARY = ("binary:logistic", "reg:logistic")
MULTICLASS = ("multi:softprob", "multi:softmax")


class Part:
    """Some rows of a set. `place` orders the set's parts over the job."""

    def __init__(self, X: Any, y: Any, weights: Any, base_margins: Any, place: int = 0) -> None:
        self.table = as_table(X)
        rows = self.table.rows
        self.labels = as_labels(y, rows)
        self.weights = per_row(weights, rows, "sample_weight", is_vector=True)
        self.base_margins = per_row(base_margins, rows, "base_margin", is_vector=False)
        self.place = place


@dataclass(frozen=True)
class Request:
    """One process's share of a fit."""

    # The estimator's name and parameters.
    owner: str
    params: dict[str, Any]
    is_classifier: bool
    # The training set, and then the others.
    sets: Sequence[Sequence[Part]]
    # Each validation set's index among those.
    validation: list[int]
    start: _core.Model | None
    checkpoint_rounds: int = 0
    # What an earlier run of this fit got to.
    checkpoint: _core.Model | None = None


@dataclass(frozen=True)
class Set:
    """As `python/src/train.rs` reads it."""

    rows: Source
    labels: np.ndarray
    weights: np.ndarray | None
    # Row after row.
    base_margins: np.ndarray | None
    # Runs of the rows' indices in the job, if there is one.
    row_indices: list[tuple[int, int]] | None

    def shard(self, rank: int, ranks: int, check: Callable[[], None]) -> "Set":
        """An even share of the rows."""
        count = len(self.labels)
        first, end = count * rank // ranks, count * (rank + 1) // ranks

        def own(values: Any) -> Any:
            if values is None or count == 0:
                return values
            return values.reshape(count, -1)[first:end].ravel()

        rows = self.rows.shard(first, end, check)
        arrays = own(self.labels), own(self.weights), own(self.base_margins)
        return Set(rows, *arrays, self.row_indices)


@dataclass(frozen=True)
class Plan:
    """As `python/src/train.rs` reads it, with the attributes that the model gets."""

    params: list[tuple[str, str]]
    schema: Any
    start: _core.Model | None
    validation: list[int]
    objective: _functions.Function | None
    metrics: list[tuple[str, bool, _functions.Function]]
    checkpoint_rounds: int
    attributes: dict[str, str | None]
    on_round: Callable[..., None] = field(default=lambda *_: None)


def make(request: Request, rank: _core.Rank | None) -> tuple[Plan, list[Set]]:
    """Every rank calls it."""
    _params.check(request.params)
    request = replace(request, sets=[[p for p in own if p.table.rows] for own in request.sets])
    summaries = all_gather(rank, _summary(request))
    parts = [part for summary in summaries for part in summary["training"]]
    if not parts:
        raise ValueError("X has 0 rows, and training needs at least 1")
    schema = _job_schema(request, [part["table"] for part in parts])
    classes = _job_classes(request, parts) if request.is_classifier else None
    sets = [
        _set(request, index, schema, classes, [own["sets"][index] for own in summaries], rank)
        for index in range(len(request.sets))
    ]
    params = dict(request.params)
    function = params["objective"] if callable(params["objective"]) else None
    params["objective"] = _objective(params, None if function else params["objective"], classes)
    given = params["eval_metric"]
    given = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
    params["eval_metric"] = [own for own in given if not callable(own)]
    metrics = [_functions.metric(own) for own in given if callable(own)]
    if len({name for name, _, _ in metrics}) < len(metrics):
        raise ValueError("two functions of eval_metric have one name")
    # A seed may be drawn here, so rank 0's counts.
    texts = _params.for_booster(params, schema)
    if isinstance(params["random_state"], np.random.RandomState | np.random.Generator):
        seed = dict(all_gather(rank, texts)[0])["random_state"]
        texts = list((dict(texts) | {"random_state": seed}).items())
    kind = "classifier" if request.is_classifier else "regressor"
    plan = Plan(
        params=texts,
        schema=schema.plain(),
        start=request.start,
        validation=request.validation,
        objective=function and _functions.objective(function),
        metrics=metrics,
        checkpoint_rounds=0 if rank and rank.rank else request.checkpoint_rounds,
        attributes={
            CLASSES: classes.text() if classes else None,
            "scikit_learn": json.dumps({"_estimator_type": kind}),
        },
    )
    return plan, sets


def _summary(request: Request) -> dict[str, Any]:
    """What the other ranks need to know. It has names and counts, and no rows."""
    training = [
        {
            "rows": part.table.rows,
            "table": part.table.describe(),
            "classes": Classes.describe(part.labels) if request.is_classifier else None,
        }
        for part in request.sets[0]
    ]
    sets = [
        {
            "parts": [(part.place, part.table.rows) for part in own],
            "has": [
                name
                for name in ("weights", "base_margins")
                if any(getattr(part, name) is not None for part in own)
            ],
        }
        for own in request.sets
    ]
    return {"training": training, "sets": sets}


def _job_schema(request: Request, tables: list[dict[str, Any]]) -> Schema:
    schema = _schema.merge(tables, request.params["feature_types"])
    if schema.features == 0:
        raise ValueError("X has 0 columns, and training needs at least 1")
    named = [schema.names[f] for f, own in schema.categorical.items() if own.kind != CODES]
    if named and not request.params["enable_categorical"]:
        raise ValueError(f"column {named[0]!r} has categories, and enable_categorical is False")
    return _schema.extend(Schema.of(request.start), schema) if request.start else schema


def _job_classes(request: Request, parts: list[dict[str, Any]]) -> Classes:
    if request.start:
        return Classes.of(request.start)
    classes = Classes.merge(
        [part["classes"] for part in parts], sum(part["rows"] for part in parts)
    )
    if len(classes.values) < 2:
        raise ValueError(f"y has only one class, {classes.values.tolist()[0]!r}, and needs two")
    return classes


def _objective(params: dict[str, Any], name: str | None, classes: Classes | None) -> str:
    """The objective's name. For several classes, it sets `num_class`."""
    if classes is None:
        return name or "reg:squarederror"
    name = str(name or BINARY[0]).strip().lower()
    if name not in BINARY + MULTICLASS:
        raise ValueError(f"a classifier's objective is one of {BINARY + MULTICLASS}, not {name!r}")
    count = len(classes.values)
    if params.get("num_class") not in (None, count) and (count > 2 or params["num_class"] > 1):
        raise ValueError(f"num_class is {params['num_class']}, and y has {count} classes")
    has_several = count > 2 or name in MULTICLASS
    params["num_class"] = count if has_several else None
    return MULTICLASS[0] if has_several else name


def _set(
    request: Request,
    index: int,
    schema: Schema,
    classes: Classes | None,
    summaries: list[dict[str, Any]],
    rank: _core.Rank | None,
) -> Set:
    """`summaries` has each rank's, of this set."""
    parts = request.sets[index]
    name = f"the y of eval_set[{request.validation.index(index)}]" if index else "y"

    def joined(arrays: list[np.ndarray]) -> np.ndarray:
        flat = [own.ravel() for own in arrays]
        return flat[0] if len(flat) == 1 else np.concatenate([np.empty(0, np.float32), *flat])

    def optional(what: str) -> np.ndarray | None:
        if not any(what in own["has"] for own in summaries):
            return None
        if any(getattr(part, what) is None for part in parts):
            raise ValueError(
                f"other ranks' rows have {what.replace('_', ' ')}, and this one's have none"
            )
        return joined([getattr(part, what) for part in parts])

    convert = classes.indices if classes else as_numbers
    rows = Source.of(
        [part.table for part in parts], schema, request.params["missing"], request.owner
    )
    labels = joined([convert(part.labels, name) for part in parts])
    row_indices = _row_indices(summaries, rank.rank) if rank else None
    return Set(rows, labels, optional("weights"), optional("base_margins"), row_indices)


def _row_indices(summaries: list[dict[str, Any]], rank: int) -> list[tuple[int, int]]:
    """Where this rank's parts are among the job's rows. Parts go by place, and then by rank."""
    parts = [
        (place, owner, rows)
        for owner, summary in enumerate(summaries)
        for place, rows in summary["parts"]
    ]
    runs: list[tuple[int, int]] = []
    end = 0
    for _, owner, rows in sorted(parts):
        end += rows
        if owner == rank:
            runs.append((runs.pop()[0] if runs and runs[-1][1] == end - rows else end - rows, end))
    return runs
