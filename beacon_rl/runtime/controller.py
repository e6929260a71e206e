"""The stall controller: give it each tool call and result, and get a verdict."""

import json
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from beacon_rl.errors import InputError
from beacon_rl.progress import Freshness, Step, ToolEvent, ToolSpec, Tracker
from beacon_rl.progress.calls import as_text, canonical, read_call
from beacon_rl.progress.evidence import arguments_of
from beacon_rl.runtime.calibration.features import Tallies
from beacon_rl.runtime.calibration.profile import Profile
from beacon_rl.runtime.reporting.messages import message_for, report_on
from beacon_rl.runtime.reporting.quotations import call_excerpt, excerpt
from beacon_rl.runtime.reporting.working_memory import WorkingMemory
from beacon_rl.runtime.rules import findings as rules
from beacon_rl.runtime.rules.pressure import judge
from beacon_rl.runtime.rules.retries import kind_of_failure
from beacon_rl.runtime.settings import Settings
from beacon_rl.runtime.state.run import RunState
from beacon_rl.runtime.verdicts import Alarm, Ending, Finding, Level, Report, Verdict

_ALL_WELL = Finding(Level.CONTINUE)
_NOT_STALLS = (Ending.COMPLETED, Ending.UNVERIFIED, Ending.AWAITING_APPROVAL)


