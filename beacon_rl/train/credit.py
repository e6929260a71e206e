"""Turns played episodes into advantages, as the config says."""

import pkgutil
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from beacon_envs.rules import scramble
from beacon_rl.credit.api import Estimator, find_estimator
from beacon_rl.credit.estimators import gae
from beacon_rl.credit.steps import Floats, Ints, Steps
from beacon_rl.errors import InputError
from beacon_rl.train.config import Config
from beacon_rl.train.environments import Array
from beacon_rl.train.networks import device_of, run_episodes
from beacon_rl.train.rollout import Episodes

IGNORE_STATE = ("beacon", "grpo", "rloo", "ppo")
IGNORE_FRESHNESS = (*IGNORE_STATE, "gigpo", "graph")
VALUE_SCALE = 10.0  # the critic predicts in units of one success


def load_estimator(name: str) -> Estimator:
    if "." not in name:
        return find_estimator(name)
    try:
        estimator: Estimator = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot load the estimator {name!r}: {error}") from None
    return estimator


def state_keys(observations: Array) -> Ints:
    """Ids from 0 that are equal for equal observations, by a 64-bit hash of their bytes."""
    flat = np.ascontiguousarray(observations).reshape(len(observations), -1)
    words = flat.view(f"u{min(flat.itemsize, 4)}")
    weights = scramble(np.arange(words.shape[1], dtype=np.uint64))
    hashes = np.einsum("ij,j->i", words, weights, dtype=np.uint64)
    return np.unique(hashes, return_inverse=True)[1]


def as_steps(episodes: Episodes, group_size: int, with_state: bool = True) -> Steps:
    columns = episodes.steps
    state = columns.get("state", columns["observation"])
    return Steps(
        episodes.length,
        np.arange(len(episodes.length)) // group_size,
        columns["milestone"],
        columns["reward"].astype(np.float64),
        state_keys(state) if with_state else None,
        columns.get("fresh"),
    )


def as_told(steps: Steps, config: Config, rng: np.random.Generator) -> Steps:
    """The steps as this arm sees them: with its own cuts, and its own reward."""
    milestone = config.segmentation.cut(steps, rng)
    bonus = config.algo.milestone_reward * milestone if config.reward == "milestones" else 0.0
    return replace(steps, milestone=milestone, reward=steps.reward + bonus)


@torch.no_grad()
def critic_advantages(
    critic: nn.Module, episodes: Episodes, steps: Steps, config: Config, bootstrap: bool
) -> tuple[Floats, Floats]:
    """Standardised GAE and the critic's targets. With `bootstrap`, a truncated episode is worth
    its last value."""
    ends = np.cumsum(episodes.length)
    seen = np.insert(episodes.steps["observation"], ends, episodes.final_observation, axis=0)
    outputs = run_episodes(
        critic, torch.from_numpy(seen).to(device_of(critic)), episodes.length + 1
    )
    values = VALUE_SCALE * outputs[:, 0].double().cpu().numpy()
    final_rows = ends + np.arange(len(ends))
    value, reward = np.delete(values, final_rows), steps.reward.copy()
    if bootstrap:
        reward[ends - 1] += config.algo.gamma * values[final_rows] * episodes.truncated
    advantage = gae(steps, reward, value, config.algo)
    standardised = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    return standardised, (advantage + value) / VALUE_SCALE
