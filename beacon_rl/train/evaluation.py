"""Plays tasks that training never draws."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import nn

from beacon_envs.protocols import FIRST_EVALUATION_SEED
from beacon_rl.progress import Episode
from beacon_rl.train.actors import PolicyActor
from beacon_rl.train.batch import Episodes
from beacon_rl.train.environments import Array, Environments
from beacon_rl.train.metrics import mean_outcomes, outcome_columns
from beacon_rl.train.rollout import play

BATCH = 512  # episodes held at once
USUAL_EPISODES = 512


def evaluate(
    policy: nn.Module, envs: Environments, episodes: int | None = None, greedy: bool = False
) -> dict[str, Any]:
    """Mean outcomes on the first `episodes` evaluation tasks. The same policy scores the same.

    Args:
        policy: The network.
        envs: Where to play.
        episodes: By default the environment's `task_count`, or 512 if it has none.
        greedy: Take the likeliest action, instead of sampling.

    Returns:
        What `summary.json` holds: `success` (None if it cannot be known), `success_rule`,
        `return` and more. If the environment labels its tasks, `by[label][value]` has the same.
    """
    return Evaluation(policy, envs, episodes, greedy).outcomes()


class Evaluation:
    """`evaluate` in parts, for those who also want the episodes. `attempts` are for each task."""

    def __init__(
        self,
        policy: nn.Module,
        envs: Environments,
        tasks: int | None,
        greedy: bool = False,
        attempts: int = 1,
    ) -> None:
        if tasks is None:
            counted = envs.offers("task_count")
            tasks = int(envs.ask("task_count", np.arange(1))[0]) if counted else USUAL_EPISODES
        rng = None if greedy else np.random.default_rng(FIRST_EVALUATION_SEED)
        self._envs, self._actor = envs, PolicyActor(policy, rng)
        self._episodes, self._attempts = tasks * attempts, attempts
        self._columns: list[dict[str, Array]] = []
        self._labels: list[dict[str, str]] = []

    def batches(self, record: bool = False) -> Iterator[Episodes]:
        for start in range(0, self._episodes, BATCH):
            places = np.arange(start, min(start + BATCH, self._episodes))
            seeds = FIRST_EVALUATION_SEED + places // self._attempts
            batch = play(
                self._envs, self._actor, seeds, record=record, labels=True, observations=False
            )
            self._columns.append(outcome_columns(batch))
            self._labels += list(batch.about.get("task_labels", ()))
            yield batch

    def records(self) -> Iterator[Episode]:
        for index, batch in enumerate(self.batches(record=True)):
            yield from batch.records(first_id=index * BATCH)

    def outcomes(self) -> dict[str, Any]:
        """Of the batches that were played. If none has been, all are."""
        if not self._columns:
            deque(self.batches(), maxlen=0)
        parts, rule = self._columns, self._envs.success_rule
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

        def of(rows: Any) -> dict[str, Any]:
            chosen = {name: column[rows] for name, column in columns.items()}
            returns = chosen["return"]
            spread = float(returns.std(ddof=1)) if len(returns) > 1 else None
            return mean_outcomes(chosen, rule) | {"return_std": spread, "episodes": len(returns)}

        rows_by: dict[str, dict[str, list[int]]] = {}
        for row, labels in enumerate(self._labels):
            for label, value in labels.items():
                rows_by.setdefault(label, {}).setdefault(str(value), []).append(row)
        by = {
            label: {value: of(rows[value]) for value in sorted(rows)}
            for label, rows in rows_by.items()
        }
        return of(slice(None)) | {"success_rule": rule} | ({"by": by} if by else {})
