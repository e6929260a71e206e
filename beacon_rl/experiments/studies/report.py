"""Puts a study's report together."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from beacon_rl.errors import InputError
from beacon_rl.experiments.studies import anatomy, figures, overviews, tables
from beacon_rl.experiments.studies.plan import Plan
from beacon_rl.experiments.studies.results import Results, by_setting, read_results
from beacon_rl.experiments.studies.titles import titles
from beacon_rl.reports.page import Page, Table
from beacon_rl.reports.stats import FEWEST_SEEDS
from beacon_rl.runtime.reporting.terminal import printable

MOST_PANELS = 36
PAPERS_BENCHMARK = "beacon/ALFWorld"


@dataclass(frozen=True)
class Report:
    page: Path
    headlines: list[Table]
    notes: list[str]

    def text(self) -> str:
        notes = "\n".join([*map(printable, self.notes), f"report: {self.page}"])
        return "\n\n".join([*(table.text() for table in self.headlines), notes])


def write_report(plan: Plan, of_logs: Sequence[Table] = ()) -> Report:
    """Write `report/` in the study's folder. `of_logs` are tables of real runs, to show as well."""
    results = read_results(plan)
    page = Page(plan.title)
    page.paragraph(
        f"Seeds {plan.seeds[0]} to {plan.seeds[-1]}. On one environment and seed, every arm draws "
        "the same tasks. study.json holds each arm's config."
    )
    rules, warnings = list(_measures(results)), list(cautions(results))
    for warning in warnings:
        page.paragraph(warning, warning=True)
    missing = tables.missing_runs(results)
    last = [page.add(missing)] if missing.rows else []

    page.heading("Results")
    for rule in rules:
        page.paragraph(rule)
    headlines = _outcomes(page, plan, results)
    if trained := [result for result in results if result.trained]:
        figures.learning_curves(page, trained)
        figures.final_scores(page, trained)
        figures.curve_logs(page, trained)
        _partial_progress(page, plan, trained)
        warnings += _credit(page, plan, trained)
    if of_logs:
        page.heading("Real runs")
        headlines += map(page.add, of_logs)
    for outdated in (plan.folder / "report/tables").glob("missing.*"):
        outdated.unlink()
    return Report(page.write(plan.folder / "report"), headlines + last, rules + warnings)


def cautions(results: list[Results]) -> Iterator[str]:
    """What a reader must know before trusting the figures."""
    if missing := sum(len(result.missing) for result in results):
        yield (
            f"{missing} runs failed or are unfinished. Rows whose seeds read 'k of n' leave them "
            "out, and may be biased. Repeat the study's command to run them."
        )
    fewest = min((len(result.seeds) for result in results if result.seeds), default=FEWEST_SEEDS)
    if fewest == 1:
        yield f"One seed is too few for an interval. Use {FEWEST_SEEDS} seeds or more."
    elif fewest < FEWEST_SEEDS:
        yield (
            f"{fewest} seeds are too few for a 95% interval: the brackets are little more than the "
            f"range of the seeds. Use {FEWEST_SEEDS} seeds or more."
        )
    said: dict[str, dict[str, None]] = {}
    for result in results:
        for warning in (text for run in result.summaries for text in run.get("warnings", ())):
            said.setdefault(warning, {})[result.cell.arm] = None
    for warning, arms_warned in said.items():
        yield f"Runs of {', '.join(arms_warned)} warned: {warning}."
    if cut := {r.cell.arm for r in results if r.cell.cuts_episodes and r.source == "train"}:
        yield (
            f"The curves and steps of {', '.join(sorted(cut))} come from training episodes that "
            "were cut short, and may understate its success. Set eval.every to measure it."
        )
    for setting, arms in by_setting([result for result in results if result.trained]).items():
        for first, second in itertools.combinations(arms, 2):
            if first.metrics == second.metrics:
                yield (
                    f"{first.cell.arm} and {second.cell.arm} gave identical runs on {setting}: "
                    "what differs between them had no effect on training."
                )


def _measures(results: list[Results]) -> Iterator[str]:
    """Say how success was decided, for each group of environments that share a rule."""
    names = titles(results, grid=False)
    groups: dict[tuple[str, str], dict[str, None]] = {}
    for result in results:
        for summary in result.summaries:
            key = result.measure, summary.get("success_rule", "not recorded")
            groups.setdefault(key, {})[names[result.cell.env]] = None
    for (measure, rule), envs in groups.items():
        yield f"The measure on {'; '.join(envs)} is {measure}. Success rule: {rule}"


def _outcomes(page: Page, plan: Plan, results: list[Results]) -> list[Table]:
    headlines = [page.add(tables.tuning(results, plan.tune))] if plan.tune else []
    overview = page.add(overviews.final(results))
    measures = dict.fromkeys(result.measure for result in results)
    main = [page.add(tables.outcomes(results, measure)) for measure in measures]
    for table in tables.breakdowns(results):
        page.add(table)
    has_splits = any("" not in tables.evaluations(result) for result in results)
    return headlines or main + [overview] * has_splits


def _partial_progress(page: Page, plan: Plan, results: list[Results]) -> None:
    envs = {r.cell.env for r in results if r.averages("train/milestones").any()}
    if not (results := [r for r in results if r.measure == "success" and r.cell.env in envs]):
        return
    ids = (result.cell.config["env"]["id"] for result in results)
    with_paper = plan.compare_with_paper or any(id.startswith(PAPERS_BENCHMARK) for id in ids)
    page.heading("Partial progress")
    if len(results[0].cell.point) == 2:
        figures.partial_map(page, results, with_paper)
    elif len(results) <= MOST_PANELS:
        figures.outcome_split(page, sorted(results, key=lambda result: result.cell.arm))
    page.add(tables.outcome_split(results))
    page.add(tables.partial_share(results))
    if with_paper:
        page.add(tables.paper_split())


def _credit(page: Page, plan: Plan, results: list[Results]) -> list[str]:
    """Returns why any arm is missing from the figures."""
    page.heading("Credit")
    page.add(tables.credit_quality(results))
    if plan.trainer != "small":
        return []
    names, batches, problems = titles(results), {}, []
    first_points = {arms[0].cell.env: arms for arms in reversed(by_setting(results).values())}
    for env in dict.fromkeys(result.cell.env for result in results):
        setting, arms = first_points[env][0].cell.setting, {}
        for result in first_points[env]:
            cell = result.cell
            if cell.config["algo"]["name"] == "ppo":
                continue
            try:
                arms[cell.arm] = anatomy.sample_batch(plan.run_folder(cell, result.seeds[0]))
            except InputError as error:
                cause = str(error).replace("beacon-rl eval", "beacon-rl report")
                problems.append(f"{cell.arm} is missing from the figures of credit: {cause}")
                page.paragraph(problems[-1], warning=True)
        if arms:
            anatomy.one_episode(page, setting, names[setting], arms)
        if any(batch.steps.milestone.any() for batch in arms.values()):
            batches[names[setting]] = arms
    if batches:
        anatomy.excess_length(page, batches)
    return problems
