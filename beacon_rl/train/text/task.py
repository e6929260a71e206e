"""Reads commands and texts against a task, once for all the attempts at it.

A task word's *role* is the word before it: in "put a mug on the shelf", the role of "mug" is "a".
Features speak of roles rather than words, so that they hold for a task about other things.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from itertools import chain
from operator import iadd
from typing import Any, NamedTuple, TypeVar

from beacon_envs.calls import read_calls
from beacon_rl.train.text.features import (
    HISTORY,
    LONG,
    MOST_COUNTED,
    MOST_WORDS,
    SHORT,
    SUMMARY,
    Mention,
    ParsedCommand,
    Sentence,
    Style,
    feature,
    join_distinct,
    mention_features,
    parse_command,
    parse_sentence,
    surroundings,
)
from beacon_rl.train.text.matching import TaskMatch, match_call, match_words
from beacon_rl.train.text.passages import Passage, Words, read, sentences, telling_symbols

MOST_MENTIONS = 5  # a word that more sentences of one text hold is seldom a name
MOST_ROLES = 6  # a sentence that holds more of the task's words is described by their share
MOST_CACHED = 1024  # entries in each of a task's caches
MOST_TASKS = 16  # that stay cached once their episodes are over
_BETWEEN_RECORDS = re.compile(r"(?<=[}\]]),\s*(?=[{\[\"'])|(?<=\[)(?=\{)")

Value = TypeVar("Value")


class Option(NamedTuple):
    """A command. Its part of an observation is each of `parts`, followed by what the episode knows
    of the key in the same place."""

    command: ParsedCommand
    match: TaskMatch
    names: tuple[str, ...]
    keys: tuple[str, ...]  # one for its use, and then its names
    parts: tuple[bytes, ...]  # its features, and then a slot for each name
    wording: str  # its words alone


class Menu(NamedTuple):
    """A list of commands: their `Option`s, joined."""

    keys: list[str]
    parts: list[bytes]
    names: set[str]
    clauses: frozenset[int]
    summary: bytes
    listing: str  # the commands, sorted, with one on each line
    symbols: frozenset[str]  # see `telling_symbols`


@dataclass(slots=True)
class TextPage:
    """The text of one step."""

    text: str
    sentences: list[Sentence]
    names: frozenset[str]
    roles: tuple[object, ...]  # of the task's words that it holds, unless they are all over it
    sentence_roles: list[tuple[object, ...]]
    summary: bytes
    words: bytes
    unique_words: list[Words]  # of each short sentence of a short page, those that no other holds
    overlaps: list[int]  # of each sentence with the task, if there are several
    mentions: dict[str, tuple[bytes, bytes]] = field(default_factory=dict)  # see `Task.mentions`


def _cached(cache: dict[Any, Value], key: object, value: Value) -> Value:
    if len(cache) >= MOST_CACHED:
        cache.clear()
    cache[key] = value
    return value


def _joined(groups: Iterable[Iterable[Value]]) -> list[Value]:
    return reduce(iadd, groups, [])  # faster than `chain`


class Task:
    """All that depends on the task and not on the episode. It holds no reference cycle, so it is
    freed without the garbage collector."""

    def __init__(self, text: str, style: Style) -> None:
        self.text, self.style = text, style
        task = self._task = Passage(text)
        self._names = parse_sentence(task, style).names
        self._roles: dict[str, str] = {}
        for place, word in enumerate(task.words):
            self._roles.setdefault(word, task.before(place))
        self.summary = join_distinct(
            feature(SUMMARY, "task", word) for word in list(self._roles)[:MOST_WORDS]
        )
        self._clauses = [at for at in range(1, len(task.words)) if task.breaks_at(at)]
        self._matches: dict[Words, TaskMatch] = {}
        self._options: dict[str, Option] = {}
        self._menus: dict[tuple[str, ...], Menu] = {}
        self._pages: dict[str, TextPage] = {}
        self._progress: dict[tuple[frozenset[int], frozenset[int]], bytes] = {}

    def option(self, text: str) -> Option:
        return self._options.get(text) or _cached(self._options, text, self._read_option(text))

    def menu(self, commands: tuple[str, ...]) -> Menu:
        menus = self._menus
        return menus.get(commands) or _cached(menus, commands, self._read_menu(commands))

    def page(self, text: str) -> TextPage:
        return self._pages.get(text) or _cached(self._pages, text, self._read_page(text))

    def mentions(self, name: str, page: TextPage) -> tuple[bytes, bytes]:
        """A name's features while the page is shown, and afterwards."""
        if known := page.mentions.get(name):
            return known
        lines = [line for line, sentence in enumerate(page.sentences) if name in sentence.names]
        phrase, found = tuple(name.split()), []
        for line in lines if len(lines) <= MOST_MENTIONS else ():
            passage, rank = page.sentences[line].passage, None
            is_short, is_list = len(passage.words) <= SHORT, len(passage.words) > LONG
            if page.overlaps and passage.words[0] == name:
                rank = line, sum(overlap > page.overlaps[line] for overlap in page.overlaps)
            roles = () if is_list else page.sentence_roles[line]
            record = passage.words if self.style.calls and not is_list else ()
            others = tuple([word for word in record if word not in phrase])
            found.append(
                Mention(surroundings(phrase, passage), is_short, is_list, roles, others, rank)
            )
        known = page.mentions[name] = mention_features(tuple(found))
        return known

    def progress(self, done: frozenset[int], offered: frozenset[int]) -> bytes:
        """Features of how many of the task's clauses are done, are on offer, and are neither."""
        if (known := self._progress.get((done, offered))) is not None:
            return known
        counts = Counter((self._task.marks[at], at in done, at in offered) for at in self._clauses)
        features = [
            feature(HISTORY, "clauses", *kind, count)
            for kind, total in counts.items()
            for count in range(min(total, 2))
        ]
        return _cached(self._progress, (done, offered), b"".join(features))

    def _read_option(self, text: str) -> Option:
        command, style = parse_command(text, self.style), self.style
        words = command.words
        if command.arguments is not None:
            match = match_call(self._task, command.verb, command.arguments)
        else:
            if style.numbered:  # things of a kind are alike, unless the task gives the number
                words = tuple([word for word in words if word in self._roles or not word.isdigit()])
            key = words or command.words
            match = self._matches.get(key) or _cached(
                self._matches, key, match_words(self._task, key, style.fillers)
            )
        return _option(text, style, match, words[-1] if words else "")

    def _read_menu(self, commands: tuple[str, ...]) -> Menu:
        options = [self._options.get(text) or self.option(text) for text in commands]
        columns: Any = zip(*options, strict=True) if options else [()] * len(Option._fields)
        _, matches, names, keys, parts, wordings = columns
        if not self.style.numbered:
            ordered = zip(parts, _order_features(options), strict=True)
            parts = [(first + order, *slots) for (first, *slots), order in ordered]
        offered = dict.fromkeys(_joined([match.offered for match in matches]))
        is_ambiguous = len(set(wordings)) < len(commands) and not self.style.calls
        return Menu(
            _joined(keys),
            _joined(parts),
            set(_joined(names)),
            frozenset(_joined([match.clauses for match in matches if match.clauses])),
            b"".join(list(offered)[:MOST_WORDS]),
            "\n".join(sorted(commands)),
            telling_symbols(commands) if is_ambiguous else frozenset(),
        )

    def _roles_in(self, sentence: Sentence) -> tuple[object, ...]:
        """The roles of the task's words that it holds. If there are many, it restates the task,
        and gets the numbers 0, 1, ... instead: one for each tenth of the task's words."""
        shared = [role for word, role in self._roles.items() if word in sentence.names]
        if len(shared) <= MOST_ROLES:
            return tuple(shared)
        return tuple(range(10 * len(shared) // len(self._roles)))

    def _read_page(self, text: str) -> TextPage:
        shown, style = text if text == self.text else text.replace(self.text, ""), self.style
        if style.calls:  # each record of a JSON result is a sentence
            shown = _BETWEEN_RECORDS.sub("\n", shown)
        parts = [parse_sentence(passage, style) for passage in sentences(shown)]
        roles, sentence_roles, summary = _telling_roles(tuple(map(self._roles_in, parts)))
        words = dict.fromkeys(chain.from_iterable([part.features for part in parts]))
        unique: list[Words] = []
        if not style.numbered and 2 <= len(parts) <= MOST_COUNTED:
            holders = Counter(word for part in parts for word in set(part.passage.words))
            short = [part.passage.words for part in parts if len(part.passage.words) <= SHORT]
            unique = [tuple(word for word in each if holders[word] == 1) for each in short]
        names = [part.names for part in parts]
        return TextPage(
            text,
            parts,
            names[0] if len(names) == 1 else frozenset().union(*names),
            roles,
            sentence_roles,
            summary,
            b"".join(list(words)[:MOST_WORDS]),
            unique,
            [len(held & self._names) for held in names] if len(names) > 3 else [],
        )


@lru_cache(2**13)
def _option(text: str, style: Style, match: TaskMatch, last_word: str) -> Option:
    """Most commands have nothing to do with the task, so tasks share them."""
    command = parse_command(text, style)
    parts, names = [command.features + match.features], []
    for slot, name in command.names:
        if name not in style.fillers or name == last_word:
            parts.append(slot)
            names.append(name)
    keys = f"\n{text}", *names  # no name holds a line break
    return Option(command, match, tuple(names), keys, tuple(parts), " ".join(command.words))


@lru_cache(2**12)
def _telling_roles(
    of_sentences: tuple[tuple[object, ...], ...],
) -> tuple[tuple[object, ...], list[tuple[object, ...]], bytes]:
    """The roles that a page holds at most twice, each sentence's share, and their features."""
    counts = Counter(chain.from_iterable(of_sentences))
    rare = [role for role, count in counts.items() if count <= 2 or isinstance(role, int)]
    roles = tuple(rare[: 2 * MOST_ROLES])
    shares = [tuple(role for role in own if role in roles) for own in of_sentences]
    return roles, shares, b"".join([feature(SUMMARY, "shows", role) for role in roles])


def _order_features(options: list[Option]) -> list[bytes]:
    """Each command's place among those with its verb: in the list, and in the task."""
    places: dict[str, set[int]] = {}
    for span, place in chain.from_iterable(option.match.spans for option in options):
        places.setdefault(span, set()).add(place)
    counts, features = dict[str, int](), []
    for option in options:
        verb = option.command.verb
        counts[verb] = counts.get(verb, 0) + 1
        features.append(feature(HISTORY, "listed", verb, min(counts[verb], SHORT)))
        for span, place in option.match.spans:
            earlier = sum(other < place for other in places[span])
            features[-1] += feature(HISTORY, "turn in the task", span, min(earlier, MOST_COUNTED))
    return features


_task = lru_cache(MOST_TASKS)(Task)


@lru_cache(MOST_TASKS)
def read_task(task: str, text: str, commands: tuple[str, ...], reads_calls: bool) -> Task:
    """The opening text and commands show the game's `Style`. With no task, the text is the task."""
    if reads_calls and any(map(read_calls, commands)):
        return _task(task or text, Style(calls=True))
    shown, parsed = set(read(text).phrases(2)), list(map(read, commands))
    pairs = chain.from_iterable(list(command.phrases(2))[1:] for command in parsed)
    numbered = any(pair in shown and pair.rpartition(" ")[2].isdigit() for pair in pairs)
    counts = Counter(
        word for c in parsed if len(c.words) <= MOST_COUNTED for word in set(c.words[1:-1])
    )
    fillers = frozenset(word for word, n in counts.items() if n > max(3, len(commands) / 2))
    return _task(task or text, Style(numbered, fillers))
