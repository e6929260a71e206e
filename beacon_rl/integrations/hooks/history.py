"""The text that the hook never stores, read back from the host's transcript for the model."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from beacon_rl.progress import ToolEvent
from beacon_rl.runtime.traces import read_episodes

# The tools that write a whole list: its argument, and the field with an item's text.
_LIST_TOOLS = {
    "TodoWrite": ("todos", "content"),
    "write_todos": ("todos", "description"),
    "update_plan": ("plan", "step"),
}


def logged_events(transcript: str) -> list[ToolEvent]:
    """The agent's answered calls, or none if the host keeps no transcript that we can read."""
    if not Path(transcript).is_file():
        return []
    episodes = read_episodes(Path(transcript), warn=_ignore, on_error=_ignore)
    steps = next((episode.steps for episode in episodes if episode.steps), ())
    return [step.event for step in steps if step.answered]


def _ignore(problem: object) -> None:
    """The host is still writing the file, so its last line may well be incomplete."""


def open_todos(events: Iterable[ToolEvent]) -> list[dict[str, Any]]:
    """What is left on the agent's own to-do list."""
    todos: dict[str, dict[str, Any]] = {}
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
