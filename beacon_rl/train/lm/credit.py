"""From played episodes to one advantage a turn, and the figures that are logged."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from beacon_rl.credit import ESTIMATORS, advantages
from beacon_rl.credit.api import Estimator
from beacon_rl.credit.steps import Floats
from beacon_rl.errors import InputError
from beacon_rl.train.credit import as_steps
from beacon_rl.train.lm.episodes import Episode
from beacon_rl.train.metrics import credit_metrics, outcome_metrics
from beacon_rl.train.rollout import Episodes

_COLUMNS = ("group", "episode", "step", "milestone", "reward", "state", "fresh")


def refuse_critic(estimator: object) -> None:
    if estimator == "ppo":
        raise InputError(
            "ppo needs a learned critic, which the language-model trainer does not have; "
            f"choose a group-based estimator: {', '.join(ESTIMATORS)}"
        )


class Credit:
    def __init__(self, estimator: str | Estimator, settings: Mapping[str, Any]) -> None:
        refuse_critic(estimator)
        self._estimator, self._settings = estimator, dict(settings)
        self._advantages([])  # a bad name or setting is refused before a model is loaded

    def assign(
        self, episodes: Sequence[Episode], group_size: int
    ) -> tuple[Floats, dict[str, float]]:
        """Each run of `group_size` episodes is a group. The advantages are in the turns' order."""
        rows = [
            (index // group_size, index, step, turn.milestone, turn.reward, turn.state, turn.fresh)
            for index, episode in enumerate(episodes)
            for step, turn in enumerate(episode.turns)
        ]
        result = self._advantages(rows)
        if not np.isfinite(result).all():
            raise InputError("the estimator must return one finite number a step")
        arrays = _as_arrays(episodes)
        steps = as_steps(arrays, group_size, with_state=False)
        return result, outcomes(episodes) | credit_metrics(arrays, steps, result)

    def _advantages(self, rows: Sequence[tuple[Any, ...]]) -> Floats:
        columns: dict[str, Any] = {key: [row[i] for row in rows] for i, key in enumerate(_COLUMNS)}
        return np.asarray(advantages(self._estimator, **columns, **self._settings))


def outcomes(episodes: Sequence[Episode]) -> dict[str, float]:
    turns = [turn for episode in episodes for turn in episode.turns]
    return outcome_metrics(_as_arrays(episodes)) | {
        "invalid": sum(not turn.valid for turn in turns) / len(turns),
        "reply_tokens": sum(len(turn.reply.ids) for turn in turns) / len(turns),
    }


def _as_arrays(episodes: Sequence[Episode]) -> Episodes:
    turns = [turn for episode in episodes for turn in episode.turns]
    return Episodes(
        {name: np.array([getattr(t, name) for t in turns]) for name in ("milestone", "reward")},
        length=np.array([len(episode.turns) for episode in episodes]),
        success=np.array([episode.success for episode in episodes]),
        truncated=np.array([not episode.terminated for episode in episodes]),
        final_observation=np.empty(0),
    )
