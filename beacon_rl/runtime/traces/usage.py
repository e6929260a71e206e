"""Token counts, under the names that providers and frameworks give them, and their price."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from beacon_rl.progress import Step
from beacon_rl.runtime.traces.fields import dig

PRICE_SYNTAX = "INPUT,OUTPUT[,CACHED[,CACHE_WRITE]]"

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
_CACHE_WRITES = (
    "prompt_tokens_details.cache_write_tokens",  # OpenAI chat
    "input_tokens_details.cache_write_tokens",  # Responses
    "cache_creation_input_tokens",  # Anthropic
    "input_token_details.cache_creation",  # LangChain
    "prompt_tokens_details.cache_creation_tokens",  # LiteLLM
    "cache_write_input_tokens",  # Codex
    "input_tokens_cache_write",  # Inspect
    "cache_write_tokens",  # OpenHands
    "extra.cache_creation_input_tokens",  # ATIF
)


class Usage(NamedTuple):
    """All the tokens of a model's turn, and three parts of them. Named as in `Step`."""

    tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0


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
    cached = min(_count(usage, *_CACHED), total - written)
    cache_writes = min(_count(usage, *_CACHE_WRITES), total - written - cached)
    return Usage(total, written, cached, cache_writes)


def _count(usage: object, *paths: str) -> int:
    values = (dig(usage, *path.split(".")) for path in paths)
    # Exporters of spans, and spreadsheets, write numbers as text.
    numbers = (float(n) if isinstance(n, str) and n.isdecimal() else n for n in values)
    return next((int(n) for n in numbers if isinstance(n, int | float) and 0 < n < 1e15), 0)


class Price(NamedTuple):
    """The price of a million tokens of each kind, in any currency. NaN is one that we lack."""

    input: float
    output: float = math.nan
    cached: float = math.nan
    cache_write: float = math.nan

    def of(self, step: Step) -> float:
        """The cost of a step, or NaN if that needs a price or a count that we lack."""
        is_flat = math.isnan(self.output) or self.output == self.input
        if step.tokens and step.output_tokens is None and not is_flat:
            return math.nan
        amounts = zip(_by_kind(step), self, strict=True)
        return sum(tokens * price for tokens, price in amounts if tokens) / 1e6

    def gaps(self, steps: Iterable[Step]) -> set[str]:
        """What keeps us from pricing these steps, in words."""
        found = set()
        for step in (step for step in steps if math.isnan(self.of(step))):
            kinds = zip(self._fields, _by_kind(step), self, strict=True)
            found |= {
                f"the logs have {kind.replace('_', '-')} tokens, and --price has no {kind.upper()}"
                for kind, tokens, price in kinds
                if tokens and math.isnan(price)
            } or {"the logs do not say which of their tokens are output"}
        return found


def _by_kind(step: Step) -> tuple[int, ...]:
    parts = step.output_tokens or 0, step.cached_tokens or 0, step.cache_write_tokens or 0
    return (step.tokens or 0) - sum(parts), *parts


def no_money_because(gaps: Iterable[str]) -> str:
    return f"no sum of money is given (--price {PRICE_SYNTAX}): {'; '.join(sorted(gaps))}"
