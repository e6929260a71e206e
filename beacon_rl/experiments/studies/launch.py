"""Runs what a study still lacks."""

import itertools
import shutil
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import filelock

from beacon_rl.errors import InputError
from beacon_rl.experiments.studies.launchers import Launcher
from beacon_rl.experiments.studies.plan import MANIFEST, Cell, Plan, backend, read_plan
from beacon_rl.experiments.studies.tuning import widen
from beacon_rl.train.config import Config, WandbConfig
from beacon_rl.train.run_folder import LOCK, is_unused, locked


@dataclass(frozen=True)
class Job:
    """One run. It may be started again at any time, and then continues from its checkpoint."""

    plan: Plan
    cell: Cell
    seed: int

    def __call__(self) -> None:
        run = self.plan.run_folder(self.cell, self.seed)
        run.path.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(run.path.with_suffix(".lock")):  # an earlier command's job may live
            with filelock.FileLock(run.path / LOCK):  # and so may `train resume=true`
                if self.is_settled():
                    return
            try:
                backend(self.plan.trainer).train(self.plan.run_config(self.cell, self.seed))
            except Exception as error:  # one run's failure must not cost the others
                self.fail(error)
            else:
                summary = run.read_summary()
                known = summary["success"] is not None
                self._say(
                    f"success {summary['success']:.0%}"
                    if known
                    else f"return {summary['return']:g}"
                )

    def is_settled(self) -> bool:
        failed = self.plan.error_file(self.cell, self.seed).exists()
        return failed or self.plan.is_finished(self.cell, self.seed)

    def fail(self, error: Exception) -> None:
        cause = f"FAILED: {type(error).__name__}: {error}".splitlines()[0]
        error_file = self.plan.error_file(self.cell, self.seed)
        error_file.parent.mkdir(parents=True, exist_ok=True)
        error_file.write_text(f"{cause}\n\n{''.join(traceback.format_exception(error))}", "utf-8")
        self._say(cause)

    def _say(self, outcome: str) -> None:
        print(f"{self.cell.setting}, {self.cell.arm}, seed {self.seed}: {outcome}", flush=True)


def run_study(plan: Plan, hydra_overrides: Sequence[str] = ()) -> Plan:
    """Finished runs are kept, and unfinished ones continue from their checkpoints.

    Returns the plan, with the cells that tuning added to it.
    """
    if not is_unused(plan.folder) and not (plan.folder / MANIFEST).exists():
        raise InputError(f"{plan.folder} is not empty, and is not a study's; choose another out=")
    launcher = Launcher(plan.folder / "launcher", hydra_overrides)
    others = [read_plan(Path(folder).expanduser()) for folder in plan.reuse]
    with locked(plan.folder):
        first, done = plan, 0
        while new := plan.cells[done:]:
            batch = replace(plan, cells=new)
            _refuse_conflicts(batch)
            plan.save()
            _copy_equal_runs(batch, others)
            bare = replace(plan, folder=plan.folder.resolve(), cells=[])
            jobs = [Job(bare, cell, seed) for cell, seed in batch.unfinished()]
            total, kind = len(new) * len(plan.seeds), "runs of the wider grid" if done else "runs"
            print(
                f"{total - len(jobs)} of {total} {kind} are finished in {plan.folder}", flush=True
            )
            for job in jobs:
                plan.error_file(job.cell, job.seed).unlink(missing_ok=True)
            launcher.run(jobs)
            done, plan = len(plan.cells), widen(plan, first)
    return plan


def _refuse_conflicts(plan: Plan) -> None:
    for cell in plan.cells:
        config = plan.run_config(cell, plan.seeds[0])
        for seed in plan.seeds:
            run = plan.run_folder(cell, seed)
            if not run.config_file.exists():
                continue
            conflicts = run.conflicts(replace(config, seed=seed))
            if (logged := len(run.read_metrics())) > config.train.iterations:
                conflicts = f"it has already run {logged} iterations"
            if conflicts:
                raise InputError(
                    f"{run.path} has another config ({conflicts}); choose another out="
                )


def _copy_equal_runs(plan: Plan, others: list[Plan]) -> None:
    sources = [
        (other, cell, _recipe(other.run_folder(cell, finished[0]).read_config()))
        for other in others
        for cell in other.cells
        if (finished := [seed for seed in plan.seeds if other.is_finished(cell, seed)])
    ]
    for cell in plan.cells if sources else ():
        recipe = _recipe(plan.run_config(cell, 0))
        equal = [(other, theirs) for other, theirs, its in sources if its == recipe]
        for (other, theirs), seed in itertools.product(equal, plan.seeds):
            target = plan.run_folder(cell, seed).path
            if other.is_finished(theirs, seed) and not target.exists():
                partial = target.with_suffix(".partial")
                shutil.copytree(other.run_folder(theirs, seed).path, partial, dirs_exist_ok=True)
                partial.rename(target)


def _recipe(config: Config) -> Config:
    """A run's config, less its seed and where it is logged."""
    return replace(config, seed=0, run_dir="", resume=True, wandb=WandbConfig())
