"""Starts jobs as Hydra's launcher config says, and sees every one of them to its end."""

import os
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from hydra import compose, initialize_config_module
from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from beacon_rl.compose import config_errors
from beacon_rl.errors import InputError

REQUEUES = 100  # how often a job may reach submitit's time limit and be queued again
_LAUNCHER_KEY = re.compile(r"hydra[./]launcher[.=]|\++hydra\.launcher\.\w+[.]")


class Launchable(Protocol):
    def __call__(self) -> None: ...

    def is_settled(self) -> bool:
        """Whether it has finished or failed."""

    def fail(self, error: Exception) -> None: ...


class Launcher:
    def __init__(self, folder: Path, overrides: Sequence[str]) -> None:
        if other := [text for text in overrides if not _LAUNCHER_KEY.match(text)]:
            raise InputError(
                f"{other[0]} has no effect on a study. Of Hydra's keys it takes hydra/launcher and "
                "that launcher's own hydra.launcher.KEY; out= names its folder"
            )
        self._overrides = list(overrides)
        self._folder = folder.resolve()
        with self._config(self._folder) as config, config_errors():
            self._settings: Any = OmegaConf.to_container(config.hydra.launcher, resolve=True)
            self.is_local = not config.hydra.launcher._target_.endswith("SlurmLauncher")

    def check(self) -> None:
        """Refuse settings that the launcher would, without starting or writing anything."""
        try:
            if "submitit" in self._settings["_target_"]:
                self._executor()
            elif self._settings.get("n_jobs") != 1:
                with TemporaryDirectory() as scratch:
                    self._start([], Path(scratch))
        except (RuntimeError, ValueError) as error:
            raise InputError(f"the launcher refused its settings: {error}") from None

    def run(self, jobs: Sequence[Launchable]) -> None:
        """Return when every job is settled. If this is interrupted, the jobs stop too."""
        if "submitit" in self._settings["_target_"] and jobs:
            self._submit(jobs)
        elif self._settings.get("n_jobs") == 1:  # in this process, which saves composing configs
            for job in jobs:
                job()
        else:
            self._launch(jobs)

    @contextmanager
    def _config(self, folder: Path) -> Iterator[DictConfig]:
        with initialize_config_module("beacon_rl.configs", version_base="1.3"):
            with config_errors():
                config = compose("launch", self._overrides, return_hydra_config=True)
            config.hydra.sweep.dir = str(folder)
            config.hydra.job.name = self._folder.parent.name
            yield config

    def _launch(self, jobs: Sequence[Launchable]) -> None:
        """A worker's death breaks the whole pool, so what is left is halved until the job that
        kills its worker stands alone."""
        if not (jobs := [job for job in jobs if not job.is_settled()]):
            return
        try:
            return self._start(jobs, self._folder)
        except Exception as error:
            if len(jobs) == 1:
                return jobs[0].fail(error)
        left = [job for job in jobs if not job.is_settled()]
        self._launch(left[: len(left) // 2])
        self._launch(left[len(left) // 2 :])

    def _start(self, jobs: Sequence[Launchable], folder: Path) -> None:
        with self._config(folder) as config:
            launcher = Plugins.instance().instantiate_launcher(
                hydra_context=HydraContext(GlobalHydra.instance().config_loader(), Callbacks()),
                task_function=partial(_work, jobs, os.getpid()),
                config=config,
            )
            for end in launcher.launch([[f"job={n}"] for n in range(len(jobs))], initial_job_idx=0):
                _ = end.return_value  # raises what the job raised

    def _submit(self, jobs: Sequence[Launchable]) -> None:
        """Hydra's submitit launcher gives up at the first job that dies, and cannot cancel the
        others, so only its settings are used."""
        from submitit.helpers import FunctionSequence

        # Unlike a plain function, a sequence is queued again at its time limit or on preemption.
        sequences = [FunctionSequence() for _ in jobs]
        for sequence, job in zip(sequences, jobs, strict=True):
            sequence.add(job)
        try:
            submitted = self._executor().submit_array(sequences)
        except (RuntimeError, ValueError) as error:
            raise InputError(f"cannot submit the jobs: {error}") from None
        try:
            for job, handle in zip(jobs, submitted, strict=True):
                if (death := handle.exception()) and not job.is_settled():
                    job.fail(death)
        except BaseException:
            for handle in submitted:
                if not handle.done():
                    handle.cancel(check=False)
            raise

    def _executor(self) -> Any:
        import submitit
        from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf

        settings = {key: value for key, value in self._settings.items() if key != "_target_"}
        cluster = "local" if self.is_local else "slurm"
        folder = settings.pop("submitit_folder")
        requeues = settings.pop("max_num_timeout", None)
        if not any(".max_num_timeout=" in text for text in self._overrides):
            requeues = REQUEUES
        executor = submitit.AutoExecutor(
            folder, cluster, **{f"{cluster}_max_num_timeout": requeues}
        )
        general = BaseQueueConf.__dataclass_fields__
        executor.update_parameters(
            **{key if key in general else f"{cluster}_{key}": v for key, v in settings.items()}
        )
        return executor


def _work(jobs: Sequence[Launchable], study: int, config: DictConfig) -> None:
    if os.getppid() == study:
        _exit_with(study)
    jobs[config.job]()


@cache
def _exit_with(parent: int) -> None:
    """End this worker when its parent ends, even by `kill -9`."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
