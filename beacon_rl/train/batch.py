"""A batch of played episodes: `beacon_rl.progress.Episode` records, held as arrays."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from beacon_envs.rules import scramble
from beacon_envs.success import STATED, UNKNOWN
from beacon_rl.credit.steps import Flags, Ints, Steps
from beacon_rl.progress import Episode, Step
from beacon_rl.train.side_by_side import Array


@dataclass(frozen=True)
class Episodes:
    """Arrays with one row an episode and, in `steps`, one row a step, episode after episode.

    Attributes:
        steps: `observation`, `mask`, `action`, `reward`, `milestone`, what the actor kept, and
            the columns that `play` was asked for.
        length: The number of steps.
        success: False throughout if `success_rule` is "none".
        truncated: Stopped by a step limit, where the task itself had not ended.
        final_observation: What the last step led to.
        success_rule: What decided `success`.
        about: `seed`; `cut`, if it was cut as stalled; and what the environment said at the
            start: `task_name`, `task_text` and `task_labels`.
    """

    steps: dict[str, Array]
    length: Ints
    success: Flags
    truncated: Flags
    final_observation: Array
    success_rule: str = STATED
    about: dict[str, Array] = field(default_factory=dict)

    @property
    def first_row(self) -> Ints:
        return np.cumsum(self.length) - self.length

    def state_keys(self) -> Ints:
        """For each step, the environment's key of the state, or a hash of the observation."""
        steps = self.steps
        return steps["state"] if "state" in steps else hash_rows(steps["observation"])

    def as_steps(self, group_size: int = 1, with_state: bool = False) -> Steps:
        """What `steps_of(self.records())` gives, without the records."""
        return Steps(
            self.length,
            np.arange(len(self.length)) // group_size,
            self.steps["milestone"],
            self.steps["reward"].astype(np.float64),
            state=np.unique(self.state_keys(), return_inverse=True)[1] if with_state else None,
            fresh=self.steps.get("fresh"),
            success=None if self.success_rule == UNKNOWN else self.success,
        )

    def records(self, first_id: int = 0) -> list[Episode]:
        """The episodes as records, with ids from `first_id`. They must have been played with
        `record=True`."""
        names = ("event", "milestone", "reward", "score", "after_compaction")
        columns = (*(self.steps[name].tolist() for name in names), self.state_keys().tolist())
        steps = [
            Step(
                event,
                milestone=milestone if milestone > 1 else bool(milestone),
                reward=reward,
                score=None if math.isnan(score) else score,
                state=state,
                after_compaction=after_compaction,
            )
            for event, milestone, reward, score, after_compaction, state in zip(
                *columns, strict=True
            )
        ]
        about: dict[str, Any] = {name: column.tolist() for name, column in self.about.items()}
        tasks = about.get("task_name") or [f"seed {seed}" for seed in about["seed"]]
        prompts = about.get("task_text") or [""] * len(tasks)
        compactions = np.add.reduceat(self.steps["after_compaction"], self.first_row, dtype=int)
        return [
            Episode(
                id=str(first_id + index),
                task=tasks[index],
                success=None if self.success_rule == UNKNOWN else bool(self.success[index]),
                steps=tuple(steps[first : first + self.length[index]]),
                compactions=int(compactions[index]),
                prompt=prompts[index],
            )
            for index, first in enumerate(self.first_row.tolist())
        ]


def hash_rows(table: Array) -> Array:
    """A 64-bit hash of the bytes of each row."""
    flat = np.ascontiguousarray(table).reshape(len(table), -1)
    words = flat.view(f"u{min(table.itemsize, 4)}")
    weights = scramble(np.arange(words.shape[1], dtype=np.uint64))
    return np.asarray(np.einsum("ij,j->i", words, weights, dtype=np.uint64)).view(np.int64)
