"""Puts the report of some studies or runs together."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial as bind
from pathlib import Path
from typing import Any

import numpy as np

from beacon_rl.errors import InputError
from beacon_rl.experiments.studies import anatomy, controls, figures, partial, tables
from beacon_rl.experiments.studies.design import TARGET, check_target
from beacon_rl.experiments.studies.plan import MANIFEST, read_plan, run_folders
from beacon_rl.experiments.studies.results import (
    FEWEST_POINTS,
    Results,
    arm_names,
    by_setting,
    gather,
    grouped,
    read_results,
    read_runs,
    titles,
)
from beacon_rl.experiments.studies.tuning import ArmSearch, searches_of
from beacon_rl.files import write_atomically
from beacon_rl.reports.page import Page, Table, printable
from beacon_rl.reports.stats import FEWEST_SEEDS, Estimate
from beacon_rl.train.config import typed_config
from beacon_rl.train.overlap import describe_tasks

PAPERS_BENCHMARK = "beacon/ALFWorld"
METHOD = (
    "Brackets are 95% bootstrap intervals over seeds. On one environment and seed, every arm draws "
    "the same tasks, so comparisons are paired by seed."
)
_OF_ALL_ARMS = (
    *(tables.summary, tables.final, tables.gaps, tables.steps, tables.ratios),
    *(tables.settings, tables.credit, tables.missing, controls.controls, controls.discovery),
)
_OF_JUDGED_ARMS = (partial.split, partial.partial, partial.stops, partial.unlearned)


@dataclass(frozen=True)
class Findings:
    """What one report is about."""

    title: str
    results: list[Results]
    with_paper: bool
    searches: list[ArmSearch]

    def table(self, name: str) -> Table:
        results, judged = self.results, [result for result in self.results if result.is_judged]
        makers: dict[str, Callable[[], Table]] = {
            **{make.__name__: bind(make, results) for make in _OF_ALL_ARMS},
            **{r.measure: bind(tables.summary, results, r.measure) for r in results},
            **{make.__name__: bind(make, judged) for make in _OF_JUDGED_ARMS},
            "paper-split": partial.paper_split,
            "tuning": bind(tables.tuning, self.searches),
        }
        found = [makers[name]()] if name in makers else list(tables.breakdowns(results))
        if table := next((table for table in found if table.name == name), None):
            return tables.condensed(table, results)
        names = ", ".join([*makers, *(table.name for table in found)])
        raise InputError(f"no table is named {name!r}; there are: {names}")


def read_findings(
    folders: Sequence[Path],
    arms: Sequence[str] = (),
    curves: str | None = None,
    target: float | None = None,
) -> Findings:
    """Read the folders of studies, sweeps and runs. `curves` and `target` overrule a study's."""
    if target is not None:
        check_target(target)
    plans, runs = [], []
    for folder in folders:
        if (folder / MANIFEST).exists():
            plan = read_plan(folder)
            plans.append(replace(plan, curves=curves or plan.curves, target=target or plan.target))
        elif found := run_folders(folder):
            runs += found
        else:
            raise InputError(f"{folder} is not the folder of a study, a sweep or a run")
    results = [result for plan in plans for result in read_results(plan)]
    results += read_runs(runs, curves or "auto", target or (plans[0].target if plans else TARGET))
    results = gather(results, arms)
    found_by = (search for plan in plans for search in searches_of(plan))
    ids = (result.cell.config["env"]["id"] for result in results)
    return Findings(
        "; ".join(plan.title for plan in plans) or ", ".join(map(str, folders)),
        results,
        any(p.compare_with_paper for p in plans) or any(PAPERS_BENCHMARK in id for id in ids),
        [search for search in found_by if not arms or search.best.cell.arm in arms],
    )


