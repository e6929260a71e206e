"""Running totals of the effort and waste in a run. They are the features that a profile weighs."""

import re
from dataclasses import dataclass, field
from zlib import crc32

from beacon_rl.progress import Evidence, Progress
from beacon_rl.progress.bounded import trim
from beacon_rl.progress.calls import canonical
from beacon_rl.progress.patterns import encoded

FEATURES = ("steps", "stale", "failed", "repeated", "similar", "written", "read")
WEIGHTS = {name: 1.0 if name == "steps" else 4.0 for name in FEATURES}

SIMILAR = 0.7  # the share of their words that two calls must have in common
RECENT_CALLS = 4
WRITTEN_UNIT, READ_UNIT = 1000, 4000  # characters of arguments, and of results
MAX_UNITS = 8  # a step, so that one huge call cannot stop a run

_WORD = re.compile(rb"[\w\x80-\xff]+")


@dataclass
class Tallies:
    totals: dict[str, float] = field(default_factory=lambda: dict.fromkeys(FEATURES, 0.0))
    recent: list[list[int]] = field(default_factory=list)  # short hashes of each call's words
    before: dict[str, float] = field(default_factory=dict)  # the totals when this turn began

    def count(self, step: Progress, seen: Evidence, same_turn: bool) -> None:
        arguments = canonical("", seen.arguments)
        if not same_turn:
            self.before = dict(self.totals)
        words = {crc32(word) & 0xFFFF for word in _WORD.findall(encoded(arguments[:400]))}
        similar = False
        for other in self.recent:
            shared = len(words.intersection(other))
            if similar := shared >= SIMILAR * (len(words) + len(other) - shared) > 0:
                break
        self.recent.append(sorted(words))
        trim(self.recent, RECENT_CALLS)
        totals = self.totals
        totals["steps"] += 1
        totals["stale"] += not step.fresh
        totals["failed"] += seen.failed
        totals["repeated"] += step.novelty.repeated
        totals["similar"] += similar
        totals["written"] += min(len(arguments) / WRITTEN_UNIT, MAX_UNITS)
        totals["read"] += min(len(seen.output) / READ_UNIT, MAX_UNITS)
