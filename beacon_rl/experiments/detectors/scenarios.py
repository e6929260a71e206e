"""What the benchmark may be told about an environment. It can play one that it knows nothing of."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Scenario:
    """Tools are named by the first word of the environment's `action_texts()`."""

    overrides: list[str] = field(default_factory=list)  # of `beacon-rl train`
    iterations: list[int] = field(default_factory=lambda: [20, 60])  # of the policies to play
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
