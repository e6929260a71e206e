"""The interface through which the trainer plays many episodes side by side."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from beacon_envs.success import UNKNOWN
from beacon_rl.credit.steps import Ints
from beacon_rl.progress import ToolEvent

Array = NDArray[Any]


class View(NamedTuple):
    """What the running episodes show."""

    observation: Array
    mask: Array  # one column an action, and none if actions are continuous


class Result(NamedTuple):
    """What one step gave in each running episode."""

    reward: Array
    terminated: Array
    truncated: Array
    milestone: Array  # how many were reached for the first time
    success: Array
    compacted: Array  # the context was compacted after this step
    score: Array  # NaN where none was stated


class Environments(ABC):
    """`rows` are any of the episodes still running, numbered as the seeds given to `reset`.

    A discrete action is an index from 0. A continuous one is a flat vector, in which -1 and 1
    stand for the bounds of the action space.
    """

    observation_space: gym.spaces.Box
    action_space: gym.Space[Any]
    capacity: int | None = None  # the most episodes that can run at once
    finite_horizon = False  # the step limit is part of the task, so nothing is earned beyond it
    success_rule = UNKNOWN  # what has decided `Result.success`

    @abstractmethod
    def reset(self, seeds: Ints) -> View: ...

    @abstractmethod
    def step(self, rows: Ints, actions: Array) -> tuple[View, Result]: ...

    @abstractmethod
    def offers(self, method: str) -> bool:
        """Whether the environment has one of the optional members of `beacon_envs.protocols`."""

    @abstractmethod
    def ask(self, method: str, rows: Ints) -> Array:
        """Call a method, or read an attribute, in each of the rows."""

    @abstractmethod
    def events(self) -> list[ToolEvent]:
        """The last `step`, as a call and its result in each of its rows. An environment with no
        text of its own gets events made from the action and the observation."""

    @abstractmethod
    def close(self) -> None: ...

    def result_keys(self) -> Ints | None:
        """Keys of the results of `events`, if a step is fresh exactly when its key is new."""
        return None

    def ask_first(self, name: str) -> Any:
        """An optional member of the first environment, or None."""
        return self.ask(name, np.arange(1)).item() if self.offers(name) else None

    @property
    def action_count(self) -> int:
        """The number of discrete actions, or 0 if actions are continuous."""
        space = self.action_space
        return int(space.n) if isinstance(space, gym.spaces.Discrete) else 0


def leading_rule(rules: set[str]) -> str:
    """What the environment states goes before any other rule, and any rule before none."""
    return min(rules, key=lambda rule: (not rule.startswith("info:"), rule == UNKNOWN, rule))
