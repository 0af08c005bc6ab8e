"""The examples, and the manual's programs."""

import os
import re
import socket
import subprocess
import sys

import pytest
from conftest import ROOT


def start(*arguments, **variables):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | variables)


def output(process):
    try:
        text = process.communicate(timeout=300)[0]
    finally:
        process.kill()
    assert process.returncode == 0
    return text


def test_the_flights_script_scores_as_with_xgboost():
    """Samples are drawn in other ways, and on few rows that moves the scores more than on all."""
    texts = [
        output(start(ROOT / "examples/flights.py", "--rows", 30_000, *flags))
        for flags in ([], ["--xgboost"])
    ]
    ours, theirs = (list(map(float, re.findall(r"(?:loss|AUC) ([.\d]+)", text))) for text in texts)
    assert len(ours) == 2 and ours == pytest.approx(theirs, 0.02)


def test_a_launchers_ranks_get_the_model_of_one_process():
    with socket.create_server(("127.0.0.1", 0)) as free:
        # The job meets at the port after torchrun's own.
        torchrun = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1] - 1)}
    script = ROOT / "examples/ranks.py"
    ranks = [start(script, RANK=str(rank), WORLD_SIZE="3", **torchrun) for rank in range(3)]
    assert "".join(map(output, ranks)) == output(start(script)) != ""


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/machines.md"])
def test_the_manuals_programs_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    programs = re.findall(r"(?s)```python\n(.*?)```", (ROOT / page).read_text("utf-8"))
    assert programs
    for program in programs:
        (tmp_path / "program.py").write_text(program, "utf-8")
        output(start("program.py"))
