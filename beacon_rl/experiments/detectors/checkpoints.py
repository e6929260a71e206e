"""Trained policies to play the benchmark: small ones trained on the spot, and users' own."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import nn

from beacon_rl.errors import InputError
from beacon_rl.experiments.detectors.config import Config
from beacon_rl.experiments.detectors.tasks import TASKS
from beacon_rl.experiments.detectors.world import World
from beacon_rl.train.actors import PolicyActor
from beacon_rl.train.config import load_config
from beacon_rl.train.environments import View
from beacon_rl.train.run import open_run
from beacon_rl.train.trainer import Trainer


@dataclass(frozen=True)
class Checkpoint:
    env: str
    settings: dict[str, Any]  # the environment's, in training
    network: nn.Module

    def policy(self, runs: int, rng: np.random.Generator | None) -> Callable[[World], Any]:
        """Chooses for a batch of `runs`: by sampling or, with no `rng`, the best action."""
        actor, rows = PolicyActor(self.network, rng), np.arange(runs)
        actor.start(runs)
        return lambda world: actor.act(rows, View(world.rules.observe(), world.mask))[0]


def load_checkpoints(config: Config) -> list[Checkpoint]:
    own = [_open(folder, config.envs) for folder in config.checkpoints.runs]
    return own + [checkpoint for env in config.envs for checkpoint in _train(env, config)]


def _open(folder: str, envs: list[str]) -> Checkpoint:
    with open_run(folder) as run:
        for env in envs:
            if TASKS[env].id == run.config.env.id:
                return Checkpoint(env, run.config.env.arguments(), run.policy)
    raise InputError(f"{folder} was trained on {run.config.env.id}, not on {' or '.join(envs)}")


def _train(env: str, config: Config) -> list[Checkpoint]:
    wanted = config.checkpoints
    if not wanted.iterations:
        return []
    training = load_config([f"env={env}", f"seed={config.seed}", "eval.every=0", *wanted.overrides])
    checkpoints = []
    with Trainer(training) as trainer:
        trainer.warm_start()
        for iteration in sorted(wanted.iterations):
            while trainer.iteration < iteration:
                trainer.step()
            network = copy.deepcopy(trainer.policy)
            checkpoints.append(Checkpoint(env, training.env.arguments(), network))
    return checkpoints
