"""ringfold beside its peers on the CPU. `scripts/compare` installs them and runs this."""

import argparse
from importlib.metadata import version
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import model
import runs
import scale
import trees
from report import counted, figure, first_match, machine, splice, table, targets
from runs import KIB, MIB, Contender, Times, size_name

BINARY, PEERS = "target/release/ringfold", "target/peers"
SIZES = [16, 4 * KIB, 400 * KIB, 4 * MIB, 32 * MIB]
THREADS, SHARED = "ringfold, threads", "ringfold, shared memory"
TCP, OVER_MPI = "ringfold, sockets alone", "ringfold, MPI transport"
MPI_SHARED, MPI_TCP = "Open MPI, shared memory", "Open MPI, TCP"
WGSL, HOST_FOLD, NAIVE = "Device, WGSL fold", "Device, host fold", "Device: read back, MPI, write"


def host_contenders() -> dict[str, Contender]:
    """All-reduces of host memory."""
    open_mpi = [f"{PEERS}/open_mpi"]
    return {
        THREADS: runs.ringfold(BINARY, "--memory host"),
        MPI_SHARED: runs.under_mpi(open_mpi, True, {"OMPI_MCA_btl": "self,vader"}),
        SHARED: runs.ringfold(BINARY, "--memory host --transport shm"),
        OVER_MPI: runs.ringfold(BINARY, "--memory host --transport mpi"),
        TCP: runs.ringfold(BINARY, "--memory host --transport tcp"),
        MPI_TCP: runs.under_mpi(open_mpi, True, {"OMPI_MCA_btl": "self,tcp"}),
        "Gloo": runs.gloo(f"{PEERS}/gloo"),
        "XGBoost": runs.xgboost,
    }


def device_contenders(driver: dict[str, str]) -> dict[str, Contender]:
    """All-reduces of device buffers, all between processes under mpirun."""
    return {
        WGSL: runs.ringfold(BINARY, "--transport mpi", driver),
        NAIVE: runs.under_mpi(["target/release/examples/readback_mpi"], False, driver),
        HOST_FOLD: runs.ringfold(BINARY, "--transport mpi --fold host", driver),
    }


def all_reduces(times: Times, driver: dict[str, str]) -> None:
    """Size by size, so that a contender runs moments from those that it is compared with."""
    contenders = host_contenders()
    # XGBoost is slow to start, so it takes all sizes at once.
    times.contend("XGBoost", contenders.pop("XGBoost"), 2, "i64", SIZES)
    for size, (name, contender) in product(SIZES, (contenders | device_contenders(driver)).items()):
        times.contend(name, contender, 2, "i64", [size])


def plot(times: Times, names: list[str], sizes: list[int], title: str, path: Path) -> None:
    """Bandwidth against size, with ringfold's lines solid."""
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ringfold"})
    _, axes = plt.subplots(figsize=(8, 4.2), layout="constrained")
    for name in names:
        speeds = [size / times(name, 2, "i64", size) / 1e3 for size in sizes]
        style = "o-" if name.startswith("ringfold") else ".--"
        axes.semilogx(sizes, speeds, style, label=name)
    axes.set(title=title, ylabel="GB/s", ylim=(0, None))
    axes.set_xticks(sizes, [size_name(size) for size in sizes])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left", fontsize="small")
    plt.savefig(path, metadata={"Date": None, "Creator": None})


def tree_sections(drivers: dict[str, dict[str, str]], rounds: int) -> dict[str, str]:
    """Measure the tree kernels."""
    times, (old, new) = Times(), drivers
    for _ in counted(rounds):
        for label, driver in drivers.items():
            trees.kernels(times, label, driver)
        trees.rounds(times, drivers[new])
        trees.fits(times, drivers[new])
        trees.forests(times, drivers[new])
    setting = f"{machine(rounds)} XGBoost {version('xgboost-cpu')} on the same cores, with {new}."
    parts = [setting, targets(times, trees.goals()), trees.traffic(times, drivers[new])]
    return {"trees": "\n\n".join(parts), "kernels": trees.kernel_table(times, [new, old])}


def collective_sections(drivers: dict[str, dict[str, str]], rounds: int) -> dict[str, str]:
    """Measure the all-reduces, and draw their plot."""
    times, (_, new) = Times(), drivers
    for _index in counted(rounds):
        all_reduces(times, drivers[new])
    on_host = list(host_contenders())
    plot(times, on_host, SIZES, "All-reduce of i64 in host memory, 2 ranks", Path("docs/host.svg"))
    setting = [
        f"{machine(rounds)} Open MPI",
        first_match(r"\) (\S+)", ["mpirun", "--version"], {}) + ", Gloo",
        first_match(r"git(\d+)|$", ["dpkg-query", "-W", "libgloo-dev"], {}),
        f"and XGBoost {version('xgboost-cpu')}, with {new}.",
    ]
    rows = [
        [name, *(figure(times(name, 2, "i64", size)) for size in SIZES)]
        for name in [*on_host, WGSL, HOST_FOLD, NAIVE]
    ]
    figures = table(["Time, µs", *map(size_name, SIZES)], rows)
    return {"all-reduce": f"{' '.join(setting)}\n\n{figures}", "paper": model.on_paper()}


def scale_sections(drivers: dict[str, dict[str, str]], rounds: int) -> dict[str, str]:
    """Measure many ranks, the path through a discrete GPU, and calls that do not block."""
    times, (_, driver) = Times(), drivers.values()
    for _index in counted(rounds):
        scale.slow_links(times)
        scale.host_time(times, driver)
    return {"scale": scale.summary(times, driver)}


def main() -> None:
    """Measure, and rewrite the figures."""
    parts = {
        "trees": tree_sections,
        "collectives": collective_sections,
        "scale": scale_sections,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drivers", nargs=2, help="the driver files of the old and the new lavapipe")
    parser.add_argument("--rounds", type=int, default=7, choices=range(1, 100), metavar="N")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    chosen = [{"VK_ICD_FILENAMES": file} for file in arguments.drivers]
    drivers = {"lavapipe " + first_match(r"Mesa (\d+)", [BINARY, "info"], d): d for d in chosen}
    for part in [arguments.only] if arguments.only else parts:
        splice(Path("docs/performance.md"), parts[part](drivers, arguments.rounds))


if __name__ == "__main__":
    main()
