"""The options of `beacon-rl hook`."""

import argparse
from pathlib import Path
from typing import NoReturn

from beacon_rl.commands.controller_options import add_controller_options
from beacon_rl.errors import InputError
from beacon_rl.integrations.hooks.host import HOSTS


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """argparse would exit with 2, which a host reads as an order to block."""
        raise InputError(f"{message} (see `beacon-rl hook --help`)")


def parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="beacon-rl hook",
        description="Answer one hook event of a coding agent, read from standard input. "
        "`install` adds the hook to the agent's settings, and `uninstall` takes it out. "
        "`status` shows recent verdicts, and exits with 3 if the latest session is halted.",
        # Asking for the terminal's width would import shutil, and with it three compressors.
        formatter_class=lambda prog: argparse.HelpFormatter(prog, width=80),
    )
    add = parser.add_argument
    add("action", nargs="?", choices=["install", "uninstall", "status"])
    add("--host", choices=HOSTS, help=f"the coding agent (default: {HOSTS[0]}; for status, all)")
    add_controller_options(parser)
    add("--observe-only", action="store_true", help="tell the user of stalls, and never intervene")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--user", action="store_true", help="edit the settings for all projects")
    where.add_argument("--settings", type=Path, metavar="FILE", help="edit this settings file")
    add("--session", metavar="ID", help="show the status of this session only")
    add("--json", action="store_true", help="print the status as one line of JSON a session")
    return parser
