"""Noticing that fixes keep applying while a score stays flat below its target."""

from dataclasses import dataclass

from beacon_rl.progress.patterns import lazy
from beacon_rl.runtime.verdicts import Ending, Finding, Level

MIN_GAIN = 0.01  # of the target; a smaller rise is flat
MAX_LENGTH, MAX_BARE_LENGTH = 2000, 200

_NUMBER = r"""["']?(?: is| of)?[ :=]{0,3}(-?\d{1,9}(?:\.\d{1,20})?)"""
_NAMES = ("score", "accuracy", "coverage")  # higher is better
_SCORE = lazy(
    rf"(?<!target.)(?<!minimum.)(?<!required.)(?<!passing.)(?:{'|'.join(_NAMES)}){_NUMBER}"
)
_TARGET = lazy(
    r"(?:threshold|target|required|minimum|needs?|pass mark|passing)(?:.score|.accuracy|.coverage)?"
    + _NUMBER
)


def read_score(output: str) -> tuple[float | None, float | None]:
    """The score and target in "score 6.1, threshold 8". A score alone must be in a short result."""
    text = output.lower() if len(output) <= MAX_LENGTH else ""
    if not any(name in text for name in _NAMES) or len(scores := _SCORE().findall(text)) != 1:
        return None, None
    if target := _TARGET().search(text):
        return float(scores[0]), float(target[1])
    return float(scores[0]) if len(text) <= MAX_BARE_LENGTH else None, None


@dataclass
class ScoreWatch:
    scored: bool = False
    best: float = 0.0
    fixes: int = 0  # scored since the best
    flat: float = 0.0  # the same, counting half where no target says that the score is too low
    fixed: bool = False  # something was tried since the last score

    def improves(self, score: float, target: float | None) -> bool:
        """Record a score, and say whether it beats the best so far."""
        first, fixed, met = not self.scored, self.fixed, target is not None and score >= target
        self.scored, self.fixed = not met, False  # after a pass, scores are of something else
        if first or met or score > self.best + MIN_GAIN * abs(target or self.best):
            self.best = score
            self.forgive()
            return not first
        self.fixes += fixed
        self.flat += fixed * (0.5 if target is None else 1.0)
        return False

    def forgive(self) -> None:
        self.fixes, self.flat = 0, 0.0

    def finding(self, patience: float, target: float | None = None) -> Finding | None:
        if self.flat < patience / 2:
            return None
        reason = f"{self.fixes} fixes left the best score at {self.best:g}"
        if target is not None:
            reason += f"; the target is {target:g}"
        level = Level.NOTICE if self.flat < patience * 0.75 else Level.REPLAN
        if self.flat >= patience:
            level = Level.ASK if target is None else Level.STOP
        return Finding(level, reason, Ending.UNREACHABLE)
