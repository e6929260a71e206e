"""A `TextView` as a Gymnasium environment with Discrete actions, for the small policies."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from beacon_envs.success import Info
from beacon_rl.errors import InputError
from beacon_rl.train.observations import FeatureLists
from beacon_rl.train.text.reader import opening
from beacon_rl.train.text.view import TextView

TYPED_COMMANDS = 256  # the most that may be on offer, where the actions are strings


class TextEvents(gym.Wrapper[Any, Any, Any, Any]):
    """Keeps the observations, and gives the task, commands and events that a model would get."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self._view = view = TextView(env)
        super().__init__(view.env)
        self._first = int(getattr(env.action_space, "start", 0))
        self.tool_event = view.event
        self.task_text, self.action_texts = lambda: view.task, lambda: view.commands
        self.start_key = lambda: view.start_key
        if view.has("expert_action"):
            self.expert_action = lambda: self._first + view.place(view.ask("expert_action"))
        if view.has("script_action"):
            self.script_action = lambda: self._first + view.place(view.ask("script_action"))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        info = self._view.reset(seed, options)
        return self._view.observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        outcome = self._view.step(action - self._first)
        return self._view.observation, *outcome


class TextFeatures(TextEvents):
    """Observations are an `EpisodeReader`'s features, and action i is the i-th command on offer.

    It also gives `state_key` to an environment that has none of its own. `version` is
    `env.text_features`.
    """

    def __init__(self, env: gym.Env[Any, Any], version: int | None = None) -> None:
        super().__init__(env)
        self._version = version
        if version == 1:
            self._view.unlisted = range(len(self._view.unlisted))
        if not isinstance(env.action_space, gym.spaces.Discrete):
            self.action_space = gym.spaces.Discrete(TYPED_COMMANDS)
        self._slots = int(gym.spaces.flatdim(self.action_space))
        self._masks = np.repeat([True, False], self._slots)  # each mask is a slice
        self.observation_space = FeatureLists()
        self._view.ask("drop_features")
        if self._view.has("drop_features") or not self._view.has("state_key"):
            self.state_key = lambda: self._reading.state_key()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        view = self._view
        info = self._with_mask(view.reset(seed, options))
        # Only the task's first words become features, so a system prompt must not come first.
        messages = view.ask("task_messages") or [{"content": view.task}]
        task = "\n".join(message["content"] for message in reversed(messages))
        text = task if view.text == view.task else view.text
        self._reading = opening(task, text, view.commands, self._version)
        return self._reading.features, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        view = self._view
        reward, terminated, truncated, info = view.step(action - self._first)
        info = self._with_mask(info, terminated or truncated)
        step = view.played, view.text, view.commands, not view.is_valid
        self._reading = self._reading.after(step)
        return self._reading.features, reward, terminated, truncated, info

    def _with_mask(self, info: Info, ended: bool = False) -> Info:
        view = self._view
        unused = self._slots - len(view.commands)
        if not (view.commands or ended):
            raise InputError(
                f"policy=text chooses among commands, and {view.name} lists none: it needs "
                + ("calls=" if view.tools else 'action_texts() or info["commands"]')
            )
        if unused < 0:
            raise InputError(
                f"{view.name} offers {len(view.commands)} commands, and policy=text has room for "
                f"{self._slots}; list fewer, or give it a larger Discrete action space"
            )
        if view.allowed is None:
            return {**info, "action_mask": self._masks[unused : unused + self._slots]}
        return {**info, "action_mask": np.pad(view.allowed, (0, unused))}
