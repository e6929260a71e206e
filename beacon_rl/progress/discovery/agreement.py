"""How far discovered milestones match written ones. Discovery itself never sees this."""

from collections.abc import Iterable
from typing import NamedTuple

from beacon_rl.progress.discovery.found import DiscoveredMilestones
from beacon_rl.progress.episode import Episode


class Agreement(NamedTuple):
    """Counts of steps. A success's last step is left out, since it needs no discovering."""

    both: int
    discovered: int
    written: int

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
    both = discovered = written = 0
    for episode in episodes:
        steps = episode.steps[:-1] if episode.success else episode.steps
        for step, signs in zip(steps, found.reached(episode), strict=False):
            both += bool(signs and step.milestone)
            discovered += bool(signs)
            written += bool(step.milestone)
    return Agreement(both, discovered, written)
