"""Whether a step brought information or state not seen before."""

from collections.abc import Set
from typing import Any
from zlib import crc32

from beacon_rl.progress.bounded import Seen, trim
from beacon_rl.progress.evidence import Evidence, version_key
from beacon_rl.progress.numbers import Course, measures_work, numbers_in
from beacon_rl.progress.output import encoded
from beacon_rl.progress.text import FEW
from beacon_rl.progress.wording import opens_with_error

NEW_SHARE = 0.35  # of the phrases in the lines that changed
NEW_PROSE_SHARE = 0.7  # of the phrases that the agent wrote
EDGE = 0.2  # of a file's lines: a read with no more new ones only moved its window
LINES_READ = 6  # of a result's unseen lines, for their numbers
_RESTS = 1  # marks a call that has given one result twice, and so does not count its attempts
MAX_FILES, MAX_NUMBERS, MAX_CALLS = 500, 64, 64

NEWS = ["new_words", "new_phrases", "new_data", "new_measure", "new_state", "new_subject"]
"""The ways in which a step other than a write can be fresh. Each is a method of `Freshness`."""
_NEWS_OF_A_READ = NEWS[-1:] + NEWS[:-1]  # the likeliest first, for speed


class Freshness:
    """The memory of one episode. It is bounded: what was last seen long ago is new again.

    Attributes:
        news: Why the last step was fresh: one of `NEWS`, or "new_version". Empty if it was stale.
        repeated: The last step's call had been made before.
        changed: The last step changed the world, and showed nothing of the effect.
        faint: The last step's news, if any, was slight: a word or two after an error, or the edge
            of a part of a file that was read before.
    """

    def __init__(self) -> None:
        self._seen = Seen()
        self._versions: dict[int, int] = {}  # of each file
        self._courses: dict[int, Course] = {}  # of each number that moves
        self._since_change: dict[int, None] = {}  # the calls made since the world last changed
        self._steps = self._failing = 0  # the second is the last call, if it was refused
        self.news = ""
        self.repeated = self.changed = self.faint = False

    def observe(self, evidence: Evidence) -> bool:
        """Remember one step, and say whether it was fresh."""
        self._steps += 1
        unseen, role = self._seen.add(evidence.keys), evidence.shape.role
        self.repeated, self.faint, self.news = evidence.call not in unseen, False, ""
        if not unseen and evidence.call in self._since_change:
            self._seen.add({evidence.call ^ _RESTS})
        if unseen or evidence.write:
            ways = _NEWS_OF_A_READ if role == "read" else NEWS
            ways = ways if evidence.outcome in unseen else ["new_subject"]
            for way in ["new_version"] if evidence.write else ways:
                if getattr(self, way)(evidence, unseen):
                    self.news = way
                    break
        self.faint &= self.news in ("new_words", "new_phrases")
        blind = self.news == "new_subject" or (role == "action" and bool(evidence.subjects))
        self.changed = self.news == "new_version" or (bool(self.news) and blind and role != "read")
        self._failing = evidence.call if evidence.tone < 0 else 0
        if self.changed or len(self._since_change) > MAX_CALLS:
            self._since_change.clear()
        self._since_change[evidence.call] = None
        return bool(self.news)

    def has_seen(self, evidence: Evidence) -> bool:
        """Whether this call and this result are both in memory."""
        return evidence.call in self._seen and evidence.outcome in self._seen

    def new_version(self, evidence: Evidence, unseen: Set[int]) -> bool:
        """A write takes a file to a version that it has not had."""
        assert evidence.write
        file, content, whole = evidence.write
        before = self._versions.pop(file, 0)
        after = self._versions[file] = content if whole else before ^ content
        trim(self._versions, MAX_FILES)
        self._seen.add({version_key(file, before)})
        return bool(self._seen.add({version_key(file, after)}))

    def new_words(self, evidence: Evidence, unseen: Set[int]) -> bool:
        """The result has a word that neither a tool nor the agent has used."""
        result = evidence.result
        count = result.new_words(unseen, evidence.said.words)
        again = evidence.call in self._since_change
        between_refusals = again and evidence.call != self._failing
        if count < FEW and self._failing and (between_refusals or evidence.tone < 0):
            self.faint = True
            return count > 0 and not again
        if evidence.shape.path and not self.repeated:
            self.faint = len(result.lines.keys() & unseen) < EDGE * len(result.lines)
        return count > 0

    def new_phrases(self, evidence: Evidence, unseen: Set[int]) -> bool:
        """The result says something new in known words."""
        if self.faint and evidence.tone < 0:
            return False
        is_file = evidence.shape.is_file and evidence.shape.path and evidence.tone >= 0
        own = frozenset() if is_file else evidence.said.words
        return evidence.result.is_new(NEW_SHARE, unseen, own)

    def new_data(self, evidence: Evidence, unseen: Set[int]) -> bool:
        """A new command gives other figures, or a new look-up gives mostly new rows of them."""
        call, result = evidence.shape, evidence.result
        if (self.repeated and not call.advances) or call.role not in (None, "read"):
            return False
        last = result.source[-400:].rpartition("\n")[2].lower()
        if evidence.tone < 0 and (evidence.failed or evidence.brief or opens_with_error(last)):
            return False
        lines, (count, share) = result.unseen_lines(unseen), result.figures()
        is_id = evidence.brief and share > 0.3 and not unseen.isdisjoint(evidence.codes)
        if call.searches or (is_id and call.advances):  # a search's ranks and scores are no data
            return is_id
        is_table = share > (0.5 if call.in_words else 0.2) and 2 * len(lines) >= len(result.lines)
        if not (is_table or (call.command and call.role is None)):
            return False
        own, rows = {n.value for n in numbers_in(encoded(evidence.said.source))}, set()
        for line in lines[-LINES_READ:]:
            values = [n.value for n in numbers_in(line) if n.kind not in ("time", "attempts")]
            if not own.issuperset(values):
                rows.add(crc32(repr(values).encode()))
        return bool(self._seen.add(rows)) or (is_table and share > 0.5 and count > len(own) + FEW)

    def new_measure(self, evidence: Evidence, unseen: Set[int]) -> bool:
        """A number that measures the work has moved."""
        call, brief = evidence.shape, evidence.brief
        asks = call.role == "read" or call.searches or (call.role is None and call.in_words)
        if not self.repeated and (asks or evidence.failed):  # its numbers may be the call's own
            return False
        lines = evidence.result.unseen_lines(unseen)
        if len(lines) > LINES_READ:
            lines = lines[:2] + lines[2 - LINES_READ :]
        numbers = {number.label: number for line in lines for number in numbers_in(line)}
        tried, fresh = evidence.call not in self._since_change, False
        failed = evidence.failed or (evidence.tone < 0 and (tried or not brief))
        for label, value, kind in numbers.values():
            if not self.repeated and kind != "work":
                continue
            value = float(f"{value:.5g}")  # it is stored, and a long number may be a secret
            if before := self._courses.get(label):
                now = self._courses[label] = before.then(value, self._steps)
                if evidence.call ^ _RESTS in self._seen:
                    now = now._replace(rested=True)
                fresh |= measures_work(kind, before, now, tried, brief, failed)
            else:
                # Of a long one that has never moved, only a hash is kept.
                first = self._seen.add({label, crc32(b"%a" % value, label)})
                if len(first) == 1 or value < 1000:
                    self._courses[label] = Course(self._steps, value, value, value)
                unnamed = kind in ("amount", "plain") and tried and brief
                fresh |= bool(first) and not failed and (kind == "work" or unnamed)
        trim(self._courses, MAX_NUMBERS)
        return fresh

    def new_state(self, evidence: Evidence, unseen: Set[int]) -> bool:
        """A call made before shows known things in a new mix, such as a list that got shorter."""
        changed = len(evidence.result.lines.keys() & unseen)
        if not self.repeated or (self.faint and changed and evidence.tone < 0):
            return False
        if evidence.state in unseen:
            # An id that has come up before names something. One that has not may be noise.
            return unseen.isdisjoint(evidence.codes) if evidence.brief else not changed
        if evidence.brief or changed != 1:
            return False
        size = evidence.call ^ len(evidence.result.lines)  # one row of a table has changed a word
        return len(self._seen.add({size, crc32(b"%d" % len(evidence.result.bare()), size)})) == 1

    def new_subject(self, evidence: Evidence, unseen: Set[int]) -> bool:
        """A call that was not refused dealt with something new, though its answer is the usual."""
        lines = evidence.result.lines
        least = len(lines) / 2 if evidence.shape.is_file else 1
        if evidence.specific and len(lines.keys() & unseen) < least:
            return False
        new_prose = len(evidence.prose & unseen) > NEW_PROSE_SHARE * len(evidence.prose)
        return new_prose or not unseen.isdisjoint(evidence.subjects)

    def state(self) -> dict[str, Any]:
        """The memory as JSON values: hashes, and the range of each number that has moved."""
        return {
            "seen": self._seen.state(),
            "versions": list(map(list, self._versions.items())),
            "numbers": [[label, *course] for label, course in self._courses.items()],
            "since_change": list(self._since_change),
            "steps": self._steps,
            "failing": self._failing,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Load what `state` returned."""
        self._seen = Seen(*state["seen"])
        self._versions = {int(file): int(version) for file, version in state["versions"]}
        self._courses = {int(label): Course(*course) for label, *course in state["numbers"]}
        self._since_change = dict.fromkeys(map(int, state["since_change"]))
        self._steps, self._failing = int(state["steps"]), int(state["failing"])
