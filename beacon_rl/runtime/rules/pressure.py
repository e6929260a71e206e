"""The two counters, and the readings that the ladders take from them."""

from dataclasses import dataclass
from typing import NamedTuple

from beacon_rl.progress import Freshness
from beacon_rl.progress.tracker import Reading

RELIEF = 5.0  # pressure that a fresh step takes off: about one rung
RELIEF_FADES, LEAST_RELIEF = 30, 0.5  # over this many steps without a milestone, down to this
WAIT_COST = 0.25  # of a step spent waiting on purpose, or that nothing could have verified
NEW_ERROR_COST = 0.5  # of an error straight after another that differs only in a line or two


class Judgement(NamedTuple):
    """One step, as the counters see it."""

    fresh: bool
    failed: bool
    blind: bool  # a write or a bare acknowledgement: it changed something and showed nothing
    reads: bool
    waits: bool
    excused: bool  # a retry within its budget
    repeated: bool
    new_lines: int
    lines: int
    misjudged: int = 0  # earlier steps that passed as fresh, and that this one shows were not


def judge(
    seen: Reading, fresh: bool, freshness: Freshness, transient: bool, misjudged: int
) -> Judgement:
    """Describe the step that `freshness` has just observed."""
    evidence = seen.evidence
    bare = bool(evidence.acknowledged) and not seen.suite and not freshness.new_lines
    return Judgement(
        fresh=fresh,
        failed=seen.failed,
        blind=evidence.write is not None or bare,
        reads=seen.call.role == "read",
        waits=seen.call.role == "wait",
        excused=transient and freshness.repeated,
        repeated=freshness.repeated,
        new_lines=freshness.new_lines,
        lines=len(evidence.lines),
        misjudged=freshness.misjudged - misjudged,
    )


@dataclass
class Counters:
    since_milestone: int = 0
    since_fresh: int = 0
    pressure: float = 0.0  # stale steps, less what fresh ones took off
    drought: float = 0.0  # steps since verified progress
    verifiable: bool = False  # someone reports milestones; if not, new information must do
    failing: bool = False  # the last step that showed anything failed
    blind_fixes: int = 0  # changes since then that left the failure as it was
    just_failed: bool = False
    just_waited: bool = False

    def count(self, step: Judgement) -> bool:
        """Advance by one step. True if it counts against the run."""
        waiting = step.waits or self.just_waited
        cost = self._cost(step, waiting) * (1 + step.misjudged)
        self.pressure = max(self.pressure + cost, 0.0)
        self.since_milestone += 1
        self.since_fresh = 0 if step.fresh else self.since_fresh + 1
        self.drought += WAIT_COST if waiting or not self.verifiable else 1.0
        if step.fresh and not step.blind:
            self.blind_fixes = 0
            if not self.verifiable:
                self.drought = 0.0
        if not step.blind:
            self.failing = step.failed
        elif step.fresh and self.just_failed:
            self.blind_fixes += 1
        self.just_failed, self.just_waited = step.failed, step.waits and step.lines <= 1
        return cost > 0

    def _cost(self, step: Judgement, waiting: bool) -> float:
        if not step.fresh:
            if step.excused or (waiting and not step.failed):
                return WAIT_COST
            return 2 * WAIT_COST if waiting else 1.0
        relief = RELIEF
        if self.verifiable:
            relief = max(RELIEF * (1 - self.drought / RELIEF_FADES), LEAST_RELIEF)
        if step.blind:  # an attempted fix proves nothing until the result changes
            return 0.0 if self.failing else -relief
        if step.failed and self.just_failed and step.new_lines <= 2 and not waiting:
            return NEW_ERROR_COST
        if step.reads and step.new_lines and not step.repeated:  # a window that mostly overlaps
            return -relief * step.new_lines / step.lines
        return -relief

    def verified_progress(self) -> None:
        self.pressure, self.drought, self.blind_fixes = 0.0, 0.0, 0
