"""Hashed features of a command and of a sentence, whatever the task.

A *name* is a word or a short phrase that a command holds, such as "key" or "shelf 2". What carries
over to unseen names is how a name is mentioned. If a recipe says "roast the X", then "cook X in
oven" has the same features for every X.

A stored policy is a weight for each feature, so a change to any feature, or to the words that are
hashed for it, needs a new `env.text_features`.
"""

import struct
import zlib
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from beacon_envs.calls import ToolCall, read_calls
from beacon_rl.progress.calls import as_text
from beacon_rl.train.text.passages import Passage, Words, read

# Every feature has a *level*. A command's feature is crossed with the situation's features of its
# own level and below, so a higher level can learn more, and costs more. The situation has:
ALONE = 0  # a constant
HISTORY = 1  # what the player has done
SUMMARY = 2  # the task's words, the last command, and the kinds of command on offer
WORDS = 3  # the words of this text and of earlier ones
ID_BITS = 24  # the bits above them hold the level
COMMAND = -1  # begins a command's features; it is also the slot that changes nothing

MOST_WORDS = 48  # of the task, and of a text, that become features
MOST_COUNTED = 8  # later places in a list or a command count as this one
SHORT, LONG = 16, 40  # words in a sentence: a short one may hold a sequence, a long one is a list
VALUE_WORDS = 4  # an argument's value is known by this many of its last words


class Style(NamedTuple):
    """How a game words its commands."""

    numbered: bool = False  # it tells things apart by number, so that "shelf 2" is one name
    fillers: frozenset[str] = frozenset()  # words that name nothing, such as the "to" of "go to"
    calls: bool = False  # they are tool calls in JSON


def short_hash(parts: object) -> int:
    # A CRC alone is linear, which would make the crosses of similar words collide.
    return (zlib.crc32(ascii(parts).encode()) * 0x9E3779B97F4A7C15 >> 32) % (1 << ID_BITS)


@lru_cache(2**16)
def feature(level: int, *parts: object) -> bytes:
    """Features are kept as four bytes each, since joining bytes is far faster than arrays."""
    return struct.pack("i", level << ID_BITS | short_hash((level, parts)))


def _slot(*parts: object) -> bytes:
    """Where a name stands, such as first after "take". It is negative, as no feature is."""
    return struct.pack("i", ~(short_hash(parts) or 1))


def join_distinct(features: Iterable[bytes]) -> bytes:
    return b"".join(dict.fromkeys(features))


def split(features: bytes) -> list[bytes]:
    return [features[at : at + 4] for at in range(0, len(features), 4)]


BIAS = feature(ALONE, "bias")
NAMED = feature(HISTORY, "named in the task")
USED = feature(HISTORY, "used")
STILL_OFFERED = feature(HISTORY, "used, and on offer ever since")
REPEATED = feature(HISTORY, "tried in this very situation")
_BEGIN = struct.pack("i", COMMAND)


class ParsedCommand(NamedTuple):
    words: Words
    verb: str  # its first word, unless it has no other; or its tool
    kind: str  # without its numbers
    features: bytes
    names: tuple[tuple[bytes, str], ...]  # each after its slot
    arguments: tuple[tuple[str, Words], ...] | None = None  # of a call, with each value's words


@lru_cache(2**14)
def parse_command(text: str, style: Style) -> ParsedCommand:
    if style.calls and len(calls := read_calls(text)) == 1:
        return _parse_call(calls[0])
    words = read(text).words or (text,)
    verb = words[0] if len(words) > 1 else ""
    kind = " ".join([words[0], *(word for word in words[1:] if not word.isdigit())][:MOST_COUNTED])
    features = [feature(WORDS, "command", kind), feature(SUMMARY, "verb", verb)]
    parts: list[str] = []
    for word in words[1:MOST_COUNTED]:
        if style.numbered and parts and word.isdigit():
            parts[-1] += f" {word}"
        else:
            parts.append(word)
            if len(words) > 2 or word.isdigit():
                is_quantity = word.isdigit() and not style.numbered
                features.append(feature(WORDS if is_quantity else ALONE, verb, word))
    names = [(_slot("verb", not parts), words[0])]
    if any(" " in part for part in parts):
        kept = [part for part in parts if " " in part or part in (parts[0], parts[-1])]
        names = [(_slot(verb, at, len(kept)), part) for at, part in enumerate(kept)]
    elif len(parts) < 2:
        names += [(_slot(verb), part) for part in parts]
    else:
        first = " ".join(parts[:2])
        names += [(_slot(verb, at), name) for at, name in enumerate((parts[0], first, parts[-1]))]
        if len(parts) > 2:  # what is said of the first thing may decide the last, and the reverse
            names += [(_slot(verb, 0, parts[-1]), parts[0]), (_slot(verb, "second"), parts[1])]
            features += [feature(ALONE, verb, part, parts[-1]) for part in parts[:-1]]
    return ParsedCommand(words, verb, kind, _BEGIN + join_distinct(features), tuple(names))


