"""Builds an episode from what a log says happened, whatever its format."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any

from beacon_rl.progress import Episode, Step, ToolEvent, is_notice, without_notices
from beacon_rl.runtime.message_content import as_arguments, as_text
from beacon_rl.runtime.traces.fields import as_flag, as_tool_name
from beacon_rl.runtime.traces.usage import Usage, read_usage

_RANDOM_ID = 20  # characters
_NUDGES_IN_A_ROW = 3  # a person may well say "yes" twice
# Agents that call tools through their prose, such as Cline, get results back as the user's words.
_RESULT_AS_TEXT = re.compile(r"\s*+(?:\[.{1,300}\] Result:|Observation\b|<tool_res)", re.I)


@dataclass(slots=True)
class _Call:
    tool: str
    arguments: Mapping[str, Any]
    time: float | None
    turn: int
    after_compaction: bool
    after_user_turn: bool
    maybe_a_copy: bool
    id: str = ""
    answer: ToolEvent | None = None
    early: ToolEvent | None = None
    stated: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class _Turn:
    """One response of the model, and what was said to it before the next."""

    id: object = None
    time: float | None = None
    texts: list[str] = field(default_factory=list)
    calls: list[_Call] = field(default_factory=list)
    usage: dict[object, Usage] = field(default_factory=dict)
    heard: list[str] = field(default_factory=list)  # with numbers masked
    person_spoke: bool = False
    compacted: bool = False
    over: bool = False  # something came back, so whatever the model says next is a new turn


class StepRecorder:
    """Groups calls into turns, and pairs them with results, which may come in any order.

    It takes names, arguments, content and usage as they stand in the log.
    """

    def __init__(self) -> None:
        self._turns = [_Turn(over=True)]  # the first stands for what precedes the model's
        self._waiting: dict[str, deque[_Call]] = {}  # by id, which real logs reuse
        self._latest: dict[str, _Call] = {}
        self._early: dict[str, tuple[str, bool | None]] = {}  # results logged before their call
        self._open: deque[_Call] = deque()  # this turn's calls, for results with no id
        self._heard: Counter[str] = Counter()
        self._prompt = ""
        self._compactions = 0
        self._just_compacted = False
        self.lost_a_reward = False  # a step's, which was NaN

    def new_turn(self, time: float | None = None) -> None:
        """The model responds again."""
        self._turns.append(_Turn(time=time))
        self._open.clear()

    def model_speaks(self, response_id: object = None, time: float | None = None) -> None:
        """For logs that spread a response over records: start a turn, unless one is under way."""
        turn = self._turns[-1]
        if turn.over and (response_id is None or response_id != turn.id):
            self.new_turn(time)
        self._turns[-1].id = response_id

    def turn_ends(self) -> None:
        """Something reached the model that is no step and no person's word."""
        self._turns[-1].over = True

    def said(self, content: object) -> None:
        if text := as_text(content):
            self._turns[-1].texts.append(text)

    def used(self, usage: object, response_id: object = None) -> None:
        """Count tokens for this turn. Counts with one `response_id` are updates of each other."""
        counts, latest = self._turns[-1].usage, read_usage(usage)
        key = len(counts) if response_id is None else str(response_id)
        counts[key] = max(latest, counts.get(key, latest))

    def call(
        self,
        call_id: object,
        tool: object,
        arguments: object,
        time: float | None = None,
        may_repeat: bool = False,
    ) -> None:
        """Record a call. With `may_repeat`, a second record of it needs a result of its own."""
        tool, arguments = as_tool_name(tool), as_arguments(arguments)
        turn, number, key = self._turns[-1], len(self._turns), str(call_id)
        earlier = self._latest.get(key) if may_repeat else None
        if earlier and (earlier.tool, earlier.arguments) != (tool, arguments):
            earlier = None
        if earlier and earlier.answer is None:
            return
        marks = turn.compacted, turn.person_spoke
        turn.compacted = turn.person_spoke = self._just_compacted = False
        call = _Call(tool, arguments, time, number, *marks, maybe_a_copy=earlier is not None)
        turn.calls.append(call)
        self._open.append(call)
        if call_id is not None:
            self._latest[key], call.id = call, key
            if early := self._early.pop(key, None):  # it stands unless a result follows
                call.early, turn.over = ToolEvent(tool, arguments, *early), True
            waiting = self._waiting.setdefault(key, deque())
            if waiting and waiting[-1].turn != number:  # their results were lost
                waiting.clear()
            waiting.append(call)

    def result(
        self,
        call_id: object,
        content: object,
        is_error: object = None,
        time: float | None = None,
        stated: Mapping[str, Any] | None = None,
    ) -> None:
        """Answer the call with this id or, given None, this turn's oldest open call.

        A result whose call is not in the log, as in a trimmed history, answers nothing.
        """
        self._turns[-1].over = True
        text, is_error = as_text(content), as_flag(is_error)
        waiting = self._open if call_id is None else self._waiting.get(str(call_id))
        if waiting is None:
            self._early[str(call_id)] = text, is_error
        while waiting:
            call = waiting.popleft()
            if call.answer is None:
                call.time, call.stated = call.time if time is None else time, dict(stated or {})
                self.lost_a_reward |= call.stated.get("reward", 0) is None
                observation = call.stated.pop("observation", None)
                call.answer = ToolEvent(call.tool, call.arguments, text, is_error, observation)
                return

    def heard(self, content: object, person: bool | None = None) -> None:
        """A message to the model that is no tool's result.

        Where the log does not say whether a `person` wrote it, only new words are taken for one:
        a harness's "Continue, 7 turns left" has nothing new to say.
        """
        turn, text = self._turns[-1], as_text(content)
        turn.over = turn.over or bool(text)
        if is_notice(text) or not (text := without_notices(text).strip()):
            return
        if person is not False and len(self._turns) == 1:
            self._prompt = self._prompt or text
        words = re.sub(r"\d+", "0", text)
        turn.person_spoke |= words not in self._heard if person is None else person
        self._heard[words] += 1
        if not _RESULT_AS_TEXT.match(text) and any(map(str.isalpha, words)):
            turn.heard.append(words)

    def person_spoke(self) -> None:
        self._turns[-1].person_spoke = True

    def compaction(self) -> None:
        self._compactions += not self._just_compacted  # formats may mark one compaction twice
        self._just_compacted = self._turns[-1].compacted = self._turns[-1].over = True

    def episode(self, name: str, source: str) -> Episode:
        steps = tuple(step for _, step in self._steps)
        return Episode(name, name, None, steps, self._compactions, source, self._prompt)

    def call_keys(self) -> list[int]:
        """For each step, a key that only a copy of its call has, or 0 if nothing tells."""
        keys = []
        for call, _ in self._steps:
            random = len(call.id) >= _RANDOM_ID  # some hosts number their calls instead
            key = hash((call.id, repr(call.answer), random or call.time))
            keys.append(key if random or call.time else 0)
        return keys

    @cached_property
    def _steps(self) -> list[tuple[_Call, Step]]:
        """Once all is recorded. A turn's tokens go to its first step or, with none, to the next."""
        steps: list[tuple[_Call, Step]] = []
        counted = any(usage.tokens for turn in self._turns for usage in turn.usage.values())
        owed: list[Usage] = []
        compacted = person = woken = False
        for turn, nudged in self._turns_and_nudges():
            owed += turn.usage.values()
            thought, same_turn = "\n".join(turn.texts), False
            calls = turn.calls
            if nudged:
                reply = ToolEvent.reply(thought)
                calls = [_Call(reply.tool, {}, turn.time, 0, False, False, False, "", reply)]
            for call in calls:
                compacted |= call.after_compaction
                person |= call.after_user_turn
                answer = call.answer or call.early
                if call.maybe_a_copy and answer is None:
                    continue
                fields = {
                    "answered": answer is not None,
                    "thought": thought,
                    "same_turn": same_turn,
                    "after_compaction": compacted,
                    "after_user_turn": person and bool(steps),
                    "after_wake_up": woken and bool(steps) and not person and not nudged,
                    "time": call.time,
                    **(Usage(*map(sum, zip(*owed, strict=True)))._asdict() if counted else {}),
                    **call.stated,
                }
                steps.append((call, Step(answer or ToolEvent(call.tool, call.arguments), **fields)))
                owed, same_turn = [], True
                compacted = person = woken = False
            compacted |= turn.compacted
            person |= turn.person_spoke and not nudged
            woken |= bool(turn.heard) and not calls
        return steps

    def _turns_and_nudges(self) -> Iterator[tuple[_Turn, bool]]:
        """Each turn, and whether it is one of a run of replies that a harness told to go on."""

        def is_nudged(turn: _Turn) -> bool:
            answered = not turn.calls and bool(turn.heard)
            return answered and all(self._heard[words] > 1 for words in turn.heard)

        yield self._turns[0], False
        for nudged, group in groupby(self._turns[1:], is_nudged):
            turns = list(group)
            yield from ((turn, nudged and len(turns) >= _NUDGES_IN_A_ROW) for turn in turns)
