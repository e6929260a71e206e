"""All that the controller knows about a run, its stored form, and the forms of earlier versions."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

from beacon_rl.errors import InputError
from beacon_rl.progress import MilestoneLedger, Tracker
from beacon_rl.progress.bounded import Seen
from beacon_rl.runtime.calibration.features import Tallies
from beacon_rl.runtime.reporting.diagnosis import Symptoms
from beacon_rl.runtime.reporting.working_memory import WorkingMemory
from beacon_rl.runtime.rules import RULES, StopRule
from beacon_rl.runtime.verdicts import Alarm, Cause, Ending, Level

KIND, VERSION = "controller state", 4


@dataclass(eq=False, repr=False)
class RequestCounts:
    """Book-keeping since a person's last prompt."""

    started: float = 0.0
    steps: int = 0
    tokens: int = 0
    since_milestone: int = 0
    since_fresh: int = 0
    rung: int = 0  # the highest announced, and not yet stepped down from
    heard: int = 0  # the same, as it stood when the model began its latest turn
    halted: bool = False  # by an `ask` that nobody has resumed, or by a `stop`
    answered: bool = False  # the agent has said that the present stall is deliberate
    quiet: int = 0  # the steps for which that still holds back warnings
    refusals: int = 0
    approved: list[str] = field(default_factory=list)
    not_before: dict[str, float] = field(default_factory=dict)  # when each tool may be retried


_STORED_AS: dict[type, Any] = {int: (int, float), float: (int, float), tuple: list}
_ALARMS = ("first_alarm", "first_halt", "stopped")


class RunState:
    def __init__(self, tracker: Tracker, now: float) -> None:
        self.tracker = tracker
        self.tallies = Tallies()
        self.memory = WorkingMemory()
        self.answers: list[int] = []  # the steps after which the agent answered a warning
        self.first_alarm: Alarm | None = None
        self.first_halt: Alarm | None = None
        self.begin_request(now)

    def begin_request(self, now: float) -> None:
        self.request = RequestCounts(started=now)
        self.symptoms = Symptoms()
        self.tracker.new_prompt()
        self.stopped: Alarm | None = None
        self.reset_rules()

    def reset_rules(self) -> None:
        self.rules: dict[str, StopRule] = {kind.name: kind() for kind in RULES}

    def _parts(self) -> dict[str, object]:
        """The objects that are stored as their attributes, as the rules are too."""
        own = {"request": self.request, "tallies": self.tallies, "symptoms": self.symptoms}
        return {**own, "suites": self.tracker.suites, "recurrence": self.tracker.recurrence}

    def to_json(self) -> dict[str, Any]:
        tracker = self.tracker
        small = {name: vars(part) for name, part in self._parts().items()}
        small |= {name: getattr(self, name) for name in _ALARMS}
        small["rules"] = {name: vars(rule) for name, rule in self.rules.items()}
        return {
            "format": f"beacon-rl {KIND}",
            "version": VERSION,
            "steps": tracker.steps,
            "flagged": tracker.flagged,
            "milestones": list(tracker.ledger),
            "answers": list(self.answers),
            "best_scores": [tracker.best_score.best, tracker.best_stated.best],
            **_copy(small),
            "memory": self.memory.state(),
            "freshness": tracker.freshness.state(),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], tracker: Tracker) -> Self:
        version = check_version(stored, KIND, VERSION)
        run = cls(tracker, 0.0)
        try:
            for upgrade in (_from_version_1, _from_version_2, _from_version_3)[version - 1 :]:
                stored = _copy(stored)
                upgrade(stored)
            run.answers = list(map(int, stored["answers"]))
            tracker.steps, tracker.flagged = int(stored["steps"]), bool(stored["flagged"])
            tracker.ledger = MilestoneLedger(dict.fromkeys(map(str, stored["milestones"])))
            tracker.best_score.best, tracker.best_stated.best = (
                None if best is None else float(best) for best in stored["best_scores"]
            )
            tracker.freshness.restore(stored["freshness"])
            run.memory.restore(stored["memory"])
            for name, part in run._parts().items():
                _fill(part, stored[name])
            for name, rule in run.rules.items():
                _fill(rule, stored["rules"].get(name, {}))
            for name in _ALARMS:
                setattr(run, name, _alarm(*stored[name]) if stored[name] else None)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"the controller state is damaged: {error!r}") from None
        return run