def _parse_call(call: ToolCall) -> ParsedCommand:
    """The tool is the verb, and each argument's value is a name in a slot of its own."""
    tool, given = call
    pairs = given.items() if isinstance(given, dict) else [("", given)]
    values = {key: as_text(value) for key, value in pairs}
    arguments = {key: read(value).words[-VALUE_WORDS:] for key, value in values.items()}
    named = {key: " ".join(words) for key, words in arguments.items() if words}
    kind = " ".join([tool, *values.values()])
    features = [feature(WORDS, "tool", tool)]
    features += [feature(WORDS, tool, key, value) for key, value in values.items()]
    features += [feature(SUMMARY, "command", kind)] * (len(values) > 1)
    names = [(_slot(tool, key), name) for key, name in named.items()]
    if 1 < len(values) <= 3:  # what is said of one argument may decide another
        names += [
            (_slot(tool, key, other, value), name)
            for key, name in named.items()
            for other, value in values.items()
            if other != key
        ]
    if own_words := read(tool).words[-VALUE_WORDS:]:  # a result may say which tool to call
        names.append((_slot("tool"), " ".join(own_words)))
    joined = _BEGIN + join_distinct(features)
    return ParsedCommand((kind,), tool, kind, joined, tuple(names), tuple(arguments.items()))


class Sentence(NamedTuple):
    passage: Passage
    names: frozenset[str]  # all that it could hold
    features: tuple[bytes, ...]  # itself, if it is short, and each of its words


@lru_cache(2**13)
def parse_sentence(passage: Passage, style: Style) -> Sentence:
    words = passage.words
    names = set(words)
    for size in range(2, VALUE_WORDS + 1 if style.calls else 3):
        names.update(passage.phrases(size))
    if style.numbered:  # such names are many, and have features of their own
        pairs = zip(words, (*words[1:], ""), strict=False)
        words = tuple([word for word, after in pairs if not (word.isdigit() or after.isdigit())])
    features = [feature(WORDS, "sentence", *words)] if len(passage.words) <= SHORT else []
    features += [feature(WORDS, "word", word) for word in dict.fromkeys(words)]
    return Sentence(passage, frozenset(names), tuple(features))


class Mention(NamedTuple):
    """What surrounds a name in a sentence. Many names share one, so its features are cached."""

    places: tuple[tuple[str, str, object, int], ...]  # two words before, one before, after, place
    is_short: bool
    is_list: bool
    roles: tuple[object, ...]  # of the task's words that the sentence also holds
    other_words: Words  # in a tool's result, where they are the rest of the name's record
    rank: tuple[int, int] | None  # its line, and how many lines share more with the task


def surroundings(name: Words, sentence: Passage) -> tuple[tuple[str, str, object, int], ...]:
    if len(sentence.words) > SHORT:
        return tuple([("", sentence.before(at), "", 0) for at in sentence.find(name)])
    found = []
    for at in sentence.find(name):
        end = at + len(name)
        after = sentence.marks[end] or sentence.words[end : end + 1]
        found.append((sentence.before(at - 1), sentence.before(at), after, at))
    return tuple(found)


@lru_cache(2**14)
def mention_features(mentions: tuple[Mention, ...]) -> tuple[bytes, bytes]:
    """A name's features while the text that mentions it is shown, and afterwards."""
    return _mentioned("page", mentions), _mentioned("earlier", mentions)


def _mentioned(when: str, mentions: tuple[Mention, ...]) -> bytes:
    features = []
    for mention in mentions:
        features += [feature(HISTORY, when, "after", place[1]) for place in mention.places]
        if not mention.is_list:
            features.append(feature(HISTORY, when))
        for two_before, before, after, at in mention.places if mention.is_short else ():
            features.append(feature(ALONE, when, two_before, before))
            features.append(feature(ALONE, when, after))
            features.append(feature(HISTORY, when, "place", at))
        features += [feature(HISTORY, when, "beside", role) for role in mention.roles]
        features += [feature(ALONE, "with", word) for word in mention.other_words]
        if when == "page" and mention.rank:
            features.append(feature(HISTORY, "line", min(mention.rank[0], MOST_COUNTED)))
            features.append(feature(HISTORY, "lines nearer to the task", min(mention.rank[1], 4)))
    return join_distinct(features)
