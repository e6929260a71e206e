"""Inspect AI's logs, as `.json` and as `.eval`, which is a zip archive of JSON files."""

import copy
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from io import BufferedReader
from typing import TYPE_CHECKING, Any

from backports import zstd

from beacon_rl.errors import InputError
from beacon_rl.progress import Episode
from beacon_rl.runtime.traces import json_values
from beacon_rl.runtime.traces.fields import MalformedRecord, Record, dig, reported
from beacon_rl.runtime.traces.formats.base import LogFormat
from beacon_rl.runtime.traces.formats.messages import record_blocks
from beacon_rl.runtime.traces.recorder import StepRecorder
from beacon_rl.runtime.traces.stated import with_stated_fields

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

_ATTACHMENT = "attachment://"
_GRADES = {"C": 1, "P": 0.5, "I": 0, "N": 0}
_ADVICE = "let the first scorer give C or I, or give `calibrate` --labels"
_HEADERS = ("_journal/start.json", "header.json")
_SAMPLE = re.compile(r"samples/.*_epoch_\d+(?=\.json$|/)")
_UNREADABLE = (ValueError, EOFError, RuntimeError)  # the last covers passwords and deep nesting
_ZSTANDARD = 93  # the number of this method of compression


class InspectLog(LogFormat):
    """An episode for each epoch of each sample, and for each agent that it ran as a tool."""

    def claims(self, record: Record) -> bool:
        return dig(record, "eval", "task") is not None and "version" in record

    def add(self, record: Record, source: str) -> Iterator[Episode]:
        if not self.claims(record) or record.get("samples") is None:
            raise MalformedRecord("an Inspect log needs its `eval` and its `samples`")
        for sample in record.objects_at("samples"):
            with reported(f"{source}: sample {sample.get('id')}", self.log.on_error):
                yield from self._episodes(record["eval"]["task"], sample, source)

    def _episodes(self, evaluation: object, sample: Record, source: str) -> Iterator[Episode]:
        task = f"{evaluation}/{sample.get('id')}"
        name = f"{task}/epoch-{sample.get('epoch', 1)}"
        score = dig(next(iter(sample.object_at("scores").values()), None), "value")
        stated = Record(task=task, reward=_GRADES.get(str(score), score))
        for agent, recorder in _Sample(sample).recorders():
            episode = recorder.episode(f"{name}/agent-{agent}" if agent else name, source)
            yield episode if agent else with_stated_fields(episode, stated, self.log.warn, _ADVICE)


