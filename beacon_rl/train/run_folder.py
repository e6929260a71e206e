"""A run's files. Whenever the process is killed, they describe a state that can be resumed."""

import copy
import io
import json
import pickle
import platform
import shlex
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar

import filelock
import yaml

from beacon_rl.compose import flatten
from beacon_rl.errors import InputError
from beacon_rl.files import write_atomically
from beacon_rl.train.config import FORMAT, AnyConfig, Config, typed_config

LOCK, TASKS, START, WARNINGS = ".lock", "tasks.json", "start.json", "warnings.json"
# What a run writes before its first line of metrics. Without the last, a folder is not a run.
_FIRST_FILES = (
    *("checkpoints", "checkpoint-0", "start", START, TASKS),
    *("metrics.jsonl", "versions.json", "config.yaml"),
)
NOT_RESULTS = (LOCK, ".hydra", "train.log", "train_lm.log")  # Hydra's, if the user asks for them
PACKAGES = ("beacon-rl", "torch", "numpy", "gymnasium", "hydra-core")
# Keys that do not change what is learned, and so may differ on resuming.
FREE_KEYS = (
    *("run_dir", "resume", "device", "wandb.", "tensorboard", "env.workers"),
    *("train.iterations", "train.checkpoint_every", "train.threads", "lm.tokens_per_pass"),
)
_UNREADABLE = (
    *(zipfile.BadZipFile, zlib.error, pickle.UnpicklingError),
    *(RuntimeError, EOFError, OSError, LookupError, ValueError),
)


def check_format(stored: object, path: Path, newest: int = FORMAT) -> None:
    found = stored.get("format") if isinstance(stored, dict) else None
    if not isinstance(found, int):
        raise InputError(f"{path} was not written by beacon-rl: it has no format version")
    if found > newest:
        raise InputError(f"{path} has format {found}, newer than {newest}; upgrade beacon-rl")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make `folder`, and keep other processes out of it."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{folder} is in use by another process") from None
    with held:
        yield


def is_unused(folder: Path) -> bool:
    return all(file.name in NOT_RESULTS or file.suffix == ".partial" for file in folder.glob("*"))


