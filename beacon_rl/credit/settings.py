"""The estimators' settings, and those that belong to a user's own estimator or rule."""

import math
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from beacon_rl.errors import InputError


class UnsetError(InputError, AttributeError):
    """A user's code read a setting that it was not given."""


@dataclass
class OwnSettings:
    """Holds the keys that beacon-rl does not define. `+algo.tail_cost=2` is `own["tail_cost"]`,
    and may be read as the attribute `tail_cost`."""

    _section: ClassVar[str]  # of the config
    own: dict[str, Any] = field(default_factory=dict, kw_only=True)

    if not TYPE_CHECKING:  # so that a misspelt attribute stays a type error in our own code

        def __getattr__(self, name):
            own = vars(self).get("own", {})
            if name not in own:
                raise UnsetError(
                    f"{self._section}.name reads the setting {name}, which is not set; add "
                    f"+{self._section}.{name}=..."
                )
            return own[name]


AnySettings = TypeVar("AnySettings", bound=OwnSettings)


def from_keywords(kind: type[AnySettings], given: Mapping[str, Any]) -> AnySettings:
    known = [key.name for key in fields(kind)]
    if unknown := [name for name in given if name not in known]:
        raise InputError(f"unknown setting {unknown[0]!r}; there are: {', '.join(known)}")
    return kind(**given)


def changed(settings: Any) -> list[str]:
    """The fields of a dataclass, other than `name`, that differ from their plain defaults."""
    keys = [key for key in fields(settings) if key.default is not MISSING and key.name != "name"]
    return [key.name for key in keys if getattr(settings, key.name) != key.default]


class OwnKeys(dict[str, Any]):
    """The user's own keys in one section of the config. It notes which of them are read."""

    def __init__(self, settings: OwnSettings) -> None:
        super().__init__(settings.own)
        self._section, self._unread = settings._section, set(settings.own)

    def __getitem__(self, key: str) -> Any:
        self._unread.discard(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def refuse_unread(self) -> None:
        """Call this once the user's code has run. It is how a misspelt key is caught."""
        if self._unread:
            keys = ", ".join(f"{self._section}.{key}" for key in sorted(self._unread))
            raise InputError(
                f"{keys} would have no effect: {self._section}.name did not read it. Correct the "
                "spelling or, if your code needs it only later, read it in the first call too"
            )


@dataclass
class Settings(OwnSettings):
    _section = "algo"
    gamma: float = 0.95
    weight: float = 1.0  # of the step-level term
    outcome_weight: float = 1.0  # of the episode-level term
    milestone_reward: float = 10.0
    outcome_baseline: str = "episodes"
    segment_baseline: str = "pooled"
    divide_by_std: bool = False  # the episode-level term, by its group's
    smoothing: float = 0.8  # lambda of `graph`, `graft` and `ppo`

    def __post_init__(self) -> None:
        for name in (key.name for key in fields(Settings) if key.type is float):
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
