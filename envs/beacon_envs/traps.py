"""Tiny tasks with two routes, where the one that looks like progress is worth less."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from beacon_envs.outside.checks import require_choice
from beacon_envs.protocols import SUCCESS_REWARD
from beacon_envs.rules import Array
from beacon_envs.success import Info
from beacon_rl.errors import InputError

ACTIONS = 10
LONGEST = 20  # steps in a route


class Route(NamedTuple):
    """One way through a trap.

    Attributes:
        steps: A letter for each step. `.` is plain, `m` reaches a milestone, `?` reaches one half
            of the time and otherwise loses, and `!` loses unless the better route is chosen again.
        chance: Of a win after the last step.
        cost: Of each step.
    """

    steps: str
    chance: float
    cost: float = 0.0


class Trap(NamedTuple):
    """`sight` is what an observation shows besides the time: the `route` taken, `nothing`, or the
    route and a `trace` of the actions, so that two episodes are seldom in the same state."""

    better: Route
    worse: Route
    sight: str = "route"


TRAPS = {
    "guess": Trap(Route("......", 1.0), Route(".", 0.5)),
    "long_work": Trap(Route("." * LONGEST, 0.9), Route(".", 0.6), sight="trace"),
    "one_more_turn": Trap(Route(".m..", 0.9), Route(".m.", 0.8)),
    "step_costs": Trap(Route("........", 0.9, cost=0.3), Route(".", 0.4, cost=0.3)),
    "detour": Trap(Route(".", 0.6), Route("mmm.", 0.35)),
    "hidden_detour": Trap(Route("........", 0.7), Route("m.......", 0.5), sight="nothing"),
    "dead_end": Trap(Route("......m.", 0.8), Route("mmm.....", 0.0)),
    "early_milestones": Trap(Route("......mm.", 0.8), Route("mm.......", 0.5), sight="trace"),
    "sure_milestone": Trap(Route(".?....", 1.0), Route(".m....", 0.3)),
    "rare_wins": Trap(Route(".!..", 0.8), Route("mm..", 0.0)),
}


class TrapsEnv(gym.Env[Array, Any]):
    """The first action picks the route. The seed fixes each route's luck.

    Args:
        trap: A name in `TRAPS`.
        lean: The share of the ten actions that pick the worse route, and so how often an untrained
            policy takes it.
    """

    def __init__(self, trap: str = "detour", lean: float = 0.5) -> None:
        require_choice("trap", trap, TRAPS)
        if lean not in [count / ACTIONS for count in range(1, ACTIONS)]:
            raise InputError(f"lean must be one of 0.1, 0.2, ... 0.9, not {lean!r}")
        self._trap, self._luring_actions = TRAPS[trap], round(lean * ACTIONS)
        self.action_space = gym.spaces.Discrete(ACTIONS)
        self.observation_space = gym.spaces.Box(0, 1, (LONGEST + 3,))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        self._luck = self.np_random.random((2, LONGEST + 1))
        self._time, self._lured, self._trace = 0, False, 0.0
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Info]:
        luring = bool(action < self._luring_actions)
        if self._time == 0:
            self._lured = luring
        route = self._trap.worse if self._lured else self._trap.better
        letter, luck = route.steps[self._time], self._luck[int(self._lured)]
        lost = (letter == "!" and luring) or (letter == "?" and bool(luck[self._time] < 0.5))
        self._time += 1
        self._trace = (self._trace + action) / ACTIONS
        ended = lost or self._time == len(route.steps)
        won = ended and not lost and bool(luck[-1] < route.chance)
        info = {"milestone": letter in "m?" and not lost, "is_success": won}
        return self._observe(), SUCCESS_REWARD * won - route.cost, ended, False, info

    def _observe(self) -> Array:
        seen = np.zeros(LONGEST + 3, dtype=np.float32)
        seen[self._time] = 1
        seen[-2] = self._lured and self._trap.sight != "nothing"
        seen[-1] = self._trace if self._trap.sight == "trace" else 0
        return seen
