"""Turns any Gymnasium observation into one array, and tells networks what its parts are."""

import re
import zlib
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from itertools import pairwise
from operator import getitem
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from beacon_rl.errors import InputError

Array = NDArray[Any]
WORD_BUCKETS = 512
MINIGRID_CODES = (11, 6, 3)  # the kinds of object, colour and state in a cell


@dataclass(frozen=True)
class Part:
    """One stretch of a flattened observation."""

    shape: tuple[int, ...]
    scale: float | tuple[float, ...] = 1.0  # what brings it, or each of its numbers, to about 1
    codes: tuple[int, ...] = ()  # if the last axis holds categories: how many each entry has
    is_spelled: bool = field(default=False, compare=False)  # text, as the codes of its characters


class Inputs(gym.spaces.Box):
    """A Box that knows the parts that it was made from."""

    def __init__(self, box: gym.spaces.Box, parts: list[Part]) -> None:
        dtype: Any = box.dtype
        super().__init__(box.low, box.high, dtype=dtype)
        self.parts = parts


class FeatureLists(gym.Space[NDArray[np.int32]]):
    """The text policy's observations. They differ in length, so a batch is an array of objects."""

    is_np_flattenable = False

    def contains(self, x: Any) -> bool:
        return isinstance(x, np.ndarray) and x.dtype == np.int32 and x.ndim == 1


class Observations:
    """`space` is what networks are built on, and `stack` makes a batch of it.

    Args:
        env: Gives the observation space.
        raw: Describe no parts, so that networks take every number as it is.
    """

    def __init__(self, env: Any, space: gym.Space[Any], raw: bool) -> None:
        self._name = getattr(env.spec, "id", "the environment")
        grid = getattr(env.unwrapped, "grid", None)
        in_minigrid = type(grid).__module__.startswith("minigrid.")
        sides = (env.unwrapped.agent_view_size, grid.width) if grid and in_minigrid else ()
        self._leaves = _leaves(space)
        parts = [_part(leaf, sides) for leaf, _ in self._leaves]
        self._is_box = isinstance(space, gym.spaces.Box)
        self._is_ragged = isinstance(space, FeatureLists)
        box: Any = space if self._is_box or self._is_ragged else self._flat_box(space)
        self.space: gym.spaces.Box = box if raw or self._is_ragged else Inputs(box, parts)

    def _flat_box(self, space: gym.Space[Any]) -> gym.spaces.Box:
        words = gym.spaces.Box(0, 1, (WORD_BUCKETS,), np.uint8)
        try:
            boxes: list[Any] = [
                words if _is_text(leaf) else gym.spaces.flatten_space(leaf)
                for leaf, _ in self._leaves
            ]
        except NotImplementedError:
            boxes = []
        if not boxes or not all(isinstance(box, gym.spaces.Box) for box in boxes):
            raise InputError(f"the observations of {self._name} are not arrays: {space}")
        low, high = (np.concatenate([getattr(b, end) for b in boxes]) for end in ("low", "high"))
        has_bytes = any(box.dtype == np.uint8 for box in boxes)
        if has_bytes and low.dtype.kind == "i" and low.min() >= 0 and high.max() <= 255:
            return gym.spaces.Box(low.astype(np.uint8), high.astype(np.uint8), dtype=np.uint8)
        return gym.spaces.Box(low, high, dtype=low.dtype)

    def stack(self, observations: Any) -> Array:
        if self._is_ragged:
            return np.fromiter(observations, object, len(observations))
        try:
            if not self._is_box:
                observations = [self._flatten(observation) for observation in observations]
            batch = np.asarray(observations, dtype=self.space.dtype)
        except (ValueError, TypeError, LookupError) as error:
            raise InputError(
                f"{self._name} gave an observation that is not in its observation_space: {error}"
            ) from None
        if batch.shape[1:] != self.space.shape:
            if self.space.shape == (1,) and batch.ndim == 1:
                return batch[:, None]
            raise InputError(
                f"{self._name} gave an observation of shape {batch.shape[1:]}, but its "
                f"observation_space has the shape {self.space.shape}"
            )
        return batch

    def _flatten(self, observation: Any) -> Array:
        parts: list[Any] = []
        for leaf, keys in self._leaves:
            value = reduce(getitem, keys, observation)
            parts.append(
                _bag_of_words(value) if _is_text(leaf) else gym.spaces.flatten(leaf, value)
            )
        return np.concatenate(parts)


def _leaves(space: gym.Space[Any], *keys: str | int) -> list[tuple[gym.Space[Any], Any]]:
    """The simple spaces inside `space`, each with the keys that lead to it."""
    if not isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
        return [(space, keys)]
    inner = space.items() if isinstance(space, gym.spaces.Dict) else enumerate(space.spaces)
    return [leaf for key, child in inner for leaf in _leaves(child, *keys, key)]


def _is_text(space: gym.Space[Any]) -> bool:
    """MiniGrid's mission. Gymnasium's own `Text` is flattened by Gymnasium."""
    return type(space).__name__ in ("MissionSpace", "BabyAIMissionSpace")


def _part(space: gym.Space[Any], grid_sides: tuple[int, ...]) -> Part:
    if _is_text(space):
        return Part((WORD_BUCKETS,))
    if not isinstance(space, gym.spaces.Box):
        size = gym.spaces.flatdim(space) if space.is_np_flattenable else 0
        return Part((size,), is_spelled=isinstance(space, gym.spaces.Text))
    is_image = len(space.shape) > 1 and (space.low == 0).all() and (space.high == 255).all()
    if space.dtype != np.uint8 and not is_image:
        # A wide range is often a careless one, so only narrow ranges are believed.
        reach = np.maximum(np.abs(space.low), np.abs(space.high), dtype=float).ravel()
        gains = 1 / np.where((reach > 0) & (reach < 1), reach, 1)
        return Part(space.shape, scale=tuple(gains.tolist()) if (gains != 1).any() else 1.0)
    if len(space.shape) == 3 and space.shape[0] in grid_sides and space.shape[2] == 3:
        return Part(space.shape, codes=MINIGRID_CODES)
    return Part(space.shape, scale=1 / max(int(space.high.max()), 1))


@lru_cache(4096)
def _bag_of_words(text: str) -> Array:
    """A flag for each word and each pair of neighbouring words, hashed."""
    words = re.findall(r"\w+", text.lower())
    flags = np.zeros(WORD_BUCKETS, dtype=np.uint8)
    for term in (*words, *map(" ".join, pairwise(words))):
        flags[zlib.crc32(term.encode()) % WORD_BUCKETS] = 1
    return flags
