"""Adding the hook to a host's settings file, finding it there, and taking it out again."""

import codecs
import json
import os
import re
import shlex
import shutil
import stat
import sys
import sysconfig
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from beacon_rl.errors import InputError
from beacon_rl.files import write_atomically
from beacon_rl.integrations.hooks.host import Host, Json

_PROGRAM_NAMES = ("beacon-rl", "beacon-rl.exe", "beacon_rl")


class HookInstall(NamedTuple):
    path: Path | None = None  # of the settings file, if any has the hook
    options: Sequence[str] = ()
    missing: Sequence[str] = ()  # events that `install` would add
    fault: str | None = None  # why its command cannot work

    @property
    def is_current(self) -> bool:
        return bool(self.path and not self.missing and not self.fault)


def hook_command(options: Sequence[str]) -> str:
    """A full path, because the host's shell knows nothing of the user's virtual environment."""
    script = Path(sysconfig.get_path("scripts"), "beacon-rl")
    # -P keeps the project's own files, in the working folder, off the import path.
    module = [Path(sys.executable).as_posix(), "-P", "-m", "beacon_rl"]
    return shlex.join([*([script.as_posix()] if script.is_file() else module), "hook", *options])


def install(host: Host, path: Path, command: str) -> bool:
    """Add the hook, or update its command. Returns whether the file changed."""
    original, settings = _read(path)
    entry = {"type": "command", "command": command, "timeout": host.timeout}
    hooks = settings.setdefault("hooks", {})
    for event in host.events:
        groups, matcher = hooks.setdefault(event, []), host.matchers.get(event)
        ours = [hook for group in groups for hook in group.get("hooks", []) if _is_ours(hook)]
        for hook in ours:
            hook["command"] = command
        for group in groups:  # an earlier version asked for every call's result by itself
            if matcher and group.get("matcher") == "*" and ours and group.get("hooks") == ours:
                group["matcher"] = matcher
        if not ours:
            groups.append(({"matcher": matcher} if matcher else {}) | {"hooks": [dict(entry)]})
    return _write(path, original, settings)


def find(host: Host, paths: Iterable[Path]) -> HookInstall:
    """The hook in these settings files, which a host reads together."""
    found: dict[str, tuple[Path, str]] = {}
    for path in paths:
        with suppress(InputError):  # a file that `install` would have refused
            for event, groups in _read(path)[1].get("hooks", {}).items():
                for hook in filter(_is_ours, (h for g in groups for h in g.get("hooks", []))):
                    found.setdefault(event, (path, hook["command"]))
    if not found:
        return HookInstall()
    path, command = next(iter(found.values()))
    words = shlex.split(command)
    program = os.path.expandvars(Path(words[0]).expanduser())
    fault = None if shutil.which(program) else f"its program {words[0]} is missing"
    missing = [event for event in host.events if event not in found]
    return HookInstall(path, words[words.index("hook") + 1 :], missing, fault)


def uninstall(path: Path) -> bool:
    """Remove the hook, and what held nothing else. Returns whether the file changed."""
    original, settings = _read(path)
    hooks = settings.get("hooks", {})
    for event, groups in list(hooks.items()):
        for group in list(groups):
            if any(map(_is_ours, group.get("hooks", []))):
                group["hooks"] = [hook for hook in group["hooks"] if not _is_ours(hook)]
                if not group["hooks"]:
                    groups.remove(group)
                if not groups:
                    del hooks[event]
                if not hooks:
                    del settings["hooks"]
    return _write(path, original, settings)


def _is_ours(hook: Json) -> bool:
    """Whether this entry runs `beacon-rl hook`, and is not some longer script of the user's."""
    lexer = shlex.shlex(str(hook.get("command")), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = list(lexer)
    except ValueError:
        return False
    if "hook" not in words or any(not word.strip(lexer.punctuation_chars) for word in words):
        return False
    program = words[: words.index("hook")]
    alone = len(program) == 1 or program[-2:-1] == ["-m"]
    return alone and PureWindowsPath(program[-1]).name in _PROGRAM_NAMES


def _read(path: Path) -> tuple[bytes, Json]:
    original = path.read_bytes() if path.exists() else b""
    try:
        settings = _parse(original)
        if not isinstance(settings, dict):
            raise ValueError("the top level must be an object")
        hooks = settings.get("hooks", {})
        if not isinstance(hooks, dict):
            raise ValueError("`hooks` must be an object")
        for event, groups in hooks.items():
            if not (_are_objects(groups) and all(_are_objects(g.get("hooks", [])) for g in groups)):
                raise ValueError(f"`hooks.{event}` must be a list of objects with `hooks` lists")
    except ValueError as error:
        raise InputError(f"{path} is not valid settings, and was left as it is: {error}") from None
    return original, settings


def _are_objects(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _parse(content: bytes) -> Any:
    return json.loads(content.decode("utf-8-sig").rstrip() or "{}", object_pairs_hook=_unique_keys)


def _unique_keys(pairs: list[tuple[str, Any]]) -> Json:
    """Writing back an object with a repeated key would lose one of its values."""
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"the key {repeated[0]!r} appears twice")
    return dict(pairs)


def _write(path: Path, original: bytes, settings: Json) -> bool:
    """Save in the original's style, through any symbolic link, with the same permissions."""
    if settings == _parse(original):
        return False
    indent = re.search(rb'\n([ \t]+)"', original)
    text = json.dumps(settings, indent=indent[1].decode() if indent else 2, ensure_ascii=False)
    text += "" if original.endswith(b"}") else "\n"
    text = text.replace("\n", "\r\n") if b"\r\n" in original else text
    mark = codecs.BOM_UTF8 if original.startswith(codecs.BOM_UTF8) else b""

    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"{path} is read-only, and was left as it is")
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o600
    write_atomically(target, mark + text.encode(errors="backslashreplace"), mode)
    target.chmod(mode)  # whatever the umask
    return True
