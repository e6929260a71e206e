"""Trains a run into its folder, and opens a trained one."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from beacon_envs.files import is_trusted, source_of
from beacon_envs.success import predicate_path
from beacon_rl.errors import InputError
from beacon_rl.train.cautions import recorded_warnings
from beacon_rl.train.config import Config, EnvConfig, new_run_dir
from beacon_rl.train.evaluation import Evaluation, task_source
from beacon_rl.train.loop import RunLoop
from beacon_rl.train.overlap import TaskSource
from beacon_rl.train.run_folder import RunFolder
from beacon_rl.train.trainer import Trainer

__all__ = ["new_run_dir", "open_run", "train", "users_modules"]


def train(config: Config, *, show: bool = False) -> RunFolder:
    """Train to `train.iterations` and evaluate. A run that has done both is left as it is.

    Args:
        config: From `load_config`.
        show: Add a progress bar and a picture.
    """
    config = replace(config, run_dir=new_run_dir(config)) if config.run_dir is None else config
    folder = RunFolder(str(config.run_dir))
    with (
        recorded_warnings() as warned,
        Trainer(folder.continuing(config)) as trainer,
        _PolicyRun(trainer, folder, show) as run,
    ):
        run.finish(warned)
    return folder


class _PolicyRun(RunLoop):
    def __init__(self, trainer: Trainer, folder: RunFolder, show: bool) -> None:
        super().__init__(trainer.config, folder, show)
        self._trainer, self.credit = trainer, trainer.credit

    def task_source(self, env: EnvConfig, evaluation: bool) -> TaskSource:
        if not evaluation:
            return self._trainer.trained.source
        with self._trainer.evaluation_envs(env) as envs:
            return task_source(envs.ask_first, env, evaluation)

    def restore_or_start(self) -> int:
        if self.folder.checkpoint_file().exists() or self.folder.read_metrics():
            self._trainer.load_state_dict(self.folder.load_checkpoint())
        else:
            self._trainer.warm_start()
        return self._trainer.iteration

    def keep_start(self) -> None:
        self.folder.save_checkpoint(self._trainer.state_dict(), "start")
        self.save_checkpoint()

    def step(self) -> dict[str, Any]:
        return self._trainer.step()

    def save_checkpoint(self) -> None:
        self.folder.save_checkpoint(self._trainer.state_dict())

    def evaluate(self, env: EnvConfig, source: TaskSource) -> dict[str, Any]:
        trainer = self._trainer
        with trainer.evaluation_envs(env) as envs:
            evaluation = Evaluation(trainer.policy, envs, self.config.eval.episodes)
            outcomes = evaluation.outcomes()
        return outcomes | {"overlap": trainer.trained.overlap(evaluation.starts, source)}

    def conclude(self) -> dict[str, Any]:
        trainer = self._trainer
        return {"env_steps": trainer.env_steps, "warm_start_competence": trainer.competence}

    def own_cautions(self) -> list[str]:
        if self.config.warm_start.competence and self._trainer.competence is None:
            lack = f"{self.config.env.id} has no expert_action(), so there was no warm start"
            if not self.show:  # a study asks for one in every run, and its report says this once
                self._said.add(lack)
            return [*self._trainer.cautions, lack]
        return self._trainer.cautions


def open_run(run_dir: str | Path, checkpoint: str = "latest", device: str = "cpu") -> Trainer:
    """Load a run, for use in a `with` block. Its `policy` and `eval_envs` are ready to play.

    A run folder cannot make this import anything: modules of yours that it names must
    already be imported.
    """
    folder = RunFolder(run_dir)
    config = replace(folder.read_config(), device=device)
    refuse_unknown_code(config, folder.path)
    state = folder.load_checkpoint(checkpoint)
    if checkpoint == "latest":
        folder.check_summary(state["iteration"])
    trainer = Trainer(config)
    try:
        trainer.load_state_dict(state)
    except InputError:
        trainer.close()
        raise
    return trainer


def users_modules(config: Config) -> list[str]:
    """The modules, other than ours, that a run's environment and plug-ins are in. An environment
    may be in a file or at a URL instead."""
    modules = [source_of(config.env.id), *(module for module, _ in _named_code(config))]
    return [m for m in dict.fromkeys(modules) if m and not m.startswith("beacon_rl.train.")]


def _named_code(config: Config) -> list[tuple[str, str]]:
    """The module and attribute of the estimator, the policy, and the two rules."""
    policy, success = str(config.policy.get("_target_")), predicate_path(config.env.success) or ""
    names = config.algo.name, policy, config.segmentation.name, success
    return [name.replace(":", ".").rpartition(".")[::2] for name in names]


def refuse_unknown_code(config: Config, path: Path) -> None:
    """Refuse a config that names code which is not yet imported. Attributes are found with `vars`,
    because resolving a name would import it if it were a submodule."""
    for module, attribute in _named_code(config):
        if module in sys.modules and attribute not in vars(sys.modules[module]):
            raise InputError(f"{path} uses '{module}.{attribute}', which does not exist")
    for module in users_modules(config):
        if not is_trusted(module):
            raise InputError(
                f"{path} uses {module!r}; if you trust it, import it first "
                f"(beacon-rl eval --import {shlex.quote(module)})"
            )
