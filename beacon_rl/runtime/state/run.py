"""All that the controller knows about a run, and its stored form."""

import json
from dataclasses import dataclass, field
from typing import Any, Self, cast

from beacon_rl.errors import InputError
from beacon_rl.progress import MilestoneLedger, Tracker
from beacon_rl.progress.suite_runs import SuiteHistory
from beacon_rl.runtime.calibration.features import Tallies
from beacon_rl.runtime.reporting.diagnosis import Symptoms
from beacon_rl.runtime.reporting.working_memory import WorkingMemory
from beacon_rl.runtime.rules import RULES, Rule
from beacon_rl.runtime.rules.errors import Retries
from beacon_rl.runtime.state.versions import check_version, restored
from beacon_rl.runtime.verdicts import Alarm, Cause, Ending, Level

KIND, VERSION = "controller state", 2


@dataclass(eq=False, repr=False)
class Request:
    """Book-keeping since a person's last prompt."""

    started: float = 0.0
    steps: int = 0
    tokens: int = 0
    since_milestone: int = 0
    since_fresh: int = 0
    verifiable: bool = False  # someone reports milestones
    slept: bool = False  # the last step was a wait that showed nothing
    rung: int = 0  # the highest announced, and not yet stepped down from
    heard: int = 0  # the same, as it stood when the model began its latest turn
    refusals: int = 0
    approved: list[str] = field(default_factory=list)


_PARTS: dict[str, type[Any]] = {
    "request": Request,
    "tallies": Tallies,
    "symptoms": Symptoms,
}
_ALARMS = ("first_alarm", "first_halt", "stopped")


class RunState:
    def __init__(self, tracker: Tracker, now: float) -> None:
        self.tracker = tracker
        self.tallies = Tallies()
        self.memory = WorkingMemory()
        self.first_alarm: Alarm | None = None
        self.first_halt: Alarm | None = None
        self.begin_request(now)

    def begin_request(self, now: float) -> None:
        self.request = Request(started=now)
        self.symptoms = Symptoms()
        self.tracker.new_prompt()
        self.stopped: Alarm | None = None
        self.reset_rules()

    def reset_rules(self) -> None:
        self.rules: dict[str, Rule] = {kind.name: kind() for kind in RULES}

    def delay(self, tool: str, now: float) -> float | None:
        """The seconds for which a tool that met a transient error should still be left alone."""
        left = cast(Retries, self.rules["retries"]).not_before.get(tool, now) - now
        return left if left > 0 else None

    def to_json(self) -> dict[str, Any]:
        tracker = self.tracker
        small = {name: vars(getattr(self, name)) for name in _PARTS}
        small |= {name: getattr(self, name) for name in _ALARMS}
        small["rules"] = {name: vars(rule) for name, rule in self.rules.items()}
        small["suites"] = vars(tracker.suites)
        return {
            "format": f"beacon-rl {KIND}",
            "version": VERSION,
            "steps": tracker.steps,
            "milestones": list(tracker.ledger),
            "best_scores": [tracker.best_score.best, tracker.best_stated.best],
            **_copy(small),
            "memory": self.memory.state(),
            "freshness": tracker.freshness.state(),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], tracker: Tracker) -> Self:
        is_first = isinstance(stored, dict) and stored.get("version") == 1
        check_version(stored, KIND, 1 if is_first else VERSION)
        run = cls(tracker, 0.0)
        try:
            if is_first:
                from beacon_rl.runtime.state.migration import from_version_1

                stored = from_version_1(stored, run.to_json())
            tracker.steps = int(stored["steps"])
            tracker.ledger = MilestoneLedger(map(str, stored["milestones"]))
            tracker.suites = restored(SuiteHistory, _copy(stored["suites"]))
            tracker.best_score.best, tracker.best_stated.best = (
                None if best is None else float(best) for best in stored["best_scores"]
            )
            tracker.freshness.restore(stored["freshness"])
            run.memory.restore(stored["memory"])
            for name, kind in _PARTS.items():
                setattr(run, name, restored(kind, _copy(stored[name])))
            rules = _copy(stored["rules"])
            run.rules = {rule.name: restored(rule, rules.get(rule.name, {})) for rule in RULES}
            for name in _ALARMS:
                setattr(run, name, _alarm(*stored[name]) if stored[name] else None)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"the controller state is damaged: {error!r}") from None
        return run


def _copy(value: Any) -> Any:
    """A copy, in JSON's own types."""
    return json.loads(json.dumps(value))


def _alarm(step: int, level: str, ending: str | None, cause: str | None, reason: str) -> Alarm:
    return Alarm(
        step,
        Level(level),
        Ending(ending) if ending else None,
        Cause(cause) if cause else None,
        reason,
    )
