"""Token counts, under the names that providers and frameworks give them."""

from typing import NamedTuple

from beacon_rl.runtime.traces.fields import Record, dig

_INPUT = ("prompt_tokens", "input_tokens", "input")
_OUTPUT = ("completion_tokens", "output_tokens", "output")
_CACHED = (
    "prompt_tokens_details.cached_tokens",  # OpenAI chat
    "input_tokens_details.cached_tokens",  # Responses
    "cache_read_input_tokens",  # Anthropic
    "input_token_details.cache_read",  # LangChain
    "cached_input_tokens",  # Codex
    "input_tokens_cache_read",  # Inspect
    "cache_read_tokens",  # OpenHands
    "cached_tokens",  # ATIF
    "cached",  # Gemini CLI
)


class Usage(NamedTuple):
    """All the tokens of a model's turn, and two parts of them. Named as in `Step`."""

    tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0

    def plus(self, other: "Usage") -> "Usage":
        return Usage(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


def read_usage(usage: object) -> Usage:
    """What a `usage` object counts. Without one, everything is 0."""
    if not isinstance(usage, dict):
        return Usage()
    read = _count(usage, *_INPUT)
    if "input_tokens" in usage:  # Anthropic's leaves out what came from the cache or went into it
        read += _count(usage, "cache_read_input_tokens")
        read += _count(usage, "cache_creation_input_tokens")
    written = _count(usage, *_OUTPUT) + _count(usage, "thoughts")
    total = max(_count(usage, "total_tokens", "total"), read + written)
    return Usage(total, written, min(_count(usage, *_CACHED), total - written))


def _count(usage: Record, *paths: str) -> int:
    values = (dig(usage, *path.split(".")) for path in paths)
    # Exporters of spans, and spreadsheets, write numbers as text.
    numbers = (float(n) if isinstance(n, str) and n.isdecimal() else n for n in values)
    return next((int(n) for n in numbers if isinstance(n, int | float) and 0 < n < 1e15), 0)
