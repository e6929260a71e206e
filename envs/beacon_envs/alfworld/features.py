"""What a small policy sees: one row of hashed features for each admissible command.

`Notes` is given nothing but the game's text, its admissible commands and the player's own
commands, so no hidden state can reach the policy. A thing's *role* says whether the task's
sentence names it first, later or not at all. Roles are what carries over between tasks. Which
command suits which situation, and where things tend to lie, is left for the policy to learn.
"""

import re
import struct
import zlib
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

WIDTH = 8  # features a command
BUCKETS = 2**15  # feature ids lie below this; 0 is padding
TASK_PREFIX = "Your task is to: "

_THING = re.compile(r"[a-z]+ \d+")
_CONTENTS = re.compile(r"(?:On the|The) ([a-z]+ \d+)(?: is open\. In it)?, you see (.*)")
_CUES = frozenset(("clean", "heat", "hot", "cool", "two", "look", "examine"))
_FILLER = frozenset(("a", "and", "at", "find", "in", "it", "on", "put", "some", "the", "them"))
_FILLER |= {"under", "with"}
_TREATMENTS = ("clean", "heat", "cool", "slice")


class Situation(NamedTuple):
    """What the features of all the commands have in common."""

    cue: str  # the task's word for its type, such as "hot"; none for plain fetching
    nouns: tuple[str, ...]  # of the task
    holding: str  # the role of the thing in hand, if any
    treated: str  # the last that was done to that thing, such as "heat"


class Notes(dict[str, bytes]):
    """A player's memory of one episode. As a dictionary, it holds each command's present row."""

    def __init__(self, intro: str) -> None:
        self.task = intro.rpartition(TASK_PREFIX)[2].strip()
        words = [word for word in re.findall("[a-z]+", self.task.lower()) if word not in _FILLER]
        cue = " ".join(word for word in words if word in _CUES)
        self._situation = Situation(cue, tuple(word for word in words if word not in _CUES), "", "")
        self.held = ""
        self.treated: dict[str, str] = {}
        self.contents: dict[str, tuple[str, ...]] = {}  # of the receptacles that were seen into
        self.visited: dict[str, None] = {}
        self._put: dict[str, str] = {}  # where the player has left things
        self._used: set[str] = set()

    def record(self, command: str, text: str, commands: tuple[str, ...]) -> None:
        """Take in an admissible command, its feedback, and the commands that follow it."""
        verb, things = read_command(command)
        self._used.add(command)
        self.pop(command, None)
        if verb == "go":
            for place in _within_reach(commands):
                self.visited[place] = None
                self.pop(f"go to {place}", None)
        elif verb == "take":
            self.held, place = things
            self._put.pop(self.held, None)
            if place in self.contents:
                self.contents[place] = tuple(x for x in self.contents[place] if x != self.held)
            self._change_situation()
        elif verb in ("move", "put"):
            thing, place = things
            self.held, self._put[thing] = "", place
            self.contents[place] = (*self.contents.get(place, ()), thing)
            self._change_situation()
        elif verb in _TREATMENTS:
            self.treated[things[0]] = verb
            self._change_situation()
        if seen := _contents(text):
            place, self.contents[place] = seen
            self.pop(f"go to {place}", None)
            self.pop(f"open {place}", None)

    def features(self, commands: tuple[str, ...], slots: int) -> NDArray[np.int16]:
        """One row a command, then rows of zeros."""
        rows = bytearray().join(map(self.__getitem__, commands)).ljust(2 * WIDTH * slots, b"\0")
        return np.ndarray((slots, WIDTH), np.int16, rows)

    def sentences(self) -> list[str]:
        """The same memory, for a player that reads."""
        lines = [f"You have used {verb!r} on {thing}." for thing, verb in self.treated.items()]
        lines += [
            f"Seen at {at}: {', '.join(held) or 'nothing'}." for at, held in self.contents.items()
        ]
        return [*lines, f"You are carrying: {self.held or 'nothing'}."]

    def __missing__(self, command: str) -> bytes:
        verb, things = read_command(command)
        known = ""
        if verb == "take":
            known = "left by me" * (things[0] in self._put)
        elif things and things[-1] in self.visited:
            known = self._known_of(things[-1])
        row = self[command] = _row(self._situation, _outline(command), known, command in self._used)
        return row

    def _known_of(self, place: str) -> str:
        if place not in self.contents:
            return "not seen into"
        nouns = self._situation.nouns
        roles = {
            _role(kind, nouns) + " left by me" * (thing in self._put)
            for thing in self.contents[place]
            if (kind := thing.partition(" ")[0]) in nouns
        }
        return f"holds {sorted(roles)}"

    def _change_situation(self) -> None:
        cue, nouns, _, _ = self._situation
        holding = self.held and _role(self.held.partition(" ")[0], nouns)
        self._situation = Situation(cue, nouns, holding, self.treated.get(self.held, ""))
        self.clear()


@lru_cache(maxsize=2**15)
def read_command(command: str) -> tuple[str, tuple[str, ...]]:
    """ "take mug 1 from shelf 2" -> ("take", ("mug 1", "shelf 2"))."""
    return command.partition(" ")[0], tuple(_THING.findall(command))


@lru_cache(maxsize=2**15)
def _outline(command: str) -> tuple[str, ...]:
    """The verb, and the kinds of the things."""
    verb, things = read_command(command)
    return verb, *(thing.partition(" ")[0] for thing in things)


@lru_cache(maxsize=4096)
def _within_reach(commands: tuple[str, ...]) -> list[str]:
    return [command[8:] for command in commands if command[:8] == "examine "]


@lru_cache(maxsize=4096)
def _contents(text: str) -> tuple[str, tuple[str, ...]] | None:
    seen = _CONTENTS.search(text)
    return seen and (seen[1], tuple(_THING.findall(seen[2])))


def _role(kind: str, nouns: tuple[str, ...]) -> str:
    return "first" if kind in nouns[:1] else "later" if kind in nouns else "other"


@lru_cache(maxsize=2**17)
def _row(situation: Situation, outline: tuple[str, ...], known: str, used: bool) -> bytes:
    cue, nouns, holding, treated = situation
    verb, *kinds = outline
    act = " ".join([verb, *(_role(kind, nouns) for kind in kinds), "|", holding])
    place = kinds[-1] if verb in ("go", "open") else ""
    general = _general(act, cue, treated, known, used, place, holding)
    sought = nouns[:1] if holding != "first" else nouns[1:]
    prior = _hash(f"{verb} {sought} {place} {bool(known)}") if place else 0
    return general + struct.pack("h", BUCKETS // 2 + prior)


@lru_cache(maxsize=2**15)
def _general(
    act: str, cue: str, treated: str, known: str, used: bool, place: str, holding: str
) -> bytes:
    verb = act.partition(" ")[0]
    features = (
        f"act {act}",
        f"task {act} {cue} {treated}",
        f"used {verb} {used} {bool(holding)}",
        f"known {verb} {holding} {known}",
        f"known role {act} {known} {cue in ('two', 'look', 'examine') and cue}",
        f"place {verb} {holding} {place} {bool(known) and not holding}",
        f"place task {verb} {holding} {place} {holding and cue} {treated}",
    )
    return struct.pack(f"{WIDTH - 1}h", *map(_hash, features))


def _hash(feature: str) -> int:
    return 1 + zlib.crc32(feature.encode()) % (BUCKETS // 2 - 1)
