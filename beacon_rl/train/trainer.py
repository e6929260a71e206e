"""One run's networks and environments, and one iteration of training."""

import json
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from beacon_envs.protocols import FIRST_EVALUATION_SEED
from beacon_envs.success import UNKNOWN
from beacon_rl.credit.steps import Steps
from beacon_rl.errors import InputError
from beacon_rl.train.actors import PolicyActor
from beacon_rl.train.batch import Episodes
from beacon_rl.train.cautions import seed_caution
from beacon_rl.train.config import Config, EnvConfig
from beacon_rl.train.credit import credit_for, critic_advantages, update_scale
from beacon_rl.train.environments import open_environments
from beacon_rl.train.evaluation import evaluate, task_source
from beacon_rl.train.learner import Learner
from beacon_rl.train.metrics import credit_metrics, step_outcomes
from beacon_rl.train.networks import build_network
from beacon_rl.train.overlap import TrainedTasks, starts_of
from beacon_rl.train.rollout import play
from beacon_rl.train.side_by_side import Environments, leading_rule
from beacon_rl.train.text.choice import choose_policy
from beacon_rl.train.update import update_critic, update_policy
from beacon_rl.train.warm_start import warm_start

DIAGNOSE_EVERY = 10  # iterations between asking the environment which actions were correct


