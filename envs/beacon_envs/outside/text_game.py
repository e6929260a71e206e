"""A text game in a Java simulator, as a Gymnasium environment and a `TextEnv`."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from beacon_envs.outside.checks import require_positive
from beacon_envs.outside.command_features import command_features, feature_space
from beacon_envs.outside.java import JavaProcess
from beacon_envs.outside.script import WordOverlap
from beacon_envs.outside.walkthrough import Walkthrough
from beacon_envs.protocols import SUCCESS_REWARD
from beacon_envs.success import Info
from beacon_rl.errors import InputError
from beacon_rl.progress import BestScore, ToolEvent

FOLDS = ("train", "dev", "test")

Features = NDArray[np.int16]


class Scene(NamedTuple):
    """What a simulator reports after a command."""

    result: str
    room: str
    inventory: str
    commands: tuple[str, ...]  # sorted, so that equal states number their actions alike
    score: float  # 1 when the game is won
    over: bool


class TextGame(gym.Env[Features, np.int64], ABC):
    """Action i plays the i-th admissible command. An index past the last one wastes a step.
    `action_for` gives the simulator any other text to judge.

    For players with no memory it keeps two notes: the text of what was read, and the commands
    that brought a new best score.
    """

    _java: JavaProcess | None = None
    _rejections: tuple[str, ...] = ()  # how the simulator begins to say that it did not understand

    def __init__(self, max_steps: int, max_commands: int) -> None:
        require_positive("max_steps", max_steps)
        require_positive("max_commands", max_commands)
        self.max_steps = max_steps
        self.max_commands = max_commands
        self.observation_space = feature_space(max_commands)
        self.action_space = gym.spaces.Discrete(max_commands)
        self._describes = True

    @abstractmethod
    def _start(self, number: int) -> tuple[str, Scene]:
        """Begin game `number`, modulo the size of the fold; give its task and first scene."""

    @abstractmethod
    def _play(self, command: str) -> Scene: ...

    @abstractmethod
    def _solution(self) -> list[str]:
        """The simulator's solution of the present game, which is left as it is."""

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Features, Info]:
        super().reset(seed=seed)
        number = int(self.np_random.integers(2**30)) if seed is None else seed
        self._task, self._scene = self._start(number)
        self._best_score = BestScore(self._scene.score)
        self._steps = 0
        self._read = self._scored = ""
        self._last = ("look around", self._scene.result, False)
        self._typed: str | None = None
        self._walkthrough: Walkthrough | None = None
        self._script: WordOverlap | None = None
        return self._observe()

    def step(self, action: np.int64 | int) -> tuple[Features, float, bool, bool, Info]:
        self._steps += 1
        typed, self._typed = self._typed, None
        if typed is not None and action == self.max_commands - 1:
            self._take(typed)
        elif 0 <= action < len(self._scene.commands):
            self._take(self._scene.commands[action])
        else:
            self._last = ("invalid", "That is not one of the admissible commands.", True)
        features, info = self._observe()
        won = info["is_success"]
        terminated = won or self._scene.over
        truncated = not terminated and self._steps >= self.max_steps
        return features, SUCCESS_REWARD * won, terminated, truncated, info

    def close(self) -> None:
        java, self._java = self._java, None
        if java is not None:
            java.release()

    def action_for(self, text: str) -> int:
        """An action that, given to the next `step`, plays `text` as it is."""
        self._typed = text.strip()
        return self.max_commands - 1

    def expert_action(self) -> int:
        if self._walkthrough is None:
            self._walkthrough = Walkthrough(self._solution())
        return self._scene.commands.index(self._walkthrough.suggest(self._scene.commands))

    def script_action(self) -> int:
        self._script = self._script or WordOverlap(self._task, self.np_random)
        return self._script.choose(self._scene.commands)

    def drop_features(self) -> None:
        """From now on the observations are zeros, and no notes are kept."""
        self._describes = False

    def task_text(self) -> str:
        return self._task

    def observation_text(self) -> str:
        command, result, _ = self._last
        parts = [
            self._read and f"You have read:\n{self._read}",
            self._scored and f"These commands raised your score:\n{self._scored}",
            self._scene.room,
            self._scene.inventory,
            "" if result == self._scene.room else f"> {command}\n{result}",
        ]
        return "\n\n".join(part.strip() for part in parts if part)

    def action_texts(self) -> list[str]:
        return list(self._scene.commands)

    def tool_event(self) -> ToolEvent:
        command, result, is_error = self._last
        verb, _, rest = command.partition(" ")
        return ToolEvent(verb, {"object": rest}, result, is_error)

    def _take(self, command: str) -> None:
        if self._walkthrough is not None:
            self._walkthrough.follow(command, self._scene.commands)
        scene = self._scene = self._play(command)
        rejected = scene.result.startswith(self._rejections)
        self._last = (command, scene.result, rejected)
        if not self._describes:
            return
        if command.startswith("read ") and not rejected and scene.result not in self._read:
            self._read += f"{scene.result}\n"
        if self._best_score.beaten_by(scene.score):
            self._scored += f"{command}\n"

    def _observe(self) -> tuple[Features, Info]:
        scene = self._scene
        if len(scene.commands) > self.max_commands:
            raise InputError(
                f"the game offers {len(scene.commands)} commands, and max_commands is "
                f"{self.max_commands}; raise env.kwargs.max_commands"
            )
        rises = self._scored.count("\n")
        context = (scene.room.partition(".")[0], f"{rises} rises, has read: {bool(self._read)}")
        knowledge = (
            ("task", self._task),
            ("read", self._read),
            ("scored", self._scored),
            ("inventory", scene.inventory),
        )
        described = scene.commands if self._describes else ()
        features = command_features(described, context, knowledge, self.max_commands)
        mask = np.arange(self.max_commands) < len(scene.commands)
        return features, {"score": scene.score, "is_success": scene.score >= 1, "action_mask": mask}
