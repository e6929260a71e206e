"""The credit of a `train-lm` run: its config's cuts, reward and estimator."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from beacon_rl.credit.settings import Settings
from beacon_rl.credit.steps import Floats, Steps
from beacon_rl.train.cautions import idle_keys
from beacon_rl.train.credit import Arm
from beacon_rl.train.lm.arena import Played
from beacon_rl.train.lm.config import LmConfig
from beacon_rl.train.lm.credit import Credit


class ArmCredit(Credit):
    """Every process is given the whole batch, so their arms stay alike."""

    def __init__(self, config: LmConfig) -> None:
        self.arm, self._config = Arm(config), config
        self._seed_cautions: list[str] = []
        self.sees_flags = config.segmentation.name == "structural"  # or they leak past the rule
        super().__init__(self._estimate, {}, config.lm.dialogue.invalid_penalty)

    def assign(
        self, batch: Sequence[Played], group_size: int, updates: int = 0
    ) -> tuple[Floats, dict[str, float]]:
        self._records = [played.episode for played in batch]
        self._rng = np.random.default_rng([self._config.seed, updates])
        starts = {(record.task, record.steps[0].state) for record in self._records}
        if len(starts) > len(dict(starts)):
            self._seed_cautions = [
                f"{self._config.env.id} ignores its seed: equal seeds gave different start states, "
                "so a group's episodes do not share a task, and the run cannot be repeated"
            ]
        advantages, figures = super().assign(batch, group_size)
        return advantages, figures | self.arm.metrics()

    def _estimate(self, steps: Steps, _: Settings) -> Floats:
        stated = [record.success for record in self._records]
        success = None if set(stated) == {None} else np.array(stated, dtype=bool)
        return self.arm.advantages(self.arm.told(steps, self._rng, self._records, success))

    def cautions(self) -> list[str]:
        return self._seed_cautions + idle_keys(self._config, self.arm.unread())

    def state_dict(self) -> dict[str, Any]:
        return {"arm": self.arm.state_dict(), "cautions": self._seed_cautions}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.arm.load_state_dict(state["arm"])
        self._seed_cautions = state["cautions"]
