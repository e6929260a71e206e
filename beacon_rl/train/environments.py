"""Makes a config's Gymnasium environment, and runs many episodes of it with no autoreset."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from beacon_envs.files import spec_of
from beacon_envs.outside.checks import require_package
from beacon_envs.success import STATED, SuccessFlag
from beacon_envs.tool_env import ToolEnv
from beacon_envs.wrappers import TrackedMilestones
from beacon_rl.credit.columns import as_counts
from beacon_rl.credit.steps import Ints
from beacon_rl.errors import InputError
from beacon_rl.progress import ToolEvent
from beacon_rl.progress.info import SUCCESS_KEYS, as_flag, observed_event, stated_score
from beacon_rl.train.config import EnvConfig
from beacon_rl.train.observations import Observations
from beacon_rl.train.side_by_side import Array, Environments, Result, View, leading_rule
from beacon_rl.train.text.view import is_text_game, shows_text
from beacon_rl.train.text.wrapper import TextEvents, TextFeatures
from beacon_rl.train.workers import Workers

Made = TypeVar("Made")


def make_env(config: EnvConfig, evaluation: bool = False) -> gym.Env[Any, Any]:
    """One environment, with a step limit, and with `info["is_success"]` if that can be known."""
    env: gym.Env[Any, Any] = _make(gym.make, config, **config.arguments(evaluation))
    own_limit = None if env.spec is None else env.spec.max_episode_steps
    if config.sets_step_limit and own_limit is not None and own_limit < config.step_limit:
        env.close()
        raise InputError(
            f"env.step_limit would have no effect: {config.id} stops at {own_limit} steps. To "
            f"raise that, write +env.kwargs.max_episode_steps={config.step_limit}"
        )
    if own_limit is None or config.sets_step_limit:
        env = gym.wrappers.TimeLimit(env, config.step_limit)
    limit = config.step_limit if config.sets_step_limit else own_limit
    if limit and env.has_wrapper_attr("end_at"):
        env.get_wrapper_attr("end_at")(limit)
    if not config.is_ours:
        env = TrackedMilestones(env)
    return SuccessFlag(env, config.success)


def refuse_shared(env: gym.Env[Any, Any], other: gym.Env[Any, Any]) -> None:
    """Episodes that are played side by side in one object would overwrite each other."""
    inmost = env.unwrapped, other.unwrapped
    first, second = (each.instance if isinstance(each, ToolEnv) else each for each in inmost)
    if first is second:
        raise InputError(
            "each episode needs an environment of its own, but the same object was returned twice. "
            "Make a new one at each call (a ToolEnv has copy(), and its factory may be the class)"
        )


def open_environments(config: EnvConfig, evaluation: bool = False) -> Environments:
    """The fastest form that the config allows. All forms give the same episodes."""
    if config.workers > 1:
        return Workers(partial(EnvCopies, config, evaluation), config)
    spec = gym.registry.get(config.id.rpartition(":")[2])
    needs_wrappers = config.success != "auto" or config.sets_step_limit or config.as_text
    if config.batched and not needs_wrappers and spec and spec.vector_entry_point:
        batch = _make(gym.make_vec, config, num_envs=1, **config.arguments(evaluation))
        if batch.metadata.get("autoreset_mode") == AutoresetMode.DISABLED:
            return EnvBatch(config, evaluation, batch)
        batch.close()
    return EnvCopies(config, evaluation)


def _make(make: Callable[..., Made], config: EnvConfig, **arguments: Any) -> Made:
    name = config.id
    if name.startswith(("MiniGrid-", "BabyAI-")) and name not in gym.registry:
        require_package("minigrid", "minigrid")
        name = f"minigrid:{name}"
    try:
        return make(spec_of(name), **arguments)
    except (gym.error.Error, ImportError, TypeError) as error:
        reason = str(error).split(" was raised from the environment creator")[0]
        raise InputError(f"cannot make {config.id}: {reason}") from None


class _Local(Environments):
    """What the forms that run in this process share."""

    def __init__(
        self, config: EnvConfig, env: Any, observations: gym.Space[Any], actions: gym.Space[Any]
    ) -> None:
        self._config, self.action_space = config, actions
        self._has_text = self.offers("tool_event")
        self.finite_horizon = config.has_finite_horizon(env.metadata)
        is_box = isinstance(actions, gym.spaces.Box)
        if not self.action_count and not (is_box and np.dtype(actions.dtype).kind == "f"):
            raise InputError(
                f"{config.id} has the actions {actions}; they must be Discrete, or a Box of "
                "floats, or Text with policy=text"
            )
        self._observations = Observations(env, observations, raw=config.scale_observations is False)
        self.observation_space = self._observations.space

    def _own_actions(self, actions: Array) -> Array:
        """Actions in the environment's own terms."""
        space: Any = self.action_space
        if self.action_count:
            return np.asarray(actions + int(space.start))
        bounded = space.bounded_below & space.bounded_above
        low, high = np.where(bounded, space.low, -1), np.where(bounded, space.high, 1)
        stretched = low + (high - low) * (actions.reshape(-1, *space.shape) + 1) / 2
        return np.asarray(np.clip(stretched, space.low, space.high), dtype=space.dtype)

    def _masks(self, masks: Any) -> Array:
        try:
            table = np.asarray(masks, dtype=bool)
        except ValueError:
            table = np.zeros(0, dtype=bool)
        if table.shape[1:] != (self.action_count,):
            odd = next(np.shape(mask) for mask in masks if np.shape(mask) != (self.action_count,))
            raise InputError(
                f"{self._config.id} gave an action_mask of shape {odd}, but it needs one flag for "
                f"each of its {self.action_count} discrete actions"
            )
        return table


