"""Plays seeds that training never draws, and sums up the outcomes with the task as the unit."""

import json
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from inspect import signature
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import load_env_creator
from torch import nn

from beacon_envs.protocols import FIRST_EVALUATION_SEED
from beacon_rl.credit.steps import Ints
from beacon_rl.progress import Episode
from beacon_rl.reports.stats import task_mean
from beacon_rl.train.actors import Actor, PolicyActor
from beacon_rl.train.batch import Episodes
from beacon_rl.train.config import EnvConfig
from beacon_rl.train.metrics import NEED_SUCCESS, mean_outcomes, outcome_columns
from beacon_rl.train.overlap import Start, TaskSource, starts_of, task_key
from beacon_rl.train.rollout import play
from beacon_rl.train.side_by_side import Array, Environments

BATCH = 512  # episodes held at once
USUAL_EPISODES = 512
_NOT_TASK = ("engine", "expert", "max_commands", "render_mode")  # arguments of our environments


def evaluate(
    policy: nn.Module | Actor, envs: Environments, episodes: int | None = None, greedy: bool = False
) -> dict[str, Any]:
    """Mean outcomes on the first `episodes` evaluation seeds. The same policy scores the same.

    Args:
        policy: The network, or anything else that chooses actions.
        envs: Where to play.
        episodes: By default the environment's `task_count`, or 512 if it has none.
        greedy: Take the network's likeliest action, instead of sampling.

    Returns:
        What `summary.json` holds: `success` (None if it cannot be known), `return`, `tasks`,
        `intervals` and more. If the environment labels its tasks, `by[label][value]` has the same.
    """
    return Evaluation(policy, envs, episodes, greedy).outcomes()


class Evaluation:
    """`evaluate` in parts, for those who also want the episodes. `attempts` are for each seed.

    Attributes:
        starts: How each episode that has been played began.
    """

    def __init__(
        self,
        policy: nn.Module | Actor,
        envs: Environments,
        tasks: int | None,
        greedy: bool = False,
        attempts: int = 1,
    ) -> None:
        self._envs = envs
        self._count = envs.ask_first("task_count")
        self._seeds = evaluation_seeds(tasks or self._count, attempts)
        rng = None if greedy else np.random.default_rng(FIRST_EVALUATION_SEED)
        self._actor = PolicyActor(policy, rng) if isinstance(policy, nn.Module) else policy
        self._columns: list[dict[str, Array]] = []
        self.starts: list[Start] = []
        self._tasks: list[str] = []
        self._labels: list[dict[str, str]] = []

    def batches(self, record: bool = False) -> Iterator[Episodes]:
        for first in range(0, len(self._seeds), BATCH):
            seeds = self._seeds[first : first + BATCH]
            batch = play(
                self._envs, self._actor, seeds, record=record, labels=True, observations=False
            )
            self.starts += (starts := starts_of(batch))
            self._tasks += [task_key(start.seed, start.name, self._count) for start in starts]
            self._columns.append(outcome_columns(batch.as_steps()) | {"truncated": batch.truncated})
            self._labels += list(batch.about.get("task_labels", ()))
            yield batch

    def records(self) -> Iterator[Episode]:
        for index, batch in enumerate(self.batches(record=True)):
            first = index * BATCH
            for episode, task in zip(batch.records(first), self._tasks[first:], strict=True):
                yield replace(episode, task=task)

    def outcomes(self) -> dict[str, Any]:
        """Of the batches that were played. If none has been, all are."""
        if not self._columns:
            deque(self.batches(), maxlen=0)
        parts, rule = self._columns, self._envs.success_rule
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        task_set = self._envs.ask_first("task_set")
        return summarise(columns, self._tasks, self._labels, rule, task_set)


def task_source(ask: Callable[[str], Any], env: EnvConfig, evaluation: bool = False) -> TaskSource:
    """`ask` gives an optional member of that environment, or None."""
    task_set = dict(ask("task_set") or {})
    identity = task_set.get("digest") or digest([env.id, env.arguments(evaluation)])
    return TaskSource(ask("task_count"), ask("task_split"), task_set, identity)


