"""Checks a user's columns, in any row order, and sorts them into `Steps`."""

from typing import Any

import numpy as np

from beacon_rl.credit.columns import Array, as_column, as_flags, as_ids, as_numbers
from beacon_rl.credit.steps import Flags, Floats, Ints, Steps
from beacon_rl.errors import InputError

REQUIRED = ("group", "episode", "step", "milestone", "reward")


def without_padding(columns: dict[str, Array]) -> tuple[dict[str, Array], Flags]:
    """Drop the rows that `valid` or the columns' own masks call padding, and flag those kept."""
    _check_lengths(columns)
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
    columns = {
        name: as_column(name, values) for name, values in given.items() if values is not None
    }
    _check_lengths(columns)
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
    steps = Steps(
        length,
        episode_group,
        milestone=as_flags("milestone", columns["milestone"])[order],
        reward=as_numbers("reward", columns["reward"])[order],
        state=as_ids("state", columns["state"])[order] if "state" in columns else None,
        fresh=as_flags("fresh", columns["fresh"])[order] if "fresh" in columns else None,
    )
    return steps, place


def _check_lengths(columns: dict[str, Array]) -> None:
    for name in REQUIRED:
        if name not in columns:
            raise InputError(f"{name} is required, and was None")
    if len({len(values) for values in columns.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(values)}" for name, values in columns.items())
        raise InputError(f"mismatched lengths: columns need one row a step, but {lengths}")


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
