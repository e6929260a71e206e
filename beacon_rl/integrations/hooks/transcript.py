"""Reading a host's transcript: its latest turns, and the text that the hook never stores."""

# ruff: noqa: PTH113, PTH123, PTH202 (pathlib is slow to import)

from __future__ import annotations

import json
import os
import re

from beacon_rl.integrations.hooks.host import Json, Records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from beacon_rl.progress import Step, ToolEvent

# The tools that write a whole list: its argument, and the field with an item's text.
_LIST_TOOLS = {
    "TodoWrite": ("todos", "content"),
    "write_todos": ("todos", "description"),
    "update_plan": ("plan", "step"),
}


def size(path: str) -> int:
    """The size in bytes, or 0 if the host keeps no transcript."""
    return os.path.getsize(path) if os.path.isfile(path) else 0


def records_from(path: str, offset: int) -> Records:
    """Each record from `offset` on."""
    if offset >= size(path):
        return
    decode = json.JSONDecoder().raw_decode
    with open(path, "rb") as file:
        file.seek(offset)
        for line in file:
            text = line.decode(errors="replace").strip()
            while text.startswith("{"):  # two records can share a line
                try:
                    record, end = decode(text)
                except ValueError:  # the host is still writing it
                    break
                yield offset, record
                text = text[end:].lstrip()
            offset += len(line)


def logged_steps(path: str) -> list[Step]:
    """The agent's answered calls, or none if the host keeps no transcript that we can read."""
    from beacon_rl.runtime.traces import read_episodes

    episodes = read_episodes(path, warn=_ignore, on_error=_ignore) if size(path) else ()
    steps = next((episode.steps for episode in episodes if episode.steps), ())
    return [step for step in steps if step.answered]


def _ignore(problem: object) -> None:
    """The host is still writing the file, so its last line may well be incomplete."""


def open_todos(events: Iterable[ToolEvent]) -> list[Json]:
    """What is left on the agent's own to-do list."""
    todos: dict[str, Json] = {}
    for event in events:
        arguments = event.arguments
        if event.is_error:
            continue
        if event.tool in _LIST_TOOLS:
            name, text = _LIST_TOOLS[event.tool]
            if isinstance(items := arguments.get(name), list):
                todos = {
                    f"item {number}": {"content": item.get(text), "status": item.get("status")}
                    for number, item in enumerate(items)
                    if isinstance(item, dict)
                }
        elif event.tool == "TaskCreate" and (made := re.match(r"Task #(\S+)", event.result)):
            todos[made[1]] = {"content": arguments.get("subject"), "status": "pending"}
        elif event.tool == "TaskUpdate" and (todo := todos.get(str(arguments.get("taskId")))):
            todo["content"] = arguments.get("subject", todo["content"])
            todo["status"] = arguments.get("status", todo["status"])
    closed = ("completed", "cancelled", "deleted")
    return [todo for todo in todos.values() if todo["status"] not in closed]
