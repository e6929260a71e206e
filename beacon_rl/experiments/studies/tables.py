"""The tables of a study's report."""

import math

import numpy as np

from beacon_rl.credit.steps import Floats
from beacon_rl.experiments.studies.results import TARGET, Results, by_setting
from beacon_rl.reports import stats
from beacon_rl.reports.page import Cell, Column, Page, Table

SHARES = {
    "train/success": "success",
    "train/partial": "partial",
    "train/no_milestone": "no milestone",
}
CREDIT = {
    "credit/zero_share": "zero advantages",
    "credit/utilisation": "sample utilisation",
    "credit/tail_share": "steps in tails",
    "credit/correct_negative": "correct but negative",
}
# Wang et al., arXiv 2605.06078: success / partial / no milestone, at iterations 50, 100 and 150.
PAPER_SPLIT = [
    ("GRPO", "4 / 47 / 49", "27 / 39 / 34", "23 / 39 / 38"),
    ("GiGPO", "8 / 61 / 31", "46 / 38 / 16", "50 / 28 / 22"),
    ("BEACON", "21 / 46 / 33", "46 / 36 / 18", "77 / 13 / 10"),
]
PAPER_BAND = (0.39, 0.47)
NEVER = 1e15  # stands for infinity in a bootstrap, where infinity would give NaN


def percent(name: str, digits: int = 0) -> Column:
    return Column(name, digits, percent=True)


def missing_runs(page: Page, results: list[Results]) -> Table | None:
    rows = [(r.cell.setting, r.cell.arm, *item) for r in results for item in r.missing.items()]
    if not rows:
        return None
    page.paragraph(
        f"{len(rows)} runs failed or are unfinished. Rows whose seeds read 'k of n' leave them "
        "out, and may be biased. Repeat the study's command to run them.",
        warning=True,
    )
    return page.table("missing", ["setting", "arm", "seed", "cause"], rows)


def final_success(page: Page, results: list[Results]) -> Table:
    rows: list[list[Cell]] = []
    for setting, arms in by_setting(results).items():
        first = arms[0]
        for arm in arms:
            paired = arm.seeds == first.seeds  # a seed fixes the warm start and the tasks
            gap = stats.difference(arm.success, first.success, "iqm", paired=paired)
            steps = arm.steps_to_target()
            rows.append(
                [
                    setting,
                    arm.cell.arm,
                    arm.count,
                    stats.iqm(arm.success),
                    None if arm is first else gap,
                    stats.mean(arm.averages("train/success")),
                    int(np.isfinite(steps).sum()),
                    _median_steps(steps),
                ]
            )
    columns: list[str | Column] = ["setting", "arm", "seeds", percent("final success")]
    columns += [percent("against the first arm"), percent("success through training")]
    columns += [f"seeds at {TARGET:.0%}", Column(f"thousand steps to {TARGET:.0%}", 0)]
    return page.table(
        "success",
        columns,
        rows,
        "Final success is on unseen tasks: the interquartile mean over seeds. Success through "
        "training is the mean over iterations. Steps are the median over all seeds, with those "
        "that never got there counted as inf. Brackets are 95% bootstrap intervals.",
    )


def _median_steps(steps: Floats) -> stats.Estimate:
    median = stats.median(np.minimum(steps, NEVER))
    parts = (median.value, median.low, median.high)
    return stats.Estimate(*(math.inf if part > NEVER / 1e4 else part / 1000 for part in parts))


def best_of_grid(results: list[Results]) -> list[Results]:
    """For each environment and arm, the point with the highest mean success through training;
    between equals, the one with the most milestones."""
    best: dict[tuple[str, str], Results] = {}
    for result in sorted((r for r in results if r.seeds), key=_merit):
        best[result.cell.env, result.cell.arm] = result
    return [result for result in results if best.get((result.cell.env, result.cell.arm)) is result]


def _merit(result: Results) -> list[float]:
    return [result.averages(key).mean() for key in ("train/success", "train/milestones")]


def outcome_split(page: Page, results: list[Results]) -> None:
    rows: list[list[Cell]] = []
    for result in results:
        curves = [result.curves(key) for key in SHARES]
        for third in np.array_split(np.arange(curves[0].shape[1]), 3):
            if len(third):
                shares = [stats.mean(curve[:, third].mean(axis=1)) for curve in curves]
                span = f"{third[0] + 1} to {third[-1] + 1}"
                rows.append([result.cell.setting, result.cell.arm, result.count, span, *shares])
    columns: list[str | Column] = ["setting", "arm", "seeds", "iterations"]
    columns += map(percent, SHARES.values())
    page.table("split", columns, rows, "Ours: shares of the training episodes, by thirds of a run.")


def paper_split(page: Page) -> None:
    page.table(
        "paper-split",
        ["the paper's arm", "iteration 50", "iteration 100", "iteration 150"],
        PAPER_SPLIT,
        "Not our measurement: success / partial / no milestone (%) as published by Wang et al. "
        "(arXiv 2605.06078), for Qwen2.5-1.5B on ALFWorld.",
    )


def partial_share(page: Page, results: list[Results]) -> None:
    rows: list[list[Cell]] = []
    for result in results:
        share = stats.mean(result.averages("train/partial"))
        start = stats.mean(result.curves("train/partial")[:, :1])
        in_band = "yes" if PAPER_BAND[0] <= share.value <= PAPER_BAND[1] else ""
        rows.append([result.cell.setting, result.cell.arm, result.count, start, share, in_band])
    columns = [percent("first batch"), percent("through training")]
    page.table(
        "partial",
        ["setting", "arm", "seeds", *columns, "in the paper's band"],
        rows,
        "Episodes with a milestone but no success. The paper reports 39-47% for GRPO.",
    )


def credit_quality(page: Page, results: list[Results]) -> None:
    rows: list[list[Cell]] = [
        [r.cell.setting, r.cell.arm, r.count, *(stats.mean(r.averages(key)) for key in CREDIT)]
        for r in results
    ]
    page.table(
        "credit",
        ["setting", "arm", "seeds", *map(percent, CREDIT.values())],
        rows,
        "Means over training, by our own definitions, since the paper's were not available. Zero "
        "advantages: the share of steps. Utilisation: the share of episodes with a step of "
        "positive advantage. Tails: steps after an episode's last true milestone. Correct but "
        "negative: of the actions that the expert might have taken, those pushed down.",
    )
