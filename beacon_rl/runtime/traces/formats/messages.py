"""Conversations of OpenAI's or Anthropic's messages or of Responses items. We write these too."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import groupby, pairwise

from beacon_rl.progress import REPLY, Episode
from beacon_rl.runtime.message_content import as_arguments, as_text, is_typed, media_digest
from beacon_rl.runtime.traces.fields import EXPORT_ADVICE, MalformedRecord, Record, dig, listed
from beacon_rl.runtime.traces.formats.base import LogFormat, SessionFormat
from beacon_rl.runtime.traces.recorder import StepRecorder
from beacon_rl.runtime.traces.stated import is_written_by_us, stated_fields

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_TEXT_BLOCKS = ("text", "input_text", "output_text")
_OTHER_NAMES = (("input", "output"), ("items",), ("traj",), ("conversation",))
_OF_A_ROLLOUT = ("task", "task_id", "success", "reward")  # a chat with a person has none
_MESSAGE_KEYS = ("content", "data", "parts", "text")
_NAMED_CALLS = ("function_call", "custom_tool_call", "mcp_call")
_ARGUMENTS = ("arguments", "input", "action", "actions", "operation")
_RESULTS = ("output", "outputs", "result", "results", "tools")


def is_message(value: object) -> bool:
    if not isinstance(value, dict) or "parts" in value:
        return False
    return "role" in value or _is_known_item(value)


class MessageRuns(LogFormat):
    """A run in each record, under `messages`."""

    def claims(self, record: Record) -> bool:
        return "messages" in record

    def add(self, record: Record, source: str) -> Iterable[Episode]:
        ours, messages = is_written_by_us(record), record.get("messages")
        if not isinstance(messages, list):
            raise MalformedRecord("a run needs a list of `messages`")
        is_game = not ours and not record.keys().isdisjoint(_OF_A_ROLLOUT)
        recorder = record_conversation(record.objects_at("messages"), is_game)
        episode = self.run(record, recorder, source)
        if ours:
            prompt = dig(messages, 0, "content") if dig(messages, 0, "role") == "user" else None
            count = record.get("compactions")
            count = count if isinstance(count, int) else episode.compactions
            episode = replace(episode, compactions=count, prompt=as_text(prompt))
        yield episode


class OtherMessageRuns(MessageRuns):
    """A run under another name, such as a Responses request's `input` with its `output`."""

    def claims(self, record: Record) -> bool:
        return not is_message(record) and bool(_messages_elsewhere(record))

    def add(self, record: Record, source: str) -> Iterable[Episode]:
        return super().add(Record(record, messages=_messages_elsewhere(record) or None), source)


def _messages_elsewhere(record: Record) -> list[object]:
    for keys in _OTHER_NAMES:
        if found := [m for key in keys if is_message(dig(record, key, 0)) for m in record[key]]:
            return found
    return []


class MessageLines(SessionFormat):
    """One run, with a message in each record."""

    shows_every_call = False

    def claims(self, record: Record) -> bool:
        return is_message(record)

    def add(self, record: Record, source: str) -> Iterable[Episode]:
        record_message(self.recorder, record)
        return ()

    def finish(self) -> Iterable[Episode]:
        """Rollouts that branch from one prefix are whole runs, so no history is left out."""
        return [self.log.episode(self.recorder, self.session, str(self.log.path))]


def record_conversation(messages: list[Record], is_game: bool) -> StepRecorder:
    """With `is_game`, a conversation with no tool call has a step for each reply."""
    if is_game and all(map(_is_only_words, messages)):
        return _record_game(messages)
    recorder = StepRecorder()
    for number, message in enumerate(messages, 1):
        try:
            record_message(recorder, message)
        except MalformedRecord as error:
            raise MalformedRecord(f"message {number}: {error}") from None
    return recorder


def _is_only_words(message: Record) -> bool:
    if message.get("tool_calls") or message.get("function_call"):
        return False
    blocks = listed(message.get("content"))
    calls = any(str(dig(block, "type")).endswith("tool_use") for block in blocks)
    return not calls and (_role(message) in _ROLES or message.get("type") == "reasoning")


def _record_game(messages: list[Record]) -> StepRecorder:
    """A reply and the messages that answer it are a step, as in a text environment."""
    recorder, spoken = StepRecorder(), (m for m in messages if _role(m))
    sides = [(own, list(run)) for own, run in groupby(spoken, lambda m: _role(m) == "assistant")]
    for number, ((is_reply, said), (_, answers)) in enumerate(pairwise([*sides, (False, [])])):
        for message in said if is_reply or number == 0 else ():
            record_message(recorder, message)
        if is_reply and answers:
            recorder.call(None, "step", {"action": _move(_text_of(said))})
            recorder.result(None, _text_of(answers), stated=stated_fields(answers[-1]))
        elif is_reply:
            recorder.call(None, REPLY, {"text": _text_of(said)})
    return recorder


def _text_of(messages: list[Record]) -> str:
    return "\n".join(as_text(message.get("content")) for message in messages)


def _move(reply: str) -> str:
    """A reply without its reasoning: the tag that ends it, such as `<guess>8</guess>`, if any."""
    reply = reply.rpartition("</think>")[2].strip()
    tag = reply.rpartition("</")[2]
    return reply[max(reply.rfind(f"<{tag}"), 0) :] if tag.endswith(">") else reply


def _role(message: Record) -> object:
    role = message.get("role")
    return role.strip().lower() if isinstance(role, str) else role


