"""Partial progress in training: the episodes that reach a milestone and still fail."""

import numpy as np

from beacon_rl.credit.steps import Floats
from beacon_rl.experiments.studies.figures import by_title, draw_band, line_styles, panels
from beacon_rl.experiments.studies.results import Results, arm_names, titles
from beacon_rl.experiments.studies.tables import CREDIT, condensed, labels, percent
from beacon_rl.reports import stats
from beacon_rl.reports.page import Page, Table
from beacon_rl.reports.partial_progress import STEPS_AFTER, STOPS_CAPTION, stop_columns
from beacon_rl.reports.plotting import COLOURS

SHARES = {
    "train/success": "success",
    "train/partial": "partial",
    "train/no_milestone": "no milestone",
}
STOPPED_AT = "train/partial_at/"
MOST_PANELS = 36
# Wang et al., arXiv 2605.06078: success / partial / no milestone, at iterations 50, 100 and 150.
PAPER_SPLIT = {
    "GRPO": [(4, 47, 49), (27, 39, 34), (23, 39, 38)],
    "GiGPO": [(8, 61, 31), (46, 38, 16), (50, 28, 22)],
    "BEACON": [(21, 46, 33), (46, 36, 18), (77, 13, 10)],
}
PAPER_BAND = (39, 47)
CALIBRATED = ("beacon/ToolChain-v0", 0.1)  # the id and competence of `env=tool_chain_calibrated`


def add_analysis(page: Page, results: list[Results], with_paper: bool) -> list[Table | str]:
    """Add the figures, tables and notes, and return the last two. Success must be known."""
    said = notes(results)
    for note in said:
        page.paragraph(note)
    _partial_curves(page, results, with_paper)
    if len(results) <= MOST_PANELS:
        _split_areas(page, sorted(results, key=lambda result: result.cell.arm))
    made = [split(results), *[paper_split()] * with_paper]
    made += [partial(results), stops(results), unlearned(results)]
    return [*(page.add(condensed(table, results)) for table in made if table.rows), *said]


def notes(results: list[Results]) -> list[str]:
    said = []
    for title, arms in by_title(results).items():
        config = arms[0].cell.config
        if (config["env"]["id"], config["warm_start"]["competence"]) == CALIBRATED:
            said.append(
                f"{title} has the warm start of the preset tool_chain_calibrated, which "
                "was calibrated to put GRPO's partial share in the paper's 39-47%. It illustrates "
                "that regime, and is no evidence for the figure. No other preset was calibrated."
            )
    if older := [result for result in results if not _has_stops(result)]:
        said.append(
            f"Runs of {arm_names(older)} are older than the metrics of where partial episodes stop "
            "and of their steps after that. Train them again to get those figures."
        )
    return said


def split(results: list[Results]) -> Table:
    caption = "How the training episodes ended. A partial one reached a milestone and still failed."
    return _by_thirds("split", results, SHARES, caption)


def paper_split() -> Table:
    return Table.of(
        "paper-split",
        ["the paper's arm", "iteration", *(f"{name} (%)" for name in SHARES.values())],
        [(a, 50 * n, *row) for a, rows in PAPER_SPLIT.items() for n, row in enumerate(rows, 1)],
        "Not our measurement: as published by Wang et al. (arXiv 2605.06078), for Qwen2.5-1.5B on "
        "ALFWorld. GRPO's partial share is 39-47%.",
    )


def partial(results: list[Results]) -> Table:
    rows = []
    for result in results:
        row, share = labels(result), result.curves("train/partial")
        row[percent("partial in the first batch")] = stats.mean(share[:, 0])
        row[percent("partial in all training")] = stats.mean(result.averages("train/partial"))
        if _has_stops(result):
            after = np.nansum(share * result.curves("train/partial_tail"), axis=1)
            steps = np.nansum(share * result.curves("train/partial_length"), axis=1)
            spent = stats.ratio(after, np.nansum(share, axis=1)), stats.ratio(after, steps)
            row.update(zip(STEPS_AFTER, spent, strict=True))
        rows.append(row)
    caption = (
        "The share of partial episodes, and the steps that one takes after its last milestone."
    )
    return Table.from_rows("partial", rows, caption)


def stops(results: list[Results]) -> Table:
    shares = [(r, by_count) for r in results if _has_stops(r) and (by_count := _stopped_at(r))]
    spans = stop_columns(max((max(by_count) for _, by_count in shares), default=0))
    rows = []
    for result, by_count in shares:
        row, whole = labels(result), np.sum(list(by_count.values()), axis=0)
        for column, span in spans.items():
            part = np.sum([by_count.get(count, 0 * whole) for count in span], axis=0)
            row[column] = stats.ratio(part, whole) if part.any() else None
        rows.append(row)
    return Table.from_rows("stops", rows, STOPS_CAPTION)


def unlearned(results: list[Results]) -> Table:
    shares = {key: CREDIT[key][0] for key in ("credit/zero_share", "credit/utilisation")}
    caption = (
        "How much of a batch each estimator learns nothing from. A step whose advantage is zero "
        "gives no gradient, and an episode with no step of positive advantage is never imitated."
    )
    return _by_thirds("unlearned", results, shares, caption)


def _by_thirds(name: str, results: list[Results], shares: dict[str, str], caption: str) -> Table:
    """The mean of some metrics over each third of training. `shares` has each one's heading."""
    rows = []
    for result in results:
        for third in filter(len, np.array_split(np.arange(result.cell.iterations), 3)):
            row = labels(result) | {"iterations": f"{third[0] + 1} to {third[-1] + 1}"}
            for key, heading in shares.items():
                row[percent(heading)] = stats.mean(result.curves(key)[:, third].mean(axis=1))
            rows.append(row)
    return Table.from_rows(name, rows, caption)


def _has_stops(result: Results) -> bool:
    return all("train/partial_tail" in row for run in result.metrics for row in run)


def _stopped_at(result: Results) -> dict[int, Floats]:
    """For each number of milestones, each run's total share of episodes that failed there."""
    keys = {key for run in result.metrics for row in run for key in row}
    return {
        int(key.removeprefix(STOPPED_AT)): np.nansum(result.curves(key), axis=1)
        for key in keys
        if key.startswith(STOPPED_AT)
    }


def _partial_curves(page: Page, results: list[Results], with_paper: bool) -> None:
    styles = line_styles(result.cell.arm for result in results)
    caption = "Partial episodes through training: the mean over seeds, with its 95% band."
    caption += " Grey is the paper's 39-47% for GRPO on ALFWorld." * with_paper
    shown = by_title(results)
    for axes, group in panels(page, "partial", caption, shown, "iteration", "partial episodes (%)"):
        if with_paper:
            axes.axhspan(*PAPER_BAND, color="#dddddd", label="the paper's GRPO")
        for result in group:
            band = stats.band(100 * result.curves("train/partial"))
            draw_band(axes, 1 + np.arange(result.cell.iterations), *band, styles[result.cell.arm])
        axes.set_ylim(-2, 102)


def _split_areas(page: Page, results: list[Results]) -> None:
    settings = titles(results)
    shown = {f"{result.cell.arm} on {settings[result.cell.setting]}": result for result in results}
    caption = "How training episodes ended, as a mean over seeds."
    for axes, result in panels(page, "split", caption, shown, "iteration", "episodes (%)", 1.5):
        shares = [100 * result.curves(key).mean(axis=0) for key in SHARES]
        colours = COLOURS[2], COLOURS[4], "#cccccc"
        time = 1 + np.arange(result.cell.iterations)
        axes.stackplot(time, shares, labels=SHARES.values(), colors=colours)
        axes.margins(0)
