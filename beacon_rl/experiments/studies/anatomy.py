"""How each arm, with its own estimator and cuts, credits episodes of its first policy."""

import json
from dataclasses import astuple, dataclass

import numpy as np

from beacon_rl.credit.steps import Flags, Floats, Steps, joint_ids
from beacon_rl.errors import InputError
from beacon_rl.experiments.studies.figures import by_title, draw_band, line_styles, panels
from beacon_rl.experiments.studies.results import Results, grouped
from beacon_rl.reports import stats
from beacon_rl.reports.page import Cell, Page, Table
from beacon_rl.train.run_folder import RunFolder

MOST_EXCESS = 12


@dataclass(frozen=True)
class Batch:
    """Arms with the same environment, warm start and seed play the very same episodes."""

    steps: Steps  # with the environment's own milestones
    cuts: Flags  # the steps that the arm was told are milestones
    correct: Flags | None
    advantages: Floats  # in units of their root mean square
    warm_started: bool

    @property
    def median_episode(self) -> Flags:
        """The steps of the episode with the median number of milestones."""
        order = np.argsort(self.steps.milestone_counts, kind="stable")
        return np.asarray(self.steps.episode == order[len(order) // 2])


def add_figures(page: Page, results: list[Results]) -> list[str]:
    """Draw each environment at its first setting. Returns why any arm is missing."""
    batches, problems = {}, []
    settings = grouped((arms[0].cell.env, (name, arms)) for name, arms in by_title(results).items())
    for (title, arms), *_ in settings.values():
        sampled = {}
        for result in arms:
            cell = result.cell
            if cell.config["algo"]["name"] == "ppo" or "lm" in cell.config:
                continue
            try:
                sampled[cell.arm] = sample_batch(result.runs[0])
            except InputError as error:
                cause = str(error).replace("beacon-rl eval", "beacon-rl report")
                problems.append(f"{cell.arm} is missing from the figures of credit: {cause}")
                page.paragraph(problems[-1], warning=True)
        if sampled:
            one_episode(page, arms[0].cell.setting, title, sampled)
        if any(batch.steps.milestone.any() for batch in sampled.values()):
            batches[title] = sampled
    if batches:
        excess_length(page, batches)
    return problems


def sample_batch(run: RunFolder) -> Batch:
    from beacon_rl.train.run import open_run  # which imports torch, as a table has no need to

    with open_run(run.path, "start") as trainer:
        if learned := run.load_checkpoint().get("arm"):
            trainer.credit.load_state_dict(json.loads(learned))
        episodes, steps, prepared = trainer.batch(np.random.default_rng(0), correct=True)
        advantages = trainer.credit.advantages(prepared)
    scale = np.sqrt(np.mean(advantages**2)) or 1
    warm_started = run.read_summary().get("warm_start_competence") is not None
    correct = episodes.steps.get("correct")
    return Batch(steps, prepared.reached, correct, advantages / scale, warm_started)


def one_episode(page: Page, name: str, title: str, arms: dict[str, Batch]) -> None:
    batches = arms.values()
    start = "after the warm start" if all(b.warm_started for b in batches) else "before training"
    caption = (
        f"One episode of {title} {start}, as each arm that has no critic credits it. Advantages "
        "are in units of the batch's root mean square."
    )
    if any(batch.cuts.any() for batch in batches):
        caption += " Vertical lines are the arm's cuts, by its rule as training left it."
    if any(batch.steps.reached.any() for batch in batches):
        caption += " Triangles are the true milestones."
    if any(batch.correct is not None for batch in batches):
        caption += " Green bars are actions that the expert might have taken."
    limit = 0.3 + max(np.abs(batch.advantages[batch.median_episode]).max() for batch in batches)
    for axes, batch in panels(page, f"episode-{name}", caption, arms, "step", "advantage", 1.2):
        rows = batch.median_episode
        time, values = 1 + np.arange(rows.sum()), batch.advantages[rows]
        correct = np.zeros(len(time)) if batch.correct is None else batch.correct[rows]
        axes.bar(time, values, color=np.where(correct, "#009E73", "#999999"))
        axes.set_ylim(-limit, limit)
        if not values.any():
            axes.text(
                0.5, 0.7, "all zero", ha="center", transform=axes.transAxes, backgroundcolor="w"
            )
        axes.vlines(time[batch.cuts[rows]] + 0.5, -limit, limit, color="black", linewidth=0.6)
        reached = time[batch.steps.reached[rows]]
        axes.plot(reached, np.full(len(reached), -0.92 * limit), "^", ms=3, color="black")


def excess_length(page: Page, settings: dict[str, dict[str, Batch]]) -> None:
    caption = (
        "Mean advantage of a completed segment, against the steps that it took beyond the shortest "
        f"of its pool ({MOST_EXCESS} stands for that or more). Bands are 95% intervals over the "
        "segments of one batch."
    )
    styles = line_styles(arm for arms in settings.values() for arm in arms)
    drawn = panels(page, "excess-length", caption, settings, "excess steps", "advantage")
    rows: list[list[Cell]] = []
    for (axes, arms), title in zip(drawn, settings, strict=True):
        for arm, batch in arms.items():
            points = _by_excess(batch)
            value, low, high = np.reshape(list(map(astuple, points.values())), (-1, 3)).T
            draw_band(axes, list(points), value, low, high, styles[arm])
            rows += [[title, arm, level, mean] for level, mean in points.items()]
    page.save(Table.of("excess-length", ["setting", "arm", "excess steps", "advantage"], rows))


def _by_excess(batch: Batch) -> dict[int, stats.Estimate]:
    steps = batch.steps
    ends = np.flatnonzero(steps.milestone)
    length = np.bincount(steps.segment_end)[ends]
    pool = joint_ids(steps.group, steps.segment)[ends]
    shortest = np.full(len(steps.reward), np.inf)
    np.minimum.at(shortest, pool, length)
    excess = np.minimum(length - shortest[pool], MOST_EXCESS)
    means = np.bincount(steps.segment_end, batch.advantages)[ends] / length
    return {int(level): stats.mean(means[excess == level]) for level in np.unique(excess)}
