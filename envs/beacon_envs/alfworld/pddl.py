"""Reads the PDDL in a game's file. Like the official engine, it lowers every name."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

Row = tuple[str, ...]
Facts = defaultdict[str, frozenset[Row]]  # the arguments for which each predicate holds
Tree = Any  # a word, or a list of trees

_COMMENT = re.compile(r";.*")
_NUMBER = re.compile(r"\(\s*=\s*\([^()]*\)[^()]*\)")  # such as (= (total-cost) 0)


class Unsupported(ValueError):
    """A part of a game that would not be played as the official engine plays it."""


def parse(text: str) -> list[Tree]:
    """The expressions in `text`, up to a closing bracket that it did not open."""
    stack: list[list[Tree]] = [[]]
    for word in _plain(text).replace("(", " ( ").replace(")", " ) ").split():
        if word == "(":
            stack.append([])
            stack[-2].append(stack[-1])
        elif word != ")":
            stack[-1].append(word)
        elif len(stack) == 1:
            break
        else:
            stack.pop()
    if len(stack) > 1:
        raise Unsupported("its PDDL has a bracket that is never closed")
    return stack[0]


def read_problem(text: str) -> tuple[Facts, Tree]:
    """The facts that hold at the start, and the goal. `parse` would take five times as long."""
    start, found, rest = _plain(text).partition("(:init")[2].partition("(:goal")
    if not found:
        raise Unsupported("its problem has no (:init ...) followed by a (:goal ...)")
    if "=" in start:
        start = _NUMBER.sub("", start)
    rows: defaultdict[str, list[Row]] = defaultdict(list)
    for fact in {fact.partition(")")[0] for fact in start.split("(")[1:]}:
        predicate, row = _fact(fact)
        rows[predicate].append(row)
    facts = defaultdict(frozenset, {name: frozenset(held) for name, held in rows.items()})
    return facts, parse(rest)[0]


@lru_cache(maxsize=4096)
def lookup(rows: frozenset[Row], places: tuple[int, ...], values: Row) -> list[Row]:
    """The rest of each row that has `values` at `places`, sorted. Rows have one or two words."""
    if not places:
        return sorted(rows)
    [place], [value] = places, values
    return sorted([(row[1 - place],) for row in rows if row[place] == value])


def picker(places: Sequence[int]) -> Callable[[Row], Row]:
    """A function that gives the words at these places of a row."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


def display_names(entities: Iterable[str]) -> dict[str, str]:
    """Such as "mug 2". Within a kind, the numbers count down as the ids go up."""
    names: dict[str, str] = {}
    counts: defaultdict[str, int] = defaultdict(int)
    for entity in sorted(entities, reverse=True):
        kind, placed, _ = entity.partition("_bar_")
        if placed:
            kind += "basin" * ("basin" in entity)
            counts[kind] += 1
        names[entity] = f"{kind} {counts[kind] if placed else ''}"
    return names


@lru_cache(maxsize=2**15)  # games in the same room share most of their facts
def _fact(text: str) -> tuple[str, Row]:
    predicate, *arguments = map(sys.intern, text.split())
    return predicate, tuple(arguments)


def _plain(text: str) -> str:
    return (_COMMENT.sub("", text) if ";" in text else text).lower()
