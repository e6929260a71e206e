"""What every rule is: a named counter, read against a ladder."""

from typing import ClassVar, NamedTuple

from beacon_rl.progress import Tracker
from beacon_rl.progress.tracker import Reading
from beacon_rl.runtime.rules.failures import FailureKind
from beacon_rl.runtime.settings import Settings
from beacon_rl.runtime.verdicts import Ending, Level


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


class Rule:
    """A rule sees no other rule. Its dataclass fields are its stored state, and hold no text."""

    name: ClassVar[str]

    def observe(self, step: Observation) -> bool:
        """Advance by one step, and say whether that step counts against the run."""
        raise NotImplementedError

    @property
    def count(self) -> float:
        """What the rule's ladder reads."""
        raise NotImplementedError

    def explain(self, step: Observation) -> tuple[str, Ending]:
        """The reason for an alarm, which quotes nothing, and the name that a halt would get."""
        raise NotImplementedError

    def ceiling(self, step: Observation) -> Level:
        """The highest level that the evidence of this step supports."""
        return Level.STOP
