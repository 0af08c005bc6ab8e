"""What a fit prints."""

import sys
import time

# Each validation set's name, a metric's name, and its value.
Scores = list[tuple[str, str, float]]

# A fit is long once it has taken this many seconds.
LONG = 2.0

# The seconds between two updates: on a screen, and in a log.
PAUSES = (0.2, 30.0)


class Progress:
    """With validation sets, XGBoost's lines of scores. Without, a line that counts the rounds."""

    def __init__(self, verbose: bool | int | None, rounds: int, is_silent: bool) -> None:
        self._period = int(verbose or 0)
        self._rounds = rounds
        self._counts = self._period > 0 and not is_silent
        self._is_screen = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._started = time.monotonic()
        self._next = self._started + (LONG if self._is_screen else PAUSES[1])
        self._done = 0
        self._width = 0
        self._unprinted = ""

    def note(self, index: int, scores: Scores) -> None:
        """A round has ended."""
        self._done += 1
        if scores and self._period > 0:
            self._unprinted = f"[{index}]" + "".join(
                f"\t{s}-{m}:{value:.5f}" for s, m, value in scores
            )
            if index % self._period == 0:
                self._print_scores()

    def tick(self) -> None:
        """It is called several times a second."""
        now = time.monotonic()
        if not self._counts or now < self._next:
            return
        self._next = now + PAUSES[not self._is_screen]
        stage = f"round {self._done} of {self._rounds}" if self._done else "binning and compiling"
        line = f"ringfold: {stage}, {now - self._started:.0f} s"
        if self._is_screen:
            print(f"\r{line:<{self._width}}", end="", file=sys.stderr, flush=True)
            self._width = len(line)
        else:
            print(line, file=sys.stderr, flush=True)

    def close(self) -> None:
        """The fit has ended, in any way."""
        self._clear()
        if self._unprinted:
            self._print_scores()

    def _clear(self) -> None:
        if self._width:
            print(f"\r{'':<{self._width}}\r", end="", file=sys.stderr, flush=True)
            self._width = 0

    def _print_scores(self) -> None:
        self._clear()
        print(self._unprinted, flush=True)
        self._unprinted = ""
        self._next = max(self._next, time.monotonic() + LONG)
