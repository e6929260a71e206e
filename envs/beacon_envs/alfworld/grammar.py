"""Words commands and feedback from the grammar in a game's file.

A grammar has named rules, each a list of alternatives, of which the first whose condition holds
is used. In their text, `#name#` is another rule, `{o.name}` is a variable's name, and
`[{o.name | holds(a:agent, o:object)}]` lists every way to meet the condition.
"""

import json
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

from beacon_envs.alfworld.pddl import Facts, Row, Unsupported

Binding = dict[str, str]  # the entity that each variable stands for
Query = tuple[tuple[str, Row], ...]  # predicates with their variables, all of which must hold
Words = Callable[["Grammar", Facts, Binding], str]

_PART = re.compile(
    r'action\s+(?P<action>[\w/-]+)|grammar\s*::\s*"""(?P<rules>[^"]*(?:"(?!"")[^"]*)*)"""'
    r'|(?P<field>template|feedback)\s*::\s*"(?P<text>[^"]*)"|#.*'
)
_SYMBOL = re.compile(
    r"#(?P<rule>[^#]+)#|(?P<plain>[^;|\"<>\[\]#{}]+)"
    r"|(?P<list>\[)?\{(?P<item>[^|{}]+)(?:\|(?P<given>[^{}]+))?\}(?(list)\])"
)
_ATOM = re.compile(r"\s*(\w+)\(([^()]*)\)\s*")
_DESTINATION = "[{r.name | receptacleatlocation(r:receptacle, lend:location)}]"  # always just r
_ARTICLES = {"indefinite": "a", "definite": "the"}
_UNTRACKED = re.compile(r"checked|ison|not_(?!inreceptacle$|istoggled$).*")  # by the engine


class Wording(NamedTuple):
    template: str  # the command, for `str.format`
    feedback: Words


class Grammar:
    """Every rule that the `actions` can reach is checked here, before any is used."""

    def __init__(self, text: str, actions: Mapping[str, Row], names: Mapping[str, str]) -> None:
        self.names = names
        self._rules: dict[str, _Rule] = {}
        sources: dict[str, str] = {}
        fields: dict[tuple[str, str], str] = {}
        action = ""
        for part in _PART.finditer(text):
            if part["action"]:
                action = part["action"].lower()
            elif part["field"]:
                fields[action, part["field"]] = part["text"]
            elif part["rules"]:
                sources |= _sources(part["rules"])
        self.actions: dict[str, Wording] = {}
        wanted = ["intro", "list_empty", "list_separator", "list_last_separator"]
        for action, variables in actions.items():
            if (action, "template") not in fields or (action, "feedback") not in fields:
                raise Unsupported(f"its grammar does not word the action {action}")
            feedback, rules = _compile(fields[action, "feedback"])
            template = _template(fields[action, "template"], variables)
            self.actions[action] = Wording(template, feedback)
            wanted += rules
        for name in wanted:  # which grows
            if name not in self._rules:
                if name not in sources:
                    raise Unsupported(f"its grammar has no rule {name!r}")
                self._rules[name] = _rule(sources[name])
                wanted += self._rules[name].uses

    def say(self, rule: str, facts: Facts, binding: Binding) -> str:
        for condition, words in self._rules[rule].alternatives:
            if not condition or solutions(condition, facts, binding):
                return words(self, facts, binding)
        raise Unsupported(f"no alternative of its grammar's rule {rule!r} applies")


def solutions(query: Query, facts: Facts, binding: Binding) -> list[Binding]:
    """Each way to extend `binding`, in order of ids. No two variables share an entity."""
    found = [binding]
    for predicate, variables in query:
        rows, partial, found = facts[predicate], found, []
        for known in partial:
            pattern = tuple(map(known.get, variables))
            if None in pattern:
                for row in matching(rows, pattern):
                    extended = known.copy()
                    extended.update(zip(variables, row, strict=True))
                    if len(set(extended.values())) == len(extended):
                        found.append(extended)
            elif pattern in rows:
                found.append(known)
        if not found:
            break
    return found


@lru_cache(maxsize=4096)
def matching(rows: frozenset[Row], pattern: tuple[str | None, ...]) -> list[Row]:
    """The rows that agree with the pattern wherever it is not None, sorted."""
    kept = list(rows)
    for place, wanted in enumerate(pattern):
        if wanted is not None:
            kept = [row for row in kept if row[place] == wanted]
    return sorted(kept)


