"""Conversations in OpenAI's formats (chat and Responses items) and in Anthropic's."""

import re

from beacon_rl.runtime.message_content import as_arguments, as_text
from beacon_rl.runtime.traces.fields import (
    Malformed,
    Record,
    as_flag,
    as_object,
    as_objects,
    as_time,
    as_tool_name,
)
from beacon_rl.runtime.traces.recorder import StepRecorder
from beacon_rl.runtime.traces.stated import stated_fields

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_CALL_ITEMS = ("function_call", "custom_tool_call")
_RESULT_ITEMS = ("function_call_output", "custom_tool_call_output")


def is_message(value: object) -> bool:
    return isinstance(value, dict) and (
        "role" in value or value.get("type") in (*_CALL_ITEMS, *_RESULT_ITEMS)
    )


class Conversation:
    """Feeds messages to a recorder, one at a time."""

    def __init__(self, recorder: StepRecorder) -> None:
        self._recorder = recorder
        self._user_texts: set[str] = set()

    def add(self, message: Record) -> None:
        recorder, role, kind = self._recorder, message.get("role"), message.get("type")
        time = as_time(message.get("timestamp"))
        if message.get("compaction") is True or kind == "compaction":
            recorder.compaction()
        elif kind in _CALL_ITEMS:
            self._call(message.get("call_id"), message, time)
        elif kind in _RESULT_ITEMS:
            recorder.result(message.get("call_id"), as_text(message.get("output")), time=time)
        elif role in ("tool", "function"):
            failed = True if message.get("status") == "error" else as_flag(message.get("is_error"))
            text = as_text(message.get("content"))
            recorder.result(message.get("tool_call_id"), text, failed, time, stated_fields(message))
        elif role == "assistant":
            recorder.new_turn()
            calls = as_objects(message.get("tool_calls"), "`tool_calls`")
            record_blocks(recorder, message.get("content"), time, calls=not calls)
            for call in calls:
                function = call.get("function") or call.get("custom") or call
                self._call(call.get("id"), as_object(function, "`function`"), time)
            if not calls and message.get("function_call"):
                self._call(None, as_object(message["function_call"], "`function_call`"), time)
        elif role == "user":
            # A harness's "Continue, 7 turns left" is not a person with something new to say.
            text = re.sub(r"\d+", "0", record_blocks(recorder, message.get("content"), time))
            if text and text not in self._user_texts:
                self._user_texts.add(text)
                recorder.user_turn()
        elif role not in _ROLES and kind != "reasoning" and not str(kind).endswith("_call"):
            raise Malformed(f"a message's `role` is {role!r:.40}, not one of {', '.join(_ROLES)}")

    def _call(self, call_id: object, function: Record, time: float | None) -> None:
        arguments = function.get("arguments", function.get("input", function.get("args")))
        tool = as_tool_name(function.get("name"))
        self._recorder.call(call_id, tool, as_arguments(arguments), time)


def record_blocks(
    recorder: StepRecorder, content: object, time: float | None, calls: bool = True
) -> str:
    """Record Anthropic content blocks. Returns the text, unless it only escorts tool results."""
    if not isinstance(content, list):
        return as_text(content)
    texts, has_results = [], False
    for block in content:
        if isinstance(block, str):
            texts.append(block)
            continue
        kind = str(as_object(block, "a content block").get("type"))
        if kind.endswith("tool_use"):
            if calls:
                tool = as_tool_name(block.get("name"))
                recorder.call(block.get("id"), tool, as_arguments(block.get("input")), time)
        elif kind.endswith("tool_result"):
            has_results = True
            text, failed = as_text(block.get("content")), as_flag(block.get("is_error"))
            recorder.result(block.get("tool_use_id"), text, failed, time)
        elif kind == "compaction":
            recorder.compaction()
        elif kind in ("text", "input_text"):
            texts.append(as_text(block.get("text")))
    return "" if has_results else "\n".join(texts)


def record_messages(recorder: StepRecorder, messages: object) -> None:
    conversation = Conversation(recorder)
    for number, message in enumerate(as_objects(messages, "`messages`"), 1):
        try:
            conversation.add(message)
        except Malformed as error:
            raise Malformed(f"message {number}: {error}") from None
