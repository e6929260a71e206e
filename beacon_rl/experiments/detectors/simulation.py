"""Plays the benchmark's runs: scripts and trained policies, with or without the controller."""

import copy
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from random import Random
from typing import Literal, NamedTuple

import numpy as np
from torch import nn

from beacon_envs.protocols import FIRST_EVALUATION_SEED
from beacon_envs.success import UNKNOWN
from beacon_envs.tool_env import DONE, ToolEnv
from beacon_rl.credit.steps import Ints
from beacon_rl.errors import InputError
from beacon_rl.experiments.detectors import agents, habits
from beacon_rl.experiments.detectors.config import DetectorsConfig
from beacon_rl.experiments.detectors.host import HostCall
from beacon_rl.experiments.detectors.simulated_run import SimulatedRun
from beacon_rl.runtime.detectors.ours import Guard
from beacon_rl.train import config as training
from beacon_rl.train.actors import PolicyActor
from beacon_rl.train.environments import make_env, open_environments
from beacon_rl.train.run import open_run
from beacon_rl.train.side_by_side import Array, Environments, View
from beacon_rl.train.trainer import Trainer

POLICIES = ["sampled_policy", "greedy_policy"]  # the names of the trained agents
_NO_RULE = (
    "{} never said whether a run succeeded, so healthy runs cannot be told from stalled ones; "
    "give a rule, as in \"checkpoints.overrides=['env.success=return:1']\""
)
Phase = Literal["tuning", "test", "closed loop"]
Halts = Callable[[SimulatedRun], bool]  # is asked after each call; True ends the run


class TrainedPolicy(NamedTuple):
    name: str  # its entry in `envs`
    env: training.EnvConfig  # as in its training
    network: nn.Module


def load_policies(config: DetectorsConfig) -> list[TrainedPolicy]:
    """The user's own runs, and snapshots of a short training in each environment."""
    policies = [_open_policy(config, folder) for folder in config.checkpoints.runs]
    for name in config.env_names:
        wanted = config.checkpoints.iterations
        if not (iterations := config.scenario(name).iterations if wanted is None else wanted):
            continue
        _require_success_rule(config, name)
        print(f"training a policy on {name}", file=sys.stderr, flush=True)
        with Trainer(_training_config(config, name)) as trainer:
            trainer.warm_start()
            for iteration in sorted(iterations):
                while trainer.iteration < iteration:
                    trainer.step()
                network = copy.deepcopy(trainer.policy)
                policies.append(TrainedPolicy(name, trainer.config.env, network))
    return policies


def _require_success_rule(config: DetectorsConfig, name: str) -> None:
    """A `ToolEnv` shows at once if it has none. Others may state a success only when it comes."""
    with make_env(_training_config(config, name).env) as env:
        if isinstance(env.unwrapped, ToolEnv):
            env.reset(seed=0)
            if "is_success" not in env.step(DONE)[4]:
                raise InputError(f"{_NO_RULE.format(name)}, or give ToolEnv a `success`")


def _training_config(config: DetectorsConfig, name: str) -> training.Config:
    overrides = [*config.scenario(name).overrides, *config.checkpoints.overrides]
    composed = _composed(f"env={name}", f"seed={config.seed}", "eval.every=0", *overrides)
    return copy.deepcopy(composed)


@lru_cache
def _composed(*overrides: str) -> training.Config:
    return training.load_config(overrides)


def _open_policy(config: DetectorsConfig, folder: str) -> TrainedPolicy:
    with open_run(folder) as run:
        for name in config.env_names:
            if _training_config(config, name).env.id == run.config.env.id:
                return TrainedPolicy(name, run.config.env, run.policy)
    raise InputError(f"{folder} was trained on {run.config.env.id}, which is not in `envs`")


def unsupervised(run: SimulatedRun) -> bool:
    return False


def parts_of(
    config: DetectorsConfig,
    phase: Phase,
    policies: Sequence[TrainedPolicy],
    halts: Halts = unsupervised,
) -> dict[str, Iterator[SimulatedRun]]:
    """The runs of the scripts and of `policies`, by environment and horizon. They are played as
    they are asked for, and are the same at every call."""
    parts = {}
    for name in config.env_names:
        own = [policy for policy in policies if policy.name == name]
        env = _training_config(config, name).env
        for horizon in config.horizons if env.horizon else [None]:
            simulator = _Simulator(config, name, horizon, phase, halts)
            parts[f"{name} {horizon}" if horizon else name] = simulator.runs(env, own)
    return parts


def simulate(
    config: DetectorsConfig,
    phase: Phase = "test",
    policies: Sequence[TrainedPolicy] = (),
    halts: Halts = unsupervised,
) -> Iterator[SimulatedRun]:
    return chain.from_iterable(parts_of(config, phase, policies, halts).values())


