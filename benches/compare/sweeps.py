"""Finding the best value of each setting in the tuning table, one setting at a time."""

from collections import defaultdict
from dataclasses import dataclass

from runs import one_size, output_of, run

# A smaller gain than this may be noise, and leaves the default in place.
LEAST_GAIN = 1.05


@dataclass
class Setting:
    """A row of `ringfold info --tuning`."""

    scope: str
    name: str
    default: int
    allowed: str


def settings(binary: object, device: list[str]) -> list[Setting]:
    """The table, in its own order."""
    lines = output_of([binary, "info", "--tuning", *device]).splitlines()
    rows = [line.split() for line in lines if not line.startswith("#")]
    return [Setting(scope, name, int(value), allowed) for scope, name, value, allowed in rows]


def is_used(setting: Setting, is_software: bool) -> bool:
    """Only the settings of the kernel shapes in use are worth tuning."""
    # A watchdog's bound is not for speed.
    if setting.name == "dispatch_cost":
        return False
    unused = ("window_", "subgroups") if is_software else ("slice_",)
    return not setting.name.startswith(unused)


def flags(changed: dict[str, int]) -> list[str]:
    """The flags that apply these values."""
    return [word for name, value in changed.items() for word in ("--tune", f"{name}={value}")]


def sweep(binary: object, device: list[str], setting: Setting, rows: int) -> dict[int, float]:
    """The time of the setting's scope, in microseconds, for each value."""
    # The benchmark, and the rows of its output that count.
    benches: dict[str, tuple[str, list[str | None]]] = {
        "all": (f"histogram --rows {rows} --depth 6", ["whole-level"]),
        "partition": (f"partition --rows {rows} --depth 6", ["atomic", "stable"]),
        "histogram": (f"histogram --rows {rows} --depth 0,6", ["histogram"]),
        "search": (f"search --rows {rows // 4} --depth 0,8", ["search"]),
        "transfer": (f"all-reduce --ranks 2 {one_size(4 * rows)} -d i64", [None]),
    }
    bench, kernels = benches[setting.scope]
    tune = ["--tune", f"{setting.name}={setting.allowed}"]
    times: dict[int, float] = defaultdict(float)
    for line in run([binary, "bench", *bench.split(), *device, *tune, "-n", 5, "-w", 2, "--json"]):
        if line.get("kernel") in kernels:
            times[line["tune"][setting.name]] += line["time_us"]
    return times


def best(setting: Setting, times: dict[int, float]) -> int:
    """The fastest value, if it is clearly faster than the default."""
    fastest = min(times, key=times.__getitem__)
    return fastest if times[setting.default] >= LEAST_GAIN * times[fastest] else setting.default