class _Sample:
    """`messages` has the conversation. `events` add usage, compactions and what it left out."""

    def __init__(self, sample: Record) -> None:
        self._attachments = sample.object_at("attachments")
        self._messages = sample.objects_at("messages")
        self._events: dict[str, Record] = {}  # of the model, by the id of the message it wrote
        self._compacted: set[str] = set()  # the messages that follow a compaction
        self._by_agent: dict[str, list[Record]] = defaultdict(list)
        self._read_events(sample.objects_at("events"))

    def recorders(self) -> Iterator[tuple[str, StepRecorder]]:
        logged, messages = self._by_agent.pop("", []), self._messages
        if logged and set(_call_ids(logged)) > set(_call_ids(messages)):
            messages = list(self._with_prompts(logged))
        yield "", self._recorded(messages)
        known = set(_call_ids(messages))
        for agent, messages in self._by_agent.items():
            if not known.issuperset(_call_ids(messages)):  # a handoff shares the conversation
                yield agent, self._recorded(messages)

    def _with_prompts(self, logged: list[Record]) -> Iterator[Record]:
        """The responses in the events, each followed by what `messages` has after it."""
        after: dict[object, list[Record]] = defaultdict(list)
        response = None
        for message in self._messages:
            if message.get("role") == "assistant":
                response = str(message.get("id"))
            else:
                after[response].append(message)
        yield from after[None]
        for message in logged:
            yield message
            yield from after.pop(str(message.get("id")), ())

    def _read_events(self, events: list[Record]) -> None:
        agents: dict[str, str | None] = {}  # by span; None under a scorer
        callers: dict[str, str] = {}  # the agent that made each call
        compacted = set()
        for event in events:
            kind, agent = event.get("event"), agents.get(str(event.get("span_id")), "")
            message = dig(event, "output", "choices", 0, "message")
            if kind == "span_begin":
                span, outer = str(event.get("id")), agents.get(str(event.get("parent_id")), "")
                scoring = outer is None or event.get("type") in ("scorers", "scorer")
                agents[span] = None if scoring else span if event.get("type") == "tool" else outer
            elif kind == "compaction":
                compacted.add(agent)
            elif kind == "model" and agent is not None and isinstance(message, dict):
                message = Record(message)
                self._events[str(message.get("id"))] = event
                self._by_agent[agent].append(message)
                callers |= dict.fromkeys(_call_ids([message]), agent)
                if agent in compacted:
                    compacted.remove(agent)
                    self._compacted.add(str(message.get("id")))
            elif kind == "tool" and (caller := callers.get(str(event.get("id")))) is not None:
                answer = Record(role="tool", tool_call_id=event.get("id"), error=event.get("error"))
                self._by_agent[caller].append(Record(answer, content=event.get("result")))

    def _recorded(self, messages: list[Record]) -> StepRecorder:
        recorder = StepRecorder()
        for message in messages:
            role, content = message.get("role"), self._resolved(message.get("content"))
            if role == "assistant":
                self._record_response(recorder, message, content)
            elif role == "tool":
                error = self._resolved(dig(message, "error", "message"))
                failed = True if message.get("error") else None
                recorder.result(message.get("tool_call_id"), error or content, failed)
            elif not message.get("tool_call_id"):  # else it carries a picture for a result
                recorder.heard(content, None if role == "user" else False)
        return recorder

    def _record_response(self, recorder: StepRecorder, message: Record, content: object) -> None:
        key = str(message.get("id") or "")
        time = self._events[key].time if key in self._events else None
        if key in self._compacted:
            recorder.compaction()
        recorder.new_turn(time)
        recorder.said(record_blocks(recorder, content, time, calls=False))
        recorder.used(dig(self._events, key, "output", "usage"))
        for call in message.objects_at("tool_calls"):
            arguments = self._resolved(call.get("arguments"))
            recorder.call(call.get("id"), call.get("function"), arguments, time)

    def _resolved(self, value: Any) -> Any:
        """Long texts are stored once, and referred to."""
        if isinstance(value, dict):
            return {key: self._resolved(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._resolved(item) for item in value]
        if isinstance(value, str) and value.startswith(_ATTACHMENT):
            return self._attachments.get(value.removeprefix(_ATTACHMENT), value)
        return value


def _call_ids(messages: list[Record]) -> list[str]:
    return [str(call.get("id")) for each in messages for call in each.objects_at("tool_calls")]


def is_archive(stream: BufferedReader) -> bool:
    return stream.peek(4).startswith(b"PK\x03\x04")


def archive_records(
    stream: BufferedReader, name: str, on_error: Callable[[InputError], None]
) -> Iterator[tuple[str, Record]]:
    """Each sample of an `.eval` file, as a log of its own."""
    import zipfile

    try:
        archive = zipfile.ZipFile(stream)
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(f"{name}: a damaged or unfinished zip archive ({error})") from None
    members = {info.filename: info for info in archive.infolist()}  # a later copy is a retry
    if not (header := next((members[h] for h in _HEADERS if h in members), None)):
        raise InputError(f"{name}: this is a zip archive, and no Inspect log; unpack it first")
    log = Record(version=2, eval=dig(_member(archive, header, name), "eval"))
    samples: dict[str, list[ZipInfo]] = defaultdict(list)
    for path, info in members.items():
        if found := _SAMPLE.match(path):
            samples[found[0]].append(info)
    if not samples:
        yield name, log
    for parts in samples.values():
        try:
            yield name, Record(log, samples=[_sample(archive, parts, name)])
        except InputError as error:
            on_error(error)


def _sample(archive: "ZipFile", parts: "list[ZipInfo]", name: str) -> Any:
    """A sample is one file, or a folder in which its lists are cut into numbered chunks."""
    if len(parts) == 1:
        return _member(archive, parts[0], name)
    sample: dict[str, Any] = {}
    lists: dict[str, dict[str, Any]] = {"events": {}, "messages": {}, "attachments": {}}
    for info in parts:
        *_, folder, file = info.filename.removesuffix(".json").split("/")
        if file == "sample" and isinstance(shell := _member(archive, info, name), dict):
            sample = shell
        elif folder in lists and file.isdecimal():
            chunk = _member(archive, info, name)
            items = enumerate(chunk if isinstance(chunk, list) else [], int(file))
            lists[folder] |= {str(index): item for index, item in items}
    events = [lists["events"][index] for index in sorted(lists["events"], key=int)]
    pool = [lists["messages"][index] for index in sorted(lists["messages"], key=int)]
    try:
        messages = [m for start, end in sample.get("message_refs") or () for m in pool[start:end]]
    except (TypeError, ValueError):
        raise InputError(f"{name}, {parts[0].filename}: its `message_refs` are no ranges") from None
    return sample | {"events": events, "messages": messages, "attachments": lists["attachments"]}


def _member(archive: "ZipFile", info: "ZipInfo", name: str) -> Any:
    import zipfile

    source, compressed = f"{name}, {info.filename}", info.compress_type == _ZSTANDARD
    if info.file_size > json_values.RECORD_LIMIT:
        raise json_values.too_large(source)
    raw = copy.copy(info)
    if compressed:  # take it as stored: no zipfile reads on past the first of several frames
        raw.compress_type, raw.file_size = zipfile.ZIP_STORED, info.compress_size
        del raw.CRC
    try:
        with archive.open(raw) as file:
            data = (zstd.ZstdFile(file) if compressed else file).read(info.file_size)
        if zlib.crc32(data) != info.CRC:
            raise ValueError("its checksum is wrong")
        return json.loads(data)
    except (zipfile.BadZipFile, zlib.error, zstd.ZstdError, *_UNREADABLE) as error:
        raise InputError(f"{source}: cannot be read ({error})") from None
