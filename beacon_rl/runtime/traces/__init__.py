"""Readers that turn agents' logs, in each tool's own format, into episodes."""

from beacon_rl.runtime.traces.reader import read_episodes
from beacon_rl.runtime.traces.writer import write_episodes

__all__ = ["read_episodes", "write_episodes"]
