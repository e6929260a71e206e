"""What the middleware and the graph node share.

The controller lives in the graph's state, and is rebuilt on each visit. So one guard serves many
threads at once, checkpoints hold it, and a node that runs again after an interrupt counts nothing
twice.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolCall, ToolMessage
from langgraph.config import get_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.types import interrupt
from typing_extensions import TypedDict

from beacon_rl.errors import InputError
from beacon_rl.notices import answer_in
from beacon_rl.runtime import (
    Controller,
    Ending,
    Level,
    Profile,
    Settings,
    ToolEvent,
    ToolSpec,
    Verdict,
)
from beacon_rl.runtime.message_content import as_text

State = Mapping[str, Any]
Update = dict[str, Any]

SPEAKER = "beacon_rl"  # the name on the messages that we add
_CLOSING_STEPS = 4  # supersteps kept for the nodes between a stop and the graph's end


class Stall(TypedDict):
    """The latest verdict, in plain values that any checkpointer can store."""

    level: str
    ending: str | None
    cause: str | None
    reason: str
    message: str
    steps: int
    milestones: list[str]
    answers: list[int]  # the steps after which the model answered a warning


class GuardOptions(TypedDict, total=False):
    """Those of `Controller`, and whether an `ask` may interrupt."""

    tools: Mapping[str, ToolSpec]
    milestones: Mapping[str, Callable[[ToolEvent], bool]]
    checks: Mapping[str, Callable[[str], bool]]
    profile: Profile | str | Path | None
    clock: Callable[[], float]
    interrupts: bool


class GraphGuard:
    def __init__(self, settings: Settings | None, options: GuardOptions) -> None:
        self.settings = settings or Settings()
        self._options: dict[str, Any] = dict(options)
        self._interrupts: bool = self._options.pop("interrupts", True)
        if isinstance(profile := options.get("profile"), str | Path):
            self._options["profile"] = Profile.load(profile)
        Controller(self.settings, **self._options)  # refuse a misspelt option now

    def visit(self, state: State) -> "Visit":
        if "remaining_steps" not in state:  # LangGraph would silently drop our updates
            raise InputError("the graph's state must be a TypedDict that inherits from StallState")
        checkpointer = get_config().get("configurable", {}).get(CONFIG_KEY_CHECKPOINTER)
        controller = Controller(
            self.settings, history=lambda: _events(state.get("messages") or []), **self._options
        )
        return Visit(controller, state, resumable=self._interrupts and bool(checkpointer))


class Visit:
    """One run of one of our nodes."""

    def __init__(self, controller: Controller, state: State, resumable: bool) -> None:
        self.controller, self.resumable = controller, resumable
        self.messages: list[AnyMessage] = []  # to add to the conversation
        self._state = state
        self._notes: dict[str, Any] = dict(state.get("stall_state") or {})
        self._said: list[str] = []
        if self._notes:
            controller.restore(self._notes["controller"])

    def start(self) -> Update:
        """A new request: the ladder resets, and earlier messages are not judged."""
        self.controller.new_prompt()
        history = self._state.get("messages") or []
        judged = [result.id for result in last_turn(history)[1]]
        todos = self._notes.get("todos")
        self._notes = {"judged": judged, "summary": _summary_id(history), "todos": todos}
        return self.update(None)

    def judge_results(self) -> list[Verdict]:
        """Observe the results of the model's latest turn, in the order of its calls."""
        history = self._state["messages"]
        reply, results = last_turn(history)
        judged = self._notes.get("judged", [])
        new = {result.tool_call_id: result for result in results if result.id not in judged}
        self._notes["judged"] = [result.id for result in results]
        verdicts: list[Verdict] = []
        said = str(reply.text) if reply else ""
        for call in reply.tool_calls if reply else []:
            if result := new.get(call["id"] or ""):
                event = _event(call, result)
                verdict = self.controller.observe(event, same_turn=bool(verdicts), thought=said)
                verdicts.append(verdict)
                # A summary removes the call that wrote them, and the controller stores no text.
                self._notes["todos"] = call["args"].get("todos", self._notes.get("todos"))
        if (summary := _summary_id(history)) not in (None, self._notes.get("summary")):
            self._notes["summary"] = summary
            self.controller.memory.follow_todos(self._notes.get("todos"))
            memory = self.controller.compacted()
            if memory and not self.controller.settings.observe_only:
                self._said.append(f"Working memory from before the summary:\n{memory}")
        return verdicts

    def decide(self, verdicts: Sequence[Verdict], shortest_round: int) -> Verdict:
        """One verdict for a round: its highest, unless a later call made progress."""
        verdict = self.controller.spend(0)  # limits, and an earlier stop
        if verdict.level is not Level.STOP:
            for later in verdicts:
                eased = later.would < verdict.would and (later.fresh or later.milestones)
                if eased or later.would > verdict.would:
                    verdict = later
        if verdict.level is not Level.STOP and self._out_of_steps(shortest_round):
            return self.controller.stop(Ending.LIMIT, "LangGraph's recursion limit is near")
        return verdict

    def act(self, verdict: Verdict) -> Verdict | None:
        """Pass on a notice, or put an `ask` to a person. None means that they said to go on."""
        if verdict.level is not Level.ASK:
            if verdict.escalated and not verdict.halts:
                self._said.append(verdict.message)
            return verdict
        if not self.resumable:
            return self.give_up(verdict)
        answer = interrupt(self.describe(verdict))
        if answer is False or str(answer).strip().lower() == "stop":
            return self.give_up(verdict)
        self.controller.resume()
        advice = "The user says to go on." if answer is True else f"The user says: {answer}"
        self._said += [verdict.message, advice]
        return None

    def give_up(self, verdict: Verdict) -> Verdict:
        return self.controller.stop(verdict.ending or Ending.STALLED, verdict.reason)

    def describe(self, verdict: Verdict | None) -> Stall:
        controller = self.controller
        return Stall(
            level=str(verdict.would if verdict else Level.CONTINUE),
            ending=str(verdict.ending) if verdict and verdict.ending else None,
            cause=str(verdict.cause) if verdict and verdict.cause else None,
            reason=verdict.reason if verdict else "",
            message=verdict.message if verdict and verdict.halts else "\n\n".join(self._said),
            steps=controller.steps,
            milestones=controller.milestones,
            answers=controller.answers,
        )

    def update(self, verdict: Verdict | None) -> Update:
        """The state update. `stall["level"]` is what observe-only mode would have done."""
        stopped = verdict is not None and verdict.level is Level.STOP
        notes = self._notes | {"controller": self.controller.state(), "stopped": stopped}
        return {"stall_state": notes, "stall": self.describe(verdict)}

    def conversation(self, verdict: Verdict | None) -> list[AnyMessage]:
        """The messages to add. Some providers refuse a system message in mid-conversation."""
        if verdict and verdict.level is Level.STOP:
            return [*self.messages, AIMessage(verdict.message, name=SPEAKER)]
        said = [HumanMessage("\n\n".join(self._said), name=SPEAKER)] if self._said else []
        return [*self.messages, *said]

    def _out_of_steps(self, shortest_round: int) -> bool:
        """Whether another round might not fit. Its length in supersteps is measured as we go."""
        remaining: int = self._state["remaining_steps"]
        if "remaining" in self._notes:
            latest = self._notes["remaining"] - remaining
            length = self._notes["round"] = max(self._notes.get("round", 0), latest)
        else:
            length = get_config().get("recursion_limit", remaining) - remaining  # used so far
        self._notes["remaining"] = remaining
        return bool(remaining < max(length, shortest_round) + _CLOSING_STEPS)


