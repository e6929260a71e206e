"""Milestones count once, so undoing and redoing earns nothing."""

import math
from collections.abc import Iterable, Iterator


class BestScore:
    """A score is a milestone when it beats the best so far by more than `min_gain`.

    With no `best` to start from, the first score only sets it.
    """

    __slots__ = ("best", "min_gain")

    def __init__(self, best: float | None = None, min_gain: float = 0.0) -> None:
        self.best, self.min_gain = best, min_gain

    def beaten_by(self, score: float) -> bool:
        """Note a score. One that is NaN or infinite changes nothing."""
        if not math.isfinite(score):
            return False
        beaten = self.best is not None and score > self.best + self.min_gain
        if beaten or self.best is None:
            self.best = score
        return beaten


class MilestoneLedger:
    """The names of the milestones reached so far, in order."""

    __slots__ = ("_names",)

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._names = dict.fromkeys(names)

    def record(self, name: str) -> bool:
        """Note a verified milestone. True the first time only."""
        if name in self._names:
            return False
        self._names[name] = None
        return True

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
