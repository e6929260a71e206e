"""Where each session's file is, and what its header says without being opened as a database."""

# pathlib takes longer to import than most events take to answer.
# ruff: noqa: PTH101, PTH103, PTH110, PTH111, PTH113, PTH114, PTH118, PTH120, PTH123
import os
import sys

from beacon_rl.errors import InputError

VERSION = 2
NONE_BLOCKED = 1  # as SQLite's `application_id`, which changes with the rest of the file
_PRIME = 2**96 - 17  # a remainder tells ids apart, without the time it takes to load hashlib


def state_folder(host: str) -> str:
    """A folder of our own, even inside one that the user names, since we prune it."""
    if root := os.environ.get("BEACON_RL_STATE_DIR"):
        return os.path.join(os.path.expanduser(root), host)
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_STATE_HOME")
    return os.path.join(base or os.path.expanduser("~/.local/state"), "beacon-rl", host)


def session_path(host: str, session_id: str) -> str:
    return os.path.join(state_folder(host), f"{digest(session_id)}.db")


def create(path: str) -> bool:
    """Make a private session file in a private folder. Returns whether it is new."""
    folder = os.path.dirname(path)
    os.makedirs(os.path.dirname(folder), 0o700, exist_ok=True)
    os.makedirs(folder, 0o700, exist_ok=True)
    if sys.platform != "win32":
        status = os.lstat(folder)
        if status.st_uid != os.getuid() or os.path.islink(folder):
            raise InputError(f"{folder} is not your own folder; set BEACON_RL_STATE_DIR")
        if status.st_mode & 0o077:
            os.chmod(folder, 0o700)
    if os.path.exists(path):
        return False
    os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    return True


def digest(identifier: str) -> str:
    """Ids come from outside, so they never become file names as they are."""
    return f"{int.from_bytes(identifier.encode(errors='replace')) % _PRIME:024x}"


def header(path: str) -> tuple[int, int]:
    """The file's `user_version` and `application_id`. A new or missing file has zeros."""
    if not os.path.isfile(path):
        return 0, 0
    with open(path, "rb") as file:
        start = file.read(72)
    return int.from_bytes(start[60:64]), int.from_bytes(start[68:72])
