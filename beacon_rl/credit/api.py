"""Advantages for rows of steps, and the names of the estimators."""

import pkgutil
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np

from beacon_rl.credit import estimators
from beacon_rl.credit.beacon_plus import beacon_plus
from beacon_rl.credit.columns import as_column, as_numbers, like_inputs
from beacon_rl.credit.rows import read_rows, without_padding
from beacon_rl.credit.settings import Settings
from beacon_rl.credit.steps import Floats, Steps
from beacon_rl.errors import InputError

Estimator = Callable[[Steps, Settings], Floats]

ESTIMATORS: dict[str, Estimator] = {
    "beacon": estimators.beacon,
    "beacon_plus": beacon_plus,
    "grpo": estimators.grpo,
    "rloo": estimators.rloo,
    "gigpo": estimators.gigpo,
    "graph": estimators.graph,
}


def find_estimator(name: str) -> Estimator:
    """One of `ESTIMATORS`, or the function at a dotted path."""
    if name in ESTIMATORS:
        return ESTIMATORS[name]
    if "." not in name:
        raise InputError(f"unknown estimator {name!r}; choose from {', '.join(ESTIMATORS)}")
    try:
        estimator: Estimator = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot load the estimator {name!r}: {error}") from None
    return estimator


def advantages(
    estimator: str | Estimator,
    *,
    group: Any,
    episode: Any,
    step: Any,
    milestone: Any,
    reward: Any,
    state: Any = None,
    fresh: Any = None,
    penalty: Any = None,
    valid: Any = None,
    **settings: Any,
) -> Any:
    """Return one advantage a row. Rows are steps, in any order.

    Args:
        estimator: A name in `ESTIMATORS`, or a function like them.
        group: The id (integer or string) shared by episodes with one task and start state.
        episode: The episode's id, unique across groups.
        step: The step's number in its episode, from 0 (or from 1 in every episode).
        milestone: Whether the step reached a milestone.
        reward: The environment's reward at the step.
        state: A key that is equal for equal states, taken before the step.
        fresh: Whether the step brought something new, as `beacon_rl.progress` judges it.
        penalty: A cost that is taken off the step's own advantage and no other, such as for a
            malformed reply.
        valid: False for padding. Such a row may hold anything, counts for nothing, and gets 0.
            The masked rows of NumPy masked arrays are padding too.
        **settings: Fields of `Settings`, such as `gamma`, `weight` and `milestone_reward`.

    Returns:
        A float64 array or, if a column is a tensor, a tensor on that device.
    """
    estimate = estimator if callable(estimator) else find_estimator(estimator)
    chosen = _settings(settings)
    given = {"reward": reward, "milestone": milestone, "group": group, "episode": episode}
    given |= {"step": step, "state": state, "fresh": fresh, "penalty": penalty, "valid": valid}
    columns, real = without_padding(
        {name: as_column(name, values) for name, values in given.items() if values is not None}
    )
    cost = as_numbers("penalty", columns.pop("penalty")) if "penalty" in columns else 0.0
    steps, place = read_rows(**columns)
    result = np.zeros(len(real))
    if len(place):
        result[real] = estimate(steps, chosen)[place] - cost
    return like_inputs(result, *given.values())


def _settings(given: dict[str, Any]) -> Settings:
    known = [field.name for field in fields(Settings)]
    if unknown := [name for name in given if name not in known]:
        raise InputError(f"unknown setting {unknown[0]!r}; there are: {', '.join(known)}")
    return Settings(**given)
