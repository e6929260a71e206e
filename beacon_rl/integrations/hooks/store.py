"""The hook's state between events: one private SQLite file a session.

SQLite brings the locking and the recovery from kills, on every platform, for a 1 ms import.
"""

from __future__ import annotations

import json
import os
import time
from _sqlite3 import connect  # `sqlite3` adds only adapters for dates, at twice the import time

from beacon_rl.errors import InputError
from beacon_rl.integrations.hooks.host import Json
from beacon_rl.integrations.hooks.paths import NONE_BLOCKED, VERSION, digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self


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
# A turn is named by its offset in the transcript, or by one of these.
UNKNOWN = -1
BATCH = -2  # the turn whose batch comes next
_END = 2**62  # past the end of any transcript


class AgentNotes:
    """None of this is text from a call or a result."""

    def __init__(self, stored: Json | None = None) -> None:
        self.report = ""  # without quotations; it stands until a person speaks
        self.stopped = False
        self.observe_only = False  # the halt was not enforced
        self.halted_turn = UNKNOWN
        self.prompted = False  # a person has spoken since the controller last ran
        self.denials = 0  # turns in which a call was denied
        self.denied_turn = UNKNOWN
        self.memory_due = False
        self.batched = False  # the host sends whole turns, so single results can wait for them
        self.failed: list[str] = []  # calls that failed, and whose batch is still to come
        self.counted: list[str] = []  # calls that the host may report again
        self.turn = UNKNOWN  # where the transcript's latest turn starts
        self.turn_tokens = 0  # the part of that turn's tokens that is counted
        self.judged_turn = UNKNOWN  # the turn of the last call that was judged
        self.presumed_turn: list[int] = []  # hashes of its calls, where nothing shows the turns
        self.tokens_due = 0
        self.rounds_without_usage = 0
        vars(self).update(stored or {})

    @property
    def blocked(self) -> bool:
        return bool(self.report) and not self.observe_only

    def forget_halt(self) -> None:
        self.report, self.stopped, self.denials, self.denied_turn = "", False, 0, UNKNOWN


class SessionFile:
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

    def load_notes(self, agent: str) -> AgentNotes:
        return AgentNotes(*self._values("notes WHERE agent = ?", digest(agent)))

    def load_state(self, agent: str) -> Any:
        """The state of the agent's controller, or None."""
        return next(iter(self._values("states WHERE agent = ?", digest(agent))), None)

    def save_notes(self, agent: str, notes: AgentNotes) -> None:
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
            notes = AgentNotes(json.loads(stored) | {"prompted": True})
            notes.forget_halt()
            self.put("notes", key, False, vars(notes))

    def has_blocked_agent(self) -> bool:
        return bool(self._values("notes WHERE blocked"))

    def take_untold(self, parent: str, event: Json) -> list[str]:
        """Halted subagents to tell of, once. A subagent is told only of those its event names."""
        others = [name for name in self._values("untold") if name != parent]
        names = [name for name in others if not parent or name in str(event)]
        for name in names:
            self.database.execute("DELETE FROM untold WHERE json = ?", (json.dumps(name),))
        return names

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
            _upgrade_version_1(self)


def write_report(path: str, text: str) -> None:
    from pathlib import Path

    from beacon_rl.files import write_atomically

    write_atomically(Path(path), f"{text}\n".encode(errors="replace"), 0o600)


def _upgrade_version_1(session: SessionFile) -> None:
    """Keep each agent's counters and halt, and rewrite its saved report without quotations."""
    from pathlib import Path

    from beacon_rl.runtime import Controller, Ending

    query = "SELECT id, prompted, state FROM agents ORDER BY rowid"
    reports = {}
    for key, prompted, text in session.database.execute(query).fetchall():
        controller = Controller()
        try:
            stored = json.loads(text)
            controller.restore(stored["controller"])
            old = stored["notes"]
        except (KeyError, TypeError, ValueError):
            session.put("notes", key, False, {})
            session.put("states", key, {})  # the agent's next event will report the damage
            continue
        for todo in controller.memory.todos:  # the agent wrote them, so its transcript has them
            controller.memory.done(todo)
        notes = AgentNotes(old | {"prompted": bool(prompted), "turn": _END})
        report, halt = controller.report(), controller.first_halt
        if report.ending is None and halt:
            report = report._replace(ending=halt.ending or Ending.STALLED, reason=halt.reason)
        if halt or notes.report:
            reports[key] = str(report.without_quotes())
        if notes.report:
            notes.report = reports[key]
        if prompted:
            notes.forget_halt()
        session.put("notes", key, notes.blocked, vars(notes))
        session.put("states", key, controller.state())
    session.database.execute("DROP TABLE agents")

    database = Path(session.path)
    for path in database.parent.glob(f"*{database.stem}.*.report.txt*"):
        if path.suffix == ".txt" and (text := reports.get(path.name.split(".")[1])):
            write_report(str(path), text)
        else:  # its agent is forgotten, so there is nothing to write it from
            path.unlink()
