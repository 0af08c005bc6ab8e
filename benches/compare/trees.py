"""The tree kernels on the CPU, beside XGBoost."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from report import Target, figure, table
from runs import MIB, TIMEOUT_S, Times, Variables, boost_round, run, xgboost_round
from safetensors import safe_open

BUILT = "target/release"
FIT_ROUNDS = 20
# Each case's description, and how many times XGBoost's time a round may take.
ROUNDS = {
    "flights-full": ("depth 6, `flights-full`", 3.5),
    "synthetic-large": ("depth 6, 1 Mi rows", 3.5),
    "flights-full-deep": ("depth 14, `flights-full`, `min_child_weight` 200", 4),
    "synthetic-deep": ("depth 12, 200,000 rows", 4),
}
# The cases that also run with gradients of 16 bits.
NARROW = {"flights-full": 2.5, "synthetic-large": 2.5}
FOREST_WORK = {
    "matrix_us": ("Cuts and binning, 1 Mi rows", 1),
    "prediction_us": ("Prediction, 1 Mi rows, 100 trees of depth 6", 1.5),
    "best_first_us": ("Best-first tree of 255 leaves, 200,000 rows", 4),
}
# The flags of `ringfold bench`, and a name for each of its rows that the manual shows.
KERNELS = {
    "histogram --rows 1M --depth 0,6": {
        ("histogram", 1): "Histogram of 1 node, 1 Mi rows",
        ("histogram", 64): "Histograms of 64 nodes, 1 Mi rows",
        ("whole-level", 64): "A whole level of 64 nodes, 1 Mi rows",
    },
    "histogram --rows 10M --depth 6": {("whole-level", 64): "The same, 10 Mi rows"},
    "search --depth 8": {("search", 256): "Search of 256 nodes"},
    "partition --rows 4M --depth 0": {
        ("atomic", 1): "Atomic partition, 4 Mi rows",
        ("stable", 1): "Stable partition, 4 Mi rows",
    },
    "fold -b 32M -d i64": {("fold", 0): "Fold, `i64` sum of 32 MiB"},
}


def kernels(times: Times, label: str, driver: Variables) -> None:
    """Each kernel alone."""
    for flags, names in KERNELS.items():
        command = [f"{BUILT}/ringfold", "bench", *flags.split(), "-n", 5, "-w", 2, "--json"]
        for line in run(command, driver):
            if name := names.get((line["kernel"], line.get("nodes", 0))):
                times.add(line["time_us"], label, name)


def kernel_table(times: Times, labels: list[str]) -> str:
    """Their times on each driver."""
    names = [name for names in KERNELS.values() for name in names.values()]
    rows = [[name, *(figure(times(label, name) / 1e3) for label in labels)] for name in names]
    return table(["Kernel, ms", *labels], rows)


def rounds(times: Times, driver: Variables) -> None:
    """A boosting round on each large case."""
    for name in ROUNDS:
        case = Path("target/cases", f"{name}.safetensors")
        times.add(boost_round(f"{BUILT}/examples/boost", case, driver), "boost", name)
        times.add(xgboost_round(case, "cpu"), "xgboost", name)
        if name in NARROW:
            flags = ["--gradient-bits", "16"]
            times.add(boost_round(f"{BUILT}/examples/boost", case, driver, flags), "narrow", name)


def fits(times: Times, driver: Variables) -> None:
    """A whole fit from floats, the host's share of a round, and ten times the rows."""
    (ours,) = run([f"{BUILT}/examples/fit_times", MIB, FIT_ROUNDS, 64], driver)
    (theirs,) = run([sys.executable, "benches/peers/xgboost_fit.py", MIB, FIT_ROUNDS])
    (large,) = run([f"{BUILT}/examples/fit_times", 10 * MIB, 4, 64], driver)
    times.add(ours["fit_us"], "ours", "fit_us")
    times.add(theirs["fit_us"], "xgboost", "fit_us")
    times.add(ours["host_us"], "host")
    times.add(large["round_us"] / 10 / ours["round_us"], "tenfold")


def forests(times: Times, driver: Variables) -> None:
    """Cuts with binning, prediction, and best-first growth."""
    (ours,) = run([f"{BUILT}/examples/forest_times", MIB], driver)
    (theirs,) = run([sys.executable, "benches/peers/xgboost_forest.py", MIB])
    times.add(ours["readbacks"], "readbacks")
    for key in FOREST_WORK:
        times.add(ours[key], "ours", key)
        times.add(theirs[key], "xgboost", key)


def histograms_per_split(driver: Variables) -> float:
    """How many histograms two ranks all-reduce for each split of the deep case, from their log."""
    case = "target/cases/flights-full-deep.safetensors"
    with safe_open(case, "numpy") as tensors:
        histogram = 2 * (int(tensors.get_tensor("cut_ptrs")[-1]) + 1)
    boost = subprocess.run(
        [f"{BUILT}/examples/boost", case, "--ranks", "2"],
        env=os.environ | driver | {"RUST_LOG": "ringfold=trace"},
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
        check=True,
    )
    sums = sum(map(int, re.findall(r"rank 0 calls all-reduce\((\d+) x i64", boost.stderr)))
    return sums / histogram / sum(map(int, re.findall(r"(\d+) splits", boost.stdout)))


def traffic(times: Times, driver: Variables) -> str:
    """Sentences on the host's time, on readbacks, and on what ranks send."""
    return (
        f"A round of depth 6 on 1 Mi rows takes {times('host') / 1e3:.2f} ms of the calling"
        f" thread's CPU time. At 10 Mi rows, it takes {times('tenfold'):.2f}× as long per row.\n"
        f"Readbacks for the best-first tree: {times('readbacks'):.0f}. At depth 14,"
        f" two ranks all-reduce {histograms_per_split(driver):.2f} histograms per split."
    )


def goals() -> Iterator[Target]:
    """The comparisons with XGBoost."""
    for name, (work, slower) in ROUNDS.items():
        yield Target(f"Round of {work}", "XGBoost", ("boost", name), ("xgboost", name), 1 / slower)
        if name in NARROW:
            work = "The same, with `gradient_bits` 16"
            yield Target(work, "XGBoost", ("narrow", name), ("xgboost", name), 1 / NARROW[name])
    work = f"A fit of {FIT_ROUNDS} rounds from floats, 1 Mi rows"
    yield Target(work, "XGBoost", ("ours", "fit_us"), ("xgboost", "fit_us"), 0)
    for key, (work, slower) in FOREST_WORK.items():
        yield Target(work, "XGBoost", ("ours", key), ("xgboost", key), 1 / slower)
