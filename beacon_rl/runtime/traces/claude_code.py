"""Claude Code's transcripts, and its `--output-format stream-json`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from beacon_rl.progress import Episode
from beacon_rl.runtime.traces.fields import Record, as_object, as_time, located
from beacon_rl.runtime.traces.messages import record_blocks
from beacon_rl.runtime.traces.recorder import StepRecorder

_MAIN_AGENT = ""
_KEYS = ("sessionId", "session_id", "uuid", "leafUuid", "messageId")
# Claude Code files these under the user's name, but nobody typed them to the agent.
_NOT_PROMPTS = ("<local-command-", "<bash-", "<task-notification", "<system-reminder", "[Request ")


def is_transcript_record(value: object) -> bool:
    if not isinstance(value, dict) or "type" not in value or "role" in value:
        return False
    return any(key in value for key in (*_KEYS, "message")) or value["type"] == "summary"


def read_transcript(records: Iterable[tuple[str, object]], path: Path) -> Iterator[Episode]:
    """One episode for the main agent and one for each subagent, since each has its own context."""
    recorders: dict[str, StepRecorder] = defaultdict(StepRecorder)
    agent_of: dict[str, str] = {}  # by the record's uuid
    session = path.stem
    for source, value in records:
        with located(source):
            record = as_object(value, "a transcript record")
            uuid = str(record.get("uuid") or source)
            if uuid in agent_of:  # resuming a session can write its history again
                continue
            agent_of[uuid] = agent = _agent(record, uuid, agent_of)
            if record.get("type") in ("user", "assistant", "system"):
                session = str(record.get("sessionId") or record.get("session_id") or session)
                _record(recorders[agent], record)
    for agent in sorted(recorders, key=bool):
        name = f"{session}/agent-{agent}" if agent else session
        yield recorders[agent].episode(name, str(path))


def _agent(record: Record, uuid: str, agent_of: dict[str, str]) -> str:
    if not record.get("isSidechain"):
        return str(record.get("parent_tool_use_id") or _MAIN_AGENT)
    # Version 1 has no agentId, and interleaves its subagents' chains in the session's own file.
    parent = record.get("parentUuid") or record.get("logicalParentUuid")
    return str(record.get("agentId") or agent_of.get(str(parent)) or uuid)


def _record(recorder: StepRecorder, record: Record) -> None:
    if record.get("subtype") == "compact_boundary" or record.get("isCompactSummary"):
        recorder.compaction()
    elif record["type"] != "system":
        content = as_object(record.get("message"), "`message`").get("content")
        text = record_blocks(recorder, content, as_time(record.get("timestamp"))).lstrip()
        typed = text and not record.get("isMeta") and not text.startswith(_NOT_PROMPTS)
        if record["type"] == "user" and typed:
            recorder.user_turn()
