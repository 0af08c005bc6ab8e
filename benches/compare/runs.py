"""Running the contenders in turn, and keeping their times."""

import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

KIB, MIB = 1 << 10, 1 << 20
TIMEOUT_S = 900
Line = dict[str, Any]
Variables = dict[str, str]
# Takes the ranks, the element type and the sizes.
Contender = Callable[[int, str, Sequence[int]], list[Line]]


def size_name(size: int) -> str:
    """A size as people write it."""
    if size < KIB:
        return f"{size} B"
    return f"{size // KIB} KiB" if size < MIB else f"{size // MIB} MiB"


def one_size(size: int) -> str:
    """The flags that make `ringfold bench` take this size alone."""
    return f"-b {size} -e {size}"


class RunError(Exception):
    """A contender failed, or gave a wrong result."""


def output_of(command: Sequence[object], each: Sequence[Variables] = ({},)) -> str:
    """Run one process for each set of variables, and return what they print."""
    words = [str(word) for word in command]
    processes = [
        subprocess.Popen(words, env=os.environ | variables, stdout=subprocess.PIPE, text=True)
        for variables in each
    ]
    try:
        output = "".join(process.communicate(timeout=TIMEOUT_S)[0] for process in processes)
    except subprocess.TimeoutExpired:
        raise RunError(f"this took over {TIMEOUT_S} s: {shlex.join(words)}") from None
    finally:
        for process in processes:
            process.kill()
    if any(process.returncode for process in processes):
        raise RunError(f"this failed: {shlex.join(words)}\n{output}")
    return output


def run_together(command: Sequence[object], each: Sequence[Variables]) -> list[Line]:
    """Run processes that print JSON lines, none of which may count a wrong result."""
    output = output_of(command, each)
    lines = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    if not lines or any(line["wrong"] for line in lines):
        raise RunError(f"this gave a wrong result: {shlex.join(map(str, command))}\n{output}")
    return lines


def run(command: Sequence[object], variables: Variables | None = None) -> list[Line]:
    """Run one command that prints JSON lines."""
    return run_together(command, [variables or {}])


def boost_round(
    binary: object, case: Path, variables: Variables | None = None, flags: Sequence[str] = ()
) -> float:
    """The median round after the first, in microseconds. `boost` checks its own error."""
    output = output_of([binary, case, "--ranks", 1, *flags], [variables or {}])
    return 1e3 * statistics.median(map(float, re.findall(r"(\S+) ms$", output, re.MULTILINE)[1:]))


def xgboost_round(case: Path, device: str) -> float:
    """The same for XGBoost."""
    (line,) = run([sys.executable, "benches/peers/xgboost_round.py", case, device])
    return float(line["time_us"])


def iterations(size: int) -> int:
    """Enough calls for a steady median, in a fraction of a second."""
    return max(5, min(300, 64 * MIB // size))


def points(sizes: Sequence[int]) -> list[str]:
    """The peers' arguments."""
    return [f"{size}:{iterations(size)}" for size in sizes]


def is_crowded(ranks: int) -> bool:
    """Whether ranks must share cores."""
    return ranks > len(os.sched_getaffinity(0))


def mpirun(ranks: int, bind: bool) -> list[object]:
    """Binding to cores is Open MPI's default, but would starve a software driver's threads."""
    crowded = is_crowded(ranks)
    binding = "core" if bind and not crowded else "none"
    # Naming the layer, which it would choose anyway, saves it probing for others at each start.
    options = ["--mca", "mpi_yield_when_idle", int(crowded), "--mca", "pml", "ob1"]
    return ["mpirun", "--oversubscribe", "--bind-to", binding, *options, "-np", ranks]


def ringfold(binary: str, flags: str, variables: Variables | None = None) -> Contender:
    """`ringfold bench all-reduce` with these flags."""

    def contend(ranks: int, element: str, sizes: Sequence[int]) -> list[Line]:
        command: list[object] = [binary, "bench", "all-reduce", "--json", "-d", element]
        bind = "--memory host" in flags and not is_crowded(ranks)
        if "mpi" in flags:
            command = [*mpirun(ranks, bind), *command]
        else:
            command += ["--ranks", ranks, *["--bind"] * bind]
        lines = []
        for size in sizes:
            # A new process's ranks may share a core until the scheduler has moved one.
            repeats = ["-n", iterations(size), "-w", iterations(size)]
            lines += run([*command, *flags.split(), "-b", size, "-e", size, *repeats], variables)
        return lines

    return contend


def under_mpi(command: Sequence[object], bind: bool, variables: Variables) -> Contender:
    """A peer that mpirun starts."""
    return lambda ranks, element, sizes: run(
        [*mpirun(ranks, bind), *command, element, *points(sizes)], variables
    )


def gloo(binary: str) -> Contender:
    """Gloo, at the best of its two algorithms, bound to cores or not, for each size."""

    def contend(ranks: int, element: str, sizes: Sequence[int]) -> list[Line]:
        lines, cores = [], sorted(os.sched_getaffinity(0))
        for bind in [False] if is_crowded(ranks) else [False, True]:
            with tempfile.TemporaryDirectory() as folder:
                each = [
                    {"WORLD_SIZE": str(ranks), "MEETING": folder, "RANK": str(rank)}
                    | ({"CORE": str(cores[rank])} if bind else {})
                    for rank in range(ranks)
                ]
                lines += run_together([binary, element, *points(sizes)], each)
        lines.sort(key=lambda line: line["time_us"])
        return [next(line for line in lines if line["bytes"] == size) for size in sizes]

    return contend


def xgboost(ranks: int, element: str, sizes: Sequence[int]) -> list[Line]:
    """XGBoost's collective."""
    script = "benches/peers/xgboost_collective.py"
    return run([sys.executable, script, ranks, element, *points(sizes)])


@dataclass
class Times:
    """Each round's time, in microseconds, under a key."""

    rounds: dict[tuple[object, ...], list[float]] = field(default_factory=lambda: defaultdict(list))

    def add(self, time_us: float, *key: object) -> None:
        """Keep one round's time."""
        self.rounds[key].append(time_us)

    def contend(
        self, name: str, contender: Contender, ranks: int, element: str, sizes: Sequence[int]
    ) -> None:
        """Keep one round of an all-reduce."""
        for line in contender(ranks, element, sizes):
            self.add(line["time_us"], name, ranks, element, line["bytes"])

    def __call__(self, *key: object) -> float:
        """The median over the rounds."""
        return statistics.median(self.rounds[key])
