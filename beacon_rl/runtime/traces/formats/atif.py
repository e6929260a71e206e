"""The Agent Trajectory Interchange Format (ATIF), version 1."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from beacon_rl.progress import Episode
from beacon_rl.runtime.message_content import as_text
from beacon_rl.runtime.traces.fields import MalformedRecord, Record, dig, within
from beacon_rl.runtime.traces.formats.base import LogFormat
from beacon_rl.runtime.traces.recorder import StepRecorder


class AtifLog(LogFormat):
    """A trajectory with its continuations is one episode, and so is each subagent in it."""

    def claims(self, record: Record) -> bool:
        return str(record.get("schema_version")).startswith("ATIF")

    def add(self, record: Record, source: str) -> Iterator[Episode]:
        recorder, subagents = StepRecorder(), list[Record]()
        for part in self._parts(record):
            version = str(part.get("schema_version"))[:40]
            if not version.startswith("ATIF-v1."):
                raise MalformedRecord(f"{version} is not supported; this release reads ATIF-v1.x")
            for number, step in enumerate(part.objects_at("steps"), 1):
                with within(f"step {number}"):
                    _record_step(recorder, step)
            subagents += part.objects_at("subagent_trajectories")
        episode = self.run(record, recorder, source)
        yield episode
        for subagent in subagents:
            for child in self.add(subagent, source):
                yield replace(child, id=f"{episode.id}/{child.id}")

    def _parts(self, run: Record) -> Iterator[Record]:
        """The run, and the files that it goes on in. Only the log's neighbours are opened."""
        yield run
        while reference := run.get("continued_trajectory_ref"):
            name = Path(str(reference)).name
            if (following := self.log.load(self.log.path.parent / name)) is None:
                self.log.warn(f"its continuation {name} was not joined to it")
                return
            yield (run := Record.of(following, name))


def _record_step(recorder: StepRecorder, step: Record) -> None:
    if (source := step.get("source")) not in ("system", "user", "agent"):
        raise MalformedRecord(f"`source` is {source!r:.40}, not system, user or agent")
    if step.get("is_copied_context"):
        return
    message, time = as_text(step.get("message")), step.time
    if step.object_at("extra").get("context_management"):
        recorder.compaction()
    elif source != "agent":
        recorder.heard(message, None if source == "user" else False)
    if source != "agent":
        return

    calls = step.objects_at("tool_calls")
    results = step.object_at("observation").objects_at("results")
    if len(results) == 1 < len(calls) and (batch := _keystrokes(calls)):
        calls, results = [batch], [Record(results[0], source_call_id=None)]
    recorder.new_turn(time)
    recorder.said(message)
    recorder.used(step.get("metrics"))
    for call in calls:
        tool, arguments = call.get("function_name"), call.get("arguments")
        recorder.call(call.get("tool_call_id"), tool, arguments, time)
    if results and not calls:  # the agent acted through its text
        recorder.call(None, "action", {"input": message}, time)

    unnamed = [result for result in results if result.get("source_call_id") is None]
    if len(unnamed) == len(results) != len(calls) and results:
        # What is shown after several calls is the result of the last.
        last = calls[-1].get("tool_call_id") if calls else None
        screen = "\n".join(as_text(result.get("content")) for result in results)
        recorder.result(last, screen, _is_error(results[-1]))
        return
    for result in sorted(results, key=lambda result: result.get("source_call_id") is None):
        failed = _is_error(result)
        if failed is None and len(results) == 1:  # some converters note it on the step
            failed = _is_error(step)
        recorder.result(result.get("source_call_id"), result.get("content"), failed)


def _keystrokes(calls: list[Record]) -> Record | None:
    """A terminal shows one screen for a whole batch of keystrokes, which is therefore one call."""
    typed = [call for call in calls if isinstance(dig(call, "arguments", "keystrokes"), str)]
    if not typed:
        return None
    keys = [call["arguments"]["keystrokes"] for call in typed]
    lines = [key if key.endswith("\n") else f"{key}\n" for key in keys[:-1] if key]
    return Record(typed[-1], arguments={"keystrokes": "".join([*lines, keys[-1]])})


def _is_error(record: Record) -> object:
    return record.object_at("extra").first_of("is_error", "tool_result_is_error")
