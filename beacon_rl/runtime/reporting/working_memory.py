"""The working memory, which lives outside the agent's context and so survives compaction."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from beacon_rl.errors import InputError
from beacon_rl.progress.bounded import trim
from beacon_rl.runtime.reporting.quotations import excerpt
from beacon_rl.runtime.verdicts import section

NoteKind = Literal["fact", "assumption", "decision"]

MAX_ATTEMPTS, MAX_FILES, MAX_NOTES, NOTE_LENGTH = 8, 20, 30, 240


class Fact(NamedTuple):
    text: str
    evidence: str


@dataclass
class WorkingMemory:
    todos: list[str] = field(default_factory=list)
    # By kind, then by text: the evidence, or nothing.
    notes: dict[str, dict[str, str]] = field(default_factory=dict)
    attempts: dict[str, str] = field(default_factory=dict)  # the latest result of each call
    tries: dict[str, int] = field(default_factory=dict)
    files_read: dict[str, None] = field(default_factory=dict)

    def todo(self, text: str) -> None:
        if (item := excerpt(text, NOTE_LENGTH)) not in self.todos:
            self.todos.append(item)
            trim(self.todos, MAX_NOTES)

    def done(self, text: str) -> None:
        """Take a to-do off the list. That is not a milestone."""
        self.todos = [item for item in self.todos if item != excerpt(text, NOTE_LENGTH)]

    def follow_todos(self, items: object) -> None:
        """Mirror an agent's own list, as Claude Code's and LangChain's to-do tools write it."""
        if isinstance(items, list) and all(isinstance(item, dict) for item in items):
            left = [item for item in items if item.get("status") != "completed"]
            self.todos = [excerpt(str(item.get("content", ""))) for item in left[:MAX_NOTES]]

    def note(self, kind: NoteKind, text: str) -> None:
        """Keep a note. A fact without evidence is an assumption: see `Controller.note_fact`."""
        if kind not in get_args(NoteKind):
            raise InputError(f"a note is one of {get_args(NoteKind)}, not {kind!r}")
        self._file("assumption" if kind == "fact" else kind, text, "")

    def add_fact(self, text: str, evidence: str) -> None:
        """Keep a fact whose evidence the controller has checked."""
        self.notes.get("assumption", {}).pop(excerpt(text, NOTE_LENGTH), None)
        self._file("fact", text, evidence)

    def promote(self, text: str) -> Fact:
        """The write gate: release a note for memory that outlives the run, if it is a fact."""
        key = excerpt(text, NOTE_LENGTH)
        if key not in self.notes.get("fact", {}):
            raise InputError(
                f"only a fact with tool evidence may be promoted, and {key!r} has none"
            )
        return Fact(key, self.notes["fact"][key])

    def record_attempt(self, call: str, result: str, file_read: str) -> None:
        self.attempts.pop(call, None)
        self.attempts[call] = result
        self.tries[call] = self.tries.pop(call, 0) + 1
        trim(self.attempts, MAX_ATTEMPTS)
        trim(self.tries, MAX_ATTEMPTS)
        if file_read and (name := excerpt(file_read, 100)) not in self.files_read:
            self.files_read[name] = None
            trim(self.files_read, MAX_FILES)

    def tried(self) -> list[str]:
        return [
            f"{call}{f' ({times} times)' if (times := self.tries[call]) > 1 else ''} -> {result}"
            for call, result in self.attempts.items()
        ]

    def render(self, milestones: list[str]) -> str:
        facts = [f"{text} [{source}]" for text, source in self.notes.get("fact", {}).items()]
        lines = [
            *section("Milestones", milestones),
            *section("To do", self.todos, MAX_NOTES),
            *section("Facts", facts),
            *section("Assumptions, not checked", list(self.notes.get("assumption", ()))),
            *section("Decisions", list(self.notes.get("decision", ()))),
            *section("Attempts", self.tried()),
        ]
        if self.files_read:
            lines.append(f"Already read: {', '.join(self.files_read)}")
        return "\n".join(lines)

    def _file(self, kind: NoteKind, text: str, evidence: str) -> None:
        notes = self.notes.setdefault(kind, {})
        notes[excerpt(text, NOTE_LENGTH)] = evidence
        trim(notes, MAX_NOTES)
