"""`beacon-rl eval` for a language model: a run's, one by name, or one behind an endpoint."""

import argparse
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from tqdm import tqdm

from beacon_rl.errors import InputError
from beacon_rl.progress import Episode
from beacon_rl.reports.stats import task_mean
from beacon_rl.runtime.replay import replay
from beacon_rl.train.config import EnvConfig
from beacon_rl.train.environments import make_env
from beacon_rl.train.evaluation import digest, evaluation_seeds, task_interval
from beacon_rl.train.lm.config import LanguageModel, LmConfig, load_config
from beacon_rl.train.lm.dialogue import is_thinking
from beacon_rl.train.lm.game import Game, has_verdicts, open_views, summarise, task_source
from beacon_rl.train.lm.saved_replies import saved_replies

_KEYS = ("lm", "lm_env", "experiment", "eval.episodes")
_SECTIONS = ("env.", "eval.splits.", "lm.dialogue.", "lm.chat_template_kwargs.")
_LOCAL_KEYS = ("lm.reply_tokens", "lm.temperature", "lm.eval_temperature", "device")


def named_config(arguments: argparse.Namespace) -> LmConfig:
    """`train-lm`'s config, from those overrides that an evaluation reads."""
    for override in arguments.targets:
        key = override.partition("=")[0].lstrip("+~")
        read = key in _KEYS or f"{key}.".startswith(_SECTIONS)
        if "=" not in override:
            raise InputError(f"give a run folder or --model, and not both: {override}")
        if not (read or (key in _LOCAL_KEYS and arguments.endpoint is None)):
            advice = "; an endpoint takes --request KEY=VALUE" if key in _LOCAL_KEYS else ""
            raise InputError(f"{key} would have no effect on this evaluation{advice}")
    chosen = {override.partition("=")[0].lstrip("+") for override in arguments.targets}
    preset = [] if chosen & {"lm", "experiment"} else ["lm=pretrained"]
    config = load_config([*preset, *arguments.targets])
    config.lm.model = arguments.model
    if arguments.endpoint is not None and config.lm.dialogue.listed_only:
        raise InputError("an endpoint's decoding cannot be held: set lm.dialogue.listed_only=false")
    return config


