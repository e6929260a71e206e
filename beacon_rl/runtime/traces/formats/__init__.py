"""The formats of logs, one a file."""

from beacon_rl.runtime.traces.fields import Record, dig, listed
from beacon_rl.runtime.traces.formats.atif import AtifLog
from beacon_rl.runtime.traces.formats.base import LogFormat
from beacon_rl.runtime.traces.formats.claude_code import ClaudeCodeLog
from beacon_rl.runtime.traces.formats.codex import CodexExec, CodexRollout
from beacon_rl.runtime.traces.formats.gemini_cli import GeminiCliLog
from beacon_rl.runtime.traces.formats.inspect_ai import InspectLog
from beacon_rl.runtime.traces.formats.messages import MessageLines, MessageRuns, OtherMessageRuns
from beacon_rl.runtime.traces.formats.openhands import OpenHandsLog
from beacon_rl.runtime.traces.formats.rollouts import (
    NemoGymRollouts,
    VerifiersResults,
    VerifiersTraces,
)
from beacon_rl.runtime.traces.formats.spans import SpanLog
from beacon_rl.runtime.traces.formats.swe_agent import MiniSweAgentLog, SweAgentLog

# Where two could claim a record, the more particular comes first.
FORMATS: tuple[type[LogFormat], ...] = (
    AtifLog,
    NemoGymRollouts,
    VerifiersResults,
    VerifiersTraces,
    InspectLog,
    GeminiCliLog,
    MiniSweAgentLog,
    MessageRuns,
    SweAgentLog,
    OpenHandsLog,
    CodexRollout,
    CodexExec,
    SpanLog,
    ClaudeCodeLog,
    MessageLines,
    OtherMessageRuns,
)
FORMAT_NAMES = (
    "OpenAI or Anthropic messages, Claude Code, Codex, Gemini CLI, OpenHands, Inspect AI, "
    "OpenTelemetry or OpenInference spans, ATIF, mini-swe-agent, SWE-agent, verifiers, NeMo Gym "
    "or Harbor"
)


def unread_format(record: Record) -> str | None:
    """The name of the well-known format that this record is in, if we do not read it."""
    messages = listed(record.get("messages"))
    parts = isinstance(dig(messages, 0, "parts"), list) and dig(messages, 0, "info") is not None
    if parts or "sessionID" in record or dig(record, "info", "sessionID"):
        return "OpenCode"
    if record.get("type") in ("say", "ask") and "ts" in record:
        return "Cline"
    header = record.get("type") == "session" and "cwd" in record
    entry = record.get("type") == "message" and "parentId" in record
    roles = [dig(message, "role") for message in (record, record.get("message"), *messages)]
    if header or entry or "toolResult" in roles:
        return "pi"
    return "tau2-bench" if isinstance(record.get("simulations"), list) else None
