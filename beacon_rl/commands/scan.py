"""`beacon-rl scan`: replay agents' logs through the stall controller."""

import argparse
import json
import sys
from pathlib import Path

from beacon_rl.commands.controller_options import add_controller_options, load_controller_options
from beacon_rl.errors import InputError
from beacon_rl.reports.scan_summary import Summary, describe
from beacon_rl.runtime.replay import Replay, replay
from beacon_rl.runtime.reporting.terminal import printable
from beacon_rl.runtime.traces import read_episodes


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="beacon-rl scan",
        description="Show where each logged run stalled, and why. Reads OpenAI and Anthropic "
        "messages, Claude Code transcripts, ATIF, mini-swe-agent and SWE-agent, gzipped or not. "
        "Exits 0 when every file was read, whatever it found in them.",
    )
    parser.add_argument("paths", nargs="+", metavar="FILE", help="a log, or a folder of logs")
    parser.add_argument("--json", action="store_true", help="print one JSON object for each run")
    parser.add_argument("--all", action="store_true", help="list the healthy runs too")
    parser.add_argument("--html", type=Path, metavar="PAGE", help="write each run's timeline")
    add_controller_options(parser)
    return parser


def _as_json(run: Replay) -> str:
    found = {"alarm_step": run.alarm_step, "halt_step": run.halt_step, "reason": run.reason}
    return json.dumps({"id": run.episode.id, "steps": len(run.verdicts), **found})


def _show(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding))


def main(argv: list[str]) -> int:
    options = _parser().parse_intermixed_args(argv)
    settings, profile = load_controller_options(options, observe_only=False)
    summary, timeline, unread = Summary(), None, 0
    if options.html:
        from beacon_rl.reports.timeline import Timeline

        timeline = Timeline(options.html)

    def on_error(error: InputError) -> None:
        nonlocal unread
        unread += 1
        print(f"beacon-rl scan: {printable(str(error))}", file=sys.stderr)

    for episode in read_episodes(options.paths, on_error=on_error):
        run = replay(episode, settings, profile)
        summary.add(run)
        if timeline:
            timeline.add(run)
        if options.json:
            print(_as_json(run))
        elif run.alarm_step or options.all:
            _show(f"{episode.id}: {describe(run)}")

    if unread and not summary.runs:
        return 1
    if not options.json:
        print()
        for label, text in summary.rows():
            print(f"{label:<18}{text}")
    for caveat in summary.caveats():
        print(f"warning: {caveat}", file=sys.stderr)
    if timeline:
        timeline.write(summary)
        print(f"Timelines: {options.html}", file=sys.stderr)
    if unread:
        print(f"beacon-rl scan: results are incomplete, after {unread} error(s)", file=sys.stderr)
    return 1 if unread else 0
