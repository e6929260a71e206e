"""One run's networks and environments, and one iteration of training."""

from contextlib import ExitStack, closing
from typing import Any, Self

import numpy as np
import torch

from beacon_envs.protocols import FIRST_EVALUATION_SEED
from beacon_rl.errors import InputError
from beacon_rl.train import credit
from beacon_rl.train.actors import PolicyActor
from beacon_rl.train.config import Config
from beacon_rl.train.environments import open_environments
from beacon_rl.train.evaluation import evaluate
from beacon_rl.train.metrics import credit_metrics, outcome_metrics
from beacon_rl.train.networks import build_network
from beacon_rl.train.rollout import Episodes, play
from beacon_rl.train.update import Learner, update_critic, update_policy
from beacon_rl.train.warm_start import warm_start

DIAGNOSE_EVERY = 10  # iterations between asking the environment which actions were correct


class Trainer:
    """Each iteration's randomness comes from (seed, iteration) alone, so the weights and the
    optimiser are all that a checkpoint needs in order to continue exactly."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.iteration = self.env_steps = 0
        self.competence: float | None = None
        name = config.algo.name
        self._estimator = None if name == "ppo" else credit.load_estimator(name)
        device = _usable_device(config.device)
        torch.set_num_threads(config.train.threads)
        with ExitStack() as stack:
            self.envs = self.eval_envs = stack.enter_context(closing(open_environments(config.env)))
            if config.env.eval_kwargs:
                self.eval_envs = stack.enter_context(closing(open_environments(config.env, True)))
            torch.manual_seed(config.seed)
            assert config.train.lr is not None
            self._learners = {
                "policy": self._learner(self.envs.action_count, config.train.lr, device)
            }
            if self._estimator is None:
                critic_lr = config.train.critic_lr or config.train.lr
                self._learners["critic"] = self._learner(1, critic_lr, device)
            self._closing = stack.pop_all()
        self.policy = self._learners["policy"].network

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._closing.close()

    def _learner(self, outputs: int, lr: float, device: torch.device) -> Learner:
        network = build_network(self.config.policy, self.envs.observation_space, outputs)
        return Learner(network.to(device), lr, self.config.train.max_grad_norm)

    def _rng(self) -> np.random.Generator:
        rng = np.random.default_rng([self.config.seed, self.iteration])
        torch.default_generator.manual_seed(int(rng.integers(2**63)))  # for users' networks
        return rng

    def warm_start(self) -> None:
        self.competence = warm_start(self.policy, self.envs, self.config.warm_start, self._rng())

    def collect(self, rng: np.random.Generator, **extras: bool) -> Episodes:
        """Play each of `train.groups` new tasks `train.group_size` times."""
        tasks = rng.integers(FIRST_EVALUATION_SEED, size=self.config.train.groups)
        seeds = np.repeat(tasks, self.config.train.group_size)
        return play(self.envs, PolicyActor(self.policy, rng), seeds, **extras)

    def step(self) -> dict[str, float]:
        """Collect a batch, give credit, and update. Returns the iteration's metrics."""
        config, name = self.config, self.config.algo.name
        self.iteration += 1
        rng = self._rng()
        episodes = self.collect(
            rng,
            fresh=name not in credit.IGNORE_FRESHNESS,
            state=name not in credit.IGNORE_STATE,
            correct=self.iteration % DIAGNOSE_EVERY == 1,
        )
        self.env_steps += int(episodes.length.sum())
        metrics: dict[str, float] = {"iteration": self.iteration, "env_steps": self.env_steps}
        metrics |= {f"train/{key}": value for key, value in outcome_metrics(episodes).items()}

        steps = credit.as_steps(episodes, config.train.group_size, name not in credit.IGNORE_STATE)
        told = credit.as_told(steps, config, rng)
        if self._estimator is None:
            critic = self._learners["critic"]
            advantages, targets = credit.critic_advantages(
                critic.network, episodes, told, config, bootstrap=not self.envs.finite_horizon
            )
            metrics |= update_critic(critic, episodes, targets, config.train, rng)
        else:
            advantages = np.asarray(self._estimator(told, config.algo))
            if advantages.shape != steps.reward.shape or not np.isfinite(advantages).all():
                raise InputError(f"the estimator {name} must return one finite number a step")
        metrics |= update_policy(self._learners["policy"], episodes, advantages, config.train, rng)
        metrics |= credit_metrics(episodes, steps, advantages)

        if config.eval.every and self.iteration % config.eval.every == 0:
            outcomes = evaluate(self.policy, self.eval_envs, config.eval.curve_episodes)
            metrics["eval/success"] = outcomes["success"]
        return metrics

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {"iteration": self.iteration, "env_steps": self.env_steps}
        state["competence"] = self.competence
        for name, learner in self._learners.items():
            state[name] = learner.network.state_dict()
            state[f"{name}_optimizer"] = learner.optimizer.state_dict()
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.iteration, self.env_steps = state["iteration"], state["env_steps"]
        self.competence = state["competence"]
        for name, learner in self._learners.items():
            try:
                learner.network.load_state_dict(state[name])
                learner.optimizer.load_state_dict(state[f"{name}_optimizer"])
            except (KeyError, RuntimeError, ValueError) as error:
                raise InputError(f"the checkpoint does not fit this {name}: {error}") from None


def _usable_device(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot use device={name}: {str(error).splitlines()[0]}") from None
    return torch.device(name)
