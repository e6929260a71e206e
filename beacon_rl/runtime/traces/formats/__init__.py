"""The formats of logs, one a file."""

from beacon_rl.runtime.traces.formats.atif import Atif
from beacon_rl.runtime.traces.formats.base import Format
from beacon_rl.runtime.traces.formats.claude_code import ClaudeCode
from beacon_rl.runtime.traces.formats.codex import CodexExec, CodexRollout
from beacon_rl.runtime.traces.formats.gemini_cli import GeminiCli
from beacon_rl.runtime.traces.formats.inspect_ai import Inspect
from beacon_rl.runtime.traces.formats.messages import MessageLines, MessageRuns, OtherMessageRuns
from beacon_rl.runtime.traces.formats.openhands import OpenHands
from beacon_rl.runtime.traces.formats.spans import Spans
from beacon_rl.runtime.traces.formats.swe_agent import MiniSweAgent, SweAgent

# Where two could claim a record, the more particular comes first.
FORMATS: tuple[type[Format], ...] = (
    Atif,
    Inspect,
    GeminiCli,
    MiniSweAgent,
    MessageRuns,
    SweAgent,
    OpenHands,
    CodexRollout,
    CodexExec,
    Spans,
    ClaudeCode,
    MessageLines,
    OtherMessageRuns,
)
FORMAT_NAMES = (
    "OpenAI or Anthropic messages, Claude Code, Codex, Gemini CLI, OpenHands, Inspect AI, "
    "OpenTelemetry or OpenInference spans, ATIF, mini-swe-agent or SWE-agent"
)
