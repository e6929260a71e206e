"""Episodes of a Gymnasium environment, as a language model meets them: text in, and text out."""

import json
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import gymnasium as gym
import numpy as np

from beacon_envs.calls import ToolCall, as_call, read_calls, write_calls
from beacon_envs.success import STATED, UNKNOWN
from beacon_rl.errors import InputError
from beacon_rl.progress import Episode, Progress, Step, ToolEvent, Tracker
from beacon_rl.progress.info import read_step, state_key
from beacon_rl.train import environments, evaluation
from beacon_rl.train.config import EnvConfig
from beacon_rl.train.lm.dialogue import NO_ACTION, Dialogue, find_action
from beacon_rl.train.lm.tool_dialogue import ToolDialogue
from beacon_rl.train.metrics import mean_outcomes
from beacon_rl.train.overlap import Start, TaskSource, task_key
from beacon_rl.train.side_by_side import leading_rule
from beacon_rl.train.stalls import StallCutter
from beacon_rl.train.text.view import TextView as TextView

MakeEnv = Callable[[], gym.Env[Any, Any]]
Message = dict[str, Any]


@contextmanager
def open_views(make_env: MakeEnv, count: int = 1) -> Iterator[list[TextView]]:
    with ExitStack() as stack:
        views = [TextView(stack.enter_context(make_env())) for _ in range(count)]
        if count > 1:
            environments.refuse_shared(views[0].env, views[1].env)
        yield views


def task_source(env: EnvConfig, for_evaluation: bool) -> TaskSource:
    """Ask an environment of its own, which is closed again."""
    with open_views(lambda: environments.make_env(env, for_evaluation)) as (view,):
        if not view.has("observation_text"):
            view.reset(0)  # which says if there is no text, before any model is loaded
        return evaluation.task_source(view.ask, env, for_evaluation)


class Reply(NamedTuple):
    text: str
    cut_off: bool = False  # it ran out of tokens
    prompt_tokens: int = 0
    tokens: int = 0
    calls: Sequence[Message] = ()  # native tool calls, as OpenAI's `tool_calls`


