"""One self-contained HTML page with the timeline of each scanned run."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from beacon_rl.errors import InputError
from beacon_rl.files import write_atomically
from beacon_rl.notices import without_notices
from beacon_rl.progress import REPLY, Step, ToolEvent
from beacon_rl.progress.calls import read_call
from beacon_rl.progress.output import unwrap
from beacon_rl.reports.scan_summary import ScanSummary, count, describe
from beacon_rl.runtime import Level, Verdict
from beacon_rl.runtime.replay import Replay
from beacon_rl.runtime.reporting.quotations import call_excerpt, call_outline, excerpt, printable
from beacon_rl.runtime.traces.usage import Price

_SIGNATURE = b'<meta name="generator" content="beacon-rl scan">'
_HEAD_LINES, _TAIL_LINES = 4, 3
_BAR_PIXELS = 14


class Timeline:
    """Renders runs as they come, so that their text need not stay in memory.

    Args:
        path: The page. An existing file is replaced only if it is such a page.
        excerpts: Quote calls and results. Without it the page holds the names of tools, programs
            and files, and counts, but no free text.
        price: Show what the wasted and saved tokens cost.
    """

    def __init__(self, path: Path, *, excerpts: bool = False, price: Price | None = None) -> None:
        if path.exists() and not _is_replaceable(path):
            raise InputError(f"--html would overwrite {path}, which is not a page made by scan")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path, self._excerpts, self._summary = path, excerpts, ScanSummary(price)
        self._sections: list[tuple[int, str]] = []
        self._credited = False
        source = Path(__file__).with_suffix(".html").read_text("utf-8")
        environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        self._macros: Any = environment.from_string(source).module

    def add(self, run: Replay, advantages: Sequence[float] | None = None) -> None:
        """Add a run, and if they are given, show the advantage of each of its steps."""
        self._summary.add(run)
        if not run.verdicts:
            return
        pairs = zip(run.episode.steps, run.verdicts, strict=True)
        steps = [_row(step, verdict, self._excerpts) for step, verdict in pairs]
        if advantages is not None:
            largest = max(map(abs, advantages)) or 1.0
            for row, advantage in zip(steps, advantages, strict=True):
                row["advantage"] = f"{advantage:+z.3f}"
                row["bar"] = round(_BAR_PIXELS * advantage / largest)
        section = self._macros.run(
            number=len(self._sections) + 1,
            name=printable(run.episode.id),
            source=printable(run.episode.source),
            success=run.episode.success,
            report=_report(run.finding, self._excerpts),
            credited=advantages is not None,
            counted=run.has_usage,
            description=describe(run),
            steps=steps,
        )
        waste = max(len(run.wasted), len(run.saved)) + 1 if run.finding else 0
        self._sections.append((waste, section))
        self._credited |= advantages is not None

    def write(self) -> None:
        """Write the page, for its owner alone to read. The most wasteful runs come first."""
        sections = [text for _, text in sorted(self._sections, key=lambda pair: -pair[0])]
        rows, caveats = self._summary.rows(), self._summary.caveats()
        page = self._macros.page(rows, caveats, sections, self._excerpts, self._credited)
        write_atomically(self._path, page.encode(errors="replace"), 0o600)
        print(f"Timelines: {self._path}", file=sys.stderr)


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(300)
    return not start or _SIGNATURE in start


def _report(finding: Verdict | None, excerpts: bool) -> str:
    if finding is None:
        return ""
    if excerpts:
        return printable(finding.message, keep="\n")
    return printable(str(finding.report.without_quotes()), keep="\n") if finding.report else ""


def _row(step: Step, verdict: Verdict | None, excerpts: bool) -> dict[str, object]:
    event = step.event
    if verdict is None:
        kind = "unjudged"
    else:
        kind = "milestone" if verdict.milestones else "fresh" if verdict.fresh else "stale"
    return {
        "logged": step,
        "kind": kind,
        "level": verdict.level if verdict and verdict.level is not Level.CONTINUE else "",
        "news": verdict.reason if verdict and verdict.escalated else "",
        "milestones": list(map(printable, verdict.milestones)) if verdict else [],
        "tokens": f"{step.tokens:,}" if step.tokens else "",
        "call": _call_quotation(event) if excerpts else call_outline(event),
        "result": _quotation(event.result) if excerpts else _result_outline(step),
    }


def _result_outline(step: Step) -> str:
    if not step.answered or step.event.tool == REPLY:
        return ""
    text, status = unwrap(step.event.result, without_notices)
    lines = count(len(text.splitlines()), "line")
    # A number that only looks like a status may be part of the text.
    if status and status < 256:
        return f"{lines}, exit status {status}"
    return f"{lines}, error" if step.event.is_error else lines


def _call_quotation(event: ToolEvent) -> str:
    return call_excerpt(event.tool, event.arguments, read_call(event.tool, event.arguments))


def _quotation(result: str) -> str:
    """The first and last lines, where a result says what it is and how it ended."""
    text, status = unwrap(result, without_notices)
    lines = [line for line in text.splitlines() if line.strip()]
    if (left_out := len(lines) - _HEAD_LINES - _TAIL_LINES) > 1:
        lines[_HEAD_LINES:-_TAIL_LINES] = [f"... {left_out:,} more lines ..."]
    return "\n".join([*map(excerpt, lines), *([f"(exit status {status})"] if status else [])])
