"""Claude Code's transcripts and its `--output-format stream-json`, and iFlow's, which are alike."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from beacon_rl.progress import Episode
from beacon_rl.runtime.message_content import (
    as_text,
    claude_code_text,
    gemini_result,
    is_typed,
    without_tag,
)
from beacon_rl.runtime.traces.fields import Record, dig, listed
from beacon_rl.runtime.traces.formats.base import LogFile, LogFormat
from beacon_rl.runtime.traces.formats.messages import record_blocks
from beacon_rl.runtime.traces.recorder import StepRecorder

_MAIN_AGENT = ""
_BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation")


class ClaudeCodeLog(LogFormat):
    """One episode for the main agent and one for each subagent, since each has its own context."""

    shows_every_call = True

    def __init__(self, log: LogFile) -> None:
        super().__init__(log)
        self._session = ""
        self._sessions: dict[str, dict[str, StepRecorder]] = {}
        self._agent_of: dict[str, str] = {}  # by the record's uuid
        self._responses: dict[str, set[str]] = {}  # the calls in each, by its id
        self._questions: set[str] = set()

    def claims(self, record: Record) -> bool:
        kind = record.get("type")
        if kind is None or "role" in record:
            return False
        has_message = kind in ("user", "assistant") and isinstance(record.get("message"), dict)
        return has_message or "uuid" in record or kind in _BOOKKEEPING

    def add(self, record: Record, source: str) -> Iterable[Episode]:
        uuid = str(record.get("uuid") or f"{source}, {len(self._agent_of)}")
        if uuid not in self._agent_of:  # resuming a session can write its history again
            self._agent_of[uuid] = agent = self._agent(record, uuid)
            if record.get("type") in ("user", "assistant", "system") or _queued_prompt(record):
                self._record(self._agents(record)[agent], record)
        return ()

    def finish(self) -> Iterator[Episode]:
        for session, agents in self._sessions.items():
            for agent in sorted(agents, key=bool):
                name = f"{session}/agent-{agent}" if agent else session
                yield from self.log.session(agents[agent], name)

    def _agents(self, record: Record) -> dict[str, StepRecorder]:
        """A new session id starts a new run, unless the record continues the last one."""
        last = self._session
        session = str(record.first_of("sessionId", "session_id") or last or self.log.path.stem)
        if session not in self._sessions:
            continues = last and str(record.get("parentUuid")) in self._agent_of
            self._sessions[session] = (
                self._sessions.pop(last) if continues else defaultdict(StepRecorder)
            )
        self._session = session
        return self._sessions[session]

    def _agent(self, record: Record, uuid: str) -> str:
        if not record.get("isSidechain"):
            return str(record.get("parent_tool_use_id") or _MAIN_AGENT)
        # Version 1 has no agentId, and interleaves its subagents' chains in the session's own file.
        parent = record.get("parentUuid") or record.get("logicalParentUuid")
        return str(record.get("agentId") or self._agent_of.get(str(parent)) or uuid)

    def _record(self, recorder: StepRecorder, record: Record) -> None:
        if record.get("subtype") == "compact_boundary" or record.get("isCompactSummary"):
            recorder.compaction()
        elif prompt := _queued_prompt(record):
            _record_prompt(recorder, record.object_at("attachment"), prompt)
        elif record["type"] == "assistant":
            self._record_response(recorder, record)
        elif record["type"] == "user":
            content = Record.of(record.get("message"), "`message`").get("content")
            text = record_blocks(recorder, content, record.time, result_text=_result_text)
            _record_prompt(recorder, record, text)
            asked = str(dig(content, 0, "tool_use_id")) in self._questions
            timed_out = dig(record, "toolUseResult", "afkTimeoutMs")
            if asked and not dig(content, 0, "is_error") and not timed_out:
                recorder.person_spoke()

    def _record_response(self, recorder: StepRecorder, record: Record) -> None:
        """A response has a record for each block, and each of them repeats its usage."""
        message, time = Record.of(record.get("message"), "`message`"), record.time
        response_id, content = message.get("id"), message.get("content")
        blocks = [block for block in listed(content) if dig(block, "type") == "tool_use"]
        calls = {str(block.get("id")): block.get("name") for block in blocks}
        self._questions |= {call for call, tool in calls.items() if tool == "AskUserQuestion"}
        known = self._responses.setdefault(str(response_id), set())
        if response_id and calls and known.issuperset(calls):  # written again, under a new uuid
            return
        known.update(calls)
        recorder.model_speaks(response_id, time)
        recorder.said(record_blocks(recorder, content, time))
        recorder.used(message.get("usage"), response_id)


def _queued_prompt(record: Record) -> str:
    """What a person typed while the agent was working."""
    queued = record.get("attachment")
    typed = dig(queued, "type") == "queued_command" and dig(queued, "commandMode") == "prompt"
    return as_text(dig(queued, "prompt")) if typed else ""


def _record_prompt(recorder: StepRecorder, record: Record, text: str) -> None:
    text = without_tag(text, "system-reminder")
    if text.startswith("<command-name>"):  # such as /clear, which the model does not answer
        recorder.person_spoke()
    elif is_typed(text):
        machine = record.get("isMeta") or dig(record, "origin", "kind") not in (None, "human")
        recorder.heard(text, person=not machine)
    elif text:
        recorder.turn_ends()


def _result_text(content: object) -> str:
    if parts := dig(content, "responseParts"):  # iFlow
        return gemini_result(parts)[0]
    return claude_code_text(as_text(content))
