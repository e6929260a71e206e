"""The advantage of each turn of TRL's conversations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from beacon_rl.credit import advantages
from beacon_rl.credit.api import Estimator
from beacon_rl.credit.settings import Settings
from beacon_rl.credit.steps import Floats
from beacon_rl.errors import InputError
from beacon_rl.integrations.turns import DEFAULT_CREDIT
from beacon_rl.progress import Progress


class TurnCredit:
    """An estimator whose episode-level term is scaled by TRL."""

    def __init__(self, estimator: str | Estimator, settings: Mapping[str, Any]) -> None:
        if "divide_by_std" in settings:
            raise InputError("TRL scales the rewards; set GRPOConfig(scale_rewards=...) instead")
        self._estimator, self._settings = estimator, {**DEFAULT_CREDIT, **settings}
        advantages(estimator, group=[], episode=[], step=[], milestone=[], reward=[], **settings)
        self._checked = Settings(**self._settings)

    def refuse_scaling(self) -> None:
        """Raise unless the estimator has GRPO's episode-level term, for TRL to scale."""
        if self._estimator in ("rloo", "graph") or self._checked.outcome_baseline != "episodes":
            raise InputError(
                "rloo, graph and outcome_baseline='steps' replace the term that TRL scales, so "
                "they need scale_rewards='none' and the default multi_objective_aggregation"
            )

    def assign(
        self,
        played: Sequence[tuple[Sequence[Progress], Sequence[int]]],
        rewards: Sequence[float],
        scaled: Sequence[float],
        group_size: int,
    ) -> list[Floats]:
        """For each conversation, one advantage a turn.

        Args:
            played: The progress and the state of each turn of each conversation.
            rewards: Each one's summed reward. NaN, for one that no function scored, takes it out
                of its group and gives it no advantage, as in TRL.
            scaled: Each one's advantage by TRL.
            group_size: This many consecutive conversations share a prompt.
        """
        lengths = np.array([len(progress) for progress, _ in played])
        turns = [turn for progress, _ in played for turn in progress]
        episode = np.repeat(np.arange(len(played)), lengths)
        step = np.concatenate([np.arange(length) for length in lengths])
        reward = np.array(rewards)[episode]
        columns: dict[str, Any] = {
            "group": episode // group_size,
            "episode": episode,
            "step": step,
            "milestone": [bool(turn.milestones) for turn in turns],
            "reward": reward * (step == lengths[episode] - 1),
            "state": [state for _, states in played for state in states],
            "fresh": [turn.fresh for turn in turns],
            "valid": ~np.isnan(reward),
        }
        scaling = np.array(scaled)[episode] - advantages("grpo", **columns)
        result = advantages(self._estimator, **columns, **self._settings)
        result += self._checked.outcome_weight * scaling
        return np.split(result, np.cumsum(lengths)[:-1])
