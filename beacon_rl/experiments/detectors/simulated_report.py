"""The report on simulated episodes."""

import json
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict

import numpy as np

from beacon_rl.experiments.detectors import closed_loop
from beacon_rl.experiments.detectors.checkpoints import Checkpoint, load_checkpoints
from beacon_rl.experiments.detectors.comparison import Comparison, compare, too_few
from beacon_rl.experiments.detectors.config import Config
from beacon_rl.experiments.detectors.figures import add_legend, draw_line
from beacon_rl.experiments.detectors.lineup import Entry
from beacon_rl.experiments.detectors.scoring import Flags, Judged
from beacon_rl.experiments.detectors.simulation import POLICIES
from beacon_rl.reports import stats
from beacon_rl.reports.page import Cell, Column, Page, Table
from beacon_rl.runtime import Settings
from beacon_rl.runtime.detectors.ours import tuned_settings

CONTROLLERS = ("controller_unaided", "controller")  # their keys under `detector`


def report_simulated(page: Page, config: Config, entries: Sequence[Entry]) -> list[Table]:
    """Run the benchmark and fill in the page. Returns the tables that sum it up."""
    checkpoints = load_checkpoints(config)
    result = compare(config, entries, checkpoints)
    _introduce(page, config, result)

    page.heading("As shipped")
    caption = "Each rule at its own threshold, with no tuning."
    tables = [_summary(page, "own-thresholds", result.own, caption)]
    page.heading("At equal false stops")
    false_stops, confidence = config.bound
    if result.tuned:
        caption = (
            f"Thresholds tuned to stop at most {100 * false_stops:g}% of healthy runs, with "
            f"{confidence:.0%} confidence, on {result.tuning_runs} successful runs of other tasks."
        )
        tables.append(_summary(page, "tuned", result.tuned, caption))
        _curves(page, config, result)
        _thresholds(page, result)
    elif any(entry.tune for entry in entries):
        warning = f"Nothing was tuned: {too_few(config, result.tuning_runs)}."
        page.paragraph(warning, warning=True)
        print(f"warning: {warning}", file=sys.stderr)
    _breakdowns(page, config, result)
    ours = next((name for name in CONTROLLERS if name in config.detector), None)
    if ours and config.closed_loop.heed:
        _closed_loop(page, config, checkpoints, ours)
    for judged in result.tuned:
        if judged.entry.name in CONTROLLERS:
            _tuned_settings(page, config, judged)
    return tables


def _introduce(page: Page, config: Config, result: Comparison) -> None:
    runs = result.runs
    healthy, stalled = runs.healthy.sum(), runs.stalled.sum()
    page.paragraph(
        f"Simulated episodes in {', '.join(config.envs)}, with a budget of {config.budget} calls: "
        f"{healthy} healthy, {stalled} stalled, and {len(runs.length) - healthy - stalled} that "
        "failed without stalling and are not scored. The agents are scripts and small trained "
        "policies: see a run on logs for language models. Brackets hold 95% intervals."
    )
    page.paragraph(
        "The truth is the simulator's. A run is healthy if it ends in success, and stopping one is "
        "a false stop. Real progress is a step that leaves less hidden work than ever before or, "
        "in an environment that does not measure that, one with a milestone or a reward. A "
        f"run is stalled if it fails with more than {config.window} calls after the last such "
        f"step. Recall is the share of stalls stopped within those {config.window} calls. A later "
        "stop is a miss, since any cap ends an endless run at some point, and so is a stop before "
        "that step (too early). Delay and steps saved count from the same step."
    )
    page.paragraph(
        "Every detector sees the same calls, results, error flags, clock, compactions, milestone "
        "flags and refused claims. The flags are read only by the controller with flags, which "
        "also counts the refusals, by the milestone counter and by any of four."
    )


def _percent(name: str, digits: int = 1) -> Column:
    return Column(name, digits, percent=True)


def _summary(page: Page, name: str, judged: Sequence[Judged], caption: str) -> Table:
    columns: list[str | Column] = ["detector", _percent("recall"), _percent("false stops")]
    columns += [_percent("stopped at all", 0)]
    columns += [_percent("too early"), Column("median delay", 0), _percent("steps saved", 0)]
    rows: list[list[Cell]] = [
        [
            j.entry.label,
            j.recall(),
            j.false_stops(),
            j.stopped_at_all(),
            j.too_early(),
            j.delay(),
            j.steps_saved(),
            j.diagnosis(),
        ]
        for j in judged
    ]
    return page.table(name, [*columns, _percent("right diagnosis", 0)], rows, caption)


def _curves(page: Page, config: Config, result: Comparison) -> None:
    if not result.curves:
        return
    windows = np.linspace(0, config.budget, 41).tolist()
    caption = (
        "Left: each detector's thresholds swept. Right: as tuned above, with more time allowed."
    )
    with page.figure("curves", caption, (7.5, 4.2)) as figure:
        swept, waited = figure.subplots(1, 2, sharey=True)
        for place, curve in enumerate(result.curves):
            label, tuned = curve[0].entry.label, result.tuned[place]
            false_stops = [100 * j.false_stops().value for j in curve]
            draw_line(swept, place, label, false_stops, [j.recall() for j in curve])
            draw_line(waited, place, label, windows, [tuned.recall(window=w) for w in windows], "")
        swept.set_xscale("symlog", linthresh=1)
        ticks = [0, 0.5, 1, 2, 5, 10, 20, 50]
        swept.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        swept.set(xlabel="false stops (%)", ylabel="recall (%)", xlim=(0, 55), ylim=(0, 101))
        swept.axvline(100 * config.bound[0], color="grey", linewidth=0.8)
        waited.axvline(config.window, color="grey", linewidth=0.8)
        waited.set(xlabel="calls allowed after the last real progress", xlim=(0, config.budget))
        add_legend(figure, len(result.curves))
    columns: list[str | Column] = [
        "detector",
        "thresholds",
        _percent("false stops"),
        _percent("recall"),
    ]
    rows: list[list[Cell]] = [
        [j.entry.label, _describe(j), j.false_stops(), j.recall()]
        for curve in result.curves
        for j in curve
    ]
    page.data("curves", columns, rows)