class _Rule(NamedTuple):
    alternatives: tuple[tuple[Query, Words], ...]
    uses: tuple[str, ...]


# Games differ only in their task's sentence, so nearly all that follows comes from the caches.


@lru_cache(maxsize=64)
def _sources(block: str) -> dict[str, str]:
    return {name: json.dumps(rule) for name, rule in json.loads(block).items()}


@lru_cache(maxsize=4096)
def _rule(source: str) -> _Rule:
    options = [
        (_query(one.get("condition", "")), _compile(one["rhs"])) for one in json.loads(source)
    ]
    uses = tuple(name for _, (_, rules) in options for name in rules)
    return _Rule(tuple((condition, words) for condition, (words, _) in options), uses)


@lru_cache(maxsize=64)
def _template(text: str, variables: Row) -> str:
    template = text.replace(_DESTINATION, "{r}").replace(".name}", "}")
    for place, variable in enumerate(variables):
        template = template.replace(f"{{{variable}}}", f"{{{place}}}")
    if not re.fullmatch(r"(?:[\w /-]|\{\d\})+", template):
        raise Unsupported(f"its grammar has the command template {text!r}")
    return template


@lru_cache(maxsize=4096)
def _compile(text: str) -> tuple[Words, tuple[str, ...]]:
    """The text as a function, and the rules that it uses."""
    parts: list[Words] = []
    uses: list[str] = []
    rest = text.lstrip() or text  # as the official parser does
    while rest:
        symbol = _SYMBOL.match(rest)
        if symbol is None or "\t" in rest:
            raise Unsupported(f"its grammar has the text {text!r}")
        rest = rest[symbol.end() :]
        if symbol["plain"]:
            parts.append(_constant(symbol["plain"]))
            continue
        item = symbol["item"].strip() if symbol["item"] else symbol[0]
        if item.startswith("#"):
            uses.append(item.strip("#"))
        words = _reference(uses[-1]) if item.startswith("#") else _expression(item)
        if symbol["given"]:
            words = _each(words, _query(symbol["given"]), bool(symbol["list"]))
        parts.append(words)
    return _sequence(parts), tuple(uses)


def _query(text: str) -> Query:
    query = []
    for part in text.split("&") if text else []:
        atom = _ATOM.fullmatch(part)
        if atom is None or _UNTRACKED.fullmatch(atom[1]):
            raise Unsupported(f"its grammar has the condition {text!r}")
        query.append((atom[1], tuple(typed.split(":")[0].strip() for typed in atom[2].split(","))))
    return tuple(query)


def _expression(text: str) -> Words:
    """Names, articles and quoted text, joined by `+`. A name is never empty, so `or` ends it."""
    parts = []
    for term in re.sub(r"(?<=\.name) or \w+\.id$", "", text).split("+"):
        variable, _, attribute = term.strip().partition(".")
        if quoted := re.fullmatch(r"\s*'([^'\\]*)'\s*", term):
            parts.append(_constant(quoted[1]))
        elif attribute in _ARTICLES:
            parts.append(_constant(_ARTICLES[attribute]))
        elif attribute in ("name", "") and variable.isidentifier():
            parts.append(_name(variable))
        else:
            raise Unsupported(f"its grammar has the expression {text!r}")
    return _sequence(parts)


def _constant(text: str) -> Words:
    return lambda grammar, facts, binding: text


def _name(variable: str) -> Words:
    return lambda grammar, facts, binding: grammar.names[binding[variable]]


def _reference(rule: str) -> Words:
    return lambda grammar, facts, binding: grammar.say(rule, facts, binding)


def _sequence(parts: list[Words]) -> Words:
    if len(parts) == 1:
        return parts[0]
    return lambda grammar, facts, binding: "".join([p(grammar, facts, binding) for p in parts])


def _each(words: Words, query: Query, as_list: bool) -> Words:
    def listed(grammar: Grammar, facts: Facts, binding: Binding) -> str:
        items = [words(grammar, facts, one) for one in solutions(query, facts, binding)]
        if not as_list or len(items) == 1:
            return "".join(items)
        if not items:
            return grammar.say("list_empty", facts, binding)
        start = grammar.say("list_separator", facts, binding).join(items[:-1])
        return start + grammar.say("list_last_separator", facts, binding) + items[-1]

    return listed
