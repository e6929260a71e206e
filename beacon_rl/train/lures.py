"""Whether each milestone goes with more success or with less. BEACON pays for it either way."""

from collections import Counter
from typing import Any

import numpy as np

from beacon_rl.credit.steps import Steps, pool_mean

DEVIATIONS = 3.5  # high, because every milestone is tested after every batch


def lure_metrics(steps: Steps) -> dict[str, float]:
    """For each milestone, how many more wins its attempts had than as many attempts at the same
    tasks, and the variance of that number under chance (the Cochran-Mantel-Haenszel test)."""
    if steps.success is None:
        return {}
    group, metrics = steps.episode_group, {}
    size = np.bincount(group)[group]
    won = steps.success - pool_mean(steps.success.astype(float), group)
    spread = pool_mean(won**2, group) * size / np.maximum(size - 1, 1)
    counts = steps.segment[steps.is_last]  # without the last step's, since a win is often flagged
    for k in range(1, counts.max() + 1):
        reached = counts >= k
        centred = reached - pool_mean(reached.astype(float), group)
        if variance := float(centred**2 @ spread):
            metrics[f"excess_wins/{k}"] = float(centred @ won)
            metrics[f"excess_wins_variance/{k}"] = variance
    return metrics


def lures(metrics: list[dict[str, Any]]) -> list[int]:
    """The milestones that, over these batches, went with fewer wins than chance explains."""
    totals = Counter[str]()
    for row in metrics:
        totals.update({name: row[name] for name in row if name.startswith("excess_wins")})
    counts = [int(name.partition("/")[2]) for name in totals if name.startswith("excess_wins/")]
    return sorted(
        k
        for k in counts
        if totals[f"excess_wins/{k}"] < -DEVIATIONS * totals[f"excess_wins_variance/{k}"] ** 0.5
    )
