"""The hook's state between events: one private SQLite file a session.

SQLite brings the locking and the recovery from kills, on every platform, for a 1 ms import.
"""

from __future__ import annotations

import json
import os
import time
from _sqlite3 import connect  # `sqlite3` adds only adapters for dates, at twice the import time

from beacon_rl.errors import InputError
from beacon_rl.integrations.hooks.notes import Notes
from beacon_rl.integrations.hooks.paths import NONE_BLOCKED, VERSION, digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self

    from beacon_rl.integrations.hooks.host import Json

KEEP_SUBAGENTS = 50
KEEP_VERDICTS = 50
_LOCK_WAIT_SECONDS = 10
_TABLES = (
    "notes (agent TEXT PRIMARY KEY, blocked, json)",
    "states (agent TEXT PRIMARY KEY, json)",
    "untold (json TEXT PRIMARY KEY)",  # halted subagents whose parent has yet to hear
    "verdicts (json)",
    "about (json)",
)


class Session:
    """A session's file, locked inside `with`. Changes are saved together, or not at all."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.database = connect(path, _LOCK_WAIT_SECONDS, isolation_level=None)

    def __enter__(self) -> Self:
        try:
            self._begin()
        except BaseException as error:
            self.__exit__(None, error, None)
            raise
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        try:
            if error is None:
                if self.database.total_changes:
                    mark = 0 if self.has_blocked_agent() else NONE_BLOCKED
                    self.database.execute(f"PRAGMA application_id = {mark}")
                self.database.execute("COMMIT")
        finally:
            self.database.close()
        if getattr(error, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
            os.remove(self.path)  # noqa: PTH107, since pathlib is slow to import
            raise InputError(f"{self.path} was damaged; this session's counters start again")

    def load_notes(self, agent: str) -> Notes:
        return Notes(*self._values("notes WHERE agent = ?", digest(agent)))

    def load_state(self, agent: str) -> Any:
        """The state of the agent's controller, or None."""
        return next(iter(self._values("states WHERE agent = ?", digest(agent))), None)

    def save_notes(self, agent: str, notes: Notes) -> None:
        self.put("notes", digest(agent), notes.blocked, vars(notes))
        if agent:  # forgetting a blocked subagent would free it
            self.database.execute(
                "DELETE FROM notes WHERE rowid IN (SELECT rowid FROM notes"
                " WHERE agent != ? AND NOT blocked ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                (digest(""), KEEP_SUBAGENTS),
            )
            self.database.execute("DELETE FROM states WHERE agent NOT IN (SELECT agent FROM notes)")

    def save_state(self, agent: str, state: Json) -> None:
        self.put("states", digest(agent), state)

    def free_subagents(self) -> None:
        query = "SELECT agent, json FROM notes WHERE agent != ? ORDER BY rowid"
        for key, stored in self.database.execute(query, (digest(""),)).fetchall():
            notes = Notes(json.loads(stored) | {"prompted": True})
            notes.forget_halt()
            self.put("notes", key, False, vars(notes))

    def has_blocked_agent(self) -> bool:
        return bool(self._values("notes WHERE blocked"))

    def set_untold(self, subagent: str) -> None:
        self.put("untold", subagent)

    def set_told(self, subagent: str) -> None:
        self.database.execute("DELETE FROM untold WHERE json = ?", (json.dumps(subagent),))

    def untold_subagents(self) -> list[str]:
        return self._values("untold")

    def record(self, verdict: Json) -> None:
        self.put("verdicts", {"time": time.time(), **verdict})
        query = "DELETE FROM verdicts WHERE rowid <= (SELECT max(rowid) FROM verdicts) - ?"
        self.database.execute(query, (KEEP_VERDICTS,))

    def verdicts(self) -> list[Json]:
        return self._values("verdicts ORDER BY rowid")

    def about(self) -> Json:
        """The session's id and folder."""
        return next(iter(self._values("about")), {})

    def report_path(self, agent: str) -> str:
        return f"{self.path.removesuffix('.db')}.{digest(agent)}.report.txt"

    def keep_report(self, agent: str, text: str) -> None:
        write_report(self.report_path(agent), text)

    def put(self, table: str, *row: object) -> None:
        """Add or replace a row. Its last value is stored as JSON."""
        values = (*row[:-1], json.dumps(row[-1], separators=(",", ":")))
        self.database.execute(f"REPLACE INTO {table} VALUES ({','.join('?' * len(row))})", values)

    def _values(self, rows: str, *parameters: object) -> list[Any]:
        found = self.database.execute(f"SELECT json FROM {rows}", parameters)
        return [json.loads(text) for (text,) in found]

    def _version(self) -> int:
        return int(self.database.execute("PRAGMA user_version").fetchone()[0])

    def _begin(self) -> None:
        execute = self.database.execute
        execute("PRAGMA synchronous = OFF")  # still safe against a kill
        if self._version() == 1:  # its quotations must not linger in unused pages
            self.database.executescript("PRAGMA temp_store = 2; PRAGMA secure_delete = 1; VACUUM")
        execute("BEGIN IMMEDIATE")
        version = self._version()
        if version > VERSION:
            raise InputError(f"{self.path} is from a newer beacon-rl (state version {version})")
        if version < VERSION:
            for table in _TABLES:
                execute(f"CREATE TABLE {table}")
            execute(f"PRAGMA user_version = {VERSION}")
        if version == 1:
            from beacon_rl.integrations.hooks.upgrade import upgrade_version_1

            upgrade_version_1(self)


def write_report(path: str, text: str) -> None:
    from pathlib import Path

    from beacon_rl.files import write_atomically

    write_atomically(Path(path), f"{text}\n".encode(errors="replace"), 0o600)
