"""Playing episodes of text environments with anything that replies to prompts."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Protocol

import gymnasium as gym

from beacon_rl.errors import InputError
from beacon_rl.progress import Freshness, evidence_of
from beacon_rl.train.lm.dialogue import Dialogue, parse_reply

Env = gym.Env[Any, Any]
_TEXT_METHODS = ("task_text", "observation_text", "action_texts", "tool_event")


@dataclass
class Reply:
    prompt: str
    text: str
    prompt_ids: list[int] = field(default_factory=list)
    ids: list[int] = field(default_factory=list)
    logprobs: list[float] | None = None  # these two come from vLLM only
    candidates: list[list[int]] | None = None


@dataclass
class Turn:
    reply: Reply
    state: str  # the observation before the turn
    reward: float
    valid: bool = False
    milestone: bool = False
    fresh: bool = False


@dataclass
class Episode:
    task: int
    turns: list[Turn] = field(default_factory=list)
    success: bool = False
    terminated: bool = False  # by the task itself, and not by a limit


class Game:
    """An episode in play."""

    def __init__(self, env: Env, episode: Episode, dialogue: Dialogue) -> None:
        self.env, self.episode, self._dialogue = env, episode, dialogue
        self._max_turns = dialogue.max_turns or _step_limit(env)
        self._freshness = Freshness()
        self.over = False
        self._look(env.reset(seed=episode.task)[1])

    def answer(self, reply: Reply) -> None:
        """An invalid reply uses up a turn, and leaves the environment as it is."""
        action = parse_reply(reply.text, self.actions)
        if action is None:
            turn = Turn(reply, self._observation, -self._dialogue.invalid_penalty)
        else:
            _, reward, terminated, truncated, info = self.env.step(action)
            turn = Turn(reply, self._observation, float(reward), valid=True)
            turn.milestone = bool(info.get("milestone"))
            turn.fresh = self._freshness.observe(evidence_of(self.call("tool_event")))
            self.episode.success = bool(info.get("is_success", terminated and turn.reward > 0))
            self.episode.terminated = bool(terminated)
            self.over = terminated or truncated
            if not self.over:
                self._look(info)
        self.episode.turns.append(turn)
        self.over = self.over or len(self.episode.turns) >= self._max_turns

    def call(self, method: str) -> Any:
        return self.env.get_wrapper_attr(method)()

    def _look(self, info: dict[str, Any]) -> None:
        mask = info.get("action_mask")
        texts = enumerate(self.call("action_texts"))
        self.actions = {text: index for index, text in texts if mask is None or mask[index]}
        self._observation = self.call("observation_text")
        self.prompt = self._dialogue.prompt(self.call("task_text"), self._observation, self.actions)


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
        self._envs: list[Env] = []

    def play(self, tasks: Sequence[int], player: Player) -> list[Episode]:
        """One episode a task. A freed environment goes at once to the next that waits."""
        episodes = [Episode(task) for task in tasks]
        waiting = deque(episodes)
        free = self._open(min(len(tasks), self._max_parallel or len(tasks)))
        games: list[Game] = []
        while True:
            while free and waiting:
                games.append(Game(free.pop(), waiting.popleft(), self._dialogue))
            if (replies := player(games)) is None:
                return episodes
            for game, reply in zip(games, replies, strict=True):
                game.answer(reply)
            free += [game.env for game in games if game.over]
            games = [game for game in games if not game.over]

    def check(self) -> None:
        """Raise now what would stop the first episode from being set up."""
        with closing(self):
            (env,) = self._open(1)
            if self._dialogue.max_turns is None:
                _step_limit(env)

    def close(self) -> None:
        while self._envs:
            self._envs.pop().close()

    def _open(self, count: int) -> list[Env]:
        while len(self._envs) < count:
            self._envs.append(env := self._make_env())
            if lacking := [name for name in _TEXT_METHODS if not env.has_wrapper_attr(name)]:
                raise InputError(
                    f"a language model cannot play {type(env.unwrapped).__name__}: it is not a "
                    f"TextEnv, for it lacks {', '.join(lacking)}"
                )
        return self._envs[:count]


def _step_limit(env: Env) -> int:
    limits = [env.spec.max_episode_steps if env.spec else None]
    if env.has_wrapper_attr("max_steps"):
        limits.append(env.get_wrapper_attr("max_steps"))
    if not any(limits):
        raise InputError(
            "set max_turns: the environment states no step limit, so invalid replies could go on "
            "for ever"
        )
    return min(filter(None, limits))
