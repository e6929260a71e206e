"""Turns an episode's texts and commands into the text policy's observations.

An observation is an array of 32-bit numbers:

    4 numbers     how many of the situation's features lie at each level or below
    situation     its features, by level
    each command  `COMMAND`, its own features, and for each of its names a slot and then that
                  name's features

The network mixes a slot into the features that follow it, which tells "take X" from "drop X". So a
name's features are made once, however many commands hold it, and most steps only join bytes.
"""

import copy
import struct
import threading
from functools import lru_cache
from itertools import repeat
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from beacon_rl.progress.info import state_key
from beacon_rl.train.text.features import (
    ALONE,
    BIAS,
    HISTORY,
    MOST_COUNTED,
    MOST_WORDS,
    REPEATED,
    STILL_OFFERED,
    SUMMARY,
    USED,
    WORDS,
    feature,
    join_distinct,
    short_hash,
    split,
)
from beacon_rl.train.text.task import Option, TextPage, read_task

Known = dict[str, bytes]  # the features of each name, and of each command's use
_Step = tuple[str, str, tuple[str, ...], bool]  # the arguments of `EpisodeReader.step`
_MOST_BYTES = 4 * MOST_WORDS
_pack_levels = struct.Struct("4i").pack
_text_key = lru_cache(2**12)(state_key)


