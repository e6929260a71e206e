"""Runs from the spans and log events of OpenTelemetry GenAI or OpenInference."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import attrgetter

from beacon_rl.progress import Episode
from beacon_rl.runtime.message_content import as_arguments, as_text
from beacon_rl.runtime.traces.fields import MalformedRecord, Record
from beacon_rl.runtime.traces.formats.base import LogFile, LogFormat
from beacon_rl.runtime.traces.formats.span_records import (
    Span,
    id_of,
    is_event,
    read_event,
    read_span,
    records_in,
)
from beacon_rl.runtime.traces.recorder import StepRecorder
from beacon_rl.runtime.traces.usage import read_usage


class SpanLog(LogFormat):
    """An episode for each agent in a trace. Spans and events may come in any order."""

    def __init__(self, log: LogFile) -> None:
        super().__init__(log)
        self._spans: dict[tuple[str, str], Span] = {}  # by trace and span
        self._events: dict[tuple[str, str], list[Span]] = defaultdict(list)
        self._sources: dict[str, str] = {}  # the file of each trace

    def claims(self, record: Record) -> bool:
        return any(not is_event(item) or "gen_ai" in str(item) for item in records_in(record))

    def add(self, record: Record, source: str) -> Iterable[Episode]:
        items = list(records_in(record))
        if not items and not any(key.startswith("resource") for key in record):  # metrics
            raise MalformedRecord("not a span: it needs a trace id and a span id")
        for item in items:
            key = id_of(item, "trace"), id_of(item, "span")
            self._sources[key[0]] = str(self.log.path)
            if is_event(item):
                read_event(item, self._events[key])
            else:
                self._spans[key] = read_span(item)
        return ()

    def awaits_other_files(self) -> bool:
        """Collectors write spans and log events to separate files."""
        silent = {k for k, s in self._spans.items() if s.kind == "model" and not s.output}
        told = {key for key, responses in self._events.items() if responses}
        return bool(silent - told or told - self._spans.keys())

    def absorb(self, other: "SpanLog") -> None:
        self._spans |= other._spans
        self._events |= {key: responses for key, responses in other._events.items() if responses}
        self._sources |= other._sources

    def finish(self) -> Iterator[Episode]:
        traces = self._traces()
        agents = [(trace, *agent) for trace, spans in traces.items() for agent in _agents(spans)]
        runs: dict[str, tuple[str, list[Span]]] = {}
        callers: dict[object, str] = {}
        for trace, agent, spans in sorted(agents, key=lambda run: run[2][0].start):
            name = f"{trace}/{agent}" if agent else trace
            # Where only the model's client is traced, each of its responses is a trace.
            answered = [spans[0].call_id, *(message.answers for message in spans[0].news)]
            name = next((callers[str(c)] for c in answered if c and str(c) in callers), name)
            runs.setdefault(name, (self._sources[trace], []))[1].extend(spans)
            callers |= {str(call.get("id")): name for call in spans[-1].calls}
        if idle := len(traces) - len({trace for trace, *_ in agents}):
            self.log.warn(f"{idle:,} trace(s) have no span of a model or a tool")
        for name, (source, spans) in runs.items():
            yield _recorded(sorted(spans, key=attrgetter("start"))).episode(name or source, source)

    def _traces(self) -> dict[str, dict[str, Span]]:
        """The spans of each trace, with the content that was sent as events."""
        traces: dict[str, dict[str, Span]] = defaultdict(dict)
        for (trace, span_id), span in self._spans.items():
            traces[trace][span_id] = span
        for (trace, span_id), responses in self._events.items():
            own = self._spans.get((trace, span_id))
            for told in responses:
                if not own or own.kind != "model":
                    traces[trace][told.id] = told
                elif not own.output:
                    traces[trace][span_id] = replace(own, news=told.news, output=told.output)
        return traces


def _agents(spans: dict[str, Span]) -> list[tuple[str, list[Span]]]:
    """The model and tool spans of each agent in a trace, in order. The first has no name."""
    ordered = sorted(
        (s for s in spans.values() if s.kind in ("model", "tool")), key=attrgetter("start")
    )
    ancestors = {span.id: list(_ancestors(span, spans)) for span in ordered}
    # Some frameworks call any node an agent. A real one runs tools.
    acts = [span for span in ordered if span.kind == "tool"]
    acting = {a.id for span in acts for a in ancestors[span.id] if a.kind == "agent"}
    groups: dict[tuple[str, str], list[Span]] = defaultdict(list)
    for span in ordered:
        above = [a for a in ancestors[span.id] if a.kind in ("model", "tool")]
        if above and above[0].kind == span.kind == "model" and read_usage(above[0].usage).tokens:
            continue  # two libraries traced one response
        tool = next((a.id for a in above if a.kind == "tool"), "")
        agent = next((a.name for a in ancestors[span.id] if a.id in acting), "")
        groups[tool, agent].append(span)
    # Under a tool, a subagent has a model and calls. Anything less is the tool's own work.
    runs = [
        (f"agent-{tool}" if tool else agent, group)
        for (tool, agent), group in groups.items()
        if not tool or len({span.kind for span in group}) == 2 or any(span.calls for span in group)
    ]
    if len(runs) > 1:  # a model outside every agent that calls nothing is no run
        runs = [run for run in runs if any(s.kind == "tool" or s.calls for s in run[1])] or runs
    return [(name if number else "", group) for number, (name, group) in enumerate(runs)]


def _ancestors(span: Span, spans: dict[str, Span]) -> Iterator[Span]:
    for _ in range(100):  # parents in a damaged file may form a loop
        if span.parent not in spans:
            return
        yield (span := spans[span.parent])


def _recorded(spans: list[Span]) -> StepRecorder:
    """A call may show in the model's messages, in a span of its own, or in both."""
    turns: list[list[Span]] = []
    has_model = any(span.kind == "model" for span in spans)
    for span in spans:
        overlaps = turns and span.start < (turns[-1][-1].end or 0.0)
        if span.kind == "model" or not turns or not (has_model or overlaps):
            turns.append([])
        turns[-1].append(span)

    recorder, asked = StepRecorder(), list[object]()  # the ids of the last turn's calls
    for number, (first, *rest) in enumerate(turns):
        results = [message for message in first.news if message.role == "tool"]
        in_order = asked if len(asked) == len(results) else [None] * len(results)
        for message, place in zip(results, in_order, strict=True):
            if call_id := message.answers or place:  # a call that its span answered stays so
                recorder.result(call_id, message.text)
        for message in first.news:
            if message.role == "user" and not asked:
                recorder.heard(message.text, False if number else None)
        recorder.new_turn(first.start or None)
        if first.kind == "model":
            recorder.said("\n".join(message.text for message in first.output).strip())
            recorder.used(first.usage)
        pairs = _paired(first.calls, rest if first.kind == "model" else [first, *rest])
        ids = [c.get("id") or (s and s.call_id) or (number, n) for n, (c, s) in enumerate(pairs)]
        for call_id, (call, ran) in zip(ids, pairs, strict=True):
            _record_call(recorder, Record(call, id=call_id), ran, first.end)
        asked = ids[: len(first.calls)]
    return recorder


