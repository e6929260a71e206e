"""Finds each arm's best point of a grid, and widens the grid where that point is at its edge.

Every arm starts from the same values and is judged by the same rule. Only training batches are
read, unless the study asks for `curves: eval`, so no evaluation task takes part in the choice.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import yaml

from beacon_rl.errors import InputError
from beacon_rl.experiments.studies.design import as_overrides
from beacon_rl.experiments.studies.plan import Cell, Plan, make_cell
from beacon_rl.experiments.studies.results import Results, grouped, read_results
from beacon_rl.train.config import typed_config

MOST_VALUES = 12  # for one arm, so that tuning always ends
TUNED_TABLES = {"train.lr": "train.tuned_lr", "train.entropy_bonus": "train.tuned_entropy_bonus"}


@dataclass(frozen=True)
class ArmSearch:
    """The points that one arm has tried on one environment, in the order of trying."""

    key: str
    tried: list[Results]
    trained_at: dict[str, Any] | None = None  # the point at which the study then ran the arm

    @property
    def chosen(self) -> Results:
        return next((r for r in self.tried if r.cell.point == self.trained_at), self.best)

    @property
    def values(self) -> list[Any]:
        return sorted({result.cell.point[self.key] for result in self.tried})

    @cached_property
    def best(self) -> Results:
        """The highest mean through training wins; between equals, the most milestones.

        A value next to one that ruined the policy is passed over if another learns, because on
        other seeds it may ruin the policy too.
        """
        trained, place = [r for r in self.tried if r.trained], self.values.index
        collapsed = [place(r.cell.point[self.key]) for r in trained if _collapses(r)]
        safe = [
            r for r in trained if all(abs(place(r.cell.point[self.key]) - c) > 1 for c in collapsed)
        ]
        return max(safe if any(map(learns, safe)) else trained, key=_score)

    @property
    def is_complete(self) -> bool:
        return not any(result.missing for result in self.tried)

    @property
    def verdict(self) -> str:
        if self.chosen is not self.best:  # an earlier release let tuning go on after training
            return f"{' '.join(as_overrides(self.best.cell.point))} did better, but was not used"
        if not self.is_complete:
            return "runs are missing"
        if not any(map(learns, self.tried)):
            return "learns nothing"
        return "inside" if self._beyond_the_edge() is None else "at the edge"

    def next_value(self, first_values: int) -> Any:
        """What to try next, if anything. An arm that has learned nothing gets one more value,
        since all of the first ones may have been too large, or too small."""
        widened = len(self.values) > first_values
        worth_it = self.verdict == "at the edge" or (
            self.verdict == "learns nothing" and not widened
        )
        return self._beyond_the_edge() if worth_it and len(self.values) < MOST_VALUES else None

    def _beyond_the_edge(self) -> Any:
        values, best = self.values, self.best.cell.point[self.key]
        if best not in (values[0], values[-1]) or len(values) < 2:
            return None
        beyond = best * best / (values[1] if best == values[0] else values[-2])
        return round(beyond) if all(type(v) is int for v in values) else float(f"{beyond:.2g}")


def _score(result: Results) -> tuple[bool, float, float]:
    """A point that lacks a run comes last."""
    height = result.averages(f"{result.source}/{result.measure}").mean()
    return not result.missing, height, result.averages("train/milestones").mean()


def _collapses(result: Results) -> bool:
    """Whether success, from a start that had some, was mostly lost for the rest of training."""
    curve = result.learning.mean(axis=0)
    return result.measure == "success" and len(curve) > 1 and curve[1:].mean() < curve[0] / 2


def learns(result: Results) -> bool:
    """Whether the last quarter of training beats the first batch by more than batches vary."""
    curve = result.learning.mean(axis=0)
    curve = curve[~np.isnan(curve)]
    if len(curve) < 2:
        return False
    noise = np.diff(curve).std() / np.sqrt(2)
    return bool(curve[len(curve) * 3 // 4 :].mean() - curve[0] > 2 * noise + 1e-9)


def searches(results: list[Results], key: str) -> list[ArmSearch]:
    arms = grouped(((result.cell.env, result.cell.arm), result) for result in results)
    return [ArmSearch(key, tried) for tried in arms.values() if any(r.trained for r in tried)]


def searches_of(plan: Plan) -> list[ArmSearch]:
    """The searches of a study that is one, or else those that chose its arms' values."""
    search = plan.tuning or plan
    found = searches(read_results(search), search.tune) if search.tune else []
    if plan.tuning is None:
        return found
    used = {(cell.setting, cell.arm): cell.tuned for cell in plan.cells}
    found = [replace(s, trained_at=used.get((s.best.cell.env, s.best.cell.arm))) for s in found]
    return [each for each in found if each.trained_at]


def widen(plan: Plan) -> Plan:
    """Add the cells that the finished runs call for."""
    if plan.tune is None:
        return plan
    added: list[Cell] = []
    for search in searches(read_results(plan), plan.tune):
        value = search.next_value(plan.first_values)
        if not value or value in search.values:
            continue
        edge = [r.cell for r in search.tried if r.cell.point[plan.tune] == search.values[0]]
        try:
            added += [
                make_cell(plan.trainer, c.env, c.point | {plan.tune: value}, c.arm, c.overrides)
                for c in edge
            ]
        except InputError:  # the key's range ends here, and the verdict stays "at the edge"
            continue
    return replace(plan, cells=plan.cells + added)


def with_best_points(plan: Plan, tuning: Plan) -> Plan:
    """`plan`, with each cell at its best point. One whose search lacks a run stays untuned, since
    that run could change the choice."""
    found = searches(read_results(tuning), str(tuning.tune))
    best = {(s.best.cell.env, s.best.cell.arm): s.best.cell.point for s in found if s.is_complete}
    cells = [tuned_to(plan, cell, best.get((cell.setting, cell.arm), {})) for cell in plan.cells]
    return replace(plan, cells=cells, tuning=tuning)


def tuned_to(plan: Plan, cell: Cell, point: dict[str, Any]) -> Cell:
    if cell.tuned or not point:
        return cell
    overrides = cell.overrides + as_overrides(point)
    return replace(make_cell(plan.trainer, cell.env, cell.point, cell.arm, overrides), tuned=point)


def tuned_tables(results: list[Results]) -> str:
    """Each arm's best values, as YAML for its environment's config."""
    lines = []
    for env, own in grouped((result.cell.env, result) for result in results).items():
        for key in own[0].cell.point:
            competence = own[0].cell.config["warm_start"]["competence"]
            start = f", from competence {competence}" if competence else ""
            lines += [f"# {env}{start}", f"{TUNED_TABLES.get(key, key)}:"]
            entries: dict[str, str] = {}  # of the arms that share a name, the first has the entry
            for search in (search for search in searches(own, key) if search.is_complete):
                best = search.best
                config = typed_config(best.cell.config, best.runs[0].schema)
                name = "_".join(filter(None, [config.arm, config.env.horizon]))
                entry = yaml.safe_dump({name: best.cell.point[key]}).strip()
                tried = " ".join(map(str, search.values))
                entries.setdefault(name, f"  {entry}  # of {tried}, on {best.count} seeds")
            lines += entries.values()
    return "\n".join(lines)
