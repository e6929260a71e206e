"""What is logged about a batch. docs/guides/training.md defines each figure."""

from collections import Counter
from typing import Any

import numpy as np

from beacon_envs.success import STATED, UNKNOWN
from beacon_rl.credit.steps import Flags, Floats, Steps
from beacon_rl.train.lures import lure_metrics
from beacon_rl.train.side_by_side import Array

ZERO = 1e-8
NEED_SUCCESS = ("success", "partial", "no_milestone")


def outcome_columns(steps: Steps) -> dict[str, Array]:
    milestones = steps.milestone_counts
    success = np.zeros(len(milestones), dtype=bool) if steps.success is None else steps.success
    return {
        "success": success,
        "partial": ~success & (milestones > 0),
        "no_milestone": ~success & (milestones == 0),
        "milestones": milestones,
        "return": steps.returns,
        "length": steps.length,
    }


def mean_outcomes(columns: dict[str, Array], success_rule: str) -> dict[str, Any]:
    """What depends on success is None if that cannot be known."""
    means = {name: float(values.mean()) for name, values in columns.items()}
    return means | dict.fromkeys(NEED_SUCCESS if success_rule == UNKNOWN else ())


def step_outcomes(steps: Steps) -> dict[str, Any]:
    """The mean outcomes, and where the partial episodes stopped.

    Here and in `credit_metrics`, `steps` has the environment's own milestones, whatever cuts the
    estimator was given.
    """
    columns = outcome_columns(steps)
    if steps.success is None:
        return mean_outcomes(columns, UNKNOWN)
    metrics, partial = mean_outcomes(columns, STATED), columns["partial"]
    for count, times in sorted(Counter(columns["milestones"][partial].tolist()).items()):
        metrics[f"partial_at/{count:.0f}"] = times / len(partial)
    tail = np.bincount(steps.episode, steps.in_tail)
    for name, values in (("partial_length", steps.length), ("partial_tail", tail)):
        metrics[name] = float(values[partial].mean()) if partial.any() else None
    return metrics


def credit_metrics(
    steps: Steps, advantages: Floats, correct: Flags | None = None
) -> dict[str, float]:
    columns = {
        "credit/zero_share": np.abs(advantages) <= ZERO,
        "credit/utilisation": np.logical_or.reduceat(advantages > ZERO, steps.first_row),
        "credit/tail_share": steps.in_tail,
    }
    if correct is not None and correct.any():
        columns["credit/correct_negative"] = advantages[correct] < -ZERO
    return {name: float(values.mean()) for name, values in columns.items()} | lure_metrics(steps)
