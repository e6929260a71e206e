"""A small network for text games, which scores each admissible command on its own."""

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from beacon_envs.rules import scramble
from beacon_rl.errors import InputError


class CommandScorer(nn.Module):
    """Observations are [N, commands, features] of feature ids; a row that starts with 0 is unused.

    A command is the sum of its features' embeddings. With one output a command, the network gives
    their scores; with `outputs=1` it gives a value, from the mean over the commands.
    """

    def __init__(self, observation_space: Box, outputs: int, hidden: int = 16) -> None:
        super().__init__()
        shape = observation_space.shape
        ids = observation_space.dtype is not None and observation_space.dtype.kind in "iu"
        if not ids or len(shape) != 2 or outputs not in (1, shape[0]):
            raise InputError(
                "policy=command_scorer needs one row of integer feature ids for each action, as "
                f"the text games give; this environment's observations are {observation_space}"
            )
        self.is_critic = outputs == 1
        # Zeros, so that the words of an unseen game count for nothing.
        table = torch.zeros(int(observation_space.high.max()) + 1, hidden)
        self.features = nn.Parameter(table)
        self.head = nn.Linear(hidden, 1)

    def forward(self, observations: Tensor) -> Tensor:
        used = observations[:, :, 0] != 0
        slots = used.flatten().nonzero()[:, 0]
        rows = observations.flatten(0, 1).index_select(0, slots).long()
        if torch.is_grad_enabled():  # most rows of a batch repeat, and gradients are dear
            rows, copies = _distinct(rows)
            scores = self._score(rows).index_select(0, copies)
        else:
            scores = self._score(rows)
        table = scores.new_zeros(used.numel()).index_copy(0, slots, scores).view(used.shape)
        if self.is_critic:
            return table.sum(1, keepdim=True) / used.sum(1, keepdim=True).clamp(min=1)
        return table

    def _score(self, rows: Tensor) -> Tensor:
        # Weights of 0 drop the padding; `padding_idx` would leave the fast kernel.
        summed = nn.functional.embedding_bag(
            rows, self.features, mode="sum", per_sample_weights=(rows != 0).float()
        )
        scores: Tensor = self.head(nn.functional.silu(summed)).squeeze(1)
        return scores


def _distinct(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct rows, told apart by a 64-bit hash, and the place of each row among them."""
    weights = scramble(np.arange(1, rows.shape[1] + 1, dtype=np.uint64)).view(np.int64)
    hashes, copies = (
        (rows * torch.from_numpy(weights).to(rows.device))
        .sum(1)
        .unique(sorted=False, return_inverse=True)
    )
    examples = torch.empty_like(hashes).scatter_(0, copies, torch.arange(len(rows)).to(rows.device))
    return rows.index_select(0, examples), copies
