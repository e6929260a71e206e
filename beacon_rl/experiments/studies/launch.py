"""Runs what a study still lacks, through one of Hydra's launchers."""

import sys
import traceback
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from hydra import compose, initialize_config_module
from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from beacon_rl.compose import config_errors
from beacon_rl.errors import InputError
from beacon_rl.experiments.studies.plan import MANIFEST, Plan, read_plan
from beacon_rl.train.run import train
from beacon_rl.train.run_folder import is_unused, locked


def run_study(plan: Plan, hydra_overrides: Sequence[str] = ()) -> None:
    """Finished runs are kept, and unfinished ones continue from their checkpoints."""
    if not is_unused(plan.folder) and not (plan.folder / MANIFEST).exists():
        raise InputError(f"{plan.folder} is not empty, and is not a study's; choose another out=")
    with locked(plan.folder):
        jobs = []
        for index, cell in enumerate(plan.cells):
            for seed in plan.seeds:
                _refuse_conflict(plan, index, seed)
                if not plan.is_finished(cell, seed):
                    jobs.append([f"cell={index}", f"seed={seed}"])
        plan.save()
        total = len(plan.cells) * len(plan.seeds)
        print(f"{total - len(jobs)} of {total} runs are finished in {plan.folder}", flush=True)
        if jobs:
            _launch(plan.folder.resolve(), jobs, hydra_overrides)


def _refuse_conflict(plan: Plan, index: int, seed: int) -> None:
    run = plan.run_folder(plan.cells[index], seed)
    if not run.config_file.exists():
        return
    config = plan.run_config(plan.cells[index], seed)
    conflicts = run.conflicts(config)
    if (logged := len(run.read_metrics())) > config.train.iterations:
        conflicts = f"it has already run {logged} iterations"
    if conflicts:
        raise InputError(f"{run.path} has another config ({conflicts}); choose another out=")


def _launch(folder: Path, jobs: list[list[str]], overrides: Sequence[str]) -> None:
    with initialize_config_module("beacon_rl.configs", version_base="1.3"):
        with config_errors():
            config = compose("launch", list(overrides), return_hydra_config=True)
        config.hydra.sweep.dir = str(folder / "launcher")
        context = HydraContext(GlobalHydra.instance().config_loader(), Callbacks())
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=context, task_function=partial(_run_job, folder), config=config
        )
        try:
            launcher.launch(jobs, initial_job_idx=0)
        except Exception as error:  # a worker died; the report lists the runs left unfinished
            print(f"the launcher stopped: {error}", file=sys.stderr)


def _run_job(folder: Path, job: DictConfig) -> None:
    plan = read_plan(folder)
    cell = plan.cells[job.cell]
    error_file = plan.error_file(cell, job.seed)
    error_file.unlink(missing_ok=True)
    try:
        summary = train(plan.run_config(cell, job.seed)).read_summary()
        outcome = f"success {summary['success']:.0%}"
    except Exception as error:  # one run's failure must not cost the others
        outcome = f"FAILED: {type(error).__name__}: {error}"
        error_file.parent.mkdir(parents=True, exist_ok=True)
        error_file.write_text(f"{outcome.splitlines()[0]}\n\n{traceback.format_exc()}", "utf-8")
    print(f"{cell.setting}, {cell.arm}, seed {job.seed}: {outcome}", flush=True)
