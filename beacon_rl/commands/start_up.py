"""For the commands that begin by importing torch, or a user's code."""

import argparse
import atexit
import gc
from functools import cache


def add_import_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module, file or URL that the run's environment, policy or other code is in",
    )


@cache
def freeze_imports() -> None:
    """Spare the garbage collector what has been loaded so far. It would walk through all of torch
    during the command, and several times at exit, which takes most of a second."""
    gc.freeze()
    atexit.register(gc.freeze)  # the text policy's `collected_seldom` thaws it
