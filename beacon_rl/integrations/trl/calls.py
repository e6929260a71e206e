"""Watching the tool calls that TRL makes for one conversation."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from beacon_rl.integrations.trl.flags import Flags
from beacon_rl.progress import Step, ToolEvent
from beacon_rl.progress.calls import as_text

Tools = Mapping[str, Callable[..., Any]]


class CallWatcher:
    """Records each call as it ends. TRL's messages would not do: they hold Python's `repr` of a
    result, do not mark errors, and are dropped at the length limit."""

    def __init__(self, flags: Flags | None) -> None:
        self._flags = flags
        self._steps: list[Step] = []
        self._fault: Exception | None = None

    def watch(self, tools: Tools) -> Tools:
        return {name: partial(self._call, name, tool) for name, tool in tools.items()}

    def watch_async(self, tools: Tools) -> Tools:
        return {name: partial(self._call_async, name, tool) for name, tool in tools.items()}

    def take(self, messages: Sequence[Mapping[str, Any]]) -> list[Step]:
        """The calls of the turn that these tool messages answer."""
        if self._fault is not None:
            raise self._fault
        steps, self._steps = self._steps, []
        ran = Counter(step.event.tool for step in steps)
        for message in messages:
            ran[message["name"]] -= 1
            if ran[message["name"]] < 0:  # TRL refused it: there is no such tool
                steps.append(Step(ToolEvent(message["name"], {}, message["content"], True)))
        return steps

    def _call(self, name: str, tool: Callable[..., Any], /, **arguments: Any) -> Any:
        try:
            result = tool(**arguments)
        except Exception as error:
            self._record(ToolEvent(name, arguments, str(error), is_error=True))
            raise
        self._record(ToolEvent(name, arguments, as_text(result)))
        return result

    async def _call_async(self, name: str, tool: Callable[..., Any], /, **arguments: Any) -> Any:
        try:
            result = await tool(**arguments)
        except Exception as error:
            self._record(ToolEvent(name, arguments, str(error), is_error=True))
            raise
        self._record(ToolEvent(name, arguments, as_text(result)))
        return result

    def _record(self, event: ToolEvent) -> None:
        try:
            flag = self._flags.read(bool(event.is_error)) if self._flags else None
        except Exception as fault:  # raised here, TRL would show it to the model and go on
            self._fault = fault
        else:
            self._steps.append(Step(event, milestone=flag))
