"""Trajectories of SWE-agent and of mini-swe-agent. Both agents act through one shell."""

import re
from collections.abc import Iterator

from beacon_rl.progress import Episode
from beacon_rl.runtime.message_content import as_text
from beacon_rl.runtime.traces.fields import MalformedRecord, Record, dig
from beacon_rl.runtime.traces.formats.base import LogFormat
from beacon_rl.runtime.traces.formats.messages import record_message
from beacon_rl.runtime.traces.recorder import StepRecorder

_COMMAND_FENCE = re.compile(r"```(?:bash|mswea_bash_command)[ \t\r]*\n")


class SweAgentLog(LogFormat):
    def claims(self, record: Record) -> bool:
        first = dig(record, "trajectory", 0)
        return "trajectory" in record and "messages" not in record and not dig(first, "source")

    def add(self, record: Record, source: str) -> Iterator[Episode]:
        if "trajectory" not in record:
            raise MalformedRecord("a run needs a `trajectory`")
        recorder = StepRecorder()
        for message in record.objects_at("history"):
            if message.get("role") == "user" and not message.get("is_demo"):
                recorder.heard(message.get("content"))
                break
        for number, step in enumerate(record.objects_at("trajectory"), 1):
            if "action" not in step:
                raise MalformedRecord(f"item {number} of `trajectory` has no `action`")
            if command := as_text(step["action"]).strip():  # empty where the harness ended the run
                recorder.new_turn()
                recorder.said(step.get("thought"))
                recorder.call(None, "bash", {"command": command})
                recorder.result(None, step.get("observation"))
        yield self.run(record, recorder, source)


class MiniSweAgentLog(LogFormat):
    def claims(self, record: Record) -> bool:
        named = str(record.get("trajectory_format")).startswith("mini-swe-agent")
        return named or dig(record, "info", "mini_version") is not None

    def add(self, record: Record, source: str) -> Iterator[Episode]:
        if not isinstance(record.get("messages"), list):
            raise MalformedRecord("a run needs a list of `messages`")
        recorder, started = StepRecorder(), False
        for message in record.objects_at("messages"):
            started |= message.get("role") not in ("system", "user") or "extra" in message
            if started:
                _record(recorder, message)
            elif message.get("role") == "user":
                recorder.heard(message.get("content"))
        yield self.run(record, recorder, source)


def _record(recorder: StepRecorder, message: Record) -> None:
    extra = message.object_at("extra")
    text = as_text(message.get("content", message.get("output")))
    time = (extra if "timestamp" in extra else message).time
    if "actions" in extra:  # version 2 notes what it parsed
        recorder.new_turn()
        recorder.said(message.get("content"))
        for action in extra.objects_at("actions"):
            command = as_text(action.get("command"))
            recorder.call(action.get("tool_call_id"), "bash", {"command": command}, time)
    elif message.get("tool_calls"):
        record_message(recorder, Record(message, usage=None))
    elif message.get("role") == "assistant":
        recorder.new_turn()
        recorder.said(text)
        recorder.call(None, "bash", {"command": _fenced_command(text)}, time)
    elif extra.get("interrupt_type") == "FormatError":  # a turn spent on no valid command
        recorder.new_turn()
        recorder.call(None, "bash", {"command": ""}, time)
        recorder.result(None, text, is_error=True)
    elif message.get("role") != "system":
        recorder.result(message.get("tool_call_id", message.get("call_id")), text, time=time)
    recorder.used(dig(extra, "response", "usage") or message.get("usage"))


def _fenced_command(reply: str) -> str:
    """Version 1 runs the reply's fenced block. A reply without one gets a format error back."""
    fence = _COMMAND_FENCE.search(reply)
    return reply[fence.end() :].partition("\n```")[0].strip() if fence else ""
