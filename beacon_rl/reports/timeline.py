"""One self-contained HTML page with the timeline of each scanned run."""

from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from beacon_rl.errors import InputError
from beacon_rl.files import write_atomically
from beacon_rl.progress import Step
from beacon_rl.progress.calls import read_call
from beacon_rl.progress.output import unwrap
from beacon_rl.reports.scan_summary import Summary, describe
from beacon_rl.runtime import Level, Verdict
from beacon_rl.runtime.replay import Replay
from beacon_rl.runtime.reporting.quotations import call_excerpt, excerpt
from beacon_rl.runtime.reporting.terminal import printable

_SIGNATURE = b'<meta name="generator" content="beacon-rl scan">'
_HEAD_LINES, _TAIL_LINES = 4, 3


class Timeline:
    """Renders runs as they come, so that only their excerpts stay in memory."""

    def __init__(self, path: Path) -> None:
        if path.exists() and not _is_replaceable(path):
            raise InputError(f"--html would overwrite {path}, which is not a page made by scan")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        self._sections: list[tuple[int, str]] = []
        source = resources.files(__package__).joinpath("timeline.html").read_text("utf-8")
        environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        self._macros: Any = environment.from_string(source).module

    def add(self, run: Replay) -> None:
        if not run.verdicts:
            return
        steps = [_row(*pair) for pair in zip(run.episode.steps, run.verdicts, strict=True)]
        section = self._macros.run(
            number=len(self._sections) + 1,
            name=printable(run.episode.id),
            source=printable(run.episode.source),
            success=run.episode.success,
            finding=run.finding,
            description=describe(run),
            steps=steps,
        )
        waste = max(run.stalled_steps, run.steps_saved) + 1 if run.finding else 0
        self._sections.append((waste, section))

    def write(self, summary: Summary) -> None:
        """The most wasteful runs come first. The page quotes logs, so it is private."""
        sections = [text for _, text in sorted(self._sections, key=lambda pair: -pair[0])]
        page = self._macros.page(summary.rows(), summary.caveats(), sections)
        write_atomically(self._path, page.encode(errors="replace"), 0o600)


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(300)
    return not start or _SIGNATURE in start


def _row(step: Step, verdict: Verdict | None) -> dict[str, object]:
    event = step.event
    if verdict is None:
        kind = "unjudged"
    else:
        kind = "milestone" if verdict.milestones else "fresh" if verdict.fresh else "stale"
    level = verdict.level if verdict and verdict.level is not Level.CONTINUE else ""
    return {
        "kind": kind,
        "level": level,
        "news": verdict.reason if verdict and verdict.escalated else "",
        "milestones": verdict.milestones if verdict else (),
        "compaction": step.after_compaction,
        "user_turn": step.after_user_turn,
        "call": call_excerpt(event.tool, event.arguments, read_call(event.tool, event.arguments)),
        "result": _quotation(event.result),
    }


def _quotation(result: str) -> str:
    """The first and last lines, where a result says what it is and how it ended."""
    text, status = unwrap(result)
    lines = [line for line in text.splitlines() if line.strip()]
    if (left_out := len(lines) - _HEAD_LINES - _TAIL_LINES) > 1:
        lines[_HEAD_LINES:-_TAIL_LINES] = [f"... {left_out:,} more lines ..."]
    return "\n".join([*map(excerpt, lines), *([f"(exit status {status})"] if status else [])])
