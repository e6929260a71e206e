"""Puts a study's report together."""

from dataclasses import dataclass
from pathlib import Path

from beacon_rl.errors import InputError
from beacon_rl.experiments.studies import anatomy, figures, tables
from beacon_rl.experiments.studies.plan import Plan
from beacon_rl.experiments.studies.results import Results, read_results
from beacon_rl.experiments.studies.scored_logs import logged_split
from beacon_rl.reports.page import Page, Table

MOST_PANELS = 36


@dataclass(frozen=True)
class Report:
    page: Path
    headlines: list[Table]

    def text(self) -> str:
        return "\n\n".join([*(table.text() for table in self.headlines), f"report: {self.page}"])


def write_report(plan: Plan, logs: Path | None = None, score_floor: float = 0.0) -> Report:
    results = read_results(plan)
    page = Page(plan.title)
    page.paragraph(
        f"Seeds {plan.seeds[0]} to {plan.seeds[-1]}. On one environment and seed, every arm has "
        "the same warm start and the same tasks. study.json holds each arm's config."
    )
    missing = tables.missing_runs(page, results)
    page.heading("Success")
    headlines = [tables.final_success(page, results)]
    if trained := [r for r in results if r.seeds and r.cell.config["train"]["iterations"]]:
        figures.learning_curves(page, trained)
        figures.final_success(page, trained)
        _partial_progress(page, trained)
        _credit(page, plan, trained)
    if logs is not None:
        page.heading("Real runs")
        headlines.append(logged_split(page, logs, score_floor))
    if missing is not None:
        headlines.append(missing)
    return Report(page.write(plan.folder / "report"), headlines)


def _partial_progress(page: Page, results: list[Results]) -> None:
    page.heading("Partial progress")
    if len(results[0].cell.point) == 2:
        figures.partial_map(page, results)
    elif len(results) <= MOST_PANELS:
        figures.outcome_split(page, sorted(results, key=lambda result: result.cell.arm))
    tables.paper_split(page)
    tables.outcome_split(page, results)
    tables.partial_share(page, results)


def _credit(page: Page, plan: Plan, results: list[Results]) -> None:
    page.heading("Credit")
    tables.credit_quality(page, results)
    batches = {}
    for env, result in {result.cell.env: result for result in results}.items():
        try:
            batches[env] = anatomy.sample_batch(plan.run_folder(result.cell, result.seeds[0]))
        except InputError as error:
            page.paragraph(f"No episodes of {env} could be played here: {error}", warning=True)
        else:
            anatomy.one_episode(page, result.cell.setting, batches[env])
    if batches:
        anatomy.excess_length(page, batches)
