"""Showing a logged run to a controller, to see what it would have said."""

from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass, field
from itertools import accumulate

from beacon_rl.progress import Episode, Step
from beacon_rl.runtime import Controller, Level, Profile, Settings, Verdict


def verdicts(episode: Episode, controller: Controller) -> Iterator[tuple[Step, Verdict | None]]:
    """Each step with its verdict, or with None where the log holds no result to judge."""
    for step in episode.steps:
        if step.after_user_turn:
            controller.new_prompt()
        if step.after_compaction:
            controller.compacted()
        yield step, controller.observe_step(step) if step.answered else None


@dataclass(slots=True)
class Replay:
    """What the controller made of one run. Steps count tool calls from 1."""

    episode: Episode
    verdicts: list[Verdict | None] = field(default_factory=list)
    alarm_step: int | None = None  # the first `replan` or higher
    halt_step: int | None = None  # the first `ask` or `stop`
    finding: Verdict | None = None  # the verdict at the halt or, if there is none, at the alarm
    stalled_steps: int = 0  # stale steps, from the start of each stretch that drew an alarm
    steps_saved: int = 0  # those after a halt, until the user next spoke
    milestones: list[str] = field(default_factory=list)

    @property
    def reason(self) -> str | None:
        if self.finding is None:
            return None
        kind = self.finding.cause or self.finding.ending
        return f"{self.finding.reason} ({kind.replace('_', ' ')})" if kind else self.finding.reason

    @property
    def cut_short(self) -> bool:
        """Whether the halt came before the run's last call."""
        return self.halt_step is not None and self.halt_step < len(self.verdicts)


def replay(
    episode: Episode, settings: Settings | None = None, profile: Profile | None = None
) -> Replay:
    """Play the whole log. The agent in it never saw the verdicts, so it goes on after a halt."""
    result = Replay(episode)
    controller = Controller(settings, profile=profile, clock=_log_clock(episode, result.verdicts))
    stale, halted = 0, False
    for number, (step, verdict) in enumerate(verdicts(episode, controller), 1):
        result.verdicts.append(verdict)
        if step.after_user_turn:
            stale, halted = 0, False
        result.steps_saved += halted
        if verdict is None:
            continue
        result.milestones += verdict.milestones
        if not verdict.fresh:
            stale += 1
        elif not verdict.pressure:  # the run has recovered
            stale = 0
        if verdict.level.rank >= Level.REPLAN.rank:
            result.stalled_steps += stale
            stale = 0
            if result.alarm_step is None:
                result.alarm_step, result.finding = number, verdict
        if verdict.halts:
            halted = True
            if result.halt_step is None:
                result.halt_step, result.finding = number, verdict
    return result


def _log_clock(episode: Episode, judged: Sized) -> Callable[[], float]:
    """The logged time of the step being judged, so that no verdict depends on when we replay."""
    known = [step.time for step in episode.steps]
    start = next((time for time in known if time is not None), 0.0)
    times = list(accumulate(known, lambda last, time: time or last, initial=start))
    return lambda: times[min(len(judged) + 1, len(known))] or 0.0
