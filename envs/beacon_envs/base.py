"""One episode of a synthetic task, as an ordinary Gymnasium environment."""

import json
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from beacon_envs.protocols import FIRST_EVALUATION_SEED
from beacon_envs.rules import Array, Rules
from beacon_envs.success import Info
from beacon_rl.errors import InputError
from beacon_rl.progress import ToolEvent


class RulesEnv(gym.Env[Array, Any]):
    """A batch of one. `reset(seed=n)` starts task n."""

    rules_type: ClassVar[type[Rules]]
    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        self.rules = self.rules_type(1, **settings)
        self.max_steps = self.rules.max_steps
        self.observation_space = self.rules.single_observation_space
        self.action_space = self.rules.single_action_space
        self.render_mode = render_mode
        self._event: int | None = None
        self._lines_before: list[str] | None = None  # kept only for those who ask for short text

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        task = int(self.np_random.integers(FIRST_EVALUATION_SEED)) if seed is None else seed
        observation, info = self.rules.reset(seed=task % 2**64)
        self._event = self._lines_before = None
        mask = info["action_mask"][0].astype(np.int8)
        return observation[0], {"milestone": False, "is_success": False, "action_mask": mask}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Info]:
        if self._lines_before is not None:
            self._lines_before = self.observation_text().splitlines()
        observation, reward, terminated, truncated, batch = self.rules.step(np.reshape(action, 1))
        self._event = int(batch.pop("event")[0])
        info: Info = {"action_mask": batch.pop("action_mask")[0].astype(np.int8)}
        info |= {name: bool(flags[0]) for name, flags in batch.items()}
        return observation[0], float(reward[0]), bool(terminated[0]), bool(truncated[0]), info

    def render(self) -> Any:
        """The last call and its result; before the first, the task."""
        if self.render_mode is None:
            return None
        if self._event is None:
            return f"{self.task_text()}\n{self.observation_text()}"
        event = self.tool_event()
        arguments = ", ".join(f"{k}={json.dumps(v)}" for k, v in event.arguments.items())
        return f"{event.tool}({arguments})\n  " + event.result.replace("\n", "\n  ")

    def task_text(self) -> str:
        return self.rules.task_text

    def observation_text(self) -> str:
        return self.rules.observation_text(0)

    def short_text(self) -> str:
        """The lines of `observation_text` that the last step added or changed."""
        self._lines_before = before = self._lines_before or []
        lines = [line for line in self.observation_text().splitlines() if line not in before]
        return "\n".join(lines) or "no change"

    def action_texts(self) -> list[str]:
        return self.rules.action_texts

    def tool_event(self) -> ToolEvent:
        if self._event is None:
            raise InputError("no tool has been called since reset()")
        return self.rules.tool_event(0, self._event)

    def expert_action(self) -> int:
        return int(self.rules.expert_action()[0])

    def correct_actions(self) -> Array:
        return np.asarray(self.rules.correct_actions()[0])

    def work_left(self) -> int:
        return int(self.rules.work_left()[0])
