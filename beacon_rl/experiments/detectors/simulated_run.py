"""One run in the simulation: what a script may ask of its environment, and the record of it."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from random import Random
from typing import Any

import numpy as np

from beacon_envs.calls import read_calls
from beacon_rl.experiments.detectors import host
from beacon_rl.experiments.detectors.scoring import BenchmarkRun
from beacon_rl.progress import ToolEvent
from beacon_rl.runtime.detectors import Step
from beacon_rl.runtime.detectors.ours import Guard
from beacon_rl.train.side_by_side import Array, Environments

Move = int | host.HostCall  # an action in the environment, or a call that the host answers
Script = Iterator[Move]
Agent = Callable[["SimulatedRun"], Script]

_EPOCH = 1_750_000_000.0


@lru_cache(maxsize=4096)
def _tool_of(text: str) -> str:
    calls = read_calls(text)
    return calls[0].name if calls else text.partition(" ")[0]


@dataclass
class Scenario:
    """What the benchmark may be told about an environment. It can play one that it knows nothing
    of. Tools are named as in `action_texts()`: by a call's name, or by the first word."""

    overrides: list[str] = field(default_factory=list)  # of `beacon-rl train`
    iterations: list[int] = field(default_factory=lambda: [0, 3, 10, 30])  # of the policies
    limit: str = "max_episode_steps"  # the argument of `gymnasium.make` that limits its steps
    scripts: bool = True  # whether scripted agents play too, where it has an expert
    host_compacts: bool = True  # false if the environment has a context of its own
    looks: list[str] = field(default_factory=list)  # tools that change nothing that matters
    changes: list[str] = field(default_factory=list)
    undo: list[str] = field(default_factory=list)  # with none, a change undoes itself
    checks: list[str] = field(default_factory=list)
    # The arguments that put the goal out of reach, and the tools with which to say so:
    impossible: dict[str, Any] = field(default_factory=dict)
    gives_up: list[str] = field(default_factory=list)
    opens: list[str] = field(default_factory=list)  # tools that choose what a change acts on


class SimulatedRun(BenchmarkRun):
    """Row `row` of `envs`, which has just been reset."""

    mask: Array  # the actions allowed now
    script: Script | None = None  # None: a policy chooses
    guard: Guard | None = None  # the controller around it, in the closed loop
    stalled = False  # its script has gone into a stall
    curable = False  # and a message could get it going again
    compacted = False  # since its last call
    ended = False
    milestones = 0

    def __init__(
        self, envs: Environments, row: int, scenario: Scenario, budget: int, rng: Random
    ) -> None:
        super().__init__(task="", success=False, steps=[], length=0)
        self._envs, self._row, self._budget = envs, np.array([row]), budget
        self.scenario, self.rng, self.now = scenario, rng, _EPOCH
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
        """The actions that call one of these tools."""
        texts = self._ask("action_texts") if tools else []
        return [action for action, text in enumerate(texts) if _tool_of(text) in tools]

    def allowed(self, tools: Sequence[str]) -> list[int]:
        return [action for action in self.actions(tools) if self.mask[action]]

    def record_action(self, event: ToolEvent, reward: float, milestone: int) -> None:
        """Record a step in the environment."""
        if self.least_work is None:
            advances = milestone > 0 or reward > 0
        else:
            work = self._ask("work_left")
            # A stalled script never acts on what a look-up happens to find.
            in_vain = self.stalled and event.tool in self.scenario.looks and not milestone
            advances = work < self.least_work and not in_vain
            self.least_work = min(work, self.least_work)
        self.record_call(host.HostCall(event, 0, advances, milestone), reward)

    def record_call(self, call: host.HostCall, reward: float | None = None) -> None:
        event, self.length = call.event, self.length + 1
        self.now += call.seconds + self._pace * self.rng.lognormvariate(0, 0.5)
        if event.is_error and "\n" not in event.result and self._stamps_errors:
            stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.now))
            request = f"request id {self.rng.getrandbits(48):012x}, {stamp}"
            event = replace(event, result=f"{event.result} ({request})")
        step = Step(
            event,
            self.length,
            self._budget,
            call.refused_claim,
            time=self.now,
            reward=reward,
            milestone=call.milestone,
            after_compaction=self.compacted,
        )
        self.steps.append(step)
        self.milestones += call.milestone
        if call.advances:
            self.last_progress = self.length
        self.compacted = self.scenario.host_compacts and self.length % self._context == 0
        self.ended = self.length >= self._budget
