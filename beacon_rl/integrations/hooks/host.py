"""What the hook needs to know about a coding agent. Each host has one subclass."""

from __future__ import annotations

import os
import re
from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any, ClassVar, Literal, TypeAlias

    Kind = Literal["before", "after", "batch", "prompt", "compacting", "compacted", "end"]

Json = dict[str, "Any"]
Records: TypeAlias = "Iterable[tuple[int, Json]]"  # of a transcript, each with its line's offset

HOSTS = ("claude-code", "codex", "gemini")


def load_host(name: str) -> Host:
    host: Host = import_module(f"{__package__}.{name.replace('-', '_')}").HOST
    return host


class ReportedCall:
    """A tool call. `key` recognises it when the host reports it a second time."""

    def __init__(
        self,
        key: str,
        tool: str,
        arguments: object,
        result: object = None,
        is_error: bool | None = None,
    ) -> None:
        self.key, self.tool, self.arguments = key, tool, arguments
        self.result, self.is_error = result, is_error
        self.exit_code: int | None = None


class ModelTurn:
    """One reply of the model, named by the offset at which it starts in the transcript."""

    def __init__(self, start: int) -> None:
        self.start = start
        self.tokens = 0
        self.text = ""  # what the model wrote beside its calls
        self.calls: dict[str, ReportedCall] = {}  # by id
        self.after_compaction = False


class HookAnswer:
    """What the hook has to say, before it is put in a host's words."""

    def __init__(self) -> None:
        self.to_model: list[str] = []
        self.to_user: list[str] = []
        self.denial = ""  # the reason for blocking the call
        self.question = ""  # the reason for asking the user to approve the call
        self.stop = ""  # the reason for ending the turn
        self.error = ""  # for standard error


class Host:
    name: str
    project_settings: tuple[str, ...]  # `install` edits the first
    home: tuple[str, str]  # the variable that names its folder, and the folder in its absence
    user_settings: str  # a file in that folder
    logs: str  # a glob there for the transcripts of main agents
    timeout = 20
    after_install: str
    events: ClassVar[dict[str, Kind]]
    matchers: ClassVar[dict[str, str]] = {}
    question_tool: str
    ways_to_finish: tuple[str, ...] = ()  # like the question tool, these are never blocked
    logged_names: ClassVar[dict[str, str]] = {}  # of tools that its events name otherwise
    reports_every_call = False  # otherwise the transcript supplies those that it rejects
    logs_late = False  # a call's event can come before its turn's usage is in the transcript
    judges_before_calls = False  # it needs to, and the answer to that event reaches the model

    def transcript(self, payload: Json) -> str:
        """The path of the transcript of the agent that caused this event."""
        return str(payload.get("transcript_path") or "")

    def origin(self, record: Json, path: str) -> tuple[object, object]:
        """The session and the working folder that a record of a transcript names, if it does."""
        return record.get("sessionId"), record.get("cwd")

    def turns(self, records: Records) -> list[ModelTurn]:
        """The model's turns in a stretch of the transcript."""
        raise NotImplementedError

    def calls(self, payload: Json, turn: ModelTurn | None) -> list[ReportedCall]:
        """The finished calls that an event reports. `turn` is the transcript's latest."""
        raise NotImplementedError

    def text(self, call: ReportedCall) -> str:
        """A result as `scan` reads it from the transcript."""
        raise NotImplementedError

    def is_in_turn(self, payload: Json, turn: ModelTurn) -> bool:
        """Whether the call that this event is about is one of the turn's."""
        return payload.get("tool_use_id") in turn.calls

    def is_from_person(self, payload: Json) -> bool:
        """Whether a person sent this prompt. A subagent's comes from its parent."""
        from beacon_rl.runtime.message_content import is_typed

        prompt = str(payload.get("prompt") or "")  # a picture alone has no text
        return not payload.get("agent_id") and (not prompt or is_typed(prompt))

    def is_wake_up(self, payload: Json) -> bool:
        """Whether a schedule sent this prompt, after the agent had ended its turn."""
        return False

    def is_answered(self, question: ReportedCall) -> bool:
        """Whether a person answered a call of the question tool."""
        return bool(re.search(r'"answers": ?\{\s*"', str(question.result)))

    def can_ask_approval(self, payload: Json) -> bool:
        """Codex runs a call that a hook asks about, and a headless Gemini CLI quits."""
        return False

    def stops_silently(self) -> bool:
        """Whether nobody would see the reason for ending the turn."""
        return False

    def render(self, event: str, answer: HookAnswer) -> Json:
        """The answer as JSON. It never allows a call, which would skip a permission prompt."""
        output: Json = {}
        specific: Json = {}
        if answer.to_user:
            output["systemMessage"] = "\n".join(answer.to_user)
        if answer.stop:
            output |= {"continue": False, "stopReason": answer.stop}
        if answer.denial:
            specific |= {"permissionDecision": "deny", "permissionDecisionReason": answer.denial}
        elif answer.question:
            specific |= {"permissionDecision": "ask", "permissionDecisionReason": answer.question}
        if answer.to_model:
            specific["additionalContext"] = "\n\n".join(answer.to_model)
        if specific:
            output["hookSpecificOutput"] = {"hookEventName": event, **specific}
        return output

    def home_folder(self) -> str:
        return os.environ.get(self.home[0]) or os.path.expanduser(self.home[1])  # noqa: PTH111
