"""How far discovered milestones match written ones. Discovery itself never sees this."""

from collections.abc import Iterable, Sequence
from operator import and_
from typing import NamedTuple, Self

from beacon_rl.progress.discovery.found import DiscoveredMilestones
from beacon_rl.progress.episode import Episode


class Agreement(NamedTuple):
    """Counts of steps. A success's last step is left out, since it needs no discovering."""

    both: int
    discovered: int
    written: int

    @classmethod
    def of(cls, discovered: Sequence[bool], written: Sequence[bool]) -> Self:
        return cls(sum(map(and_, discovered, written)), sum(discovered), sum(written))

    @property
    def shares(self) -> dict[str, float]:
        """Precision and recall, where each is defined."""
        totals = {"precision": self.discovered, "recall": self.written}
        return {name: self.both / total for name, total in totals.items() if total}

    def __str__(self) -> str:
        shares = "".join(f"{name} {share:.0%}, " for name, share in self.shares.items())
        return f"{shares}from {self.discovered} discovered and {self.written} written milestones"


def agreement(found: DiscoveredMilestones, episodes: Iterable[Episode]) -> Agreement:
    """Compare `found` with the milestones that the episodes' steps carry."""
    discovered: list[bool] = []
    written: list[bool] = []
    for episode in episodes:
        end = -1 if episode.success else None
        discovered += [bool(signs) for signs in found.reached(episode)][:end]
        written += [bool(step.milestone) for step in episode.steps][:end]
    return Agreement.of(discovered, written)
