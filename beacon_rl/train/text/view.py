"""The one reading of a text or tool environment, for every policy, model and command."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from math import inf
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from beacon_envs.calls import call_event, read_calls
from beacon_envs.success import Info, SuccessFlag
from beacon_envs.wrappers import TrackedMilestones
from beacon_rl.errors import InputError
from beacon_rl.progress import ToolEvent
from beacon_rl.progress.info import observed_event, state_key
from beacon_rl.train.text.passages import read


class TextView:
    """Plays an environment by its text. All but the first two attributes are set by `reset`.

    Attributes:
        takes_text: A command need not be listed, since the actions are `Text` or there is an
            `action_for`.
        tools: The schemas of a tool environment, and None for any other.
        task: `task_text()`, or else the first text.
        text: `observation_text()` or `info["text"]`, and any text in the observation.
        commands: `action_texts()` or `info["commands"]`, with "" for one that is masked. Where
            `Discrete` actions are not listed, each is known by its number.
        allowed: A flag for each command, or None if none is masked.
        is_listed: The environment gave the list.
        observation: The environment's own.
        played: The last command.
        is_valid: `info["is_valid"]` of the last step, which is true unless stated.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.env = env if isinstance(env, SuccessFlag) else SuccessFlag(TrackedMilestones(env))
        self.name = getattr(env.unwrapped.spec, "id", type(env.unwrapped).__name__)
        self._task_text, self._observation_text, self._action_texts, self._tool_event = map(
            self._method, ("task_text", "observation_text", "action_texts", "tool_event")
        )
        space = getattr(env, "action_space", None)
        self._is_typed = isinstance(space, spaces.Text)
        self.takes_text = self._is_typed or self.has("action_for")
        self._numbers = range(0)  # the actions, if they are Discrete
        if isinstance(space, spaces.Discrete):
            self._numbers = range(int(space.start), int(space.start + space.n))
        elif not self.takes_text:
            raise InputError(
                f"to be played by its text, {self.name} needs Discrete or Text actions"
            )
        self.unlisted = self._numbers  # what they are called, where there is no list
        has_tools = self._is_typed and self.has("tools") and callable(env.get_wrapper_attr("tools"))
        self.tools: list[dict[str, Any]] | None = list(self.ask("tools")) if has_tools else None
        self._end_at: Callable[[float], None] | None = None
        if self.has("end_at"):
            self._first_limit: int | None = self.step_limit
            self._end_at = env.get_wrapper_attr("end_at")

    def has(self, name: str) -> bool:
        return self.env.has_wrapper_attr(name)

    def ask(self, name: str, default: Any = None) -> Any:
        """An optional attribute of the environment, or the answer of an optional method."""
        return method() if (method := self._method(name)) else default

    def reset(self, seed: int | None, options: Info | None = None) -> Info:
        observation, info = self.env.reset(seed=seed, options=options)
        self._look(observation, info)
        if not self._has_text:
            raise InputError(
                f"found no text in {self.name}: it needs observations that are strings, "
                'observation_text() or info["text"]'
            )
        self._opening, self._steps = self.text, 0
        self.task = (str(self._task_text()) if self._task_text else "") or self.text
        return info

    def step(self, command: str | int) -> tuple[float, bool, bool, Info]:
        """Play a command, given as its text or as its place in `commands`."""
        action: Any
        if not isinstance(command, str):  # a script may repeat a place that the list has lost
            self.played = self.commands[command] if command < len(self.commands) else ""
            action = self.played if self._is_typed else self._numbers[command]
        elif self._is_typed:
            self.played = action = command
        elif (place := self.actions.get(command)) is not None:
            self.played, action = command, self._numbers[place]
        else:
            self.played, action = command, self.env.get_wrapper_attr("action_for")(command)
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._look(observation, info, terminated)
        self._steps += 1
        self.is_valid = info.get("is_valid", True)
        return float(reward), terminated, truncated, info

    @property
    def actions(self) -> dict[str, int]:
        """The commands that a model is offered, each with its place in `commands`."""
        if self.takes_text and not self.is_listed:
            return {}
        places = range(len(self.commands)) if self.allowed is None else self.allowed.nonzero()[0]
        return {self.commands[place]: int(place) for place in places}

    @property
    def start_key(self) -> int:
        """Equal for episodes that began with the same task and text."""
        return _start_key((self.task, self._opening))

    def event(self) -> ToolEvent:
        """The last step, as a call and its result."""
        calls = None if self.tools is None else len(read_calls(self.played))
        if self._tool_event and (calls or 0) < 2:
            event: ToolEvent = self._tool_event()
            return event
        if not self._has_text:
            return observed_event(self.played, self.observation)
        if calls == 0:
            return ToolEvent.reply(self.played)
        return call_event(self.played, self.text, None if self.is_valid else True)

    def expert(self) -> str:
        """The command that `expert_action()` names."""
        action = self.ask("expert_action")
        return action if isinstance(action, str) else self.commands[action - self._numbers.start]

    def place(self, action: Any) -> int:
        """Where an action, or the text of one, stands in `commands`."""
        if not isinstance(action, str):
            return int(action) - self._numbers.start
        if action in self.commands:
            return self.commands.index(action)
        if (calls := read_calls(action)) and calls in (listed := [*map(read_calls, self.commands)]):
            return listed.index(calls)
        raise InputError(f"{action!r} is not among the commands that {self.name} lists")

    def end_within(self, steps: int) -> None:
        """Tell an environment that scores only its last step when that will be, at the latest."""
        if self._end_at:
            self._end_at(min(self._steps + steps, self._first_limit or inf))

    @property
    def step_limit(self) -> int | None:
        if self._end_at:  # which changes `max_steps`
            return self._first_limit
        limits = [getattr(self.env.spec, "max_episode_steps", None), self.ask("max_steps")]
        return min(map(int, filter(None, limits)), default=None)

    def _method(self, name: str) -> Callable[[], Any] | None:
        if not self.has(name):
            return None
        member = self.env.get_wrapper_attr(name)
        return member if callable(member) else lambda: self.env.get_wrapper_attr(name)

    def _look(self, observation: Any, info: Info, terminated: bool = False) -> None:
        self.observation, seen = observation, _as_text(observation)
        stated = self._observation_text() if self._observation_text else info.get("text")
        self._has_text = stated is not None or seen is not None
        self.text = _both(seen, str(stated)) if seen and stated else seen or str(stated or "")

        listed: Any = ()
        if not terminated:
            listed = self._action_texts() if self._action_texts else info.get("commands")
        self.is_listed = listed is not None
        self.commands = commands = _as_strings(tuple(self.unlisted if listed is None else listed))
        if self._numbers and len(commands) > len(self._numbers):
            raise InputError(
                f"{self.name} offers {len(commands)} commands, and has room for "
                f"{len(self._numbers)}; give it a larger Discrete action space"
            )
        self.allowed = None
        if commands and "action_mask" in info:
            mask = np.asarray(info["action_mask"])
            if mask.ndim != 1 or len(mask) < len(commands):
                raise InputError(
                    f"{self.name} gave an action_mask of shape {mask.shape}, but it needs one flag "
                    f"for each of its {len(commands)} commands"
                )
            if not all(flags := mask[: len(commands)].tolist()):
                self.allowed = np.array(flags, dtype=bool)
                self.commands = tuple(
                    c if on else "" for c, on in zip(commands, flags, strict=True)
                )