def record_message(recorder: StepRecorder, message: Record) -> None:
    role, kind, content = _role(message), message.get("type"), message.get("content")
    time = message.time
    if message.get("compaction") is True or kind == "compaction":
        recorder.compaction()
    elif role in ("tool", "function"):
        failed = message.get("status") == "error" or message.get("is_error")
        recorder.result(message.get("tool_call_id"), content, failed, time, stated_fields(message))
    elif role == "assistant":
        _record_response(recorder, message, time)
    elif role == "user":
        text = record_blocks(recorder, content, time)
        if is_typed(text):
            recorder.heard(text)
        elif text:
            recorder.turn_ends()
    elif role in _ROLES:
        recorder.heard(content, person=False)
    elif role is None and isinstance(kind, str) and _is_item(message):
        record_item(recorder, message, time)
    else:
        cause = f"a message's `role` is {role!r:.40}, not one of {', '.join(_ROLES)}"
        raise MalformedRecord(f"{cause}. If this is a format that is not read, {EXPORT_ADVICE}")


def _is_item(message: Record) -> bool:
    """The Responses API keeps gaining kinds of item, but a message under other names is none."""
    return _is_known_item(message) or message.keys().isdisjoint(_MESSAGE_KEYS)


def _record_response(recorder: StepRecorder, message: Record, time: float | None) -> None:
    if isinstance(saved := message.get("tool_calls"), list):  # verifiers saves each as JSON text
        message["tool_calls"] = [as_arguments(c) if isinstance(c, str) else c for c in saved]
    calls = message.objects_at("tool_calls")
    if not calls and message.get("function_call"):
        calls = [message.object_at("function_call")]
    if calls:
        recorder.new_turn(time)
    else:  # blocks and items of one response may be logged one by one
        recorder.model_speaks(time=time)
    recorder.said(record_blocks(recorder, message.get("content"), time, calls=not calls))
    if usage := message.first_of("usage", "usage_metadata"):
        recorder.used(usage, message.get("id"))
    for call in calls:
        function = Record.of(call.get("function") or call.get("custom") or call, "`function`")
        arguments = function.first_of("arguments", "input", "args")
        recorder.call(call.get("id"), function.get("name"), arguments, time)


def record_blocks(
    recorder: StepRecorder,
    content: object,
    time: float | None,
    calls: bool = True,
    result_text: Callable[[object], str] = as_text,
) -> str:
    """Record Anthropic content blocks. Returns the text, unless it only escorts tool results."""
    if not isinstance(content, list):
        return as_text(content)
    texts, has_results = [], False
    for block in content:
        if isinstance(block, str):
            texts.append(block)
            continue
        block = Record.of(block, "a content block")
        kind = str(block.get("type"))
        if kind.endswith("tool_use") and calls:
            if has_results:  # the server ran a tool, and the model has seen its result
                recorder.new_turn(time)
            tool, arguments = block.get("name"), block.get("input")
            recorder.call(block.get("id"), tool, arguments, time, may_repeat=True)
        elif kind.endswith("tool_result"):
            has_results = True
            text, failed = result_text(block.get("content")), block.get("is_error")
            recorder.result(block.get("tool_use_id"), text, failed, time, stated_fields(block))
        elif kind == "compaction":
            recorder.compaction()
        elif kind in _TEXT_BLOCKS:
            texts.append(as_text(block.get("text")))
    return "" if has_results else "\n".join(texts)


def _is_known_item(value: Mapping[str, object]) -> bool:
    kind = str(value.get("type"))
    return kind.endswith(("_call", "_call_output")) or kind in ("reasoning", "mcp_list_tools")


def record_item(recorder: StepRecorder, item: Record, time: float | None) -> None:
    """Record a call or an output of the Responses API. Other items are not steps."""
    kind, call_id = str(item.get("type")), item.first_of("call_id", "id")
    if kind.endswith("_call"):
        recorder.model_speaks(time=time)
        tool = item.get("name") if kind in _NAMED_CALLS else kind[: -len("_call")]
        recorder.call(call_id, tool, _item_arguments(item), time)
        # A tool that the server runs holds its own result.
        if item.first_of("error", *_RESULTS) is not None:
            recorder.result(call_id, *_item_result(item), time)
        elif item.get("call_id") is None:
            recorder.turn_ends()
    elif kind.endswith("_output"):
        call_id = call_id if kind == "local_shell_call_output" else item.get("call_id")
        recorder.result(call_id, *_item_result(item), time, stated_fields(item))


def _item_arguments(item: Record) -> object:
    if (given := item.first_of(*_ARGUMENTS)) is None:
        return {key: item[key] for key in ("code", "queries", "revised_prompt") if key in item}
    if item["type"] == "shell_call" and isinstance(commands := dig(given, "commands"), list):
        return {"command": "\n".join(map(as_text, commands))}
    return given


def _item_result(item: Record) -> tuple[object, bool | None]:
    kind, output = item["type"], item.first_of(*_RESULTS)
    if item.get("error"):
        return item["error"], True
    if kind in ("computer_call_output", "image_generation_call"):
        return media_digest("image", output), None
    if kind == "shell_call_output" and isinstance(item.get("output"), list):
        return "\n".join(map(_shell_text, item.objects_at("output"))), None
    return output, True if item.get("status") == "failed" else None


def _shell_text(output: Record) -> str:
    status = dig(output, "outcome", "exit_code")
    ending = "Timed out" if dig(output, "outcome", "type") == "timeout" else f"Exit code: {status}"
    printed = as_text(output.get("stdout")), as_text(output.get("stderr"))
    return "\n".join(filter(None, [ending, *printed]))
