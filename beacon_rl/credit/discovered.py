"""`segmentation=discovered`: cut at milestones that are learned from the run's own episodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from beacon_rl.credit.segmentation import Rule, Segmentation
from beacon_rl.credit.steps import Flags, Steps
from beacon_rl.errors import InputError
from beacon_rl.progress import Episode
from beacon_rl.progress.discovery import Discovery
from beacon_rl.progress.discovery.agreement import Agreement


class Discovered(Rule):
    """Learns from each batch, and then cuts it.

    The environment's own milestones are used only to report precision and recall.
    """

    needs_episodes = True

    def __init__(self, settings: Segmentation) -> None:
        super().__init__(settings)
        self._discovery = Discovery()
        self._agreement = Agreement(0, 0, 0)

    def cut(self, steps: Steps, rng: np.random.Generator, episodes: Sequence[Episode]) -> Flags:
        if all(episode.success is None for episode in episodes):
            raise InputError(
                "segmentation=discovered compares successes with failures, but this environment "
                "does not say which is which; name a rule with env.success"
            )
        found = self._discovery.learn(episodes)
        cuts = np.array([bool(signs) for episode in episodes for signs in found.reached(episode)])
        won = steps.is_last & np.array([bool(e.success) for e in episodes])[steps.episode]
        self._agreement = Agreement.of(cuts[~won].tolist(), steps.milestone[~won].tolist())
        return np.asarray(cuts | won)

    def metrics(self) -> dict[str, float]:
        shares = self._agreement.shares if self._agreement.written else {}
        return {"rules": len(self._discovery.milestones.rules), **shares}

    def files(self) -> dict[str, str]:
        found = self._discovery.milestones
        words = f"{found}\n"
        if self._agreement.written:
            words += f"\nAgainst the environment's own, in the last batch: {self._agreement}\n"
        return {"milestones.txt": words, "milestones.json": found.file_text()}

    def state_dict(self) -> dict[str, Any]:
        return self._discovery.state_dict() | {"agreement": list(self._agreement)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._discovery.load_state_dict(state)
        self._agreement = Agreement(*state["agreement"])
