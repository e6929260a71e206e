"""`beacon-rl hook status`: what the hook has lately made of each session."""

import time
from collections.abc import Iterable
from pathlib import Path
from textwrap import indent
from typing import Any

from beacon_rl.errors import InputError
from beacon_rl.integrations.hooks.paths import digest, state_folder
from beacon_rl.integrations.hooks.pruning import look_at
from beacon_rl.runtime.reporting.terminal import printable

SESSIONS_SHOWN = 10
VERDICTS_SHOWN = 10

Status = dict[str, Any]


def recent_sessions(hosts: Iterable[str], session_id: str | None = None) -> list[Status]:
    """The sessions that were used last, the latest first."""
    pattern = f"{digest(session_id) if session_id else '*'}.db"
    paths = [path for host in hosts for path in Path(state_folder(host)).glob(pattern)]
    if session_id and not paths:
        raise InputError(f"the hook has seen no session {session_id}")
    paths.sort(key=lambda path: path.stat().st_mtime_ns, reverse=True)
    return [_status(path) for path in paths[:SESSIONS_SHOWN]]


def _status(path: Path) -> Status:
    used = path.stat().st_mtime
    with look_at(path) as session:
        notes, about = session.load_notes(""), session.about()
        return {
            "host": path.parent.name,
            "session": about.get("session"),
            "folder": about.get("folder"),
            "time": used,
            "state": ("stopped" if notes.stopped else "paused") if notes.report else "running",
            "observe_only": bool(notes.report) and notes.observe_only,
            "steps": (session.load_state("") or {}).get("steps", 0),
            "report": notes.report or None,
            "verdicts": session.verdicts(),
        }


def describe(status: Status) -> str:
    """A session's status for a person: its last verdicts, and each agent's last report."""
    state = status["state"] if status["report"] else "not halted"
    state = f"would be {state}" if status["observe_only"] else state
    used = time.strftime("%Y-%m-%d %H:%M", time.localtime(status["time"]))
    place = f" in {status['folder']}" if status["folder"] else ""
    name = status["session"] or "(id not recorded)"
    lines = [f"{used} {status['host']} session {name}{place}: {state}, {status['steps']} steps"]
    verdicts, reports = status["verdicts"][-VERDICTS_SHOWN:], {}
    for verdict in verdicts:
        who = f"subagent {verdict['agent']}, " if verdict["agent"] else ""
        level = f"would {verdict['level']}" if verdict["observe_only"] else verdict["level"]
        lines.append(f"  {who}step {verdict['step']}: {level}: {verdict['reason']}")
        if verdict["report"]:
            reports[verdict["agent"]] = verdict["report"]
    if status["report"]:
        reports[None] = status["report"]
    for agent, report in reports.items():
        lines += [
            f"  Report on subagent {agent}:" if agent else "  Report:",
            indent(report, "    "),
        ]
    return printable("\n".join(lines), keep="\n")