def _breakdowns(page: Page, config: Config, result: Comparison) -> None:
    runs, everyone = result.runs, _with_defaults(result)

    def table(
        name: str,
        groups: dict[str, Flags],
        among: Flags,
        cell: Callable[[Judged, Flags], Cell],
        caption: str,
    ) -> None:
        groups = {group: flags for group, flags in groups.items() if (flags & among).any()}
        rows = [[label, *(cell(j, flags) for flags in groups.values())] for label, j in everyone]
        digits = int(among is runs.healthy)
        columns = [_percent(group.replace("_", " "), digits) for group in groups]
        if groups:
            page.table(name, ["detector", *columns], [r for r in rows if any(r[1:])], caption)

    def by_agent(names: list[str]) -> dict[str, Flags]:
        return {name: runs.agent == name for name in [*names, *POLICIES]}

    page.heading("By kind of run")
    stalls, by_env = by_agent(config.stalls), {env: runs.env == env for env in config.envs}
    table("recall-by-kind", stalls, runs.stalled, Judged.recall, "Recall by kind of stall.")
    table("recall-by-env", by_env, runs.stalled, Judged.recall, "Recall by environment.")
    caption = "False stops by kind of healthy agent."
    table(
        "false-stops-by-agent", by_agent(config.healthy), runs.healthy, Judged.false_stops, caption
    )
    caption = "Right diagnoses (amnesia, no gradient or loop) among the stalls that were stopped."
    table("diagnosis-by-kind", stalls, runs.cause != "", Judged.diagnosis, caption)


def _with_defaults(result: Comparison) -> list[tuple[str, Judged]]:
    """The controller as it ships, then the others: tuned or, if none is, as they ship too."""
    shipped = [j for j in result.own if j.entry.name in CONTROLLERS or not result.tuned]
    tuned = [(f"{j.entry.label}, tuned", j) for j in result.tuned]
    return [(j.entry.label, j) for j in shipped] + tuned


def _describe(judged: Judged) -> str:
    return ", ".join(
        f"{name} {'off' if math.isinf(limit) else f'> {limit:.3f}'.rstrip('0').rstrip('.')}".strip()
        for name, limit in judged.thresholds.items()
        if limit != judged.entry.threshold
    )


def _thresholds(page: Page, result: Comparison) -> None:
    rows = [
        [j.entry.label, "" if j.entry.threshold is None else str(j.entry.threshold), _describe(j)]
        for j in result.tuned
    ]
    caption = "Each of several scores is a share of its own limit, which an unlisted one keeps."
    page.table("thresholds", ["detector", "own", "tuned"], rows, caption)


def _settings(config: Config, name: str) -> Settings:
    return Settings.from_dict(config.detector[name].get("settings") or {})


def _closed_loop(page: Page, config: Config, checkpoints: Sequence[Checkpoint], name: str) -> None:
    settings, flags = _settings(config, name), config.detector[name].get("use_milestones", True)
    arms = {"no controller": closed_loop.play_arm(config, checkpoints, None)}
    for heed in config.closed_loop.heed:
        arms[f"heed {heed:g}"] = closed_loop.play_arm(config, checkpoints, settings, heed, flags)

    groups = {
        "healthy scripts": config.healthy,
        "stalling scripts": config.stalls,
        "trained policies": POLICIES,
    }
    rows: list[list[Cell]] = []
    for group, names in groups.items():
        for arm, results in arms.items():
            if runs := [result for result in results if result.agent in names]:
                success = stats.proportion(sum(run.success for run in runs), len(runs))
                means = (
                    stats.mean([getattr(run, key) for run in runs])
                    for key in ("steps", "milestones", "kept")
                )
                rows.append([group, arm, len(runs), success, *means])
    page.heading("Closed loop")
    page.paragraph(closed_loop.ASSUMPTIONS)
    counts = [Column("steps", 0), Column("milestones reached", 1), Column("milestones kept", 1)]
    caption = (
        f"The controller is not tuned, and gets {'the' if flags else 'no'} milestone flags. Every "
        "arm plays the same tasks, which are neither the tuning nor the test tasks."
    )
    page.table(
        "closed-loop", ["agents", "controller", "runs", _percent("success"), *counts], rows, caption
    )


def _tuned_settings(page: Page, config: Config, ours: Judged) -> None:
    tuned = tuned_settings(_settings(config, ours.entry.name), ours.thresholds)
    page.heading(f"Tuned settings of {ours.entry.label}", 3)
    changed = {
        key: value for key, value in asdict(tuned).items() if value != asdict(Settings())[key]
    }
    page.paragraph("For Settings.from_dict:")
    page.code("\n".join(f"{key}: {json.dumps(value)}" for key, value in changed.items()))
