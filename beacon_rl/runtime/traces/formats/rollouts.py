"""Rollouts that RL frameworks save: a prompt, what the policy made of it, and a reward."""

import json
from collections.abc import Iterator
from hashlib import blake2b

from beacon_rl.progress import Episode
from beacon_rl.runtime.traces.fields import MalformedRecord, Record, dig
from beacon_rl.runtime.traces.formats.base import LogFile, LogFormat
from beacon_rl.runtime.traces.formats.messages import record_conversation

_POLICY_FAULTS = ("ToolParseError", "OverlongPromptError")  # of verifiers' errors
_UNTRAINED = "the trace of an untrained agent, such as a judge, was left out"
_NEMO_TASK_KEYS = ("task_idx", "task_id", "instance_id", "problem_id", "task_name")


class RolloutLog(LogFormat):
    shows_every_call = True

    def __init__(self, log: LogFile) -> None:
        super().__init__(log)
        self._tasks: dict[str, str] = {}

    def task(self, name: object, number: object, content: object, answer: object = None) -> str:
        """Every data set numbers its tasks from 0, so a task's name ends in a digest of its first
        rollout's `content`. A rollout with no number is grouped by its own content."""
        if number is None:
            return f"{name}/{_digest([content, answer])}"
        number = str(number).removesuffix(".0")  # as pandas writes a column with gaps
        key = f"{name}/{number}/{answer}"
        if key not in self._tasks:
            self._tasks[key] = f"{name}/{number}/{_digest([content, answer])}"
        return self._tasks[key]

    def rollout(
        self, prompt: list[Record], played: list[Record], stated: Record, failed: bool, source: str
    ) -> Episode:
        """Worked examples and history in the `prompt` are not the policy's steps."""
        if failed:
            self.log.note(source, "the rollout ended in an error, so its outcome is unknown")
            stated = Record(task=stated["task"])
        asked = [message for message in prompt if message.get("role") == "user"][-1:]
        return self.run(stated, record_conversation(asked + played, is_game=True), source)


class VerifiersResults(RolloutLog):
    """`results.jsonl` of verifiers 0.1. Its `task` names only the environment. Its oldest files
    have an `id` in place of `example_id`, which different examples share."""

    def claims(self, record: Record) -> bool:
        scored = "reward" in record or "example_id" in record
        return scored and "prompt" in record and "completion" in record and "messages" not in record

    def add(self, record: Record, source: str) -> Iterator[Episode]:
        if not self.claims(record):
            raise MalformedRecord("a rollout needs its `prompt`, `completion` and `reward`")
        prompt = _messages(record, "user", "prompt")
        played = _messages(record, "assistant", "completion")
        number, name = record.get("example_id"), record.get("task")
        content = [_texts(prompt), record.get("info") if number is None else None]
        name = name if isinstance(name, str) else "default"
        stated = _stated(record, self.task(name, number, content, record.get("answer")))
        failed = _is_failure(dig(record, "error", "error") or record.get("error"))
        yield self.rollout(prompt, played, stated, failed, source)


class VerifiersTraces(RolloutLog):
    """`traces.jsonl` of verifiers 0.2 and later: a trace in each record, or a list of them."""

    def claims(self, record: Record) -> bool:
        return ("nodes" in record and "rewards" in record) or {"traces", "env"} <= record.keys()

    def add(self, record: Record, source: str) -> Iterator[Episode]:
        if not self.claims(record):
            raise MalformedRecord("a rollout needs its `traces`, or its `nodes` and `rewards`")
        traces = record.objects_at("traces") or [record]
        for number, trace in enumerate(traces, 1):
            if dig(trace, "agent", "trainable") is False:
                self.log.note(source, _UNTRAINED)
                continue
            env, agent = dig(record, "env", "id"), dig(trace, "agent", "name")
            name = "/".join(map(str, filter(None, [env, dig(trace, "task", "type"), agent])))
            data = dig(trace, "task", "data")
            task = self.task(name, dig(data, "idx"), data)
            error = dig(trace.objects_at("errors")[-1:], 0, "type")
            failed = not trace.get("ok") and _is_failure(error)
            stated = Record(task=task, reward=_weighted_sum(trace.object_at("rewards")))
            where = f"{source}, item {number}" if len(traces) > 1 else source
            yield self.rollout(*_trace_messages(trace), stated, failed, where)


class NemoGymRollouts(RolloutLog):
    """A request of the Responses API, with a response that holds the whole rollout."""

    def claims(self, record: Record) -> bool:
        played = "responses_create_params" in record and "response" in record
        scored = "_ng_task_index" in record and "reward" in record
        return played or scored or "_ng_failure_class" in record

    def add(self, record: Record, source: str) -> Iterator[Episode]:
        if not self.claims(record):
            raise MalformedRecord("a rollout needs its `responses_create_params` and `response`")
        prompt = _messages(record, "user", "responses_create_params", "input")
        output = dig(record, "response", "output")
        if isinstance(dig(output, 0), list):  # the conversation so far, after each step
            output = output[-1]
        played = _messages(Record(output=output), "assistant", "output")
        content = [_texts(prompt), record.first_of(*_NEMO_TASK_KEYS)]
        agent = dig(record, "agent_ref", "name") or "default"
        stated = _stated(record, self.task(agent, record.get("_ng_task_index"), content))
        masked = record.get("mask_sample") or dig(record, "instance_config", "mask_sample")
        failed = bool(masked or record.get("_ng_failure_class"))
        yield self.rollout(prompt, played, stated, failed, source)


def _messages(record: Record, role: str, *path: str) -> list[Record]:
    """A model without a chat template has plain text in place of messages."""
    text = dig(record, *path)
    return [Record(role=role, content=text)] if isinstance(text, str) else record.objects_at(*path)


def _texts(messages: list[Record]) -> list[object]:
    return [message.first_of("content", "arguments", "output") for message in messages]


def _digest(value: object) -> str:
    return blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=6).hexdigest()


def _stated(record: Record, task: str) -> Record:
    """The other keys are the environment's own, so its `success` may be anything."""
    success = record.get("success") if record.get("success") in (0, 1) else None
    return Record(task=task, reward=record.get("reward"), success=success)


def _is_failure(error: object) -> bool:
    """Whether something other than the policy broke."""
    return bool(error) and not str(error).startswith(_POLICY_FAULTS)


def _weighted_sum(rewards: Record) -> object:
    """Each reward is a number, or a score with its weight. It is null if it was never scored."""
    parts = rewards.values()
    try:
        values = [p["score"] * p.get("weight", 1) if isinstance(p, dict) else p for p in parts]
        return sum(values) if values else None
    except (TypeError, KeyError, OverflowError):
        return "n/a"


def _trace_messages(trace: Record) -> tuple[list[Record], list[Record]]:
    """What came before the first sampled message, and the rest without copies of its replies."""
    usage = {str(c.get("node")): c.get("usage") for c in trace.objects_at("calls")}
    prompt, played = list[Record](), list[Record]()
    for number, node in enumerate(trace.objects_at("nodes")):
        message = Record.of(node.get("message"), "a node's `message`")
        if node.get("sampled"):
            counts = usage.get(str(number)) or node.get("usage")
            parts = {  # as Anthropic's, since the prompt's count leaves out what was cached
                "input_tokens": dig(counts, "prompt_tokens"),
                "cache_read_input_tokens": dig(counts, "cached_input_tokens"),
                "output_tokens": dig(counts, "completion_tokens"),
            }
            played.append(Record(message, usage=parts, timestamp=node.get("timestamp")))
        elif message.get("role") != "assistant":
            (played or prompt).append(message)
    return prompt, played
