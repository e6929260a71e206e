"""The typed config of `beacon-rl detectors`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from beacon_rl.compose import compose_config, config_errors
from beacon_rl.errors import InputError
from beacon_rl.experiments.detectors.agents import HEALTHY, STALLS
from beacon_rl.experiments.detectors.simulated_run import Scenario
from beacon_rl.train.config import require

_NAMES = {"horizons": ("short", "medium", "long"), "healthy": HEALTHY, "stalls": STALLS}


@dataclass
class EpisodeCounts:
    """For each agent, environment and horizon."""

    healthy: int = 24
    stalled: int = 3
    checkpoint: int = 8  # sampled, and as many greedy
    checkpoint_alone: int = 64  # the same, in an environment where no script plays

    def __post_init__(self) -> None:
        require(self, "episodes.", 1, 10_000, *vars(self))


@dataclass
class CheckpointConfig:
    iterations: list[int] | None = None  # None: each scenario's own; [] trains nothing
    overrides: list[str] = field(default_factory=list)  # of `beacon-rl train`, for every env
    runs: list[str] = field(default_factory=list)  # your own run folders

    def __post_init__(self) -> None:
        if any(iteration < 0 for iteration in self.iterations or []):
            raise InputError(f"checkpoints.iterations must be at least 0, not {self.iterations}")


@dataclass
class ClosedLoopConfig:
    heed: list[float] = field(default_factory=lambda: [0.0, 0.3])  # an arm for each; [] for none
    episodes: EpisodeCounts = field(default_factory=lambda: EpisodeCounts(3, 1, 2, 16))

    def __post_init__(self) -> None:
        if not all(0 <= chance <= 1 for chance in self.heed):
            raise InputError(f"closed_loop.heed must be from 0 to 1, not {self.heed}")


@dataclass
class DetectorsConfig:
    detector: dict[str, Any] = field(default_factory=dict)
    out_dir: str | None = None  # None: a new folder under runs/
    seed: int = 0
    workers: int | None = None  # processes that play the simulated runs. None: one for each core
    budget: int = 200  # the host's limit on calls
    false_stops: float | None = None  # None: 0.01, or 0.05 on logs
    confidence: float | None = None  # that tuning keeps within it. None: 0.8, or on logs on average

    logs: list[str] = field(default_factory=list)
    folds: int = 10  # of tasks, for cross-validation on logs

    envs: list[str] | None = None  # as in `beacon-rl train env=NAME`. None: see `env_names`
    scenarios: dict[str, Scenario] = field(default_factory=dict)
    horizons: list[str] = field(default_factory=lambda: ["short", "medium", "long"])
    healthy: list[str] = field(default_factory=lambda: list(HEALTHY))
    stalls: list[str] = field(default_factory=lambda: list(STALLS))
    window: int = 50  # calls after the last real progress within which a stop counts as a catch
    episodes: EpisodeCounts = field(default_factory=EpisodeCounts)
    tuning_episodes: EpisodeCounts = field(default_factory=lambda: EpisodeCounts(stalled=1))
    checkpoints: CheckpointConfig = field(default_factory=CheckpointConfig)
    closed_loop: ClosedLoopConfig = field(default_factory=ClosedLoopConfig)

    def __post_init__(self) -> None:
        require(self, "", 0, 2**32 - 1, "seed")
        require(self, "", 0.0001, 0.9999, "false_stops", "confidence")
        require(self, "", 2, math.inf, "folds", "budget")
        require(self, "", 1, math.inf, "workers")
        require(self, "", 1, self.budget - 2 if self.env_names else math.inf, "window")
        for key in ("detector", "envs", "horizons", "healthy", "stalls"):
            names = getattr(self, key)
            if names is not None and (not names or len(set(names)) < len(names)):
                raise InputError(f"{key} must list at least one name, and each only once")
        for key, known in _NAMES.items():
            if unknown := [name for name in getattr(self, key) if name not in known]:
                raise InputError(f"{key} has no {unknown[0]!r}; there are: {', '.join(known)}")

    @property
    def env_names(self) -> list[str]:
        """By default the synthetic environments are played, unless logs are given."""
        return self.envs or ([] if self.logs else ["tool_chain", "repo_repair", "review_revise"])

    def scenario(self, env: str) -> Scenario:
        return self.scenarios.get(env) or Scenario()


ConfigStore.instance().store(name="detectors_schema", node=DetectorsConfig)


def load_config(overrides: Sequence[str] = (), logs: Sequence[str] = ()) -> DetectorsConfig:
    composed = compose_config("detectors", overrides)
    with config_errors():
        composed.logs.extend([path.replace("${", r"\${") for path in logs])
        config = OmegaConf.to_object(composed)
    assert isinstance(config, DetectorsConfig)
    return config
