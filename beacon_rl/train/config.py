"""The typed training config. `configs/train.yaml` and its groups fill it in."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, OmegaConf

from beacon_rl.compose import compose_config, config_errors
from beacon_rl.credit.segmentation import Segmentation
from beacon_rl.credit.settings import Settings
from beacon_rl.errors import InputError


def require(section: object, prefix: str, low: float, high: float, *names: str) -> None:
    """Refuse any of the named values that is outside [low, high]."""
    for name in names:
        value = getattr(section, name)
        if value is not None and not (low <= value <= high and math.isfinite(value)):
            bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise InputError(f"{prefix}{name} must be {bounds}, not {value}")


@dataclass
class EnvConfig:
    id: str = MISSING  # a Gymnasium id; "module:Id-v0" imports the module first
    horizon: str | None = None  # short, medium or long, where the environment has presets
    kwargs: dict[str, Any] = field(default_factory=dict)
    eval_kwargs: dict[str, Any] = field(default_factory=dict)  # laid over kwargs
    batched: bool = True  # use the environment's own vector form, if it has no autoreset
    max_parallel: int | None = None  # otherwise, the most copies that exist at once
    step_limit: int = 1000  # for those copies, if the id is registered with no limit
    finite_horizon: bool | None = None  # the step limit is part of the task; None: ask the env

    def __post_init__(self) -> None:
        require(self, "env.", 1, math.inf, "max_parallel", "step_limit")

    def arguments(self, evaluation: bool = False) -> dict[str, Any]:
        horizon = {} if self.horizon is None else {"horizon": self.horizon}
        return self.kwargs | horizon | (self.eval_kwargs if evaluation else {})


@dataclass
class AlgoConfig(Settings):
    name: str = MISSING  # an estimator's name, "ppo", or the dotted path of your own function


@dataclass
class WarmStartConfig:
    competence: float = 0.0  # imitate until the expert's action has this mean probability
    episodes: int = 64
    noise: float = 0.3  # share of random moves in the demonstrations, to show recovery
    lr: float = 3e-3
    max_updates: int = 2000

    def __post_init__(self) -> None:
        require(self, "warm_start.", 0, 1, "competence", "noise", "lr")
        require(self, "warm_start.", 1, math.inf, "episodes", "max_updates")


@dataclass
class LoopConfig:
    iterations: int = 40
    groups: int = 16
    group_size: int = 8
    lr: float | None = None  # None: tuned_lr's closest entry for this arm and horizon
    tuned_lr: dict[str, float] = field(default_factory=lambda: {"default": 3e-3})
    critic_lr: float | None = None  # PPO's; None: lr
    epochs: int = 1
    minibatches: int = 4
    clip: float = 0.2
    entropy_bonus: float | None = None  # None: likewise
    tuned_entropy_bonus: dict[str, float] = field(default_factory=lambda: {"default": 0.0})
    max_grad_norm: float = 1.0
    checkpoint_every: int = 25
    threads: int = 1

    def __post_init__(self) -> None:
        counts = ("groups", "group_size", "epochs", "minibatches", "checkpoint_every", "threads")
        require(self, "train.", 1, math.inf, *counts)
        require(self, "train.", 0, math.inf, "iterations", "entropy_bonus")
        require(self, "train.", 1e-12, math.inf, "clip", "max_grad_norm")
        require(self, "train.", 1e-12, 1, "lr", "critic_lr")


@dataclass
class EvalConfig:
    episodes: int = 512  # at the end
    every: int = 10  # iterations between points of the evaluation curve; 0 for none
    curve_episodes: int = 128

    def __post_init__(self) -> None:
        require(self, "eval.", 1, math.inf, "episodes", "curve_episodes")
        require(self, "eval.", 0, math.inf, "every")


@dataclass
class WandbConfig:
    mode: str = "disabled"
    project: str = "beacon-rl"
    entity: str | None = None

    def __post_init__(self) -> None:
        if self.mode not in ("disabled", "offline", "online"):
            raise InputError(f"wandb.mode must be disabled, offline or online, not {self.mode!r}")


@dataclass
class Config:
    env: EnvConfig = MISSING
    algo: AlgoConfig = MISSING
    segmentation: Segmentation = field(default_factory=Segmentation)
    reward: str = "outcome"  # "milestones" adds algo.milestone_reward at each one
    policy: dict[str, Any] = field(default_factory=dict)
    warm_start: WarmStartConfig = field(default_factory=WarmStartConfig)
    train: LoopConfig = field(default_factory=LoopConfig)
    eval: EvalConfig = field(default_factory=EvalConfig)
    wandb: WandbConfig = field(default_factory=WandbConfig)
    seed: int = 0
    device: str = "cpu"
    run_dir: str | None = None  # None: a new folder under runs/
    resume: bool = False

    def __post_init__(self) -> None:
        require(self, "", 0, 2**32 - 1, "seed")
        if self.reward not in ("outcome", "milestones"):
            raise InputError(f"reward must be outcome or milestones, not {self.reward!r}")
        if self.resume and self.run_dir is None:
            raise InputError("resume=true needs the run_dir of the run to continue")
        if self.train.group_size == 1 and self.algo.name != "ppo":
            raise InputError(
                f"{self.algo.name} compares episodes: train.group_size must be above 1"
            )
        train = self.train
        if train.lr is None:
            train.lr = self._tuned(train.tuned_lr)
        if train.entropy_bonus is None:
            train.entropy_bonus = self._tuned(train.tuned_entropy_bonus)
        train.tuned_lr, train.tuned_entropy_bonus = {}, {}  # a run records only what it used

    def _tuned(self, table: dict[str, float]) -> float:
        method = self.arm.removesuffix(f"_{self.segmentation.name}")
        names = (f"{self.arm}_{self.env.horizon}", self.arm, method, "default")
        return next(table[name] for name in names if name in table)

    @property
    def arm(self) -> str:
        """The method's name, such as `beacon`, `grpo_milestones` or `beacon_random`."""
        parts = (self.algo.name, self.reward, self.segmentation.name)
        return "_".join(part for part in parts if part not in ("outcome", "structural"))


AnyConfig = TypeVar("AnyConfig", bound=Config)
ConfigStore.instance().store(name="train_schema", node=Config)


def load_config(overrides: Sequence[str] = ()) -> Config:
    """Compose the training config from Hydra overrides."""
    return typed_config(compose_config("train", expand_env_id(overrides)), Config)


def expand_env_id(overrides: Sequence[str]) -> list[str]:
    """`env=CartPole-v1` is short for `env=gym env.id=CartPole-v1`."""
    expanded = []
    for override in overrides:
        by_id = re.fullmatch(r"env=(.+-v\d+)", override)
        expanded += ["env=gym", f"env.id={by_id[1]}"] if by_id else [override]
    return expanded


def typed_config(values: Any, schema: type[AnyConfig]) -> AnyConfig:
    """Check a mapping against the schema."""
    with config_errors():
        config = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(schema), values))
    assert isinstance(config, schema)
    return config
