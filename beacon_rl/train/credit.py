"""Turns played episodes into advantages, as the config says."""

import pkgutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from beacon_envs.protocols import SUCCESS_REWARD
from beacon_rl.credit.api import Estimator, find_estimator
from beacon_rl.credit.estimators import gae
from beacon_rl.credit.own_settings import UnsetError, Watched
from beacon_rl.credit.segmentation import load_rule
from beacon_rl.credit.steps import Flags, Floats, Steps
from beacon_rl.errors import InputError
from beacon_rl.progress import Episode
from beacon_rl.train.batch import Episodes, hash_rows
from beacon_rl.train.config import Config
from beacon_rl.train.networks import as_tensor, device_of, run_episodes
from beacon_rl.train.reward_scale import RewardScale
from beacon_rl.train.unread import Reads

IGNORE_STATE = ("beacon", "grpo", "rloo", "ppo")
IGNORE_FRESHNESS = (*IGNORE_STATE, "gigpo", "graph")
VALUE_SCALE = SUCCESS_REWARD  # the critic predicts in units of one success


def load_estimator(name: str) -> Estimator:
    if not {".", ":"} & set(name):
        return find_estimator(name)
    try:
        estimator: Estimator = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot load the estimator {name!r}: {error}") from None
    if not callable(estimator):
        raise InputError(f"the estimator {name!r} is not a function")
    return estimator


def as_steps(episodes: Episodes, group_size: int, with_state: bool = True) -> Steps:
    columns, state = episodes.steps, None
    if with_state:
        keys = episodes.state_keys()
        hashes = hash_rows(keys[:, None]) if "state" in columns else keys.view(np.uint64)
        state = np.unique(hashes, return_inverse=True)[1]
    return Steps(
        episodes.length,
        np.arange(len(episodes.length)) // group_size,
        columns["milestone"],
        columns["reward"].astype(np.float64),
        state,
        columns.get("fresh"),
    )


def as_told(steps: Steps, config: Config, rng: np.random.Generator) -> Steps:
    """The steps as an arm that keeps no state sees them."""
    return Arm(config).told(steps, rng)


class Arm:
    """A config's way of giving credit: its cuts, its reward and its estimator.

    Attributes:
        rule: The segmentation rule. If its `needs_episodes` is set, `told` must be given them.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._estimator = None if config.algo.name == "ppo" else load_estimator(config.algo.name)
        self._own = Watched(config.algo.own)
        self._algo = Reads(replace(config.algo, own=self._own))
        self._rule_own = Watched(config.segmentation.own)
        self._segmentation = Reads(replace(config.segmentation, own=self._rule_own))
        with _naming_unset("segmentation"):
            self.rule = load_rule(self._segmentation.settings)
        self._scale, self._has_run = RewardScale(), False
        if self._estimator is None:
            self._algo.names |= {"gamma", "smoothing"}  # in `critic_advantages`

    def told(
        self,
        steps: Steps,
        rng: np.random.Generator,
        episodes: Sequence[Episode] = (),
        success: Flags | None = None,
    ) -> Steps:
        """The steps as this arm sees them: with its own cuts, and its own reward.

        `success` has a flag for each episode, if that is known.
        """
        config, self._has_run = self._config, True
        if config.train.scale_rewards:
            steps = replace(steps, reward=steps.reward * self._reward_factor(steps, success))
        with _naming_unset("segmentation"):
            cuts = np.asarray(self.rule.cut(steps, rng, episodes))
        self._rule_own.refuse_unread("segmentation", self.rule.code)
        if cuts.shape != steps.reward.shape or (cuts.astype(bool) != cuts).any():
            name = config.segmentation.name
            raise InputError(f"the segmentation rule {name} must return one flag a step")
        milestone = cuts.astype(bool, copy=False)
        bonus = self._algo.settings.milestone_reward if config.reward == "milestones" else 0.0
        return replace(steps, milestone=milestone, reward=steps.reward + bonus * milestone)

    def _reward_factor(self, steps: Steps, success: Flags | None) -> float:
        """A critic's units must not move, so PPO keeps the first scale that is measured."""
        if self._estimator is not None or self._scale.spread is None:
            returns = np.add.reduceat(steps.reward, steps.first_row)
            size = self._config.train.group_size
            shape = (-1, size) if size > 1 and len(returns) % size == 0 else (1, -1)
            success = None if success is None else success.reshape(shape)
            self._scale.measure(returns.reshape(shape), success)
        return self._scale.factor

    def advantages(self, told: Steps) -> Floats:
        """One number a step, from an estimator that needs no critic."""
        assert self._estimator is not None
        with _naming_unset("algo"):
            advantages = np.asarray(self._estimator(told, self._algo.settings))
        self._own.refuse_unread("algo", self._estimator)
        if advantages.shape != told.reward.shape or not np.isfinite(advantages).all():
            name = self._config.algo.name
            raise InputError(f"the estimator {name} must return one finite number a step")
        return advantages

    def metrics(self) -> dict[str, float]:
        """About the last batch."""
        metrics = {f"segmentation/{key}": float(v) for key, v in self.rule.metrics().items()}
        if self._config.train.scale_rewards:
            metrics["credit/reward_scale"] = self._scale.factor
        return metrics

    def unread(self) -> list[str]:
        """The keys that differ from their defaults, and that no batch so far has needed."""
        sections: dict[str, Reads[Any]] = {"algo": self._algo, "segmentation": self._segmentation}
        keys = [f"{section}.{key}" for section, reads in sections.items() for key in reads.unread()]
        return keys if self._has_run else []

    def state_dict(self) -> dict[str, Any]:
        """JSON values."""
        return {**asdict(self._scale), "rule": self.rule.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._scale = RewardScale(state["spread"], state.get("from_success", False))
        self.rule.load_state_dict(state["rule"])


@contextmanager
def _naming_unset(section: str) -> Iterator[None]:
    try:
        yield
    except UnsetError as name:
        raise InputError(
            f"{section}.name reads the setting {name}, which is not set; add +{section}.{name}=..."
        ) from None


@torch.no_grad()
def critic_advantages(
    critic: nn.Module, episodes: Episodes, steps: Steps, config: Config, bootstrap: bool
) -> tuple[Floats, Floats]:
    """Standardised GAE and the critic's targets. With `bootstrap`, a truncated episode is worth
    its last value."""
    ends = np.cumsum(episodes.length)
    seen = np.insert(episodes.steps["observation"], ends, episodes.final_observation, axis=0)
    outputs = run_episodes(critic, as_tensor(seen, device_of(critic)), episodes.length + 1)
    values = VALUE_SCALE * outputs[:, 0].cpu().double().numpy()
    final_rows = ends + np.arange(len(ends))
    value, reward = np.delete(values, final_rows), steps.reward.copy()
    if bootstrap:
        reward[ends - 1] += config.algo.gamma * values[final_rows] * episodes.truncated
    advantage = gae(steps, reward, value, config.algo)
    standardised = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    return standardised, (advantage + value) / VALUE_SCALE
