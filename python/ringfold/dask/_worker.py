"""A worker's part in a fit."""

import threading
from concurrent.futures import CancelledError, Future, wait
from dataclasses import dataclass, field, replace
from typing import Any

from distributed import Queue, get_worker, secede
from distributed.comm import get_address_host

from .. import _core, _training
from .._job import join
from .._model import Estimator
from .._planning import Part
from .._progress import Scores


@dataclass(frozen=True)
class Order:
    """What every worker of a fit is told."""

    # Dask logs a failed task's arguments, so this stays out of the repr.
    token: str = field(repr=False)
    estimator: Estimator = field(repr=False)
    size: int
    ports: str | None
    validation: list[int]
    start: bytes | None = field(repr=False)
    checkpoint_rounds: int
    checkpoint: bytes | None = field(repr=False)
    # Rank 0 sends its rounds and checkpoints to the client through the queue of this name.
    queue: str


def listen(ports: str | None) -> _core.MeetingPoint:
    """Take a port on the interface by which the other workers reach this one."""
    address = get_worker().address
    host = "127.0.0.1" if address.startswith("inproc") else get_address_host(address)
    return _core.MeetingPoint(f"[{host}]:{ports or 0}")


def address_of(point: _core.MeetingPoint) -> str:
    """What the other ranks need of it."""
    return point.address


class Reporter:
    """Ends the task if Dask has cancelled it, and on rank 0 tells the client of progress."""

    def __init__(self, queue: str | None) -> None:
        self._worker = get_worker()
        self._key = self._worker.get_current_task()
        self._queue = Queue(queue) if queue else None
        self._rounds: list[tuple[int, Scores]] = []
        self._checkpoint: bytes | None = None

    def note(self, index: int, scores: Scores) -> None:
        """A round has ended."""
        self._rounds.append((index, scores))

    def keep(self, model: _core.Model) -> None:
        """There is a new checkpoint."""
        self._checkpoint = model.to_bytes()

    def tick(self) -> None:
        """It is called several times a second."""
        task = self._worker.state.tasks.get(self._key)
        if task is None or task.state == "cancelled" or self._worker.status.name.startswith("clos"):
            raise CancelledError("the fit was cancelled")
        if self._queue and (self._rounds or self._checkpoint):
            self._queue.put((self._rounds, self._checkpoint))
        self._rounds, self._checkpoint = [], None

    def close(self) -> None:
        """Let the scheduler forget the queue."""
        if self._queue:
            self._queue.close()


def _join(order: Order, number: int, address: Any, reporter: Reporter) -> _core.Rank:
    """Joining cannot be interrupted, so it has a thread that may be left to its timeout."""
    joined: Future[_core.Rank] = Future()

    def run() -> None:
        try:
            joined.set_result(
                join(address, rank=number, size=order.size, token=order.token, bind=order.ports)
            )
        except BaseException as error:
            joined.set_exception(error)

    threading.Thread(target=run, name="ringfold join", daemon=True).start()
    while wait([joined], _training.TICK_SECONDS).not_done:
        reporter.tick()
    return joined.result()


def _part(place: int, X: Any, y: Any, weights: Any, base_margins: Any) -> Part:
    try:
        return Part(X, y, weights, base_margins, place)
    except ValueError as error:
        raise ValueError(f"in partition {place}, {error}") from error


def train(
    order: Order, number: int, address: Any, sets: list[list[Any]]
) -> tuple[bytes, Any] | None:
    """Be rank `number`. Rank 0 returns the model's file and the history."""
    # The worker's threads stay free, so two fits cannot each wait for the other's.
    secede()
    reporter = Reporter(order.queue if number == 0 else None)
    rank = None
    try:
        rank = _join(order, number, address, reporter)
        parts = [[_part(place, *columns) for place, columns in own] for own in sets]
        start, saved = (
            None if own is None else _core.Model(own) for own in (order.start, order.checkpoint)
        )
        request = order.estimator._request(parts, order.validation, start)
        request = replace(request, checkpoint_rounds=order.checkpoint_rounds, checkpoint=saved)
        model, history = _training.fit(request, rank, reporter, reporter.keep)
    except BaseException as error:
        if rank:
            rank.abort(f"{type(error).__name__}: {error}")
        raise
    finally:
        reporter.close()
    return (model.to_bytes(), history) if number == 0 else None
