"""The rules for outside errors: an outage that outlasts its budget, and a denial that stands."""

from dataclasses import dataclass, field

from beacon_rl.progress.bounded import trim
from beacon_rl.runtime.rules.base import Observation, Rule
from beacon_rl.runtime.rules.failures import MAX_TOOLS
from beacon_rl.runtime.verdicts import Ending


@dataclass
class Retries(Rule):
    """A tool has spent its budget of retries on errors that ought to pass."""

    name = "retries"
    used: dict[str, int] = field(default_factory=dict)  # by tool, since it last worked
    share: float = 0.0  # of its budget, that the last step's tool has spent

    def observe(self, step: Observation) -> bool:
        seen, self.share = step.seen, 0.0
        if step.failure == "transient" and step.seen.call.role != "wait":
            repeated = step.tracker.freshness.repeated
            used = self.used[seen.tool] = self.used.get(seen.tool, -repeated) + repeated
            trim(self.used, MAX_TOOLS)
            own = seen.spec.retry_budget
            self.share = (used + 1) / ((step.settings.retry_budget if own is None else own) + 1)
            return True
        if step.tracker.freshness.changed:  # after a fix, a call is not a retry
            self.used.clear()
        elif not seen.failed and not step.waiting:
            self.used.pop(seen.tool, None)
        return False

    @property
    def count(self) -> float:
        return self.share

    def explain(self, step: Observation) -> tuple[str, Ending]:
        return f"a tool still fails after {self.used[step.seen.tool]} retries", Ending.FATAL


@dataclass
class FatalError(Rule):
    """One call keeps meeting the same error that no retry can fix, with no news in between."""

    name = "fatal"
    denials: dict[str, int] = field(default_factory=dict)  # by call
    latest: int = 0

    def observe(self, step: Observation) -> bool:
        self.latest = 0
        if step.fresh:
            self.denials.clear()
        if step.failure == "permanent" and not step.waiting:
            call = str(step.seen.evidence.call)
            self.latest = self.denials[call] = self.denials.get(call, 0) + 1
            trim(self.denials, MAX_TOOLS)
        return self.latest > 0

    @property
    def count(self) -> float:
        return self.latest

    def explain(self, step: Observation) -> tuple[str, Ending]:
        return f"a call met an error that no retry can fix {self.latest} times", Ending.FATAL


@dataclass
class Refused(Rule):
    """One tool only answers with errors that it gave before, whatever else the agent does."""

    name = "refused"
    refusals: dict[str, int] = field(default_factory=dict)  # by tool

    def observe(self, step: Observation) -> bool:
        tool = step.seen.tool
        if step.verified:
            self.refusals.clear()
        refused = step.seen.evidence.failed and not (step.fresh or step.waiting or step.seen.suite)
        if refused and step.failure != "transient":
            self.refusals[tool] = self.refusals.get(tool, 0) + 1
            trim(self.refusals, MAX_TOOLS)
            return True
        self.refusals.pop(tool, None)
        return False

    @property
    def count(self) -> float:
        return max(self.refusals.values()) if self.refusals else 0

    def explain(self, step: Observation) -> tuple[str, Ending]:
        reason = f"a tool has refused {self.count} calls in a row, and said nothing new"
        return reason, Ending.FATAL if step.failure else Ending.STALLED
