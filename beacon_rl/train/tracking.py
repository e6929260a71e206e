"""Weights & Biases and TensorBoard, only when asked for."""

import json
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from beacon_envs.outside.checks import require_package
from beacon_rl.compose import flatten
from beacon_rl.errors import InputError
from beacon_rl.train.config import Config
from beacon_rl.train.run_folder import FREE_KEYS

Track = Callable[[dict[str, Any]], object]


@contextmanager
def tracker(config: Config, folder: Path, iteration: int) -> Iterator[Track]:
    """Yield a function that logs the metrics after `iteration`. They must have that key."""
    with ExitStack() as stack:
        sinks = []
        if config.tensorboard:
            sinks.append(stack.enter_context(_tensorboard(folder / "tensorboard", iteration)))
        if config.wandb.mode != "disabled":
            sinks.append(stack.enter_context(_wandb(config, folder)))

        def track(metrics: dict[str, Any]) -> None:
            for sink in sinks:
                sink({key: value for key, value in metrics.items() if value is not None})

        yield track


def default_group(config: Config) -> str:
    """The environment, the arm, and a digest of all that decides what is learned but the seed."""
    values = flatten(config.as_dict())
    learned = {k: v for k, v in values.items() if k != "seed" and not k.startswith(FREE_KEYS)}
    digest = zlib.crc32(json.dumps(learned, sort_keys=True, default=str).encode())
    return f"{config.env.id}/{config.arm}"[-110:] + f"-{digest:08x}"


@contextmanager
def _wandb(config: Config, folder: Path) -> Iterator[Track]:
    """A resumed run is a new W&B run, with the same name and group."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    options: dict[str, Any] = asdict(config.wandb)
    options["group"] = config.wandb.group or default_group(config)
    options["name"] = config.wandb.name or f"{config.arm}-seed{config.seed}"
    try:
        run = wandb.init(**options, dir=folder, config=config.as_dict())
    except wandb.Error as error:
        raise InputError(f"cannot start Weights & Biases: {error}") from None
    with run:
        run.define_metric("*", step_metric="iteration")
        yield run.log


@contextmanager
def _tensorboard(folder: Path, iteration: int) -> Iterator[Track]:
    require_package("tensorboard", "tensorboard")
    from torch.utils.tensorboard import SummaryWriter

    def log(metrics: dict[str, Any]) -> None:
        step = metrics.pop("iteration")
        for key, value in metrics.items():
            writer.add_scalar(key, value, step)

    # A resumed run hides what was logged past its checkpoint.
    with SummaryWriter(str(folder), purge_step=iteration + 1) as writer:
        yield log
