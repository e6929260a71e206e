"""The rules for steps that bring nothing new: working in vain, and waiting in vain."""

from dataclasses import dataclass

from beacon_rl.runtime.rules.base import Observation, Rule
from beacon_rl.runtime.rules.window import Window
from beacon_rl.runtime.verdicts import Ending

RETRY_COST, HALF, TRYING_COST = 0.25, 0.5, 0.4


@dataclass
class Stale(Window, Rule):
    """Recent steps bring nothing new, or only a trickle."""

    name = "stale"
    only_missed: bool = (
        True  # each step since the last fresh one was a new look-up that found nothing
    )

    def observe(self, step: Observation) -> bool:
        freshness, cost = step.tracker.freshness, 1.0
        fresh = step.fresh and not freshness.faint
        if step.verified:
            self.clear()
            return False
        if step.failure == "transient" and freshness.repeated:
            cost = RETRY_COST
        elif step.waiting:
            cost = HALF if step.seen.failed else 0.0
        elif step.reread or step.fresh:
            cost = HALF
        elif not freshness.repeated and self.pressure >= getattr(step.settings.stale, "replan", 0):
            cost = TRYING_COST  # it was told to change approach, and it does try other calls
        evidence = step.seen.evidence
        missed = evidence.tone < 0 and not (evidence.failed or freshness.repeated)
        if freshness.news == "new_measure" or (fresh and self.only_missed):
            self.gap = 0.0  # a slow counter, or a hit after some misses, is no trickle
        self.only_missed = fresh or (self.only_missed and missed)
        self.add(fresh, cost)
        return not fresh and cost > 0

    @property
    def count(self) -> float:
        return self.pressure

    def explain(self, step: Observation) -> tuple[str, Ending]:
        reason = "most recent steps brought nothing new"
        if step.fresh:
            reason = "recent steps brought next to nothing new"
        return reason, Ending.FATAL if step.failure else Ending.STALLED


@dataclass
class LongWait(Rule):
    """The agent waits on purpose, again and again, and nothing moves."""

    name = "wait"
    waits: int = 0

    def observe(self, step: Observation) -> bool:
        self.waits = 0 if step.fresh or step.verified else self.waits + step.waiting
        return step.waiting

    @property
    def count(self) -> float:
        return self.waits

    def explain(self, step: Observation) -> tuple[str, Ending]:
        return f"{self.waits} steps of waiting brought nothing new", Ending.STALLED