class EnvBatch(_Local):
    """An environment's own vector form. It must take a seed for each episode, and ignore the
    actions of episodes that have ended. It steps all running episodes at once."""

    def __init__(self, config: EnvConfig, evaluation: bool, env: Any) -> None:
        self.env, self._arguments = env, config.arguments(evaluation)
        if not isinstance(env.single_observation_space, gym.spaces.Box):
            raise InputError(f"{config.id} needs Box observations in a batch")
        super().__init__(config, env, env.single_observation_space, env.single_action_space)

    def _view(self, observation: Array, info: dict[str, Any], rows: Ints) -> View:
        seen = self._observations.stack(observation[rows])
        if "action_mask" not in info:
            return View(seen, np.ones((len(rows), self.action_count), dtype=bool))
        return View(seen, self._masks(info["action_mask"][rows]))

    def reset(self, seeds: Ints) -> View:
        if self.env.num_envs != len(seeds):
            self.env.close()
            self.env = _make(gym.make_vec, self._config, num_envs=len(seeds), **self._arguments)
        self._seeds, self._events = seeds, dict[tuple[int, int], ToolEvent]()
        self._nowhere, self._no_score = np.zeros(len(seeds), bool), np.full(len(seeds), np.nan)
        observation, info = self.env.reset(seed=seeds.tolist())
        return self._view(observation, info, np.arange(len(seeds)))

    def step(self, rows: Ints, actions: Array) -> tuple[View, Result]:
        actions = self._own_actions(actions)
        padded = np.zeros((self.env.num_envs, *actions.shape[1:]), dtype=actions.dtype)
        padded[rows] = actions
        observation, reward, terminated, truncated, info = self.env.step(padded)
        view, success = self._view(observation, info, rows), self._nowhere
        self._last = rows, actions, view, info
        for key in reversed(SUCCESS_KEYS):
            if key in info:
                success, self.success_rule = info[key], f"info:{key}"
                if success.dtype != bool:
                    success = np.array([as_flag(value, key) for value in success])
        return view, Result(
            reward[rows],
            terminated[rows],
            truncated[rows],
            as_counts("in a batch, info['milestone']", info.get("milestone", self._nowhere)[rows]),
            success[rows],
            info.get("compacted", self._nowhere)[rows],
            info.get("score", self._no_score)[rows],
        )

    def offers(self, method: str) -> bool:
        return hasattr(self.env, method)

    def ask(self, method: str, rows: Ints) -> Array:
        member = getattr(self.env, method)
        answers = np.asarray(member() if callable(member) else member)
        return np.asarray(answers[rows] if answers.ndim else answers.repeat(len(rows)))

    def events(self) -> list[ToolEvent]:
        rows, actions, view, info = self._last
        if not self._has_text:
            return list(map(observed_event, actions, view.observation))
        # An event's text depends on its number and the task alone, so a group shares it.
        keys = list(zip(self._seeds[rows].tolist(), info["event"][rows].tolist(), strict=True))
        for row, key in zip(rows.tolist(), keys, strict=True):
            if key not in self._events:
                self._events[key] = self.env.tool_event(row, key[1])
        return [self._events[key] for key in keys]

    def result_keys(self) -> Ints | None:
        rows, _, _, info = self._last
        return self.env.result_keys(info["event"][rows]) if self.offers("result_keys") else None

    def close(self) -> None:
        self.env.close()


