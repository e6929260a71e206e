"""Builds an episode from the calls and results that a log holds."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from beacon_rl.progress import Episode, Step, ToolEvent


class StepRecorder:
    """Pairs calls with their results, which may come late and in any order."""

    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._waiting: dict[str, deque[int]] = {}  # call id -> steps; real logs reuse ids
        self._unanswered: deque[int] = deque()
        self._compactions = 0
        self._after_compaction = self._after_user_turn = False

    def new_turn(self) -> None:
        """The model spoke again: a result with no id, or a reused one, belongs to later calls."""
        self._unanswered.clear()

    def call(
        self, call_id: object, tool: str, arguments: Mapping[str, Any], time: float | None = None
    ) -> None:
        index = len(self._steps)
        event = ToolEvent(tool, arguments)
        self._steps.append(
            Step(
                event,
                answered=False,
                after_compaction=self._after_compaction,
                after_user_turn=self._after_user_turn,
                time=time,
            )
        )
        self._after_compaction = self._after_user_turn = False
        self._unanswered.append(index)
        if call_id is not None:
            waiting = self._waiting.setdefault(str(call_id), deque())
            if waiting and waiting[-1] < self._unanswered[0]:
                waiting.clear()
            waiting.append(index)

    def result(
        self,
        call_id: object,
        text: str,
        is_error: bool | None = None,
        time: float | None = None,
        stated: Mapping[str, Any] | None = None,
    ) -> None:
        """Answer the call with this id or, given None, this turn's oldest open call.

        A result whose call is not in the log, as in a trimmed history, is dropped.
        """
        waiting = self._unanswered if call_id is None else self._waiting.get(str(call_id))
        while waiting:
            index = waiting.popleft()
            step = self._steps[index]
            if not step.answered:
                event = replace(step.event, result=text, is_error=is_error)
                time = step.time if time is None else time
                changes = {"event": event, "answered": True, "time": time, **(stated or {})}
                self._steps[index] = replace(step, **changes)
                return

    def compaction(self) -> None:
        self._compactions += not self._after_compaction  # formats may mark one compaction twice
        self._after_compaction = True

    def user_turn(self) -> None:
        self._after_user_turn = bool(self._steps)

    def episode(self, name: str, source: str) -> Episode:
        return Episode(name, name, None, tuple(self._steps), self._compactions, source=source)
