"""Trajectories of SWE-agent and of mini-swe-agent. Both agents act through one shell."""

import re

from beacon_rl.runtime.message_content import as_text
from beacon_rl.runtime.traces.fields import (
    Malformed,
    Record,
    as_object,
    as_objects,
    as_time,
)
from beacon_rl.runtime.traces.messages import Conversation
from beacon_rl.runtime.traces.recorder import StepRecorder

_COMMAND_FENCE = re.compile(r"```(?:bash|mswea_bash_command)[ \t\r]*\n")


def is_swe_agent(run: Record) -> bool:
    return "trajectory" in run and "messages" not in run


def record_swe_agent(recorder: StepRecorder, run: Record) -> None:
    for number, step in enumerate(as_objects(run["trajectory"], "`trajectory`"), 1):
        if "action" not in step:
            raise Malformed(f"item {number} of `trajectory` has no `action`")
        if command := as_text(step["action"]).strip():  # empty where the harness ended the run
            recorder.call(None, "bash", {"command": command})
            recorder.result(None, as_text(step.get("observation")))


def is_mini_swe_agent(run: Record) -> bool:
    info = run.get("info")
    named = str(run.get("trajectory_format")).startswith("mini-swe-agent")
    return named or (isinstance(info, dict) and "mini_version" in info)


def record_mini_swe_agent(recorder: StepRecorder, run: Record) -> None:
    for message in as_objects(run.get("messages"), "`messages`"):
        extra = as_object(message.get("extra") or {}, "`extra`")
        text = as_text(message.get("content", message.get("output")))
        time = as_time(extra.get("timestamp", message.get("timestamp")))
        if "actions" in extra:  # version 2 notes what it parsed
            recorder.new_turn()
            for action in as_objects(extra["actions"], "`actions`"):
                command = as_text(action.get("command"))
                recorder.call(action.get("tool_call_id"), "bash", {"command": command}, time)
        elif message.get("tool_calls"):
            Conversation(recorder).add(message)
        elif message.get("role") == "assistant":
            recorder.new_turn()
            recorder.call(None, "bash", {"command": _fenced_command(text)}, time)
        elif extra.get("interrupt_type") == "FormatError":  # a turn spent on no valid command
            recorder.new_turn()
            recorder.call(None, "bash", {"command": ""}, time)
            recorder.result(None, text, is_error=True)
        elif message.get("role") != "system":
            recorder.result(message.get("tool_call_id", message.get("call_id")), text, time=time)


def _fenced_command(reply: str) -> str:
    """Version 1 runs the reply's fenced block. A reply without one gets a format error back."""
    fence = _COMMAND_FENCE.search(reply)
    return reply[fence.end() :].partition("\n```")[0].strip() if fence else ""
