"""Keeping what is remembered of a run small."""

from typing import Any


def trim(items: dict[Any, Any] | list[Any], limit: int) -> None:
    """Drop the oldest items beyond `limit`."""
    while len(items) > limit:
        del items[next(iter(items)) if isinstance(items, dict) else 0]
