"""Who plays where: the benchmark's episodes, one batch at a time."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import product
from typing import Literal

import numpy as np

from beacon_rl.errors import InputError
from beacon_rl.experiments.detectors import agents
from beacon_rl.experiments.detectors.checkpoints import Checkpoint, training_config
from beacon_rl.experiments.detectors.config import Config, EpisodeCounts
from beacon_rl.experiments.detectors.seat import Run
from beacon_rl.experiments.detectors.world import Player, Supervisor, World
from beacon_rl.train.actors import PolicyActor
from beacon_rl.train.config import EnvConfig
from beacon_rl.train.environments import Environments, open_environments

POLICIES = ["sampled_policy", "greedy_policy"]  # the names of the trained agents
Split = Literal["tuning", "test", "closed loop"]


def simulate(
    config: Config,
    split: Split = "test",
    checkpoints: Sequence[Checkpoint] = (),
    supervisor: Supervisor | None = None,
) -> Iterator[Run]:
    """The runs of the scripts and of `checkpoints`. They are the same at every call."""
    for name in config.envs:
        judged = False
        for world in _worlds(config, name, split, [c for c in checkpoints if c.name == name]):
            runs = world.play(supervisor)
            judged |= runs[0].episode.success is not None
            yield from runs
        if not judged:
            raise InputError(
                f"{name} never said whether a run succeeded, so healthy runs cannot be told from "
                "stalled ones; give a rule, as in "
                "\"checkpoints.overrides=['env.success=terminated']\""
            )


def _worlds(config: Config, name: str, split: Split, trained: list[Checkpoint]) -> Iterator[World]:
    counts = {
        "tuning": config.tuning_episodes,
        "test": config.episodes,
        "closed loop": config.closed_loop.episodes,
    }[split]
    env = training_config(config, name).env
    with _open(config, name, env) as envs:
        scripted = config.scenario(name).scripts and _has_expert(envs)
    if not scripted and not trained:
        raise InputError(f"nobody can play {name}: it has no scripts, and no policy was given")
    for horizon in config.horizons if env.horizon else [None]:
        place = f"{config.seed} {split} {name} {horizon}"
        if scripted:
            yield from _scripts(config, name, replace(env, horizon=horizon), counts, place)
        runs = counts.checkpoint if scripted else counts.checkpoint_alone
        for number, checkpoint in enumerate(trained):
            yield from _policy(config, checkpoint, horizon, runs, f"{place} {number}")


def _has_expert(envs: Environments) -> bool:
    """Scripts choose among discrete actions only."""
    return envs.action_count > 0 and any(map(envs.offers, ("correct_actions", "expert_action")))


def _open(config: Config, name: str, env: EnvConfig, **arguments: object) -> closing[Environments]:
    """Ordinary copies, each of which can be stepped alone, on the evaluation tasks."""
    arguments = env.eval_kwargs | arguments | {config.scenario(name).limit: config.budget}
    single = replace(env, batched=False, workers=1, eval_kwargs=arguments, step_limit=config.budget)
    return closing(open_environments(single, evaluation=True))


def _scripts(
    config: Config, name: str, env: EnvConfig, counts: EpisodeCounts, place: str
) -> Iterator[World]:
    scenario = config.scenario(name)
    usual = [
        Player(agent, f"{place} {agent} {number}", agents.HEALTHY[agent])
        for agent, number in product(config.healthy, range(counts.healthy))
    ]
    impossible: list[Player] = []
    for stall, number in product(config.stalls, range(counts.stalled)):
        if stall != "edit_and_revert" or scenario.changes:
            cast = impossible if stall == "unreachable" and scenario.impossible else usual
            agent = agents.stalling(agents.STALLS[stall])
            cast.append(Player(stall, f"{place} {stall} {number}", agent))
    for cast, arguments in (usual, {}), (impossible, scenario.impossible):
        with _open(config, name, env, **arguments) as envs:
            for batch in _batches(cast, envs):
                yield World(envs, name, scenario, config.budget, batch)


def _policy(
    config: Config, checkpoint: Checkpoint, horizon: str | None, runs: int, place: str
) -> Iterator[World]:
    """It plays by sampling, and then by its best action."""
    name, rng = checkpoint.name, np.random.default_rng(zlib.crc32(place.encode()))
    with _open(config, name, replace(checkpoint.env, horizon=horizon)) as envs:
        for way, dice in zip(POLICIES, [rng, None], strict=True):
            cast = [Player(way, f"{place} {way} {number}") for number in range(runs)]
            for batch in _batches(cast, envs):
                actor = PolicyActor(checkpoint.network, dice)
                yield World(envs, name, config.scenario(name), config.budget, batch, actor)


def _batches(cast: list[Player], envs: Environments) -> Iterator[list[Player]]:
    size = envs.capacity or 64
    return (cast[start : start + size] for start in range(0, len(cast), size))
