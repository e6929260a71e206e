"""What the shape of a call suggests that it does, for tools that nobody described."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from beacon_rl.progress.events import REPLY
from beacon_rl.progress.patterns import lazy

Role = Literal["read", "write", "action", "wait", "think"]


def vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WAITS = vocabulary("wait sleep await pause delay warten warte attendre esperar aguardar")
_THINKS = vocabulary("think thinking sequentialthinking reflect")
_READS = vocabulary(
    "read view cat open get fetch retrieve list ls show search find lookup query grep glob"
)
_CHANGES = vocabulary("write edit set put create update delete remove replace add insert send save")
_ACTS = _CHANGES | vocabulary(  # these yield to a word for reading, as in get_post
    "append archive assign cancel close configure copy enqueue mark mkdir move notify post publish "
    "rename store submit tag upload"
)
_OVERWRITES = vocabulary("write overwrite put save store create upload")
_RUNS = vocabulary("run exec execute")
_ARGUMENT_KINDS = {
    "command": vocabulary("command cmd argv script code keystrokes input"),
    "old": vocabulary("old before original search find from"),
    "new": vocabulary("new after replace replacement to"),
    "path": vocabulary("path filepath filename file target document uri"),
    "content": vocabulary("content contents text body data patch diff edits source"),
    "query": vocabulary("query q pattern keyword keywords term terms regex question"),
    "wait": _WAITS | {"block"},
}
_READ_ONLY_PROGRAMS = vocabulary(
    "ack ag awk cat cd cut echo egrep fd find grep head less ls nl printf pwd rg sed sort tail "
    "tree uniq wc"
)
_FILE_PROGRAMS = vocabulary("chmod chown cp ln mkdir mv rm sed touch")  # flags that take no value
_NAME_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_QUOTED = lazy(r"""'[^']*'|"[^"]*\"""")
_PROGRAM = lazy(r"(?:^|[|;&\n])[ \t]*([^\s|;&]+)")
_SHELL_CHANGE = lazy(r">|\s-(?:delete|exec|-in-place)|\bsed\b[^|;&]{0,200} -[a-zA-Z]?i")
_DISCARDED_OUTPUT = lazy(r"\d?>(?:&\d| ?/dev/null)")
_SLEEP = lazy(r"sleep[ (]+(?:-\w+ )?[\d$]", re.I)
_SHELL_WAIT = lazy(r"\bwait\b|\bwatch |timeout /t|\btail -f ")
_SHELL_SEARCH = lazy(r"""search[^'"\n]{0,80}['"]([^'"\n]+)""")
_FLAG = lazy(r"(?<!\S)--?[a-zA-Z]\S*")
_OPTION = lazy(r"""(?<!\S)(?:--?[a-zA-Z][\w-]*+[ =]?|\w++=)(?:'[^']*'|"[^"]*"|(?!-)\S+)?""")
_FILE_NAME = lazy(r"[\w./~-]*\.[a-zA-Z]\w{0,4}")
_COMMAND_LIMIT, _PHRASE_LIMIT = 2000, 200


class Call(NamedTuple):
    role: Role | None
    path: str = ""
    old: str | None = None  # the text that an edit replaces; None if it writes the whole file
    new: str = ""
    command: str = ""
    query: str = ""
    phrase: str = ""  # an argument of a few words, which may be a query under another name
    window: str = ""  # the file, if numbers in the call may choose a part of it


def canonical(tool: str, arguments: Mapping[str, Any]) -> str:
    """One text for one call, whatever the order of its arguments."""
    parts = (f"{key}={as_text(arguments[key])}" for key in sorted(arguments, key=str))
    return "\0".join([tool, *parts])


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    if isinstance(value, dict | list):
        try:
            return json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)
        except (TypeError, ValueError, RecursionError):  # keys that JSON cannot hold, or a cycle
            return str(value)
    return "" if value is None else str(value)


