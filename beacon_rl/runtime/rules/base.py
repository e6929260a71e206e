"""What every rule is: a named counter, read against a ladder."""

from typing import ClassVar, NamedTuple

from beacon_rl.progress import Tracker
from beacon_rl.progress.bounded import trim
from beacon_rl.progress.tracker import Reading
from beacon_rl.runtime.rules.failures import FailureKind
from beacon_rl.runtime.settings import Settings
from beacon_rl.runtime.verdicts import Ending, Level

MAX_KEYS = 100


class Observation(NamedTuple):
    """One step, as the rules see it."""

    seen: Reading
    tracker: Tracker  # which has just observed it
    settings: Settings
    fresh: bool
    verified: bool  # it reached a milestone, or a new best score
    verifiable: bool  # someone reports milestones
    waiting: bool  # it is a wait, or the look that follows a bare sleep
    reread: bool  # it reads again what the first compaction since any change removed
    failure: FailureKind | None
    now: float


class Rule:
    """A rule sees no other rule. Its attributes are its stored state, and hold no free text.

    Attributes:
        count: What the rule's ladder reads.
        tally: Counts by tool, call or result.
    """

    name: ClassVar[str]
    reason: ClassVar[str]  # for an alarm; it may show the count
    ending: ClassVar[Ending | None] = None  # by default `stalled`, or `fatal` at an outside error

    def __init__(self) -> None:
        self.count = 0.0
        self.tally: dict[str, float] = {}

    def observe(self, step: Observation) -> Level | None:
        """Advance by one step. If it counts against the run, say how high an alarm may go."""
        raise NotImplementedError

    def add(self, key: object, amount: float = 1.0) -> float:
        """Add to one of the tallies, and return it."""
        total = self.tally[str(key)] = self.tally.pop(str(key), 0.0) + amount
        trim(self.tally, MAX_KEYS)
        return total
