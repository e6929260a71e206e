"""The rules for outside errors: an outage that outlasts its budget, and a denial that stands."""

from beacon_rl.progress.bounded import trim
from beacon_rl.runtime.rules.base import MAX_KEYS, Observation, Rule
from beacon_rl.runtime.rules.failures import back_off
from beacon_rl.runtime.verdicts import Ending, Level


class Retries(Rule):
    """A tool spends its budget of retries on errors that ought to pass. The count is a share."""

    name, reason = "retries", "a tool keeps failing, though it is retried"
    ending = Ending.FATAL

    def __init__(self) -> None:
        super().__init__()
        self.not_before: dict[str, float] = {}  # when each tool may be called again

    def observe(self, step: Observation) -> Level | None:
        seen, self.count = step.seen, 0.0
        if step.failure == "transient" and seen.call.role != "wait":
            used = self.add(seen.tool, seen.tool in self.tally and step.tracker.freshness.repeated)
            self.not_before[seen.tool] = step.now + back_off(seen.output, used)
            trim(self.not_before, MAX_KEYS)
            own = seen.spec.retry_budget
            self.count = (used + 1) / ((step.settings.retry_budget if own is None else own) + 1)
            return Level.STOP
        if step.tracker.freshness.changed:  # after a fix, a call is not a retry
            self.tally.clear()
        if not seen.failed and not step.waiting:
            self.tally.pop(seen.tool, None)
            self.not_before.pop(seen.tool, None)
        return None


class FatalError(Rule):
    """One call keeps meeting the same error that no retry can fix, with no news in between."""

    name, reason = "fatal", "a call met an error that no retry can fix {:g} times"
    ending = Ending.FATAL

    def observe(self, step: Observation) -> Level | None:
        if step.fresh:
            self.tally.clear()
        denied = step.failure == "permanent" and not step.waiting
        self.count = self.add(step.seen.evidence.call) if denied else 0.0
        return Level.STOP if denied else None
