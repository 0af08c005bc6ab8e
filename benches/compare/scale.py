"""Many ranks, slow links, a discrete GPU's path, and calls that overlap other work."""

import json
import os
import subprocess
from pathlib import Path

import runs
from report import figure
from runs import KIB, TIMEOUT_S, Times, Variables, run

BINARY = "target/release/ringfold"
RANKS, HISTOGRAM = 16, 400 * KIB
CALLS = 9


def slow_links(times: Times) -> None:
    """One round of each contender, with a rank in each of 16 network namespaces."""
    on_links = ["scripts/cluster/slow-links", RANKS]
    bench = [BINARY, "bench", "all-reduce", "--transport", "tcp", "--memory", "host"]
    bench += ["-d", "i64", "-n", str(CALLS), "--json"]
    bench += ["-b", str(HISTOGRAM), "-e", str(HISTOGRAM)]
    for algorithm in ("auto", "ring"):
        (line,) = run([*on_links, *bench, "--algorithm", algorithm])
        times.add(line["time_us"], algorithm)
    peers: dict[str, list[object]] = {
        "Open MPI": [*runs.mpirun(RANKS, False), "target/peers/open_mpi"],
        "Gloo": ["target/peers/gloo"],
    }
    for name, command in peers.items():
        lines = run([*on_links, *command, "i64", f"{HISTOGRAM}:{CALLS}"])
        times.add(min(line["time_us"] for line in lines), name)


def host_time(times: Times, driver: Variables) -> None:
    """The device's work is dropped, so the results are wrong and the command fails."""
    shim = {"LD_LIBRARY_PATH": str(Path("target/peers/discrete").resolve()), "SKIP_WORK": "1"}
    flags = "bench all-reduce --ranks 2 --transport shm -d i64 -b 32M -e 32M --json"
    output = subprocess.run(
        [BINARY, *flags.split()],
        env=os.environ | driver | shim,
        capture_output=True,
        timeout=TIMEOUT_S,
        check=False,
    ).stdout
    times.add(json.loads(output)["time_us"], "host time")


def thread_megabytes() -> float:
    """The peak memory of the whole benchmark, with 1,000 ranks as threads."""
    flags = "bench all-reduce --ranks 1000 --memory host -d i64 -b 16 -e 16 -n 1 -w 0"
    # A child's peak starts at its parent's size, so the parent must be small.
    command = ["time", "--format", "%M", BINARY, *flags.split()]
    return int(subprocess.run(command, capture_output=True, check=True).stderr) * KIB / 1e6


def summary(times: Times, driver: Variables) -> str:
    """A list of the figures. `benches/peers/overlap.rs` checks its own sums."""
    ours, ring, open_mpi, gloo = (
        figure(times(name) / 1e3) for name in ("auto", "ring", "Open MPI", "Gloo")
    )
    overlap = json.loads(runs.output_of(["target/release/examples/overlap"], [driver]))
    call, work, both = (
        figure(overlap[f"{key}_us"] / 1e3) for key in ("all_reduce", "host", "beside_host")
    )
    return (
        f"- On 16 ranks with 1 ms of delay on each link, 400 KiB takes {ours} ms, or {ring} on the"
        f" ring. Open MPI takes {open_mpi}, and Gloo {gloo}.\n"
        f"- On a discrete GPU's path, 32 MiB takes the host {figure(times('host time') / 1e3)} ms."
        " That is on a stand-in driver that skips the device's work.\n"
        f"- A pending call of {call} ms and other work of {work} ms take {both} ms together.\n"
        f"- 1,000 ranks as threads take {figure(thread_megabytes())} MB in all."
    )
