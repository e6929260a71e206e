"""Wrappers that add `info["milestone"]` and `info["is_success"]` to any Gymnasium environment."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, SupportsFloat

import gymnasium as gym

from beacon_envs.success import Info, Predicate, SuccessFlag
from beacon_rl.errors import InputError
from beacon_rl.progress import BestScore, MilestoneLedger, Step, ToolEvent, Tracker

Score = Callable[[Any, Any, Info], float]
_NO_EVENT = ToolEvent("step")


def stated_score(info: Info) -> float | None:
    """`info["score"]`, if that is a number."""
    score = info.get("score")
    return float(score) if isinstance(score, Real) else None


class TrackedMilestones(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Where a step has no `info["milestone"]`, a `Tracker` decides from `info["score"]` and
    `tool_event()`, as it would for the controller or in a log. Where that key holds a name, or a
    list of names, each of them counts once."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        has_text = env.has_wrapper_attr("tool_event")
        self._tool_event = env.get_wrapper_attr("tool_event") if has_text else None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        if not isinstance(info, dict):
            raise InputError("the environment's reset() must return an observation and a dict")
        self._tracker = Tracker(score_floor=stated_score(info))
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if "milestone" not in info and (self._tool_event or "score" in info):
            event = self._tool_event() if self._tool_event else _NO_EVENT
            progress = self._tracker.observe(Step(event, score=stated_score(info)))
            info = {**info, "milestone": bool(progress.milestones)}
        elif isinstance(stated := info.get("milestone"), (str, list, tuple, set)):
            names = filter(None, [stated] if isinstance(stated, str) else stated)
            new = [name for name in names if self._tracker.ledger.record(str(name))]
            info = {**info, "milestone": bool(new)}
        return observation, reward, terminated, truncated, info


class _Milestones(SuccessFlag, ABC):
    @abstractmethod
    def _forget(self) -> None: ...

    @abstractmethod
    def _advanced(self, observation: Any, info: Info) -> bool: ...

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = super().reset(seed=seed, options=options)
        self._forget()
        self._advanced(observation, info)  # what holds at the start is not earned
        return observation, {**info, "milestone": False}

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        observation, reward, terminated, truncated, info = super().step(action)
        milestone = self._advanced(observation, info) or bool(info.get("milestone"))
        return observation, reward, terminated, truncated, {**info, "milestone": milestone}


class PredicateMilestones(_Milestones):
    """A milestone is the first step on which one of the named predicates holds.

    Args:
        env: The environment.
        predicates: Functions of the unwrapped environment, the observation and `info`.
        success: A predicate or the name of a success rule, if the environment states none.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        predicates: Mapping[str, Predicate],
        success: Predicate | str | None = None,
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, predicates=predicates, success=success)
        super().__init__(env, success)
        self._predicates = dict(predicates)
        self._forget()

    def _forget(self) -> None:
        self._ledger = MilestoneLedger()

    def _advanced(self, observation: Any, info: Info) -> bool:
        newly_reached = [
            name
            for name, holds in self._predicates.items()
            if holds(self._inmost, observation, info) and self._ledger.record(name)
        ]
        return bool(newly_reached)


class ScoreMilestones(_Milestones):
    """A milestone is a score above the episode's best so far, by more than `min_gain`.

    `score` is a key of `info`, or a function. If `reset` reports no score, it starts at 0.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        score: str | Score = "score",
        success: Predicate | str | None = None,
        min_gain: float = 0.0,
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, score=score, success=success, min_gain=min_gain
        )
        super().__init__(env, success)
        self._score, self._min_gain = score, min_gain
        self._forget()

    def _forget(self) -> None:
        self._best = BestScore(min_gain=self._min_gain)

    def _advanced(self, observation: Any, info: Info) -> bool:
        if not isinstance(self._score, str):
            score = float(self._score(self._inmost, observation, info))
        elif self._score in info or self._best.best is None:
            score = float(info.get(self._score, 0.0))
        else:
            raise InputError(f"info has no {self._score!r}; its keys are {sorted(info)}")
        if math.isnan(score):
            raise InputError("the environment's score is NaN")
        return self._best.beaten_by(score)
