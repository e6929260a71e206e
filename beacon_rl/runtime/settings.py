"""What a user can tell the controller: thresholds and limits."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

from beacon_rl.errors import InputError
from beacon_rl.runtime.verdicts import Level

WAIT_ALLOWANCE = 32  # steps that waiting gets on top of the stale ladder, before a warning
DOUBT_ALLOWANCE = 120  # steps that waiting and doubt get on top of it, before a halt
_LADDERS = ("stale", "milestone")
_LIKE_STALE = ("loop", "doubt")  # these take its patience, unless they have their own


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


_NEVER = Ladder(math.inf, math.inf, math.inf, math.inf)
_STALE, _PROOF = Ladder(5, 9, 30, 35), Ladder(4, 7, 12, 17)


@dataclass(frozen=True)
class Settings:
    """The controller's thresholds and limits. A ladder of None turns its rule off.

    Attributes:
        stale: The ladder for stale steps. Any but the default also applies to the rules `loop`
            and `refused`. The rules `check`, `wait` and `doubt` move with it. One that asks
            after 12 steps or fewer counts every stale step, even if it is in doubt.
        milestone: The ladder for steps without a milestone.
        max_steps: A hard cap on the steps for one prompt.
        max_seconds: A hard cap on the time for one prompt.
        max_tokens: A hard cap on the tokens for one prompt.
        target_score: The score that the work must reach.
        score_patience: The fixes without a better score after which the target is unreachable.
        retry_budget: The retries of a transient failure that each tool gets.
        fatal_repeats: How often one call may meet an error that no retry can fix.
        max_refusals: The refused claims of completion after which a person is asked.
        observe_only: Always answer `continue`, and record what would have been done.
        patience: A factor by rule name: 2 lets a rule go twice as far, and infinity turns it off.
    """

    stale: Ladder | None = _STALE
    milestone: Ladder | None = Ladder(40, 80, 160, 200)
    max_steps: int | None = None
    max_seconds: float | None = None
    max_tokens: int | None = None
    target_score: float | None = None
    score_patience: float = 8
    retry_budget: float = 8
    fatal_repeats: float = 6
    max_refusals: float = 3
    observe_only: bool = False
    patience: Mapping[str, float] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        for setting in fields(self):
            name, value = setting.name, getattr(self, setting.name)
            if name in _LADDERS:
                valid, wanted = value is None or isinstance(value, Ladder), "a ladder or None"
            elif name == "observe_only":
                valid, wanted = isinstance(value, bool), "true or false"
            elif name == "patience":
                names = self._own_ladders()
                valid = isinstance(value, Mapping) and all(
                    rule in names and is_number(x) and x > 0 for rule, x in value.items()
                )
                wanted = f"positive numbers for some of {', '.join(names)}"
            elif value is None and setting.default is None:
                continue
            elif name == "target_score":
                valid, wanted = is_number(value) and math.isfinite(value), "a number"
            elif name == "retry_budget":
                valid, wanted = is_number(value) and value >= 0, "0 or more"
            else:
                valid, wanted = is_number(value) and value > 0, "a positive number"
            if not valid:
                raise InputError(f"the setting {name} must be {wanted}, not {value!r}")

    @cached_property
    def ladders(self) -> dict[str, Ladder]:
        """The ladder that each rule is read against, by the rule's name."""
        ladders = self._own_ladders()
        return {name: ladder.scaled(self._patience(name)) for name, ladder in ladders.items()}

    def scaled(self, factors: Mapping[str, float]) -> Self:
        """Settings under which each named rule halts where its strain would reach that factor."""
        more = {name: self._patience(name) * factor for name, factor in factors.items()}
        return replace(self, patience={**self.patience, **more})

    def _patience(self, rule: str) -> float:
        return self.patience.get(rule, self.patience.get("stale", 1) if rule in _LIKE_STALE else 1)

    def _own_ladders(self) -> dict[str, Ladder]:
        stale, share = self.stale or _NEVER, Ladder(0.5, 1, 1, 1)
        proof = _PROOF if stale == _STALE else stale
        warnings = stale.notice + WAIT_ALLOWANCE, stale.replan + WAIT_ALLOWANCE
        far = Ladder(*warnings, stale.ask + DOUBT_ALLOWANCE, stale.stop + DOUBT_ALLOWANCE)
        is_strict = stale.ask <= _PROOF.ask
        fixes = stale.scaled(0.5) if stale == _STALE else stale  # a fix and its check are two steps
        return {
            "loop": proof,
            "refused": proof,
            "check": Ladder(0.65 * stale.notice, 0.65 * stale.replan, fixes.ask, fixes.stop),
            "stale": stale,
            "doubt": stale if is_strict else far,
            "wait": far,
            "milestone": self.milestone or _NEVER,
            "score": Ladder(0.5, 0.75, 1, 1).scaled(self.score_patience),
            "retries": share,  # of the tool's budget
            "fatal": share.scaled(self.fatal_repeats),
            "refusals": share.scaled(self.max_refusals),
        }

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Settings from JSON or YAML. A ladder is four numbers, as a list or by name."""
        known = [setting.name for setting in fields(cls)]
        if not isinstance(values, Mapping):
            raise InputError(f"settings must be an object with some of: {', '.join(known)}")
        if unknown := [name for name in values if name not in known]:
            raise InputError(f"unknown setting {unknown[0]!r}; there are: {', '.join(known)}")
        values = dict(values)
        for name in _LADDERS:
            if (rungs := values.get(name)) is not None:
                try:
                    values[name] = Ladder(**rungs) if isinstance(rungs, Mapping) else Ladder(*rungs)
                except TypeError:
                    raise InputError(f"{name} needs notice, replan, ask and stop") from None
        return cls(**values)
