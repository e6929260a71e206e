"""Cutting text into lines, words and phrases, in any script, so that its novelty can be measured.

A phrase is a run of words of some 20 bytes that holds no digit and lies within one passage:
a sentence, a field or a quotation. So old text in a new order, or cut at new places, has no unseen
phrase. Only the words that start with certain letters are sampled.
"""

import string
from collections.abc import Set
from itertools import islice
from typing import NamedTuple
from zlib import crc32

from beacon_rl.progress.output import encoded
from beacon_rl.progress.patterns import lazy

PLENTY = 16  # new words, after which there is no need to count on
EXCERPT = 70  # bytes; a longer passage may have been cut in the middle of a word
SHORT_LINE = 48  # bytes: it may well have no sampled phrase, and so counts as one itself

_BREAKS = '\n\r\t":|[]{}<>'  # these end a passage
_SPACES = "".join(set(string.punctuation) - set(_BREAKS + "_-"))
_PLAIN = bytes.maketrans(
    (_BREAKS + _SPACES + string.digits).encode(),
    b"\n" * len(_BREAKS) + b" " * len(_SPACES) + b"0" * 10,
)
_ZERO = ord("0")
_PHRASE = lazy(rb" (?=([abcdfhlpqu\xc0-\xff][^\n\v0]{19}[^\n\v0 ]*+)(?!0))")
_WIDE_BREAK = lazy("[«»¿¡·\u2010-\u2bff\u3000-\u3004\u3008-\u301f\uff01-\uff0f\uff1a-\uff1f]")
_UNSPACED = lazy("([\u0e00-\u0eff\u3005-\u9fff])")  # Thai, Lao, kana and Chinese


class Text(NamedTuple):
    """A lower-case text, taken apart."""

    lines: dict[int, bytes]  # by their hashes
    phrases: dict[int, bytes]
    words: frozenset[bytes]
    plain: bytes  # one field a line, with each digit as 0 and each sentence's end as \v

    def new_words(self, unseen: Set[int], own: Set[bytes]) -> int:
        """How many words without a digit are `unseen`, and are not the agent's `own`."""
        found = (word for word in self.words if _ZERO not in word and crc32(word) in unseen)
        new = set(islice((word for word in found if not _is_own(word, own)), PLENTY))
        if 0 < len(new) < PLENTY:
            for passage in self.plain.split(b"\n"):
                if len(passage) > EXCERPT and (words := passage.split()):
                    new -= {words[0], words[-1]}
        return len(new)

    def has_new_share(self, share: float, unseen: Set[int], own: Set[bytes]) -> bool:
        """Whether more than `share` of the phrases in the `unseen` lines are unseen too."""
        lines = self.unseen_lines(unseen)
        size = sum(map(len, lines))
        if not size:
            return False
        needed = share * len(self.phrases) * size / sum(map(len, self.lines.values()))
        for key in self.phrases.keys() & unseen:
            needed -= own.isdisjoint(self.phrases[key].split())
            if needed < 0:
                return True
        short = [_plain(line) for line in lines if len(line) < SHORT_LINE]
        new = [
            p for p in short if _ZERO not in p and len(p.split()) > 1 and own.isdisjoint(p.split())
        ]
        return sum(map(len, new)) > share * size

    def unseen_lines(self, unseen: Set[int]) -> list[bytes]:
        return [line for key, line in self.lines.items() if key in unseen]


NO_TEXT = Text({}, {}, frozenset(), b"")


def read_text(text: str) -> Text:
    """Take apart a lower-case text."""
    if not text:
        return NO_TEXT
    raw = encoded(text)
    rows = list(map(bytes.strip, raw.splitlines()))
    lines = dict(zip(map(crc32, rows), rows, strict=True))
    lines.pop(0, None)  # the hash of an empty line
    plain = b" %b\n" % _plain(raw).replace(b"\n", b"\n ")
    found = _PHRASE().findall(plain)
    phrases = dict(zip(map(crc32, found), found, strict=True))
    return Text(lines, phrases, frozenset(plain.split()), plain)


def without_numbers(line: bytes) -> bytes:
    """The words of a line that hold no digit."""
    return b" ".join([word for word in _plain(line).split() if _ZERO not in word])


def _plain(raw: bytes) -> bytes:
    if not raw.isascii():  # where a script has no spaces, each character is a word
        text = _WIDE_BREAK().sub("\n", raw.decode(errors="replace"))
        raw = encoded(" ".join(filter(None, _UNSPACED().split(text))))
    return raw.replace(b"...", b"\n").replace(b". ", b"\v ").translate(_PLAIN)


def _is_own(word: bytes, own: Set[bytes]) -> bool:
    return word in own or own >= set(word.replace(b"_", b"-").split(b"-"))
