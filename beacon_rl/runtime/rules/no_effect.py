"""The rules for changes that lead nowhere: a check, a score or the milestones stand still."""

from dataclasses import dataclass, field

from beacon_rl.progress.bounded import trim
from beacon_rl.runtime.rules.base import Observation, Rule
from beacon_rl.runtime.rules.window import RELIEF, Window
from beacon_rl.runtime.verdicts import Ending, Level

MAX_FILES = 50
UNVERIFIABLE_COST = 0.25  # of a wait, or of a step that nothing could have verified


@dataclass
class UnchangedCheck(Window, Rule):
    """New changes keep leaving a check as it was.

    A check that passes may stay as it is. So may one that says neither yes nor no, as long as the
    changes move on from one file to the next.
    """

    name = "check"
    files: list[int] = field(default_factory=list)  # those written lately
    changed: bool = False  # since the last check
    moved_on: bool = False

    def observe(self, step: Observation) -> bool:
        evidence, freshness = step.seen.evidence, step.tracker.freshness
        if step.verified:
            self.clear()
            self.changed = False
        elif freshness.changed:
            self.changed = True
            if evidence.write and evidence.write.file not in self.files:
                self.files.append(evidence.write.file)
                trim(self.files, MAX_FILES)
                self.moved_on = True
            elif not evidence.write and evidence.shape.role is None:
                self.moved_on = True
        elif self.changed and _is_check(step):
            failing = step.seen.failed or (evidence.tone < 0 and not step.seen.suite)
            passing = not failing and (
                step.seen.suite or evidence.tone > 0 or not evidence.result.lines
            )
            if step.fresh or failing or not (passing or self.moved_on):
                self.add(step.fresh, relief=RELIEF if passing else 1.0)
                self.changed = self.moved_on = False
                return not step.fresh
        return False

    @property
    def count(self) -> float:
        return self.pressure

    def explain(self, step: Observation) -> tuple[str, Ending]:
        return f"{self.pressure:g} changes left a check's result as it was", Ending.UNREACHABLE


@dataclass
class FlatScore(Rule):
    """Fixes keep applying while a score stays below its target."""

    name = "score"
    fixes: int = 0  # scored since the best
    flat: float = 0.0  # the same, counting half where no target says that the score is too low
    fixed: bool = False  # something was tried since the last score

    def observe(self, step: Observation) -> bool:
        freshness, score = step.tracker.freshness, step.tracker.scored
        self.fixed |= freshness.changed or not (freshness.repeated or step.seen.call.role == "read")
        if step.verified:
            self.fixes, self.flat = 0, 0.0
        if score is None:
            return False
        if score.target is None:
            score = score._replace(target=step.settings.target_score)
        first = step.tracker.first_score
        fixed, self.fixed = self.fixed and not (first or step.verified), False
        if score.met or first:
            self.fixes, self.flat = 0, 0.0
        elif fixed:
            self.fixes += 1
            self.flat += 0.5 if score.target is None else 1.0
        return fixed

    @property
    def count(self) -> float:
        return self.flat

    def explain(self, step: Observation) -> tuple[str, Ending]:
        return f"{self.fixes} fixes did not improve on the best score", Ending.UNREACHABLE

    def ceiling(self, step: Observation) -> Level:
        """A score read from output halts a run only if the rest of the output stands still too."""
        score = step.tracker.scored
        if score is None or score.target is None:
            return Level.ASK if step.settings.target_score is None else Level.STOP
        has_words = step.tracker.freshness.news in ("new_words", "new_phrases")
        return Level.REPLAN if has_words else Level.STOP


@dataclass
class NoMilestone(Rule):
    """Nothing is verified for a long time. Where nobody reports milestones, information will do."""

    name = "milestone"
    steps: float = 0.0

    def observe(self, step: Observation) -> bool:
        informed = step.fresh and not step.tracker.freshness.changed
        if step.verified or (informed and not step.verifiable):
            self.steps = 0.0
        else:
            self.steps += 1.0 if step.verifiable and not step.waiting else UNVERIFIABLE_COST
        return True

    @property
    def count(self) -> float:
        return self.steps

    def explain(self, step: Observation) -> tuple[str, Ending]:
        if step.verifiable:
            return "no milestone has been reached for a long time", Ending.STALLED
        return "for a long time, nothing has confirmed the changes made", Ending.STALLED


def _is_check(step: Observation) -> bool:
    """Whether a step shows how things stand, as against reading a file or making a change."""
    call = step.seen.call
    if call.role in ("write", "action", "think") or step.waiting or step.failure == "transient":
        return False
    if call.searches or (call.role == "read" and (call.path or call.command)):
        return False
    return step.tracker.freshness.repeated or (step.seen.failed and not step.fresh)