class Game:
    """An episode in play, with one step a turn.

    Without `flags`, its tracker is not told of the environment's milestones, and finds only those
    that the text shows.

    Attributes:
        prompt: The latest turn as plain text.
        messages: What the model is to answer now, in OpenAI's form. They leave it to the player to
            describe the `tools`, which `prompt` does itself.
        tools: The schemas of a tool environment, and None for any other.
        results: Each call of the last turn, with its result.
    """

    def __init__(
        self, view: TextView, task: int, dialogue: Dialogue, number: int = 0, flags: bool = True
    ) -> None:
        self.view, self.task, self.number, self.tools = view, task, number, view.tools
        self.dialogue = dialogue if self.tools is None else ToolDialogue(dialogue, self.tools)
        self.steps: list[Step] = []
        self.progress: list[Progress] = []
        self.replies: list[Reply] = []
        self.valid: list[bool] = []  # well formed, and not rejected by the environment
        self.milestones: list[int] = []  # the environment's own, whatever the tracker is told
        self.results: list[tuple[ToolCall, str]] = []
        self.ending: Literal["terminated", "limit", "cut"] | None = None
        self.success: bool | None = False  # until the environment has been asked
        self._success_rule: str | None = None
        self._tracker, self._flags = Tracker(), flags
        self._earlier: list[tuple[str, str]] = []
        self._shown, self._state, self._answers = "", 0, set[int]()
        view.reset(task)
        if (max_turns := dialogue.max_turns or view.step_limit) is None:
            raise InputError(
                "set max_turns: the environment states no step limit, so invalid replies could go "
                "on for ever"
            )
        self._max_turns = max_turns
        self._look()
        if dialogue.listed_only and not self.actions:
            raise InputError(
                f"listed_only needs a list of commands, and {view.name} gives none; give it "
                + ("calls=" if self.tools else 'action_texts() or info["commands"]')
                + ", or set lm.dialogue.listed_only=false"
            )
        self._task_text, self._labels = view.task, view.ask("task_labels")
        self.start = Start(task, view.ask("task_name"), view.start_key)
        self.task_key = task_key(task, self.start.name, view.ask("task_count"))
        self.messages: list[Message] = []
        if isinstance(self.dialogue, ToolDialogue):
            *first, last = view.ask("task_messages") or [{"role": "user", "content": view.task}]
            news = "" if view.text in view.task else view.text
            text = self.dialogue.task_message(last["content"], news, self.actions)
            self.messages = [*first, {**last, "content": text}]
            self.prompt = self.dialogue.opening(self.messages)
        else:
            self._prompt()

    def answer(self, reply: Reply) -> None:
        """A malformed reply uses up a turn, and is not played."""
        shown, state, text = self._shown, self._state, self._command(reply)
        self.results = []
        if text is None:
            step = Step(ToolEvent.reply(reply.text), milestone=False, reward=0.0, answered=False)
            valid, self._shown = False, NO_ACTION if self.dialogue.transcript else shown
            if self.tools and len(self.steps) + 1 >= self._max_turns:
                # What the calls achieved is scored only at the end, which a reply with none brings.
                step, self.ending = replace(step, reward=self._play("")[0].reward), "limit"
        else:
            step, valid = self._play(text)
        tokens = reply.prompt_tokens + reply.tokens
        step = replace(step, state=state, tokens=tokens, output_tokens=reply.tokens)
        self.steps.append(step)
        tracked = step if self._flags else replace(step, milestone=None)
        self.progress.append(self._tracker.observe(tracked))
        self.replies.append(reply)
        self.valid.append(valid)
        self.milestones.append(step.milestone if isinstance(step.milestone, int) else 0)
        self._earlier.append((shown, text or NO_ACTION))
        if self.ending is None and len(self.steps) >= self._max_turns:
            self.ending = "limit"
        if self.ending is None and reply.calls and self.results:
            self.prompt = self._shown
            self.messages = [*self.messages, *self._native_turn(reply)]
        elif self.ending is None:
            self.messages = [*self.messages, {"role": "assistant", "content": reply.text}]
            self._prompt()

    def episode(self, judged: bool = True) -> Episode:
        """If `judged` (see `has_verdicts`), a game not won has failed, even if it never says so."""
        success = bool(self.success) if judged else None
        name, steps = f"{self.task_key}/{self.number}", tuple(self.steps)
        return Episode(name, self.task_key, success, steps, prompt=self._task_text)

    def outcome(self) -> dict[str, Any]:
        """JSON values, for `summarise`."""
        return {
            "task": self.task_key,
            "start": self.start,
            "labels": dict(self._labels or {}),
            "success_rule": self._success_rule,  # None if no reply reached the environment
            "success": bool(self.success),
            "truncated": self.ending == "limit",
            "milestones": sum(self.milestones),
            "return": sum(step.reward or 0.0 for step in self.steps),
            "length": len(self.steps),
            "invalid": self.valid.count(False),
            "reply_tokens": sum(reply.tokens for reply in self.replies),
        }

    def _command(self, reply: Reply) -> str | None:
        """What the reply asks to play. None if it is malformed."""
        if self.tools is not None and reply.calls:
            calls = [as_call(call.get("function")) for call in reply.calls]
            is_whole = all(call and isinstance(call.arguments, dict) for call in calls)
            unusable = not all(calls) or (reply.cut_off and not is_whole)
            return None if unusable else write_calls(list(filter(None, calls)))
        text = self.dialogue.read(reply.text, reply.cut_off)
        if text is None or self.tools is not None:
            return text
        return find_action(text, self.actions) or (text if self.view.takes_text else None)

    def _play(self, text: str) -> tuple[Step, bool]:
        view, listed = self.view, self.actions
        view.end_within(self._max_turns - len(self.steps))
        reward, terminated, truncated, info = view.step(text)
        event = view.event()
        if self.tools is not None and (calls := read_calls(text)):
            results = info.get("results") or [*[""] * (len(calls) - 1), view.text]
            self.results = list(zip(calls, results, strict=True))
        if info.get("is_success") is not None:
            self.success = bool(info["is_success"])
            self._success_rule = info.get("success_rule", STATED)
        elif self._success_rule is None:
            self.success, self._success_rule = None, UNKNOWN
        if terminated or truncated:
            self.ending = "terminated" if terminated else "limit"
        else:
            self._look()
        valid = bool(info.get("is_valid", text in listed or not event.is_error))
        return read_step(event, info, reward=reward), valid

    def _look(self) -> None:
        view = self.view
        self.actions = view.actions
        if not self.actions and not view.takes_text:
            raise InputError(
                f"{view.name} lists no action, so no reply could be played. To take free text, "
                "give it the action space gymnasium.spaces.Text, or the method action_for(text)"
            )
        self._shown = str(view.ask("short_text", view.text)) if self.dialogue.short else view.text
        key = state_key(view.text)
        if self.tools is not None:  # an "ok" says little, so all the calls and results count
            self._answers.add(state_key((self.results, view.text)))
            key = state_key(sorted(self._answers))
        self._state = int(view.ask("state_key", key))

    def _prompt(self) -> None:
        actions = self.actions if self.tools is None else {}
        self.prompt = self.dialogue.prompt(self._task_text, self._shown, actions, self._earlier)
        earlier = self.messages if self.dialogue.transcript else []
        self.messages = [*earlier, {"role": "user", "content": self.prompt}]

    def _native_turn(self, reply: Reply) -> list[Message]:
        """The reply's calls and their results. Servers refuse arguments that are not JSON.
        DeepSeek wants its reasoning back, and Gemini a signature of it with each call."""
        calls, answers = list[Message](), list[Message]()
        for given, ((name, arguments), result) in zip(reply.calls, self.results, strict=True):
            call_id = given.get("id") or f"{len(self.steps):06d}{len(calls):03d}"
            text = json.dumps(arguments if isinstance(arguments, dict) else {}, ensure_ascii=False)
            function = {"name": name, "arguments": text}
            call = {"id": call_id, "type": "function", "function": function}
            calls.append(call | _part(given, "extra_content"))
            answers.append({"role": "tool", "tool_call_id": call_id, "content": result})
        said = {"role": "assistant", "content": reply.text, "tool_calls": calls}
        return [said | _part(reply.calls[0], "reasoning_content"), *answers]


