"""A study as its YAML file and the command line describe it."""

import itertools
import json
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from importlib import resources
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf

from beacon_rl.compose import config_errors
from beacon_rl.errors import InputError

SET_BY_THE_STUDY = ("seed", "run_dir", "resume")
CURVES = ("auto", "train", "eval")
TARGET = 0.8
SCRIPT = "script"  # in an arm's overrides: play the environment's `script_action()`


@dataclass
class Tuning:
    """A search that runs before a study, and is the same for every arm.

    Attributes:
        grid: The values that every arm starts from, by training key. Those of the first key widen
            until the arm's best lies inside them.
        seeds: How many seeds each point gets.
        first_seed: The first of them. The study itself must use none of them.
    """

    grid: dict[str, list[Any]] = field(default_factory=dict)
    seeds: int = 2
    first_seed: int = 1000


@dataclass
class Study:
    """Every arm runs on every environment, at every point of the grid, with every seed.

    Overrides are those of `beacon-rl train`, separated by spaces. Where two set one key, the later
    of these wins: `common`, the command line, the environment's entry, the arm, the grid.

    Attributes:
        title: The report's title.
        envs: Each is `NAME [overrides]`.
        arms: Overrides by label. The other arms are compared with the first. An arm of `script`
            trains nothing, and plays the environment's `script_action()`.
        grid: Values by training key.
        common: Overrides for every run.
        only: The labels of the arms to run, or none for all of them.
        seeds: How many seeds to run.
        first_seed: The first of them.
        tuning: A search to run first. Each arm then trains at the best point that it found.
        tune: Makes the study itself a search: the values of this key of its grid widen.
        trainer: `small` runs `beacon-rl train`, and `lm` runs `beacon-rl train-lm`.
        reuse: Other studies' folders. A finished run with the same config is copied from them.
        curves: Whether learning curves, and the steps to `target`, come from the `train` batches or
            from the `eval` that runs every `eval.every` iterations. `auto` takes the evaluation for
            an arm that has one in every iteration, or that cuts its training episodes short.
        target: The success rate that steps are counted to.
        compare_with_paper: Show the paper's partial-progress figures. ALFWorld always does.
        quick: Whether to skip `tuning`, and lay `quick_preset` over these keys.
        quick_preset: The keys of a small version of the study.
        out: The study's folder. By default it is `runs/NAME`.
    """

    title: str = "Study"
    envs: list[str] = field(default_factory=list)
    arms: dict[str, str] = field(default_factory=dict)
    grid: dict[str, list[Any]] = field(default_factory=dict)
    common: str = ""
    only: list[str] = field(default_factory=list)
    seeds: int = 5
    first_seed: int = 0
    tuning: Tuning | None = None
    tune: str | None = None
    trainer: str = "small"
    reuse: list[str] = field(default_factory=list)
    curves: str = "auto"
    target: float = TARGET
    compare_with_paper: bool = False
    quick: bool = False
    quick_preset: dict[str, Any] = field(default_factory=lambda: {"seeds": 2})
    out: str | None = None

    def __post_init__(self) -> None:
        if not (self.envs and self.arms) or self.seeds < 1 or self.first_seed < 0:
            raise InputError("a study needs an environment, an arm, seeds >= 1 and first_seed >= 0")
        if unknown := set(self.only) - set(self.arms):
            raise InputError(f"no arm is named {min(unknown)!r}; there are: {', '.join(self.arms)}")
        if self.trainer not in ("small", "lm"):
            raise InputError(f"trainer must be small or lm, not {self.trainer!r}")
        if self.curves not in CURVES:
            raise InputError(f"curves must be one of {', '.join(CURVES)}, not {self.curves!r}")
        check_target(self.target)
        _check_grid(self.grid, self.tune)
        if search := self.tuning:
            if self.tune or not search.grid or search.seeds < 1 or search.first_seed < 0:
                raise InputError("tuning needs a grid, seeds >= 1, first_seed >= 0, and no tune=")
            _check_grid(search.grid, next(iter(search.grid)))
            if shared := set(seeds_of(search)) & set(seeds_of(self)):
                raise InputError(f"seed {min(shared)} would both tune the arms and measure them")


def seeds_of(runs: Study | Tuning) -> list[int]:
    return list(range(runs.first_seed, runs.first_seed + runs.seeds))


