"""Gemini CLI's chats: one JSON document in earlier versions, and a record a line in later ones."""

from collections.abc import Iterable, Iterator

from beacon_rl.progress import Episode
from beacon_rl.runtime.message_content import gemini_result, is_typed
from beacon_rl.runtime.traces.fields import MalformedRecord, Record, as_tool_name, dig
from beacon_rl.runtime.traces.formats.base import LogFile, SessionFormat
from beacon_rl.runtime.traces.recorder import StepRecorder

# A batch of calls is stamped at one moment. Early versions add later batches to the same message.
_SECONDS_BETWEEN_BATCHES = 0.1


class GeminiCliLog(SessionFormat):
    """Rewinds and patches change what the model sees next, not what it did, and are passed over."""

    def __init__(self, log: LogFile) -> None:
        super().__init__(log)
        self._sessions: dict[str, dict[str, Record]] = {}  # their messages, by id

    def claims(self, record: Record) -> bool:
        return ("sessionId" in record and "projectHash" in record) or record.get("type") == "gemini"

    def add(self, record: Record, source: str) -> Iterable[Episode]:
        if "projectHash" in record:
            self.session = str(record.get("sessionId"))
        known = self._sessions.setdefault(self.session, {})
        if "id" in record and "type" in record:  # it replaces an earlier one with its id
            known[str(record["id"])] = _checked(record)
        for message in record.objects_at("messages") or record.objects_at("$set", "messages"):
            known.setdefault(str(message.get("id", len(known))), _checked(message))
        return ()

    def finish(self) -> Iterator[Episode]:
        for session, messages in self._sessions.items():
            yield from self.log.session(_recorded(messages.values()), session)


def _checked(message: Record) -> Record:
    """Find faults while the line is known, so that they cost only that line."""
    if not isinstance(message.get("type"), str):
        raise MalformedRecord("a message has no `type`")
    for call in message.objects_at("toolCalls"):
        as_tool_name(call.get("name"))
    return message


def _recorded(messages: Iterable[Record]) -> StepRecorder:
    recorder, copied = StepRecorder(), False
    for message in messages:
        content = message.get("content")
        parts = content if isinstance(content, list) else [content]
        text = gemini_result([p for p in parts if isinstance(p, str) or dig(p, "text")])[0]
        if message["type"] == "gemini":
            copied = copied and not (message.get("tokens") or message.get("toolCalls"))
            if not copied:
                _record_response(recorder, message, text)
        elif message["type"] == "user" and "<state_snapshot>" in text:
            copied = True  # the history that was kept follows, under new ids
            recorder.compaction()
        elif message["type"] == "user" and not copied:
            escort = any(dig(part, "functionResponse") for part in parts)
            if is_typed(text) and not escort and not text.startswith("/"):
                recorder.heard(text, person=text != "Please continue.")
    return recorder


def _record_response(recorder: StepRecorder, message: Record, text: str) -> None:
    recorder.new_turn(message.time)
    recorder.said(text)
    recorder.used(message.get("tokens"))
    last = None
    for call in message.objects_at("toolCalls"):
        time = call.time
        if time and last and time - last > _SECONDS_BETWEEN_BATCHES:
            recorder.new_turn(time)
        last = time
        recorder.call(call.get("id"), call["name"], call.get("args"), time)
        if (parts := call.get("result")) is not None:
            result, failed = gemini_result(_own_parts(parts, call.get("id")))
            recorder.result(call.get("id"), result, call.get("status") == "error" or failed)


def _own_parts(parts: object, call_id: object) -> object:
    """Some versions give each call of a batch the results of them all."""
    if not isinstance(parts, list) or sum(bool(dig(p, "functionResponse")) for p in parts) < 2:
        return parts
    return [part for part in parts if dig(part, "functionResponse", "id") == call_id] or parts
