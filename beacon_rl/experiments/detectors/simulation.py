"""Who plays where: the benchmark's episodes, one batch at a time."""

import zlib
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Literal

import numpy as np

from beacon_rl.experiments.detectors import agents
from beacon_rl.experiments.detectors.checkpoints import Checkpoint
from beacon_rl.experiments.detectors.config import Config
from beacon_rl.experiments.detectors.tasks import TASKS
from beacon_rl.experiments.detectors.world import Agent, Cast, World

CHECKPOINT = "checkpoint"  # the name of every trained agent
Split = Literal["tuning", "test", "closed loop"]


def worlds(config: Config, checkpoints: Sequence[Checkpoint], split: Split) -> Iterator[World]:
    """The same batches at every call. The splits share no runs."""
    counts = {
        "tuning": config.tuning_episodes,
        "test": config.episodes,
        "closed loop": config.closed_loop.episodes,
    }[split]
    for env, horizon in product(config.envs, config.horizons):
        place = f"{config.seed} {split} {env} {horizon}"
        usual: Cast = []
        impossible: Cast = []
        for name in config.healthy:
            usual += _cast(name, agents.HEALTHY[name], counts.healthy, place)
        for name in config.stalls:
            cast = _cast(name, agents.stalling(agents.STALLS[name]), counts.stalled, place)
            (impossible if name == "unreachable" else usual).extend(cast)
        yield World(env, {"horizon": horizon}, usual, config.budget)
        if impossible:
            yield World(
                env, {"horizon": horizon, **TASKS[env].impossible}, impossible, config.budget
            )

        trained = (checkpoint for checkpoint in checkpoints if checkpoint.env == env)
        for (number, checkpoint), samples in product(enumerate(trained), (True, False)):
            key = f"{place} {number} {samples}"
            rng = np.random.default_rng(zlib.crc32(key.encode())) if samples else None
            cast = _cast(CHECKPOINT, agents.checkpoint, counts.checkpoint, key)
            settings = checkpoint.settings | {"horizon": horizon}
            yield World(env, settings, cast, config.budget, checkpoint.policy(len(cast), rng))


def _cast(name: str, agent: Agent, runs: int, place: str) -> Cast:
    return [(name, agent, f"{place} {name} {number}") for number in range(runs)]
