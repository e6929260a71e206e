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
from beacon_rl.experiments.studies.design import (
    SCRIPT,
    TARGET,
    Study,
    as_overrides,
    key_of,
    points_of,
    read_study,
    seeds_of,
    study_file,
)
from beacon_rl.files import write_atomically
from beacon_rl.train.config import Config, load_config, typed_config
from beacon_rl.train.run_folder import RunFolder, check_format

FORMAT = 4  # earlier ones lack some of the fields of `Plan` and `Cell` that have defaults
MANIFEST = "study.json"
TUNING = "tuning"  # the folder, inside a study's, of the search that comes before it
LONGEST_WANDB_GROUP = 128


class Backend(NamedTuple):
    """What configures, trains and stores one kind of run."""

    load_config: Callable[[Sequence[str]], Config]
    train: Callable[[Any], object]
    folder: type[RunFolder]


def train(config: Config) -> RunFolder:
    from beacon_rl.train import run  # which imports torch, as a table has no need to

    return run.train(config)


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
    tuned: dict[str, Any] = field(default_factory=dict)  # what the study's tuning chose
    scripted: bool = False
    seeds: list[int] | None = None  # None: the plan's

    @property
    def setting(self) -> str:
        return " ".join([self.env, *(f"{key}={value}" for key, value in self.point.items())])

    @property
    def iterations(self) -> int:
        return int(self.config["train"]["iterations"])

    @property
    def evaluations(self) -> int:
        """How many points the evaluation curve has."""
        every = self.config["eval"]["every"]
        return int(every and self.iterations // every)

    @property
    def cuts_episodes(self) -> bool:
        return bool(self.config["train"].get("cut_stalls"))

    def has_changed(self, summary: dict[str, Any]) -> bool:
        """Whether this arm's method has changed since that run. Before format 3, the controls did
        not cut at a win. Before format 4, `beacon_plus` and `policy.exploration` differed."""
        is_control = self.config["segmentation"]["name"] not in ("structural", "discovered", "none")
        is_new = self.config["algo"]["name"] == "beacon_plus"
        is_new |= bool(self.config["policy"].get("exploration"))
        return bool(summary["format"] < (4 if is_new else 3 if is_control else 0))

    @property
    def path(self) -> Path:
        return Path(*(re.sub(r"[^\w.=+-]+|^\.", "_", name) for name in (self.setting, self.arm)))


def make_cell(
    trainer: str, env: str, point: dict[str, Any], arm: str, overrides: list[str]
) -> Cell:
    texts = [text for text in overrides if text != SCRIPT] + as_overrides(point)
    if scripted := SCRIPT in overrides:
        if trainer != "small":
            raise InputError(f"{arm} is a script, and a study of language models cannot play one")
        texts += ["train.iterations=0", "warm_start.competence=0"]
    config = backend(trainer).load_config(texts)
    return Cell(env, point, arm, config.as_dict(), overrides, scripted=scripted)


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
    tuning: "Plan | None" = None  # the search to run first; its own folder stores it
    first_values: int = 0  # how many values `tune` had before the grid widened

    def seeds_of(self, cell: Cell) -> list[int]:
        return self.seeds if cell.seeds is None else cell.seeds

    def tuning_cells(self, cell: Cell) -> list[Cell]:
        """The points that `tuning` tries for `cell`."""
        tried = self.tuning.cells if self.tuning else []
        return [point for point in tried if (point.env, point.arm) == (cell.setting, cell.arm)]

    def run_folder(self, cell: Cell, seed: int) -> RunFolder:
        return backend(self.trainer).folder(self.folder / "runs" / cell.path / f"seed{seed}")

    def runs_of(self, cell: Cell) -> dict[int, RunFolder]:
        return {seed: self.run_folder(cell, seed) for seed in self.seeds_of(cell)}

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
        return run.summary_file.exists() and run.read_summary()["iterations"] == cell.iterations

    def unfinished(self) -> list[tuple[Cell, int]]:
        """Seed by seed, so that a study which is cut short has run its arms equally."""
        runs = itertools.product(self.seeds, self.cells)
        return [(cell, seed) for seed, cell in runs if not self.is_finished(cell, seed)]

    def save(self) -> None:
        manifest = {"format": FORMAT, **asdict(replace(self, tuning=None))}
        del manifest["folder"], manifest["tuning"]
        write_atomically(self.folder / MANIFEST, json.dumps(manifest, indent=1))


def error_file(run: RunFolder) -> Path:
    """Where a study says why this run failed."""
    return run.path.absolute().with_suffix(".error.txt")


def check_curves(cells: Sequence[Cell], curves: str) -> None:
    for cell in cells if curves == "eval" else ():
        if cell.iterations and not cell.evaluations:
            raise InputError(
                f"{cell.arm} on {cell.setting} has no evaluation curve: that needs eval.every "
                "from 1 to train.iterations"
            )


def _shortened(text: str, length: int) -> str:
    """`text` cut to `length`, ending in a checksum so that different texts stay different."""
    return text if len(text) <= length else f"{text[: length - 9]}-{zlib.crc32(text.encode()):08x}"


def read_plan(folder: Path) -> Plan:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a study's folder: it has no {MANIFEST}")
    try:
        stored = json.loads(path.read_bytes())
        check_format(stored, path, FORMAT)
        if (version := stored.pop("format")) < FORMAT:  # the cells' configs are of that format too
            for cell in stored["cells"]:
                cell["config"].setdefault("format", version)
        cells = [Cell(**cell) for cell in stored["cells"]]
        was_tuned = any(cell.tuned for cell in cells) and (folder / TUNING / MANIFEST).exists()
        tuning = read_plan(folder / TUNING) if was_tuned else None
        return Plan(folder, **stored | {"cells": cells, "tuning": tuning})
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        advice = "empty the file, and repeat the study's command"
        raise InputError(f"{path} is damaged ({error}); {advice}") from None


def is_run(folder: Path) -> bool:
    return all((folder / name).is_file() for name in ("config.yaml", "metrics.jsonl"))


def run_folders(folder: Path) -> list[Path]:
    """`folder` if it is a run's, and else the runs directly inside it, as a sweep leaves them."""
    return [folder] if is_run(folder) else list(filter(is_run, sorted(folder.glob("*/"))))


def make_plan(name: str, overrides: Sequence[str]) -> Plan:
    """Overrides of `Study`'s keys change the study; the others go to its runs."""
    path = study_file(name)
    study, for_runs = read_study(path, overrides)
    folder = Path(study.out or f"runs/{path.stem}{'-quick' * study.quick}").expanduser()
    common = [*_first_release_defaults(folder, study.trainer), *study.common.split(), *for_runs]
    cells, arms = [], study.only or study.arms
    for env, point, arm in itertools.product(study.envs, points_of(study.grid), arms):
        choice, *own = f"env={env}".split()
        texts = [choice, *common, *own, *study.arms[arm].split()]
        cells.append(make_cell(study.trainer, env, point, arm, texts))
    if len({str(cell.path).lower() for cell in cells}) < len(cells):
        raise InputError("two arms or settings would share a folder; make their names differ")
    check_curves(cells, study.curves)
    return Plan(
        folder,
        study.title,
        seeds_of(study),
        cells,
        study.trainer,
        study.tune,
        study.reuse,
        study.compare_with_paper,
        study.curves,
        study.target,
        _tuning_plan(study, cells, folder / TUNING),
        len(study.grid.get(study.tune or "", ())),
    )


def _tuning_plan(study: Study, cells: list[Cell], folder: Path) -> Plan | None:
    """Each cell that trains, at each point of the search. Its evaluation is never read."""
    if (search := study.tuning) is None:
        return None
    tried: list[Cell] = []
    kept: dict[str, str] = {}
    for cell in (cell for cell in cells if cell.iterations):
        texts = [*cell.overrides, *as_overrides(cell.point), "eval.every=0", "eval.episodes=1"]
        if given := set(search.grid) & set(map(key_of, texts)):
            kept[cell.arm] = min(given)
        else:
            points = points_of(search.grid)
            tried += [make_cell(study.trainer, cell.setting, at, cell.arm, texts) for at in points]
    for arm, key in kept.items():
        print(f"note: {arm} is given its {key}, so it is not tuned", file=sys.stderr)
    title, key = f"Tuning for: {study.title}", next(iter(search.grid))
    plan = Plan(folder, title, seeds_of(search), tried, study.trainer, key)
    return replace(plan, first_values=len(search.grid[key])) if tried else None


def _first_release_defaults(folder: Path, trainer: str) -> list[str]:
    """Overrides that keep new runs comparable with those that release 0.1.0 left in `folder`."""
    files = folder.glob("runs/*/*/seed*/versions.json") if trainer == "small" else ()
    old = next((file for file in files if b'"beacon-rl": "0.1.0"' in file.read_bytes()), None)
    env = RunFolder(old.parent).read_config().env if old else None
    if env is None or (env.finite_horizon, env.scale_observations) != (False, False):
        return []
    print(
        f"note: release 0.1.0 began {folder}, so its runs train as they did then", file=sys.stderr
    )
    return ["env.finite_horizon=false", "env.scale_observations=false", "train.scale_rewards=false"]
