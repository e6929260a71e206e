"""The controls of a study of segmentation: what each one asks, and discovery against the null."""

import math
from collections.abc import Callable

import numpy as np

from beacon_rl.credit.steps import Floats
from beacon_rl.experiments.studies.results import Results, by_setting
from beacon_rl.experiments.studies.tables import percent
from beacon_rl.reports import stats
from beacon_rl.reports.page import Row, Table

# By rule: where it cuts, besides at a win, and the question that it answers.
QUESTIONS = {
    "outcome": (
        "nowhere else",
        "The null control: what do cuts on the way add to BEACON's credit for a win alone?",
    ),
    "random": (
        "at random steps, {cuts} in the longest episode",
        "Would any cuts do? These are blind to progress, so compare them with the null control.",
    ),
    "fixed": (
        "every {every} steps",
        "Would regular cuts do? Like random ones, they are blind to progress.",
    ),
    "random_matched": (
        "at random steps, one for each true milestone",
        "Does the place of the cuts matter, given their number? It reads the true number of "
        "milestones, which is itself a signal of progress, so it is not a blind control.",
    ),
    "dropout": (
        "at each milestone, but misses one at a rate of {rate}",
        "How much does it cost to miss milestones?",
    ),
    "noisy": (
        "at each milestone, and at other steps at a rate of {rate}",
        "How much do false milestones cost?",
    ),
    "discovered": (
        "where it has learned that successes part from failures",
        "Can milestones be found, not written? Its gain is its lead over the null control.",
    ),
    "none": (
        "nowhere, and not at a win either",
        "What does the outcome term do alone? This is GRPO.",
    ),
}


def _rule(result: Results) -> str:
    return str(result.cell.config["segmentation"]["name"])


def controls(results: list[Results]) -> Table:
    rows: dict[tuple[str, str, str], None] = {}
    for result in (result for result in results if _rule(result) in QUESTIONS):
        cuts, question = QUESTIONS[_rule(result)]
        rows[result.cell.arm, cuts.format(**result.cell.config["segmentation"]), question] = None
    caption = "What each control of the cuts is for."
    if "outcome" not in map(_rule, results):
        caption += " These arms lack the null control, segmentation=outcome."
    return Table.of("controls", ["arm", "cuts at a win, and", "the question"], rows, caption)


def discovery(results: list[Results]) -> Table:
    """A row for each setting that has BEACON with written, discovered and no milestones."""
    rows: list[Row] = []
    for setting, arms in by_setting(results).items():
        by_rule = {
            _rule(arm): arm
            for arm in reversed(arms)
            if arm.trained and arm.cell.config["algo"]["name"] == "beacon"
        }
        three = [by_rule[r] for r in ("outcome", "discovered", "structural") if r in by_rule]
        if len(three) < 3 or len({(arm.source, arm.measure) for arm in three}) > 1:
            continue
        waits, heights = [-r.steps_to_target() for r in three], [r.through_training for r in three]
        paired = all(arm.seeds == three[0].seeds and not arm.is_sparse for arm in three)
        row: Row = {"setting": setting}
        row[percent("gap closed in steps")] = _gap_closed(waits, np.median, paired)
        row[percent("gap closed through training")] = _gap_closed(heights, np.mean, paired)
        for name in ("precision", "recall"):
            row[percent(name)] = stats.mean(by_rule["discovered"].averages(f"segmentation/{name}"))
        rows.append(row)
    caption = (
        "The share that discovery closes of the gap from the null control, which cuts only at a "
        "win, to written milestones: in the median steps to the target, and in the mean over the "
        "learning curve. It is n/a where an arm never gets there, or written milestones have no "
        "lead. Precision and recall compare the discovered cuts with the written ones."
    )
    return Table.from_rows("discovery", rows, caption)


def _gap_closed(scores: list[Floats], middle: Callable[..., float], paired: bool) -> stats.Estimate:
    def share(*samples: Floats) -> float:
        null, found, written = map(middle, samples)
        has_gap = written > null > -math.inf and found > -math.inf
        return (found - null) / (written - null) if has_gap else math.nan

    return stats.bootstrap(share, *scores, paired=paired)
