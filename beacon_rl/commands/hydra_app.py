"""Runs a training command as an ordinary Hydra app."""

import argparse
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any, Generic

import hydra
import yaml
from hydra.conf import HydraConf
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import env_override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from beacon_rl.commands.overrides import as_yaml
from beacon_rl.compose import config_errors
from beacon_rl.errors import InputError
from beacon_rl.train.config import AnyConfig, expand_env_id, new_run_dir, typed_config
from beacon_rl.train.unread import changed

_GROUPS = ("env", "algo", "segmentation", "experiment")
_UNUSED_IN = {RunMode.RUN: r"sweep|sweeper|launcher", RunMode.MULTIRUN: r"run"}


def objective(summary: dict[str, Any]) -> float:
    """What a sweeper maximises: the final success or, where that cannot be known, the return."""
    return float(summary["return" if summary["success"] is None else "success"])


@dataclass
class HydraApp(Generic[AnyConfig]):
    """A command whose config is a `Config`.

    Attributes:
        name: The primary config in `configs/`, which is also the command's name.
        schema: The config's type. `register_schema` must have been called for it.
        job: Trains one config, whose `run_dir` is set, and returns its `objective`.
        description: For `--help`.
        example: Some overrides, for `--help`.
        rewrite: Expands the command's shorthands into plain overrides.
    """

    name: str
    schema: type[AnyConfig]
    job: Callable[[AnyConfig], float | None]
    description: str
    example: str
    rewrite: Callable[[Sequence[str]], list[str]] = expand_env_id
    _new_folders: list[Path] = field(default_factory=list, init=False)

    def main(self, argv: list[str]) -> int:
        given = self._parser().parse_intermixed_args(argv)
        if given.config_name and not given.config_dir and Path(given.config_name).is_file():
            given.config_dir, given.config_name = os.path.split(Path(given.config_name).absolute())
        name = given.config_name or self.name
        overrides = self._overrides(given)
        if (saved := _saved_config(given)) is not None:
            name = self._store_saved(*saved, overrides)
        OmegaConf.register_new_resolver("run_folder", self._run_folder, replace=True)
        refusals: list[InputError] = []

        def task(values: DictConfig) -> float | None:
            try:
                return self._run(values, only_print=given.config)
            except InputError as error:
                if HydraConfig.get().mode == RunMode.MULTIRUN:  # where Hydra names the job
                    raise
                refusals.append(error)
                return None

        # With HYDRA_FULL_ERROR, Hydra raises its errors instead of printing them and exiting.
        with _as_program([*_flags(given), *overrides]), env_override({"HYDRA_FULL_ERROR": "1"}):
            try:
                with config_errors(self.name):
                    hydra.main("pkg://beacon_rl.configs", name, "1.3")(task)()
            finally:
                for folder in self._new_folders:  # Hydra makes them even for a refused command
                    with suppress(OSError):
                        folder.rmdir()
        if refusals:
            raise refusals[0]
        return 0

    def _parser(self) -> argparse.ArgumentParser:
        program = f"beacon-rl {self.name.replace('_', '-')}"
        choices = [f"{group}: {', '.join(_options(group))}" for group in _GROUPS if _options(group)]
        parser = argparse.ArgumentParser(
            program,
            description=self.description,
            epilog=f"{'. '.join(choices)}. Example: {program} {self.example}",
        )
        add = parser.add_argument
        add("overrides", nargs="*", metavar="KEY=VALUE", help="a Hydra override")
        mode = parser.add_mutually_exclusive_group().add_argument
        mode("--config", action="store_true", help="check the config, print it, and stop")
        mode("-r", "--run", action="store_true", help="make one run, which is the default")
        mode("-m", "--multirun", action="store_true", help="sweep, as in: -m seed=0,1,2")
        mode("-c", "--cfg", choices=("job", "hydra", "all"), help="print what Hydra composed")
        topics = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")
        mode("-i", "--info", nargs="?", const="all", choices=topics, help="print Hydra's state")
        mode("--hydra-help", action="store_true", help="list Hydra's launchers and sweepers")
        add("-p", "--package", help="with --cfg: the part to print")
        add("--resolve", action="store_true", help="with --cfg: resolve interpolations")
        add(
            *("-cd", "--config-dir", "-cp", "--config-path"),
            metavar="DIR",
            help="a folder of your own configs, searched after ours; or a run folder",
        )
        add("-cn", "--config-name", metavar="NAME", help="the primary config, or its file")
        return parser

    def _overrides(self, given: argparse.Namespace) -> list[str]:
        if (given.package or given.resolve) and not given.cfg:
            raise InputError("--package and --resolve need --cfg")
        overrides = self.rewrite(given.overrides)
        if given.config:
            return [*overrides, "hydra.run.dir=."]  # so that no folder is made
        if given.multirun:  # one run_dir for many jobs can only be the folder that holds theirs
            overrides = [
                re.sub(r"^run_dir=(?!null$)([^$,]*)$", r"hydra.sweep.dir=\1", o) for o in overrides
            ]
        if "hydra/sweeper=optuna" in overrides:  # whose default is to minimise
            overrides.insert(0, "hydra.sweeper.direction=maximize")
        return overrides

    def _store_saved(self, file: Path, values: dict[str, Any], overrides: list[str]) -> str:
        """Make a run's config.yaml the primary config. It trains a new run, unless it resumes."""
        for override in overrides:
            if (group := override.partition("=")[0]) in ("env", "algo", "segmentation", "policy"):
                raise InputError(
                    f"{file} is complete, so it has no group {group}= to choose from; set single "
                    f"keys, such as algo.name=grpo or env.id=ID"
                )
        resumes = any(override.lower() == "resume=true" for override in overrides)
        node = typed_config(values, self.schema).as_dict()
        node |= {"run_dir": str(file.parent) if resumes else None, "resume": False}
        ConfigStore.instance().store("saved_run", {"defaults": ["app", "_self_"], **node})
        return "saved_run"

    def _run_folder(self, _root_: Any) -> str:
        if _root_.resume and _root_.run_dir is None:
            return "."  # and `typed_config` refuses it
        folder = Path(str(_root_.run_dir or new_run_dir(_root_))).expanduser()
        self._new_folders += [p.absolute() for p in (folder, *folder.parents) if not p.exists()]
        return str(folder)

    def _run(self, values: DictConfig, only_print: bool) -> float | None:
        if only_print:
            print(as_yaml(typed_config(values, self.schema)), end="")
            return None
        settings = HydraConfig.get()
        _refuse_unused(settings)
        values.run_dir = _job_folder(values, settings)
        config = typed_config(values, self.schema)
        for key in changed(config.wandb) if config.wandb.mode == "disabled" else ():
            print(f"warning: wandb.{key} has no effect without wandb.mode", file=sys.stderr)
        return self.job(config)


