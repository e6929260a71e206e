"""Checks that a game's domain has the rules which `engine.py` implements."""

import hashlib
from functools import lru_cache
from typing import NamedTuple

from beacon_envs.alfworld.pddl import Tree, Unsupported, parse

# A digest of each action's parameters, precondition and effect, without the types of its tools.
KNOWN_ACTIONS = {
    "look": "6683ee607d8d",
    "inventory": "bb6683f823aa",
    "examinereceptacle": "f8c0f2a2f4df",
    "examineobject": "4a0db9ec859b",
    "gotolocation": "e3039981bf4d",
    "openobject": "36e915c8c14e",
    "closeobject": "cd42f8de0f71",
    "pickupobject": "3bb600db61a8",
    "putobject": "da2b692e1816",
    "cleanobject": "3bf9093c0a15",
    "heatobject": "9621f76f4744",
    "coolobject": "8adb86c7cf70",
    "toggleobject": "503629b58f85",
    "sliceobject": "cfbf28a485d2",
    "help": "19b42d4b2c34",
}


class Domain(NamedTuple):
    arity: dict[str, int]  # of each predicate
    parameters: dict[str, tuple[str, ...]]  # of each action
    tools: dict[str, frozenset[str]]  # the types that an action cleans, heats, cools or cuts with


@lru_cache(maxsize=8)
def read_domain(text: str) -> Domain:
    """Actions may be left out, and tools may be of any type. Other changes are refused."""
    domain = Domain({}, {}, {})
    for section in parse(text)[0][2:]:
        match section:
            case [":predicates", *predicates]:
                domain.arity.update({name: len(_variables(rest)) for name, *rest in predicates})
            case [":action", name, ":parameters", parameters, *_]:
                tools: list[str] = []
                if digest(_without_tools(section, tools)) != KNOWN_ACTIONS.get(name):
                    raise Unsupported(f"its action {name} has rules other than ALFWorld's")
                domain.parameters[name] = _variables(parameters)
                domain.tools[name] = frozenset(tools)
            case [":requirements" | ":types" | ":functions", *_]:
                pass
            case _:
                raise Unsupported(f"its domain has a {section[0]} section")
    return domain


def digest(tree: Tree) -> str:
    return hashlib.sha256(repr(tree).encode()).hexdigest()[:12]


def _without_tools(tree: Tree, tools: list[str]) -> Tree:
    """Moves the types out of each `(or (receptacletype ?r sinktype) ...)`, into `tools`."""
    if isinstance(tree, str):
        return tree
    if tree[:1] == ["or"] and all(
        part[:2] in (["receptacletype", "?r"], ["objecttype", "?ko"]) for part in tree[1:]
    ):
        tools += [part[2] for part in tree[1:]]
        return sorted({part[0] for part in tree[1:]})
    return [_without_tools(part, tools) for part in tree]


def _variables(words: list[str]) -> tuple[str, ...]:
    return tuple(word[1:] for word in words if word.startswith("?"))