def _part(call: Message, key: str) -> Message:
    return {key: call[key]} if call.get(key) else {}


Player = Callable[[list[Game]], Sequence[Reply | None]]  # None: that reply is not finished yet


def play(
    views: Sequence[TextView],
    tasks: Sequence[int],
    dialogue: Dialogue,
    player: Player,
    cutter: StallCutter | None = None,
    flags: bool = True,
) -> Iterator[Game]:
    """One game a task, each as it ends. A freed environment goes at once to the next that waits."""
    waiting, free = deque(enumerate(tasks)), list(views)
    games: list[Game] = []
    while waiting or games:
        while free and waiting:
            number, task = waiting.popleft()
            games.append(Game(free.pop(), int(task), dialogue, number, flags))
        for game, reply in zip(games, player(games), strict=True):
            if reply is None:
                continue
            game.answer(reply)
            step, won = game.steps[-1], bool(game.ending and game.success)
            if cutter and cutter.ends(
                game.task, game.number, game.progress[-1], step.event.result, won, step.reward
            ):
                game.ending = game.ending or "cut"
            if game.ending:
                free.append(game.view)
                yield game
        games = [game for game in games if not game.ending]


def means(outcomes: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The figures that `beacon-rl train` logs, and two more that are means over turns."""
    return mean_outcomes(_columns(outcomes), _rule(outcomes)) | _by_turn(outcomes)


def summarise(outcomes: Sequence[dict[str, Any]], task_set: Any = None) -> dict[str, Any]:
    """An evaluation, as `summary.json` holds it."""
    tasks, labels = ([outcome[name] for outcome in outcomes] for name in ("task", "labels"))
    summary = evaluation.summarise(_columns(outcomes), tasks, labels, _rule(outcomes), task_set)
    return summary | _by_turn(outcomes)


def has_verdicts(outcomes: Sequence[dict[str, Any]]) -> bool:
    """If not, even a game in which no reply reached the environment is not known to have failed."""
    return _rule(outcomes) != UNKNOWN


def _columns(outcomes: Sequence[dict[str, Any]]) -> dict[str, Any]:
    names = ("success", "truncated", "milestones", "return", "length")
    columns = {name: np.array([outcome[name] for outcome in outcomes]) for name in names}
    failed, reached = ~columns["success"], columns["milestones"] > 0
    return columns | {"partial": failed & reached, "no_milestone": failed & ~reached}


def _rule(outcomes: Sequence[dict[str, Any]]) -> str:
    return leading_rule({outcome["success_rule"] for outcome in outcomes} - {None} or {STATED})


def _by_turn(outcomes: Sequence[dict[str, Any]]) -> dict[str, float]:
    turns = sum(outcome["length"] for outcome in outcomes)
    return {name: sum(o[name] for o in outcomes) / turns for name in ("invalid", "reply_tokens")}
