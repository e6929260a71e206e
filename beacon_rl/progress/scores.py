"""A score that a checker states in its output, together with the threshold that it must reach."""

from typing import NamedTuple

from beacon_rl.progress.patterns import lazy

MAX_LENGTH = 2000  # a longer result is a document, which may mention any score

_HIGHER = ("score", "accuracy", "coverage", "precision", "recall", "rating", "grade")
_LOWER = ("loss", "error", "brier", "latency", "perplexity")
_GOALS = ("threshold", "target", "goal", "required", "minimum", "need", "pass mark", "passing")
_VALUE = r"""["']?(?: is| of)?[ :=]{0,3}(-?\d{1,9}(?:\.\d{1,20})?)"""
_MEASURE = rf"\b((?:{'|'.join(_LOWER)})(?: rate| score)?|{'|'.join(_HIGHER)})"
_SCORE = lazy(_MEASURE + _VALUE)
_GOAL = lazy(rf"\b(?:{'|'.join(_GOALS)})s?(?:.(?:{'|'.join(_HIGHER + _LOWER)}))?{_VALUE}")


class Score(NamedTuple):
    """A score and its target. `sign` is -1 where lower is better."""

    value: float
    target: float | None
    sign: int = 1

    @property
    def met(self) -> bool:
        return self.target is not None and self.sign * (self.value - self.target) >= 0


def read_score(output: str) -> Score | None:
    """The score in "score 6.1, threshold 8". Without a threshold a number verifies nothing."""
    text = output.lower() if len(output) <= MAX_LENGTH else ""
    if not any(word in text for word in _GOALS) or not (goal := _GOAL().search(text)):
        return None
    scores = _SCORE().findall(text[: goal.start()] + "\n" + text[goal.end() :])
    if len(scores) != 1:
        return None
    return Score(float(scores[0][1]), float(goal[1]), -1 if scores[0][0].startswith(_LOWER) else 1)
