"""From played episodes to one advantage a turn, and the figures that are logged."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from beacon_rl.credit import ESTIMATORS, advantages
from beacon_rl.credit.api import Estimator
from beacon_rl.credit.steps import Floats, Steps
from beacon_rl.errors import InputError
from beacon_rl.train.lm.arena import Played
from beacon_rl.train.lm.outcomes import as_arrays
from beacon_rl.train.metrics import credit_metrics


def refuse_critic(estimator: object) -> None:
    if estimator == "ppo":
        raise InputError(
            "ppo needs a learned critic, which the language-model trainer does not have; "
            f"choose a group-based estimator: {', '.join(ESTIMATORS)}"
        )


class Credit:
    sees_flags = True  # whether the environment's milestones may inform the tracker

    def __init__(
        self, estimator: str | Estimator, settings: Mapping[str, Any], invalid_penalty: float
    ) -> None:
        refuse_critic(estimator)
        self._estimator, self._settings, self._penalty = estimator, dict(settings), invalid_penalty
        self._advantages([], 1)  # a bad name or setting is refused before a model is loaded

    def assign(
        self, batch: Sequence[Played], group_size: int, updates: int = 0
    ) -> tuple[Floats, dict[str, float]]:
        """The advantages in the turns' order, and figures about them.

        Each run of `group_size` episodes is a group. `updates` have been made so far.
        """
        result = self._advantages(batch, group_size)
        if not np.isfinite(result).all():
            raise InputError("the estimator must return one finite number a step")
        arrays = as_arrays(batch)
        groups = np.arange(len(batch)) // group_size
        steps = Steps(arrays.length, groups, arrays.steps["milestone"], arrays.steps["reward"])
        return result, credit_metrics(arrays, steps, result)

    def _advantages(self, batch: Sequence[Played], group_size: int) -> Floats:
        steps = [step for played in batch for step in played.episode.steps]
        progress = [each for played in batch for each in played.progress]
        episode = np.repeat(np.arange(len(batch)), [len(played.progress) for played in batch])
        result = advantages(
            self._estimator,
            group=episode // group_size,
            episode=episode,
            step=[number for played in batch for number in range(len(played.progress))],
            milestone=[step.milestone for step in steps],
            reward=[step.reward for step in steps],
            state=[step.state for step in steps],
            fresh=[each.fresh for each in progress],
            penalty=[0.0 if step.answered else self._penalty for step in steps],
            **self._settings,
        )
        return np.asarray(result)
