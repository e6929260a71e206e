"""The folder of a `train-lm` run, whose checkpoints and models are folders of their own."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from beacon_rl.errors import InputError
from beacon_rl.files import write_atomically
from beacon_rl.train.lm.config import LmConfig
from beacon_rl.train.run_folder import FORMAT, RunFolder, check_format

SEAL = "beacon.json"  # written last; format 1 has none


class Checkpoint(NamedTuple):
    path: Path
    updates: int
    state: dict[str, Any] | None  # ours, beside TRL's


class LmRunFolder(RunFolder):
    schema = LmConfig

    def latest_checkpoint(self) -> Checkpoint | None:
        """The newest checkpoint that was written to the end."""
        if not self.config_file.exists():
            return None
        config = self.read_config()
        named = {p.name.removeprefix("checkpoint-"): p for p in self.path.glob("checkpoint-*")}
        folders = {int(number): path for number, path in named.items() if number.isdecimal()}
        for updates, path in sorted(folders.items(), reverse=True):
            if (path / SEAL).exists() or (config.env.legacy and _has_whole_state(path)):
                return Checkpoint(path, updates, verify(path))
        if len(self.read_metrics()) > config.train.checkpoint_every:
            raise InputError(
                f"{self.path} has results but no checkpoint to continue from, and is left as it "
                "is. Restore the checkpoint, or use another run_dir"
            )
        return None


def seal(folder: Path, state: Mapping[str, Any] | None = None) -> None:
    """Mark a checkpoint or a model as whole. Safetensors files have no checksum of their own."""
    files = sorted(file for file in folder.rglob("*") if file.is_file() and file.name != SEAL)
    checksums = {file.relative_to(folder).as_posix(): _checksum(file) for file in files}
    try:
        text = json.dumps({"format": FORMAT, "crc32": checksums, "state": state})
    except TypeError as error:
        raise InputError(f"a segmentation rule's state must be JSON values: {error}") from None
    write_atomically(folder / SEAL, text + "\n")


def verify(folder: Path) -> dict[str, Any] | None:
    """Refuse a folder that has changed since it was sealed. Returns the state sealed with it."""
    if not (file := folder / SEAL).exists():
        return None
    try:
        stored = json.loads(file.read_bytes())
        check_format(stored, file)
        checksums, state = dict(stored["crc32"]), stored["state"]
    except InputError:
        raise
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{file} is damaged") from None
    for name, checksum in checksums.items():
        if not (folder / name).is_file() or _checksum(folder / name) != checksum:
            raise InputError(
                f"{folder} is damaged: {name} is missing, or fails its checksum. If you changed it "
                f"yourself, delete {SEAL}"
            )
    return None if state is None else dict(state)


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 24):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _has_whole_state(checkpoint: Path) -> bool:
    """TRL writes this file last."""
    try:
        json.loads((checkpoint / "trainer_state.json").read_bytes())
    except (OSError, ValueError):
        return False
    return True
