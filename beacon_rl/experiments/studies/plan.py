"""The runs that a study calls for, and where their files are."""

import itertools
import json
import re
import sys
import zlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from beacon_rl.errors import InputError
from beacon_rl.experiments.studies.design import TARGET, as_overrides, read_study, study_file
from beacon_rl.files import write_atomically
from beacon_rl.train.config import Config, load_config, typed_config
from beacon_rl.train.run import train
from beacon_rl.train.run_folder import RunFolder, check_format

FORMAT = 2  # 1 lacks the fields of `Plan` and `Cell` that have defaults
MANIFEST = "study.json"
LONGEST_WANDB_GROUP = 128


class Backend(NamedTuple):
    """What configures, trains and stores one kind of run."""

    load_config: Callable[[Sequence[str]], Config]
    train: Callable[[Any], object]
    folder: type[RunFolder]


def backend(trainer: str) -> Backend:
    if trainer == "small":
        return Backend(load_config, train, RunFolder)
    from beacon_rl.train.lm import config, run

    return Backend(config.load_config, run.train, run.LmRunFolder)


@dataclass(frozen=True)
class Cell:
    """One arm on one environment at one point of the grid."""

    env: str
    point: dict[str, Any]
    arm: str
    config: dict[str, Any]
    overrides: list[str] = field(default_factory=list)  # all but the point's

    @property
    def setting(self) -> str:
        return " ".join([self.env, *(f"{key}={value}" for key, value in self.point.items())])

    @property
    def has_evaluation_curve(self) -> bool:
        return bool(0 < self.config["eval"]["every"] <= self.config["train"]["iterations"])

    @property
    def cuts_episodes(self) -> bool:
        return bool(self.config["train"].get("cut_stalls"))

    @property
    def path(self) -> Path:
        return Path(*(re.sub(r"[^\w.=+-]+|^\.", "_", name) for name in (self.setting, self.arm)))


def make_cell(
    trainer: str, env: str, point: dict[str, Any], arm: str, overrides: list[str]
) -> Cell:
    config = backend(trainer).load_config([*overrides, *as_overrides(point)])
    return Cell(env, point, arm, config.as_dict(), overrides)


@dataclass(frozen=True)
class Plan:
    folder: Path
    title: str
    seeds: list[int]
    cells: list[Cell]
    trainer: str = "small"
    tune: str | None = None
    reuse: list[str] = field(default_factory=list)
    compare_with_paper: bool = False
    curves: str = "auto"
    target: float = TARGET

    def run_folder(self, cell: Cell, seed: int) -> RunFolder:
        return backend(self.trainer).folder(self.folder / "runs" / cell.path / f"seed{seed}")

    def error_file(self, cell: Cell, seed: int) -> Path:
        return self.run_folder(cell, seed).path.with_suffix(".error.txt")

    def run_config(self, cell: Cell, seed: int) -> Config:
        run = self.run_folder(cell, seed)
        config = typed_config(cell.config, run.schema)
        study = config.wandb.group or self.folder.resolve().name
        group = _shortened(f"{study}/{cell.setting}/{cell.arm}", LONGEST_WANDB_GROUP)
        name = f"{config.wandb.name or cell.arm}-seed{seed}"
        wandb = replace(config.wandb, group=group, name=name)
        return replace(config, seed=seed, run_dir=str(run.path), resume=True, wandb=wandb)

    def is_finished(self, cell: Cell, seed: int) -> bool:
        run = self.run_folder(cell, seed)
        iterations = cell.config["train"]["iterations"]
        return run.summary_file.exists() and run.read_summary()["iterations"] == iterations

    def unfinished(self) -> list[tuple[Cell, int]]:
        """Seed by seed, so that a study which is cut short has run its arms equally."""
        runs = itertools.product(self.seeds, self.cells)
        return [(cell, seed) for seed, cell in runs if not self.is_finished(cell, seed)]

    def check_curves(self) -> None:
        for cell in self.cells if self.curves == "eval" else ():
            if cell.config["train"]["iterations"] and not cell.has_evaluation_curve:
                raise InputError(
                    f"{cell.arm} on {cell.setting} has no evaluation curve: that needs eval.every "
                    "from 1 to train.iterations"
                )

    def save(self) -> None:
        manifest = {"format": FORMAT, **asdict(self)}
        del manifest["folder"]
        write_atomically(self.folder / MANIFEST, json.dumps(manifest, indent=1))


def _shortened(text: str, length: int) -> str:
    """Texts that differ still differ."""
    return text if len(text) <= length else f"{text[: length - 9]}-{zlib.crc32(text.encode()):08x}"


def read_plan(folder: Path) -> Plan:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a study's folder: it has no {MANIFEST}")
    try:
        stored = json.loads(path.read_bytes())
        check_format(stored, path, FORMAT)
        del stored["format"]
        return Plan(folder, **stored | {"cells": [Cell(**cell) for cell in stored["cells"]]})
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def make_plan(name: str, overrides: Sequence[str]) -> Plan:
    """Overrides of `Study`'s keys change the study; the others go to its runs."""
    path = study_file(name)
    study, for_runs = read_study(path, overrides)
    folder = Path(study.out or f"runs/{path.stem}{'-quick' * study.quick}").expanduser()
    for_runs += _ways_of_earlier_runs(folder, study.trainer)
    cells = []
    for env, point, arm in itertools.product(study.envs, study.points(), study.only or study.arms):
        choice, *own = f"env={env}".split()
        texts = [choice, *study.common.split(), *for_runs, *own, *study.arms[arm].split()]
        cells.append(make_cell(study.trainer, env, point, arm, texts))
    if len({str(cell.path).lower() for cell in cells}) < len(cells):
        raise InputError("two arms or settings would share a folder; make their names differ")
    plan = Plan(
        folder,
        study.title,
        list(range(study.first_seed, study.first_seed + study.seeds)),
        cells,
        study.trainer,
        study.tune,
        study.reuse,
        study.compare_with_paper,
        study.curves,
        study.target,
    )
    plan.check_curves()
    return plan


def _ways_of_earlier_runs(folder: Path, trainer: str) -> list[str]:
    """Overrides that keep new runs comparable with those that release 0.1.0 left in `folder`."""
    stored = next(folder.glob("runs/*/*/seed*/config.yaml"), None) if trainer == "small" else None
    if stored is None or not RunFolder(stored.parent).read_config().env.legacy:
        return []
    print(
        f"note: release 0.1.0 began {folder}, so its runs train as they did then", file=sys.stderr
    )
    return ["env.legacy=true", "train.scale_rewards=false"]
