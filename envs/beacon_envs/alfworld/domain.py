"""Checks that a game's domain has the rules which `engine.py` implements."""

import hashlib
from functools import lru_cache
from typing import NamedTuple

from beacon_envs.alfworld.pddl import Tree, Unsupported, parse

# A digest of each action's parameters, precondition and effect, as `_essence` leaves them.
KNOWN_ACTIONS = {
    "look": "825fe00e7956",
    "inventory": "ee0b0a5a01b5",
    "examinereceptacle": "c9a1a40c6fcb",
    "examineobject": "158e44832374",
    "gotolocation": "3c849dbb067b",
    "openobject": "70a22caa07dd",
    "closeobject": "f4be8bd3b9f6",
    "pickupobject": "1506c5dddbc0",
    "putobject": "f94fc989fd41",
    "cleanobject": "d0b94d2a43b8",
    "heatobject": "2ab9cd54229f",
    "coolobject": "3d82b8a883c3",
    "toggleobject": "32bcfe528959",
    "sliceobject": "71443cbd0bdd",
    "help": "6d2384cfc5fa",
}
_TOOL_TESTS = (["receptacletype", "?r"], ["objecttype", "?ko"])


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
                if digest(_essence(section, tools)) != KNOWN_ACTIONS.get(name):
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


def _essence(tree: Tree, tools: list[str]) -> Tree:
    """A rule without its cost or the order of its parts, which play cannot show. The types in
    each `(or (receptacletype ?r sinktype) ...)` are moved into `tools`."""
    match tree:
        case ["or", *parts] if all(part[:2] in _TOOL_TESTS for part in parts):
            tools += [part[2] for part in parts]
            return sorted({part[0] for part in parts})
        case ["and" | "or" as joint, *parts]:
            kept = [_essence(part, tools) for part in parts if part[:1] != ["increase"]]
            return kept[0] if len(kept) == 1 else [joint, *sorted(kept, key=repr)]
        case [*parts]:
            return [_essence(part, tools) for part in parts]
    return tree


def _variables(words: list[str]) -> tuple[str, ...]:
    return tuple(word[1:] for word in words if word.startswith("?"))
