"""Playing episodes of text environments with anything that replies to prompts."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Protocol

from beacon_envs.success import STATED, UNKNOWN
from beacon_rl.errors import InputError
from beacon_rl.progress import Episode, MilestoneLedger, Progress, Step, ToolEvent, Tracker
from beacon_rl.train.lm.dialogue import Dialogue, find_action
from beacon_rl.train.lm.text_env import Env, TextView
from beacon_rl.train.stalls import StallCutter

Ending = Literal["terminated", "limit", "cut"]


@dataclass
class Reply:
    """One generation, with its tokens exactly as they were sampled."""

    prompt: str
    text: str
    prompt_ids: list[int] = field(default_factory=list)
    ids: list[int] = field(default_factory=list)
    logprobs: list[float] | None = None  # these two come from vLLM only
    candidates: list[list[int]] | None = None
    cut_off: bool = False


class Played(NamedTuple):
    """An episode with one step a turn, and what training needs besides, also by turn.

    The step of a malformed reply is not `answered`, for it never reached the environment.
    """

    episode: Episode
    progress: list[Progress]
    replies: list[Reply]
    valid: list[bool]  # well formed, and not rejected by the environment
    ending: Ending
    success_rule: str
    labels: dict[str, str]  # of the task


class Game:
    """An episode in play. Without `flags`, its tracker is not told of the environment's milestones,
    and finds only those that the text shows."""

    def __init__(
        self, view: TextView, number: int, task: int, dialogue: Dialogue, flags: bool
    ) -> None:
        self.view, self.number, self._task, self._dialogue = view, number, task, dialogue
        self._max_turns = dialogue.max_turns or view.step_limit()
        self._tracker, self._flags, self._named = Tracker(), flags, MilestoneLedger()
        self.steps: list[Step] = []
        self._progress: list[Progress] = []
        self._replies: list[Reply] = []
        self._valid: list[bool] = []
        self._earlier: list[tuple[str, str]] = []
        self._success: bool | None = None
        self._success_rule = UNKNOWN
        self.ending: Ending | None = None
        self._look(*view.env.reset(seed=task))
        self._instructions, self._labels = view.task(), view.labels()

    @property
    def prompt(self) -> str:
        seen = self._instructions, self._observation, self.actions, self._earlier
        return self._dialogue.prompt(*seen)

    def answer(self, reply: Reply, cutter: StallCutter | None) -> None:
        """A malformed reply uses up a turn, and leaves the environment as it is."""
        before, text = self._observation, self._dialogue.read(reply.text, reply.cut_off)
        if text is not None:
            text = find_action(text, self.actions) or (text if self.view.takes_text else None)
        if text is None:
            step = Step(ToolEvent.reply(reply.text), milestone=False, reward=0.0, answered=False)
            valid = False
        else:
            step, valid = self._play(text)
        tokens = len(reply.prompt_ids) + len(reply.ids)
        step = replace(step, state=before, tokens=tokens, output_tokens=len(reply.ids))
        self.steps.append(step)
        progress = self._tracker.observe(step if self._flags else replace(step, milestone=None))
        self._progress.append(progress)
        self._replies.append(reply)
        self._valid.append(valid)
        self._earlier.append((before, text or "(no valid action)"))
        if self.ending is None and len(self.steps) >= self._max_turns:
            self.ending = "limit"
        won = bool(self.ending and self._success)
        if cutter and cutter.ends(
            self._task, self.number, progress, step.event.result, won, step.reward
        ):
            self.ending = self.ending or "cut"

    def result(self) -> Played:
        assert self.ending is not None
        name = f"{self._task}/{self.number}"
        episode = Episode(
            name, str(self._task), self._success, tuple(self.steps), prompt=self._instructions
        )
        turns = self._progress, self._replies, self._valid
        return Played(episode, *turns, self.ending, self._success_rule, self._labels)

    def _play(self, text: str) -> tuple[Step, bool]:
        action = self.view.action(text, self.actions)
        observed, reward, terminated, truncated, info = self.view.env.step(action)
        event = self.view.event(text, observed)
        valid = bool(info.get("is_valid", text in self.actions or not event.is_error))
        if info.get("is_success") is not None:
            self._success = bool(info["is_success"])
            self._success_rule = info.get("success_rule", STATED)
        if terminated or truncated:
            self.ending = "terminated" if terminated else "limit"
        else:
            self._look(observed, info)
        flag = info.get("milestone")
        milestone = bool(flag) and (not isinstance(flag, str) or self._named.record(flag))
        return Step(event, milestone=milestone, reward=float(reward)), valid

    def _look(self, observed: object, info: dict[str, Any]) -> None:
        self.actions = self.view.actions(info)
        self._observation = self.view.observation(observed)


class Player(Protocol):
    def __call__(self, games: Sequence[Game]) -> Sequence[Reply] | None:
        """One reply a game. Given no games, None ends the play; a list means to ask again."""


class Arena:
    """Environments that are made when first needed, and reused until `close`."""

    def __init__(
        self, make_env: Callable[[], Env], dialogue: Dialogue, max_parallel: int | None = None
    ) -> None:
        if max_parallel is not None and max_parallel < 1:
            raise InputError(f"max_parallel must be at least 1, not {max_parallel}")
        self._make_env, self._dialogue, self._max_parallel = make_env, dialogue, max_parallel
        self._views: list[TextView] = []

    def play(
        self,
        tasks: Sequence[int],
        player: Player,
        cutter: StallCutter | None = None,
        flags: bool = True,
    ) -> list[Played]:
        """One episode a task. A freed environment goes at once to the next that waits."""
        waiting = deque(enumerate(tasks))
        free = self._open(min(len(tasks), self._max_parallel or len(tasks)))
        games: list[Game] = []
        results: dict[int, Played] = {}
        while True:
            while free and waiting:
                games.append(Game(free.pop(), *waiting.popleft(), self._dialogue, flags))
            if (replies := player(games)) is None:
                return [results[number] for number in range(len(tasks))]
            for game, reply in zip(games, replies, strict=True):
                game.answer(reply, cutter)
                if game.ending:
                    results[game.number] = game.result()
                    free.append(game.view)
            games = [game for game in games if not game.ending]

    def check(self) -> None:
        """Raise now what would stop the first episode from being set up."""
        with closing(self):
            (view,) = self._open(1)
            if self._dialogue.max_turns is None:
                view.step_limit()

    def task_count(self) -> int | None:
        """How many tasks the environment has, if it says."""
        with closing(self):
            (view,) = self._open(1)
            return int(view.env.get_wrapper_attr("task_count")) if view.has("task_count") else None

    def close(self) -> None:
        while self._views:
            self._views.pop().env.close()

    def _open(self, count: int) -> list[TextView]:
        while len(self._views) < count:
            self._views.append(TextView(self._make_env()))
        return self._views[:count]
