"""Finds the games of the official download."""

import json
import os
import re
from functools import lru_cache
from pathlib import Path
from weakref import WeakValueDictionary

from beacon_envs.alfworld.game import MALFORMED, TASK_TYPES, Game, unreadable
from beacon_rl.errors import InputError

SPLITS = ("train", "valid_seen", "valid_unseen")
GAME_FILE = "game.tw-pddl"
GAMES_IN_MEMORY = 256
_SOLVABLE = re.compile(rb'"solvable":\s*true')
_TAIL = 4096  # bytes; the flag follows the problem, and only the walkthrough comes after it


class Split:
    """The games that the official loader keeps, in order of name."""

    def __init__(self, root: Path, split: str) -> None:
        self.names = sorted(
            name
            for task in (root / split).glob("*")
            if task.name.partition("-")[0] in TASK_TYPES and task.is_dir()
            for trial in os.listdir(task)  # noqa: PTH208  (Path objects double the time)
            if _is_kept(root, name := f"{split}/{task.name}/{trial}")
        )
        if not self.names:
            raise InputError(
                f"there are no ALFWorld games in {root / split}. Fetch them with "
                "`pip install alfworld && alfworld-download`, or set ALFWORLD_DATA to the "
                f"folder that holds {root.name}"
            )
        self.known = frozenset(self.names)
        self.game = lru_cache(GAMES_IN_MEMORY)(lambda name: Game(name, root / name / GAME_FILE))


_in_use: WeakValueDictionary[tuple[Path, str], Split] = WeakValueDictionary()


def open_split(split: str) -> Split:
    """Environments that exist at the same time share one listing and its games."""
    folder = Path(os.environ.get("ALFWORLD_DATA") or "~/.cache/alfworld").expanduser()
    key = folder.absolute() / "json_2.1.1", split
    return _in_use.get(key) or _in_use.setdefault(key, Split(*key))


def _is_kept(root: Path, name: str) -> bool:
    if "movable" in name or "Sliced" in name:
        return False
    path = f"{root}/{name}/{GAME_FILE}"
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL))
            if _SOLVABLE.search(file.read(_TAIL)):  # spares reading 330 MB
                return True
        return bool(json.loads(Path(path).read_bytes()).get("solvable"))
    except (FileNotFoundError, NotADirectoryError):
        return False
    except (OSError, *MALFORMED) as error:
        raise unreadable(Path(path), error) from None
