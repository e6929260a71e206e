"""The same episodes with the controller in the loop, where its verdicts have effects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from weakref import WeakKeyDictionary

from beacon_rl.experiments.detectors import agents, habits
from beacon_rl.experiments.detectors.checkpoints import Checkpoint
from beacon_rl.experiments.detectors.config import Config
from beacon_rl.experiments.detectors.seat import Script, Seat
from beacon_rl.experiments.detectors.simulation import simulate
from beacon_rl.runtime import Settings
from beacon_rl.runtime.detectors.ours import Guard

ASSUMPTIONS = (
    "Each new notice or replan gets a stalled script going again with the chance `heed`. Nothing "
    "measured says how often real agents heed one, so 0 is shown too. No message helps where the "
    "goal is unreachable, the error persists or the job hangs. A script that is not stalled "
    "spends one extra call on each message, and a checkpoint cannot read. Nobody answers an ask, "
    "so it ends the run. A run that meets the host's own limit hands nothing back; one that the "
    "controller ends hands back its milestones, as it would under any cap with a report. The host "
    "refuses a false claim of completion with or without the controller."
)


@dataclass(frozen=True)
class Result:
    agent: str
    success: bool
    steps: int
    milestones: int  # reached
    kept: int  # handed back


class Supervisor:
    """A controller for each run, and the agents' responses to it, as ASSUMPTIONS has them."""

    def __init__(self, settings: Settings, use_milestones: bool, heed: float, dice: Random) -> None:
        self._settings, self._use_milestones = settings, use_milestones
        self._heed, self._dice = heed, dice
        self._guards: WeakKeyDictionary[Seat, Guard] = WeakKeyDictionary()

    def __call__(self, seat: Seat) -> bool:
        if seat not in self._guards:
            self._guards[seat] = Guard(self._settings, self._use_milestones)
        verdict = self._guards[seat].judge(seat.steps[-1])
        if verdict.escalated and not verdict.halts and seat.script is not None:
            if not seat.stalled:
                seat.script = _after_a_thought(seat, seat.script)
            elif seat.curable and self._dice.random() < self._heed:
                seat.script, seat.stalled = agents.healthy(seat), False
        return verdict.halts


def _after_a_thought(seat: Seat, script: Script) -> Script:
    yield habits.research(seat)
    yield from script


def play_arm(
    config: Config,
    checkpoints: Sequence[Checkpoint],
    settings: Settings | None,
    heed: float = 0,
    use_milestones: bool = False,
) -> list[Result]:
    """With no `settings` there is no controller. Every arm plays the same tasks and agents."""
    supervisor = None
    if settings:
        limited = replace(settings, max_steps=config.budget)
        supervisor = Supervisor(limited, use_milestones, heed, Random(config.seed))
    results = []
    for run in simulate(config, "closed loop", checkpoints, supervisor):
        steps, success = run.episode.steps, bool(run.episode.success)
        reached = sum(bool(step.milestone) for step in steps)
        lost = len(steps) == config.budget and not (success or supervisor)
        results.append(Result(run.agent, success, len(steps), reached, 0 if lost else reached))
    return results
