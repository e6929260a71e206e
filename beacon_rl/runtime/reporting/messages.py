"""What the controller says, to the agent and to a person."""

from beacon_rl.runtime.reporting.quotations import excerpt
from beacon_rl.runtime.state import RunState
from beacon_rl.runtime.verdicts import EXPLANATIONS, Alarm, Cause, Ending, Level, Report, section

_CURES = {
    Cause.AMNESIA: "Work from the notes below instead of reading again, and make one change now.",
    Cause.NO_GRADIENT: "Change approach: split the task, and start with a part that a check can "
    "confirm.",
    Cause.LOOP: "If these calls keep giving these results, change approach or split the task.",
}

_WAYS_ON: dict[Ending | Cause | None, tuple[str, ...]] = {
    Cause.AMNESIA: (
        "Start a new run from the working memory.",
        "Split the task so that each part fits in the context.",
        "Name the files and lines that matter.",
    ),
    Cause.NO_GRADIENT: (
        "Give a hint, or a check that shows partial progress.",
        "Split the task, and keep the milestones reached.",
        "Confirm that the task can be done with these tools.",
    ),
    Cause.LOOP: (
        "Fix what the repeated call depends on, then resume.",
        "Rule that call out, and name another route.",
        "Keep the milestones reached, and finish by hand.",
    ),
    Ending.LIMIT: (
        "Raise the limit, and resume from the milestones kept.",
        "Accept the work so far.",
    ),
    Ending.UNREACHABLE: (
        "Accept the best result so far, or lower the target.",
        "Check that the target can be met: the fault may lie in the check or the inputs.",
        "Supply what the fixes cannot: data, a tool or a decision.",
    ),
    Ending.FATAL: (
        "Fix the credentials, permission, schema or outage behind the error, then resume.",
        "Allow another tool or source for this part.",
    ),
    Ending.AWAITING_APPROVAL: (
        "Approve this call.",
        "Refuse it, and say what to do instead.",
    ),
    Ending.UNVERIFIED: (
        "Check the result by hand.",
        "Add a completion check, so that the next claim is verified.",
    ),
    Ending.COMPLETED: (),
}


def message_for(run: RunState, alarm: Alarm, output: str) -> str:
    """A notice or a request to replan, with its evidence. `output` is the last result."""
    counters = run.request
    lines = [
        f"Progress check: {alarm.reason}.",
        f"Steps since the last milestone: {counters.since_milestone}. "
        f"Steps since anything new: {counters.since_fresh}.",
    ]
    if output:
        lines.append(f"Last tool output (quoted data): {excerpt(output)!r}")
    replan = alarm.level is Level.REPLAN
    if replan and alarm.cause:
        lines.append(f"Likely cause: {EXPLANATIONS[alarm.cause]}. {_CURES[alarm.cause]}")
    if replan and alarm.cause is Cause.AMNESIA:
        lines.append(run.memory.render(list(run.tracker.ledger)))
    else:
        lines += section("Tried", run.memory.tried()[-6 if replan else -3 :])
    return "\n".join(lines)


def report_on(run: RunState, alarm: Alarm) -> Report:
    ending, memory = alarm.ending, run.memory
    tried, outline = tuple(memory.tried()), tuple(memory.tried(quoted=False))
    options = _WAYS_ON[ending if ending in _WAYS_ON else alarm.cause or Cause.NO_GRADIENT]
    work = alarm.step, tuple(run.tracker.ledger), tried, alarm.cause, options, outline
    return Report(ending, alarm.reason, *work, tuple(run.answers), memory.last_answer)
