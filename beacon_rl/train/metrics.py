"""What is logged about a batch. docs/guides/training.md defines each figure."""

import numpy as np

from beacon_rl.credit.steps import Floats, Steps
from beacon_rl.train.rollout import Episodes

ZERO = 1e-8


def outcome_metrics(episodes: Episodes) -> dict[str, float]:
    milestones, failed = episodes.totals("milestone"), ~episodes.success
    columns = {
        "success": episodes.success,
        "partial": failed & (milestones > 0),
        "no_milestone": failed & (milestones == 0),
        "truncated": episodes.truncated,
        "milestones": milestones,
        "return": episodes.totals("reward"),
        "length": episodes.length,
    }
    return {name: float(values.mean()) for name, values in columns.items()}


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