def check_version(stored: object, kind: str, newest: int) -> int:
    """The version of a stored `kind` of document. Anything else, or a newer one, is refused."""
    if not isinstance(stored, dict) or stored.get("format") != f"beacon-rl {kind}":
        raise InputError(f"this is not a beacon-rl {kind}")
    if stored.get("version") not in range(1, newest + 1):
        raise InputError(
            f"this {kind} has version {stored.get('version')!r}, and this beacon-rl reads "
            f"up to version {newest}; upgrade beacon-rl if it came from a newer one"
        )
    return int(stored["version"])


def _from_version_1(state: dict[str, Any]) -> None:
    """Its attempts quoted calls and errors, and are cut down to the tool's name."""
    counters, retries, scores = state["counters"], state["retries"], state["scores"]
    memory, freshness = state["memory"], state["freshness"]
    request = {key: counters[key] for key in ("since_milestone", "since_fresh", "verifiable")}
    request |= {"heard": state["turn"]["rung"], "slept": counters["just_waited"]}
    safe = ("done", "new output", "nothing new")
    attempts = []
    for at, (call, result) in enumerate(memory["attempts"].items()):
        outcome = result if result in safe else "see the transcript"
        attempts.append([at, call.partition(" ")[0], outcome, memory["tries"][call]])
    seen = {"seen": [freshness["recent"], freshness["older"]], "versions": freshness["versions"]}
    best = state.get("best_score", scores["best"] if scores["scored"] else None)
    state |= {
        "best_scores": [best, None],
        "request": state["turn"] | request,
        "memory": memory | {"attempts": attempts},
        "freshness": seen | {"numbers": [], "since_change": [], "steps": 0, "failing": 0},
        "rules": {
            "stale": {"count": counters["pressure"], "gap": counters["pressure"]},
            "check": {"count": counters["blind_fixes"]},
            "milestone": {"count": counters["drought"]},
            "score": {"count": scores["flat"], "fixed": scores["fixed"]},
            "retries": {"count": 0, "tally": retries["used"], "not_before": retries["not_before"]},
            "fatal": {"count": 0, "tally": retries["denials"]},
        },
    }


def _from_version_2(state: dict[str, Any]) -> None:
    """It did not tell proof from suspicion, so what it held against a stall is only suspicion."""
    request, symptoms, rules = state["request"], state["symptoms"], state["rules"]
    state["flagged"] = request.pop("verifiable")
    moved = {key: symptoms.pop(key) for key in symptoms.keys() & {"compactions", "in_context"}}
    compacted = bool(symptoms.pop("removed", 0))
    state["recurrence"] = {"slept": request.pop("slept"), "compacted": compacted, **moved}
    request["not_before"] = rules["retries"].pop("not_before")
    for name, rule in rules.items():
        rule["proof" if name in ("wait", "milestone") else "suspicion"] = rule.pop("count")
    rules["stale"].pop("misses", None)
    rules["check"].pop("streak", None)
    rules["doubt"] = {"proof": request["since_fresh"]}


def _from_version_3(state: dict[str, Any]) -> None:
    """It kept failures apart from what was seen, and more about numbers, steps and tools."""
    freshness, rules = state["freshness"], state["rules"]
    freshness["since"] = [freshness["since_change"], []]
    freshness["numbers"] = [row[:6] + row[7:] for row in freshness["numbers"]]
    seen = Seen(*freshness["seen"])
    seen.add(set(state["recurrence"].get("failures", ())))
    freshness["seen"] = seen.state()
    for name in ("stepped", "last_item", "failures"):
        state["recurrence"].pop(name, None)
    rules["stale"].pop("tally", None)
    rules["refused"] = {"proof": rules.get("refused", {}).get("proof", 0)}
    state["request"]["halted"] = state["request"]["rung"] >= Level.ASK.rank
    state["answers"] = []


def _fill(part: object, values: dict[str, Any]) -> None:
    """Give a new object its stored attributes. Each must have the type of its default."""
    for name, value in _copy(values).items():
        default = type(getattr(part, name))
        if not isinstance(value, _STORED_AS.get(default, default)):
            raise TypeError(f"{name} is {type(value).__name__}")
        setattr(part, name, value)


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
