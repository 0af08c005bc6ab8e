"""The cost model, which docs/performance.md explains."""

import math
from dataclasses import dataclass

from report import figure, table
from runs import KIB, MIB, size_name


@dataclass
class Model:
    """Microseconds for a step, and for a byte on a link and between host and device."""

    latency: float
    link: float
    transfer: float

    def time(self, ranks: int, size: int, halves: bool) -> float:
        """One all-reduce, on a number of ranks that is a power of two."""
        rounds = math.log2(ranks)
        steps = rounds + (2 * rounds if halves else 2 * (ranks - 1))
        return steps * self.latency + 2 * (ranks - 1) / ranks * size * max(self.link, self.transfer)


def on_paper() -> str:
    """GPUs with 12 GB/s transfers and 50 µs a step, on two networks."""

    def both(gigabits: int, ranks: int, size: int) -> str:
        model = Model(50, 8e-3 / gigabits, 1e-3 / 12)
        return " / ".join(figure(model.time(ranks, size, halves) / 1e3) for halves in (False, True))

    rows = [
        [f"{gigabits} Gbit/s", size_name(size), *(both(gigabits, n, size) for n in (8, 64, 512))]
        for gigabits in (10, 100)
        for size in (400 * KIB, 6 * MIB)
    ]
    return table(["Link", "Ring / halving, ms", "8 ranks", "64 ranks", "512 ranks"], rows, 2)
