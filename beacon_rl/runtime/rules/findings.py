"""The rules that judge a run. Each gives a finding, or None if it has nothing to say."""

import math

from beacon_rl.progress import ToolSpec
from beacon_rl.progress.calls import canonical
from beacon_rl.progress.tracker import Reading
from beacon_rl.runtime.calibration.profile import Profile
from beacon_rl.runtime.rules.flat_score import read_score
from beacon_rl.runtime.rules.pressure import Judgement
from beacon_rl.runtime.rules.retries import FailureKind
from beacon_rl.runtime.settings import Settings
from beacon_rl.runtime.state.run import RunState
from beacon_rl.runtime.verdicts import Ending, Finding, Level

DRAFT_LENGTH = 80
NEAR_THRESHOLD = 0.85  # of a profile's threshold: a notice comes before its stop


def stale(run: RunState, settings: Settings, outside_error: bool) -> Finding | None:
    """`outside_error`: the step met an outage or a denial, which then names the ending."""
    counters = run.counters
    if settings.stale is None or counters.pressure < settings.stale.notice:
        return None
    level = settings.stale.level(counters.pressure)
    if counters.blind_fixes >= counters.pressure / 2:
        reason = f"{counters.blind_fixes} fixes left the same failure"
        return Finding(level, reason, Ending.UNREACHABLE)
    if counters.since_fresh >= settings.stale.notice:
        reason = f"{counters.since_fresh} steps in a row brought nothing new"
    elif counters.since_fresh:
        reason = "most recent steps brought nothing new"
    else:
        reason = "each call fails, and only the error's text changes"
    return Finding(level, reason, Ending.FATAL if outside_error else Ending.STALLED)


def failure(
    run: RunState,
    settings: Settings,
    seen: Reading,
    step: Judgement,
    kind: FailureKind | None,
    spec: ToolSpec,
    now: float,
) -> Finding | None:
    """Charge a failure to its budget."""
    run.retries.strain = 0.0
    if kind == "permanent":
        return run.retries.permanent(seen.tool, seen.evidence.call, settings.fatal_repeats)
    if kind == "transient" and not step.waits:
        budget = settings.retry_budget if spec.retry_budget is None else spec.retry_budget
        return run.retries.transient(seen.tool, step.repeated, budget, seen.output, now)
    if not seen.failed:
        run.retries.worked(seen.tool, step)
    return None


def score(
    run: RunState, settings: Settings, seen: Reading, step: Judgement, value: float | None
) -> tuple[bool, Finding | None]:
    """Whether the step set a new best score, and what to say if the score is flat."""
    watch, target = run.scores, settings.target_score
    given = value is not None
    if value is None and not step.reads:
        value, stated = read_score(seen.output)
        target = stated if target is None else target
    # A new call that is scored at once may be the next item of a batch, unless it holds a draft.
    holds_fix = given or value is None or len(canonical("", seen.arguments)) > DRAFT_LENGTH
    watch.fixed |= (step.fresh and step.blind) or (holds_fix and not (step.repeated or step.reads))
    if value is None or not math.isfinite(value):
        return False, None
    return watch.improves(float(value), target), watch.finding(settings.score_patience, target)


def drought(run: RunState, settings: Settings) -> Finding | None:
    counters = run.counters
    if settings.milestone is None or counters.drought < settings.milestone.notice:
        return None
    reason = f"{counters.since_milestone} steps brought no milestone"
    if not counters.verifiable:
        reason += ", and the latest ones only made changes that nothing confirmed"
    return Finding(settings.milestone.level(counters.drought), reason, Ending.STALLED)


def calibrated(run: RunState, profile: Profile | None) -> Finding | None:
    if profile is None:
        return None
    risk = profile.risk(run.tallies.totals)
    if risk <= profile.threshold:
        near = risk > NEAR_THRESHOLD * profile.threshold
        return Finding(Level.NOTICE, "most successful runs are done by now") if near else None
    reason = f"few successful runs get this far (risk {risk:g}, above {profile.threshold:g})"
    return Finding(Level.STOP, reason, Ending.STALLED)


def limit(run: RunState, settings: Settings, now: float) -> Finding | None:
    for used, cap, unit in (
        (run.turn.steps, settings.max_steps, "steps"),
        (now - run.turn.started, settings.max_seconds, "seconds"),
        (run.turn.tokens, settings.max_tokens, "tokens"),
    ):
        if cap is not None and used >= cap:
            return Finding(Level.STOP, f"the limit of {cap} {unit} is reached", Ending.LIMIT)
    return None


def standing(run: RunState, settings: Settings) -> Level:
    """The rung that the counters are on, whatever the last step did."""
    counters, levels = run.counters, [Level.CONTINUE]
    if settings.stale and counters.pressure:
        levels.append(settings.stale.level(counters.pressure))
    if settings.milestone and counters.drought >= settings.milestone.notice:
        levels.append(settings.milestone.level(counters.drought))
    if flat := run.scores.finding(settings.score_patience):
        levels.append(flat.level)
    return max(levels)


def strains(run: RunState, settings: Settings) -> dict[str, float]:
    return {
        "stale": run.counters.pressure / settings.stale.ask if settings.stale else 0.0,
        "milestone": run.counters.drought / settings.milestone.ask if settings.milestone else 0.0,
        "score": run.scores.flat / settings.score_patience,
        "refusals": run.turn.refusals / settings.max_refusals,
        "retries": run.retries.strain,
    }