def write_report(findings: Findings, folder: Path, of_logs: Sequence[Table] = ()) -> str:
    """Returns the gist, for the terminal. `of_logs` are tables of real runs, to show as well."""
    results, page = findings.results, Page(findings.title)
    page.paragraph(METHOD)
    rules, warnings = list(_measures(results)), list(cautions(findings))
    for warning in warnings:
        page.paragraph(warning, warning=True)
    last = _show(page, findings, "missing")

    page.heading("Results")
    if trained := [result for result in results if result.trained]:
        figures.learning_curves(page, trained)
        figures.final_scores(page, trained)
    for rule in rules:
        page.paragraph(rule)
    headlines = _outcomes(page, findings)
    envs = {r.cell.env for r in trained if r.averages("train/milestones").any()}
    if with_milestones := [r for r in results if r.is_judged and r.cell.env in envs]:
        page.heading("Partial progress")
        partial.add_analysis(page, with_milestones, findings.with_paper)
    if trained:
        page.heading("Credit")
        _show(page, findings, "credit")
        warnings += anatomy.add_figures(page, trained)
    if of_logs:
        page.heading("Real runs")
        headlines += map(page.add, of_logs)
    for outdated in (folder / "tables").glob("missing.*"):  # earlier releases listed no files
        outdated.unlink()
    written = page.write(folder)
    write_atomically(folder / "curves-by-seed.csv", figures.curve_logs(trained))
    notes = "\n".join([*map(printable, rules + warnings), f"report: {written}"])
    return "\n\n".join([*(table.text() for table in headlines + last), notes])


def _show(page: Page, findings: Findings, *names: str) -> list[Table]:
    """Add those of the named tables that have rows."""
    return [page.add(table) for table in map(findings.table, names) if table.rows]


def cautions(findings: Findings) -> Iterator[str]:
    """What a reader must know before trusting the figures."""
    results = findings.results
    if missing := sum(len(result.missing) for result in results):
        yield (
            f"{missing} runs failed or are unfinished. Rows whose seeds read 'k of n' leave them "
            "out, and may be biased. Repeat the command to run them."
        )
    fewest = min((len(result.seeds) for result in results if result.seeds), default=FEWEST_SEEDS)
    if fewest == 1:
        yield f"One seed is too few for an interval. Use {FEWEST_SEEDS} seeds or more."
    elif fewest < FEWEST_SEEDS:
        yield (
            f"{fewest} seeds are too few for a 95% interval: the brackets are little more than the "
            f"range of the seeds. Use {FEWEST_SEEDS} seeds or more."
        )
    yield from _warnings_of_runs(results)
    trained = [result for result in results if result.trained]
    names = titles(results)
    unequal = grouped(
        (", ".join(f"{arm.cell.arm} {arm.cell.iterations}" for arm in arms), names[setting])
        for setting, arms in by_setting(trained).items()
        if len({arm.cell.iterations for arm in arms}) > 1
    )
    for lengths, settings in unequal.items():
        where = "; ".join(settings)
        yield f"The arms on {where} trained for different numbers of iterations: {lengths}."
    if sparse := [result for result in trained if result.is_sparse]:
        yield (
            f"{arm_names(sparse)} had fewer than {FEWEST_POINTS} evaluations during training, too "
            "few to give steps or a mean through training. Set eval.every lower."
        )
    if early := [r for r in results if r.is_judged and np.isnan(r.steps_to_target()).any()]:
        yield (
            f"Runs of {arm_names(early)} had reached the target by their first evaluation, so "
            "their steps are unknown. Set eval.every lower."
        )
    if cut := [r for r in trained if r.cell.cuts_episodes and r.source == "train"]:
        yield (
            f"The curves and steps of {arm_names(cut)} come from training episodes that were cut "
            "short, and may understate its success. Set eval.every to measure it."
        )
    if older := [r for r in results if any(map(r.cell.has_changed, r.summaries))]:
        yield (
            f"Runs of {arm_names(older)} are from a release in which that method was another. "
            "Train them again before you compare them."
        )
    task_sets = grouped(
        ((result.cell.env, tasks["name"]), tasks["digest"])
        for result in results
        for run in result.summaries
        for tasks in run.get("task_sets", {}).values()
    )
    for (_, name), digests in task_sets.items():
        if len(set(digests)) > 1:
            yield f"These runs had different tasks for {name}, so they cannot be compared."
    unsettled = grouped(
        (s.verdict, s.best.cell) for s in findings.searches if s.verdict != "inside"
    )
    for verdict, cells in unsettled.items():
        which = "; ".join(f"{cell.arm} on {names.get(cell.env, cell.env)}" for cell in cells)
        yield f"The tuning of {which} ended with: {verdict}."
    for setting, arms in by_setting(trained).items():
        for first, second in itertools.combinations(arms, 2):
            if first.metrics == second.metrics:
                yield (
                    f"{first.cell.arm} and {second.cell.arm} gave identical runs on {setting}: "
                    "what differs between them had no effect on training."
                )


