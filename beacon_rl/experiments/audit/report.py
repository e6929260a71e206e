"""An audit as tables, a picture and JSON values."""

import math
from typing import Any

from beacon_rl.experiments.audit.measure import Audit, MilestoneSuccess
from beacon_rl.experiments.audit.scores import ArmScore
from beacon_rl.reports.page import Column, Page, Table
from beacon_rl.reports.stats import Estimate


def played(audit: Audit) -> str:
    success = "" if audit.success is None else f", with {audit.success.value:.1%} success"
    return f"{audit.batches} batches{success}"


def why_no_figures(audit: Audit) -> str:
    return (
        f"The true gradient is too noisy to score against, in {played(audit)}. Attempts at one "
        "task must often end differently. Try more --batches, or a checkpoint that both wins and "
        "loses."
    )


def tables(audit: Audit) -> list[Table]:
    found = []
    if not audit.too_noisy:
        columns = [Column("one batch"), Column("in the limit"), Column("GRPO batches", 1)]
        rows = [[cell or "n/a" for cell in vars(arm).values()] for arm in _ranked(audit)]
        caption = (
            "The cosine with the true gradient, of one batch and of endless batches, and how many "
            f"of GRPO's batches one batch is worth. From {played(audit)}; 95% intervals."
        )
        found.append(Table.of("arms", ["arm", *columns], rows, caption))
    if audit.milestones:
        names = ("reached by", "success if reached", "success if not")
        rows = [
            [f"{m.milestone}{' (a lure)' * m.lure}", m.share, m.if_reached, m.if_not]
            for m in audit.milestones
        ]
        caption = (
            "Milestones in the order of reaching, before an attempt's last step. A lure goes with "
            "less success among the attempts at one task."
        )
        columns = [Column(name, 0, percent=True) for name in names]
        found.append(Table.of("milestones", ["milestone", *columns], rows, caption))
    return found


def page(audit: Audit, title: str) -> Page:
    written = Page(title)
    if audit.too_noisy:
        written.paragraph(why_no_figures(audit), warning=True)
    else:
        _draw(audit, written)
    for table in tables(audit):
        written.add(table)
    return written


def _ranked(audit: Audit) -> list[ArmScore]:
    return sorted(audit.arms.values(), key=lambda arm: -arm.one_batch.value if arm.one_batch else 0)


def _draw(audit: Audit, written: Page) -> None:
    caption = "Bias against noise. The best arm is at the top right."
    with written.figure("bias-and-noise", caption, (6.75, 4)) as figure:
        axes = figure.subplots()
        for number, arm in enumerate(_ranked(audit)):
            if (x := arm.one_batch) and (y := arm.in_the_limit):
                across, up = ([[e.value - e.low], [e.high - e.value]] for e in (x, y))
                marker = "osD^v"[number % 5]
                axes.errorbar(x.value, y.value, up, across, marker, elinewidth=0.6, label=arm.arm)
        axes.set_xlabel("cosine of one batch (less noise to the right)")
        axes.set_ylabel("cosine in the limit (less bias above)")
        if axes.containers:
            figure.legend(loc="outside right upper")


def as_json(audit: Audit) -> list[dict[str, Any]]:
    """An object for each arm, with its intervals as `summary.json` holds them."""
    milestones = list(map(_as_values, audit.milestones))
    shared = {"too_noisy": audit.too_noisy, "batches": audit.batches, "milestones": milestones}
    return [_as_values(arm) | shared for arm in audit.arms.values()]


def _as_values(record: ArmScore | MilestoneSuccess) -> dict[str, Any]:
    figures = {name: e for name, e in vars(record).items() if isinstance(e, Estimate)}
    values = {name: None if math.isnan(e.value) else e.value for name, e in figures.items()}
    intervals = {name: [e.low, e.high] for name, e in figures.items() if not math.isnan(e.low)}
    return vars(record) | values | {"intervals": intervals}
