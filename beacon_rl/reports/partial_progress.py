"""How many of a log's runs succeeded, reached a milestone and failed, or reached none."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from beacon_rl.errors import InputError
from beacon_rl.progress import Episode, Tracker, track
from beacon_rl.reports import stats
from beacon_rl.reports.page import Cell, Column, Table

OUTCOMES = ("success", "partial", "no milestone")


class _Run(NamedTuple):
    task: str
    success: bool | None
    reached: list[bool]  # a milestone, under each floor


def logged_split(episodes: Iterable[Episode], score_floor: float | None = None) -> list[Table]:
    """Split runs by what the `Tracker` finds in them.

    Args:
        episodes: The runs, as `read_episodes` gives them.
        score_floor: The score that doing nothing gets. By default it is each run's first score.

    Returns:
        The table `logs`, of the runs whose outcome is known, and `logs-unknown-outcome`, of the
        rest. One with no runs is left out. Where runs have scores, the first row is for
        `score_floor`, and the others show how much that choice matters.
    """
    floors = list(dict.fromkeys([score_floor, None, 0.0]))
    runs, scored = [], False
    for episode in episodes:
        has_scores = any(step.score is not None for step in episode.steps)
        reached = [_reaches(episode, floor) for floor in (floors if has_scores else floors[:1])]
        runs.append(
            _Run(episode.task, episode.success, reached * (1 if has_scores else len(floors)))
        )
        scored |= has_scores
    if not runs:
        raise InputError("the logs hold no runs")
    if score_floor is not None and not scored:
        raise InputError(
            "a score floor would have no effect, since no step in the logs has a score"
        )
    rules = list(map(_rule, floors)) if scored else ["a milestone that the tracker finds"]
    known = [run for run in runs if run.success is not None]
    unknown = [run for run in runs if run.success is None]
    return [_table(rules, part) for part in (known, unknown) if part]


def _reaches(episode: Episode, floor: float | None) -> bool:
    return any(step.milestones for step in track(episode, Tracker(score_floor=floor)))


def _rule(floor: float | None) -> str:
    above = "the run's first" if floor is None else f"{floor:g}"
    return f"a milestone, or a score above {above}"


def _table(rules: list[str], runs: list[_Run]) -> Table:
    known, tasks = runs[0].success is not None, [run.task for run in runs]
    success = np.array([bool(run.success) for run in runs])
    rows: list[list[Cell]] = []
    for index, rule in enumerate(rules):
        reached = np.array([run.reached[index] for run in runs])
        shares = [success] * known + [~success & reached, ~success & ~reached]
        rows.append([rule, len(runs), *(_share(share, tasks) for share in shares)])
    names = OUTCOMES if known else ("a milestone", "no milestone")
    caption = (
        "Partial runs made progress and still failed."
        if known
        else "The logs do not say whether these runs succeeded."
    )
    return Table.of(
        "logs" if known else "logs-unknown-outcome",
        ["progress is", "runs", *(Column(name, 0, percent=True) for name in names)],
        rows,
        f"{caption} Brackets are 95% intervals over tasks.",
    )


def _share(flags: np.typing.NDArray[np.bool_], tasks: list[str]) -> stats.Estimate:
    if flags.all() or not flags.any():  # a bootstrap would claim certainty
        return stats.proportion(len(set(tasks)) * bool(flags[0]), len(set(tasks)))
    return stats.ratio(flags, np.ones(len(flags)), tasks)
