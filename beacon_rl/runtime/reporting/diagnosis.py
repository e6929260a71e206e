"""Telling amnesia, a loop and a lack of gradient apart, since their cures differ."""

from dataclasses import dataclass, field
from itertools import pairwise

from beacon_rl.progress.bounded import trim
from beacon_rl.progress.evidence import file_key
from beacon_rl.progress.tracker import Reading
from beacon_rl.runtime.verdicts import Cause

WINDOW = 12  # steps judged
MAX_PERIOD, MAX_SOURCES = 24, 100


@dataclass(eq=False, repr=False)
class Symptoms:
    """The recent calls, and which of them read again what a compaction had removed."""

    calls: list[int] = field(default_factory=list)
    rereads: list[bool] = field(default_factory=list)  # for each stale step of this stall
    in_context: list[int] = field(default_factory=list)  # files and calls since the compaction
    removed: list[int] = field(default_factory=list)  # those from before it
    compactions: int = 0  # since the last change or milestone

    def compacted(self) -> None:
        self.removed = list(dict.fromkeys(self.removed + self.in_context))[-MAX_SOURCES:]
        self.in_context = []
        self.compactions += 1

    def record(self, seen: Reading, fresh: bool, calm: bool) -> bool:
        """Note a step, and say whether it read again what a compaction had removed."""
        source = file_key(seen.call.path) if seen.call.path else seen.evidence.call
        reread = False
        if source not in self.in_context:
            reread = source in self.removed and not (fresh or seen.failed or seen.evidence.write)
            self.in_context.append(source)
            trim(self.in_context, MAX_SOURCES)
        self.calls.append(seen.evidence.call)
        trim(self.calls, WINDOW + MAX_PERIOD)
        if not fresh:
            self.rereads.append(reread)
            trim(self.rereads, 2 * WINDOW)
        elif calm:
            self.rereads.clear()
        return reread

    def cause(self) -> Cause:
        if sum(self.rereads) > 0.4 * len(self.rereads):
            return Cause.AMNESIA
        size = min(max(len(self.rereads), 4), WINDOW)
        # In a loop, a call is followed by the one that followed it before.
        pairs = list(pairwise(self.calls))
        recent = range(len(pairs))[-size:]
        again = sum(pairs[index] in pairs[:index] for index in recent)
        return Cause.LOOP if again >= 0.6 * len(recent) else Cause.NO_GRADIENT
