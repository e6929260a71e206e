"""A calibrated stopping rule: a weighted sum of a run's tallies, and a threshold."""

import json
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from beacon_rl.errors import InputError
from beacon_rl.files import write_atomically
from beacon_rl.runtime.calibration.features import FEATURES, Tallies
from beacon_rl.runtime.settings import is_number
from beacon_rl.runtime.state import check_version

# Raise this when a feature or a default rule changes its meaning: a bound rests on both.
VERSION = 3
NEAR = 0.85  # of the threshold: a notice comes here at the latest


class OutdatedProfileWarning(UserWarning):
    """A profile was calibrated on features that have since changed, so it has no bound."""


@dataclass(frozen=True)
class Profile:
    """A stopping rule from `beacon-rl calibrate`.

    Attributes:
        weights: The weight of each of the controller's tallies in a run's risk.
        threshold: A run is stopped once its risk is above this.
        fitted: The runs that the threshold rests on, and its bound.
        version: The version of the features that it was calibrated on.
    """

    weights: Mapping[str, float]
    threshold: float
    fitted: Mapping[str, Any] = field(default_factory=dict)
    version: int = VERSION

    def __post_init__(self) -> None:
        if not isinstance(self.weights, Mapping) or not set(self.weights) <= set(FEATURES):
            raise InputError(f"a profile's weights are numbers for some of: {', '.join(FEATURES)}")
        if not isinstance(self.fitted, Mapping):
            raise InputError("a profile's `fitted` must be an object")
        if not all(
            is_number(x) and math.isfinite(x) for x in [*self.weights.values(), self.threshold]
        ):
            raise InputError("a profile's weights and threshold must be finite numbers")

    @property
    def outdated(self) -> bool:
        """Whether its features have changed their meaning, so that its bound no longer holds."""
        return self.version < VERSION

    def risk(self, tallies: Mapping[str, float]) -> float:
        """The weighted sum of a controller's `tallies`."""
        return round(sum(weight * tallies[name] for name, weight in self.weights.items()), 6)

    def score(self, tallies: Tallies) -> float:
        """The run is stopped by any threshold below this.

        It is the risk, but no more than would have drawn a notice before the model's last turn.
        """
        return min(self.risk(tallies.totals), self._within_reach(tallies.before))

    def objection(self, tallies: Tallies) -> tuple[bool, str] | None:
        """Whether to stop the run, or only to warn it, and why. None if it is far from a stop."""
        if self._within_reach(tallies.totals) <= self.threshold:
            return None
        stops = self.score(tallies) > self.threshold
        figures = f"(risk {self.risk(tallies.totals):g}, threshold {self.threshold:g})"
        if self.outdated:
            place = "passed" if stops else "near"
            return stops, f"the limit of an outdated profile, with no bound, is {place} {figures}"
        runs = "runs" if "all_stops" in self.fitted else "successful runs"
        return stops, f"few {runs} get {'this far' if stops else 'much further'} {figures}"

    def _within_reach(self, tallies: Mapping[str, float]) -> float:
        """Thresholds below this are near: a little more risk, or two more steps, pass them."""
        steps = tallies.get("steps")
        return round(self.risk(tallies) * max(1 / NEAR, 1 + 2 / steps), 6) if steps else 0.0

    def save(self, path: str | Path) -> None:
        """Write it as JSON."""
        stored = {"format": "beacon-rl profile", "version": self.version, **vars(self)}
        write_atomically(Path(path), json.dumps(stored, indent=2) + "\n")

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a profile. An outdated one still stops runs, with an `OutdatedProfileWarning`."""
        try:
            stored = json.loads(Path(path).read_bytes())
            version = check_version(stored, "profile", VERSION)
            profile = cls(stored["weights"], stored["threshold"], stored.get("fitted", {}), version)
        except KeyError as error:
            raise InputError(f"cannot use the profile {path}: it has no {error}") from None
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"cannot use the profile {path}: {error}") from None
        if profile.outdated:
            warnings.warn(
                f"the profile {path} was calibrated by an earlier beacon-rl, which judged stale "
                "and failed steps differently. It still stops runs, but its bound on false stops "
                "no longer holds: run `beacon-rl calibrate` again.",
                OutdatedProfileWarning,
                stacklevel=2,
            )
        return profile