class RunFolder:
    schema: ClassVar[type[Config]] = Config

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.config_file = self.path / "config.yaml"
        self.metrics_file = self.path / "metrics.jsonl"
        self.summary_file = self.path / "summary.json"
        self.curve_file = self.path / "learning_curve.png"

    @contextmanager
    def claim(self, config: Config) -> Iterator[None]:
        """Hold the folder for a new run, or for more of the same one."""
        self._refuse_other_contents(config)  # before the lock leaves a file there
        with locked(self.path):
            self._refuse_other_contents(config)
            yield

    def _refuse_other_contents(self, config: Config) -> None:
        if is_unused(self.path):
            return
        if not config.resume:
            raise InputError(
                f"{self.path} is not empty; choose another run_dir, or add resume=true to continue"
            )
        if conflicts := self.conflicts(config):
            raise InputError(
                f"cannot resume {self.path} with another config: {conflicts}. To use the stored "
                f"one, write --config-dir {shlex.quote(str(self.path))} resume=true"
            )

    def continuing(self, config: AnyConfig) -> AnyConfig:
        """`config` for resuming: keys that we choose, such as `train.lr`, are as stored."""
        if not (config.resume and self.config_file.is_file()):
            return config
        stored, config = self.read_config(), copy.deepcopy(config)
        for section, key in (name.split(".") for name in config.left_open):
            setattr(getattr(config, section), key, getattr(getattr(stored, section), key))
        if "env.as_text" in config.left_open and stored.env.as_text:
            # policy=auto became the text policy, which takes only this one of the given settings.
            given = {key: value for key, value in config.policy.items() if key == "exploration"}
            config.policy = stored.policy | given
        return config

    def conflicts(self, config: Config) -> str:
        """The keys in which `config` differs from the stored one, in words."""
        saved = flatten(self.read_config().as_dict())
        given = flatten(self.continuing(config).as_dict())
        free = [key for key in FREE_KEYS if key != "train.iterations" or not config.train.lr_decay]
        return "; ".join(
            f"{key} was {saved.get(key, 'not set')}, and is now {given.get(key, 'not set')}"
            for key in sorted(saved | given)
            if saved.get(key, ...) != given.get(key, ...) and not key.startswith(tuple(free))
        )

    def begin(
        self, config: Config, iteration: int, task_sets: dict[str, dict[str, Any]] | None = None
    ) -> None:
        """Record the config and the tasks, and drop what was logged after `iteration`.

        The summary of a run that is being extended is kept as `summary-ITERATION.json`.
        """
        if iteration > config.train.iterations:
            raise InputError(f"{self.path} is at iteration {iteration}, past train.iterations")
        self.check_summary(iteration)
        self._refuse_other_tasks(task_sets or {})
        kept = [json.dumps(line) + "\n" for line in self.read_metrics()[:iteration]]
        if len(kept) < iteration:
            raise InputError(
                f"{self.metrics_file} has fewer lines than the checkpoint's iterations"
            )
        if iteration < config.train.iterations and self.summary_file.exists():
            self.summary_file.rename(self.path / f"summary-{iteration}.json")
        values = {"format": FORMAT, **self.continuing(config).as_dict()}
        if kept:  # first, since the stored config's format says how to read them
            write_atomically(self.metrics_file, "".join(kept))
        write_atomically(self.config_file, yaml.safe_dump(values))
        if not kept:  # second, since a folder with no config cannot be resumed
            write_atomically(self.metrics_file, "")
        if task_sets and not (self.path / TASKS).exists():
            self.write_json(TASKS, task_sets)
        if iteration == 0:
            versions = {name: version(name) for name in PACKAGES}
            self.write_json("versions.json", {"python": platform.python_version(), **versions})

    def _refuse_other_tasks(self, task_sets: dict[str, dict[str, Any]]) -> None:
        for use, before in self.read_json(TASKS).items():
            if (now := task_sets.get(use, {})).get("digest") != before["digest"]:
                raise InputError(
                    f"cannot resume {self.path} on other tasks: it began with {before['count']} "
                    f"of {before['name']}, and the {now.get('count', 0)} found now are not those"
                )

    def finished_iteration(self) -> int | None:
        """The iteration that the summary describes, if there is one."""
        return self.read_json(self.summary_file.name).get("iterations")

    def check_summary(self, iteration: int) -> None:
        """Refuse a latest checkpoint that is not the one that the summary describes."""
        if (finished := self.finished_iteration()) not in (None, iteration):
            raise InputError(
                f"{self.path} finished at iteration {finished}, but has no checkpoint from then; "
                "its results are left as they are. Restore the checkpoint, or use another run_dir"
            )

    def discard(self) -> None:
        """Undo `begin` and the first checkpoints, in a run that has logged nothing."""
        for path in (self.path / name for name in _FIRST_FILES):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    def read_config(self) -> Config:
        if not self.config_file.is_file():
            raise InputError(f"{self.path} is not a run folder: it has no config.yaml")
        try:
            values = yaml.safe_load(self.config_file.read_bytes())
        except yaml.YAMLError as error:
            raise InputError(f"{self.config_file} is not valid YAML: {error}") from None
        check_format(values, self.config_file)
        if "lm" in values and self.schema is Config:
            raise InputError(
                f"{self.path} is a language-model run; evaluate it with beacon-rl eval, or open "
                "it with beacon_rl.train.lm.run.open_model"
            )
        return typed_config(values, self.schema)

    def log(self, metrics: dict[str, Any]) -> None:
        with self.metrics_file.open("a") as file:
            file.write(json.dumps(metrics) + "\n")

    def read_metrics(self) -> list[dict[str, Any]]:
        """A last line that a kill cut short is left out."""
        text = self.metrics_file.read_text() if self.metrics_file.exists() else ""
        return [_parse(line, self.metrics_file) for line in text.split("\n")[:-1]]

    def read_summary(self) -> dict[str, Any]:
        return _parse(self.summary_file.read_text(), self.summary_file)

    def read_json(self, name: str) -> dict[str, Any]:
        """Empty if there is no such file."""
        file = self.path / name
        return _parse(file.read_text(), file) if file.exists() else {}

    def write_json(self, name: str, values: dict[str, Any]) -> None:
        write_atomically(self.path / name, json.dumps(values, indent=2) + "\n")

    def rule_file(self, name: str) -> Path:
        """Where a segmentation rule's file goes."""
        taken = (".", "config.", "metrics.", "summary", "versions.", "checkpoint", "learning_")
        if Path(name).name != name or not name or name.startswith((*taken, TASKS, START, WARNINGS)):
            raise InputError(f"a segmentation rule cannot write a file named {name!r}")
        return self.path / name

    def checkpoint_file(self, name: str = "latest") -> Path:
        """`start` is the policy after the warm start."""
        return self.path / "checkpoints" / f"{name}.pt"

    def save_checkpoint(self, state: dict[str, Any], name: str = "latest") -> None:
        import torch  # slow, and reports read the rest of a folder without it

        buffer = io.BytesIO()
        torch.save({"format": FORMAT, **state}, buffer)
        self.checkpoint_file(name).parent.mkdir(exist_ok=True)
        write_atomically(self.checkpoint_file(name), buffer.getvalue())

    def load_checkpoint(self, name: str = "latest") -> dict[str, Any]:
        path = self.checkpoint_file(name)
        if not path.is_file():
            raise InputError(f"{self.path} has no checkpoint: {path.name} is missing")
        state = load_tensors(path)
        check_format(state, path)
        return state


def load_tensors(path: Path) -> dict[str, Any]:
    """What `torch.save` wrote, if that is whole and holds only tensors and plain values."""
    import torch

    if torch.__version__ < "2.10":  # before which a crafted file gets past weights_only
        raise InputError("opening a checkpoint safely needs torch 2.10 or later; upgrade torch")
    try:
        # torch stores a checksum for each record of its archive, but never checks them.
        with zipfile.ZipFile(path) as archive:
            if (record := archive.testzip()) is not None:
                raise InputError(f"{path} is damaged: {record} fails its checksum")
        state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
    except InputError:
        raise
    except _UNREADABLE:
        raise InputError(f"{path} is damaged, or holds more than weights") from None
    return state


def _parse(text: str, path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