def points_of(grid: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def _check_grid(grid: dict[str, list[Any]], widened: str | None) -> None:
    if empty := [key for key, values in grid.items() if not values]:
        raise InputError(f"the grid has no values for {empty[0]}")
    if widened is not None:
        values = grid.get(widened, [])
        if len(values) < 2 or not all(type(v) in (int, float) and v > 0 for v in values):
            raise InputError(f"tuning {widened} needs two or more positive values in the grid")


def check_target(target: float) -> None:
    if not 0 < target <= 1:
        raise InputError(f"the target is a success rate above 0 and at most 1, not {target}")


def shipped_studies() -> dict[str, Path]:
    folder = Path(str(resources.files("beacon_rl.configs") / "study"))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def study_file(name: str) -> Path:
    shipped = shipped_studies()
    if name not in shipped and not Path(name).is_file():
        raise InputError(f"{name!r} is neither a file nor one of: {', '.join(shipped)}")
    return shipped.get(name, Path(name))


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def as_overrides(point: dict[str, Any]) -> list[str]:
    return [f"{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in point.items()]


def read_study(path: Path, overrides: Sequence[str]) -> tuple[Study, list[str]]:
    """The study as `overrides` change it, and those of them that are for its runs."""
    names = {key.name for key in fields(Study)}
    own = [text for text in overrides if key_of(text).partition(".")[0] in names]
    envs = [text.removeprefix("env=") for text in overrides if text.startswith("env=")]
    for_runs = [text for text in overrides if text not in own and not text.startswith("env=")]
    with config_errors():
        written, given = _load(path.read_bytes(), str(path)), [_parse(text) for text in own]
        if envs and any("envs" in change for change in given):
            raise InputError("give env= or envs=, but not both")
        given += [OmegaConf.create({"envs": envs})] if envs else []
        full = OmegaConf.merge(OmegaConf.structured(Study), written, *given)
        # The preset is checked even when it is not used.
        quick = OmegaConf.merge(full, {"tuning": None}, full.quick_preset, *given)
        study = OmegaConf.to_object(quick if full.quick else full)
    assert isinstance(study, Study)
    if not study.quick and any("quick_preset" in change for change in given):
        raise InputError("quick_preset has no effect without quick=true")
    _refuse_unused_overrides(study, for_runs)
    return study, for_runs


def _load(text: str | bytes, source: str) -> DictConfig:
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{source} is not valid YAML in UTF-8: {cause}") from None
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{source} must hold a mapping, with envs and arms")
    _quote_labels(root)
    loaded = OmegaConf.create(yaml.serialize(root))
    assert isinstance(loaded, DictConfig)
    return loaded


def _quote_labels(keys: yaml.MappingNode) -> None:
    """An arm's label is text, though YAML would read `on` as true and `0.50` as a number."""
    for key, node in keys.value:
        labels = []
        if key.value == "quick_preset" and isinstance(node, yaml.MappingNode):
            _quote_labels(node)
        elif key.value == "arms" and isinstance(node, yaml.MappingNode):
            labels = [label for label, _ in node.value]
            labels += [overrides for _, overrides in node.value if overrides.value == ""]
        elif key.value == "only" and isinstance(node, yaml.SequenceNode):
            labels = node.value
        for label in labels:
            if isinstance(label, yaml.ScalarNode) and label.value != "<<":
                label.tag, label.style = "tag:yaml.org,2002:str", '"'


def _parse(override: str) -> DictConfig:
    """The names in `arms` and in a grid may hold dots, as in `grid.train.lr=[0.1,0.2]`."""
    if not (parts := re.fullmatch(r"\+*([^=~]+)=(.*)", override, re.DOTALL)):
        raise InputError(f"a study's key is set as KEY=VALUE, not as {override!r}")
    key, text = parts.groups()
    if key in ("arms", "only"):
        return _load(f"{key}: {text}", override)
    if named := re.fullmatch(r"(arms|grid|tuning\.grid)\.(.+)", key):
        as_typed = named[1] == "arms" and not text.startswith(("'", '"'))
        value = text if as_typed else OmegaConf.from_dotlist([f"value={text}"]).value
        change: dict[str, Any] = {named[2]: value}
        for section in reversed(named[1].split(".")):
            change = {section: change}
        return OmegaConf.create(change)
    return OmegaConf.from_dotlist([f"{key}={text}"])


def _refuse_unused_overrides(study: Study, for_runs: list[str]) -> None:
    """Refuse an override that no run would get, and say so if only some runs will."""
    envs = {env: _keys(env.split()[1:]) for env in study.envs}
    arms = {arm: _keys(study.arms[arm].split()) for arm in study.only or study.arms}
    grid = _keys(list(study.grid))
    shared = _keys([*study.common.split(), *for_runs])
    used = shared.union(grid, *envs.values(), *arms.values())
    used |= _keys(list(study.tuning.grid if study.tuning else ()))
    if taken := used.intersection(SET_BY_THE_STUDY):
        raise InputError(f"a study sets {min(taken)} itself; use seeds=, first_seed= or out=")
    if taken := {key for key in used if re.match(r"env$|hydra\b", key)}:
        raise InputError(
            f"{min(taken)} is not for single runs: list environments in envs, and give the "
            "launcher's keys on the command line"
        )
    for name, keys in (envs | arms).items():
        if both := keys & grid:
            raise InputError(f"{name!r} sets {min(both)}, and so does the grid; remove one of them")
    for key in sorted(_keys(for_runs)):
        if key in grid:
            raise InputError(f"the grid sets {key}; to change it, write grid.{key}=[...]")
        for kind, entries in (("arm", arms), ("environment", envs)):
            setting_it = [name for name, keys in entries.items() if key in keys]
            if len(setting_it) == len(entries):
                raise InputError(f"{key} would have no effect, since every {kind} sets it itself")
            if setting_it:
                print(f"note: {', '.join(setting_it)} will keep their own {key}", file=sys.stderr)


def _keys(overrides: Sequence[str]) -> set[str]:
    return set(map(key_of, overrides))
