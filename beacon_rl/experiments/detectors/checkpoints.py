"""Trained policies to play the benchmark: small ones trained on the spot, and users' own."""

import copy
from dataclasses import dataclass

from torch import nn

from beacon_rl.errors import InputError
from beacon_rl.experiments.detectors.config import Config
from beacon_rl.train import config as training
from beacon_rl.train.run import open_run
from beacon_rl.train.trainer import Trainer


@dataclass(frozen=True)
class Checkpoint:
    name: str  # its entry in `envs`
    env: training.EnvConfig  # as in its training
    network: nn.Module


def training_config(config: Config, name: str) -> training.Config:
    """The environment that `name` stands for, and how a policy is trained on it."""
    overrides = [*config.scenario(name).overrides, *config.checkpoints.overrides]
    return training.load_config([f"env={name}", f"seed={config.seed}", "eval.every=0", *overrides])


def load_checkpoints(config: Config) -> list[Checkpoint]:
    own = [_open(folder, config) for folder in config.checkpoints.runs]
    return own + [checkpoint for name in config.envs for checkpoint in _train(name, config)]


def _open(folder: str, config: Config) -> Checkpoint:
    with open_run(folder) as run:
        for name in config.envs:
            if training_config(config, name).env.id == run.config.env.id:
                return Checkpoint(name, run.config.env, run.policy)
    raise InputError(f"{folder} was trained on {run.config.env.id}, which is not in `envs`")


def _train(name: str, config: Config) -> list[Checkpoint]:
    wanted = config.checkpoints.iterations
    iterations = config.scenario(name).iterations if wanted is None else wanted
    if not iterations:
        return []
    checkpoints = []
    with Trainer(training_config(config, name)) as trainer:
        trainer.warm_start()
        for iteration in sorted(iterations):
            while trainer.iteration < iteration:
                trainer.step()
            checkpoints.append(Checkpoint(name, trainer.config.env, copy.deepcopy(trainer.policy)))
    return checkpoints
