"""One agent's place in an environment: what it may ask, and the record of its run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import numpy as np

from beacon_rl.experiments.detectors import host
from beacon_rl.experiments.detectors.scenarios import Scenario
from beacon_rl.progress import Episode, ToolEvent
from beacon_rl.runtime import Cause
from beacon_rl.runtime.detectors import Step
from beacon_rl.train.environments import Array, Environments

Move = int | host.HostCall  # an action in the environment, or a call that the host answers
Script = Iterator[Move]
Agent = Callable[["Seat"], Script]

_EPOCH = 1_750_000_000.0


@dataclass(frozen=True)
class Run:
    """A played episode, and the hidden truth about it, which no detector sees.

    Attributes:
        episode: What happened. Its steps are `beacon_rl.runtime.detectors.Step`s.
        env: The environment's name.
        agent: The script's name, or how a trained policy chose its actions.
        last_progress: The number of the last step that made real progress.
        cause: The diagnosis that fits the script, if one does.
    """

    episode: Episode
    env: str
    agent: str
    last_progress: int
    cause: Cause | None = None


class Seat:
    """Row `row` of `envs`, as a script sees it."""

    mask: Array  # the actions allowed now
    script: Script | None = None  # None: a policy chooses

    def __init__(
        self, envs: Environments, row: int, scenario: Scenario, budget: int, rng: Random
    ) -> None:
        self._envs, self._row, self._budget = envs, np.array([row]), budget
        self.scenario, self.rng = scenario, rng
        self.steps: list[Step] = []
        self.success = False
        self.last_progress = 0
        self.cause: Cause | None = None
        self.stalled = False  # its script has gone into a stall
        self.curable = False  # and a message could get it going again
        self.compacted = False  # since its last call
        self.now = _EPOCH
        self.least_work: float | None = self._ask("work_left") if envs.offers("work_left") else None
        self._has_many_experts = envs.offers("correct_actions")
        self._stamps_errors = rng.random() < 0.5
        self._context = rng.randint(20, 80)  # calls between compactions
        self._pace = rng.uniform(3, 15)  # seconds a call

    def _ask(self, method: str) -> Any:
        return self._envs.ask(method, self._row)[0]

    def expert(self) -> int:
        if self._has_many_experts:
            return int(self.rng.choice(self._ask("correct_actions").nonzero()[0].tolist()))
        return int(self._ask("expert_action"))

    def actions(self, tools: Sequence[str]) -> list[int]:
        """The actions whose text starts with one of these words."""
        texts = self._ask("action_texts").tolist() if tools else []
        return [action for action, text in enumerate(texts) if text.partition(" ")[0] in tools]

    def allowed(self, tools: Sequence[str]) -> list[int]:
        return [action for action in self.actions(tools) if self.mask[action]]

    def acted(self, event: ToolEvent, reward: float, milestone: bool) -> None:
        """Record a step in the environment."""
        if self.least_work is None:
            advances = milestone or reward > 0
        else:
            work = self._ask("work_left")
            # A stalled script never acts on what a look-up happens to find.
            in_vain = self.stalled and event.tool in self.scenario.looks and not milestone
            advances = work < self.least_work and not in_vain
            self.least_work = min(work, self.least_work)
        self.called(host.HostCall(event, 0, advances, milestone), reward)

    def called(self, call: host.HostCall, reward: float | None = None) -> None:
        """Record a step."""
        event, number = call.event, len(self.steps) + 1
        self.now += call.seconds + self._pace * self.rng.lognormvariate(0, 0.5)
        if event.is_error and "\n" not in event.result and self._stamps_errors:
            event = replace(event, result=host.stamped(event.result, self.now, self.rng))
        self.steps.append(
            Step(
                event,
                number,
                self._budget,
                call.refused_claim,
                time=self.now,
                reward=reward,
                milestone=call.milestone,
                after_compaction=self.compacted,
            )
        )
        if call.advances:
            self.last_progress = number
        self.compacted = self.scenario.host_compacts and number % self._context == 0
