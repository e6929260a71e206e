"""What is logged about a batch. docs/guides/training.md defines each figure."""

from typing import Any

import numpy as np

from beacon_envs.success import UNKNOWN
from beacon_rl.credit.steps import Floats, Steps
from beacon_rl.train.batch import Episodes
from beacon_rl.train.environments import Array

ZERO = 1e-8
NEED_SUCCESS = ("success", "partial", "no_milestone")


def outcome_columns(episodes: Episodes) -> dict[str, Array]:
    milestones, failed = episodes.totals("milestone"), ~episodes.success
    return {
        "success": episodes.success,
        "partial": failed & (milestones > 0),
        "no_milestone": failed & (milestones == 0),
        "truncated": episodes.truncated,
        "milestones": milestones,
        "return": episodes.totals("reward"),
        "length": episodes.length,
    }


def mean_outcomes(columns: dict[str, Array], success_rule: str) -> dict[str, Any]:
    """What depends on success is None if that cannot be known."""
    means = {name: float(values.mean()) for name, values in columns.items()}
    return means | dict.fromkeys(NEED_SUCCESS if success_rule == UNKNOWN else ())


def outcome_metrics(episodes: Episodes) -> dict[str, Any]:
    return mean_outcomes(outcome_columns(episodes), episodes.success_rule)


def credit_metrics(episodes: Episodes, steps: Steps, advantages: Floats) -> dict[str, float]:
    """`steps` has the environment's own milestones, whatever cuts the estimator was given."""
    columns = {
        "credit/zero_share": np.abs(advantages) <= ZERO,
        "credit/utilisation": np.logical_or.reduceat(advantages > ZERO, steps.first_row),
        "credit/tail_share": steps.in_tail,
    }
    if "correct" in episodes.steps and episodes.steps["correct"].any():
        columns["credit/correct_negative"] = advantages[episodes.steps["correct"]] < -ZERO
    return {name: float(values.mean()) for name, values in columns.items()}
