"""Plays a batch of agents in one environment, and keeps the hidden truth about each run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any

import numpy as np

from beacon_envs.protocols import FIRST_EVALUATION_SEED
from beacon_envs.rules import IDLE, Outcome
from beacon_rl.experiments.detectors import host
from beacon_rl.experiments.detectors.tasks import TASKS
from beacon_rl.runtime import Cause
from beacon_rl.runtime.detectors import Step

Move = int | host.HostCall  # an action in the environment, or a call that the host answers
Script = Iterator[Move]
Agent = Callable[["Seat"], Script]
Cast = list[tuple[str, Agent, str]]  # each run's name, agent and key
Supervisor = Callable[["Seat", Step], bool]  # sees each step; True ends the run

_EPOCH = 1_750_000_000.0


@dataclass
class Run:
    env: str
    agent: str
    steps: list[Step] = field(default_factory=list)
    success: bool = False
    # The hidden truth, which no detector sees:
    last_progress: int = 0  # the last step that left less work than ever before
    cause: Cause | None = None  # the diagnosis that fits the script, if one does


class Seat:
    """One agent's view of its run."""

    def __init__(self, world: "World", row: int, name: str, agent: Agent, rng: Random) -> None:
        self._world, self._row = world, row
        self.task, self.rng = world.task, rng
        self.run = Run(world.env, name)
        self.script = agent(self)
        self.stalled = False  # its script has gone into a stall
        self.curable = False  # and a message could get it going again
        self.compacted = False  # since its last call
        self.now = _EPOCH
        self.least_work = int(world.work[row])
        self._stamps_errors = rng.random() < 0.5
        self._context = rng.randint(20, 80)  # calls, unless the environment has a context
        self._pace = rng.uniform(3, 15)  # seconds a call

    def expert(self) -> int:
        return int(self.rng.choice(self._world.correct[self._row].nonzero()[0].tolist()))

    def policy(self) -> int:
        return int(self._world.proposed[self._row])

    def allowed(self, actions: Sequence[int]) -> list[int]:
        mask = self._world.mask[self._row].tolist()
        return [action for action in actions if mask[action]]

    def record(self, move: Move, outcome: Outcome) -> Step:
        """Turn the move just made into the step that detectors see."""
        world, row, run = self._world, self._row, self.run
        if isinstance(move, int):
            event = world.rules.tool_event(row, int(outcome.event[row]))
            work, milestone = int(world.work[row]), bool(outcome.milestone[row])
            # A stalled script never acts on what a look-up happens to find.
            in_vain = self.stalled and move in self.task.looks and not milestone
            move = host.HostCall(event, 0, work < self.least_work and not in_vain, milestone)
            self.least_work = min(work, self.least_work)
        event, number = move.event, len(run.steps) + 1
        self.now += move.seconds + self._pace * self.rng.lognormvariate(0, 0.5)
        if event.is_error and "\n" not in event.result and self._stamps_errors:
            event = replace(event, result=host.stamped(event.result, self.now, self.rng))
        step = Step(
            event,
            number,
            world.budget,
            time=self.now,
            milestone=move.milestone,
            after_compaction=self.compacted,
            refused_claim=move.refused_claim,
        )
        run.steps.append(step)
        run.success = bool(outcome.success[row])
        if move.advances:
            run.last_progress = number
        own = outcome.compacted
        self.compacted = number % self._context == 0 if own is None else bool(own[row])
        return step


class World:
    """A batch of runs that step together. Each run's task and dice depend on its key alone."""

    def __init__(
        self,
        env: str,
        settings: Mapping[str, Any],
        cast: Cast,
        budget: int,
        policy: Callable[["World"], Any] | None = None,
    ) -> None:
        self.env, self.task, self.budget, self._policy = env, TASKS[env], budget, policy
        self.rules = self.task.rules(len(cast), **settings)
        dice = [Random(key) for _, _, key in cast]
        self.rules.restart(np.array([FIRST_EVALUATION_SEED + d.getrandbits(30) for d in dice]))
        self._look()
        self.seats = [Seat(self, i, *cast[i][:2], rng) for i, rng in enumerate(dice)]

    def _look(self) -> None:
        rules = self.rules
        self.work, self.mask = rules.work_left(), rules.action_mask()
        if self._policy:
            self.proposed = self._policy(self)
        else:
            self.correct = rules.correct_actions()

    def play(self, supervisor: Supervisor | None = None) -> list[Run]:
        running = dict(enumerate(self.seats))
        for _ in range(self.budget):
            moves = {row: next(seat.script) for row, seat in running.items()}
            actions = np.full(len(self.seats), IDLE)
            for row, move in moves.items():
                if isinstance(move, int):
                    actions[row] = move
            outcome = self.rules.apply(actions)
            self._look()
            for row, move in moves.items():
                step = running[row].record(move, outcome)
                if outcome.terminated[row] or (supervisor and supervisor(running[row], step)):
                    del running[row]
            if not running:
                break
        return [seat.run for seat in self.seats]
