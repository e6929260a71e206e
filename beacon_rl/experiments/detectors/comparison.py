"""The benchmark on simulated runs: tune on some tasks, judge on others, and close the loop."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from random import Random

from beacon_rl.errors import InputError
from beacon_rl.experiments.detectors import simulation, tables
from beacon_rl.experiments.detectors.config import DetectorsConfig
from beacon_rl.experiments.detectors.lineup import Contender, Thresholds
from beacon_rl.experiments.detectors.parts import run_all
from beacon_rl.experiments.detectors.scoring import Flags, ScoredRuns, Stops, score
from beacon_rl.experiments.detectors.simulation import POLICIES, Phase, TrainedPolicy
from beacon_rl.experiments.detectors.tables import Measures, measure, percent
from beacon_rl.experiments.detectors.tuning import budget_for, successes_needed
from beacon_rl.reports import stats
from beacon_rl.reports.page import Cell, Column, Page, Table
from beacon_rl.runtime import Profile, Settings
from beacon_rl.runtime.detectors.ours import Guard

SWEEP = (0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5)  # false-stop budgets
CONTROLLERS = ("controller_unaided", "controller")  # their keys under `detector`

WARNINGS: Measures = {
    percent("stalls warned"): lambda s: s.warned(s.runs.stalled, in_window=True),
    percent("healthy runs warned"): lambda s: s.warned(s.runs.healthy),
}
RECALL, FALSE_STOPS = percent("recall"), percent("false stops")
HALTS: Measures = {
    RECALL: Stops.recall,
    FALSE_STOPS: lambda s: s.stopped(s.runs.healthy),
    Column("median delay", 0): Stops.delay,
    percent("steps saved", 0): lambda s: s.saved(s.runs.stalled),
}
DETAILS: Measures = {
    percent("stopped at all", 0): lambda s: s.recall(window=s.runs.length.max()),
    percent("too early"): Stops.too_early,
    percent("right diagnosis", 0): Stops.diagnosis,
    Column("thresholds"): lambda s: _describe(s.thresholds, s.contender.threshold),
}


def report_simulated(
    page: Page, config: DetectorsConfig, contenders: Sequence[Contender]
) -> list[Table]:
    """Run the benchmark and fill in the page. Returns the tables that sum it up."""
    policies = simulation.load_policies(config)

    def play(phase: Phase, among: Sequence[Contender], enough: dict[str, Thresholds]) -> ScoredRuns:
        parts = simulation.parts_of(config, phase, policies) if among else {}
        window = config.window if phase == "tuning" else None
        jobs = {name: score(runs, among, enough, window) for name, runs in parts.items()}
        return ScoredRuns(run_all(phase, jobs, config.workers), config.window)

    page.heading("Simulated runs")
    false_stops, confidence = config.false_stops or 0.01, config.confidence or 0.8
    tunable = [each for each in contenders if each.tune]
    tuning = play("tuning", tunable, {})
    tasks, rates = list(tuning.task[tuning.healthy]), sorted({false_stops, *SWEEP})
    budgets = {rate: budget for rate in rates if (budget := budget_for(tasks, rate, confidence))}
    if tunable and false_stops not in budgets:
        needed = successes_needed(false_stops, confidence)
        too_few = (
            f"false_stops={false_stops:g} needs {needed} successful tuning runs of enough tasks, "
            f"and there are {len(tasks)} of {len(set(tasks))} tasks; raise false_stops, or give "
            f"more {'tasks' if len(tasks) >= needed else 'tuning_episodes'}"
        )
        if config.false_stops or config.confidence:
            raise InputError(too_few)
        _warn(page, f"Nothing was tuned: {too_few}.")
        tunable = []
    chosen = {
        (each.name, rate): tuning.tune(each, budget, lambda s: s.caught().sum(), tuning.all)
        for each in tunable
        for rate, budget in budgets.items()
    }
    enough = {e.name: _highest(e, [chosen[e.name, rate] for rate in budgets]) for e in tunable}
    runs = play("test", contenders, enough)
    if not runs.stalled.any():
        _warn(
            page,
            "No run stalled, so there is no recall. Play weaker policies, as with "
            "checkpoints.iterations=[0], or lower `window` if the episodes are short.",
        )
    sweep = {
        rate: {each.label: runs.stops(each, chosen[each.name, rate], runs.all) for each in tunable}
        for rate in budgets
    }
    own, tuned = runs.own_stops(contenders), sweep.get(false_stops, {})

    page.paragraph(
        "The agents are scripts and small trained policies. A run is healthy if it succeeds. It is "
        f"stalled if it fails with more than {config.window} calls after its last real progress, "
        f"and recall is the share of stalls that are stopped within those {config.window} calls. "
        "A warning lets the run go on, and is counted apart from a stop. Brackets hold 95% "
        "intervals, over tasks."
    )
    counts = (
        f"{runs.healthy.sum()} healthy and {runs.stalled.sum()} stalled runs, out of "
        f"{len(runs.task)} of up to {config.budget} calls in {', '.join(config.env_names)}."
    )
    caption = f"Each detector at its own threshold. {counts}"
    shown = [tables.add_table(page, "own-thresholds", measure(own, WARNINGS | HALTS), caption)]
    if tuned:
        caption = (
            f"Tuned to stop at most {100 * false_stops:g}% of healthy runs, with {confidence:.0%} "
            f"confidence, on {len(tasks)} successful runs of other tasks. {counts}"
        )
        shown.append(tables.add_table(page, "tuned", measure(tuned, HALTS), caption))
        tables.add_curves(page, "curves", sweep, {c: HALTS[c] for c in (FALSE_STOPS, RECALL)})
    _add_breakdowns(page, config, runs, own | {f"{name}, tuned": tuned[name] for name in tuned})
    ours = next((name for name in CONTROLLERS if name in config.detector), None)
    if ours and config.closed_loop.heed:
        _add_closed_loop(page, config, policies, ours)
    return shown


def _warn(page: Page, text: str) -> None:
    page.paragraph(text, warning=True)
    print(f"warning: {text}", file=sys.stderr)


def _highest(contender: Contender, sweep: list[Thresholds]) -> Thresholds:
    """A score at or above these has stopped its run at every threshold that will be tried."""
    own = [contender.threshold] if contender.threshold < math.inf else []
    return {name: max(own + [chosen[name] for chosen in sweep]) for name in sweep[0]}


def _describe(thresholds: Thresholds, own: float) -> str:
    """The tuned thresholds that differ from the detector's own."""
    return ", ".join(
        f"{name} {'off' if math.isinf(limit) else f'> {round(limit, 3):g}'}".strip()
        for name, limit in thresholds.items()
        if limit != own or math.isinf(own)
    )


