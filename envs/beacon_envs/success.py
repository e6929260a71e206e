"""Decides whether an episode succeeded, by a named rule. Nothing is guessed."""

import math
import pkgutil
from collections.abc import Callable
from contextlib import suppress
from typing import Any, SupportsFloat

import gymnasium as gym

from beacon_rl.errors import InputError
from beacon_rl.progress.info import SUCCESS_KEYS, as_flag, stated_success

Info = dict[str, Any]
Predicate = Callable[[Any, Any, Info], bool]  # (unwrapped env, observation, info)

UNKNOWN = "none"
STATED = "info:is_success"
_PLAIN_RULES = ("auto", "terminated", "survived", "final_reward", UNKNOWN)
_CHOICES = f"{', '.join(_PLAIN_RULES)}, return:NUMBER, info:KEY, or the dotted path of a predicate"

# By class, so that a task is known under any id or wrapper. Its registered `reward_threshold` is a
# target for the mean return, which many episodes that reach the goal fall short of.
_KNOWN_TASKS = {
    **dict.fromkeys(
        (
            *("AcrobotEnv", "MountainCarEnv", "Continuous_MountainCarEnv"),
            *("TaxiEnv", "CliffWalkingEnv", "CliffWalkingJaxEnv"),
        ),
        "terminated",
    ),
    **dict.fromkeys(
        ("CartPoleEnv", "CartPoleJaxEnv", "InvertedPendulumEnv", "InvertedDoublePendulumEnv"),
        "survived",
    ),
    **dict.fromkeys(("BlackjackEnv", "BlackJackJaxEnv", "MiniGridEnv"), "final_reward"),
    **dict.fromkeys(("PusherEnv", "ReacherEnv"), UNKNOWN),
    "FrozenLakeEnv": "beacon_envs.success.on_goal_square",
}


def on_goal_square(lake: Any, observation: Any, info: Info) -> bool:
    """FrozenLake's goal, whatever its rewards are."""
    return bool(lake.desc.item(lake.s) == b"G")


def predicate_path(rule: str) -> str | None:
    """The dotted path, if `rule` names a predicate."""
    kind, _, argument = rule.partition(":")
    if rule in _PLAIN_RULES or (kind == "info" and argument):
        return None
    with suppress(ValueError):
        if kind == "return" and math.isfinite(float(argument)):
            return None
    if kind in ("info", "return") or not {".", ":"} & set(rule):
        raise InputError(f"the success rule must be {_CHOICES}, not {rule!r}")
    return rule


def _default_rule(env: gym.Env[Any, Any]) -> str:
    for kind in type(env).__mro__:
        package = kind.__module__.partition(".")[0]
        if package in ("gymnasium", "minigrid") and kind.__name__ in _KNOWN_TASKS:
            return _KNOWN_TASKS[kind.__name__]
    threshold = None if env.spec is None else env.spec.reward_threshold
    return UNKNOWN if threshold is None else f"return:{threshold:.10g}"


class SuccessFlag(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Sets `info["is_success"]` where it can be known, and names its rule in `success_rule`.

    An `is_success` with no `success_rule` beside it is the environment's own.

    Args:
        env: The environment.
        success: A predicate, or a rule's name. `auto` takes the environment's `is_success` or
            `success`, then what is known of Gymnasium's and MiniGrid's own tasks, and then a
            registered `reward_threshold`.
    """

    def __init__(self, env: gym.Env[Any, Any], success: Predicate | str | None = "auto") -> None:
        gym.utils.RecordConstructorArgs.__init__(self, success=success)
        super().__init__(env)
        self._inmost = env.unwrapped  # found once: each look-up walks every wrapper
        self._auto = success in (None, "auto")
        rule = _default_rule(env.unwrapped) if self._auto or success is None else success
        self._predicate = _load_predicate(rule) if isinstance(rule, str) else rule
        self._rule = rule if isinstance(rule, str) else getattr(rule, "__name__", "predicate")
        kind, _, key = self._rule.partition(":")
        self._keys: tuple[str, ...] = SUCCESS_KEYS if self._auto else ()
        if kind == "info":
            self._keys = (key,)
        self._return = 0.0
        self._stated: tuple[Any, str] | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self._return, self._stated = 0.0, None
        observation, info = self.env.reset(seed=seed, options=options)
        if self._rule != UNKNOWN:
            info = {"is_success": False, **info}
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        observation, reward, terminated, truncated, info = step = self.env.step(action)
        try:
            self._return += float(reward)
        except (TypeError, ValueError):
            raise InputError(f"a reward must be a single number, not {reward!r}") from None
        if self._auto and (flag := info.get("is_success")) is not None:
            rule = info.get("success_rule", STATED)
            self._stated = as_flag(flag, "is_success"), rule
            if truncated and not flag:  # an inner wrapper does not see an outer step limit
                info = {**info, "is_success": bool(self._by_ending(rule, *step[1:4]))}
            return observation, reward, terminated, truncated, info
        if stated := stated_success(info, self._keys):
            self._stated = stated[0], f"info:{stated[1]}"
        success, rule = self._stated or (self._judge(*step), self._rule)
        info = {**info, "is_success": bool(success), "success_rule": rule}
        if success is None:
            del info["is_success"], info["success_rule"]
        return observation, reward, terminated, truncated, info

    def _judge(
        self, observation: Any, reward: SupportsFloat, terminated: bool, truncated: bool, info: Info
    ) -> bool | None:
        if self._predicate is not None:
            return bool(self._predicate(self._inmost, observation, info))
        return self._by_ending(self._rule, reward, terminated, truncated)

    def _by_ending(
        self, rule: str, reward: SupportsFloat, terminated: bool, truncated: bool
    ) -> bool | None:
        kind, _, argument = rule.partition(":")
        match kind:
            case "terminated":
                return terminated
            case "survived":
                return truncated and not terminated
            case "final_reward":
                return terminated and float(reward) > 0
            case "return":
                return (terminated or truncated) and self._return >= float(argument)
        return None


def _load_predicate(rule: str) -> Predicate | None:
    if predicate_path(rule) is None:
        return None
    try:
        predicate: Predicate = pkgutil.resolve_name(rule)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot load the success rule {rule!r}: {error}") from None
    if not callable(predicate):
        raise InputError(f"the success rule {rule!r} is not a function")
    return predicate