class EpisodeReader:
    """One episode, as far as it has been seen. With `reads_calls`, JSON commands are tool calls."""

    def __init__(
        self, task: str, text: str, commands: tuple[str, ...], reads_calls: bool = True
    ) -> None:
        self._task = read_task(task, text, commands, reads_calls)
        self._known: Known = {}
        self._names: set[str] = set()  # that any command has held
        self._pages: dict[str, TextPage] = {}  # the earlier ones, by their text
        self._words: set[bytes] = set()  # of those
        self._latest_words = b""
        self._uses: dict[str, int] = {}  # of each command
        self._pattern_uses: dict[str, int] = {}  # how many commands of each pattern were used
        self._tried: dict[object, tuple[str, ...]] = {}  # in each situation
        self._verb, self._streak, self._steps = "", 0, 0
        self._last_step, self._done = feature(SUMMARY, "start"), b""
        self._still_offered: dict[str, Option] = {}  # played, and on offer ever since
        self._opening_commands = commands
        self._unlocked = 0  # a hash of the played commands that are new, and name the task's things
        self._see(text, commands)

    def step(self, played: str, text: str, commands: tuple[str, ...], failed: bool = False) -> None:
        """Take in a command, and the text and the commands that followed it."""
        option = self._task.option(played)
        key, verb, pattern = option.keys[0], option.command.verb, option.match.pattern
        if key not in self._tried_here:
            self._tried[self._situation] = *self._tried_here, key
        self._remember_page()
        if failed and self._task.style.calls:
            pattern = f"{verb} failed"
        uses = self._uses[played] = self._uses.get(played, 0) + 1
        if uses == 1 and option.match.spans and played not in self._opening_commands:
            self._unlocked ^= short_hash(played)
        self._see(text, commands)

        self._still_offered[played] = option
        for gone in [command for command in self._still_offered if command not in commands]:
            del self._still_offered[gone]
        self._known[key] = _use_features(verb, min(uses, 3), self._page.roles)
        if uses == 1 or (
            option.command.arguments is not None and pattern not in self._pattern_uses
        ):
            count = self._pattern_uses[pattern] = self._pattern_uses.get(pattern, 0) + 1
            if count <= 3 and len(self._done) < _MOST_BYTES:
                self._done += feature(SUMMARY, "did", pattern, count)
        if option.command.arguments is not None:
            self._note_result(option, key, failed)
        self._steps += 1
        self._streak, self._verb = self._streak + 1 if verb == self._verb else 1, verb
        self._last_step = _command_features(pattern, option.command.kind, verb, self._streak)
        self._last_step += _time_features(self._steps, text in self._pages)

    def features(self) -> NDArray[np.int32]:
        task, menu, page, known = self._task, self.menu, self._page, self._known.copy()
        for name in menu.names & page.names:
            known[name] = known.get(name, b"") + task.mentions(name, page)[0]
        if page.unique_words:
            self._add_neighbours(known)
        for key in self._tried_here:
            known[key] += REPEATED
        done: frozenset[int] = frozenset()
        for option in self._still_offered.values():
            known[option.keys[0]] += STILL_OFFERED
            if option.match.clauses:
                done |= option.match.clauses
        history = b"".join((BIAS, self._last_step, self._done, task.progress(done, menu.clauses)))
        summary = b"".join((history, task.summary, page.summary, menu.summary))
        words = b"".join((summary, page.words, self._latest_words))
        levels = _pack_levels(1, len(history) // 4, len(summary) // 4, len(words) // 4)
        pieces = [levels + words] * (1 + 2 * len(menu.keys))
        pieces[1::2], pieces[2::2] = menu.parts, map(known.get, menu.keys, repeat(b""))
        return np.frombuffer(b"".join(pieces), np.int32)

    def state_key(self) -> int:
        """The text, the commands, and what has been done to the things that the task names."""
        return _text_key(self._page.text) ^ _text_key(self.menu.listing) ^ self._unlocked

    def branch(self) -> "EpisodeReader":
        """A copy, to take a step with. This reader's own `features` no longer hold."""
        self._remember_page()
        twin = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, dict | set):
                setattr(twin, name, value.copy())
        return twin

    def _see(self, text: str, commands: tuple[str, ...]) -> None:
        self._page, self.menu = self._task.page(text), self._task.menu(commands)
        self._situation = text, self.menu.listing, self._unlocked
        self._tried_here = self._tried.get(self._situation, ())
        if not self.menu.names <= self._names:
            new = self.menu.names - self._names
            self._names |= new
            for page in self._pages.values():
                self._note_mentions(new, page)

    def _remember_page(self) -> None:
        """Move the page that is being left into the memory."""
        if (page := self._page).text in self._pages:
            return
        self._pages[page.text] = page
        self._note_mentions(self._names, page)
        words, as_set = _as_earlier(page.words)
        if not as_set <= self._words:
            new = [word for word in words if word not in self._words]
            self._words |= as_set
            self._latest_words = b"".join([self._latest_words, *new])[-2 * _MOST_BYTES :]

    def _note_mentions(self, names: set[str], page: TextPage) -> None:
        known, task = self._known, self._task
        for name in names & page.names if page.text != task.text else ():
            later = task.mentions(name, page)[1]
            known[name] = _merged(known[name], later) if name in known else later

    def _note_result(self, option: Option, key: str, failed: bool) -> None:
        """A call's result is about its arguments, even if it does not repeat them."""
        tool = option.command.verb
        result = feature(HISTORY, "given to", tool, failed)
        result += b"".join([feature(HISTORY, "gave", tool, role) for role in self._page.roles])
        result += b"".join([feature(ALONE, "gave", word) for word in split(self._page.words)])
        self._known[key] += feature(HISTORY, "failed", failed)
        for _, words in option.command.arguments or ():
            name = " ".join(words)
            self._known[name] = _merged(self._known.get(name, b""), result, 2 * _MOST_BYTES)

    def _add_neighbours(self, known: Known) -> None:
        """In "north is the mill", `north` takes on how earlier pages mentioned the mill."""
        page = self._page
        earlier = list(self._pages.values())[-MOST_COUNTED:]
        for words in page.unique_words:
            if names := [word for word in words if word in self.menu.names]:
                others = [word for word in words if word not in names]
                features = join_distinct(
                    feature(HISTORY, "beside", "earlier after", sentence.before(at))
                    for old in earlier
                    if old.text != page.text
                    for word in others
                    if word in old.names
                    for sentence, held, _ in old.sentences
                    if word in held and sentence.text not in page.text
                    for at in sentence.find((word,))
                )
                for name in names:
                    known[name] += features


