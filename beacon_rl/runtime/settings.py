"""What a user can tell the controller: thresholds and limits."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from beacon_rl.errors import InputError
from beacon_rl.runtime.verdicts import Level


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and value == value


@dataclass(frozen=True)
class Ladder:
    """The value of a counter at which each rung is reached. `math.inf` leaves the top ones out."""

    notice: float
    replan: float
    ask: float
    stop: float

    def __post_init__(self) -> None:
        rungs = [self.notice, self.replan, self.ask, self.stop]
        if not all(is_number(rung) and rung > 0 for rung in rungs) or rungs != sorted(rungs):
            raise InputError(f"a ladder needs four positive numbers in rising order, not {rungs}")

    def level(self, value: float) -> Level:
        if value < self.replan:
            return Level.CONTINUE if value < self.notice else Level.NOTICE
        if value < self.ask:
            return Level.REPLAN
        return Level.ASK if value < self.stop else Level.STOP

    def scaled(self, factor: float) -> "Ladder":
        return Ladder(*(rung * factor for rung in (self.notice, self.replan, self.ask, self.stop)))


@dataclass(frozen=True)
class Settings:
    stale: Ladder | None = Ladder(5, 9, 20, 25)
    milestone: Ladder | None = Ladder(40, 80, 160, 200)
    max_steps: int | None = None
    max_seconds: float | None = None
    max_tokens: int | None = None
    target_score: float | None = None
    score_patience: float = 8  # fixes without a better score before the target is unreachable
    retry_budget: int = 8  # retries of a transient failure, for each tool
    fatal_repeats: int = 3  # times that one call may meet an error that no retry can fix
    max_refusals: int = 3  # refused claims of completion before a person is asked
    observe_only: bool = False

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name in ("stale", "milestone"):
                valid, wanted = value is None or isinstance(value, Ladder), "a ladder or None"
            elif field.name == "observe_only":
                valid, wanted = isinstance(value, bool), "true or false"
            elif value is None and field.default is None:
                continue
            elif field.name == "target_score":
                valid, wanted = is_number(value) and math.isfinite(value), "a number"
            elif field.name == "retry_budget":
                valid, wanted = is_number(value) and value >= 0, "0 or more"
            else:
                valid, wanted = is_number(value) and value > 0, "a positive number"
            if not valid:
                raise InputError(f"the setting {field.name} must be {wanted}, not {value!r}")

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Settings from JSON or YAML. A ladder is four numbers, as a list or by name."""
        known = [field.name for field in fields(cls)]
        if not isinstance(values, Mapping):
            raise InputError(f"settings must be an object with some of: {', '.join(known)}")
        if unknown := [name for name in values if name not in known]:
            raise InputError(f"unknown setting {unknown[0]!r}; there are: {', '.join(known)}")
        values = dict(values)
        for name in ("stale", "milestone"):
            if (rungs := values.get(name)) is not None:
                try:
                    values[name] = Ladder(**rungs) if isinstance(rungs, Mapping) else Ladder(*rungs)
                except TypeError:
                    raise InputError(f"{name} needs notice, replan, ask and stop") from None
        return cls(**values)
