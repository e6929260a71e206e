"""Runs what a study still lacks."""

import itertools
import shutil
import traceback
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import filelock

from beacon_rl.credit.steps import Ints
from beacon_rl.errors import InputError
from beacon_rl.experiments.studies.launchers import Launcher
from beacon_rl.experiments.studies.plan import (
    MANIFEST,
    TUNING,
    Cell,
    Plan,
    backend,
    error_file,
    read_plan,
)
from beacon_rl.experiments.studies.resuming import (
    refuse_conflicts,
    resumed,
    stored_plan,
    with_stored_runs,
)
from beacon_rl.experiments.studies.tuning import widen, with_best_points
from beacon_rl.train.cautions import subset_cautions
from beacon_rl.train.config import FORMAT, Config, EnvConfig, WandbConfig
from beacon_rl.train.environments import make_env, open_environments
from beacon_rl.train.evaluation import evaluate
from beacon_rl.train.run_folder import LOCK, RunFolder, is_unused, locked
from beacon_rl.train.side_by_side import Array, Environments, View
from beacon_rl.train.trainer import Trainer


@dataclass(frozen=True)
class StudyRun:
    """One run. It may be started again at any time, and then continues from its checkpoint."""

    plan: Plan
    cell: Cell
    seed: int

    @property
    def folder(self) -> RunFolder:
        return self.plan.run_folder(self.cell, self.seed)

    def __call__(self) -> None:
        run = self.folder
        run.path.mkdir(parents=True, exist_ok=True)
        # Wait for any job of an earlier command, and then for any `train resume=true`, on this run.
        with filelock.FileLock(run.path.with_suffix(".lock")):
            with filelock.FileLock(run.path / LOCK):
                if self.is_settled():
                    return
            try:
                make_run = play_script if self.cell.scripted else backend(self.plan.trainer).train
                make_run(self.plan.run_config(self.cell, self.seed))
            except Exception as error:  # one run's failure must not cost the others
                self.fail(error)
            else:
                summary = run.read_summary()
                if self.plan.tune:  # tuning does not use the final evaluation
                    self._say("finished")
                elif summary["success"] is None:
                    self._say(f"return {summary['return']:g}")
                else:
                    self._say(f"success {summary['success']:.0%}")

    def is_settled(self) -> bool:
        return error_file(self.folder).exists() or self.plan.is_finished(self.cell, self.seed)

    def fail(self, error: Exception) -> None:
        cause = f"FAILED: {type(error).__name__}: {error}".splitlines()[0]
        file = error_file(self.folder)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{cause}\n\n{''.join(traceback.format_exception(error))}", "utf-8")
        self._say(cause)

    def _say(self, outcome: str) -> None:
        print(f"{self.cell.setting}, {self.cell.arm}, seed {self.seed}: {outcome}", flush=True)


@dataclass(frozen=True)
class _ScriptActor:
    envs: Environments

    def start(self, episodes: int) -> None:
        pass

    def act(self, rows: Ints, view: View) -> tuple[Array, dict[str, Array]]:
        return self.envs.ask("script_action", rows), {}


def play_script(config: Config) -> None:
    """Evaluate the environment's script, and store that as a run of no iterations."""

    def outcomes(env: EnvConfig) -> dict[str, Any]:
        with closing(open_environments(env, evaluation=True)) as envs:
            if not envs.offers("script_action"):
                raise InputError(f"{env.id} has no script_action()")
            return evaluate(_ScriptActor(envs), envs, config.eval.episodes)

    main = outcomes(config.env)
    splits = {
        name: main if name == config.main_split else outcomes(config.split(name))
        for name in config.eval.splits
    }
    run = RunFolder(str(config.run_dir))
    run.begin(config, 0)
    task_sets = {name: each["task_set"] for name, each in splits.items() if "task_set" in each}
    summary = {"format": FORMAT, **main, "iterations": 0, "env_steps": 0, "splits": splits}
    run.write_json(run.summary_file.name, summary | {"warnings": subset_cautions(task_sets)})


