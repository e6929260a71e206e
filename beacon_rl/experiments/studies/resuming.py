"""Fits a command to what its study's folder already holds. Nothing here writes a file."""

import re
from dataclasses import replace
from pathlib import Path

from beacon_rl.errors import InputError
from beacon_rl.experiments.studies.plan import (
    MANIFEST,
    Cell,
    Plan,
    check_curves,
    error_file,
    make_cell,
    read_plan,
)
from beacon_rl.experiments.studies.tuning import tuned_to, widen, with_best_points


def stored_plan(folder: Path) -> Plan | None:
    manifest = folder / MANIFEST
    return read_plan(folder) if manifest.is_file() and manifest.stat().st_size else None


def resumed(plan: Plan, stored: Plan | None) -> Plan:
    """`plan`, with what tuning has found so far. It is refused if it contradicts a stored run."""
    if stored and stored.trainer != plan.trainer:
        raise InputError(f"{plan.folder} has trainer={stored.trainer}; choose another out=")
    if plan.tune:
        plan = _with_tried_points(plan, stored)
    if stored:
        plan = _with_earlier_choices(plan, stored)
    if plan.tuning:
        plan = with_best_points(plan, resumed(plan.tuning, stored_plan(plan.tuning.folder)))
    whole = with_stored_runs(plan, stored)
    check_curves(whole.cells, plan.curves)
    if plan.tune and len({frozenset(cell.point) for cell in whole.cells}) > 1:
        raise InputError(f"{plan.folder} holds a grid of other keys; choose another out=")
    asked = {cell.path: cell for cell in plan.cells}
    for old in stored.cells if stored else ():
        if asked.get(old.path, old).scripted != old.scripted and _has_begun(whole, old):
            raise InputError(f"only one of the stored and the given {old.arm} is a script")
    for cell in (cell for cell in whole.cells if cell.path in asked):
        if plan.tuning_cells(cell) and not cell.tuned and _has_begun(whole, cell):
            raise _tuned_otherwise(plan, cell)
        refuse_conflicts(whole, cell)
    return plan


def with_stored_runs(plan: Plan, stored: Plan | None) -> Plan:
    """What the manifest lists: `plan`, and the earlier arms, settings and seeds that it leaves
    out. A cell with no finished run is forgotten."""
    if stored is None:
        return plan
    cells = {cell.path: cell for cell in plan.cells}
    earlier = [cell for cell in stored.cells if cell.path in cells or _has_results(stored, cell)]
    order = earlier if any(cell.path not in cells for cell in earlier) else plan.cells
    for old in earlier:
        runs = stored.runs_of(old)
        started = {s for s in runs if runs[s].path.exists() or error_file(runs[s]).exists()}
        seeds = sorted(started.union(plan.seeds if old.path in cells else ()))
        cell = cells.get(old.path, old)
        cells[old.path] = replace(cell, seeds=None if seeds == plan.seeds else seeds)
    return replace(plan, cells=list(({cell.path: cell for cell in order} | cells).values()))


def refuse_conflicts(plan: Plan, cell: Cell) -> None:
    """Refuse `cell` if any of its runs was begun with another config."""
    needs_more = not all(plan.is_finished(cell, seed) for seed in plan.seeds_of(cell))
    checked = set()
    for seed, run in plan.runs_of(cell).items():
        if not run.config_file.exists():
            continue
        # Parsing a config is slow, and the files of one cell seldom differ but in their seed.
        text = re.sub(rb"seed(: )?%d\b" % seed, b"", run.config_file.read_bytes())
        conflicts = "" if text in checked else run.conflicts(plan.run_config(cell, seed))
        checked.add(text)
        if (logged := len(run.read_metrics())) > cell.iterations:
            conflicts = f"it has already run {logged} iterations"
        if needs_more and run.summary_file.exists() and cell.has_changed(run.read_summary()):
            conflicts = "its method has changed since the release that trained it"
        if conflicts:
            raise InputError(f"{run.path} has another config ({conflicts}); choose another out=")


def _with_tried_points(search: Plan, stored: Plan | None) -> Plan:
    """`search`, with the points that its arms have tried, and those that they call for next."""
    arms = {(cell.env, cell.arm, *cell.point): cell.overrides for cell in search.cells}
    cells = {cell.path: cell for cell in search.cells}
    for old in stored.cells if stored else ():
        overrides = arms.get((old.env, old.arm, *old.point))
        if stored and overrides and old.path not in cells and _has_results(stored, old):
            cells[old.path] = make_cell(search.trainer, old.env, old.point, old.arm, overrides)
    search = replace(search, cells=list(cells.values()))
    while (wider := widen(search)) != search:
        search = wider
    return search


def _with_earlier_choices(plan: Plan, stored: Plan) -> Plan:
    """An arm that has begun to train at a tuned point stays there, and its tuning is closed."""
    begun = {cell.path: cell for cell in stored.cells if cell.tuned and _has_begun(stored, cell)}
    cells, to_try = [], list(plan.tuning.cells if plan.tuning else ())
    for cell in plan.cells:
        if (old := begun.get(cell.path)) and (points := plan.tuning_cells(cell)):
            if not _tuning_runs(plan, cell) <= _tuning_runs(stored, old):
                raise _tuned_otherwise(plan, cell)
            to_try = [point for point in to_try if point not in points]
            cell = tuned_to(plan, cell, old.tuned)
        cells.append(replace(cell, tuned=old.tuned) if old else cell)
    tuning = replace(plan.tuning, cells=to_try) if plan.tuning and to_try else None
    return replace(plan, cells=cells, tuning=tuning)


def _tuning_runs(plan: Plan, cell: Cell) -> set[tuple[Path, int]]:
    search = plan.tuning or plan
    return {(at.path, seed) for at in plan.tuning_cells(cell) for seed in search.seeds_of(at)}


def _tuned_otherwise(plan: Plan, cell: Cell) -> InputError:
    return InputError(
        f"{cell.arm} on {cell.setting} has trained without this tuning, which could choose other "
        f"values. Choose another out=, and add 'reuse=[{plan.folder}]' to copy the equal runs"
    )


def _has_begun(plan: Plan, cell: Cell) -> bool:
    return any(run.config_file.exists() for run in plan.runs_of(cell).values())


def _has_results(plan: Plan, cell: Cell) -> bool:
    return any(plan.is_finished(cell, seed) for seed in plan.seeds_of(cell))
