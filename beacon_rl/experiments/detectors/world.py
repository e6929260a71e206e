"""An environment inside a simulated host, in the form that the trainer's rollout loop plays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

import numpy as np

from beacon_envs.protocols import FIRST_EVALUATION_SEED
from beacon_envs.success import UNKNOWN
from beacon_rl.credit.steps import Ints
from beacon_rl.experiments.detectors.host import HostCall
from beacon_rl.experiments.detectors.scenarios import Scenario
from beacon_rl.experiments.detectors.seat import Agent, Move, Run, Seat
from beacon_rl.progress import Episode, ToolEvent
from beacon_rl.train.actors import Actor
from beacon_rl.train.environments import Array, Environments, Result, View
from beacon_rl.train.rollout import Moment, play

Supervisor = Callable[[Seat], bool]  # sees each seat after its step; True ends the run


@dataclass(frozen=True)
class Player:
    name: str
    key: str  # the run's task and dice depend on this alone
    agent: Agent | None = None  # None: a policy chooses


class World(Environments):
    """A batch of runs. A script's call to the host takes a step, and leaves its environment still.

    With no `policy`, this is also the actor: each run's script chooses its move.
    """

    def __init__(
        self,
        envs: Environments,
        name: str,
        scenario: Scenario,
        budget: int,
        cast: Sequence[Player],
        policy: Actor | None = None,
    ) -> None:
        self._envs, self._name, self._scenario, self._budget = envs, name, scenario, budget
        self._cast, self._policy = cast, policy
        self.observation_space, self.action_space = envs.observation_space, envs.action_space
        self._dice = [Random(player.key) for player in cast]
        self._seeds = np.array([FIRST_EVALUATION_SEED + d.getrandbits(30) for d in self._dice])
        self._moves: dict[int, Move] = {}

    def play(self, supervisor: Supervisor | None = None) -> list[Run]:
        """Play every run to its end, once."""

        def ends(moment: Moment) -> Array:
            seats = (self._seats[row] for row in moment.episodes)
            halted = ((seat, supervisor is not None and supervisor(seat)) for seat in seats)
            return np.array([halts or len(seat.steps) >= self._budget for seat, halts in halted])

        play(self, self._policy or self, self._seeds, observations=False, on_step=ends)
        runs, judged = [], self._envs.success_rule != UNKNOWN
        for player, seat, seed in zip(self._cast, self._seats, self._seeds, strict=True):
            steps, task = tuple(seat.steps), f"{self._name} {seed}"
            compactions = sum(step.after_compaction for step in steps)
            episode = Episode(
                player.key, task, seat.success if judged else None, steps, compactions
            )
            runs.append(Run(episode, self._name, player.name, seat.last_progress, seat.cause))
        return runs

    def start(self, episodes: int) -> None:
        for player, seat in zip(self._cast, self._seats, strict=True):
            assert player.agent is not None
            seat.script = player.agent(seat)

    def act(self, rows: Ints, view: View) -> tuple[Ints, dict[str, Array]]:
        scripts = ((row, self._seats[row].script) for row in rows.tolist())
        self._moves = {row: next(script) for row, script in scripts if script}
        return np.array([move if isinstance(move, int) else 0 for move in self._moves.values()]), {}

    def reset(self, seeds: Ints) -> View:
        self._envs.record_events = True
        self._view = self._envs.reset(seeds)
        self._seats = [
            Seat(self._envs, row, self._scenario, self._budget, dice)
            for row, dice in enumerate(self._dice)
        ]
        for seat, mask in zip(self._seats, self._view.mask, strict=True):
            seat.mask = mask  # a view, which `step` keeps up to date
        return self._shown(np.arange(len(seeds)))

    def step(self, rows: Ints, actions: Array) -> tuple[View, Result]:
        moved = np.ones(len(rows), dtype=bool)
        for place, (row, move) in enumerate(self._moves.items()):
            if isinstance(move, HostCall):
                moved[place] = False
                self._seats[row].called(move)
        # The loop needs only the ends. The seats keep the rest.
        result = Result(*np.zeros((len(Result._fields), len(rows)), dtype=bool))
        if moved.any():
            outcome = self._move(rows[moved], actions[moved])
            result.terminated[moved], result.truncated[moved] = (
                outcome.terminated,
                outcome.truncated,
            )
        return self._shown(rows), result

    def _move(self, rows: Ints, actions: Array) -> Result:
        view, result = self._envs.step(rows, actions)
        self._view.observation[rows], self._view.mask[rows] = view
        for place, row in enumerate(rows.tolist()):
            seat, event = self._seats[row], self.tool_event(row, int(result.event[place]))
            seat.acted(event, float(result.reward[place]), bool(result.milestone[place]))
            seat.success = bool(result.success[place])
            seat.compacted |= bool(result.compacted[place])
        return result

    def _shown(self, rows: Ints) -> View:
        """A stalled script may repeat an action that is no longer allowed, as a real agent can."""
        return View(self._view.observation[rows], self._view.mask[rows] | (self._policy is None))

    def offers(self, method: str) -> bool:
        return False

    def ask(self, method: str, rows: Ints) -> Array:
        return self._envs.ask(method, rows)

    def tool_event(self, row: int, event: int) -> ToolEvent:
        return self._envs.tool_event(row, event)

    def close(self) -> None:
        self._envs.close()