def read_call(tool: str, arguments: Mapping[str, Any], role: Role | None = None) -> Call:
    """Sort out a call's arguments, and guess its role unless one is given."""
    found: dict[str | None, str] = {}
    for key, value in arguments.items():
        kind = _argument_kind(key)
        if kind == "command" and isinstance(value, list):
            value = " ".join(map(as_text, value))
        if not isinstance(value, bool) or (value and kind == "wait"):
            found.setdefault(kind, as_text(value))
    if not _OVERWRITES.isdisjoint(_name_parts(tool)):
        found = _file_and_content(arguments) | found
    elif "search" in _name_parts(tool) and not found.keys() & {"command", "new"}:
        found.setdefault("query", found.get("content", found.get("old", "")))
    command, unnamed = found.get("command", ""), found.get(None, "")
    if len(command) > _COMMAND_LIMIT:  # keep the end too, where the operands are
        command = command[: _COMMAND_LIMIT // 2] + command[-_COMMAND_LIMIT // 2 :]
    new = found.get("new", found.get("content"))
    role = role or _tool_role(tool)
    if role in (None, "read") and found.get("wait", "") not in ("", "0"):
        role = "wait"
    if role is None:
        if new is not None and ("path" in found or "old" in found):
            role = "write"
        elif command:
            role = _shell_role(command)
        elif _name_parts(tool) & _ACTS or any(map(_is_sql_change, found.values())):
            role = "action"
        elif "query" in found and not _RUNS & _name_parts(tool):
            role = "read"
        elif unnamed.startswith("sleep ") or (
            "timeout" in arguments and "poll" in _name_parts(tool)
        ):
            role = "wait"
    if role == "write" and new is None:  # described as a write, in terms that we do not know
        role = "action"
    path, query = found.get("path", ""), found.get("query", "")
    phrase = "" if path or command else found.get("content", unnamed)
    if "search" in command and (quoted := _SHELL_SEARCH().search(command)):
        phrase = quoted[1]
    if len(phrase) > _PHRASE_LIMIT or " " not in phrase:
        phrase = ""
    window = ""
    if any(type(value) in (int, list) for value in arguments.values()):
        window = path or _file_and_content(arguments).get("path", "")
    return Call(role, path, found.get("old"), new or "", command, query, phrase, window)


def subject_of(call: Call, arguments: Mapping[str, Any]) -> str:
    """What a call acts on, without its options. Empty unless the call may be a change."""
    if call.role == "write":
        return call.path
    if call.role not in (None, "action"):
        return ""
    if call.command:
        program = call.command.partition(" ")[0]
        if program in ("find", "grep", "ls"):  # a look-up, whatever it is piped to
            return ""
        options = _FLAG if program in _FILE_PROGRAMS else _OPTION
        return " ".join(options().sub("", call.command).split())
    name, first = next(iter(arguments.items()), ("", ""))
    if call.role is None and "id" not in _name_parts(name):
        return ""
    target = _FLAG().sub("", as_text(first)[:_COMMAND_LIMIT])
    return " ".join([target, call.path, call.new, as_text(arguments.get("value"))])


def _file_and_content(arguments: Mapping[str, Any]) -> dict[str | None, str]:
    """Tell a file from its content by their looks, whatever the arguments are called."""
    texts = [value for value in arguments.values() if isinstance(value, str)]
    for text in texts:
        if len(text) <= _PHRASE_LIMIT and _FILE_NAME().fullmatch(text):
            texts.remove(text)
            alone = texts and len(arguments) == 2
            return {"path": text, "content": texts[0]} if alone else {"path": text}
    return {}


def _is_sql_change(text: str) -> bool:
    opening = text[:_PHRASE_LIMIT].lower()
    return opening.startswith(("insert into ", "delete from ")) or (
        opening.startswith("update ") and " set " in opening
    )


@lru_cache(maxsize=512)
def _name_parts(name: object) -> frozenset[str]:
    return frozenset(part.lower() for part in _NAME_PART.findall(str(name)))


@lru_cache(maxsize=512)
def _argument_kind(name: object) -> str | None:
    parts = _name_parts(name)
    if "file" in parts and parts & _ARGUMENT_KINDS["content"]:
        return "content"
    return next((kind for kind, words in _ARGUMENT_KINDS.items() if parts & words), None)


@lru_cache(maxsize=512)
def _tool_role(tool: str) -> Role | None:
    parts = _name_parts(tool)
    if parts & _WAITS:
        return "wait"
    if parts & _THINKS or tool == REPLY:
        return "think"
    return "read" if parts & _READS and not parts & (_CHANGES | _RUNS) else None


def _shell_role(command: str) -> Role | None:
    bare = _DISCARDED_OUTPUT().sub("", _QUOTED().sub("''", command))
    programs = _PROGRAM().findall(bare)
    if _READ_ONLY_PROGRAMS.issuperset(programs):
        return None if _SHELL_CHANGE().search(bare) else "read"
    return "wait" if _SLEEP().search(command) or _SHELL_WAIT().search(bare) else None
