"""The stall controller: give it each tool call and result, and get a verdict."""

import json
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from beacon_rl.errors import InputError
from beacon_rl.notices import HOW_TO_ANSWER, answer_in, without_notices
from beacon_rl.progress import REPLY, Evidence, Progress, Step, ToolEvent, ToolSpec, Tracker
from beacon_rl.progress.bounded import trim
from beacon_rl.progress.calls import arguments_of, as_text, read_call
from beacon_rl.progress.milestones import Milestone
from beacon_rl.progress.patterns import lazy
from beacon_rl.progress.tools import spec_for
from beacon_rl.progress.tracker import Verifier
from beacon_rl.runtime.calibration.features import Tallies
from beacon_rl.runtime.reporting.messages import message_for, report_on
from beacon_rl.runtime.reporting.quotations import call_excerpt, call_outline, excerpt
from beacon_rl.runtime.reporting.working_memory import WorkingMemory
from beacon_rl.runtime.rules import MAX_KEYS
from beacon_rl.runtime.settings import Settings
from beacon_rl.runtime.state import RunState
from beacon_rl.runtime.verdicts import Alarm, Ending, Finding, Level, Report, Verdict

if TYPE_CHECKING:  # a hook starts afresh for each call, and seldom has a profile
    from beacon_rl.runtime.calibration.profile import Profile

QUIET_STEPS = 30  # after an answer
FIRST_DELAY, MAX_DELAY, MAX_ASKED_DELAY = 1.0, 60.0, 3600.0
_RETRY_AFTER = lazy(r"(?:retry.?after|(?:retry|try again) in)\W{0,4}(\d{1,6}(?:\.\d+)?) ?(m?s?)")
_FAR_LIMITS = ("wait", "doubt", "milestone")
_NOT_STALLS = (Ending.COMPLETED, Ending.UNVERIFIED, Ending.AWAITING_APPROVAL)


