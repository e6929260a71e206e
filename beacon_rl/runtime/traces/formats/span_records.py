"""Reading one span or log event of OpenTelemetry GenAI or OpenInference, however exported."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from beacon_rl.runtime.message_content import as_text
from beacon_rl.runtime.traces.fields import Record, as_time, dig, listed
from beacon_rl.runtime.traces.usage import read_usage

# Each list starts with the names in the conventions, and goes on with those of frameworks.
_KIND = ("openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind", "span_kind")
_KINDS = {
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("llm", "chat", "generate_content", "text_completion", "call_llm"), "model"),
    **dict.fromkeys(("agent", "invoke_agent"), "agent"),
}
_TOOL = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_CALL_ID = ("gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id")
_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "input.value", "gen_ai.tool.args", "tool_arguments"),
    *("gcp.vertex.agent.tool_call_args", "ai.toolCall.args", "traceloop.entity.input"),
    "gen_ai.tool.message/content",
)
_RESULT = (
    *("gen_ai.tool.call.result", "output.value", "gen_ai.output", "tool_response"),
    *("gcp.vertex.agent.tool_response", "ai.toolCall.result", "traceloop.entity.output"),
    "gen_ai.choice/message",
)
_USAGE = {
    "input": ("gen_ai.usage.input_tokens", "llm.token_count.prompt", "gen_ai.usage.prompt_tokens"),
    "output": (
        *("gen_ai.usage.output_tokens", "llm.token_count.completion"),
        "gen_ai.usage.completion_tokens",
    ),
    "total": ("llm.token_count.total",),
    "cached_tokens": (
        *("gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read"),
        "gen_ai.usage.cache_read_input_tokens",
    ),
    "cache_write_tokens": (
        *("gen_ai.usage.cache_creation.input_tokens", "llm.token_count.prompt_details.cache_write"),
        *("gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_creation_input_tokens"),
    ),
}
_WHOLE_VALUES = {*_ARGUMENTS, *_RESULT}
# What holds spans in OTLP, Tempo, Jaeger and Phoenix.
_CONTAINERS = (
    *("resourceSpans", "resource_spans", "batches", "scopeSpans", "scope_spans"),
    *("instrumentationLibrarySpans", "spans", "data"),
    *("resourceLogs", "resource_logs", "scopeLogs", "scope_logs", "logRecords", "log_records"),
)
_MESSAGE_FIELD = re.compile(
    r"(?:llm\.(input|output)_messages\.(\d{1,6})\.message|gen_ai\.(prompt|completion)\.(\d{1,6}))\.(.+)"
)
_CALL_FIELD = re.compile(r"tool_calls\.(\d+)\.(?:tool_call\.)?(?:function\.)?(id|name|arguments)")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_TIME = ("TimeUnixNano", "_time_unix_nano", "_time", "Time")  # after "start" or "end"
_EVENT_TIME = (
    *("timeUnixNano", "time_unix_nano", "timestamp"),
    *("observedTimeUnixNano", "observed_time_unix_nano", "observed_timestamp"),
)


@dataclass(slots=True)
class SpanMessage:
    role: str
    text: str
    calls: list[Record]
    answers: object = None  # the id of the call whose result this is


@dataclass(slots=True)
class Span:
    """The little that is kept of a span, which may repeat the whole conversation."""

    id: str
    parent: str
    kind: str
    start: float
    end: float | None = None
    name: str = ""
    usage: object = None
    call_id: object = None
    arguments: object = None
    result: str | None = None
    error: str | None = None
    news: list[SpanMessage] = field(default_factory=list)  # what a model read since it last spoke
    output: list[SpanMessage] = field(default_factory=list)

    @property
    def calls(self) -> list[Record]:
        """The calls that a model asked for."""
        return [call for message in self.output for call in message.calls]

    def read(self, messages: list[SpanMessage]) -> None:
        for message in messages:
            if message.role == "assistant":
                self.news.clear()
            else:
                self.news.append(message)


def records_in(record: Record) -> Iterator[Record]:
    """The spans and the log events in a record."""
    if (id_of(record, "trace") and id_of(record, "span")) or is_event(record):
        yield record
        return
    for key in _CONTAINERS:
        for item in listed(record.get(key)):
            yield from records_in(Record.or_empty(item))


def is_event(record: Record) -> bool:
    """Whether it is a log record. Of its two times, only the second is always there."""
    named = record.first_of("eventName", "event_name") or "attributes" in record
    return bool(named) and ("body" in record or not record.keys().isdisjoint(_EVENT_TIME[3:]))


def id_of(span: Record, of: str) -> str:
    value = dig(span, "context", f"{of}_id")
    value = value or span.first_of(f"{of}_id", f"{of}Id", f"{of}ID", f"context.{of}_id")
    return _hex(value)


def _hex(value: object) -> str:
    return f"{value:x}" if isinstance(value, int) else str(value or "").removeprefix("0x")


def read_event(event: Record, responses: list[Span]) -> None:
    """Add a log event to the model's responses under its span.

    One event holds a whole response or, in earlier conventions, a single message.
    """
    attributes = _attributes(event)
    name = str(event.first_of("eventName", "event_name") or attributes.get("event.name"))
    body = event.get("body")
    wrapped = isinstance(body, dict) and all(key.lower().endswith("value") for key in body)
    body = Record.or_empty(_parsed(_unwrapped(body) if wrapped else body))
    read, output = _messages(attributes | body)
    if found := _MESSAGE_EVENT.fullmatch(name):
        read = [_from_body(found[1], body)]
    elif name == "gen_ai.choice" and not body.get("index"):
        output = [_from_body("assistant", Record.or_empty(body.get("message")))]
    if not (read or output):
        return
    if not responses or responses[-1].output:
        parent, time = id_of(event, "span"), as_time(event.first_of(*_EVENT_TIME))
        responses.append(Span(f"{parent}/{len(responses)}", parent, "model", time or 0.0))
    responses[-1].read(read)
    responses[-1].output, responses[-1].usage = output, _usage(attributes)


def _from_body(role: str, body: Record) -> SpanMessage:
    calls = [Record(c.object_at("function"), id=c.get("id")) for c in body.objects_at("tool_calls")]
    content = body.get("content")
    if content is None and role == "tool":  # it was not recorded, and so is not an empty result
        role = ""
    return SpanMessage(role, as_text(content), calls, body.get("id"))


def _usage(attributes: Record) -> dict[str, object]:
    return {name: attributes.first_of(*keys) for name, keys in _USAGE.items()}


def read_span(span: Record) -> Span:
    attributes = _attributes(span)
    tool, usage = attributes.first_of(*_TOOL), _usage(attributes)
    if (stated := attributes.first_of(*_KIND)) is not None:
        kind = _KINDS.get(str(stated).lower(), "")
    else:
        kind = "tool" if tool else "model" if read_usage(usage).tokens else ""
    name = tool if kind == "tool" else attributes.first_of("gen_ai.agent.name", "agent.name")
    own_name = as_text(span.first_of("name", "operationName")).removeprefix("execute_tool ")
    parent = span.first_of("parentSpanId", "parent_span_id", "parent_id", "parentId")
    parent = parent or dig(span, "parent", "span_id") or dig(span, "references", 0, "spanID")
    start, end = (as_time(span.first_of(*(edge + t for t in _TIME))) for edge in ("start", "end"))
    kept = Span(id_of(span, "span"), _hex(parent), kind, start or 0.0, end, usage=usage)
    kept.name, kept.error = as_text(name or own_name), _error(span, attributes)
    if kind == "tool":
        kept.call_id = attributes.first_of(*_CALL_ID)
        kept.arguments = attributes.first_of(*_ARGUMENTS)
        kept.result = _result(attributes.first_of(*_RESULT))
    elif kind == "model":
        read, kept.output = _messages(attributes)
        kept.read(read)
    return kept


def _result(result: object) -> str | None:
    """LangChain records the whole tool message, in which only the content is the tool's."""
    text = as_text(result)
    if text.startswith("{") and "tool_call_id" in text:
        message = _parsed(text)
        for holder in (message, dig(message, "data"), dig(message, "output", "kwargs")):
            if dig(holder, "tool_call_id"):
                return as_text(dig(holder, "content"))
    return None if result is None else text


