"""Advantages for a user's columns, in any row order."""

from typing import Any

import numpy as np

from beacon_rl.credit.assignment import Credit
from beacon_rl.credit.columns import (
    Array,
    as_column,
    as_counts,
    as_flags,
    as_ids,
    as_numbers,
    as_stated_flags,
    like_inputs,
    zeroed,
)
from beacon_rl.credit.estimators import Estimator
from beacon_rl.credit.steps import Flags, Floats, Ints, Steps
from beacon_rl.errors import InputError

REQUIRED = ("group", "episode", "step", "milestone", "reward")


def advantages(
    estimator: str | Estimator,
    *,
    group: Any,
    episode: Any,
    step: Any,
    milestone: Any,
    reward: Any,
    success: Any = None,
    state: Any = None,
    fresh: Any = None,
    penalty: Any = None,
    known: Any = None,
    valid: Any = None,
    **settings: Any,
) -> Any:
    """Return one advantage a row. Rows are steps, in any order.

    Args:
        estimator: A name in `ESTIMATORS`, or a function like them.
        group: The id (integer or string) shared by episodes with one task and start state.
        episode: The episode's id, unique across groups.
        step: The step's number in its episode, from 0 (or from 1 in every episode).
        milestone: How many milestones the step reached. A flag counts as 0 or 1.
        reward: The environment's reward at the step.
        success: Whether the episode was won, read from its last step. A win ends a segment, and
            ranks above a failure. None or NaN states neither, and with no reward means unknown.
        state: A key that is equal for equal states, taken before the step.
        fresh: Whether the step brought something new, as `beacon_rl.progress` judges it.
        penalty: A cost that is taken off the step's own advantage and no other, such as for a
            malformed reply.
        known: False on the steps of an episode whose outcome is unknown. Its finished segments
            keep their credit. Its rewards and its tail count for nothing.
        valid: False for padding. Such a row may hold anything, counts for nothing, and gets 0.
            The masked rows of NumPy masked arrays are padding too.
        **settings: Fields of `Settings`, such as `gamma`, `weight` and `milestone_reward`.

    Returns:
        A float64 array or, if a column is a tensor, a tensor on that device.
    """
    credit = Credit.named(estimator, **settings)
    given = {"reward": reward, "milestone": milestone, "group": group, "episode": episode}
    given |= {"step": step, "state": state, "fresh": fresh, "penalty": penalty, "known": known}
    given |= {"success": success, "valid": valid}
    columns, real = _without_padding(_as_columns(given))
    steps, place = read_rows(**columns)
    result = np.zeros(len(real))
    if len(place):
        result[real] = credit.assign(steps)[place]
    return like_inputs(result, *given.values())


def _without_padding(columns: dict[str, Array]) -> tuple[dict[str, Array], Flags]:
    """Drop the rows that `valid` or the columns' own masks call padding, and flag those kept."""
    real = np.ones(len(columns["step"]), dtype=bool)
    if "valid" in columns:
        real = as_flags("valid", np.ma.filled(columns["valid"], False))
    masks = {
        name: np.ma.getmaskarray(values) & real
        for name, values in columns.items()
        if np.ma.is_masked(values)
    }
    padding = next((masks[name] for name in REQUIRED if name in masks), np.zeros_like(real))
    for name, mask in masks.items():
        if (differs := mask != padding if name in REQUIRED else mask & ~padding).any():
            raise InputError(
                f"the mask of {name} differs from the other columns' in row {differs.argmax()}; "
                "a masked row is padding, so mask it in all of them or pass valid="
            )
    real = real & ~padding
    rows = slice(None) if real.all() else real
    return {name: np.asarray(c)[rows] for name, c in columns.items() if name != "valid"}, real


def read_rows(**given: Any) -> tuple[Steps, Ints]:
    """Return the sorted steps, and for each given row its place among them."""
    columns = _as_columns(given)
    episode, group = as_ids("episode", columns["episode"]), as_ids("group", columns["group"])
    length = np.bincount(episode)
    episode_group = np.zeros(len(length), dtype=np.int64)
    episode_group[episode] = group
    if (strays := episode_group[episode] != group).any():
        raise InputError(
            f"episode {columns['episode'][strays.argmax()]} is in more than one group; "
            "episode ids must be unique across groups"
        )
    place = _places(as_numbers("step", columns["step"]), episode, length, columns["episode"])
    order = np.empty_like(place)
    order[place] = np.arange(len(place))
    known = success = failed = None
    if "known" in columns:  # the rewards of an unknown outcome may be missing
        known = np.bincount(episode, ~as_flags("known", columns["known"])) == 0
        columns["reward"] = zeroed(columns["reward"], unless=known[episode])
    readers = {"milestone": as_counts, "reward": as_numbers, "state": as_ids, "fresh": as_flags}
    by_row: dict[str, Any] = {
        name: read(name, columns[name])[order]
        for name, read in (readers | {"penalty": as_numbers}).items()
        if name in columns
    }
    if "success" in columns:
        last = order[np.cumsum(length) - 1]
        success, failed = (c[last] for c in as_stated_flags("success", columns["success"]))
        if known is None:
            known = success | failed | (np.bincount(episode[order], by_row["reward"] != 0) > 0)
    steps = Steps(length, episode_group, success=success, known=known, failed=failed, **by_row)
    return steps, place


def _as_columns(given: dict[str, Any]) -> dict[str, Array]:
    columns = {name: as_column(name, c) for name, c in given.items() if c is not None}
    for name in REQUIRED:
        if name not in columns:
            raise InputError(f"{name} is required, and was None")
    if len({len(values) for values in columns.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(values)}" for name, values in columns.items())
        raise InputError(f"mismatched lengths: columns need one row a step, but {lengths}")
    return columns


def _places(step: Floats, episode: Ints, length: Ints, names: Array) -> Ints:
    if (bad := (step < 0) | (step != np.floor(step))).any():
        raise InputError(f"step must be a whole number from 0, but one is {step[bad.argmax()]:g}")
    origin = 1 if len(step) and step.min() == 1 else 0
    offset = step - origin
    faulty = offset >= length[episode]
    if not faulty.any():
        place: Ints = (np.cumsum(length) - length)[episode] + offset.astype(np.int64)
        faulty = np.bincount(place)[place] > 1
        if not faulty.any():
            return place
    row = faulty.argmax()
    seen, times = np.unique(step[episode == episode[row]], return_counts=True)
    if times.max() > 1:
        raise InputError(f"episode {names[row]} has a duplicate step {seen[times.argmax()]:.0f}")
    gap = np.argmax(seen != np.arange(len(seen)) + origin) + origin
    raise InputError(f"episode {names[row]} is missing step {gap}")