class Controller:
    """Watches one run. Not thread-safe: observe parallel calls one after another.

    Args:
        settings: Thresholds and limits.
        tools: Descriptions of tools, by name, by glob, or as `TOOL(COMMAND)` with two globs.
        milestones: Named tests of an event, each of which counts once.
        checks: Named tests of the final answer, all of which a claim of completion must pass.
        profile: A stopping rule calibrated on your own runs.
        clock: The time in seconds.
        history: Returns the run's events so far, oldest first. After `restore`, it is called once,
            when a message first needs the quotations and to-dos that the state does not hold.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        tools: Mapping[str, ToolSpec] | None = None,
        milestones: Mapping[str, Verifier] | None = None,
        checks: Mapping[str, Callable[[str], bool]] | None = None,
        profile: "Profile | None" = None,
        clock: Callable[[], float] = time.time,
        history: Callable[[], Iterable[ToolEvent]] | None = None,
    ) -> None:
        self.settings = settings or Settings()
        self.profile = profile
        self._new_tracker = partial(
            Tracker, milestones=milestones, tools=tools, clean=without_notices
        )
        self._checks = dict(checks or {})
        self._clock = clock
        self._history, self._restored = history, False
        self._run = RunState(self._new_tracker(), clock())

    def before(self, tool: str, arguments: Mapping[str, Any] | None = None) -> Verdict:
        """Ask whether a call may run, and after what back-off. It counts no step."""
        arguments = arguments_of({} if arguments is None else arguments)
        run, now = self._run, self._clock()
        finding = self._limit(now)
        spec = spec_for(run.tracker.tools, tool, arguments)
        if not (finding or run.stopped) and spec.gates(arguments):
            if (key := _approval_key(tool, arguments)) in run.request.approved:
                run.request.approved.remove(key)
            else:
                reason = f"{call_outline(ToolEvent(tool, arguments))} needs approval"
                call = call_excerpt(tool, arguments, read_call(tool, arguments))
                return self._verdict([Finding(Level.ASK, reason, Ending.AWAITING_APPROVAL)], call)
        return self._verdict([finding], retry_after=self._delay(tool, now))

    def observe(
        self,
        event: ToolEvent,
        *,
        milestone: Milestone | None = None,
        score: float | None = None,
        tokens: int = 0,
        same_turn: bool = False,
        thought: str = "",
    ) -> Verdict:
        """Count one step.

        Args:
            event: The call and its result.
            milestone: What the environment reports here: a flag, a count, a name or several names.
            score: A grader's score after this step, never the agent's own. Higher is better.
            tokens: The tokens spent on this step.
            same_turn: The model made this call together with the previous one, so it cannot have
                read the previous verdict.
            thought: What the model wrote with this call, which may answer a warning.
        """
        stated = Step(
            event,
            milestone=milestone,
            score=score,
            tokens=tokens,
            same_turn=same_turn,
            thought=thought,
        )
        return self.observe_step(stated)

    def observe_step(self, taken: Step, reading: Evidence | None = None) -> Verdict:
        """`observe`, for a step that is already a record, and whose text may have been read."""
        run, now = self._run, self._clock()
        request, seen = run.request, reading or run.tracker.read(taken.event)
        said = seen.arguments.get("text") if seen.tool == REPLY else taken.thought
        if taken.after_wake_up:
            self.wake_up()
        if request.rung and not taken.same_turn and (reason := answer_in(as_text(said))):
            self.carry_on(reason)
        step = run.tracker.observe(taken, seen)
        if not taken.same_turn:
            request.heard = request.rung
        self._count(taken, step, seen)
        risk = None
        if objection := self.profile and self.profile.objection(run.tallies):  # it warns first
            level = Level.STOP if objection[0] else Level.NOTICE
            risk = Finding(level, objection[1], Ending.STALLED)
        findings = self._judge(step, seen, at_risk=bool(risk))
        self._back_off(seen, now)
        if not request.heard:  # nothing halts until the model has had a turn to answer a warning
            findings = [found._replace(level=min(found.level, Level.NOTICE)) for found in findings]
        return self._verdict(
            [*findings, risk, self._limit(now)],
            "" if seen.failed else seen.output,  # a failure is already among the attempts
            answerable=bool(findings),
            fresh=step.fresh,
            milestones=step.milestones,
            retry_after=self._delay(seen.tool, now),
        )

    def carry_on(self, reason: str) -> bool:
        """The agent answers a warning: its repetition is deliberate, for this reason.

        Until the stall ends, what would be proof is only doubt, and warnings pause for 30 steps.
        That is no progress, and it moves no cap and no far limit. Returns whether an answer now
        stands, which it cannot before a warning or after a halt.
        """
        if not (isinstance(reason, str) and reason.strip()):
            raise InputError(f"an answer must say why the repetition is deliberate, not {reason!r}")
        run, request = self._run, self._run.request
        if self.awaits_answer:
            request.answered, request.quiet, request.rung = True, QUIET_STEPS, Level.NOTICE.rank
            run.memory.last_answer = excerpt(reason)
            run.answers.append(self.steps)
            trim(run.answers, MAX_KEYS)
        return request.answered and not self._halted

    def wake_up(self) -> None:
        """The agent had ended its turn, and a schedule or a harness has prompted it again.

        The counts towards a halt start afresh. Warnings and caps go on, and a halt stands.
        """
        if not self._halted:
            before = self._run.rules
            self._run.reset_rules()
            for name, rule in self._run.rules.items():
                rule.suspicion = before[name].suspicion

    def start_score(self, score: float) -> None:
        """State the score that doing nothing gets, which a step must beat to be a milestone."""
        self._run.tracker.best_score.best = score

    def claim_done(self, answer: str = "") -> Verdict:
        """Judge the agent's claim to have finished. With no checks, the last test run decides."""
        run, tests = self._run, self._run.tracker.suites
        missing = tuple(name for name, check in self._checks.items() if not check(answer))
        if not self._checks and tests.last_failed:
            missing = (f"a passing test run ({tests.last or 'none since the last change'})",)
        if not missing:
            if proof := ", ".join(self._checks) or tests.last:
                return self.stop(Ending.COMPLETED, f"verified by {proof}")
            return self.stop(Ending.UNVERIFIED, "the agent says it is done; nothing checked that")
        run.request.refusals += 1
        run.request.rung = 0  # every refusal is news
        level = Level.ASK if self.strains["refusals"] >= 1 else Level.REPLAN
        reason = f"the claim of completion is refused; still missing: {', '.join(missing)}"
        return self._verdict([Finding(level, reason, Ending.STALLED)], missing=missing)

    def spend(self, tokens: int) -> Verdict:
        """Count tokens used outside a tool call."""
        self._run.request.tokens += tokens
        return self._verdict([self._limit(self._clock())])

    def stop(self, ending: Ending, reason: str) -> Verdict:
        """End the run for a reason of the host's, with the usual report."""
        if ending == Ending.COMPLETED:  # verified work outranks an earlier stop
            self._run.stopped = None
        return self._verdict([Finding(Level.STOP, reason, Ending(ending))])

    def approve(self, tool: str, arguments: Mapping[str, Any] | None = None) -> None:
        """Let exactly this gated call through `before`, once."""
        arguments = arguments_of({} if arguments is None else arguments)
        self._run.request.approved.append(_approval_key(tool, arguments))

    def resume(self) -> None:
        """A person answered an `ask`: go back to the foot of the ladder."""
        run = self._run
        run.reset_rules()
        run.request.rung = run.request.heard = run.request.refusals = run.request.quiet = 0
        run.request.halted = run.request.answered = False
        run.request.not_before.clear()

    def new_prompt(self) -> None:
        """Start afresh on a new request. Milestones, notes and the step number carry over."""
        run = self._run
        if run.stopped:
            run.tallies = Tallies()  # a profile judges a whole conversation, up to a stop
        run.begin_request(self._clock())
        run.tracker.suites.last, run.tracker.suites.last_failed = "", False

    def compacted(self) -> str:
        """Note that the agent's context was compacted. Returns the working memory to put back."""
        self._run.tracker.recurrence.compact()
        return self.working_memory()

    def note_fact(self, text: str, evidence: ToolEvent, quote: str | None = None) -> None:
        """Keep a fact. `quote`, or else `text`, must be in the result of an observed event."""
        seen = self._run.tracker.read(evidence)
        quote = text if quote is None else quote
        if not self._run.tracker.freshness.has_seen(seen):
            raise InputError("the evidence for a fact must be an event observed in this run")
        if not quote.strip() or not (quote in seen.output or quote in as_text(evidence.result)):
            raise InputError(f"the result of {evidence.tool} does not hold {excerpt(quote)!r}")
        self.memory.add_fact(text, seen, quote)

    def working_memory(self) -> str:
        """Milestones, to-dos, notes, recent attempts and the files read, as text for the agent."""
        self._recall()
        return self.memory.render(self.milestones)

    def report(self) -> Report:
        """The work so far, under the name of the stop if there was one."""
        run = self._run
        self._recall()
        cause = run.symptoms.cause() if run.request.rung else None
        return report_on(run, run.stopped or Alarm(self.steps, Level.CONTINUE, None, cause, ""))

    def state(self) -> dict[str, Any]:
        """The run as JSON values, with no free text from arguments or results.

        Settings, descriptions and verifiers are not part of it.
        """
        return self._run.to_json()

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on from what `state` returned, in this version or an earlier one."""
        self._run, self._restored = RunState.from_json(state, self._new_tracker()), True

    @property
    def steps(self) -> int:
        """The steps observed so far."""
        return self._run.tracker.steps

    @property
    def awaits_answer(self) -> bool:
        """Whether a warning stands that `carry_on` would answer."""
        request = self._run.request
        return bool(request.rung) and not (self._halted or (request.answered and request.quiet))

    @property
    def answers(self) -> list[int]:
        """The steps after which the agent answered a warning."""
        return list(self._run.answers)

    @property
    def _halted(self) -> bool:
        return bool(self._run.stopped) or self._run.request.halted

    @property
    def milestones(self) -> list[str]:
        """The names of the milestones reached, in order."""
        return list(self._run.tracker.ledger)

    @property
    def memory(self) -> WorkingMemory:
        """The notes and to-dos that survive a compaction."""
        return self._run.memory

    @property
    def strains(self) -> dict[str, float]:
        """Each rule's proof by name, as a share of the value at which it halts."""
        run, ladders = self._run, self.settings.ladders
        strains = {name: rule.proof / ladders[name].ask for name, rule in run.rules.items()}
        strains["refusals"] = run.request.refusals / ladders["refusals"].ask
        return strains

    @property
    def tallies(self) -> dict[str, float]:
        """The features that a profile weighs."""
        return dict(self._run.tallies.totals)

    def score_under(self, profile: "Profile") -> float:
        """A profile with these weights would stop the run now, if its threshold were below this."""
        return profile.score(self._run.tallies)

    @property
    def first_alarm(self) -> Alarm | None:
        """The first verdict of `replan` or higher, leaving aside approvals and finished runs."""
        return self._run.first_alarm

    @property
    def first_halt(self) -> Alarm | None:
        """The first `ask` or `stop`, leaving aside approvals and finished runs."""
        return self._run.first_halt

    def _count(self, taken: Step, step: Progress, seen: Evidence) -> None:
        """Do the book-keeping for a step that the tracker has judged."""
        run, request = self._run, self._run.request
        request.steps += 1
        request.tokens += taken.tokens or 0
        request.since_fresh = 0 if step.fresh else request.since_fresh + 1
        request.since_milestone += 1
        if step.milestones:
            request.since_milestone = request.refusals = 0
        run.symptoms.record(seen.call, step.fresh, step.reread, calm=not request.rung)
        run.memory.record(step, seen)
        run.tallies.count(step, seen, taken.same_turn)

    def _judge(self, step: Progress, seen: Evidence, at_risk: bool) -> list[Finding]:
        """Put a step to each rule, and step down from a rung that no rule is on any more."""
        request, settings, findings, standing = self._run.request, self.settings, [], 0
        # The rest of a turn was decided on before the model could read the latest warning.
        # Once it has answered, it has read one, and more of them must not move the far limit.
        unread = request.rung > request.heard and not request.answered
        excused = unread and not (step.fresh or step.verified)
        ladders, rules = settings.ladders, self._run.rules
        if request.answered:
            step = step._replace(deliberate=True)
        for name, rule in rules.items():
            counts, ladder = not excused and rule.observe(step, seen, settings), ladders[name]
            if rule.suspicion >= ladder.notice or rule.proof >= ladder.notice:
                level = max(
                    min(ladder.level(rule.suspicion), Level.REPLAN), ladder.level(rule.proof)
                )
                standing = max(standing, level.rank)
                quiet = request.quiet and (request.answered or name in _FAR_LIMITS)
                if counts and (level >= Level.ASK or not quiet):
                    ending = rule.ending or (Ending.FATAL if seen.outage else Ending.STALLED)
                    reason = rule.wording.format(max(rule.suspicion, rule.proof))
                    findings.append(Finding(level, reason, ending))
        request.quiet = max(request.quiet - 1, 0)
        if request.answered and (step.verified or (step.fresh and not step.novelty.faint)):
            # The stall is over, unless it is one of fixes, which are fresh.
            request.answered = bool(rules["check"].suspicion or rules["score"].suspicion)
            if not request.answered:
                rules["stale"].suspicion = 0.0
        request.rung = min(request.rung, max(standing, at_risk))
        request.heard = min(request.heard, request.rung)
        return findings

    def _back_off(self, seen: Evidence, now: float) -> None:
        """After a transient error the delay doubles, or is what the server asks if longer."""
        not_before = self._run.request.not_before
        if seen.outage == "transient" and seen.shape.role != "wait":
            retries = self._run.rules["retries"].tally.get(seen.tool, 0.0)
            delay = min(FIRST_DELAY * 2.0 ** min(retries, 30), MAX_DELAY)
            if asked := _RETRY_AFTER().search(seen.output.lower()):
                seconds = float(asked[1]) * {"ms": 0.001, "m": 60}.get(asked[2], 1)
                delay = max(delay, min(seconds, MAX_ASKED_DELAY))
            not_before[seen.tool] = now + delay
            trim(not_before, MAX_KEYS)
        elif not_before and not seen.failed and seen.shape.role != "wait":
            not_before.pop(seen.tool, None)

    def _delay(self, tool: str, now: float) -> float | None:
        """The seconds for which a tool that met a transient error should still be left alone."""
        left = self._run.request.not_before.get(tool, now) - now
        return left if left > 0 else None

    def _limit(self, now: float) -> Finding | None:
        request, settings = self._run.request, self.settings
        if not (settings.max_steps or settings.max_seconds or settings.max_tokens):
            return None
        for used, cap, unit in (
            (request.steps, settings.max_steps, "steps"),
            (now - request.started, settings.max_seconds, "seconds"),
            (request.tokens, settings.max_tokens, "tokens"),
        ):
            if cap is not None and used >= cap:
                return Finding(Level.STOP, f"the limit of {cap} {unit} is reached", Ending.LIMIT)
        return None

    def _recall(self) -> None:
        if self._restored and self._history:
            self._restored = False
            self.memory.recall(self._history(), self._run.tracker)

    def _verdict(
        self,
        findings: Iterable[Finding | None],
        output: str = "",
        answerable: bool = False,
        **details: Any,
    ) -> Verdict:
        run = self._run
        top = max(filter(None, findings), key=lambda found: found.level.rank, default=None)
        alarm, escalated = run.stopped, False
        if top and not alarm:
            halts = top.level >= Level.ASK
            cause = None if top.ending in (*_NOT_STALLS, Ending.LIMIT) else run.symptoms.cause()
            alarm = Alarm(self.steps, top.level, top.ending if halts else None, cause, top.reason)
            escalated = halts or top.level.rank > run.request.rung
            self._record(alarm)
        level = would = alarm.level if alarm else Level.CONTINUE
        if alarm:
            details |= {"reason": alarm.reason, "ending": alarm.ending, "cause": alarm.cause}
        if self.settings.observe_only:
            level, details["retry_after"] = Level.CONTINUE, None
        elif alarm:
            self._recall()
            report = report_on(run, alarm) if level >= Level.ASK else None
            message = str(report) if report else message_for(run, alarm, output)
            if answerable and not report:
                message += f"\n{HOW_TO_ANSWER}"
            if alarm.ending is Ending.AWAITING_APPROVAL:
                message += f"\nThe call: {output}"
            details |= {"escalated": escalated, "report": report, "message": message}
        return Verdict(
            level,
            would,
            step=run.tracker.steps,
            since_milestone=run.request.since_milestone,
            since_fresh=run.request.since_fresh,
            pressure=run.rules["stale"].suspicion,
            strain=max(self.strains.values()),
            **details,
        )

    def _record(self, alarm: Alarm) -> None:
        run = self._run
        if alarm.level is Level.STOP:
            run.stopped = alarm
        if alarm.ending in _NOT_STALLS:
            return
        run.request.rung = max(run.request.rung, alarm.level.rank)
        if alarm.level >= Level.REPLAN:
            run.first_alarm = run.first_alarm or alarm
        if alarm.level >= Level.ASK:
            run.first_halt, run.request.halted = run.first_halt or alarm, True


def _approval_key(tool: str, arguments: Mapping[str, Any]) -> str:
    """A collision-proof name for a call: an approval must fit no other."""
    from hashlib import sha256  # slow to import, and seldom needed

    call = json.dumps([tool, dict(arguments)], sort_keys=True, default=repr)
    return sha256(call.encode()).hexdigest()
