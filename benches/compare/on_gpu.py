"""ringfold beside PyTorch, CUB and Gloo on an NVIDIA GPU. It needs only nvcc and PyTorch."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from report import Target, splice, targets
from runs import MIB, Times, run

ROWS, FEATURES, FOLD, MESSAGE = 4 * MIB, 28, 256 * MIB, 64 * MIB
TORCH = [sys.executable, "benches/peers/torch_cuda.py"]


def one_round(times: Times, binary: str, cub: Path) -> None:
    """Every contender once."""
    bench = [binary, "bench"]
    for element in ("i64", "f32"):
        (fold,) = run([*bench, "fold", "-b", FOLD, "-d", element, "--json"])
        times.add(fold["time_us"], "fold", element)
        # A fold moves three bytes for every two that a copy moves.
        times.add(1.5 * fold["copy_us"], "copy", element)
        times.add(run([*TORCH, "add", element, FOLD])[0]["time_us"], "add", element)
        (ours,) = run([*bench, "all-reduce", "--ranks", 2, "-b", MESSAGE, "-d", element, "--json"])
        times.add(ours["time_us"], "all-reduce", element)
        times.add(run([*TORCH, "all-reduce", element, MESSAGE])[0]["time_us"], "gloo", element)
        times.add(run([*TORCH, "add", element, MESSAGE])[0]["transfer_us"], "transfer", element)
    for line in run([*bench, "partition", "--rows", ROWS, "--depth", 0, "--json"]):
        times.add(line["time_us"], line["kernel"])
    times.add(run([cub, ROWS, FEATURES])[0]["time_us"], "cub")


def main() -> None:
    """Measure, and rewrite the GPU figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="a release build of ringfold")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N")
    arguments = parser.parse_args()
    info = subprocess.check_output([arguments.binary, "info"], text=True)
    adapter = next(line for line in info.splitlines() if line.startswith("adapter"))
    if "NVIDIA" not in adapter:
        sys.exit(f"ringfold did not find an NVIDIA GPU through Vulkan: {adapter}")

    times = Times()
    with tempfile.TemporaryDirectory() as folder:
        cub, source = Path(folder, "cub"), "benches/peers/cub_partition.cu"
        subprocess.run(["nvcc", "-O3", "-std=c++17", "-arch=native", "-o", cub, source], check=True)
        for _ in range(arguments.rounds):
            one_round(times, arguments.binary, cub)

    goals = [Target(f"Partition, {k}", "CUB", (k,), ("cub",), 1) for k in ("atomic", "stable")]
    for element in ("i64", "f32"):
        for ours, work, theirs, against, factor in [
            ("fold", "Fold, 256 MiB", "copy", "a copy of as many bytes", 0.9),
            ("fold", "Fold, 256 MiB", "add", "`torch.add`", 0),
            ("all-reduce", "All-reduce, 64 MiB", "gloo", "Gloo on CUDA tensors", 1.5),
            ("all-reduce", "All-reduce, 64 MiB", "transfer", "one pinned transfer", 0),
        ]:
            name = f"{work}, `{element}`"
            goals.append(Target(name, against, (ours, element), (theirs, element), factor))
    measured = f"Measured on {adapter.removeprefix('adapter').strip()}."
    splice(Path("docs/performance.md"), {"gpu": f"{measured}\n\n{targets(times, goals)}"})


if __name__ == "__main__":
    main()
