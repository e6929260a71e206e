"""The base of the synthetic tasks, whose rules are written once, over a batch of episodes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from beacon_envs.outside.checks import require_choice, require_positive
from beacon_envs.protocols import FIRST_EVALUATION_SEED, SUCCESS_REWARD
from beacon_envs.success import Info
from beacon_rl.errors import InputError
from beacon_rl.progress import BestScore, ToolEvent

Array = NDArray[Any]
IDLE = -1  # the action of an episode that has ended: it changes nothing
MAX_MILESTONES = 1000


class Outcome(NamedTuple):
    """What one action did in each episode."""

    milestone: Array
    success: Array
    terminated: Array
    event: Array  # an integer from which `Rules.tool_event` writes the call and its result
    compacted: Array | None = None


class Rules(VectorEnv[Array, Array, Array], ABC):
    """All state is in arrays with one row an episode. A task is a pure function of its seed.

    There is no autoreset: an episode that has ended ignores its actions until `reset`, which takes
    a seed for each episode and Gymnasium's `options["reset_mask"]`.
    """

    metadata = {"autoreset_mode": AutoresetMode.DISABLED}  # noqa: RUF012
    presets: ClassVar[dict[str, int]]  # horizon -> milestones
    most_milestones: ClassVar[int] = MAX_MILESTONES
    action_texts: ClassVar[list[str]]
    task_text: ClassVar[str]
    observation_size: ClassVar[int]

    def __init__(
        self,
        num_envs: int,
        horizon: str = "long",
        milestones: int | None = None,
        max_steps: int | None = None,
    ) -> None:
        require_choice("horizon", horizon, self.presets)
        self.milestones = self.presets[horizon] if milestones is None else milestones
        if not isinstance(self.milestones, int) or not 1 <= self.milestones <= self.most_milestones:
            raise InputError(
                f"milestones must be from 1 to {self.most_milestones}, not {milestones!r}"
            )
        self.max_steps = round(2 * self.expert_calls()) if max_steps is None else max_steps
        require_positive("max_steps", self.max_steps)
        self.num_envs, self.rows = num_envs, np.arange(num_envs)
        self.single_observation_space = gym.spaces.Box(0, 1, (self.observation_size,))
        self.single_action_space = gym.spaces.Discrete(len(self.action_texts))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._elapsed = np.zeros(num_envs, dtype=np.int64)
        self._running = np.zeros(num_envs, dtype=bool)

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: Info | None = None
    ) -> tuple[Array, Info]:
        seeds: Array
        if seed is None:
            seeds = self.np_random.integers(FIRST_EVALUATION_SEED, size=self.num_envs)
        elif isinstance(seed, int | np.integer):
            seeds = np.uint64(seed) + np.arange(self.num_envs, dtype=np.uint64)
        else:
            seeds = np.array(seed, dtype=np.uint64)
        if seeds.shape != (self.num_envs,):
            raise InputError(f"got {len(seeds)} seeds for {self.num_envs} environments")
        if seed is not None:
            super().reset(seed=int(seeds[0]))
        before = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        self.seeds = seeds.astype(np.uint64)
        self._elapsed, self._running = np.zeros_like(self._elapsed), np.ones_like(self._running)
        self.start()
        if (only := (options or {}).get("reset_mask")) is not None:
            for name, old in before.items():
                getattr(self, name)[~only] = old[~only]
        return self.observe(), {"action_mask": self.action_mask()}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        actions = np.asarray(actions)
        if not self._running.any():
            raise gym.error.ResetNeeded("no episode is running; call reset()")
        if actions.min() < 0 or actions.max() >= len(self.action_texts):
            raise InputError(f"actions must be in {self.single_action_space}, not {actions}")
        outcome = self.apply(np.where(self._running, actions, IDLE))
        self._elapsed += 1
        self._running &= ~outcome.terminated
        truncated = self._running & (self._elapsed >= self.max_steps)
        self._running &= ~truncated
        info = {
            "milestone": outcome.milestone,
            "is_success": outcome.success,
            "event": outcome.event,
            "action_mask": self.action_mask(),
        }
        if outcome.compacted is not None:
            info["compacted"] = outcome.compacted
        return self.observe(), SUCCESS_REWARD * outcome.success, outcome.terminated, truncated, info

    def expert_action(self) -> Array:
        return np.asarray(self.correct_actions().argmax(axis=1))

    def draw(self, stream: int, *shape: int) -> Array:
        """Numbers in [0, 1) of shape [episodes, *shape], fixed by each seed and `stream`."""
        counter = np.arange(int(np.prod(shape)), dtype=np.uint64) + np.uint64(stream << 32)
        bits = scramble(scramble(self.seeds)[:, None] + counter)
        return (bits >> np.uint64(11)).reshape(-1, *shape) / 2.0**53

    def choose(self, stream: int, options: int, *shape: int) -> Array:
        return (self.draw(stream, *shape) * options).astype(np.int64)

    @abstractmethod
    def expert_calls(self) -> float:
        """About how many calls the expert needs. The default step limit is twice this."""

    @abstractmethod
    def start(self) -> None:
        """Make new arrays for the tasks in `self.seeds`."""

    @abstractmethod
    def apply(self, action: Array) -> Outcome: ...

    @abstractmethod
    def observe(self) -> Array: ...

    @abstractmethod
    def action_mask(self) -> Array: ...

    @abstractmethod
    def correct_actions(self) -> Array:
        """[episodes, actions]: what an expert who sees only the observation might do."""

    @abstractmethod
    def work_left(self) -> Array:
        """Roughly the calls still needed, from the hidden state."""

    @abstractmethod
    def observation_text(self, row: int) -> str: ...

    @abstractmethod
    def tool_event(self, row: int, event: int) -> ToolEvent:
        """The text of an `info["event"]`. It depends on nothing else but the row's task."""

    def result_keys(self, events: Array) -> Array | None:
        """Keys that are equal where the events' results are, if the tracker finds a step fresh
        exactly when its result is new. Training then needs no text to follow an episode."""
        return None


def scramble(values: Array) -> Array:
    """The SplitMix64 hash of each uint64."""
    x = values + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ (x >> np.uint64(31)))


def best_scores(floors: Array) -> Array:
    """The tracker's `BestScore` for each episode."""
    return np.fromiter(map(BestScore, floors.tolist()), object, len(floors))


def new_bests(best: Array, scores: Array, scored: Array) -> Array:
    """Flag the episodes that were `scored` on this step, and beat their best."""
    beaten = np.zeros(len(scores), dtype=bool)
    if len(rows := scored.nonzero()[0]):
        beaten[rows] = list(map(BestScore.beaten_by, best[rows].tolist(), scores[rows].tolist()))
    return beaten


def one_hot(options: int) -> Array:
    """A table whose row i is one-hot, and whose row -1 (nothing) is zeros."""
    return np.eye(options + 1, options, dtype=np.float32)
