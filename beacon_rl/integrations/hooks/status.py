"""`beacon-rl hook status`: whether a project is guarded, and what became of its sessions."""

import sqlite3
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from textwrap import indent

from beacon_rl.errors import InputError
from beacon_rl.integrations.hooks import transcript
from beacon_rl.integrations.hooks.host import HOSTS, Host, Json, load_host
from beacon_rl.integrations.hooks.paths import digest, state_folder
from beacon_rl.integrations.hooks.pruning import KEEP_DAYS, look_at
from beacon_rl.integrations.hooks.settings_file import HookInstall

SESSIONS_SHOWN = 10
VERDICTS_SHOWN = 10
_RECORDS_BEFORE_ORIGIN = 50

Status = Json


def project_of(folder: Path) -> Path:
    """The nearest folder with a repository or a host's settings. Those in home are the user's."""
    folder, home = folder.resolve(), Path.home().resolve()
    marks = [".git", *(name for host in HOSTS for name in load_host(host).project_settings)]
    for candidate in (folder, *folder.parents):
        if candidate == home:
            break
        if any((candidate / mark).exists() for mark in marks):
            return candidate
    return folder


def recent_sessions(hosts: list[Host], project: Path, session_id: str | None) -> list[Status]:
    """The project's last sessions, or the one named. The latest is first, seen by us or not."""

    def belongs(session: object, folder: object) -> bool:
        if session_id:
            return session in (session_id, None)
        return isinstance(folder, str) and project_of(Path(folder)) == project

    pattern = f"{digest(session_id) if session_id else '*'}.db"
    paths = [path for host in hosts for path in Path(state_folder(host.name)).glob(pattern)]
    if session_id and not paths:
        raise InputError(f"the hook has seen no session {session_id}")
    sessions = []
    for used, path in _latest_first(paths):
        try:
            status = _status(path, used)
        except (InputError, OSError, sqlite3.Error) as error:
            if session_id:
                raise InputError(str(error)) from None
            print(f"warning: {error}", file=sys.stderr)
        else:
            sessions += [status] if belongs(status["session"], status["folder"]) else []
    missed = _missed_run(hosts, sessions, belongs)
    return ([missed] if missed else []) + sessions[:SESSIONS_SHOWN]


def _latest_first(paths: Iterable[Path]) -> list[tuple[float, Path]]:
    dated = []
    for path in paths:
        with suppress(OSError):  # it was pruned meanwhile
            dated.append((path.stat().st_mtime, path))
    return sorted(dated, reverse=True)


def _missed_run(
    hosts: list[Host], seen: list[Status], belongs: Callable[[object, object], bool]
) -> Status | None:
    """A run that a host has logged since the hook last fired, and that the hook did not follow."""
    since = seen[0]["time"] if seen else time.time() - KEEP_DAYS * 86_400
    logs = {path: host for host in hosts for path in Path(host.home_folder()).glob(host.logs)}
    for written, path in _latest_first(logs):
        if written <= since:
            break
        records = islice(transcript.records_from(str(path), 0), _RECORDS_BEFORE_ORIGIN)
        origins = (logs[path].origin(record, str(path)) for _, record in records)
        session, folder = next(filter(all, origins), (None, None))
        if session and belongs(session, folder):
            steps = transcript.logged_steps(str(path))
            turns = sum(not s.same_turn and (s.time or written) > since for s in steps)
            # A host logs the results of one turn after the hook has seen them.
            if turns > 1 or ((turns or not steps) and all(s["session"] != session for s in seen)):
                found = {"session": session, "folder": folder, "time": written}
                return unguarded(logs[path].name) | found
    return None


def unguarded(host: str | None) -> Status:
    """The status of a session that the hook did not see, or of none at all."""
    unknown = dict.fromkeys(("session", "folder", "time", "steps", "report"))
    return {"host": host, **unknown, "state": "unguarded", "observe_only": False, "verdicts": []}


def _status(path: Path, used: float) -> Status:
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


def describe_install(host: Host, install: HookInstall, latest: Status | None) -> str:
    """Whether the hook is installed, current and firing, and what to do if it is not."""
    command = f"`beacon-rl hook install --host {host.name}`"
    firing = latest and latest["firing"]
    if not install.path:
        elsewhere = " in the usual files, but it has been firing" if firing else ""
        return f"{host.name}: not installed{elsewhere}."
    text = f"{host.name}: installed in {install.path}, "
    if install.is_current and firing:
        return f"{text}current and firing."
    if install.is_current:
        return f"{text}current, NOT firing. {host.after_install}"
    fault = install.fault or f"it lacks {', '.join(install.missing)}"
    return f"{text}NOT current ({fault}), {'' if firing else 'NOT '}firing. Run {command} again."


def describe(status: Status) -> str:
    """A session's status for a person: its last verdicts, and each agent's last report."""
    if status["time"] is None:
        return "The hook has seen no session in this project."
    state = status["state"] if status["report"] else "not halted"
    state = f"would be {state}" if status["observe_only"] else state
    used = time.strftime("%Y-%m-%d %H:%M", time.localtime(status["time"]))
    place = f" in {status['folder']}" if status["folder"] else ""
    name = status["session"] or "(id not recorded)"
    heading = f"{used} {status['host']} session {name}{place}"
    if status["state"] == "unguarded":
        return f"{heading}: UNGUARDED, since the host's log has work that the hook did not see"
    lines = [f"{heading}: {state}, {status['steps']} steps"]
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
        lines.append(f"  Report on subagent {agent}:" if agent else "  Report:")
        lines.append(indent(report, "    "))
    return "\n".join(lines)
