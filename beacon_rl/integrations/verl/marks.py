"""How turns and milestones travel from an agent loop to the estimator.

verl gives an estimator only the rewards, the mask and the groups. So each turn leaves a mark in the
rewards, too small to change any sum of them: verl's metrics, its filters and its other estimators
see the scores that they would have seen. The mark is on the token before the turn, or on the first
token for the first turn, and so never on the last token, which holds the score.
"""

from collections.abc import Sequence

import torch

TURN = 2.0**-80
MILESTONE = 2 * TURN


def first_tokens(mask: torch.Tensor) -> torch.Tensor:
    """Where each run of ones begins, in one row."""
    return torch.nonzero(torch.diff(mask, prepend=mask.new_zeros(1)) == 1)[:, 0]


def mark(scores: torch.Tensor, mask: torch.Tensor, milestones: Sequence[bool]) -> torch.Tensor:
    """One conversation's float32 `scores`, with a mark for each of its turns."""
    places = first_tokens(mask) - 1
    places[:1] = 0
    marks = torch.zeros_like(scores)
    marks[places] = torch.where(torch.tensor(milestones, dtype=torch.bool), MILESTONE, TURN)
    marks[-1] = -marks[:-1].sum()  # so that a score of 0 still sums to exactly 0
    return scores + marks


def read(rewards: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """For a batch: which tokens are marked, which open a turn, and which open one that reached a
    milestone. A row without marks is one turn."""

    def on_first_tokens(marks: torch.Tensor) -> torch.Tensor:
        moved = torch.zeros_like(marks)
        moved[:, 0], moved[:, 2:] = marks[:, 0], marks[:, 1:-1]
        return moved

    marked = (rewards == TURN) | (rewards == MILESTONE)
    opens = on_first_tokens(marked)
    opens[:, 0] = True
    return marked, opens, on_first_tokens(rewards == MILESTONE)
