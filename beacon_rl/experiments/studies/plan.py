"""A study's config, and the runs that it calls for."""

import itertools
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from importlib import resources
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from beacon_rl.compose import config_errors
from beacon_rl.errors import InputError
from beacon_rl.files import write_atomically
from beacon_rl.train.config import Config, load_config, typed_config
from beacon_rl.train.run_folder import RunFolder, check_format

FORMAT = 1
MANIFEST = "study.json"


@dataclass
class Study:
    """Every arm runs on every environment, at every point of the grid, with every seed.
    Overrides are those of `beacon-rl train`, separated by spaces."""

    title: str = "Study"
    envs: list[str] = field(default_factory=list)  # "NAME [overrides]"
    arms: dict[str, str] = field(default_factory=dict)  # label -> overrides
    grid: dict[str, list[Any]] = field(default_factory=dict)  # training key -> values
    common: str = ""  # overrides for every run
    only: list[str] = field(default_factory=list)  # labels of the arms to run; empty for all
    seeds: int = 5
    first_seed: int = 0
    quick: bool = False
    quick_preset: dict[str, Any] = field(default_factory=lambda: {"seeds": 2})
    out: str | None = None  # None: runs/<the study's name>


@dataclass(frozen=True)
class Cell:
    """One arm on one environment at one point of the grid."""

    env: str
    point: dict[str, Any]
    arm: str
    config: dict[str, Any]

    @property
    def setting(self) -> str:
        return " ".join([self.env, *(f"{key}={value}" for key, value in self.point.items())])

    @property
    def path(self) -> Path:
        return Path(*(re.sub(r"[^\w.=+-]+|^\.", "_", name) for name in (self.setting, self.arm)))


@dataclass(frozen=True)
class Plan:
    folder: Path
    title: str
    seeds: list[int]
    cells: list[Cell]

    def run_folder(self, cell: Cell, seed: int) -> RunFolder:
        return RunFolder(self.folder / "runs" / cell.path / f"seed{seed}")

    def error_file(self, cell: Cell, seed: int) -> Path:
        return self.run_folder(cell, seed).path.with_suffix(".error.txt")

    def run_config(self, cell: Cell, seed: int) -> Config:
        run_dir = str(self.run_folder(cell, seed).path)
        return replace(typed_config(cell.config, Config), seed=seed, run_dir=run_dir, resume=True)

    def is_finished(self, cell: Cell, seed: int) -> bool:
        run = self.run_folder(cell, seed)
        iterations = cell.config["train"]["iterations"]
        return run.summary_file.exists() and run.read_summary()["iterations"] == iterations

    def save(self) -> None:
        cells = [asdict(cell) for cell in self.cells]
        manifest = {"format": FORMAT, "title": self.title, "seeds": self.seeds, "cells": cells}
        write_atomically(self.folder / MANIFEST, json.dumps(manifest, indent=1))


def read_plan(folder: Path) -> Plan:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a study's folder: it has no {MANIFEST}")
    try:
        stored = json.loads(path.read_bytes())
        check_format(stored, path, FORMAT)
        return Plan(folder, stored["title"], stored["seeds"], [Cell(**c) for c in stored["cells"]])
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def shipped_studies() -> dict[str, Path]:
    folder = Path(str(resources.files("beacon_rl.configs") / "study"))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def study_file(name: str) -> Path:
    shipped = shipped_studies()
    if name not in shipped and not Path(name).is_file():
        raise InputError(f"{name!r} is neither a file nor one of: {', '.join(shipped)}")
    return shipped.get(name, Path(name))


def make_plan(name: str, overrides: Sequence[str]) -> Plan:
    """Overrides of `Study`'s keys change the study; the others go to every run."""
    keys = {key.name for key in fields(Study)}
    own = [text for text in overrides if re.split(r"[.=]", text)[0] in keys]
    for_runs = [text for text in overrides if text not in own and not text.startswith("env=")]
    if taken := [text for text in for_runs if re.match(r"(seed|run_dir|resume)=", text)]:
        raise InputError(f"a study sets {taken[0]} itself; use seeds=, first_seed= or out=")
    path = study_file(name)
    with config_errors():
        written, given = OmegaConf.load(path), OmegaConf.from_dotlist(own)
        if not isinstance(written, DictConfig):
            raise InputError(f"{path} must hold a mapping, with envs and arms")
        merged = OmegaConf.merge(OmegaConf.structured(Study), written, given)
        if merged.quick:
            merged = OmegaConf.merge(merged, merged.quick_preset, given)
        study = OmegaConf.to_object(merged)
    assert isinstance(study, Study)
    envs = [
        text.removeprefix("env=") for text in overrides if text.startswith("env=")
    ] or study.envs
    if unknown := set(study.only) - set(study.arms):
        raise InputError(f"no arm is named {min(unknown)!r}; there are: {', '.join(study.arms)}")

    cells = []
    points = [
        dict(zip(study.grid, values, strict=True))
        for values in itertools.product(*study.grid.values())
    ]
    for env, point, arm in itertools.product(envs, points, study.only or study.arms):
        texts = f"env={env} {study.common} {study.arms[arm]}".split()
        texts += [f"{key}={value}" for key, value in point.items()]
        cells.append(Cell(env, point, arm, asdict(load_config(texts + for_runs))))
    if not cells or study.seeds < 1 or study.first_seed < 0:
        raise InputError("a study needs an environment, an arm, seeds >= 1 and first_seed >= 0")
    if len({str(cell.path).lower() for cell in cells}) < len(cells):
        raise InputError("two arms or settings would share a folder; make their names differ")
    folder = Path(study.out or f"runs/{path.stem}{'-quick' * study.quick}").expanduser()
    seeds = list(range(study.first_seed, study.first_seed + study.seeds))
    return Plan(folder, study.title, seeds, cells)
