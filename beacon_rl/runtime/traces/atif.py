"""The Agent Trajectory Interchange Format (ATIF), version 1."""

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


def is_atif(run: Record) -> bool:
    return str(run.get("schema_version")).startswith("ATIF")


def record_atif(recorder: StepRecorder, run: Record) -> None:
    version = str(run.get("schema_version"))
    if not version.startswith("ATIF-v1."):
        raise Malformed(f"{version:.40} is not supported; this release reads ATIF-v1.x")
    for number, step in enumerate(as_objects(run.get("steps"), "`steps`"), 1):
        try:
            _record_step(recorder, step)
        except Malformed as error:
            raise Malformed(f"step {number}: {error}") from None


def _record_step(recorder: StepRecorder, step: Record) -> None:
    if (source := step.get("source")) not in ("system", "user", "agent"):
        raise Malformed(f"`source` is {source!r:.40}, not system, user or agent")
    if step.get("is_copied_context"):
        return
    if as_object(step.get("extra") or {}, "`extra`").get("context_management"):
        recorder.compaction()
    elif source == "user":
        recorder.user_turn()
    if source != "agent":
        return

    time = as_time(step.get("timestamp"))
    calls = as_objects(step.get("tool_calls"), "`tool_calls`")
    observation = as_object(step.get("observation") or {}, "`observation`")
    results = as_objects(observation.get("results"), "`results`")
    recorder.new_turn()
    for call in calls:
        tool, arguments = as_tool_name(call.get("function_name")), call.get("arguments")
        recorder.call(call.get("tool_call_id"), tool, as_arguments(arguments), time)
    if results and not calls:  # the agent acted through its text
        recorder.call(None, "action", {"input": as_text(step.get("message"))}, time)

    unnamed = [result for result in results if result.get("source_call_id") is None]
    if len(unnamed) == len(results) != len(calls) and results:
        # A terminal shows one screen for a batch of commands: it follows the last of them.
        last = calls[-1].get("tool_call_id") if calls else None
        recorder.result(last, "\n".join(as_text(result.get("content")) for result in results))
        return
    for result in sorted(results, key=lambda result: result.get("source_call_id") is None):
        extra = as_object(result.get("extra") or {}, "`extra`")
        failed = as_flag(extra.get("tool_result_is_error"))
        recorder.result(result.get("source_call_id"), as_text(result.get("content")), failed)
