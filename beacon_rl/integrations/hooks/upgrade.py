"""Bringing a session of state version 1 up to date. That version stored quotations."""

import json
from pathlib import Path

from beacon_rl.integrations.hooks.notes import END, Notes
from beacon_rl.integrations.hooks.store import Session, write_report
from beacon_rl.runtime import Controller, Ending


def upgrade_version_1(session: Session) -> None:
    """Keep each agent's counters and halt, and rewrite its saved report without quotations."""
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
        notes = Notes(old | {"prompted": bool(prompted), "turn": END})
        if controller.first_halt or notes.report:
            reports[key] = _last_report(controller)
        if notes.report:
            notes.report = reports[key]
        if prompted:
            notes.forget_halt()
        session.put("notes", key, notes.blocked, vars(notes))
        session.put("states", key, controller.state())
    session.database.execute("DROP TABLE agents")

    database = Path(session.path)
    for path in database.parent.glob(f"*{database.stem}.*.report.txt*"):
        if path.suffix == ".txt" and (report := reports.get(path.name.split(".")[1])):
            write_report(str(path), report)
        else:  # its agent is forgotten, so there is nothing to write it from
            path.unlink()


def _last_report(controller: Controller) -> str:
    report, halt = controller.report(), controller.first_halt
    if report.ending is None and halt:
        report = report._replace(ending=halt.ending or Ending.STALLED, reason=halt.reason)
    return str(report.without_quotes())