class Reading:
    """The `features` after some steps. Episodes share it for as long as their steps are the same.

    Once commands differ only in a symbol, that symbol is spelled as a word. The episode is then
    read again, so that the task and earlier texts mention it too.
    """

    def __init__(
        self, reader: EpisodeReader, steps: list[_Step], spellings: dict[int, str] | None
    ) -> None:
        """The first step holds the task in place of a command. `spellings` are those so far, for
        `str.translate`, or None if symbols are not read."""
        while spellings is not None and reader.menu.symbols:
            new = {ord(each): f" u{ord(each):x} {each}" for each in reader.menu.symbols}
            if new.keys() <= spellings.keys():
                break
            spellings = spellings | new
            reader = EpisodeReader(*_spelled(steps[0], spellings)[:3])
            for step in steps[1:]:
                reader.step(*_spelled(step, spellings))
        self.features, self.state_key = reader.features(), reader.state_key
        self._reader, self._steps, self._spellings = reader, steps, spellings
        self._next: dict[_Step, Reading] = {}
        # How many episodes are here. The last to leave takes the reader with it, so a reading
        # that all have left cannot be used again.
        self.episodes = 0

    def after(self, step: _Step) -> "Reading":
        """Move one episode on by a step."""
        self.episodes -= 1
        reading = self._next.get(step)
        if not (reading and reading.episodes):
            reader, steps = self._reader, self._steps
            if self.episodes:
                reader, steps = reader.branch(), steps.copy()
            reader.step(*_spelled(step, self._spellings))
            steps.append(step)
            reading = self._next[step] = Reading(reader, steps, self._spellings)
        reading.episodes += 1
        return reading


_openings: WeakValueDictionary[object, Reading] = WeakValueDictionary()


def opening(task: str, text: str, commands: tuple[str, ...], version: int | None) -> Reading:
    """Begin an episode. Version 1 of the features reads neither symbols nor tool calls."""
    key = task, text, commands, version, threading.get_ident()  # threads would race for the reader
    reading = _openings.get(key)
    if not (reading and reading.episodes):
        reader = EpisodeReader(task, text, commands, reads_calls=version != 1)
        steps = [(task, text, commands, False)]
        reading = _openings[key] = Reading(reader, steps, None if version == 1 else {})
    reading.episodes += 1
    return reading


def _spelled(step: _Step, spellings: dict[int, str] | None) -> _Step:
    if not spellings:
        return step
    played, text, *commands = (each.translate(spellings) for each in (*step[:2], *step[2]))
    return played, text, tuple(commands), step[3]


@lru_cache(2**14)
def _merged(known: bytes, new: bytes, most: int = _MOST_BYTES) -> bytes:
    return join_distinct(split(known + new)) if len(known) < most else known


@lru_cache(2**12)
def _use_features(verb: str, uses: int, roles: tuple[object, ...]) -> bytes:
    showed = [feature(HISTORY, "showed", verb, role) for role in roles]
    return b"".join([USED, feature(HISTORY, "used", verb, uses), *showed])


@lru_cache(2**12)
def _command_features(pattern: str, kind: str, verb: str, streak: int) -> bytes:
    parts = ("last", pattern), ("last command", kind), ("streak", verb, min(streak, MOST_COUNTED))
    return b"".join([feature(SUMMARY, *part) for part in parts])


@lru_cache(2**12)
def _time_features(steps: int, is_old_page: bool) -> bytes:
    time = steps if steps < MOST_COUNTED else -steps // 4
    return feature(SUMMARY, "time", time) + feature(SUMMARY, "old", is_old_page)


@lru_cache(2**12)
def _as_earlier(words: bytes) -> tuple[tuple[bytes, ...], frozenset[bytes]]:
    earlier = tuple(dict.fromkeys([feature(WORDS, "earlier", word) for word in split(words)]))
    return earlier, frozenset(earlier)
