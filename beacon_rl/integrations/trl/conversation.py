"""The steps and milestones of one conversation, recorded while TRL calls its tools."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from beacon_envs.checks import MilestoneAttributes, Verifiers
from beacon_rl.progress import Progress, Step, ToolEvent, ToolSpec, Tracker
from beacon_rl.progress.calls import as_text

Tools = Mapping[str, Callable[..., Any]]


class WatchedConversation:
    """Records each call as it ends. TRL's messages would not do: they hold Python's `repr` of a
    result, do not mark errors, and are dropped at the length limit.

    Attributes:
        steps: One for each call of the turns that have ended.
        progress: What each of them achieved.
        reached: For each of the user's milestones, whether it has been reached.
        cut: The conversation has stalled, and gets no more replies.
    """

    def __init__(
        self,
        verifiers: Verifiers,
        attributes: MilestoneAttributes | None,
        specs: Mapping[str, ToolSpec] | None,
    ) -> None:
        self.steps: list[Step] = []
        self.progress: list[Progress] = []
        self.reached = dict.fromkeys(attributes.names if attributes else verifiers, False)
        self.cut = False
        self._verifiers, self._attributes = verifiers, attributes
        noting = {name: partial(self._verify, name) for name in verifiers}
        self._tracker = Tracker(milestones=noting, tools=specs)
        self._calls: list[Step] = []  # of the present turn
        self._fault: Exception | None = None

    @property
    def turns(self) -> int:
        return sum(not step.same_turn for step in self.steps)

    @property
    def milestones(self) -> int:
        return sum(len(step.milestones) for step in self.progress)

    def watch(self, tools: Tools) -> Tools:
        return {name: partial(self._call, name, tool) for name, tool in tools.items()}

    def watch_async(self, tools: Tools) -> Tools:
        return {name: partial(self._call_async, name, tool) for name, tool in tools.items()}

    def end_turn(self, results: Sequence[Mapping[str, Any]]) -> Progress:
        """Judge the turn that these tool messages answer, and return what it achieved in all."""
        if self._fault is not None:
            raise self._fault
        calls, self._calls = self._calls, []
        ran = Counter(step.event.tool for step in calls)
        for message in results:
            ran[message["name"]] -= 1
            if ran[message["name"]] < 0:  # TRL refused it: there is no such tool
                calls.append(Step(ToolEvent(message["name"], {}, message["content"], True)))
        calls = calls or [Step(ToolEvent.reply(""), answered=False)]
        calls[1:] = [replace(call, same_turn=True) for call in calls[1:]]
        judged = [self._tracker.observe(call) for call in calls]
        self.steps += calls
        self.progress += judged
        milestones = tuple(name for each in judged for name in each.milestones)
        return Progress(any(each.fresh for each in judged), milestones)

    def _verify(self, name: str, event: ToolEvent) -> bool | str | None:
        answer = self._verifiers[name](event)
        self.reached[name] |= bool(answer)
        return answer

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
            names = self._attributes.read(bool(event.is_error)) if self._attributes else None
        except Exception as fault:  # raised here, TRL would show it to the model and go on
            self._fault = fault
        else:
            self.reached.update(dict.fromkeys(names or (), True))
            self._calls.append(Step(event, milestone=names))