class Trainer(ExitStack):
    """A run in memory, for use in a `with` block.

    Each iteration's randomness comes from (seed, iteration) alone, so `state_dict` is all that a
    checkpoint needs in order to continue exactly.

    Attributes:
        policy: The network that is trained.
        credit: How steps are credited.
        envs: The training environments.
        eval_envs: Those made with `env.eval_kwargs`.
        trained: The tasks of the warm start and of every `step` so far.
        cautions: What the first batch showed to be wrong with the environment.
    """

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config = choose_policy(config)
        self.iteration = self.env_steps = 0
        self.competence: float | None = None
        self.cautions: list[str] = []
        self.credit = credit_for(config)
        device, train = _usable_device(config.device), config.train
        torch.set_num_threads(train.threads)
        with ExitStack() as stack:
            self.envs = self.eval_envs = stack.enter_context(closing(open_environments(config.env)))
            if config.env.eval_kwargs:
                self.eval_envs = stack.enter_context(closing(open_environments(config.env, True)))
            self.trained = TrainedTasks(task_source(self.envs.ask_first, config.env))
            torch.manual_seed(config.seed)
            outputs = self.envs.action_count or 2 * gym.spaces.flatdim(self.envs.action_space)
            assert train.lr is not None
            self._learners = {"policy": self._learner(outputs, train.lr, device)}
            if config.algo.name == "ppo":
                self._learners["critic"] = self._learner(1, train.critic_lr or train.lr, device)
            self.push(stack.pop_all())
        self.policy = self._learners["policy"].network

    def evaluation_envs(self, env: EnvConfig) -> AbstractContextManager[Environments]:
        """`env` in its evaluation form, for a `with` block."""
        if env == self.config.env:
            return nullcontext(self.eval_envs)
        envs = open_environments(env, evaluation=True)
        if env.success == self.config.env.success:
            envs.success_rule = self.eval_envs.success_rule
        return closing(envs)

    def _share_success_rule(self, stored: str = UNKNOWN) -> None:
        """Success may be stated only on a win, so one win anywhere tells what silence means."""
        rules = {stored, self.envs.success_rule, self.eval_envs.success_rule}
        self.envs.success_rule = self.eval_envs.success_rule = leading_rule(rules)

    def _learner(self, outputs: int, lr: float, device: torch.device) -> Learner:
        network = build_network(self.config.policy, self.envs.observation_space, outputs)
        return Learner(network.to(device), lr, self.config.train.max_grad_norm)

    def _rng(self) -> np.random.Generator:
        rng = np.random.default_rng([self.config.seed, self.iteration])
        torch.default_generator.manual_seed(int(rng.integers(2**63)))  # for users' networks
        return rng

    def warm_start(self) -> None:
        """Imitate a log or the environment's expert, if the config asks for that."""
        self.competence = warm_start(self.policy, self.envs, self.config, self._rng(), self.trained)
        self._share_success_rule()

    def collect(self, rng: np.random.Generator, **options: Any) -> Episodes:
        """Play each of `train.groups` new tasks `train.group_size` times, with `play`'s options."""
        tasks = rng.integers(FIRST_EVALUATION_SEED, size=self.config.train.groups)
        seeds = np.repeat(tasks, self.config.train.group_size)
        return play(self.envs, PolicyActor(self.policy, rng), seeds, **options)

    def batch(self, rng: np.random.Generator, correct: bool) -> tuple[Episodes, Steps, Steps]:
        """A training batch, its steps, and those steps as the estimator sees them.

        With `correct`, the environment is asked which actions were correct.
        """
        credit, train = self.credit, self.config.train
        episodes = self.collect(
            rng,
            patience=train.cut_patience if train.cut_stalls else None,
            flags=credit.sees_flags,
            fresh=credit.needs("fresh") and self.envs.offers("tool_event"),
            state=credit.needs("state"),
            correct=correct,
            record=credit.rule.needs_episodes,
        )
        steps = episodes.as_steps(train.group_size, credit.needs("state"))
        records = episodes.records() if credit.rule.needs_episodes else ()
        return episodes, steps, credit.prepare(steps, rng, records)

    def step(self) -> dict[str, Any]:
        """Collect a batch, give credit, and update. Returns the iteration's metrics."""
        config = self.config
        if config.train.lr_decay:
            for learner in self._learners.values():
                learner.slow_to(max(0.0, 1 - self.iteration / config.train.iterations))
        self.iteration += 1
        rng = self._rng()
        episodes, steps, prepared = self.batch(rng, correct=self.iteration % DIAGNOSE_EVERY == 1)
        self._share_success_rule()
        self.trained.add(starts := starts_of(episodes))
        if self.iteration == 1:
            self.cautions = seed_caution(config.env.id, starts, self.envs)
        self.env_steps += int(episodes.length.sum())
        metrics: dict[str, Any] = {"iteration": self.iteration, "env_steps": self.env_steps}
        metrics |= {f"train/{key}": value for key, value in step_outcomes(steps).items()}
        metrics["train/truncated"] = float(episodes.truncated.mean())
        if config.train.cut_stalls:
            metrics["train/cut"] = float(episodes.about["cut"].mean())

        if critic := self._learners.get("critic"):
            advantages, targets = critic_advantages(
                critic.network, episodes, prepared, config, bootstrap=not self.envs.finite_horizon
            )
            metrics |= update_critic(critic, episodes, targets, config.train, rng)
        else:
            advantages = update_scale(self.credit) * self.credit.advantages(prepared)
        metrics |= update_policy(self._learners["policy"], episodes, advantages, config.train, rng)
        metrics |= credit_metrics(steps, advantages, episodes.steps.get("correct"))
        metrics |= self.credit.metrics()

        if config.eval.every and self.iteration % config.eval.every == 0:
            outcomes = evaluate(self.policy, self.eval_envs, config.eval.curve_episodes)
            metrics |= {f"eval/{key}": outcomes[key] for key in ("success", "return")}
            self._share_success_rule()
        return metrics

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values only."""
        state: dict[str, Any] = {"iteration": self.iteration, "env_steps": self.env_steps}
        state |= {"competence": self.competence, "cautions": self.cautions}
        state |= {"trained": self.trained.state_dict(), "success_rule": self.envs.success_rule}
        try:
            state["arm"] = json.dumps(self.credit.state_dict())
        except TypeError as error:
            raise InputError(f"a segmentation rule's state must be JSON values: {error}") from None
        for name, learner in self._learners.items():
            state[name] = learner.network.state_dict()
            state[f"{name}_optimizer"] = learner.optimizer_state()
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from a `state_dict`, of this format or an earlier one."""
        self.iteration, self.env_steps = state["iteration"], state["env_steps"]
        self.competence, self.cautions = state["competence"], state.get("cautions", [])
        self.trained.load_state_dict(state.get("trained"))
        self._share_success_rule(state.get("success_rule", UNKNOWN))
        if "arm" in state:
            self.credit.load_state_dict(json.loads(state["arm"]))
        for name, learner in self._learners.items():
            try:
                learner.network.load_state_dict(state[name])
                learner.load_optimizer_state(state[f"{name}_optimizer"])
            except (LookupError, RuntimeError, ValueError) as error:
                raise InputError(f"the checkpoint does not fit this {name}: {error}") from None


def _usable_device(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot use device={name}: {str(error).splitlines()[0]}") from None
    return torch.device(name)
