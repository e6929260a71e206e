"""`beacon-rl scan`: replay agents' logs through the stall controller."""

import argparse
import json
import math
import sys
from collections.abc import Callable
from itertools import count
from pathlib import Path

from beacon_rl.commands.controller_options import add_controller_options, load_controller_options
from beacon_rl.commands.log_input import LogInput, add_log_paths, add_price_option
from beacon_rl.errors import InputError
from beacon_rl.progress import ToolEvent
from beacon_rl.progress.discovery import DiscoveredMilestones
from beacon_rl.reports.scan_summary import ScanSummary, amounts, describe
from beacon_rl.runtime.replay import Replay, replay
from beacon_rl.runtime.reporting.quotations import printable
from beacon_rl.runtime.traces.formats import FORMAT_NAMES
from beacon_rl.runtime.traces.usage import Price


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="beacon-rl scan",
        description=f"Show where each logged run stalled, and why. Reads {FORMAT_NAMES}. "
        "Exits 0 when every log was read and could be judged, whether or not a run stalled.",
    )
    add_log_paths(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object for each run")
    parser.add_argument("--all", action="store_true", help="list the healthy runs too")
    parser.add_argument("--html", type=Path, metavar="PAGE", help="write each run's timeline")
    parser.add_argument(
        "--excerpts",
        action="store_true",
        help="quote calls and results in the page; they may hold secrets, and are not masked",
    )
    parser.add_argument(
        "--milestones", type=Path, metavar="FILE", help="milestones saved by `beacon-rl credit`"
    )
    add_price_option(parser)
    add_controller_options(parser)
    return parser


def _as_json(run: Replay, price: Price | None) -> str:
    row: dict[str, object] = {
        "id": run.episode.id,
        "steps": len(run.verdicts),
        "alarm_step": run.alarm_step,
        "halt_step": run.halt_step,
        "reason": "nothing to judge" if run.verdicts and not run.judged else run.reason,
    }
    if run.answers:
        row["answered_after"] = run.answers
    spent = amounts(run, price) if run.has_usage else {}
    for name, amount in spent.items():
        if name.startswith("tokens"):
            row[name] = amount
        elif name.startswith("cost"):
            row[name] = None if math.isnan(spent["cost"]) else round(amount, 6)
    return json.dumps(row)


def _unquoted(verify: Callable[[ToolEvent], str]) -> Callable[[ToolEvent], str]:
    """A discovered milestone is named by words from the logs, which may be a password."""
    numbers = count(1)
    return lambda event: verify(event) and f"discovered milestone {next(numbers)}"


def _show(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding))


def main(argv: list[str]) -> int:
    options = _parser().parse_intermixed_args(argv)
    if options.excerpts and not options.html:
        raise InputError("--excerpts applies to the page, so it needs --html PAGE")
    settings, profile, tools = load_controller_options(
        options.profile, options.config, observe_only=False
    )
    found = DiscoveredMilestones.load(options.milestones) if options.milestones else None
    logs, summary, timeline = LogInput("scan", options.paths), ScanSummary(options.price), None
    if options.html:
        from beacon_rl.reports.timeline import Timeline

        timeline = Timeline(options.html, excerpts=options.excerpts, price=options.price)

    for episode in logs:
        verifiers = found.verifiers(episode.prompt) if found else {}
        if not options.excerpts:
            verifiers = {name: _unquoted(verify) for name, verify in verifiers.items()}
        run = replay(episode, settings, profile, verifiers, tools=tools)
        summary.add(run)
        if timeline:
            timeline.add(run)
        if options.json:
            print(_as_json(run, options.price))
        elif run.alarm_step or run.answers or options.all:
            _show(f"{episode.id}: {describe(run)}")

    if logs.runs:
        if not options.json:
            print()
            for label, text in summary.rows():
                print(f"{label:<18}{text}")
        for caveat in summary.caveats():
            print(f"warning: {caveat}", file=sys.stderr)
        if timeline:
            timeline.write()
    return logs.finish()