def evaluation_seeds(count: int | None, attempts: int = 1) -> Ints:
    """One seed an episode."""
    return FIRST_EVALUATION_SEED + np.arange(count or USUAL_EPISODES).repeat(attempts)


def summarise(
    columns: Mapping[str, Array],
    tasks: Sequence[str],
    labels: Sequence[Mapping[str, str]],
    success_rule: str,
    task_set: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Means over tasks, each of which counts once however often it was played.

    Args:
        columns: One value an episode under each name.
        tasks: Each episode's `task_key`.
        labels: Each episode's labels, or nothing if the environment has none.
        success_rule: What decided success.
        task_set: What the environment says of the tasks that it has.
    """
    names = np.asarray(tasks)

    def of(rows: Any) -> dict[str, Any]:
        chosen = {name: np.asarray(column, dtype=float)[rows] for name, column in columns.items()}
        _, task, attempts = np.unique(names[rows], return_inverse=True, return_counts=True)
        by_task = {name: np.bincount(task, column) / attempts for name, column in chosen.items()}
        means = mean_outcomes(by_task, success_rule)
        shown = ("return",) if means["success"] is None else NEED_SUCCESS
        return means | {
            "return_std": float(chosen["return"].std(ddof=1)) if len(task) > 1 else None,
            "episodes": len(task),
            "tasks": len(attempts),
            "intervals": {name: task_interval(chosen[name], task) for name in shown},
        }

    rows_by: dict[str, dict[str, list[int]]] = {}
    for row, labelled in enumerate(labels):
        for label, value in labelled.items():
            rows_by.setdefault(label, {}).setdefault(str(value), []).append(row)
    by = {label: {v: of(rows[v]) for v in sorted(rows)} for label, rows in rows_by.items()}
    more = {"success_rule": success_rule, "task_set": task_set, "by": by}
    return of(slice(None)) | {name: value for name, value in more.items() if value}


def task_interval(values: Any, tasks: Any) -> list[float] | None:
    """The 95% interval of a mean over tasks, as JSON holds it."""
    estimate = task_mean(values, tasks)
    return None if math.isnan(estimate.low) else [estimate.low, estimate.high]


def named_for_log(episodes: Iterable[Episode], env: EnvConfig, player: str) -> Iterator[Episode]:
    """The episodes, with names that keep their meaning among any other logs.

    A task is named by the environment and its settings and not by the player, so that all
    attempts at it form one group. An id depends on the player and on what was played, so two
    episodes share one only if one player played them exactly alike.
    """
    settings = digest([_task_arguments(env), env.step_limit, env.success])
    for episode in episodes:
        task = f"{env.id}@{settings}/{episode.task}"
        played = digest([player, task, episode.id, episode.steps])
        yield replace(episode, id=f"{episode.id}-{played}", task=task)


def _task_arguments(env: EnvConfig) -> dict[str, Any]:
    """The environment's arguments, less those that are known to leave its tasks as they are."""
    defaults: dict[str, Any] = {}
    if spec := gym.registry.get(env.id.rpartition(":")[2]):
        entry = spec.entry_point
        maker: Any = load_env_creator(entry) if isinstance(entry, str) else entry
        # A synthetic environment hands its arguments to its rules, and they to their base class.
        makers = maker.rules_type.mro() if hasattr(maker, "rules_type") else [maker]
        for each in reversed(makers):
            given = signature(each).parameters.values()
            defaults |= {p.name: p.default for p in given if p.default is not p.empty}
        defaults |= spec.kwargs
    return {
        name: value
        for name, value in env.arguments(evaluation=True).items()
        if repr(value) != repr(defaults.get(name, ...)) and not (env.is_ours and name in _NOT_TASK)
    }


def digest(values: Any) -> str:
    return sha256(json.dumps(values, sort_keys=True, default=repr).encode()).hexdigest()[:12]
