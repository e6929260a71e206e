"""The one tracker of progress: it says which steps are fresh, and which reach a milestone."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from beacon_rl.progress.calls import Call, as_text
from beacon_rl.progress.episode import Episode, Step
from beacon_rl.progress.events import ToolEvent
from beacon_rl.progress.evidence import Evidence, arguments_of, read_event
from beacon_rl.progress.freshness import Freshness
from beacon_rl.progress.milestones import BestScore, MilestoneLedger
from beacon_rl.progress.suite_runs import SuiteHistory, SuiteRun, read_suite_run
from beacon_rl.progress.tools import ToolSpec

Verifier = Callable[[ToolEvent], bool]
_UNDESCRIBED = ToolSpec()


class Reading(NamedTuple):
    """All that is taken from the text of one event. It depends on no other event."""

    tool: str
    arguments: Mapping[str, Any]
    call: Call
    evidence: Evidence
    output: str  # out of its envelope, and cut down if huge
    suite: SuiteRun | None
    failed: bool


class Progress(NamedTuple):
    """What one step achieved.

    Attributes:
        fresh: The step brought information or state not seen before.
        milestones: The names of the milestones that it reached for the first time.
        score: The score that was stated for it, if any.
    """

    fresh: bool
    milestones: tuple[str, ...] = ()
    score: float | None = None


class Tracker:
    """Follows one episode.

    A milestone is a flag on the step, a verifier that passes, a new best score, an irreversible
    call that works, or a test run in which more tests pass. Each counts once. Where a step carries
    a flag, true or false, the environment has the last word on its own scores and tests.

    Args:
        milestones: Named tests of an event.
        tools: Descriptions of tools, by name or glob.
        score_floor: The score that doing nothing gets. By default it is the first score.
    """

    def __init__(
        self,
        *,
        milestones: Mapping[str, Verifier] | None = None,
        tools: Mapping[str, ToolSpec] | None = None,
        score_floor: float | None = None,
    ) -> None:
        self.verifiers, self._tools = dict(milestones or {}), dict(tools or {})
        self.steps = 0
        self.freshness = Freshness()
        self.ledger = MilestoneLedger()
        self.suites = SuiteHistory()
        self.best_score = BestScore(score_floor)

    def spec(self, tool: str) -> ToolSpec:
        """The description that applies to a tool."""
        if tool in self._tools:
            return self._tools[tool]
        matches = (spec for pattern, spec in self._tools.items() if fnmatchcase(tool, pattern))
        return next(matches, _UNDESCRIBED)

    def read(self, event: ToolEvent) -> Reading:
        """Do the text work for an event. It changes nothing, so the result may be cached."""
        spec = self.spec(event.tool)
        if spec.ignore:
            event = replace(event, result=re.sub(spec.ignore, "", as_text(event.result)))
        evidence, call, output = read_event(event, spec.role)
        # A summary that the agent printed, or found in a file, verifies nothing.
        suite = None if call.role in ("read", "write") else read_suite_run(output)
        failed = evidence.failed or bool(suite and suite.failed)
        arguments = arguments_of(event.arguments)
        return Reading(event.tool, arguments, call, evidence, output, suite, failed)

    def observe(self, step: Step, reading: Reading | None = None) -> Progress:
        """Judge the next step. `reading` is `read(step.event)`, if you already have it."""
        if not step.answered:
            self.steps += 1
            reached = self._record(self._reported(step))
            return Progress(bool(reached), reached)
        event, spec = step.event, self.spec(step.event.tool)
        seen = reading or self.read(event)
        # Users' code runs first, so that if it raises, the state is as it was.
        names = [n for n, test in self.verifiers.items() if n not in self.ledger and test(event)]
        score = spec.score(event) if step.score is None and spec.score else step.score

        self.steps += 1
        names += self._reported(step)
        if spec.irreversible and not seen.failed:
            names.append(f"{event.tool} (#{seen.evidence.call:08x})")
        if seen.suite and self.suites.improves(seen.suite) and step.milestone is None:
            names.append(str(seen.suite))
        if score is not None and self.best_score.beaten_by(score) and step.milestone is None:
            names.append(f"score {score:.10g}")
        return Progress(self.freshness.observe(seen.evidence), self._record(names), score)

    def new_prompt(self) -> None:
        """A person made a new request, so what was seen before may be needed again."""
        self.freshness = Freshness()

    def _reported(self, step: Step) -> list[str]:
        if isinstance(step.milestone, str):
            return [step.milestone] if step.milestone else []
        return [f"step {self.steps}: {step.event.tool}"] if step.milestone else []

    def _record(self, names: list[str]) -> tuple[str, ...]:
        return tuple(name for name in names if self.ledger.record(name))


def track(episode: Episode, tracker: Tracker | None = None) -> list[Progress]:
    """The progress of each step of a whole episode, by a new `tracker` or a default one."""
    tracker = tracker or Tracker()
    progress = []
    for step in episode.steps:
        if step.after_user_turn:
            tracker.new_prompt()
        progress.append(tracker.observe(step))
    return progress