def _error(span: Record, attributes: Record) -> str | None:
    """What the span says went wrong, or None if nothing did."""
    status = span.get("status")
    code = dig(status, "code") or dig(status, "status_code") or span.get("status_code")
    code = code or attributes.get("otel.status_code")
    if code != 2 and "error" not in str(code).lower() and "error.type" not in attributes:
        return None
    said = dig(status, "message") or dig(status, "description") or span.get("status_message")
    return as_text(said or attributes.first_of("exception/exception.message", "error.type"))


def _attributes(span: Record) -> Record:
    """All attributes by their dotted names, and those of events as `EVENT/NAME`."""
    found = {
        key.removeprefix("attributes."): value  # the columns of a data frame
        for key, value in span.items()
        if key.startswith("attributes.") or key == "span_kind"
    }
    found = dict(_flat("", found)) | dict(_flat("", _plain(span.first_of("attributes", "tags"))))
    for event in span.objects_at("events") or span.objects_at("span_events"):
        name = event.first_of("name", "event_name")
        details = dict(_flat("", _plain(event.get("attributes"))))
        found |= {k: v for k, v in details.items() if k.endswith(".messages")}
        found |= {f"{name}/{key}": value for key, value in details.items()}
    return Record(found)


def _flat(name: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, list) and name.startswith("llm."):
        value = dict(enumerate(value))
    if isinstance(value, dict) and name not in _WHOLE_VALUES:
        for key, item in value.items():
            yield from _flat(f"{name}.{key}" if name else key, item)
    else:
        yield name, value


