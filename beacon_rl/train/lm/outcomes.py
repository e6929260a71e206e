"""What is reported about played episodes, under the names that `beacon-rl train` uses."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from beacon_rl.train.batch import Episodes
from beacon_rl.train.environments import leading_rule
from beacon_rl.train.lm.arena import Played
from beacon_rl.train.metrics import outcome_metrics


def outcomes(batch: Sequence[Played]) -> dict[str, Any]:
    """Means. Those that depend on success are None if that cannot be known."""
    replies = [reply for played in batch for reply in played.replies]
    return outcome_metrics(as_arrays(batch)) | {
        "invalid": sum(played.valid.count(False) for played in batch) / len(replies),
        "reply_tokens": sum(len(reply.ids) for reply in replies) / len(replies),
    }


def summarise(batch: Sequence[Played]) -> dict[str, Any]:
    """An evaluation, as `summary.json` holds it."""
    rule = as_arrays(batch).success_rule

    def of(some: Sequence[Played]) -> dict[str, Any]:
        some = [played._replace(success_rule=rule) for played in some]
        returns = as_arrays(some).totals("reward")
        spread = float(returns.std(ddof=1)) if len(some) > 1 else None
        return outcomes(some) | {"return_std": spread, "episodes": len(some)}

    by: dict[str, dict[str, Any]] = {}
    for label, value in sorted({pair for played in batch for pair in played.labels.items()}):
        chosen = [played for played in batch if played.labels.get(label) == value]
        by.setdefault(label, {})[str(value)] = of(chosen)
    return of(batch) | {"success_rule": rule} | ({"by": by} if by else {})


def as_arrays(batch: Sequence[Played]) -> Episodes:
    steps = [step for played in batch for step in played.episode.steps]
    return Episodes(
        {name: np.array([getattr(s, name) for s in steps]) for name in ("milestone", "reward")},
        length=np.array([len(played.progress) for played in batch]),
        success=np.array([bool(played.episode.success) for played in batch]),
        truncated=np.array([played.ending == "limit" for played in batch]),
        final_observation=np.empty(0),
        success_rule=leading_rule({played.success_rule for played in batch}),
    )
