"""ALFWorld as a Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from beacon_envs.alfworld.data import SPLITS, Split, open_split
from beacon_envs.alfworld.engine import FastEngine
from beacon_envs.alfworld.expert import Search, expert_action, plan
from beacon_envs.alfworld.features import BUCKETS, TASK_PREFIX, WIDTH, Notes, shorten
from beacon_envs.alfworld.game import GameFile
from beacon_envs.alfworld.milestones import MILESTONES
from beacon_envs.alfworld.official import OfficialEngine
from beacon_envs.outside.checks import require_choice, require_positive
from beacon_envs.outside.script import WordOverlap
from beacon_envs.protocols import SUCCESS_REWARD
from beacon_envs.success import Info
from beacon_rl.errors import InputError
from beacon_rl.progress import ToolEvent

ENGINES: dict[str, type[FastEngine | OfficialEngine]] = {
    "fast": FastEngine,
    "official": OfficialEngine,
}

Features = NDArray[np.int16]


class ALFWorldEnv(gym.Env[Features, Any]):
    """ALFWorld's games, as `beacon/ALFWorld-v0`.

    `reset(seed=n)` starts the split's game number n, modulo `task_count`, and
    `reset(options={"game": "train/TASK/TRIAL"})` starts a game by name. Action i plays
    `info["commands"][i]`, and a string is played as it is. Anything else that is not admissible
    costs a step and gives "Nothing happens."

    Args:
        split: `train`, `valid_seen` or `valid_unseen`.
        max_steps: The step limit, which is part of the task.
        engine: `fast`, or `official`, which needs the `alfworld` extra.
        milestones: `state`, `goal` or `walkthrough`.
        max_commands: The size of the action space.
        expert: `knows` goes straight to what it needs. `searches` looks for it first, as a player
            must.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        split: str = "train",
        max_steps: int = 30,
        engine: str = "fast",
        milestones: str = "state",
        max_commands: int = 128,
        render_mode: str | None = None,
        expert: str = "knows",
    ) -> None:
        require_choice("split", split, SPLITS)
        require_choice("engine", engine, ENGINES)
        require_choice("milestones", milestones, MILESTONES)
        require_choice("expert", expert, ("knows", "searches"))
        require_positive("max_steps", max_steps)
        require_positive("max_commands", max_commands)
        self._splits: dict[str, Split] = {split: open_split(split)}
        self.games = self._splits[split].names
        self.task_count, self.task_set = len(self.games), self._splits[split].task_set
        self.max_steps, self.max_commands, self.render_mode = max_steps, max_commands, render_mode
        self.observation_space = gym.spaces.Box(0, BUCKETS - 1, (max_commands, WIDTH), np.int16)
        self.action_space = gym.spaces.Discrete(max_commands)
        self._engine, self._new_milestones = ENGINES[engine](), MILESTONES[milestones]
        self._masks = np.repeat([1, 0], max_commands).astype(np.int8)  # each mask is a slice
        self._running, self._searches = False, expert == "searches"
        self._describes = True

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Features, Info]:
        super().reset(seed=seed)
        options = dict(options or {})
        name = options.pop("game", None)
        if options:
            raise InputError(f"unknown options {sorted(options)}; the only one is 'game'")
        if name is None:
            number = self.np_random.integers(self.task_count) if seed is None else seed
            name = self.games[number % self.task_count]
        self._running = False
        self.game = self._find(name)
        self._text, self._state = self._engine.start(self.game)
        self._intro, self._notes = self._text, Notes(self._text)
        self._milestones = self._new_milestones(self.game, self._state)
        self._steps, self._command, self._admissible = 0, "", True
        self._typed: str | None = None
        self._script: WordOverlap | None = None
        self._running = True
        return self._observe(False)

    def step(self, action: Any) -> tuple[Features, float, bool, bool, Info]:
        if not self._running:
            raise gym.error.ResetNeeded("no episode is running; call reset()")
        before = self._state.commands
        if isinstance(action, str):
            command = action.strip()
        elif self._typed is not None and action == self.max_commands - 1:
            command = self._typed
        elif 0 <= action < self.max_commands:
            command = before[action] if action < len(before) else ""
        else:
            raise InputError(f"actions must be in {self.action_space} or be text, not {action}")
        self._text, state = self._engine.play(command)
        self._state, self._command, self._typed = state, command, None
        self._steps += 1
        self._admissible = command in before
        if self._admissible and (self._describes or self._searches):
            self._notes.record(command, self._text, state.commands)
        features, info = self._observe(self._admissible and self._milestones.earned(command, state))
        truncated = not state.won and self._steps >= self.max_steps
        self._running = not (state.won or truncated)
        return features, SUCCESS_REWARD * state.won, state.won, truncated, info

    def render(self) -> Any:
        """The last feedback."""
        return self._text if self.render_mode else None

    def action_for(self, text: str) -> int:
        """An action that, given to the next `step`, plays `text` as it is."""
        self._typed = text.strip()
        return self.max_commands - 1

    def expert_action(self) -> int:
        """The next step of a plan that is made from the hidden state."""
        search = Search(self._notes.contents, self.np_random) if self._searches else None
        return expert_action(self.game, self._state, search)

    def script_action(self) -> int:
        """The choice of a script that does not learn, and sees only the text."""
        self._script = self._script or WordOverlap(self._notes.task, self.np_random)
        return self._script.choose(self._state.commands)

    def work_left(self) -> int:
        """The number of steps in that plan."""
        return len(plan(self.game, self._state))

    def state_key(self) -> int:
        """For estimators that merge equal states. Like the features, it is made from text alone."""
        return self._notes.state_key(self._state.commands)

    def task_name(self) -> str:
        return self.game.name

    def task_labels(self) -> dict[str, str]:
        """The task's type, and its length by the walkthrough."""
        return self.game.labels()

    def task_text(self) -> str:
        return TASK_PREFIX + self._notes.task

    def observation_text(self) -> str:
        """The last feedback, after the player's notes of what earlier feedback showed."""
        if not self._steps:
            return self._intro.rpartition(TASK_PREFIX)[0].strip() or self._intro
        return "\n".join([*self._notes.sentences(), self._text]) if self._describes else self._text

    def drop_features(self) -> None:
        """From now on the observations are zeros, and `observation_text` holds no notes."""
        self._describes = False

    def short_text(self) -> str:
        """The kinds of thing that the last feedback lists, or a word for what it says."""
        return shorten(self._text if self._steps else self.observation_text(), not self._steps)

    def action_texts(self) -> list[str]:
        return list(self._state.commands)

    def tool_event(self) -> ToolEvent:
        if not self._steps:
            raise InputError("no command has been played since reset()")
        verb, _, rest = self._command.partition(" ")
        return ToolEvent(verb or "invalid", {"object": rest}, self._text, not self._admissible)

    def _find(self, name: str) -> GameFile:
        split = str(name).partition("/")[0]
        if split in SPLITS and split not in self._splits:
            self._splits[split] = open_split(split)
        if split not in SPLITS or name not in self._splits[split].files:
            raise InputError(f"there is no game {name!r}; names look like {self.games[0]!r}")
        return self._splits[split].game(name)

    def _observe(self, milestone: bool) -> tuple[Features, Info]:
        commands, slots = self._state.commands, self.max_commands
        unused = slots - len(commands)
        if unused < 0:
            raise InputError(
                f"the game offers {len(commands)} commands, and max_commands is {slots}; "
                "raise env.kwargs.max_commands"
            )
        if self._describes:
            features = self._notes.features(commands, slots)
        else:
            features = np.zeros((slots, WIDTH), np.int16)
        return features, {
            "text": self._text,
            "commands": list(commands),
            "action_mask": self._masks[unused : unused + slots].copy(),
            "milestone": milestone,
            "is_success": self._state.won,
            "game": self.game.name,
        }
