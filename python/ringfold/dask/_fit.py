"""The client's part in a fit."""

import os
import re
import secrets
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from distributed import Client, Future, Queue, get_client
from sklearn.base import clone

from .. import _core, _params
from .._model import Estimator, read_model, sets_of
from .._training import TICK_SECONDS
from . import _partitions, _worker
from ._checkpoint_file import CheckpointFile

Fitted = TypeVar("Fitted", bound=Estimator)

# How long to wait for the cause, once a rank has said that another failed.
CAUSE_SECONDS = 3.0


def fit(
    estimator: Fitted,
    X: Any,
    y: Any,
    *,
    client: Client | None = None,
    sample_weight: Any = None,
    base_margin: Any = None,
    eval_set: Sequence[tuple[Any, Any]] | None = None,
    verbose: bool | int | None = True,
    xgb_model: Any = None,
    sample_weight_eval_set: Sequence[Any] | None = None,
    base_margin_eval_set: Sequence[Any] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_rounds: int = 10,
    resume: bool = False,
    ports: str | None = None,
) -> Fitted:
    """Train a copy of `estimator` on Dask arrays or data frames, and return it.

    The model has the bits of `estimator.fit` on the same rows in one process. Each worker that
    holds rows is a rank, and no rows reach the client. The arguments are those of `fit`, and:

    checkpoint : path
        The client saves the model there every `checkpoint_rounds` rounds, and at the end.
    resume : bool
        If that file exists, go on from it, with the rounds that are left. It is an error if its
        rows, their order, `xgb_model` or the other parameters were not these. Functions are
        compared by name, and an objective also by the numbers that are bound to it. Without
        `resume`, a file that exists is an error.
    ports : str
        The ports that workers listen on, such as "29400-29407". By default, the system chooses.
    """
    if not isinstance(estimator, Estimator):
        raise TypeError(
            f"the estimator is {type(estimator).__name__}, and must be one of ringfold's"
        )
    client = client or get_client()
    fitted = clone(estimator)
    _params.check(fitted._booster_params())
    start = None if xgb_model is None else read_model(xgb_model)
    worker_side = clone(estimator)
    if not isinstance(checkpoint_rounds, int) or checkpoint_rounds < 1:
        raise ValueError(
            f"checkpoint_rounds is {checkpoint_rounds!r}, and must be a whole number of at least 1"
        )
    if resume and checkpoint is None:
        raise ValueError("resume needs a checkpoint")
    file = None if checkpoint is None else CheckpointFile(checkpoint, resume)
    saved = file.load() if file else None
    if saved:
        _leave_rounds(worker_side, start, saved)

    training = X, y, sample_weight, base_margin
    sets, validation = sets_of(training, eval_set, sample_weight_eval_set, base_margin_eval_set)
    placed = _partitions.place(client, sets)
    name = f"ringfold-{uuid.uuid4().hex}"
    order = _worker.Order(
        token=secrets.token_hex(32),
        estimator=worker_side,
        size=len(placed),
        ports=ports and str(ports),
        validation=validation,
        start=start.to_bytes() if start else None,
        checkpoint_rounds=checkpoint_rounds if file else 0,
        checkpoint=saved.to_bytes() if saved else None,
        queue=name,
    )
    queue = Queue(name, client)
    progress = worker_side._progress(verbose)

    def listen() -> None:
        messages = queue.get(batch=True)
        for index, scores in (own for rounds, _ in messages for own in rounds):
            progress.note(index, scores)
        checkpoints = [contents for _, contents in messages if contents]
        if file and checkpoints:
            file.save(_core.Model(bytes(checkpoints[-1])))
        progress.tick()

    futures: list[Future] = []
    try:
        futures = _submit(client, name, order, placed)
        contents, history = _outcome(client, futures[2:], list(placed), listen)
    finally:
        progress.close()
        if client.status == "running":
            client.cancel(futures)
            queue.close()
    return fitted._adopt(_core.Model(contents), history)


def _leave_rounds(estimator: Estimator, start: _core.Model | None, saved: _core.Model) -> None:
    """Leave `estimator` the rounds that the checkpoint lacks."""
    total = int(estimator.get_num_boosting_rounds()) + (start.rounds if start else 0)
    if saved.rounds > total:
        raise ValueError(f"the checkpoint has {saved.rounds} rounds, and this fit only {total}")
    given = estimator.get_params()
    estimator.set_params(**{name: None for name in _params.ROUNDS if name in given})
    estimator.set_params(n_estimators=total - saved.rounds)


def _submit(
    client: Client, name: str, order: _worker.Order, placed: dict[str, Any]
) -> list[Future]:
    """The meeting point, its address, and then each rank's task."""

    def on(worker: str, key: str, function: Callable[..., Any], *arguments: Any) -> Future:
        # A rank's peers wait for it, so it goes before the worker's other tasks.
        options = {
            "workers": [worker],
            "allow_other_workers": False,
            "priority": 1000,
            "retries": 0,
        }
        return client.submit(function, *arguments, key=f"{name}-{key}", **options)

    first = next(iter(placed))
    point = on(first, "listen", _worker.listen, order.ports)
    address = on(first, "address", _worker.address_of, point)
    ranks = [
        on(worker, str(number), _worker.train, order, number, address if number else point, sets)
        for number, (worker, sets) in enumerate(placed.items())
    ]
    return [point, address, *ranks]


def _outcome(
    client: Client, ranks: list[Future], workers: list[str], listen: Callable[[], None]
) -> Any:
    """Wait for rank 0's result, or raise the first cause with its worker's name."""
    known = client.scheduler_info(n_workers=-1)["workers"]

    def called(number: int) -> str:
        name = known.get(workers[number], {}).get("name", workers[number])
        return f"worker {name}" + ("" if name == workers[number] else f" at {workers[number]}")

    deadline = None
    while True:
        states = [future.status for future in ranks]
        listen()
        if all(state == "finished" for state in states):
            return ranks[0].result()
        errors = {n: ranks[n].exception() for n, state in enumerate(states) if state == "error"}
        alive = client.nthreads()
        for number in (number for number, worker in enumerate(workers) if worker not in alive):
            raise _core.RingfoldError(f"{called(number)} died or left the cluster during the fit")
        for number, error in errors.items():
            if not isinstance(error, _core.PeerError):
                kinds = (ValueError, TypeError, MemoryError)
                kind = next(
                    (kind for kind in kinds if isinstance(error, kind)), _core.RingfoldError
                )
                raise kind(f"{called(number)} raised {type(error).__name__}: {error}") from error
        if "cancelled" in states:
            raise CancelledError("the fit, or some of its data, was cancelled")
        if errors:
            deadline = deadline or time.monotonic() + CAUSE_SECONDS
            if time.monotonic() > deadline:
                message = str(next(iter(errors.values())))
                raise _core.RingfoldError(
                    re.sub(r"rank (\d+)", lambda own: called(int(own[1])), message)
                )
        time.sleep(TICK_SECONDS)
