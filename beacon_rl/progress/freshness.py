"""Whether a step brought information or state not seen before."""

from collections.abc import Set
from typing import Any
from zlib import crc32

from beacon_rl.progress.bounded import Seen, trim
from beacon_rl.progress.evidence import Evidence, Write, version_key
from beacon_rl.progress.numbers import Course, measures_work, numbers_in
from beacon_rl.progress.output import END_SIZE
from beacon_rl.progress.text import read_text

NEW_SHARE = 0.35  # of the phrases in the passages that changed
NEW_PROSE_SHARE = 0.5  # of all the phrases that the agent wrote
FEW = 3  # words or phrases
EDGE = 0.25  # of a file's lines: a read with no more new ones only moved its window
FIGURES = 0.08  # the share of digits in a table's characters
LINES_READ = 6  # of a result's unseen lines, for their numbers
MAX_FILES, MAX_NUMBERS, MAX_CALLS = 500, 64, 64

NEWS = ("new_words", "new_phrases", "new_state", "new_data", "new_measure", "new_subject")
"""The ways in which a step other than a write can be fresh. Each is a method of `Freshness`."""


class Freshness:
    """The memory of one episode. It is bounded: what was last seen long ago is new again.

    Attributes:
        news: Why the last step was fresh: one of `NEWS`, or "new_version". Empty if it was stale.
        repeated: The last step's call had been made before.
        changed: The last step changed the world, and showed nothing of the effect.
        faint: The last step's news, if any, was slight: a word or two in yet another error, or the
            edge of a part of a file that was read before.
    """

    def __init__(self) -> None:
        self._seen = Seen()
        self._versions: dict[int, int] = {}  # of each file
        self._courses: dict[int, Course] = {}  # of each number that moves
        self._since_change: dict[int, None] = {}  # the calls made since the world last changed
        self._steps, self._failing = 0, False
        self.news = ""
        self.repeated = self.changed = self.faint = False

    def observe(self, evidence: Evidence) -> bool:
        """Remember one step, and say whether it was fresh."""
        self._steps += 1
        unseen = self._seen.unseen(evidence.keys)
        self.repeated, known = evidence.call not in unseen, evidence.outcome not in unseen
        self.faint, news = False, ""
        if evidence.write:
            news = "new_version" if self.new_version(evidence.write) else ""
        elif not (known and self.repeated and evidence.state not in unseen):
            for news in ("new_subject",) if known else NEWS:
                if getattr(self, news)(evidence, unseen):
                    break
            else:
                news = ""
        role = evidence.shape.role
        blind = role == "action" or (role is None and (known or not evidence.result.lines))
        self.changed = news == "new_version" or bool(news and evidence.subject and blind)
        self.news, self._failing = news, evidence.tone < 0
        if self.changed:
            self._since_change.clear()
        self._since_change[evidence.call] = None
        if len(self._since_change) > MAX_CALLS:
            trim(self._since_change, MAX_CALLS)
        self._seen.update(evidence.keys)
        return bool(news)

    def has_seen(self, evidence: Evidence) -> bool:
        """Whether this call and this result are both in memory."""
        return evidence.call in self._seen and evidence.outcome in self._seen

    def new_version(self, write: Write) -> bool:
        """A write takes a file to a version that it has not had."""
        before = self._versions.pop(write.file, 0)
        after = self._versions[write.file] = (
            write.content if write.whole else before ^ write.content
        )
        trim(self._versions, MAX_FILES)
        self._seen.update([version_key(write.file, before)])
        fresh = version_key(write.file, after) not in self._seen
        self._seen.update([version_key(write.file, after)])
        return fresh

    def new_words(self, evidence: Evidence, unseen: Set[int]) -> bool:
        """The result has a word that neither a tool nor the agent has used."""
        count = evidence.result.new_words(unseen, evidence.said.words)
        if count < FEW and self._failing and evidence.tone < 0:
            self.faint = True
            return count > 0 and self._tried(evidence)
        return count > 0

    def new_phrases(self, evidence: Evidence, unseen: Set[int]) -> bool:
        """The result says something new in known words."""
        result = evidence.result
        if self.faint or not result.has_new_share(NEW_SHARE, unseen, evidence.said.words):
            return False
        if evidence.shape.path:
            self.faint = len(result.lines.keys() & unseen) <= EDGE * len(result.lines)
        return True

    def new_state(self, evidence: Evidence, unseen: Set[int]) -> bool:
        """A call made before shows known things in a new mix, such as a list that got shorter."""
        if not self.repeated or evidence.state not in unseen or evidence.shape.notes:
            return False
        # An id that has come up before names something. One that has not may be noise.
        return unseen.isdisjoint(evidence.codes if evidence.brief else evidence.result.lines)

    def new_data(self, evidence: Evidence, unseen: Set[int]) -> bool:
        """A new command gives other figures, or a new look-up gives mostly new rows of them."""
        call, lines = evidence.shape, evidence.result.unseen_lines(unseen)
        if self.repeated or evidence.failed or call.searches or call.role not in (None, "read"):
            return False
        experiment = bool(call.command) and call.role is None
        if not experiment:
            digits = evidence.result.plain.count(b"0") / (len(evidence.result.plain) or 1)
            if (
                call.in_words
                or digits < FIGURES
                or len(lines) < max(len(evidence.result.lines) / 2, 2)
            ):
                return False
        figures = set()
        for line in lines[-LINES_READ:]:
            values = [n.value for n in numbers_in(line) if n.kind in ("work", "amount", "plain")]
            if values and not evidence.said.words.issuperset(line.split()):
                figures.add(crc32(repr(values).encode(), evidence.tone))
        fresh = bool(self._seen.unseen(figures)) and not (evidence.brief and evidence.tone < 0)
        self._seen.update(figures)
        return fresh

    def new_measure(self, evidence: Evidence, unseen: Set[int]) -> bool:
        """A call made before shows that a number which measures the work has moved."""
        call = evidence.shape
        # A new call's numbers may be its own, or its place in a file, unless named as work.
        if not self.repeated and (
            call.role == "read"
            or evidence.failed
            or call.searches
            or (call.role is None and call.in_words)
        ):
            return False
        lines = evidence.result.unseen_lines(unseen)
        if len(lines) > LINES_READ:
            lines = lines[:2] + lines[2 - LINES_READ :]
        numbers = {number.label: number for line in lines for number in numbers_in(line)}
        failed = evidence.failed or (evidence.tone < 0 and not evidence.brief)
        tried, fresh = self._tried(evidence), False
        for label, value, kind in numbers.values():
            before = self._courses.get(label)
            unmoved = before is not None and value == before.value
            if unmoved or kind == "name" or not (self.repeated or kind == "work"):
                continue
            now = self._courses[label] = Course.after(before, value, self._steps)
            fresh |= measures_work(kind, before, now, tried, evidence.brief, failed)
        trim(self._courses, MAX_NUMBERS)
        return fresh

    def new_subject(self, evidence: Evidence, unseen: Set[int]) -> bool:
        """A call that was not refused dealt with something new, though its answer is the usual."""
        if self.repeated or not evidence.subject:
            return False
        if evidence.subject in unseen:
            return True
        prose = read_text(evidence.shape.prose[:END_SIZE].lower())
        if len(prose.phrases) < FEW:  # such as a title
            return prose.new_words(unseen, frozenset()) > 0 or prose.has_new_share(
                NEW_PROSE_SHARE, unseen, frozenset()
            )
        return len(prose.phrases.keys() & unseen) > NEW_PROSE_SHARE * len(prose.phrases)

    def _tried(self, evidence: Evidence) -> bool:
        return evidence.call not in self._since_change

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
        self._seen = Seen(*state["seen"])
        self._versions = {int(file): int(version) for file, version in state["versions"]}
        self._courses = {int(label): Course(*course) for label, *course in state["numbers"]}
        self._since_change = dict.fromkeys(map(int, state["since_change"]))
        self._steps, self._failing = int(state["steps"]), bool(state["failing"])
