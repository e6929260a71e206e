"""Plays a batch of episodes to their ends."""

from dataclasses import dataclass

import numpy as np

from beacon_rl.credit.steps import Flags, Ints
from beacon_rl.errors import InputError
from beacon_rl.train.actors import Actor
from beacon_rl.train.environments import Array, Environments, View
from beacon_rl.train.freshness import fresh_steps


@dataclass(frozen=True)
class Episodes:
    """`steps` has one row a step, episode after episode: observation, mask, action, reward,
    milestone, what the actor kept and, on request, `fresh` and `correct` where the
    environment can tell."""

    steps: dict[str, Array]
    length: Ints
    success: Flags
    truncated: Flags  # stopped by a limit, where the task itself had not ended
    final_observation: Array

    def totals(self, column: str) -> Array:
        starts = np.cumsum(self.length) - self.length
        return np.add.reduceat(self.steps[column], starts, dtype=np.float64)


def play(
    envs: Environments,
    actor: Actor,
    seeds: Ints,
    *,
    fresh: bool = False,
    correct: bool = False,
    state: bool = False,
) -> Episodes:
    """Play one episode a seed. Equal seeds give equal start states."""
    size = envs.capacity or len(seeds)
    parts = [
        _play_together(envs, actor, seeds[start : start + size], fresh, correct, state)
        for start in range(0, len(seeds), size)
    ]
    if len(parts) == 1:
        return parts[0]
    ends = ((part.length, part.success, part.truncated, part.final_observation) for part in parts)
    return Episodes(
        _join([part.steps for part in parts]), *map(np.concatenate, zip(*ends, strict=True))
    )


def _play_together(
    envs: Environments, actor: Actor, seeds: Ints, fresh: bool, correct: bool, state: bool
) -> Episodes:
    envs.record_events = fresh and envs.offers("tool_event")
    correct = correct and envs.offers("correct_actions")
    keyed = state and envs.offers("state_key")
    rows, view = np.arange(len(seeds)), envs.reset(seeds)
    actor.start(len(seeds))
    success, truncated = np.zeros((2, len(seeds)), dtype=bool)
    final = np.empty_like(view.observation)
    moments: list[dict[str, Array]] = []
    while len(rows):
        actions, moment = actor.act(rows, view)
        moment.update(episode=rows, observation=view.observation, mask=view.mask, action=actions)
        if correct:
            moment["correct"] = envs.ask("correct_actions", rows)[np.arange(len(rows)), actions]
        if keyed:
            moment["state"] = envs.ask("state_key", rows).astype(np.int64)
        view, result = envs.step(rows, actions)
        moment.update(reward=result.reward, milestone=result.milestone, event=result.event)
        moments.append(moment)
        ended = result.terminated | result.truncated
        if ended.any():
            done = rows[ended]
            success[done], truncated[done] = result.success[ended], ~result.terminated[ended]
            final[done] = view.observation[ended]
            rows, view = rows[~ended], View(view.observation[~ended], view.mask[~ended])

    steps = _join(moments)
    episode = steps.pop("episode")
    order = np.argsort(episode, kind="stable")
    steps = {name: column.take(order, axis=0) for name, column in steps.items()}
    if not np.isfinite(steps["reward"]).all():
        raise InputError("the environment gave a reward that is NaN or infinite")
    if not steps["mask"][np.arange(len(order)), steps["action"]].all():
        raise InputError("the environment's action_mask allowed no action, or not the expert's")
    length = np.bincount(episode)
    if envs.record_events:
        steps["fresh"] = fresh_steps(envs, seeds, length, steps["event"])
    return Episodes(steps, length, success, truncated, final)


def _join(parts: list[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
