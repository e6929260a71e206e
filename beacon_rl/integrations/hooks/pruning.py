"""Tidying a host's state folder when a new session starts."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from beacon_rl.errors import InputError
from beacon_rl.integrations.hooks.paths import header, state_folder
from beacon_rl.integrations.hooks.store import SessionFile

KEEP_DAYS = 14
KEEP_SESSIONS = 200
_SECONDS = 3  # the next new session goes on from there


def prune(host: str) -> None:
    """Remove sessions that are too old or too many, and upgrade the rest.

    A session with a blocked agent stays, because forgetting it would free that agent.
    """
    folder = Path(state_folder(host))
    sessions: dict[str, list[tuple[float, Path]]] = {}
    for path in folder.iterdir():
        name = path.name.lstrip(".").partition(".")[0]
        if len(name) == 24 and not name.strip("0123456789abcdef"):
            with suppress(FileNotFoundError):  # another hook may be pruning too
                sessions.setdefault(name, []).append((path.stat().st_mtime, path))
    oldest, deadline = time.time() - KEEP_DAYS * 86_400, time.monotonic() + _SECONDS
    latest_first = sorted(sessions, key=lambda name: max(sessions[name]), reverse=True)
    for rank, name in enumerate(latest_first):
        if time.monotonic() > deadline:
            return
        database, files = folder / f"{name}.db", sessions[name]
        with suppress(OSError, InputError, sqlite3.Error):  # not this session's trouble
            if rank >= KEEP_SESSIONS or max(files)[0] < oldest:
                if not (database.exists() and _is_blocked(database)):
                    for _, path in files:
                        path.unlink(missing_ok=True)
            elif header(str(database))[0] == 1:
                with look_at(database):
                    pass


def _is_blocked(database: Path) -> bool:
    with look_at(database) as session:
        return session.has_blocked_agent()


@contextmanager
def look_at(database: Path) -> Iterator[SessionFile]:
    """Open a session without making it look recently used, even if that upgrades it."""
    before, upgrades = database.stat(), header(str(database))[0] == 1
    with SessionFile(str(database)) as session:
        yield session
    if upgrades:
        for path in database.parent.glob(f"{database.stem}.*"):
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
