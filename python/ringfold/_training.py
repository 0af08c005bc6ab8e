"""Running a fit. It runs on other threads, so that the caller's can print, and be interrupted."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from typing import Protocol

from . import _checkpoint, _core, _devices, _functions, _params, _planning
from ._progress import Scores

History = dict[str, dict[str, list[float]]]

TICK_SECONDS = 0.1


class Watcher(Protocol):
    """It is called on the caller's thread. If it raises, the fit ends."""

    def note(self, index: int, scores: Scores) -> None:
        """A round has ended."""

    def tick(self) -> None:
        """It is called several times a second."""


def fit(
    request: _planning.Request,
    rank: _core.Rank | None,
    watcher: Watcher,
    keep: Callable[[_core.Model], None] = lambda _: None,
) -> tuple[_core.Model, History]:
    """Train, as a rank of a job or on the request's devices. `keep` gets the checkpoints."""
    plan, sets = _planning.make(request, rank)
    this_fit = _checkpoint.describe(request, plan, sets, rank) if request.checkpoint_rounds else {}
    done: _checkpoint.Rounds = []
    if request.checkpoint:
        done = _checkpoint.earlier_rounds(request.checkpoint, this_fit)
        plan = replace(plan, start=request.checkpoint)
    wanted = _params.wanted_devices(request.params)
    if rank:
        indices = [_devices.index_in_job(rank, wanted)]
    else:
        # An objective in Python waits for every rank, so each needs a row.
        indices = _devices.indices(0 if wanted is None else wanted)[: len(sets[0].labels)]
    devices = [_devices.open_device(index) for index in indices]
    threads = _core.Rank._threads(len(devices)) if len(devices) > 1 else []
    together = (
        _functions.Together(plan.objective, len(devices)) if plan.objective and threads else None
    )

    is_cancelled = threading.Event()
    rounds: queue.SimpleQueue[tuple[int, Scores, _core.Model | None]] = queue.SimpleQueue()

    def check() -> None:
        if is_cancelled.is_set():
            raise CancelledError

    def on_round(place: int, index: int, scores: Scores, checkpoint: _core.Model | None) -> None:
        check()
        if place == 0:
            rounds.put((index, scores, checkpoint))

    def train(place: int) -> _core.Model:
        own = replace(plan, on_round=partial(on_round, place))
        own = replace(own, objective=together.of_rank(place)) if together else own
        shards = [whole.shard(place, len(devices), check) for whole in sets]
        try:
            return _core.train(own, shards, devices[place], threads[place] if threads else rank)
        except BaseException as error:
            if threads:
                threads[place].abort(str(error))
            if together:
                together.barrier.abort()
            raise

    pool = ThreadPoolExecutor(len(devices), "ringfold")
    try:
        futures = [pool.submit(train, place) for place in range(len(devices))]
        is_running = True
        while is_running:
            is_running = bool(wait(futures, TICK_SECONDS).not_done)
            for index, scores, checkpoint in [rounds.get() for _ in range(rounds.qsize())]:
                done.append((index, scores))
                watcher.note(index, scores)
                if checkpoint:
                    keep(_checkpoint.made(checkpoint, plan, this_fit, done))
            watcher.tick()
    finally:
        # After an interrupt, the threads end by themselves at their next batch or round.
        is_cancelled.set()
        pool.shutdown(wait=False)
    history: History = {}
    for name, metric, value in (score for _, scores in done for score in scores):
        history.setdefault(name, {}).setdefault(metric, []).append(value)
    model = _outcome(futures)
    if plan.checkpoint_rounds:
        keep(_checkpoint.made(model, plan, this_fit, done))
        watcher.tick()
    return model.with_attributes(plan.attributes | {_checkpoint.ATTRIBUTE: None}), history


def _outcome(futures: list[Future[_core.Model]]) -> _core.Model:
    errors = [error for future in futures if (error := future.exception())]
    if not errors:
        return futures[0].result()
    cause = min(
        errors, key=lambda own: isinstance(own, _core.PeerError | threading.BrokenBarrierError)
    )
    if isinstance(cause, _core.RingfoldError):
        _devices.forget_broken()
    raise cause
