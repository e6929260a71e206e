"""Judging a window of steps, so that a trickle of news cannot hide a stall."""

from dataclasses import dataclass

SIZE = 4  # stale steps
RELIEF = 4.0


@dataclass
class Window:
    """A count of stale steps. News lowers it only if there was other news within `SIZE` of them."""

    pressure: float = 0.0
    gap: float = 0.0  # stale steps since the last fresh one

    def add(self, fresh: bool, cost: float = 1.0, relief: float = RELIEF) -> None:
        """Count a step. It adds `cost` if it is stale, and may take off `relief` if it is fresh."""
        if not fresh:
            self.pressure += cost
            self.gap += cost
            return
        if self.gap < SIZE:
            self.pressure = max(self.pressure - relief, 0.0)
        self.gap = 0.0

    def clear(self) -> None:
        self.pressure = self.gap = 0.0
