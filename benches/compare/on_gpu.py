"""Check one adapter, time it beside its peers, tune it, and write a report to send in."""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.metadata import packages_distributions
from importlib.util import find_spec
from pathlib import Path

import sweeps
from report import Target, figure, splice, table, targets
from runs import (
    MIB,
    Line,
    RunError,
    Times,
    boost_round,
    one_size,
    output_of,
    run,
    size_name,
    xgboost_round,
)

FEATURES = 28
TORCH = [sys.executable, "benches/peers/torch_cuda.py"]
FOREST_WORK = {
    "matrix_us": "Cuts and binning, {rows:,} rows",
    "prediction_us": "Prediction, {rows:,} rows, 100 trees of depth 6",
    "best_first_us": "Best-first tree of 255 leaves, at most 200,000 of those rows",
}
FIT_ROWS, FIT_ROUNDS = [100_000, 1_000_000, 10_000_000], 100
ELEMENTS = ["i64", "f32"]


@dataclass
class Survey:
    """The measurements of one adapter. Each public method returns a section of the report."""

    binary: Path
    # Flags that choose the kernel shapes.
    device: list[str]
    cases: list[Path]
    rounds: int
    # Every size is a multiple of this.
    unit: int
    is_nvidia: bool
    # When the sweeps must stop, by `time.monotonic`.
    deadline: float
    times: Times = field(default_factory=Times)
    changed: dict[str, int] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def check(self) -> str:
        """`ringfold check`."""
        return f"```text\n{output_of([self.binary, 'check', *self.device])}```"

    def kernels(self) -> str:
        """The kernels with the default settings, beside a device copy and the CUDA peers."""
        absent = self._absent_peers()
        with tempfile.TemporaryDirectory() as folder:
            cub = Path(folder, "cub")
            if "CUB" not in absent:
                options = ["-O3", "-std=c++17", "-arch=native"]
                output_of(["nvcc", *options, "-o", cub, "benches/peers/cub_partition.cu"])
            for _ in range(self.rounds):
                self._time_ours("default", [])
                self._time_copies()
                if "CUB" not in absent:
                    self.times.add(run([cub, 4 * self.unit, FEATURES])[0]["time_us"], "cub")
            # PyTorch takes seconds to start, so it gets one round.
            if "PyTorch" not in absent:
                self._time_torch()
        goals = [goal for goal in self._goals() if goal.theirs in self.times.rounds]
        notes = [f"\n\n{peer} was not run, since {why}." for peer, why in absent.items()]
        return targets(self.times, goals) + "".join(notes)

    def round(self) -> str:
        """A round's time, by kernel."""
        words = ["bench", "round", "--rows", self.unit, "-n", 5, *self.device]
        return f"```text\n{output_of([self.binary, *words])}```"

    def training(self) -> str:
        """Whole trainings, binning and prediction, beside XGBoost where that is installed."""
        boost, rows = self.binary.parent / "examples" / "boost", []
        cpu_only = "xgboost-cpu" in packages_distributions().get("xgboost", [])
        device = "cuda" if self.is_nvidia and not cpu_only else "cpu"
        for case in self.cases:
            ours = boost_round(boost, case, flags=self.device)
            theirs = (
                figure(xgboost_round(case, device)) if find_spec("xgboost") else "not installed"
            )
            rows.append([f"A round on `{case.stem}`", figure(ours), theirs])
        for count in (size * self.unit // MIB for size in FIT_ROWS):
            rows += self._fits(count, device)
        (times,) = run([boost.with_name("forest_times"), self.unit])
        script = [sys.executable, "benches/peers/xgboost_forest.py", self.unit, device]
        peer = run(script)[0] if find_spec("xgboost") else {}
        for key, work in FOREST_WORK.items():
            theirs = figure(peer[key]) if peer else "not installed"
            rows.append([work.format(rows=self.unit), figure(times[key]), theirs])
        return table(["Time, µs", "ringfold", f"XGBoost on `{device}`"], rows)

    def sweep(self) -> str:
        """Every setting in turn, with the best values so far."""
        settings, rows = sweeps.settings(self.binary, self.device), []
        is_software = "Software" in output_of([self.binary, "info", *self.device])
        for setting in settings:
            rows.append(
                [f"`{setting.name}`", str(setting.default), *self._tune(setting, is_software)]
            )
        return table(["Setting", "Default", "Best", "Time for each value, µs"], rows, words=4)

    def best(self) -> str:
        """The best settings together, beside the defaults."""
        tune = sweeps.flags(self.changed)
        if not tune:
            return "No value was clearly faster than its default."
        for _ in range(self.rounds):
            self._time_ours("again", [])
            self._time_ours("best", tune)
        works = {goal.work: goal.ours[1:] for goal in self._goals()}
        goals = [
            Target(work, "the defaults", ("best", *key), ("again", *key), 0)
            for work, key in works.items()
        ]
        return f"```text\n{' '.join(tune)}\n```\n\n{targets(self.times, goals)}"

    def _fits(self, count: int, device: str) -> list[list[str]]:
        program, rows = self.binary.parent / "examples" / "fit_times", []
        script = [sys.executable, "benches/peers/xgboost_fit.py", count, FIT_ROUNDS, device]
        peer = run(script)[0] if find_spec("xgboost") else {}
        works = {"round_us": "A round of depth 6", "fit_us": f"{FIT_ROUNDS} rounds from floats"}
        for bits in (64, 16):
            (ours,) = run([program, count, FIT_ROUNDS, bits])
            for key, work in works.items():
                theirs = figure(peer[key]) if peer else "not installed"
                rows.append([f"{work}, {count:,} rows, {bits} bits", figure(ours[key]), theirs])
        return rows

    def _tune(self, setting: sweeps.Setting, is_software: bool) -> list[str]:
        if "," not in setting.allowed:
            return ["", "The device allows one value."]
        if not sweeps.is_used(setting, is_software):
            return ["", "The chosen kernel does not use it."]
        if time.monotonic() > self.deadline:
            return ["", "There was no time left."]
        print(f"sweeping {setting.name}", file=sys.stderr)
        try:
            device = [*self.device, *sweeps.flags(self.changed)]
            times = sweeps.sweep(self.binary, device, setting, 4 * self.unit)
        except RunError as error:
            self.failures.append(str(error))
            return ["", "**It failed.**"]
        best = sweeps.best(setting, times)
        if best != setting.default:
            self.changed[setting.name] = best
        return [str(best), "; ".join(f"{value}: {figure(took)}" for value, took in times.items())]

    def _absent_peers(self) -> dict[str, str]:
        needs = {"CUB": ("nvcc", shutil.which("nvcc")), "PyTorch": ("it", find_spec("torch"))}
        if not self.is_nvidia:
            return dict.fromkeys(needs, "the adapter is not NVIDIA's")
        return {
            peer: f"{name} is not installed" for peer, (name, found) in needs.items() if not found
        }

    def _bench(self, words: str, tune: list[str]) -> list[Line]:
        return run([self.binary, "bench", *words.split(), *self.device, *tune, "--json"])

    def _time_ours(self, label: str, tune: list[str]) -> None:
        for kernel, rows in [("histogram", 10 * self.unit), ("partition", 4 * self.unit)]:
            for line in self._bench(f"{kernel} --rows {rows} --depth 0 -n 7", tune):
                self.times.add(line["time_us"], label, line["kernel"])
        for element in ELEMENTS:
            (line,) = self._bench(f"fold {one_size(256 * self.unit)} -d {element}", tune)
            self.times.add(line["time_us"], label, "fold", element)
            # A fold moves three bytes for every two that a copy moves.
            self.times.add(1.5 * line["copy_us"], "copy", element)
            flags = f"--ranks 2 --transport shm {one_size(64 * self.unit)} -d {element}"
            (line,) = self._bench(f"all-reduce {flags}", tune)
            self.times.add(line["time_us"], label, "all-reduce", element)

    def _time_copies(self) -> None:
        # A row has its bins, a pair and an id.
        (line,) = self._bench(f"fold {one_size(10 * self.unit * (FEATURES + 12))} -d i64", [])
        self.times.add(line["copy_us"], "copy", "histogram")

    def _time_torch(self) -> None:
        for element in ELEMENTS:
            (add,), (small,) = (run([*TORCH, "add", element, n * self.unit]) for n in (256, 64))
            (gloo,) = run([*TORCH, "all-reduce", element, 64 * self.unit])
            self.times.add(add["time_us"], "add", element)
            self.times.add(small["transfer_us"], "transfer", element)
            self.times.add(gloo["time_us"], "gloo", element)

    def _goals(self) -> Iterator[Target]:
        work = f"Histogram, {10 * self.unit:,} rows"
        yield Target(
            work, "a copy of its input", ("default", "histogram"), ("copy", "histogram"), 1 / 3
        )
        for kernel in ("atomic", "stable"):
            work, ours = f"Partition, {kernel}, {4 * self.unit:,} rows", ("default", kernel)
            yield Target(work, "CUB", ours, ("cub",), 1)
        for element in ELEMENTS:
            for kernel, units, theirs, against, factor in [
                ("fold", 256, "copy", "a copy of as many bytes", 0.9),
                ("fold", 256, "add", "`torch.add`", 0),
                ("all-reduce", 64, "gloo", "Gloo on CUDA tensors", 1.5),
                ("all-reduce", 64, "transfer", "a copy to the host and back", 0.7),
            ]:
                work = f"{kernel.capitalize()}, {size_name(units * self.unit)}, `{element}`"
                yield Target(work, against, ("default", kernel, element), (theirs, element), factor)


def main() -> None:
    """Write the report, a section at a time, so that a run that is cut short still leaves one."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build, with examples/ beside it")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N")
    parser.add_argument("--minutes", type=float, default=8, help="start no sweep after this long")
    parser.add_argument("--class", dest="shapes", choices=["software", "hardware"], type=str.lower)
    parser.add_argument("--case", type=Path, action="append", help="train on this; it can repeat")
    parser.add_argument("--report", type=Path, default=Path("target/gpu-report.md"))
    arguments = parser.parse_args()
    device = ["--class", arguments.shapes] if arguments.shapes else []
    info = output_of([arguments.binary, "info", *device])
    adapter = next(line for line in info.splitlines() if line.startswith("adapter")).split(
        maxsplit=1
    )[1]
    is_software = ", Cpu)" in adapter
    cases = [
        Path("cases/flights-missing.safetensors"),
        *sorted(Path("target/cases").glob("*.safetensors")),
    ]
    survey = Survey(
        binary=arguments.binary,
        device=device,
        cases=arguments.case or cases,
        rounds=arguments.rounds,
        unit=MIB // 64 if is_software else MIB,
        is_nvidia="NVIDIA" in adapter,
        deadline=time.monotonic() + 60 * arguments.minutes,
    )
    steps: dict[str, Callable[[], str]] = {
        "Check": survey.check,
        "Kernels": survey.kernels,
        "A round": survey.round,
        "Training": survey.training,
        "Sweeps": survey.sweep,
        "Best settings": survey.best,
    }
    sections = {"Adapter": f"```text\n{info}```"}
    if is_software:
        sections["Adapter"] += "\n\n**This is not a GPU.** The run is a rehearsal, at small sizes."
    arguments.report.parent.mkdir(parents=True, exist_ok=True)
    for title, step in steps.items():
        print(f"== {title}", file=sys.stderr)
        try:
            sections[title] = step()
        except (RunError, OSError) as error:
            sections[title] = "**It failed.**"
            survey.failures.append(str(error))
        failures = {"Failures": "\n\n".join(f"```text\n{text}\n```" for text in survey.failures)}
        parts = [f"## {name}\n\n{body}\n" for name, body in (sections | failures).items() if body]
        arguments.report.write_text("\n".join(["# ringfold on one adapter\n", *parts]), "utf-8")

    print(f"The report is {arguments.report}.")
    if survey.failures:
        sys.exit(f"{len(survey.failures)} of its steps failed.")
    if not is_software:
        figures = f"Measured on {adapter}.\n\n{sections['Kernels']}\n\n{sections['Training']}"
        splice(Path("docs/performance.md"), {"gpu": figures})


if __name__ == "__main__":
    main()
