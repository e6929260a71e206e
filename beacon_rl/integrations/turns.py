"""The progress of a tool-using conversation, turn by turn, for the TRL and verl trainers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any
from zlib import crc32

from beacon_rl.errors import InputError
from beacon_rl.progress import Progress, Step, ToolSpec, Tracker
from beacon_rl.progress.calls import as_text
from beacon_rl.progress.output import encoded
from beacon_rl.progress.tracker import Verifier

Verifiers = Mapping[str, Verifier]
# The paper pays one success for a milestone, and these trainers' rewards are mostly from 0 to 1.
DEFAULT_CREDIT = {"milestone_reward": 1.0}


def tracker_for(
    milestones: Verifiers | Callable[[Any], Verifiers],
    row: Mapping[str, Any],
    tools: Mapping[str, ToolSpec] | None = None,
) -> Tracker:
    """A tracker for one conversation about `row`, with verifiers that may depend on it."""
    verifiers = milestones(row) if callable(milestones) else milestones
    if not (isinstance(verifiers, Mapping) and all(map(callable, verifiers.values()))):
        raise InputError(f"milestones must give a dict of names and verifiers, not {verifiers!r}")
    return Tracker(milestones=verifiers, tools=tools)


class Turns:
    """One conversation. A turn is one message of the model, with any number of calls."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self.progress: list[Progress] = []
        self.states = [0]  # before each turn: a hash of the results that the model had just read

    def add(self, calls: Sequence[Step]) -> Progress:
        """Judge the next turn. It is fresh, or reaches a milestone, if one of its calls does."""
        judged = [
            self._tracker.observe(replace(call, same_turn=index > 0))
            for index, call in enumerate(calls)
        ]
        reached = tuple(name for each in judged for name in each.milestones)
        self.progress.append(Progress(any(each.fresh for each in judged), reached))
        self.states.append(crc32(encoded("\0".join(as_text(call.event.result) for call in calls))))
        return self.progress[-1]
