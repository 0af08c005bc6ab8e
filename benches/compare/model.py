"""The ring's cost model, which docs/performance.md explains."""

import math
from dataclasses import dataclass

from report import figure, table
from runs import KIB, MIB, Times, size_name


@dataclass
class Model:
    """Microseconds for a step, and for a byte on a link and between host and device."""

    latency: float
    link: float
    transfer: float = 0.0

    def time(self, ranks: int, size: int) -> float:
        """One all-reduce on the ring."""
        steps = math.ceil(math.log2(ranks)) + 2 * (ranks - 1)
        return steps * self.latency + 2 * (ranks - 1) / ranks * size * max(self.link, self.transfer)


def checked(times: Times, cores: int, sizes: dict[str, tuple[int, int]]) -> str:
    """Fit each contender at its short and its long size on 2 ranks, and predict other points."""
    rows = []
    for name, (short, long) in sizes.items():
        latency = times(name, 2, "i64", short)
        model = Model(latency, (times(name, 2, "i64", long) - 3 * latency) / long)
        cells = [name, figure(model.latency), f"{1e-3 / model.link:.1f}"]
        for ranks, size in [(2, 400 * KIB), (2, 4 * MIB), (4, 4 * MIB), (4, 32 * MIB)]:
            # Here the links are the cores, which ranks must share.
            predicted = model.time(ranks, size) * max(1, ranks / cores)
            cells.append(f"{figure(predicted)} / {figure(times(name, ranks, 'i64', size))}")
        rows.append(cells)
    points = ["2 ranks, 400 KiB", "2 ranks, 4 MiB", "4 ranks, 4 MiB", "4 ranks, 32 MiB"]
    return table(["Predicted / measured, µs", "α, µs", "B, GB/s", *points], rows)


def on_paper() -> str:
    """GPUs with 12 GB/s transfers and 50 µs a step, on two networks."""
    rows = [
        [f"{gigabits} Gbit/s", size_name(size)]
        + [figure(Model(50, 8e-3 / gigabits, 1e-3 / 12).time(n, size) / 1e3) for n in (8, 64, 512)]
        for gigabits in (10, 100)
        for size in (400 * KIB, 6 * MIB, 64 * MIB)
    ]
    return table(["Link", "Message", "8 ranks, ms", "64 ranks, ms", "512 ranks, ms"], rows, 2)
