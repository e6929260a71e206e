"""The estimators' settings."""

import math
from dataclasses import dataclass, fields
from numbers import Real

from beacon_rl.credit.own_settings import OwnSettings
from beacon_rl.errors import InputError


@dataclass
class Settings(OwnSettings):
    gamma: float = 0.95
    weight: float = 1.0  # of the step-level term
    outcome_weight: float = 1.0  # of the episode-level term
    milestone_reward: float = 10.0
    outcome_baseline: str = "episodes"
    segment_baseline: str = "pooled"
    divide_by_std: bool = False  # the episode-level term, by its group's
    smoothing: float = 0.8  # lambda of `graph`, `ppo` and `beacon_plus`
    stale_cost: float = 0.3  # `beacon_plus`: of a stale step, as a share of milestone_reward
    shortcut_weight: float = 1.0  # `beacon_plus`: of a step on the shortest known path
    explore_weight: float = 0.3  # `beacon_plus`: of a rare move, where no episode got further

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(Settings) if field.type is float):
            value = getattr(self, name)
            if not isinstance(value, Real) or not math.isfinite(value):
                raise InputError(f"{name} must be a finite number, not {value!r}")
            if name in ("gamma", "smoothing") and not 0 <= float(value) <= 1:
                raise InputError(f"{name} must be in [0, 1], not {value}")
        for name, choices in (
            ("outcome_baseline", ("episodes", "steps")),
            ("segment_baseline", ("pooled", "reached")),
        ):
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"{name} must be {' or '.join(choices)}, not {value!r}")
