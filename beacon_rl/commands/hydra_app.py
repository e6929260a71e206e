"""Runs a training command as an ordinary Hydra app."""

import argparse
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any, Generic

import hydra.version
import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import _run_hydra, create_config_search_path, get_args_parser
from hydra.conf import HydraConf
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import env_override, setup_globals
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from beacon_rl.commands.sweeps import checked_sweep, job_folder, missing_folders, remove_if_empty
from beacon_rl.compose import config_errors
from beacon_rl.credit.settings import changed
from beacon_rl.errors import InputError
from beacon_rl.train.config import AnyConfig, expand_env_id, new_run_dir, typed_config

_CONFIGS = "pkg://beacon_rl.configs"
_GROUPS = ("env", "algo", "segmentation", "experiment")
_MODES = ("config", "run", "multirun", "cfg", "info", "hydra_help", "shell_completion")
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
    _new_folders: set[Path] = field(default_factory=set, init=False)

    def main(self, argv: list[str]) -> int:
        parser = self._parser()
        given = parser.parse_intermixed_args(argv)
        if given.help:
            parser.print_help()
            parser.exit()
        _settle_flags(given)
        given.overrides = self._overrides(given)
        if (saved := _saved_config(given)) is not None:
            given.config_name = self._store_saved(*saved, given.overrides)
        given.config_name = given.config_name or self.name
        hydra.version.setbase("1.3")
        setup_globals()
        OmegaConf.register_new_resolver("run_folder", self._run_folder, replace=True)
        try:
            with config_errors(self.name), _hydra_as_a_library():
                self._run_hydra(given, parser)
        finally:
            remove_if_empty(self._new_folders)  # Hydra makes them even for a refused run
        return 0

    def _parser(self) -> argparse.ArgumentParser:
        """Hydra's own flags, and `--config`."""
        program = f"beacon-rl {self.name.replace('_', '-')}"
        choices = [f"{group}: {', '.join(_options(group))}" for group in _GROUPS if _options(group)]
        parser = argparse.ArgumentParser(
            program,
            description=self.description,
            epilog=f"{'. '.join(choices)}. Example: {program} {self.example}",
            parents=[get_args_parser()],
            add_help=False,
        )
        parser.add_argument("--config", action="store_true", help="Check the config, and print it")
        for action in parser._actions:  # one of Hydra's is lazy, and argparse cannot print it
            action.help = action.help if isinstance(action.help, str) else "See Hydra's manual"
        return parser

    def _run_hydra(self, given: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
        refusals: list[InputError] = []

        def task(values: DictConfig) -> float | None:
            try:
                return self._run(values, only_print=given.config)
            except InputError as error:
                if HydraConfig.get().mode == RunMode.MULTIRUN:
                    raise  # so that Hydra says which job failed
                refusals.append(error)
                return None

        with ExitStack() as stack:
            if not any(getattr(given, mode) for mode in _MODES if not mode.endswith("run")):
                loader = _loader(given.config_dir)
                whole = loader.load_configuration(
                    given.config_name, given.overrides, RunMode.MULTIRUN, True, False
                )
                mode = RunMode.MULTIRUN if given.multirun else whole.hydra.mode or RunMode.RUN
                _refuse_unused(given.overrides, mode)
                if mode == RunMode.MULTIRUN:
                    stack.enter_context(checked_sweep(loader, whole, self.schema))
                    # Fix the time in the folder's name, so that Hydra uses the one just checked.
                    if "${now:" in str(whole.hydra.sweep):
                        given.overrides.append(f"hydra.sweep.dir='{whole.hydra.sweep.dir}'")
            _run_hydra(given, parser, task, _CONFIGS, given.config_name)
        if refusals:
            raise refusals[0]

    def _overrides(self, given: argparse.Namespace) -> list[str]:
        overrides = self.rewrite(given.overrides)
        if given.config:
            return [*overrides, "hydra.run.dir=."]  # so that no folder is made
        if given.multirun:  # in a sweep, run_dir names the folder that holds the jobs' folders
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
            return "."  # no folder is needed, since `typed_config` will refuse this config
        folder = Path(str(_root_.run_dir or new_run_dir(_root_))).expanduser()
        self._new_folders.update(missing_folders(folder))
        return str(folder)

    def _run(self, values: DictConfig, only_print: bool) -> float | None:
        if only_print:
            print(
                yaml.safe_dump(typed_config(values, self.schema).as_dict(), sort_keys=False), end=""
            )
            return None
        values.run_dir = job_folder(values, HydraConfig.get())
        config = typed_config(values, self.schema)
        for key in changed(config.wandb) if config.wandb.mode == "disabled" else ():
            print(f"warning: wandb.{key} has no effect without wandb.mode", file=sys.stderr)
        return self.job(config)


def _options(group: str) -> list[str]:
    folder = resources.files("beacon_rl.configs") / group
    return sorted(Path(file.name).stem for file in folder.iterdir()) if folder.is_dir() else []


def _settle_flags(given: argparse.Namespace) -> None:
    """Refuse flags that would have no effect. Our configs are always searched, so `--config-path`
    adds a folder, as `--config-dir` does."""
    if sum(bool(getattr(given, mode)) for mode in _MODES) > 1:
        raise InputError(f"give one of --{', --'.join(_MODES).replace('_', '-')}")
    if (given.package or given.resolve) and not given.cfg:
        raise InputError("--package and --resolve need --cfg")
    if given.experimental_rerun:
        raise InputError("to run a config again, write --config-dir RUN_FOLDER")
    if given.config_dir and given.config_path:
        raise InputError("give --config-dir or --config-path, but not both")
    given.config_dir, given.config_path = given.config_dir or given.config_path, None
    if given.config_name and not given.config_dir and Path(given.config_name).is_file():
        given.config_dir, given.config_name = os.path.split(Path(given.config_name).absolute())
    if given.config_dir and not Path(given.config_dir).is_dir():
        raise InputError(f"there is no folder of configs at {given.config_dir}")


def _loader(config_dir: str | None) -> ConfigLoaderImpl:
    search_path = create_config_search_path(_CONFIGS)
    if config_dir:
        folder = f"file://{Path(config_dir).resolve()}"
        search_path.prepend("command-line", folder, anchor=SearchPathQuery("schema"))
    return ConfigLoaderImpl(search_path)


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
def _hydra_as_a_library() -> Iterator[None]:
    """Have Hydra raise its errors and not exit, and undo its change of the logging handlers."""
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    try:
        with env_override({"HYDRA_FULL_ERROR": "1"}):
            yield
    finally:
        root.handlers = handlers
        root.setLevel(level)


def _refuse_unused(overrides: Sequence[str], mode: RunMode) -> None:
    for override in overrides:
        added = re.match(r"\++hydra\.((?:(?:run|sweep|job)\.)?\w+)", override)
        if added and not _is_hydras(added[1]):
            raise InputError(f"unknown config key 'hydra.{added[1]}'; nothing would read it")
        if re.match(rf"[+~]*hydra[./]({_UNUSED_IN[mode]})\b", override):
            where = "without -m" if mode == RunMode.RUN else "with -m; use hydra.sweep.dir"
            raise InputError(f"{override} would have no effect {where}")


def _is_hydras(key: str) -> bool:
    section, _, name = key.rpartition(".")
    return hasattr(getattr(HydraConf(), section) if section else HydraConf(), name)