def _add_breakdowns(
    page: Page, config: DetectorsConfig, runs: ScoredRuns, everyone: dict[str, Stops]
) -> None:
    def split(groups: dict[str, Flags], of: Callable[..., Cell]) -> Measures:
        return {
            percent(name.replace("_", " ")): partial(of, among=flags)
            for name, flags in groups.items()
            if flags.any()
        }

    stalls = {name: runs.stalled & (runs.agent == name) for name in [*config.stalls, *POLICIES]}
    healthy = {name: runs.healthy & (runs.agent == name) for name in [*config.healthy, *POLICIES]}
    envs = {name: runs.stalled & (runs.env == name) for name in config.env_names}
    page.heading("In detail", 3)
    for name, measures, caption in [
        ("details", DETAILS, "Late and early stops, diagnoses, and the tuned thresholds."),
        ("recall-by-kind", split(stalls, Stops.recall), "Recall by kind of stall."),
        ("recall-by-env", split(envs, Stops.recall), "Recall by environment."),
        ("false-stops-by-agent", split(healthy, Stops.stopped), "False stops by agent."),
    ]:
        if measures:
            tables.add_table(page, name, measure(everyone, measures), caption)


def _add_closed_loop(
    page: Page, config: DetectorsConfig, policies: Sequence[TrainedPolicy], name: str
) -> None:
    ours = config.detector[name]
    settings = replace(Settings.from_dict(ours.get("settings") or {}), max_steps=config.budget)
    flags = ours.get("use_milestones", True)
    profile = Profile.load(ours["profile"]) if ours.get("profile") else None
    new_guard = partial(Guard, settings, flags, profile)
    arms = {"no controller": simulation.unsupervised} | {
        f"heed {heed:g}": simulation.Supervisor(new_guard, heed, Random(config.seed)).halts
        for heed in config.closed_loop.heed
    }
    kinds = dict.fromkeys(config.healthy, "healthy scripts")
    kinds |= dict.fromkeys(config.stalls, "stalling scripts")

    def play(arm: str) -> Iterator[tuple[str, str, bool | None, int, int]]:
        for run in simulation.simulate(config, "closed loop", policies, arms[arm]):
            kind = kinds.get(run.agent, "trained policies")
            yield kind, arm, run.success, run.length, run.milestones

    played = run_all("closed loop", {arm: play(arm) for arm in arms}, config.workers)
    rows: list[list[Cell]] = []
    for key, runs in groupby(sorted(played, key=itemgetter(0)), itemgetter(0, 1)):
        _, _, won, *counts = zip(*runs, strict=True)
        success = stats.proportion(sum(won), len(won))
        rows.append([*key, len(won), success, *map(stats.mean, counts)])
    page.heading("Closed loop", 3)
    page.paragraph(
        "Here the controller's verdicts take effect. Each warning gets a stalled script going "
        "again with the chance `heed`, unless its goal is unreachable, its error persists or its "
        "job hangs. Nobody has measured how often real agents heed one. A script that is not "
        "stalled spends one call on each warning, and a trained policy cannot read. Nobody "
        "answers an ask, so it ends the run."
    )
    columns = [percent("success"), Column("steps", 0), Column("milestones reached", 1)]
    caption = (
        f"The controller is not tuned, and gets {'the' if flags else 'no'} milestone flags. Every "
        "arm plays the same tasks."
    )
    page.table("closed-loop", ["agents", "controller", "runs", *columns], rows, caption)
