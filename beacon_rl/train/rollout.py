"""The one loop that plays a batch of episodes to their ends."""

from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from beacon_rl.credit.steps import Ints
from beacon_rl.errors import InputError
from beacon_rl.train.actors import Actor
from beacon_rl.train.batch import Episodes, hash_rows
from beacon_rl.train.following import BatchTracker
from beacon_rl.train.observations import FeatureLists
from beacon_rl.train.side_by_side import Array, Environments, View
from beacon_rl.train.text.garbage import collected_seldom


class PlayOptions(NamedTuple):
    """What to keep of the episodes, and whether to cut them.

    Attributes:
        fresh: Add the column `fresh`.
        flags: Tell the trackers of the milestones that the environment reports.
        correct: Add the column `correct`, if the environment can tell.
        state: Add the column `state`, if the environment has keys of its own.
        record: Keep all that `Episodes.records` needs.
        labels: Keep each task's labels, if the environment has them.
        observations: Keep the columns `observation` and `mask`.
        patience: Cut the episodes that stall, with this patience. Such an episode has failed,
            and is not `truncated`.
    """

    fresh: bool = False
    flags: bool = True
    correct: bool = False
    state: bool = False
    record: bool = False
    labels: bool = False
    observations: bool = True
    patience: int | None = None


def play(envs: Environments, actor: Actor, seeds: Ints, **options: Any) -> Episodes:
    """Play one episode a seed, with any `PlayOptions`. Equal seeds give equal start states."""
    wanted = PlayOptions(**options)
    size = envs.capacity or len(seeds)
    parts, reads_text = [], isinstance(envs.observation_space, FeatureLists)
    for first in range(0, len(seeds), size):
        with collected_seldom() if reads_text else nullcontext():
            parts.append(_play_together(envs, actor, seeds[first : first + size], wanted))
    steps, ends = (_join(list(tables)) for tables in zip(*parts, strict=True))
    length, success, truncated, final = map(ends.pop, ("length", "success", "truncated", "final"))
    return Episodes(steps, length, success, truncated, final, envs.success_rule, about=ends)


def _play_together(
    envs: Environments, actor: Actor, seeds: Ints, wanted: PlayOptions
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Returns the columns with one row a step, and those with one row an episode."""
    rows, view = np.arange(len(seeds)), envs.reset(seeds)
    actor.start(len(seeds))
    tracker = BatchTracker(envs, seeds, wanted.flags, wanted.patience)
    asks_correct = wanted.correct and envs.offers("correct_actions")
    asks_state = (wanted.state or wanted.record) and envs.offers("state_key")
    about = ["task_name"] + ["task_labels"] * wanted.labels + ["task_text"] * wanted.record
    ends = {name: envs.ask(name, rows) for name in filter(envs.offers, about)}
    has_keys = envs.offers("start_key")
    ends["start"] = envs.ask("start_key", rows) if has_keys else hash_rows(view.observation)
    success, truncated, cut, compacted = np.zeros((4, len(seeds)), dtype=bool)
    final = np.empty_like(view.observation)
    moments: list[dict[str, Array]] = []
    while len(rows):
        actions, kept = actor.act(rows, view)
        kept.update(episode=rows, action=actions)
        if view.mask.size and not view.mask[np.arange(len(rows)), actions].all():
            raise InputError("the environment's action_mask allowed no action, or not the expert's")
        if wanted.observations or wanted.record:
            kept.update(observation=view.observation, mask=view.mask)
        if asks_correct:
            kept["correct"] = envs.ask("correct_actions", rows)[np.arange(len(rows)), actions]
        if asks_state:
            kept["state"] = envs.ask("state_key", rows).astype(np.int64)

        view, result = envs.step(rows, actions)
        kept.update(reward=result.reward, milestone=result.milestone)
        ended = result.terminated | result.truncated
        events = envs.events() if wanted.record else []
        if wanted.fresh or wanted.patience is not None:
            kept["fresh"], stalled = tracker.observe(rows, result, events)
            cut[rows], ended = stalled & ~ended, stalled | ended
        if wanted.record:
            kept["event"] = np.fromiter(events, object, len(rows))
            kept.update(score=result.score, after_compaction=compacted[rows])
            compacted[rows] = result.compacted
        moments.append(kept)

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
    ends.update(seed=seeds, length=np.bincount(episode), final=final, cut=cut)
    ends.update(success=success & ~cut, truncated=truncated & ~cut)
    return steps, ends


def _join(parts: list[dict[str, Array]]) -> dict[str, Array]:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