class EnvCopies(_Local):
    """One ordinary environment an episode. Only the rows that are asked for are stepped."""

    _may_show_text = False  # until a reset tells

    def __init__(self, config: EnvConfig, evaluation: bool) -> None:
        self._config, self._evaluation, self.capacity = config, evaluation, config.max_parallel
        self._members: dict[tuple[int, str], Any] = {}
        self._wrap: Callable[[gym.Env[Any, Any]], gym.Env[Any, Any]] = lambda env: env
        with ExitStack() as stack:
            env = stack.enter_context(make_env(config, evaluation))
            if config.as_text or (config.as_text is None and is_text_game(env)):
                self._wrap = partial(TextFeatures, version=config.text_features)
            self._envs = [first := self._wrap(env)]
            super().__init__(config, first, first.observation_space, first.action_space)
            self._closing = stack.pop_all()
        self._all_actions = np.ones(self.action_count, dtype=bool)
        self._may_show_text = self.action_count > 0 and not self._has_text

    def _view(self, observations: Any, infos: Any) -> View:
        masks = self._masks([info.get("action_mask", self._all_actions) for info in infos])
        return View(self._observations.stack(observations), masks)

    def reset(self, seeds: Ints) -> View:
        while len(self._envs) < len(seeds):
            env = self._closing.enter_context(make_env(self._config, self._evaluation))
            refuse_shared(env, self._envs[0])
            self._envs.append(self._wrap(env))
        starts = [self._envs[row].reset(seed=seed) for row, seed in enumerate(seeds.tolist())]
        # Only a reset shows text in `info`, and one made just to look may use up a row of data.
        may_show_text, self._may_show_text = self._may_show_text, False
        if may_show_text and shows_text(self._envs[0], *starts[0]):
            self._wrap, self._has_text, self._members = TextEvents, True, {}
            self._envs = list(map(TextEvents, self._envs))
            return self.reset(seeds)
        return self._view(*zip(*starts, strict=True))

    def step(self, rows: Ints, actions: Array) -> tuple[View, Result]:
        actions, envs = self._own_actions(actions), self._envs
        taken = zip(rows.tolist(), actions.tolist() if self.action_count else actions, strict=True)
        steps = [envs[row].step(action) for row, action in taken]
        observations, rewards, terminated, truncated, infos = zip(*steps, strict=True)
        view = self._view(observations, infos)
        self._last = rows, actions, view
        if not self.success_rule.startswith("info:"):  # which may be stated on success alone
            rules = {info.get("success_rule", STATED) for info in infos if "is_success" in info}
            self.success_rule = leading_rule({self.success_rule, *rules})

        def flags(key: str) -> Array:
            return np.array([info.get(key) for info in infos], dtype=bool)

        return view, Result(
            np.array(list(map(float, rewards))),
            np.array(list(map(bool, terminated))),
            np.array(list(map(bool, truncated))),
            np.array([info.get("milestone", 0) for info in infos], dtype=np.int64),
            flags("is_success"),
            flags("compacted"),
            np.array([stated_score(info) if "score" in info else np.nan for info in infos], float),
        )

    def offers(self, method: str) -> bool:
        if method == "tool_event" and self._may_show_text:
            self.reset(np.zeros(1, int))
        return self._envs[0].has_wrapper_attr(method)

    def _answer(self, row: int, name: str) -> Any:
        if (method := self._members.get((row, name))) is None:  # a look-up walks every wrapper
            method = self._envs[row].get_wrapper_attr(name)
            if not callable(method):
                return method
            self._members[row, name] = method
        return method()

    def ask(self, method: str, rows: Ints) -> Array:
        answers = np.array([self._answer(row, method) for row in rows.tolist()])
        space: Any = self.action_space
        return answers - int(space.start) if method.endswith("_action") else answers

    def events(self) -> list[ToolEvent]:
        rows, actions, view = self._last
        if not self._has_text:
            return list(map(observed_event, actions, view.observation))
        return [self._answer(row, "tool_event") for row in rows.tolist()]

    def close(self) -> None:
        self._closing.close()
