"""Writing episodes as our JSONL: OpenAI chat messages, with what else a step holds."""

import gzip
import json
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from beacon_rl.errors import InputError
from beacon_rl.files import write_atomically
from beacon_rl.progress import Episode, Step
from beacon_rl.runtime.traces.stated import FORMAT_KEY, FORMAT_VERSION

_OF_A_RUN = ("id", "task", "success", "reward", "compactions")
# These are written only where they differ from their defaults.
_OF_AN_EVENT = {"is_error": None, "observation": None}
_OF_A_STEP = {field.name: field.default for field in fields(Step) if field.name != "event"}


def write_episodes(
    path: str | Path, episodes: Iterable[Episode], *, overwrite: bool = False
) -> None:
    """Write episodes as JSON Lines, from which `read_episodes` gives equal episodes back.

    Args:
        path: The file to write. It is compressed if its name ends in `.gz`.
        episodes: The episodes. Their arguments must be JSON values or NumPy ones.
        overwrite: Replace the file if it exists.

    Raises:
        InputError: The file exists, which is checked before the first episode is asked for, or
            an episode holds a value that JSON cannot. Nothing is written in either case.
    """
    path = Path(path).expanduser()
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists; remove it, or choose another name")
    path.parent.mkdir(parents=True, exist_ok=True)
    data = b"".join(map(_line, episodes))
    write_atomically(path, gzip.compress(data, 6, mtime=0) if path.suffix == ".gz" else data)


def _line(episode: Episode) -> bytes:
    try:
        stated = {name: getattr(episode, name) for name in _OF_A_RUN}
        run = {FORMAT_KEY: FORMAT_VERSION, **stated, "messages": _messages(episode)}
        return json.dumps(run, allow_nan=False, default=_plain).encode() + b"\n"
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot write episode {episode.id} as JSON: {error}") from None


def _messages(episode: Episode) -> list[object]:
    messages: list[object] = [{"role": "user", "content": episode.prompt}] if episode.prompt else []
    calls: list[object] = []
    for number, step in enumerate(episode.steps, 1):
        if not step.same_turn or number == 1:
            calls = []
            messages.append({"role": "assistant", "content": None, "tool_calls": calls})
        event, call_id = step.event, f"call_{number}"
        arguments = json.dumps(dict(event.arguments), default=_plain)
        function = {"name": event.tool, "arguments": arguments}
        calls.append({"id": call_id, "type": "function", "function": function})
        answer: dict[str, Any] = {"role": "tool", "tool_call_id": call_id, "content": event.result}
        for holder, defaults in (event, _OF_AN_EVENT), (step, _OF_A_STEP):
            for name, default in defaults.items():
                if (value := getattr(holder, name)) != default:
                    answer[name] = value
        messages.append(answer)
    return messages


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # a NumPy array or number
        return value.tolist()
    raise TypeError(f"it holds a value of type {type(value).__name__}")
