"""XGBoost's all-reduce. Arguments: the ranks, the type, and then BYTES:ITERATIONS pairs."""

import ctypes
import json
import multiprocessing
import sys
import time
from typing import Any

import numpy as np
from xgboost import collective
from xgboost.core import _LIB
from xgboost.tracker import RabitTracker


def all_reduce(data: np.ndarray, op: collective.Op) -> None:
    """Call the C function in place, since the Python wrapper would add a copy."""
    pointer = data.ctypes.data_as(ctypes.c_void_p)
    code = collective._map_dtype(data.dtype)
    if _LIB.XGCommunicatorAllreduce(pointer, ctypes.c_size_t(data.size), code, int(op)):
        raise RuntimeError(_LIB.XGBGetLastError())


def measure(dtype: type, size: int, iterations: int) -> dict[str, float]:
    """Time one size the way that `ringfold bench` does."""
    data: np.ndarray = np.zeros(size // np.dtype(dtype).itemsize, dtype)
    token = np.zeros(1, np.int64)
    times = np.zeros(2 * iterations)
    for call in range(times.size):
        all_reduce(token, collective.Op.SUM)
        started = time.perf_counter()
        all_reduce(data, collective.Op.SUM)
        times[call] = time.perf_counter() - started
    all_reduce(times, collective.Op.MAX)

    ranks, pattern = collective.get_world_size(), np.arange(data.size) % 7
    data[:] = pattern + collective.get_rank()
    all_reduce(data, collective.Op.SUM)
    token[0] = np.count_nonzero(data != pattern * ranks + ranks * (ranks - 1) // 2)
    all_reduce(token, collective.Op.SUM)
    median = float(np.median(times[iterations:]))
    return {"bytes": size, "time_us": median * 1e6, "wrong": int(token[0])}


def rank_main(tracker: dict[str, Any], element: str, points: list[str]) -> None:
    """Join the job and time every point."""
    with collective.CommunicatorContext(**tracker):
        for point in points:
            size, iterations = map(int, point.split(":"))
            figures = measure(np.int64 if element == "i64" else np.float32, size, iterations)
            if collective.get_rank() == 0:
                print(json.dumps(figures), flush=True)


def main(ranks: int, element: str, points: list[str]) -> None:
    """Start a tracker and its ranks on loopback."""
    tracker = RabitTracker(n_workers=ranks, host_ip="127.0.0.1")
    tracker.start()
    with multiprocessing.get_context("spawn").Pool(ranks) as pool:
        pool.starmap(rank_main, [(tracker.worker_args(), element, points)] * ranks, chunksize=1)
    tracker.wait_for()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
