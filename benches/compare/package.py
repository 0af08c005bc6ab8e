"""The booster and the Python package beside their peers. `scripts/compare` runs this."""

import argparse
import sys
from importlib.metadata import version
from pathlib import Path

import losses
from report import counted, figure, machine, splice, table
from runs import Times, run

BUILT = "target/release/examples"
ROWS, ROUNDS = 1_000_000, 20
LIBRARIES = ["ringfold", "XGBoost", "LightGBM"]


def fits(rounds: int) -> str:
    """Whole fits, each in a new process."""
    times = Times()
    for _ in counted(rounds):
        times.add(run([f"{BUILT}/fit_times", ROWS, ROUNDS, 64])[0]["fit_us"], "Rust")
        for library in LIBRARIES:
            (line,) = run([sys.executable, "benches/peers/python_fit.py", library, ROWS, ROUNDS])
            for key, value in line.items():
                times.add(value, library, key)
    keys = ["fit_us", "predict_us", "small_us"]
    rows = [
        [library, *(figure(times(library, key) / 1e3) for key in keys)] for library in LIBRARIES
    ]
    rows.append(["ringfold, from Rust", figure(times("Rust") / 1e3), "", ""])
    one_row = run([f"{BUILT}/fit_times", 20_000, 100, 64])[0]["row_us"]
    heading = ["Time, ms", "Fit", "Prediction", "A later fit of one round, 100 rows"]
    peers = f"XGBoost {version('xgboost-cpu')} and LightGBM {version('lightgbm')}"
    return (
        f"{machine(rounds)} {peers}.\n\n{table(heading, rows)}\n\n"
        f"From Rust, the host predicts one row with 100 trees of depth 6 in {one_row:.1f} µs."
    )


def memory(_: int) -> str:
    """Training from batches, under wgpu's default limits."""
    rows = []
    for name, arguments in {
        "3 million × 100": [3_000_000, 100, 0],
        "20 million × 50": [20_000_000, 50, 0],
        "The same, with weights": [20_000_000, 50, 1],
    }.items():
        (line,) = run([f"{BUILT}/batch_memory", *arguments])
        sizes = (figure(line[f"{key}_bytes"] / 1e6) for key in ("heap", "device", "resident"))
        rows.append([name, *sizes, str(line["reads"]), figure(line["time_us"] / 1e6)])
    heading = [
        "Rows",
        "Host's heap, MB",
        "Device's buffers, MB",
        "Whole process, MB",
        "Reads",
        "Time, s",
    ]
    return table(heading, rows)


def on_dask(_: int) -> str:
    """Once each, since the larger takes minutes."""
    alone = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$0" "$@"', sys.executable]
    rows = []
    for size, rounds in (ROWS, 20), (10 * ROWS, 10):
        for library in LIBRARIES[:2]:
            (line,) = run([*alone, "benches/peers/dask_fit.py", library, size, rounds])
            units = {"first_us": 1e6, "round_us": 1e3, "round_bytes": 1e6, "peak_bytes": 1e6}
            rows.append(
                [f"{size:,}", library, *(figure(line[key] / unit) for key, unit in units.items())]
            )
    heading = [
        "To the first round's end, s",
        "A round, ms",
        "Sent in a round, MB",
        "A worker's peak, MB",
    ]
    return table(["Rows", "Library", *heading], rows, words=2)


def main() -> None:
    """Measure, and rewrite the figures."""
    parts = {"fits": fits, "losses": lambda _: losses.summary(), "memory": memory, "dask": on_dask}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, choices=range(1, 100), metavar="N")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for part in [arguments.only] if arguments.only else parts:
        splice(Path("docs/performance.md"), {part: parts[part](arguments.rounds)})


if __name__ == "__main__":
    main()
