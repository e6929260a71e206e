"""All that the controller knows about a run, and its stored form."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

from beacon_rl.errors import InputError
from beacon_rl.progress import Freshness, MilestoneLedger, Tracker
from beacon_rl.progress.suite_runs import SuiteHistory
from beacon_rl.progress.tracker import Reading
from beacon_rl.runtime.calibration.features import Tallies
from beacon_rl.runtime.reporting.diagnosis import Symptoms
from beacon_rl.runtime.reporting.quotations import call_excerpt, failure_excerpt
from beacon_rl.runtime.reporting.working_memory import WorkingMemory
from beacon_rl.runtime.rules.flat_score import ScoreWatch
from beacon_rl.runtime.rules.pressure import Counters, Judgement
from beacon_rl.runtime.rules.retries import Retries
from beacon_rl.runtime.state.versions import check_version, restored
from beacon_rl.runtime.verdicts import Alarm, Cause, Ending, Level

VERSION = 1


@dataclass
class Turn:
    """Book-keeping since the last user prompt."""

    started: float = 0.0
    steps: int = 0
    tokens: int = 0
    rung: int = 0  # the highest announced, and not yet stepped down from
    refusals: int = 0
    approved: list[str] = field(default_factory=list)


_PARTS: dict[str, type[Any]] = {
    "turn": Turn,
    "counters": Counters,
    "tallies": Tallies,
    "retries": Retries,
    "scores": ScoreWatch,
    "symptoms": Symptoms,
    "memory": WorkingMemory,
}
_ALARMS = ("first_alarm", "first_halt", "stopped")


class RunState:
    def __init__(self, tracker: Tracker, now: float) -> None:
        self.tracker = tracker
        self.tallies = Tallies()
        self.memory = WorkingMemory()
        self.first_alarm: Alarm | None = None
        self.first_halt: Alarm | None = None
        self.begin_turn(now)

    def begin_turn(self, now: float) -> None:
        self.turn = Turn(started=now)
        self.counters = Counters()
        self.retries = Retries()
        self.scores = ScoreWatch()
        self.symptoms = Symptoms()
        self.tracker.new_prompt()
        self.in_context: Freshness | None = None  # what was seen since the last compaction
        self.stopped: Alarm | None = None

    def remember(self, seen: Reading, step: Judgement) -> None:
        """File a step in the working memory, and among the symptoms."""
        new_to_context = self.in_context is not None and self.in_context.observe(seen.evidence)
        new_search = seen.call.query and not step.repeated
        reread = new_to_context and not (step.fresh or step.failed or step.blind or new_search)
        self.symptoms.record(seen.evidence.call, step.fresh, reread, self.counters.pressure == 0)
        if step.fresh and step.blind and not step.waits:
            self.tracker.suites.last = ""
        results = [str(seen.suite)] if seen.suite else []
        if seen.failed:  # no other output is ever stored
            results.append(failure_excerpt(seen.output))
        plain = ("done" if step.blind else "new output") if step.fresh else "nothing new"
        reads = seen.call.role == "read" and not (seen.failed or seen.call.query)
        self.memory.record_attempt(
            call_excerpt(seen.tool, seen.arguments, seen.call),
            "; ".join(results) or plain,
            seen.call.path if reads else "",
        )
        self.memory.follow_todos(seen.arguments.get("todos"))

    def to_json(self) -> dict[str, Any]:
        small = {name: vars(getattr(self, name)) for name in _PARTS}
        small |= {name: getattr(self, name) for name in _ALARMS}
        small |= {"suites": vars(self.tracker.suites), "best_score": self.tracker.best_score.best}
        return {
            "format": "beacon-rl controller state",
            "version": VERSION,
            "steps": self.tracker.steps,
            "milestones": list(self.tracker.ledger),
            **json.loads(json.dumps(small)),  # a copy, in JSON's own types
            "freshness": self.tracker.freshness.state(),
            "in_context": self.in_context.state() if self.in_context else None,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], tracker: Tracker) -> Self:
        check_version(stored, "controller state", VERSION)
        run = cls(tracker, 0.0)
        try:
            tracker.steps = int(stored["steps"])
            tracker.ledger = MilestoneLedger(map(str, stored["milestones"]))
            tracker.suites = restored(SuiteHistory, json.loads(json.dumps(stored["suites"])))
            tracker.best_score.best = stored.get("best_score")
            for name, kind in _PARTS.items():
                setattr(run, name, restored(kind, json.loads(json.dumps(stored[name]))))
            for name in _ALARMS:
                setattr(run, name, _alarm(*stored[name]) if stored[name] else None)
            tracker.freshness.restore(stored["freshness"])
            if stored["in_context"]:
                run.in_context = Freshness()
                run.in_context.restore(stored["in_context"])
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"the controller state is damaged: {error!r}") from None
        return run


def _alarm(step: int, level: str, ending: str | None, cause: str | None, reason: str) -> Alarm:
    return Alarm(
        step,
        Level(level),
        Ending(ending) if ending else None,
        Cause(cause) if cause else None,
        reason,
    )