class Controller:
    """Watches one run. Not thread-safe: observe parallel calls one after another.

    `tools` describes tools by name or glob. `milestones` names tests of an event, each of which
    counts once. `checks` names tests of the final answer, all of which a claim must pass.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        tools: Mapping[str, ToolSpec] | None = None,
        milestones: Mapping[str, Callable[[ToolEvent], bool]] | None = None,
        checks: Mapping[str, Callable[[str], bool]] | None = None,
        profile: Profile | None = None,
        clock: Callable[[], float] = time.time,
        history: Callable[[], Iterable[ToolEvent]] | None = None,
    ) -> None:
        self._history = history
        self.settings = settings or Settings()
        self.profile = profile
        self._new_tracker = partial(Tracker, milestones=milestones, tools=tools)
        self._checks = dict(checks or {})
        self._clock = clock
        self._run = RunState(self._new_tracker(), clock())

    def before(self, tool: str, arguments: Mapping[str, Any] | None = None) -> Verdict:
        """Ask whether a call may run, and after what back-off. It counts no step."""
        arguments = arguments_of({} if arguments is None else arguments)
        run, now = self._run, self._clock()
        finding = rules.limit(run, self.settings, now)
        if not (finding or run.stopped) and run.tracker.spec(tool).gates(arguments):
            if (key := _approval_key(tool, arguments)) in run.turn.approved:
                run.turn.approved.remove(key)
            else:
                call = call_excerpt(tool, arguments, read_call(tool, arguments))
                finding = Finding(Level.ASK, f"{call} needs approval", Ending.AWAITING_APPROVAL)
        return self._verdict([finding], retry_after=run.retries.delay(tool, now))

    def observe(
        self,
        event: ToolEvent,
        *,
        milestone: bool | str | None = None,
        score: float | None = None,
        tokens: int = 0,
        same_turn: bool = False,
    ) -> Verdict:
        """Count one step. `milestone` and `score` are the environment's, never the agent's."""
        return self.observe_step(
            Step(event, milestone=milestone, score=score, tokens=tokens, same_turn=same_turn)
        )

    def observe_step(self, taken: Step) -> Verdict:
        """`observe`, for a step that is already a record."""
        run, settings, now = self._run, self.settings, self._clock()
        event, tracker = taken.event, run.tracker
        spec, seen = tracker.spec(event.tool), tracker.read(event)
        misjudged = tracker.freshness.misjudged
        fresh, reached, score = tracker.observe(taken, seen)
        failure = kind_of_failure(seen.output) if seen.evidence.failed and not seen.suite else None
        run.turn.steps += 1
        run.turn.tokens += taken.tokens or 0
        run.counters.verifiable |= taken.milestone is not None or bool(tracker.verifiers)
        step = judge(seen, fresh, tracker.freshness, failure == "transient", misjudged)
        counts_against = run.counters.count(step)
        run.tallies.count(
            fresh=step.fresh,
            failed=step.failed,
            repeated=step.repeated,
            arguments=canonical("", seen.arguments),
            result_size=len(seen.output),
        )
        trouble = rules.failure(run, settings, seen, step, failure, spec, now)
        improved, flat = rules.score(run, settings, seen, step, score)
        if reached:
            run.counters.since_milestone = run.turn.refusals = 0
        # A best score that only creeps up is still flat.
        if improved or any(not name.startswith("score ") for name in reached):
            run.scores.forgive()
            run.counters.verified_progress()
            counts_against, flat = False, None
        run.remember(seen, step)

        risk = rules.calibrated(run, self.profile)
        findings = [
            trouble,
            flat,
            rules.stale(run, settings, failure is not None) if counts_against else None,
            rules.drought(run, settings),
            risk,
            rules.limit(run, settings, now),
        ]
        run.turn.rung = min(run.turn.rung, max(rules.standing(run, settings).rank, bool(risk)))
        delay = run.retries.delay(event.tool, now)
        quoted = "" if seen.failed else seen.output  # a failure is already among the attempts
        return self._verdict(
            findings, quoted, fresh=step.fresh, milestones=reached, retry_after=delay
        )

    def claim_done(self, answer: str = "") -> Verdict:
        """Judge the agent's claim to have finished. With no checks, the last test run decides."""
        run = self._run
        if self._checks:
            missing = tuple(name for name, check in self._checks.items() if not check(answer))
        elif run.tracker.suites.last_failed:
            missing = (
                f"a passing test run ({run.tracker.suites.last or 'none since the last change'})",
            )
        elif run.tracker.suites.last:
            missing = ()
        else:
            return self.stop(Ending.UNVERIFIED, "the agent says it is done; nothing checked that")
        if not missing:
            return self.stop(
                Ending.COMPLETED,
                f"verified by {', '.join(self._checks) or run.tracker.suites.last}",
            )
        run.turn.refusals += 1
        run.turn.rung = 0  # every refusal is news
        level = Level.ASK if run.turn.refusals >= self.settings.max_refusals else Level.REPLAN
        reason = f"the claim of completion is refused; still missing: {', '.join(missing)}"
        return self._verdict([Finding(level, reason, Ending.STALLED)], missing=missing)

    def spend(self, tokens: int) -> Verdict:
        """Count tokens used outside a tool call."""
        self._run.turn.tokens += tokens
        return self._verdict([rules.limit(self._run, self.settings, self._clock())])

    def stop(self, ending: Ending, reason: str) -> Verdict:
        """End the run for a reason of the host's, with the usual report."""
        if ending == Ending.COMPLETED:  # verified work outranks an earlier stop
            self._run.stopped = None
        return self._verdict([Finding(Level.STOP, reason, Ending(ending))])

    def approve(self, tool: str, arguments: Mapping[str, Any] | None = None) -> None:
        """Let exactly this gated call through `before`, once."""
        arguments = arguments_of({} if arguments is None else arguments)
        self._run.turn.approved.append(_approval_key(tool, arguments))

    def resume(self) -> None:
        """A person answered an `ask`: go back to the foot of the ladder."""
        run = self._run
        run.counters.verified_progress()
        run.turn.rung = run.turn.refusals = 0
        run.scores.forgive()

    def new_prompt(self) -> None:
        """Start afresh on a new request. Milestones, notes and the step number carry over."""
        run = self._run
        if run.stopped:
            run.tallies = Tallies()  # a profile judges a whole conversation, up to a stop
        run.begin_turn(self._clock())
        run.tracker.suites.last, run.tracker.suites.last_failed = "", False

    def compacted(self) -> str:
        """Note that the agent's context was compacted. Returns the working memory to put back."""
        self._run.in_context = Freshness()
        return self.working_memory()

    def note_fact(self, text: str, evidence: ToolEvent, quote: str | None = None) -> None:
        """Keep a fact. `quote`, or else `text`, must be in the result of an observed event."""
        seen = self._run.tracker.read(evidence)
        quote = text if quote is None else quote
        if not self._run.tracker.freshness.has_seen(seen.evidence):
            raise InputError("the evidence for a fact must be an event observed in this run")
        if not quote.strip() or not (quote in seen.output or quote in as_text(evidence.result)):
            raise InputError(f"the result of {evidence.tool} does not hold {excerpt(quote)!r}")
        described = call_excerpt(seen.tool, seen.arguments, seen.call)
        self.memory.add_fact(text, f"{described}: {excerpt(quote, 100)}")

    def working_memory(self) -> str:
        return self.memory.render(self.milestones)

    def report(self) -> Report:
        """The work so far, under the name of the stop if there was one."""
        run = self._run
        cause = run.symptoms.cause() if run.turn.rung else None
        return report_on(
            run, run.stopped or Alarm(run.tracker.steps, Level.CONTINUE, None, cause, "")
        )

    def state(self) -> dict[str, Any]:
        """The run as JSON values. Settings, descriptions and verifiers are not part of it."""
        return self._run.to_json()

    def restore(self, state: dict[str, Any]) -> None:
        self._run = RunState.from_json(state, self._new_tracker())

    @property
    def steps(self) -> int:
        return self._run.tracker.steps

    @property
    def milestones(self) -> list[str]:
        return list(self._run.tracker.ledger)

    @property
    def memory(self) -> WorkingMemory:
        return self._run.memory

    @property
    def strains(self) -> dict[str, float]:
        """Each counter, as a share of the value at which it halts."""
        return rules.strains(self._run, self.settings)

    @property
    def tallies(self) -> dict[str, float]:
        """The features that a profile weighs."""
        return dict(self._run.tallies.totals)

    @property
    def first_alarm(self) -> Alarm | None:
        """The first verdict of `replan` or higher, leaving aside approvals and finished runs."""
        return self._run.first_alarm

    @property
    def first_halt(self) -> Alarm | None:
        """The first `ask` or `stop`, leaving aside approvals and finished runs."""
        return self._run.first_halt

    def _verdict(
        self, findings: Iterable[Finding | None], output: str = "", **details: Any
    ) -> Verdict:
        run, counters = self._run, self._run.counters
        level, reason, ending = max(filter(None, findings), key=_height, default=_ALL_WELL)
        alarm = run.stopped
        escalated = False
        if alarm is None and level is not Level.CONTINUE:
            halts = level >= Level.ASK
            stalled = ending not in (*_NOT_STALLS, Ending.LIMIT)
            cause = run.symptoms.cause() if stalled else None
            alarm = Alarm(run.tracker.steps, level, ending if halts else None, cause, reason)
            escalated = halts or level.rank > run.turn.rung
            self._record(alarm)
        would = alarm.level if alarm else Level.CONTINUE
        if alarm:
            details |= {"reason": alarm.reason, "ending": alarm.ending, "cause": alarm.cause}
        if self.settings.observe_only:
            level, details["retry_after"] = Level.CONTINUE, None
        else:
            level = would
            if alarm:
                report = report_on(run, alarm) if level >= Level.ASK else None
                message = str(report) if report else message_for(run, alarm, output)
                details |= {"escalated": escalated, "report": report, "message": message}
        strain = max(self.strains.values())
        since = counters.since_milestone, counters.since_fresh
        return Verdict(
            level, would, run.tracker.steps, *since, counters.pressure, strain, **details
        )

    def _record(self, alarm: Alarm) -> None:
        run = self._run
        if alarm.level is Level.STOP:
            run.stopped = alarm
        if alarm.ending in _NOT_STALLS:
            return
        run.turn.rung = max(run.turn.rung, alarm.level.rank)
        if alarm.level >= Level.REPLAN:
            run.first_alarm = run.first_alarm or alarm
        if alarm.level >= Level.ASK:
            run.first_halt = run.first_halt or alarm


def _height(finding: Finding) -> int:
    return finding.level.rank


def _approval_key(tool: str, arguments: Mapping[str, Any]) -> str:
    """A collision-proof name for a call: an approval must fit no other."""
    from hashlib import sha256  # slow to import, and seldom needed

    call = json.dumps([tool, dict(arguments)], sort_keys=True, default=repr)
    return sha256(call.encode()).hexdigest()