class ModelEvaluation:
    """The games of one evaluation, in the order of their seeds.

    Attributes:
        refused: By the game's number, why the server would not finish it.
    """

    def __init__(self, config: LmConfig, env: EnvConfig, arguments: argparse.Namespace) -> None:
        self._lm, self._env, self._arguments = config.lm, env, arguments
        self.source = task_source(env, for_evaluation=True)
        tasks = arguments.episodes or config.eval.episodes or self.source.task_count
        self._seeds = evaluation_seeds(tasks, arguments.attempts).tolist()
        self.games: list[Game] = []
        self.refused: dict[int, str] = {}
        self._warnings: list[str] = []

    def play(self, model: Any) -> None:
        played = model.play(self._seeds, self._env, self._arguments.greedy)
        played = tqdm(played, total=len(self._seeds), disable=None, leave=False)
        self.games = sorted(played, key=lambda game: game.number)

    def play_endpoint(self, request: Mapping[str, Any], stack: ExitStack) -> None:
        """The replies are kept until `stack` closes without an error."""
        from beacon_rl.train.lm.endpoint import Endpoint, play_endpoint

        given = self._arguments
        request = _request(self._lm, request, given.greedy)
        endpoint = Endpoint(
            given.endpoint, given.model, given.key_env, request, given.retries, given.timeout
        )
        player = digest([endpoint.url, endpoint.model, request, self._env.id])
        replies = stack.enter_context(saved_replies(player, given.resume, lambda: not self.refused))
        size = min(given.concurrency, len(self._seeds), self._env.max_parallel or len(self._seeds))

        def on_end(game: Game, refusal: str | None) -> None:
            self.games.append(game)
            self.refused |= {game.number: refusal} if refusal else {}
            bar.update()

        bar = tqdm(total=len(self._seeds), disable=None, leave=False)
        with bar, open_views(partial(make_env, self._env, evaluation=True), size) as views:
            play_endpoint(endpoint, views, self._seeds, self._lm.dialogue, replies, on_end)
        if endpoint.tool_calling.is_plain:
            self._warnings.append(
                "the server refuses or ignores `tools` for this model, so the prompt described "
                "them, and asked for plain JSON calls"
            )
        if len(self.refused) == len(self.games):
            raise InputError(f"no episode could be finished: {self.refused[0]}")
        self.games.sort(key=lambda game: game.number)

    def records(self) -> list[Episode]:
        """Each step has the model's reply. A game that was not finished has no outcome."""
        episodes, judged = [], has_verdicts([game.outcome() for game in self.games])
        for game in self.games:
            said = zip(game.steps, game.replies, strict=True)
            steps = [replace(step, thought=reply.text) for step, reply in said]
            if refused := game.number in self.refused:
                steps = [replace(step, reward=None) for step in steps]
            episode = game.episode(judged and not refused)
            episodes.append(replace(episode, id=str(game.number), steps=tuple(steps)))
        return episodes

    def outcomes(self) -> dict[str, Any]:
        """Of the games that were finished."""
        games = [game for game in self.games if game.number not in self.refused]
        summary = summarise([game.outcome() for game in games], self.source.task_set)
        summary["reply_tokens"] = summary["reply_tokens"] or None  # a server need not count them
        warnings = list(self._warnings)
        replies = [reply for game in games for reply in game.replies]
        if cut_off := sum(reply.cut_off for reply in replies):
            warnings.append(f"{cut_off} of {len(replies)} replies ran out of tokens")
        if unanswered := sum(is_thinking(reply.text) for reply in replies):
            warnings.append(
                f"{unanswered} of {len(replies)} replies were all reasoning, and count as invalid. "
                "Allow more tokens, or try +lm.chat_template_kwargs.enable_thinking=false. If they "
                "did not run out of tokens, a server's reasoning parser may not fit the model"
            )
        if self.refused:
            warnings.append(
                f"{len(self.refused)} of {len(self.games)} episodes could not be finished, and are "
                "left out. If they are the long ones, the figures flatter the model. The first "
                f"reason: {self.refused[min(self.refused)]}"
            )
        more = {"unfinished": len(self.refused), "warnings": warnings}
        finished = [episode for n, episode in enumerate(self.records()) if n not in self.refused]
        return summary | {"stalls": _stalls(finished)} | more


def _request(lm: LanguageModel, given: Mapping[str, Any], greedy: bool) -> dict[str, Any]:
    """The fields of `--request`, over what the config sets. Those that are null are not sent."""
    if greedy and "temperature" in given:
        raise InputError("--greedy is temperature=0, so leave that or the temperature out")
    fields: dict[str, Any] = {"chat_template_kwargs": lm.chat_template_kwargs or None}
    if greedy or lm.eval_temperature or lm.temperature != LanguageModel.temperature:
        fields["temperature"] = 0 if greedy else lm.eval_temperature or lm.temperature
    if lm.reply_tokens != LanguageModel.reply_tokens and "max_completion_tokens" not in given:
        fields["max_tokens"] = lm.reply_tokens
    for key, value in given.items():
        outer, dot, inner = key.partition(".")
        if dot and not isinstance(fields.get(outer) or {}, dict):
            raise InputError(f"--request cannot set both {outer} and {key}")
        fields[outer] = (fields.get(outer) or {}) | {inner: value} if dot else value
    return {key: value for key, value in fields.items() if value is not None}


def _stalls(episodes: Sequence[Episode]) -> dict[str, Any] | None:
    """What `scan` would find. It judges only the replies that reached the environment."""
    if not (runs := [run for run in map(replay, episodes) if run.judged]):
        return None
    stalled, tasks = [run.alarm_step is not None for run in runs], [r.episode.task for r in runs]
    causes = Counter(str(run.finding.cause or "a limit") for run in runs if run.finding)
    return {
        "episodes": len(runs),
        "stalled": task_mean(stalled, tasks).value,
        "intervals": {"stalled": task_interval(stalled, tasks)},
        "wasted_steps": sum(len(run.wasted) for run in runs) / sum(len(r.verdicts) for r in runs),
        "causes": dict(causes.most_common()),
    }
