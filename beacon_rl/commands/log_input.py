"""How the commands that read agents' logs take them, report their faults, and exit."""

import argparse
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from beacon_rl.errors import InputError
from beacon_rl.progress import Episode
from beacon_rl.runtime.reporting.quotations import printable
from beacon_rl.runtime.traces.reader import LogReader, print_warning
from beacon_rl.runtime.traces.usage import PRICE_SYNTAX, Price

_ERRORS_SHOWN = 100
_SOME_PRICES = "such as 3,15,0.3,3.75"


def add_log_paths(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="FILE", help="a log, a folder of logs, or - for standard input"
    )


def add_price_option(parser: argparse.ArgumentParser) -> None:
    about = f"the price of a million tokens, {_SOME_PRICES}"
    parser.add_argument("--price", type=_price, metavar=PRICE_SYNTAX, help=about)


def _price(text: str) -> Price:
    with suppress(ValueError):
        prices = [float(part.strip().removeprefix("$")) for part in text.split(",")]
        if len(prices) <= 4 and all(0 <= price < math.inf for price in prices):
            return Price(*prices)
    raise argparse.ArgumentTypeError(f"expected {PRICE_SYNTAX}, {_SOME_PRICES}, not {text!r}")


def has_results(episode: Episode) -> bool:
    return any(step.answered for step in episode.steps)


class LogInput:
    """The episodes in `paths`. Each fault is printed when it is met, and reading goes on.

    A log with no `usable` run is a fault, unless its format shows that no tool was called.
    """

    def __init__(
        self,
        command: str,
        paths: Iterable[str | Path],
        usable: Callable[[Episode], bool] = has_results,
    ) -> None:
        self.runs = self.errors = 0
        self._command, self._paths, self._usable = command, paths, usable

    def __iter__(self) -> Iterator[Episode]:
        for episode in LogReader(print_warning, self._on_error, self._usable).read(self._paths):
            self.runs += 1
            yield episode

    def finish(self) -> int:
        """Say whether anything is missing, and return the exit status."""
        if self.errors and self.runs:
            self._say(f"results are incomplete, after {self.errors:,} error(s)")
        elif not self.errors and not self.runs:
            self._say("no runs were found")
        return 1 if self.errors or not self.runs else 0

    def _on_error(self, error: InputError) -> None:
        self.errors += 1
        if self.errors <= _ERRORS_SHOWN:
            self._say(str(error))
        elif self.errors == _ERRORS_SHOWN + 1:
            self._say("further errors are counted, and not shown")

    def _say(self, text: str) -> None:
        print(f"beacon-rl {self._command}: {printable(text)}", file=sys.stderr)
