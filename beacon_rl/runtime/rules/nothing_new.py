"""The rules for steps that bring nothing new: working in vain, and waiting in vain."""

from beacon_rl.runtime.rules.base import Observation, Rule
from beacon_rl.runtime.verdicts import Level

WINDOW = 4  # stale steps: news that comes no more often than this is a trickle
RELIEF = 3.0  # what other news takes off the count
RETRY_COST, HALF = 0.25, 0.5


class Stale(Rule):
    """Recent steps bring nothing new, or only a trickle."""

    name, reason = "stale", "most recent steps brought nothing new"
    gap = misses = 0.0  # since the last fresh step: the stale ones, and new look-ups that missed

    def observe(self, step: Observation) -> Level | None:
        freshness, evidence, cost = step.tracker.freshness, step.seen.evidence, 1.0
        if step.verified or (step.fresh and not freshness.faint):
            # The misses before a hit are a search, and the polls before a counter moves are a wait.
            earned = self.gap if freshness.news == "new_measure" else self.misses
            relief = earned + RELIEF * (self.gap - earned < WINDOW)
            self.count = 0.0 if step.verified else max(self.count - relief, 0.0)
            self.gap = self.misses = 0.0
            return None
        if step.failure == "transient" and freshness.repeated:
            cost = RETRY_COST
        elif step.waiting:
            cost = HALF if step.seen.failed else 0.0
        elif step.reread or step.fresh:
            cost = HALF
        elif not freshness.repeated and self.count >= step.settings.ladders[self.name].replan:
            cost = HALF  # it was told to change approach, and it does try other calls
        self.count += cost
        self.gap += cost
        missed = evidence.tone < 0 and evidence.brief and step.seen.call.role in (None, "read")
        self.misses += cost * (missed and not (evidence.failed or freshness.repeated))
        return Level.STOP if cost else None


class LongWait(Rule):
    """The agent waits on purpose, again and again, and nothing moves."""

    name, reason = "wait", "{:g} steps of waiting brought nothing new"

    def observe(self, step: Observation) -> Level | None:
        self.count = 0.0 if step.fresh or step.verified else self.count + step.waiting
        return Level.STOP if step.waiting else None
