"""Turning times into the tables of docs/performance.md."""

import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from runs import Times


def first_match(pattern: str, command: list[str], variables: dict[str, str]) -> str:
    """The first group of `pattern` in a command's output."""
    output = subprocess.check_output(command, env=os.environ | variables, text=True)
    return str(re.findall(pattern, output)[0])


def counted(rounds: int) -> Iterator[int]:
    """The rounds' indices, with a line of progress for each."""
    for index in range(rounds):
        print(f"round {index + 1} of {rounds}", file=sys.stderr)
        yield index


def machine(rounds: int) -> str:
    """The start of a sentence that says where figures come from."""
    name = first_match(r"Model name: +(.*)", ["lscpu"], {})
    return f"Measured on {len(os.sched_getaffinity(0))} cores of {name}, in {rounds} rounds, beside"


def figure(value: float) -> str:
    """About three significant digits."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def table(heading: Sequence[str], rows: Iterable[Sequence[str]], words: int = 1) -> str:
    """A Markdown table whose first `words` columns are text and the rest numbers."""
    rule = ["---"] * words + ["--:"] * (len(heading) - words)
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, rule, *rows])


@dataclass
class Target:
    """Ours should be `factor` times as fast as theirs. Below 1, that allows it to be slower."""

    work: str
    against: str
    ours: tuple[object, ...]
    theirs: tuple[object, ...]
    factor: float

    def row(self, times: Times) -> list[str]:
        """What was measured. A miss is reported on the side."""
        ours, theirs = times(*self.ours), times(*self.theirs)
        speed = theirs / ours
        if speed < self.factor:
            aim = f"{speed:.2f}× {self.against}, and the aim is {self.factor:.2f}×"
            print(f"missed: {self.work}: {aim}", file=sys.stderr)
        return [self.work, self.against, figure(ours), figure(theirs), f"{speed:.2f}×"]


def targets(times: Times, goals: Iterable[Target]) -> str:
    """The table of comparisons."""
    heading = ["Work", "Against", "Ours, µs", "Theirs, µs", "Speed"]
    return table(heading, (goal.row(times) for goal in goals), words=2)


def splice(page: Path, sections: dict[str, str]) -> None:
    """Print each section, and put it between its markers in the page if that exists."""
    print(*sections.values(), sep="\n\n")
    if page.exists():
        text = page.read_text(encoding="utf-8")
        for name, body in sections.items():
            before, _, after = re.split(f"(?s)<!-- {name} -->(.*?)<!-- end -->", text, maxsplit=1)
            text = f"{before}<!-- {name} -->\n{body}\n<!-- end -->{after}"
        page.write_text(text, encoding="utf-8")
