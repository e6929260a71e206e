"""Readers that turn agents' logs, in each tool's own format, into episodes."""

from beacon_rl.runtime.traces.reader import read_episodes

__all__ = ["read_episodes"]
