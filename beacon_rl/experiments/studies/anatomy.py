"""How each estimator credits the very same episodes, played by a warm-started policy."""

from dataclasses import dataclass, replace

import numpy as np

from beacon_rl.credit import ESTIMATORS
from beacon_rl.credit.settings import Settings
from beacon_rl.credit.steps import Flags, Floats, Steps, joint_ids
from beacon_rl.experiments.studies.figures import line_style, panels
from beacon_rl.reports import stats
from beacon_rl.reports.page import Page
from beacon_rl.train.credit import as_steps
from beacon_rl.train.run import open_run
from beacon_rl.train.run_folder import RunFolder

MOST_EXCESS = 12


@dataclass(frozen=True)
class Batch:
    steps: Steps
    correct: Flags | None
    advantages: dict[str, Floats]  # each in units of its own root mean square


def sample_batch(run: RunFolder) -> Batch:
    with open_run(run.path, "start") as trainer:
        episodes = trainer.collect(np.random.default_rng(0), fresh=True, correct=True)
        steps = as_steps(episodes, trainer.config.train.group_size)
    raw = {name: estimate(steps, Settings()) for name, estimate in ESTIMATORS.items()}
    paid = replace(steps, reward=steps.reward + Settings.milestone_reward * steps.milestone)
    raw |= {
        f"{name}_milestones": ESTIMATORS[name](paid, Settings())
        for name in ("grpo", "gigpo", "graph")
    }
    scaled = {name: values / (np.sqrt(np.mean(values**2)) or 1) for name, values in raw.items()}
    return Batch(steps, episodes.steps.get("correct"), scaled)


def one_episode(page: Page, env: str, batch: Batch) -> None:
    """Shows the episode with the median number of milestones."""
    steps = batch.steps
    reached = np.bincount(steps.episode, steps.milestone)
    rows = steps.episode == np.argsort(reached, kind="stable")[len(reached) // 2]
    time = 1 + np.arange(rows.sum())
    reach = 0.2 + max(np.abs(values[rows]).max() for values in batch.advantages.values())
    caption = (
        f"One episode of {env}, from the warm start. Vertical lines are milestones, and green bars "
        "are actions that the expert might have taken. Advantages are in units of the batch's root "
        "mean square. PPO is absent because it has no critic yet."
    )
    drawn = panels(
        page, f"episode-{env}", caption, list(batch.advantages), "step", "advantage", 1.2
    )
    colours = (
        "#777777" if batch.correct is None else np.where(batch.correct[rows], "#009E73", "#999")
    )
    for axes, values in zip(drawn, batch.advantages.values(), strict=True):
        axes.bar(time, values[rows], color=colours)
        axes.set_ylim(-reach, reach)
        if not values[rows].any():
            axes.text(
                0.5, 0.7, "all zero", ha="center", transform=axes.transAxes, backgroundcolor="w"
            )
        for moment in time[steps.milestone[rows]]:
            axes.axvline(moment + 0.5, color="black", linewidth=0.6)


def excess_length(page: Page, batches: dict[str, Batch]) -> None:
    caption = (
        "Mean advantage of a completed segment, against the steps that it took beyond the shortest "
        f"of its pool ({MOST_EXCESS} stands for that or more). Bands are 95% intervals over the "
        "segments of one batch."
    )
    drawn = panels(page, "excess-length", caption, list(batches), "excess steps", "advantage")
    for axes, batch in zip(drawn, batches.values(), strict=True):
        steps = batch.steps
        ends = np.flatnonzero(steps.milestone)
        length = np.bincount(steps.segment_end)[ends]
        pool = joint_ids(steps.group, steps.segment)[ends]
        shortest = np.full(len(steps.reward), np.inf)
        np.minimum.at(shortest, pool, length)
        excess = np.minimum(length - shortest[pool], MOST_EXCESS)
        levels = np.unique(excess)
        for index, (name, values) in enumerate(batch.advantages.items()):
            means = np.bincount(steps.segment_end, values)[ends] / length
            points = [stats.mean(means[excess == level]) for level in levels]
            style = line_style(index)
            axes.plot(levels, [point.value for point in points], label=name, **style)
            bounds = [point.low for point in points], [point.high for point in points]
            axes.fill_between(levels, *bounds, color=style["color"], alpha=0.12, linewidth=0)
