"""OpenHands' events: actions and observations up to version 0.x, and those of its SDK since."""

import re
from collections.abc import Iterable
from pathlib import Path

from beacon_rl.progress import Episode
from beacon_rl.runtime.message_content import as_arguments, as_text
from beacon_rl.runtime.traces.fields import MalformedRecord, Record, as_flag, dig, within
from beacon_rl.runtime.traces.formats.base import LogFile, SessionFormat
from beacon_rl.runtime.traces.recorder import StepRecorder

CACHE_FOLDER = "event_cache"  # it holds the events a second time, in pages

_LISTS = ("history", "trajectory", "events", "items")
_NOT_CALLS = ("system", "recall", "null", "change_agent_state", "condensation_request")
_EVENT_FILE = re.compile(r"(?:event-)?\d+(?:-[\da-fA-F-]+)?\.json")


def is_event(value: object) -> bool:
    if not isinstance(value, dict) or "source" not in value:
        return False
    return "id" in value and any(
        isinstance(value.get(key), str) for key in ("action", "observation", "kind")
    )


def conversation_of(path: Path) -> Path | None:
    """The folder of the conversation, for a file that holds one of its events or its state."""
    if _EVENT_FILE.fullmatch(path.name) and path.absolute().parent.name == "events":
        return path.parent.parent
    alone = path.name.startswith("event-") and _EVENT_FILE.fullmatch(path.name)
    return path.parent if alone or path.name == "base_state.json" else None


def _events(record: Record) -> list[object] | None:
    """The events of a record that holds a whole run. The oldest hold them in pairs."""
    for key in _LISTS:
        if is_event(dig(record, key, 0)):
            return list(record[key])
        if is_event(dig(record, key, 0, 0)):
            return [e for pair in record[key] for e in (dig(pair, 0), dig(pair, 1))]
    return None


class OpenHandsLog(SessionFormat):
    """A run in a record, an event in a record, or an event in each file of a folder."""

    shows_every_call = False

    def __init__(self, log: LogFile) -> None:
        super().__init__(log)
        self._usage: dict[str, Record] = {}  # by response; the SDK keeps it apart from the events
        self._last_id = -1

    def claims(self, record: Record) -> bool:
        state = dig(record, "stats", "usage_to_metrics") is not None and "agent" in record
        return state or is_event(record) or _events(record) is not None

    def add(self, record: Record, source: str) -> Iterable[Episode]:
        if is_event(record):
            if isinstance(number := record["id"], int):
                if number < self._last_id:  # files run together
                    self.session = source
                self._last_id = number
            self._record(self.recorder, record)
            return ()
        by_model = dig(record, "stats", "usage_to_metrics")
        for metrics in by_model.values() if isinstance(by_model, dict) else [record.get("metrics")]:
            for usage in Record.or_empty(metrics).objects_at("token_usages"):
                self._usage[str(usage.get("response_id"))] = usage
        if (events := _events(record)) is None:
            if by_model is not None:
                return ()
            raise MalformedRecord("neither an OpenHands event nor a run with a `history` of them")
        recorder = StepRecorder()
        for number, event in enumerate(events, 1):
            with within(f"event {number}"):
                self._record(recorder, Record.of(event, "an event"))
        if record.get("success") is None:
            report = record.get("report") or dig(record, "test_result", "report")
            record["success"] = as_flag(dig(report, "resolved"))
        return [self.run(record, recorder, source)]

    def finish(self) -> Iterable[Episode]:
        return super().finish() if self.recorders else ()

    def _record(self, recorder: StepRecorder, event: Record) -> None:
        if "kind" in event:
            self._record_sdk_event(recorder, event, event.time)
        elif "action" in event:
            _record_action(recorder, event, event.time)
        elif event.get("observation") not in ("null", "agent_state_changed", "recall"):
            extras = event.get("extras")
            status = dig(extras, "metadata", "exit_code") or dig(extras, "exit_code")
            failed = event.get("observation") in ("error", "user_rejected") or None
            text = _with_status(event.get("content"), status)
            recorder.result(event.get("cause"), text, failed, event.time)

    def _record_sdk_event(self, recorder: StepRecorder, event: Record, time: float | None) -> None:
        kind, call_id = event["kind"], event.get("tool_call_id")
        text = event.get("thought") or dig(event, "llm_message", "content") or None
        if kind in ("ActionEvent", "MessageEvent") and event.get("source") == "agent":
            response = event.get("llm_response_id")
            recorder.model_speaks(response, time)
            recorder.said(text)
            recorder.used(self._usage.get(str(response)), response)
            if kind == "ActionEvent":
                call = event.get("tool_call")
                given = dig(call, "arguments") or dig(call, "function", "arguments")
                arguments = dict(as_arguments(given or event.get("action")))
                for remark in ("security_risk", "summary"):  # the model's notes on its own call
                    arguments.pop(remark, None)
                recorder.call(call_id, event.get("tool_name"), arguments, time)
        elif kind == "MessageEvent":
            recorder.heard(text, None if event.get("source") == "user" else False)
        elif kind == "ObservationEvent":
            seen = Record.of(event.get("observation"), "`observation`")
            content = seen.first_of("content", "output")
            text = _with_status(seen if content is None else content, seen.get("exit_code"))
            recorder.result(call_id, text, bool(seen.first_of("is_error", "error")) or None, time)
        elif kind in ("AgentErrorEvent", "UserRejectObservation"):
            recorder.result(call_id, event.first_of("error", "rejection_reason"), True, time)
        elif kind == "Condensation":
            recorder.compaction()


def _record_action(recorder: StepRecorder, event: Record, time: float | None) -> None:
    action, given = event["action"], event.object_at("args")
    if action == "condensation":
        recorder.compaction()
    elif event.get("source") == "user" and action == "message":
        recorder.heard(given.get("content", event.get("message")))
    elif event.get("source") == "agent" and action == "message":
        recorder.new_turn(time)
        recorder.said(given.get("content"))
    elif event.get("source") == "agent" and action not in _NOT_CALLS:
        metadata = Record.or_empty(event.get("tool_call_metadata"))
        response = Record.or_empty(metadata.get("model_response"))
        recorder.model_speaks(response.get("id"), time)
        recorder.said(given.pop("thought", None))
        recorder.used(response.get("usage"), response.get("id"))
        # The action's own `args` are a translation, in which an edit may lack its text.
        arguments = dict(given)
        for call in response.objects_at("choices", 0, "message", "tool_calls"):
            if call.get("id") == metadata.get("tool_call_id"):
                arguments = dig(call, "function", "arguments")
        recorder.call(event.get("id"), metadata.get("function_name") or action, arguments, time)


def _with_status(content: object, status: object) -> str:
    """A status of -1 means that the command is still running."""
    text = as_text(content)
    return f"Exit code: {status}\n{text}" if isinstance(status, int) and status > 0 else text
