"""Showing a logged run to a controller, to see what it would have said."""

from collections.abc import Callable, Iterator, Mapping, Sized
from dataclasses import dataclass, field
from itertools import accumulate

from beacon_rl.progress import Episode, Step
from beacon_rl.progress.tracker import Verifier
from beacon_rl.runtime import Controller, Level, Profile, Settings, ToolSpec, Verdict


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
    """What the controller made of one run. Steps are numbered from 1.

    Attributes:
        episode: The run.
        verdicts: One for each step, or None where the log holds no result to judge.
        alarm_step: The step of the first `replan` or higher.
        halt_step: The step of the first `ask` or `stop`.
        finding: The verdict at the halt or, if there is none, at the alarm.
        wasted: The stale steps of each stretch that drew an alarm, from the stretch's start.
        saved: The steps after a halt, until a person next spoke.
        milestones: The names of the milestones that were reached.
        answers: The steps after which the agent answered a warning.
    """

    episode: Episode
    verdicts: list[Verdict | None] = field(default_factory=list)
    alarm_step: int | None = None
    halt_step: int | None = None
    finding: Verdict | None = None
    wasted: list[Step] = field(default_factory=list)
    saved: list[Step] = field(default_factory=list)
    milestones: list[str] = field(default_factory=list)
    answers: tuple[int, ...] = ()

    @property
    def judged(self) -> bool:
        """Whether any step had a result to judge."""
        return any(verdict is not None for verdict in self.verdicts)

    @property
    def has_usage(self) -> bool:
        """Whether the log counts tokens."""
        return any(step.tokens is not None for step in self.episode.steps)

    @property
    def reason(self) -> str | None:
        """Why the run halted or drew an alarm. It quotes nothing from calls or results."""
        if self.finding is None:
            return None
        kind = self.finding.cause or self.finding.ending
        return f"{self.finding.reason} ({kind.replace('_', ' ')})" if kind else self.finding.reason

    @property
    def cut_short(self) -> bool:
        """Whether the halt came before the run's last call."""
        return self.halt_step is not None and self.halt_step < len(self.verdicts)


def replay(
    episode: Episode,
    settings: Settings | None = None,
    profile: Profile | None = None,
    milestones: Mapping[str, Verifier] | None = None,
    tools: Mapping[str, ToolSpec] | None = None,
) -> Replay:
    """Play the whole log. The agent in it never saw the verdicts, so it goes on after a halt.

    Args:
        episode: The run.
        settings: The controller's settings.
        profile: A calibrated stopping rule.
        milestones: Named tests of an event, as `Controller` takes them.
        tools: Descriptions of tools, as `Controller` takes them.
    """
    result = Replay(episode)
    clock = _log_clock(episode, result.verdicts)
    controller = Controller(
        settings, tools=tools, profile=profile, milestones=milestones, clock=clock
    )
    stale, halted = list[Step](), False
    for number, (step, verdict) in enumerate(verdicts(episode, controller), 1):
        result.verdicts.append(verdict)
        if step.after_user_turn:
            stale, halted = [], False
        if halted:
            result.saved.append(step)
        if verdict is None:
            continue
        result.milestones += verdict.milestones
        if not verdict.fresh:
            stale.append(step)
        elif not verdict.pressure:  # the run has recovered
            stale = []
        if verdict.level >= Level.REPLAN:
            result.wasted += stale
            stale = []
            if result.alarm_step is None:
                result.alarm_step, result.finding = number, verdict
        if verdict.halts:
            halted = True
            if result.halt_step is None:
                result.halt_step, result.finding = number, verdict
    numbers = [number for number, verdict in enumerate(result.verdicts, 1) if verdict]
    result.answers = tuple(numbers[step - 1] for step in controller.answers)
    return result


def _log_clock(episode: Episode, judged: Sized) -> Callable[[], float]:
    """The logged time of the step being judged, so that no verdict depends on when we replay."""
    known = [step.time for step in episode.steps]
    start = next((time for time in known if time is not None), 0.0)
    times = list(accumulate(known, lambda last, time: time or last, initial=start))
    return lambda: times[min(len(judged) + 1, len(known))] or 0.0
