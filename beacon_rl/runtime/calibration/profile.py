"""A calibrated stopping rule: a weighted sum of a run's tallies, and a threshold."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from beacon_rl.errors import InputError
from beacon_rl.files import write_atomically
from beacon_rl.runtime.calibration.features import FEATURES
from beacon_rl.runtime.settings import is_number
from beacon_rl.runtime.state.versions import check_version

VERSION = 1


@dataclass(frozen=True)
class Profile:
    weights: Mapping[str, float]
    threshold: float  # a run stops once its risk is above this
    fitted: Mapping[str, Any] = field(default_factory=dict)  # on what, and with which bound

    def __post_init__(self) -> None:
        if not isinstance(self.weights, Mapping) or not set(self.weights) <= set(FEATURES):
            raise InputError(f"a profile's weights are numbers for some of: {', '.join(FEATURES)}")
        if not all(
            is_number(x) and math.isfinite(x) for x in [*self.weights.values(), self.threshold]
        ):
            raise InputError("a profile's weights and threshold must be finite numbers")

    def risk(self, tallies: Mapping[str, float]) -> float:
        return round(sum(weight * tallies[name] for name, weight in self.weights.items()), 6)

    def save(self, path: str | Path) -> None:
        stored = {"format": "beacon-rl profile", "version": VERSION, **vars(self)}
        write_atomically(Path(path), json.dumps(stored, indent=2) + "\n")

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            stored = json.loads(Path(path).read_bytes())
            check_version(stored, "profile", VERSION)
            return cls(stored["weights"], stored["threshold"], stored.get("fitted", {}))
        except KeyError as error:
            raise InputError(f"cannot use the profile {path}: it has no {error}") from None
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"cannot use the profile {path}: {error}") from None