def run_study(plan: Plan, hydra_overrides: Sequence[str] = ()) -> Plan:
    """Finished runs are kept, and unfinished ones continue from their checkpoints. Every check
    comes before the first write. Returns the plan as tuning left it."""
    if not is_unused(plan.folder) and not (plan.folder / MANIFEST).exists():
        raise InputError(f"{plan.folder} is not empty, and is not a study's; choose another out=")
    launcher = Launcher(plan.folder / "launcher", hydra_overrides)
    others = [read_plan(Path(folder).expanduser()) for folder in plan.reuse]
    others = [other for other in others if other.trainer == plan.trainer]
    others += [other.tuning for other in others if other.tuning]
    stored = stored_plan(plan.folder)
    plan = resumed(plan, stored)
    if plan.unfinished():
        launcher.check()
        _check_environments(plan)
        _check_that_some_arm_trains(plan, launcher.is_local)
    with locked(plan.folder):
        if stored_plan(plan.folder) != stored:
            raise InputError(f"another process has just changed {plan.folder}; try again")
        if plan.tuning:
            with_stored_runs(plan, stored).save()
            plan = with_best_points(plan, _run_all(plan.tuning, launcher, others))
        return _run_all(plan, launcher, others)


def _check_environments(plan: Plan) -> None:
    """Make each environment once, so that one which cannot be made does not fail in every run."""
    made = []
    for cell in {cell.path: cell for cell, _ in plan.unfinished()}.values():
        config = plan.run_config(cell, 0)
        uses = [(config.env, False), (config.env, True)]
        for env, evaluation in uses + [(config.split(name), True) for name in config.eval.splits]:
            if (recipe := replace(env, kwargs=env.arguments(evaluation), eval_kwargs={})) in made:
                continue
            made.append(recipe)
            try:
                make_env(env, evaluation).close()
            except Exception as error:  # a user's environment may raise anything
                cause = error if isinstance(error, InputError) else repr(error)
                raise InputError(f"{cell.arm} cannot run on {cell.setting}: {cause}") from None


def _check_that_some_arm_trains(plan: Plan, on_this_machine: bool) -> None:
    """A wrong device, policy or estimator that all arms share would fail in every run."""
    faults = []
    for cell in (cell for cell in plan.cells if plan.trainer == "small" and not cell.scripted):
        config = plan.run_config(cell, 0)
        try:
            with Trainer(config if on_this_machine else replace(config, device="cpu")):
                return
        except InputError as error:
            faults.append(f"{cell.arm} on {cell.setting}: {error}")
        except Exception:  # it may be passing, and a run's error file will have the traceback
            return
    if faults:
        raise InputError(f"no arm can train; {faults[0]}")


def _run_all(plan: Plan, launcher: Launcher, others: list[Plan]) -> Plan:
    plan.folder.mkdir(exist_ok=True)
    stored, done = stored_plan(plan.folder), 0
    while new := plan.cells[done:]:
        batch = replace(plan, cells=new)
        for cell in new if done else ():
            refuse_conflicts(plan, cell)
        with_stored_runs(plan, stored).save()
        _copy_equal_runs(batch, others)
        bare = replace(plan, folder=plan.folder.resolve(), cells=[], tuning=None)
        jobs = [StudyRun(bare, cell, seed) for cell, seed in batch.unfinished()]
        total, kind = len(new) * len(plan.seeds), "runs of the wider grid" if done else "runs"
        print(f"{total - len(jobs)} of {total} {kind} are finished in {plan.folder}", flush=True)
        for job in jobs:
            error_file(job.folder).unlink(missing_ok=True)
            if plan.tuning_cells(job.cell) and not job.cell.tuned:
                job.fail(InputError(f"a run of its tuning failed; see {plan.folder / TUNING}"))
        launcher.run([job for job in jobs if not job.is_settled()])
        done, plan = len(plan.cells), widen(plan)
    return plan


def _copy_equal_runs(plan: Plan, others: list[Plan]) -> None:
    sources = [(p, cell, _recipe(p.run_config(cell, 0))) for p in others for cell in p.cells]
    for cell in plan.cells if sources else ():
        recipe = _recipe(plan.run_config(cell, 0))
        equal = [(p, c) for p, c, its in sources if its == recipe and c.scripted == cell.scripted]
        for (other, theirs), seed in itertools.product(equal, plan.seeds):
            target = plan.run_folder(cell, seed).path
            source = other.run_folder(theirs, seed)
            is_usable = other.is_finished(theirs, seed) and not target.exists()
            if is_usable and not theirs.has_changed(source.read_summary()):
                partial = target.with_suffix(".partial")
                shutil.copytree(source.path, partial, dirs_exist_ok=True)
                partial.rename(target)


def _recipe(config: Config) -> Config:
    """A run's config, without its seed and where it is logged."""
    return replace(config, seed=0, run_dir="", resume=True, wandb=WandbConfig())