def _options(group: str) -> list[str]:
    folder = resources.files("beacon_rl.configs") / group
    return sorted(Path(file.name).stem for file in folder.iterdir()) if folder.is_dir() else []


def _flags(given: argparse.Namespace) -> list[str]:
    flags = []
    for name, value in vars(given).items():
        if value and name not in ("overrides", "config", "config_name"):
            flags.append(f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}"))
    return flags


def _saved_config(given: argparse.Namespace) -> tuple[Path, dict[str, Any]] | None:
    """The primary config, if it is one that a run wrote."""
    if given.config_dir is None:
        return None
    name = (given.config_name or "config").removesuffix(".yaml")
    file = Path(given.config_dir, f"{name}.yaml")
    with config_errors():
        values = yaml.safe_load(file.read_bytes()) if file.is_file() else None
    return (file, values) if isinstance(values, dict) and "format" in values else None


@contextmanager
def _as_program(arguments: list[str]) -> Iterator[None]:
    """Hydra reads `sys.argv`, and replaces the logging handlers."""
    root = logging.getLogger()
    before = sys.argv, root.handlers[:], root.level
    sys.argv = [sys.argv[0], *arguments]
    try:
        yield
    finally:
        sys.argv, root.handlers = before[:2]
        root.setLevel(before[2])


def _refuse_unused(settings: Any) -> None:
    for override in settings.overrides.hydra:
        added = re.match(r"\++hydra\.((?:(?:run|sweep|job)\.)?\w+)", override)
        if added and not _is_hydras(added[1]):
            raise InputError(f"unknown config key 'hydra.{added[1]}'; nothing would read it")
        if re.match(rf"[+~]*hydra[./]({_UNUSED_IN[settings.mode]})\b", override):
            where = "without -m" if settings.mode == RunMode.RUN else "with -m; use hydra.sweep.dir"
            raise InputError(f"{override} would have no effect {where}")
    direction = settings.sweeper.get("direction")
    if settings.mode == RunMode.MULTIRUN and "minimize" in str(direction):
        raise InputError("a job returns its success: set hydra.sweeper.direction=maximize")


def _is_hydras(key: str) -> bool:
    section, _, name = key.rpartition(".")
    return hasattr(getattr(HydraConf(), section) if section else HydraConf(), name)


def _job_folder(values: DictConfig, settings: Any) -> str | None:
    """`run_dir`, or else the folder that Hydra chose."""
    started_in, output = Path(settings.runtime.cwd), Path(settings.runtime.output_dir)
    given = values.get("run_dir")
    if given is None:
        if values.get("resume") and output == started_in:
            return None
        return os.path.relpath(output) if output.is_relative_to(started_in) else str(output)
    folder = started_in / Path(str(given)).expanduser()
    if settings.mode == RunMode.RUN and folder.resolve() != output.resolve():
        raise InputError(f"run_dir is {given}, but hydra.run.dir is {output}; give only one")
    return str(given if Path.cwd() == started_in else folder)