@dataclass
class _Simulator:
    """The runs of one part in one phase. A run's task and dice depend only on its key."""

    config: DetectorsConfig
    name: str
    horizon: str | None
    phase: Phase
    halts: Halts
    judged: bool = False  # the environment has said whether a run succeeded

    def runs(
        self, env: training.EnvConfig, policies: Sequence[TrainedPolicy]
    ) -> Iterator[SimulatedRun]:
        config, scenario = self.config, self.config.scenario(self.name)
        counts = {
            "tuning": config.tuning_episodes,
            "test": config.episodes,
            "closed loop": config.closed_loop.episodes,
        }[self.phase]
        with self._open(env) as envs:
            has_expert = any(map(envs.offers, ("correct_actions", "expert_action")))
            scripted = scenario.scripts and has_expert and envs.action_count > 0
        if not scripted and not policies:
            raise InputError(f"nobody can play {self.name}: it has no scripts, and no policy")
        stalls = [name for name in config.stalls if name != "edit_and_revert" or scenario.changes]
        place = f"{config.seed} {self.phase} {self.name} {self.horizon}"
        for agent in [*config.healthy, *stalls] if scripted else ():
            with self._open(env, **scenario.impossible if agent == "unreachable" else {}) as envs:
                for number in range(counts.stalled if agent in stalls else counts.healthy):
                    yield self._play_script(envs, agent, f"{place} {agent} {number}")
        count = counts.checkpoint if scripted else counts.checkpoint_alone
        for number, policy in enumerate(policies):
            with self._open(policy.env) as envs:
                yield from self._play_policy(envs, policy.network, f"{place} {number}", count)
        if not self.judged:
            raise InputError(_NO_RULE.format(self.name))

    def _open(self, env: training.EnvConfig, **arguments: object) -> closing[Environments]:
        """Ordinary Gymnasium copies on the evaluation tasks, with the budget as the step limit."""
        budget = self.config.budget
        arguments = env.eval_kwargs | arguments | {self.config.scenario(self.name).limit: budget}
        copies = replace(env, batched=False, workers=1, eval_kwargs=arguments, step_limit=budget)
        return closing(open_environments(replace(copies, horizon=self.horizon), evaluation=True))

    def _play_script(self, envs: Environments, agent: str, key: str) -> SimulatedRun:
        (run,), view = self._start(envs, agent, [key])
        run.script = (agents.HEALTHY | agents.STALLS)[agent](run)
        while not run.ended:
            run.mask = view.mask[0]
            if isinstance(move := next(run.script), HostCall):
                run.record_call(move)
            else:  # a stalled script may repeat what is no longer allowed, as a real agent can
                view = self._step(envs, [run], np.arange(1), np.array([move]))
            run.ended |= self.halts(run)
        return run

    def _play_policy(
        self, envs: Environments, network: nn.Module, place: str, count: int
    ) -> Iterator[SimulatedRun]:
        """It plays by sampling, and then by its best action."""
        dice, size = [np.random.default_rng(zlib.crc32(place.encode())), None], envs.capacity or 64
        for agent, rng in zip(POLICIES, dice, strict=True):
            keys = [f"{place} {agent} {number}" for number in range(count)]
            for first in range(0, count, size):
                runs, view = self._start(envs, agent, keys[first : first + size])
                actor, rows = PolicyActor(network, rng), np.arange(len(runs))
                actor.start(len(runs))
                while len(rows):
                    view = self._step(envs, runs, rows, actor.act(rows, view)[0])
                    going = [not (runs[row].ended or self.halts(runs[row])) for row in rows]
                    rows, view = rows[going], View(view.observation[going], view.mask[going])
                yield from runs

    def _start(
        self, envs: Environments, agent: str, keys: list[str]
    ) -> tuple[list[SimulatedRun], View]:
        tasks = envs.ask_first("task_count") or 0
        dice = [Random(key) for key in keys]
        seeds = [self._draw_seed(rng, tasks) for rng in dice]
        view, scenario = envs.reset(np.array(seeds)), self.config.scenario(self.name)
        runs = [SimulatedRun(envs, n, scenario, self.config.budget, d) for n, d in enumerate(dice)]
        for run, seed in zip(runs, seeds, strict=True):
            run.env, run.agent = self.name, agent
            run.task = f"{self.name} {seed % tasks if tasks else seed}"
        return runs, view

    def _draw_seed(self, rng: Random, tasks: int) -> int:
        """Where the tasks are counted, tuning gets the odd ones and the other phases the even."""
        while True:
            seed = FIRST_EVALUATION_SEED + rng.getrandbits(30)
            if tasks < 2 or seed % tasks % 2 == (self.phase == "tuning"):
                return seed

    def _step(
        self, envs: Environments, runs: list[SimulatedRun], rows: Ints, actions: Array
    ) -> View:
        view, result = envs.step(rows, actions)
        self.judged |= envs.success_rule != UNKNOWN
        for place, event in enumerate(envs.events()):
            run = runs[rows[place]]
            run.record_action(event, float(result.reward[place]), int(result.milestone[place]))
            run.success = bool(result.success[place])
            run.compacted |= bool(result.compacted[place])
            run.ended |= bool(result.terminated[place] or result.truncated[place])
        return view


class Supervisor(NamedTuple):
    """Puts a controller around each run. A warning gets a stalled script going again with the
    chance `heed`, and costs any other script one call."""

    new_guard: Callable[[], Guard]
    heed: float
    dice: Random

    def halts(self, run: SimulatedRun) -> bool:
        run.guard = run.guard or self.new_guard()
        verdict = run.guard.judge(run.steps[-1])
        if verdict.escalated and not verdict.halts and run.script is not None:
            if not run.stalled:
                run.script = chain([habits.research(run)], run.script)
            elif run.curable and self.dice.random() < self.heed:
                run.script, run.stalled = agents.healthy(run), False
        return verdict.halts