def _plain(attributes: object) -> object:
    """OTLP and Jaeger list their attributes as pairs, and OTLP wraps each value in its type."""
    if not isinstance(attributes, list):
        return attributes
    return {str(dig(pair, "key")): _unwrapped(dig(pair, "value")) for pair in attributes}


def _unwrapped(value: object) -> object:
    if not isinstance(value, dict) or len(value) != 1:
        return value or (None if value == {} else value)
    ((kind, inner),) = value.items()
    if kind.startswith("array"):
        return [_unwrapped(item) for item in Record(value).objects_at(kind, "values")]
    if kind.startswith("kvlist"):
        return _plain(dig(inner, "values") or [])
    return _parsed(inner) if kind.startswith("int") else inner


def _parsed(value: object) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:  # exporters cut long values short
        return None


def _messages(attributes: dict[str, Any]) -> tuple[list[SpanMessage], list[SpanMessage]]:
    """What a model read and wrote: as JSON with parts, or spread over numbered attributes."""
    spread: dict[bool, dict[int, Record]] = defaultdict(lambda: defaultdict(Record))
    for key, value in attributes.items():
        if found := _MESSAGE_FIELD.fullmatch(key):
            wrote = (found[1] or found[3]) in ("output", "completion")
            spread[wrote][int(found[2] or found[4])][found[5]] = value
    sides = []
    for wrote, key in (False, "gen_ai.input.messages"), (True, "gen_ai.output.messages"):
        messages = [m for item in listed(_parsed(attributes.get(key))) for m in _with_parts(item)]
        sides.append(messages or [_gathered(f) for _, f in sorted(spread[wrote].items())])
    return sides[0], sides[1]


def _with_parts(message: object) -> Iterator[SpanMessage]:
    role = str(dig(message, "role"))
    parts = [Record.or_empty(part) for part in listed(dig(message, "parts"))]
    for part in parts:
        result = part.first_of("response", "result")
        if part.get("type") == "tool_call_response" and result is not None:
            yield SpanMessage("tool", as_text(result), [], part.get("id"))
    texts = [as_text(part.get("content")) for part in parts if part.get("type") == "text"]
    calls = [part for part in parts if part.get("type") == "tool_call"]
    text = "\n".join(texts) or as_text(dig(message, "content"))
    if role != "tool" or text:
        yield SpanMessage(role, text, calls, dig(message, "tool_call_id"))


def _gathered(fields: Record) -> SpanMessage:
    calls: dict[int, Record] = defaultdict(Record)
    for key, value in fields.items():
        if found := _CALL_FIELD.fullmatch(key):
            calls[int(found[1])][found[2]] = value
    texts = [as_text(v) for key, v in fields.items() if key == "content" or key.endswith(".text")]
    ordered = [call for _, call in sorted(calls.items())]
    role, answers = str(fields.get("role")), fields.get("tool_call_id")
    return SpanMessage(role, "\n".join(texts), ordered, answers)
