"""A Gymnasium environment, as a language model meets it: text in, and text out."""

from typing import Any

import gymnasium as gym

from beacon_envs.success import SuccessFlag
from beacon_envs.wrappers import TrackedMilestones
from beacon_rl.errors import InputError
from beacon_rl.progress import ToolEvent

Env = gym.Env[Any, Any]


class TextView:
    """An environment takes free text if its actions are `spaces.Text`, or it has `action_for`.
    Then it needs no list of actions, and if its observations are strings, no other method."""

    def __init__(self, env: Env) -> None:
        self.env = env if isinstance(env, SuccessFlag) else SuccessFlag(TrackedMilestones(env))
        self._actions_are_text = isinstance(getattr(env, "action_space", None), gym.spaces.Text)
        self.takes_text = self._actions_are_text or self.has("action_for")
        needed = [] if self.takes_text else ["task_text", "action_texts", "tool_event"]
        if not isinstance(getattr(env, "observation_space", None), gym.spaces.Text):
            needed.append("observation_text")
        if lacking := [name for name in needed if not self.has(name)]:
            env.close()
            raise InputError(
                f"a language model cannot play {self.name}: it is not a TextEnv, for it lacks "
                f"{', '.join(lacking)}"
            )

    @property
    def name(self) -> str:
        return type(self.env.unwrapped).__name__

    def has(self, method: str) -> bool:
        return self.env.has_wrapper_attr(method)

    def call(self, method: str, *arguments: Any) -> Any:
        return self.env.get_wrapper_attr(method)(*arguments)

    def task(self) -> str:
        return str(self.call("task_text")) if self.has("task_text") else ""

    def labels(self) -> dict[str, str]:
        return dict(self.call("task_labels")) if self.has("task_labels") else {}

    def observation(self, observed: object) -> str:
        return str(self.call("observation_text") if self.has("observation_text") else observed)

    def actions(self, info: dict[str, Any]) -> dict[str, int]:
        """The text and the index of each action that is on offer."""
        mask = info.get("action_mask")
        texts = enumerate(self.call("action_texts") if self.has("action_texts") else ())
        actions = {text: index for index, text in texts if mask is None or mask[index]}
        if not actions and not self.takes_text:
            raise InputError(
                f"{self.name} lists no action, so no reply could be played. To take free text, "
                "give it the action space gymnasium.spaces.Text, or the method action_for(text)"
            )
        return actions

    def action(self, text: str, listed: dict[str, int]) -> Any:
        """What to give `step` in order to play `text`."""
        if self._actions_are_text:
            return text
        return listed[text] if text in listed else self.call("action_for", text)

    def event(self, text: str, observed: object) -> ToolEvent:
        """The step that has just been played."""
        if not self.has("tool_event"):
            return ToolEvent("act", {"action": text}, self.observation(observed))
        event: ToolEvent = self.call("tool_event")
        return event

    def step_limit(self) -> int:
        limits = [self.env.spec.max_episode_steps if self.env.spec else None]
        if self.has("max_steps"):
            limits.append(self.env.get_wrapper_attr("max_steps"))
        if not any(limits):
            raise InputError(
                "set max_turns: the environment states no step limit, so invalid replies could go "
                "on for ever"
            )
        return min(filter(None, limits))
