"""Runs many episodes of a Gymnasium environment side by side, with no autoreset."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple, TypeVar

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray

import beacon_envs  # noqa: F401  (registers the environments)
from beacon_envs.wrappers import SuccessFlag
from beacon_rl.credit.steps import Ints
from beacon_rl.errors import InputError
from beacon_rl.progress import ToolEvent
from beacon_rl.train.config import EnvConfig

Array = NDArray[Any]
Made = TypeVar("Made")


class View(NamedTuple):
    """What the running episodes show."""

    observation: Array
    mask: Array


class Result(NamedTuple):
    """What one step gave in each running episode."""

    reward: Array
    terminated: Array
    truncated: Array
    milestone: Array
    success: Array
    event: Array  # for `Environments.tool_event`


class Environments(ABC):
    """`rows` are the episodes still running, numbered as the seeds given to `reset`."""

    observation_space: gym.spaces.Box
    action_count: int
    capacity: int | None = None  # the most episodes that can run at once
    record_events = False
    finite_horizon: bool  # the step limit is part of the task, so nothing is earned beyond it

    @abstractmethod
    def reset(self, seeds: Ints) -> View: ...

    @abstractmethod
    def step(self, rows: Ints, actions: Ints) -> tuple[View, Result]: ...

    @abstractmethod
    def offers(self, method: str) -> bool:
        """Whether the environment has one of the optional methods of `beacon_envs.protocols`."""

    @abstractmethod
    def ask(self, method: str, rows: Ints) -> Array: ...

    @abstractmethod
    def tool_event(self, row: int, event: int) -> ToolEvent:
        """Valid until the next `reset`, and only if `record_events` is set."""

    @abstractmethod
    def close(self) -> None: ...


def make_env(config: EnvConfig, evaluation: bool = False, **extra: Any) -> gym.Env[Any, Any]:
    """One environment, with a step limit and `info["is_success"]`."""
    env: gym.Env[Any, Any] = _make(gym.make, config, **config.arguments(evaluation), **extra)
    if not isinstance(env.action_space, gym.spaces.Discrete):
        env.close()
        raise InputError(f"{config.id} has the actions {env.action_space}; they must be Discrete")
    if env.spec is None or env.spec.max_episode_steps is None:
        env = gym.wrappers.TimeLimit(env, config.step_limit)
    return SuccessFlag(env)


def open_environments(config: EnvConfig, evaluation: bool = False) -> Environments:
    spec = gym.registry.get(config.id.rpartition(":")[2])
    if config.batched and spec is not None and spec.vector_entry_point is not None:
        batched = Batched(config, evaluation)
        if batched.env.metadata.get("autoreset_mode") == AutoresetMode.DISABLED:
            return batched
        batched.close()
    return Copies(config, evaluation)


def _finite_horizon(config: EnvConfig, metadata: dict[str, Any]) -> bool:
    if config.finite_horizon is not None:
        return config.finite_horizon
    return bool(metadata.get("finite_horizon", config.id.startswith("beacon/")))


def _make(make: Callable[..., Made], config: EnvConfig, **arguments: Any) -> Made:
    try:
        return make(config.id, **arguments)
    except (gym.error.Error, ImportError, TypeError) as error:
        reason = str(error).split(" was raised from the environment creator")[0]
        raise InputError(f"cannot make {config.id}: {reason}") from None


class Batched(Environments):
    """An environment's own vector form. It must take a seed for each episode, and ignore the
    actions of episodes that have ended."""

    def __init__(self, config: EnvConfig, evaluation: bool) -> None:
        self._config, self._arguments = config, config.arguments(evaluation)
        self.env = self._open(1)
        space, actions = self.env.single_observation_space, self.env.single_action_space
        if not isinstance(space, gym.spaces.Box) or not isinstance(actions, gym.spaces.Discrete):
            raise InputError(f"{config.id} needs Box observations and Discrete actions in a batch")
        self.observation_space, self.action_count = space, int(actions.n)
        self.finite_horizon = _finite_horizon(config, self.env.metadata)

    def _open(self, size: int) -> VectorEnv[Any, Any, Any]:
        return _make(gym.make_vec, self._config, num_envs=size, **self._arguments)

    def _view(self, observation: Array, info: dict[str, Any], rows: Ints) -> View:
        if "action_mask" not in info:
            return View(observation[rows], np.ones((len(rows), self.action_count), dtype=bool))
        return View(observation[rows], info["action_mask"][rows].astype(bool, copy=False))

    def reset(self, seeds: Ints) -> View:
        if self.env.num_envs != len(seeds):
            self.env.close()
            self.env = self._open(len(seeds))
        return self._view(*self.env.reset(seed=seeds.tolist()), np.arange(len(seeds)))

    def step(self, rows: Ints, actions: Ints) -> tuple[View, Result]:
        padded = np.zeros(self.env.num_envs, dtype=np.int64)
        padded[rows] = actions
        observation, reward, terminated, truncated, info = self.env.step(padded)
        flags = info["milestone"], info["is_success"], info.get("event", padded)
        result = Result(*(column[rows] for column in (reward, terminated, truncated, *flags)))
        return self._view(observation, info, rows), result

    def offers(self, method: str) -> bool:
        return hasattr(self.env, method)

    def ask(self, method: str, rows: Ints) -> Array:
        return np.asarray(getattr(self.env, method)()[rows])

    def tool_event(self, row: int, event: int) -> ToolEvent:
        described: ToolEvent = self.env.tool_event(row, event)  # type: ignore[attr-defined]
        return described

    def close(self) -> None:
        self.env.close()


class Copies(Environments):
    """One ordinary environment an episode. Those that have ended are not stepped."""

    def __init__(self, config: EnvConfig, evaluation: bool) -> None:
        self._config, self._evaluation, self.capacity = config, evaluation, config.max_parallel
        self._closing = ExitStack()
        self._envs: list[gym.Env[Any, Any]] = []
        self._events: list[ToolEvent] = []
        self._grow(1)
        self.finite_horizon = _finite_horizon(config, self._envs[0].metadata)
        actions: Any = self._envs[0].action_space
        self.action_count, self._first_action = int(actions.n), int(actions.start)
        self._space = self._envs[0].observation_space
        try:
            is_box = isinstance(self._space, gym.spaces.Box)
            flat = self._space if is_box else gym.spaces.flatten_space(self._space)
        except NotImplementedError:
            flat = self._space
        if not isinstance(flat, gym.spaces.Box):
            self.close()
            raise InputError(f"the observations of {config.id} are not arrays: {self._space}")
        self.observation_space = flat

    def _grow(self, size: int) -> None:
        while len(self._envs) < size:
            self._envs.append(self._closing.enter_context(make_env(self._config, self._evaluation)))

    def _view(self, observations: list[Any], infos: list[dict[str, Any]]) -> View:
        if self._space is not self.observation_space:
            observations = [gym.spaces.flatten(self._space, seen) for seen in observations]
        every = np.ones(self.action_count, dtype=bool)
        masks = np.array([info.get("action_mask", every) for info in infos], dtype=bool)
        return View(np.array(observations, dtype=self.observation_space.dtype), masks)

    def reset(self, seeds: Ints) -> View:
        self._grow(len(seeds))
        self._events.clear()
        starts = [self._envs[row].reset(seed=seed) for row, seed in enumerate(seeds.tolist())]
        return self._view([start[0] for start in starts], [start[1] for start in starts])

    def step(self, rows: Ints, actions: Ints) -> tuple[View, Result]:
        observations, infos, results = [], [], []
        for row, action in zip(rows.tolist(), actions.tolist(), strict=True):
            env = self._envs[row]
            observation, reward, terminated, truncated, info = env.step(action + self._first_action)
            observations.append(observation)
            infos.append(info)
            flags = terminated, truncated, info.get("milestone"), info["is_success"]
            results.append((float(reward), *map(bool, flags), len(self._events)))
            if self.record_events:
                self._events.append(env.get_wrapper_attr("tool_event")())
        columns = (np.array(column) for column in zip(*results, strict=True))
        return self._view(observations, infos), Result(*columns)

    def offers(self, method: str) -> bool:
        return self._envs[0].has_wrapper_attr(method)

    def ask(self, method: str, rows: Ints) -> Array:
        answers = np.array([self._envs[row].get_wrapper_attr(method)() for row in rows])
        return answers - self._first_action if method == "expert_action" else answers

    def tool_event(self, row: int, event: int) -> ToolEvent:
        return self._events[event]

    def close(self) -> None:
        self._closing.close()
