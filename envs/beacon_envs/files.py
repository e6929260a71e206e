"""Finds the environment that `env=FILE.py`, `env=FILE.py:NAME` or `env=URL` names."""

import importlib.util
import re
import sys
from pathlib import Path
from types import ModuleType

from gymnasium.envs.registration import EnvSpec

from beacon_envs.outside.checks import require_package
from beacon_envs.tool_env import ToolEnv
from beacon_rl.errors import InputError

_FILE_ID = re.compile(r"(.+\.py)(?::(\w+))?")
_URL = ("http://", "https://")
_files: dict[Path, ModuleType] = {}
_urls: set[str] = set()


def spec_of(env_id: str) -> EnvSpec | str:
    """What to give `gymnasium.make`. NAME, by default `env`, is a `ToolEnv` or anything that makes
    an environment. A URL is an OpenEnv server's, and any other id is returned as it is."""
    if env_id.startswith(_URL):
        require_package("websockets", "openenv")
        trust(env_id)
        return EnvSpec("OpenEnv", "beacon_envs.outside.open_env:OpenEnv", kwargs={"url": env_id})
    if not (named := _FILE_ID.fullmatch(env_id)):
        return env_id
    file, name = named[1], named[2] or "env"
    found = getattr(_load(file), name, None)
    make = found.copy if isinstance(found, ToolEnv) else found
    if not callable(make):
        raise InputError(
            f"{file} must define {name} as a ToolEnv, or as a function or class that makes an "
            f"environment. To use another name, write env={file}:NAME"
        )
    # Gymnasium deep-copies a spec, and with a bound method it would copy the user's instance too.
    return EnvSpec(re.sub(r"\W", "_", Path(file).stem), lambda **kwargs: make(**kwargs))


def source_of(env_id: str) -> str:
    """The URL, file or module that making this environment would reach or run, or ""."""
    if env_id.startswith(_URL):
        return env_id
    return named[1] if (named := _FILE_ID.fullmatch(env_id)) else env_id.rpartition(":")[0]


def trust(source: str) -> None:
    """Import a module, run a file or allow a URL, so that a stored run may use it."""
    try:
        if source.startswith(_URL):
            _urls.add(source)
        elif source.endswith(".py"):
            _load(source)
        else:
            importlib.import_module(source)
    except ImportError as error:
        raise InputError(f"cannot import {source}: {error}") from None


def is_trusted(source: str) -> bool:
    """Whether this process has already used it."""
    if source.startswith(_URL):
        return source in _urls
    return _path(source) in _files if source.endswith(".py") else source in sys.modules


def _path(file: str) -> Path:
    return Path(file).expanduser().resolve()


def _load(file: str) -> ModuleType:
    """Run the file once. Like a script, it may import the modules beside it."""
    if (path := _path(file)) not in _files:
        if not path.is_file():
            raise InputError(f"there is no file {path}")
        spec = importlib.util.spec_from_file_location(f"beacon_env_{path.stem}", path)
        assert spec and spec.loader
        sys.path.append(str(path.parent))
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        _files[path] = module
    return _files[path]
