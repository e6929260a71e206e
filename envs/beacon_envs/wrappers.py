"""Wrappers that add `info["milestone"]` and `info["is_success"]` to any Gymnasium environment."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, SupportsFloat

import gymnasium as gym

from beacon_rl.errors import InputError
from beacon_rl.progress import BestScore, MilestoneLedger

Info = dict[str, Any]
Predicate = Callable[[Any, Any, Info], bool]  # (unwrapped env, observation, info)
Score = Callable[[Any, Any, Info], float]


class SuccessFlag(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Sets `info["is_success"]` by the first rule that applies: the predicate `success`; the
    environment's own flag; an episode whose return reaches the registered `reward_threshold`;
    an episode that terminates with a positive reward."""

    def __init__(self, env: gym.Env[Any, Any], success: Predicate | None = None) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, success=success)
        super().__init__(env)
        self._success, self._return = success, 0.0
        spec = env.unwrapped.spec
        self._threshold = None if spec is None else spec.reward_threshold

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self._return = 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._return += float(reward)
        if self._success is not None:
            success = self._success(self.unwrapped, observation, info)
        elif "is_success" in info:
            success = info["is_success"]
        elif self._threshold is not None:
            success = (terminated or truncated) and self._return >= self._threshold
        else:
            success = terminated and float(reward) > 0
        return observation, reward, terminated, truncated, {**info, "is_success": bool(success)}


class _Milestones(SuccessFlag, ABC):
    @abstractmethod
    def _forget(self) -> None: ...

    @abstractmethod
    def _advanced(self, observation: Any, info: Info) -> bool: ...

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = super().reset(seed=seed, options=options)
        self._forget()
        self._advanced(observation, info)  # what holds at the start is not earned
        return observation, {**info, "milestone": False, "is_success": False}

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        observation, reward, terminated, truncated, info = super().step(action)
        info["milestone"] = self._advanced(observation, info) or bool(info.get("milestone"))
        return observation, reward, terminated, truncated, info


class PredicateMilestones(_Milestones):
    """A milestone is the first step on which one of the named predicates holds."""

    def __init__(
        self,
        env: gym.Env[Any, Any],
        predicates: Mapping[str, Predicate],
        success: Predicate | None = None,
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
            if holds(self.unwrapped, observation, info) and self._ledger.record(name)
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
        success: Predicate | None = None,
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
            score = float(self._score(self.unwrapped, observation, info))
        elif self._score in info or self._best.best is None:
            score = float(info.get(self._score, 0.0))
        else:
            raise InputError(f"info has no {self._score!r}; its keys are {sorted(info)}")
        if math.isnan(score):
            raise InputError("the environment's score is NaN")
        return self._best.beaten_by(score)
