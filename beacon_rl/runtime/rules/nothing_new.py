"""The rules for steps that bring nothing new: working, asking and waiting in vain."""

from beacon_rl.runtime.rules.base import Observation, Rule
from beacon_rl.runtime.verdicts import Level

WINDOW = 4  # stale steps: news that comes no more often than this is a trickle
RELIEF = 3.0  # what other news takes off the count
RETRY_COST, TRYING_COST, HALF = 1 / 4, 1 / 3, 1 / 2


class Stale(Rule):
    """Recent steps bring nothing new, or only a trickle."""

    name, reason = "stale", "most recent steps brought nothing new"
    gap = misses = 0.0  # since the last fresh step: the stale ones, and new look-ups that missed

    def observe(self, step: Observation) -> Level | None:
        freshness, evidence, cost = step.tracker.freshness, step.seen.evidence, 1.0
        if step.verified or (step.fresh and not freshness.faint):
            # The misses before a hit are a search, and the polls before a status moves are a wait.
            misses = self.misses * (step.seen.tool in self.tally)
            polled = evidence.brief and self.tally.get(str(evidence.call)) == self.gap
            earned = self.gap if polled or freshness.news == "new_measure" else misses
            relief = earned + RELIEF * (self.gap - earned < WINDOW)
            self.count = 0.0 if step.verified else max(self.count - relief, 0.0)
            self.gap, self.misses, self.tally = 0.0, 0.0, {}
            return None
        if step.failure == "transient" and freshness.repeated:
            cost = RETRY_COST
        elif step.waiting:
            cost = HALF if step.seen.failed else 0.0
        elif step.reread or step.fresh:
            cost = HALF
        self.gap += cost
        if evidence.result.lines and not evidence.failed:
            self.add(evidence.call, cost)
        warned = self.count >= step.settings.ladders[self.name].replan
        if warned and not freshness.repeated:  # it was told to change approach, and it does try
            cost = min(cost, TRYING_COST)
        self.count += cost
        missed = evidence.tone < 0 and evidence.brief and step.seen.call.role in (None, "read")
        if missed and not (evidence.failed or freshness.repeated):
            self.misses += cost
            self.add(step.seen.tool)
        return Level.STOP if cost else None


class Refused(Rule):
    """One tool only answers with errors that it gave before, whatever else the agent finds."""

    name, reason = "refused", "a tool has refused {:g} calls in a row, and said nothing new"

    def observe(self, step: Observation) -> Level | None:
        excused = step.fresh or step.waiting or step.seen.suite or step.failure == "transient"
        refused = step.seen.failed and not excused
        if step.verified:
            self.tally.clear()
        elif refused:
            self.add(step.seen.tool)
        else:
            self.tally.pop(step.seen.tool, None)
        self.count = max(self.tally.values(), default=0.0)
        return Level.STOP if refused and self.tally.get(step.seen.tool) == self.count else None


class LongWait(Rule):
    """The agent waits on purpose, again and again, and nothing moves."""

    name, reason = "wait", "{:g} steps of waiting brought nothing new"

    def observe(self, step: Observation) -> Level | None:
        self.count = 0.0 if step.fresh or step.verified else self.count + step.waiting
        return Level.STOP if step.waiting else None