def _warnings_of_runs(results: list[Results], kind: str = "Runs") -> Iterator[str]:
    """One warning for each cause, with how many runs of each arm and setting had it."""
    names, warned = titles(results), dict[str, dict[str, list[str]]]()
    for result in results:
        causes = Counter(cause for run in result.summaries for cause in _causes(result, run))
        for cause, count in causes.items():
            arms = warned.setdefault(cause, {}).setdefault(names[result.cell.setting], [])
            arms.append(f"{result.cell.arm} ({count} of {len(result.seeds)})")
    for cause, settings in warned.items():
        where = "; ".join(f"{', '.join(arms)} on {name}" for name, arms in settings.items())
        yield f"{kind} of {where} warned: {cause}."


def _causes(result: Results, summary: dict[str, Any]) -> list[str]:
    """A run's warnings, worded alike for every arm. An early one that held to the end is one."""
    causes: dict[str, str] = {}
    for text in summary.get("warnings", ()):
        method = typed_config(result.cell.config, result.runs[0].schema).arm
        text = re.sub(rf"(?<!\S){re.escape(method)}(?!\S)", "the arm", text.rstrip("."))
        text = text.replace("no gradient from any", "no gradient from nearly any")
        causes.setdefault(re.sub(r"^at iteration \d+: ", "", text), text)
    return list(causes.values())


def _measures(results: list[Results]) -> Iterator[str]:
    """Say how success was decided, for each group of environments that share a rule. A single
    run has no interval over seeds, so it gets the one over its tasks."""
    names = titles(results, grid=False)
    runs = [(result, summary) for result in results for summary in result.summaries]
    rules = grouped(
        ((result.measure, run.get("success_rule", "not recorded")), names[result.cell.env])
        for result, run in runs
    )
    for (measure, rule), envs in rules.items():
        yield f"The measure on {'; '.join(dict.fromkeys(envs))} is {measure}. Success rule: {rule}"
    for name, known in grouped((names[r.cell.env], s) for r, s in runs if "overlap" in s).items():
        most = max(known, key=lambda run: run["overlap"]["trained_on"])
        which = ", in the run that repeats most" * bool(most["overlap"]["trained_on"])
        yield f"The evaluation on {name}{which}: {describe_tasks(most)}."
    for result, run in runs if len(runs) == 1 else ():
        if bounds := run.get("intervals", {}).get(measure := result.measure):
            shown = tables.measured("", measure).show(Estimate(run[measure], *bounds))
            unit = " (%)" * (measure == "success")
            yield f"Final {measure}{unit}, with its 95% interval over {run['tasks']} tasks: {shown}"


def _outcomes(page: Page, findings: Findings) -> list[Table]:
    """Returns the tables for the terminal."""
    results = findings.results
    main = _show(page, findings, "summary")
    _show(page, findings, "gaps")
    main += _show(page, findings, "controls", "discovery")
    for table in tables.breakdowns(results):
        page.add(tables.condensed(table, results))
    _show(page, findings, "settings")
    tuning = _show(page, findings, "tuning")
    shown = [result.cell for result in results]  # a study may be a search itself
    tried = [result for search in findings.searches for result in search.tried]
    for warning in _warnings_of_runs([r for r in tried if r.cell not in shown], "Tuning runs"):
        page.paragraph(warning, warning=True)
    measures = dict.fromkeys(result.measure for result in results)
    for table in map(findings.table, ["final", "steps", "ratios", *measures]):
        if table.rows:
            page.save(table)
    return tuning if tuning and not any(result.cell.tuned for result in results) else main
