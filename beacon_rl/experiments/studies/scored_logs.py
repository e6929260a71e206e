"""The success / partial / no-milestone split of real runs that carry a score at every step."""

from pathlib import Path

import numpy as np

from beacon_rl.errors import InputError
from beacon_rl.experiments.studies.tables import SHARES, percent
from beacon_rl.reports import stats
from beacon_rl.reports.page import Cell, Page, Table
from beacon_rl.runtime.traces import read_episodes


def logged_split(page: Page, path: Path, floor: float) -> Table:
    """`floor` is the score that an agent gets for doing nothing useful."""
    runs = [
        (run.task, run.success, scores)
        for run in read_episodes(path)
        if (scores := [step.score for step in run.steps if step.score is not None])
        and run.success is not None
    ]
    if not runs:
        raise InputError(f"no episode in {path} has both `success` and `step_scores`")
    tasks = [task for task, _, _ in runs]
    success = np.array([success for _, success, _ in runs])
    first, best = np.array([(scores[0], max(scores)) for _, _, scores in runs]).round(9).T
    rules = {
        f"a score above {floor:g}": best > floor,
        "a score above the first call's": best > first,
        "any score above 0": best > 0,
    }
    rows: list[list[Cell]] = []
    for rule, reached in rules.items():
        shares = (success, ~success & reached, ~success & ~reached)
        rows.append([rule, *(stats.ratio(share, np.ones(len(runs)), tasks) for share in shares)])
    caption = f"{len(runs)} real runs in {path.name}. Intervals resample tasks."
    return page.table("logs", ["a milestone is", *map(percent, SHARES.values())], rows, caption)