_start_key = lru_cache(64)(state_key)  # a group's episodes share it


def shows_text(env: gym.Env[Any, Any], observation: Any, info: Info) -> bool:
    """Whether a `TextView` would find text, given what a reset returned."""
    if env.has_wrapper_attr("observation_text") or _has_text_part(env.observation_space):
        return True
    return isinstance(observation, str) or info.get("text") is not None


def is_text_game(env: gym.Env[Any, Any]) -> bool:
    """Whether its text is all that a policy could go by. It may reset the environment."""
    space = env.observation_space
    if not isinstance(env.action_space, spaces.Discrete):
        return isinstance(env.action_space, spaces.Text)
    if not _may_stand_for_text(space):
        return _has_text_part(space)
    observation, info = env.reset(seed=0)
    lists_commands = env.has_wrapper_attr("action_texts") or "commands" in info
    has_text = env.has_wrapper_attr("observation_text") or "text" in info
    return isinstance(observation, str) or (has_text and lists_commands)


def _has_text_part(space: gym.Space[Any]) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = list(space.values() if isinstance(space, spaces.Dict) else space.spaces)
        has_image = any(len(part.shape or ()) > 1 for part in parts)
        return not has_image and any(isinstance(part, spaces.Text) for part in parts)
    return isinstance(space, spaces.Text)


def _may_stand_for_text(space: gym.Space[Any]) -> bool:
    """A custom space, or one that holds a single number."""
    if isinstance(space, spaces.Dict | spaces.Tuple | spaces.Text):
        return False
    return space.shape is None or spaces.flatdim(space) <= 1


def _as_strings(values: tuple[Any, ...]) -> tuple[str, ...]:
    try:
        "".join(values)  # the quickest test that all are strings
    except TypeError:
        return tuple(map(str, values))
    return values


def _as_text(observation: Any) -> str | None:
    """A string as it is, or a line for each part of an observation that holds a string."""
    if isinstance(observation, str):
        return observation
    if isinstance(observation, np.ndarray) or not isinstance(observation, Mapping | tuple):
        return None
    parts = dict(observation if isinstance(observation, Mapping) else enumerate(observation))
    texts = {name: _as_text(part) for name, part in parts.items()}
    if all(text is None for text in texts.values()):
        return None
    return "\n".join(f"{name}: {parts[name]}" if t is None else t for name, t in texts.items())


@lru_cache(1024)
def _both(seen: str, stated: str) -> str:
    """The stated text, and the observation too unless it says much the same."""
    if stated in seen:
        return seen
    words = set(read(seen).words)
    is_news = 4 * len(words.difference(read(stated).words)) > len(words)
    return f"{stated}\n{seen}" if is_news else stated