def _paired(calls: list[Record], spans: list[Span]) -> list[tuple[Record, Span | None]]:
    """Each call that a model asked for with the span that ran it, and then the other spans."""
    left = {span.id: span for span in spans}
    pairs: list[tuple[Record, Span | None]] = [(call, None) for call in calls]
    for level in range(3):
        waiting: dict[str, list[Span]] = defaultdict(list)
        for span in reversed(left.values()):
            waiting[_keys(span.call_id, span.name, span.arguments)[level]].append(span)
        for number, (call, ran) in enumerate(pairs):
            key = _keys(call.get("id"), call.get("name"), call.get("arguments"))[level]
            if key and not ran and waiting[key]:
                pairs[number] = call, left.pop(waiting[key].pop().id)
    return [*pairs, *((Record(), span) for span in left.values())]


def _keys(call_id: object, tool: object, arguments: object) -> tuple[str, str, str]:
    """Ways to recognise a call, the surest first."""
    return as_text(call_id), f"{tool} {sorted(_arguments(arguments).items())}", as_text(tool)


def _record_call(
    recorder: StepRecorder, call: Record, ran: Span | None, time: float | None
) -> None:
    call_id = call["id"]
    if ran is None:
        recorder.call(call_id, as_text(call.get("name")), call.get("arguments"), time)
        return
    recorder.call(call_id, ran.name, _arguments(ran.arguments or call.get("arguments")), ran.end)
    # Recording content is optional, and a result that was not recorded is not an empty one.
    if ran.result is not None or (ran.error is not None and ran.arguments is not None):
        recorder.result(call_id, ran.result or ran.error or "", ran.error is not None or None)


def _arguments(given: object) -> dict[str, object]:
    arguments = dict(as_arguments(given))
    if isinstance(named := arguments.get("kwargs"), dict) and "args" in arguments:  # a Python call
        return named | ({"args": arguments["args"]} if arguments["args"] else {})
    return arguments