def last_turn(history: Sequence[AnyMessage]) -> tuple[AIMessage | None, list[ToolMessage]]:
    """The model's latest message, and the tool results after it."""
    results: list[ToolMessage] = []
    for message in reversed(history):
        if isinstance(message, AIMessage):
            return message, results
        if isinstance(message, ToolMessage):
            results.append(message)
    return None, []


def _event(call: ToolCall, result: ToolMessage) -> ToolEvent:
    failed = True if result.status == "error" else None
    return ToolEvent(call["name"], call["args"], as_text(result.content), failed)


def _events(history: Sequence[AnyMessage]) -> Iterator[ToolEvent]:
    calls: dict[str | None, ToolCall] = {}
    for message in history:
        if isinstance(message, AIMessage):
            calls = {call["id"]: call for call in message.tool_calls}
            if answer_in(message.text):
                yield ToolEvent.reply(message.text)
        elif isinstance(message, ToolMessage) and message.tool_call_id in calls:
            yield _event(calls[message.tool_call_id], message)


def _summary_id(history: Sequence[AnyMessage]) -> str | None:
    """`SummarizationMiddleware` puts a marked summary in place of the oldest messages."""
    marked = (m for m in history[:2] if m.additional_kwargs.get("lc_source") == "summarization")
    return next((message.id for message in marked), None)
