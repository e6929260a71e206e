"""The text policy's network: a linear score over crosses of each command with the situation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from beacon_rl.train.observations import Array, FeatureLists
from beacon_rl.train.text.features import (
    ALONE,
    BIAS,
    COMMAND,
    ID_BITS,
    NAMED,
    REPEATED,
    USED,
    WORDS,
)

BUCKETS = 2**18
# A weight is x + CUBE * x^3, where x is GAIN times its parameter. So the few crosses that are often
# right speed up, and the many that were right by chance stay small.
GAIN, CUBE = 3.0, 300
# Most crosses are rare. With Adam's usual epsilon, one chance sight would move a weight as far as
# ten steady gradients do.
POLICY_EPS, CRITIC_EPS = 0.01, 1e-4
ALONE_WEIGHT = 2.0  # of a command's feature by itself, where each of its crosses has at most 1
MOST_WEIGHT = np.array([1, 20, 20, 40])  # that a situation's features of each level have together
PRIOR = {NAMED: 1.0, USED: -0.5, REPEATED: -1.5}  # the scores that an untrained policy gives
CRITIC_BUCKETS, CRITIC_WIDTH = 2**14, 16
CHUNK = 1024  # steps that are unpacked at once

_LEVELS = WORDS + 1
_FEATURE_BITS = ID_BITS + 2
_PLACE_BITS = 63 - _FEATURE_BITS - CHUNK.bit_length()


class TextPolicy(nn.Module):
    """Takes an array of an `EpisodeReader`'s observations, and gives a score for each command.

    With `outputs=1` it is a critic: an MLP on the summed embeddings of the same features.

    Args:
        exploration: The weight of `update.entropy_shortfall`, times the share of a batch that
            failed. Without it, a policy that has yet to win settles on its first chance results.
    """

    prior: Tensor

    def __init__(
        self, observation_space: gym.Space[Any], outputs: int, exploration: float = 0.0
    ) -> None:
        super().__init__()
        if not isinstance(observation_space, FeatureLists):
            raise ValueError("it reads only what policy=text makes of an environment")
        if not exploration >= 0:
            raise ValueError(f"exploration must be at least 0, not {exploration}")
        self._outputs, self.exploration = outputs, exploration
        self.adam_eps = POLICY_EPS if outputs > 1 else CRITIC_EPS
        if outputs == 1:  # zeros, so that what was never seen counts for nothing
            self.table = nn.Parameter(torch.zeros(CRITIC_BUCKETS, CRITIC_WIDTH))
            self.hidden = nn.Linear(CRITIC_WIDTH, 2 * CRITIC_WIDTH)
            self.head = nn.Linear(2 * CRITIC_WIDTH, 1)
            return
        table = torch.zeros(BUCKETS)
        for feature, score in PRIOR.items():
            table[int(np.bitwise_xor(*np.frombuffer(feature + BIAS, np.int32))) % BUCKETS] = score
        self.register_buffer("prior", table / ALONE_WEIGHT, persistent=False)
        self.table = nn.Parameter(torch.zeros(BUCKETS))

    def forward(self, observations: Array) -> Tensor:
        batches = map(_unpack, _chunks(observations))
        if self._outputs == 1:
            return torch.cat(list(map(self._values, batches)))
        scores: Callable[..., Tensor] = _SparseScores.apply
        tables = [scores(self._weights(), batch, self._outputs) for batch in batches]
        return torch.cat(tables).to(self.table.device)

    def for_acting(self) -> Callable[[Array], Tensor]:
        """The present policy. It works its weights out once rather than at every step, and scores
        an observation once however many episodes share it."""
        weights = self._weights().detach().numpy()

        def scores(observations: Array) -> Tensor:
            distinct = {id(each): each for each in observations}
            rows = {key: row for row, key in enumerate(distinct)}
            batches = map(_unpack, _chunks(list(distinct.values())))
            tables = [_scores(batch, _crosses(batch), weights, self._outputs) for batch in batches]
            return torch.from_numpy(np.concatenate(tables)[[rows[id(o)] for o in observations]])

        return scores

    def _weights(self) -> Tensor:
        plain = GAIN * self.table
        return (self.prior + plain + CUBE * plain**3).cpu()

    def _values(self, batch: "_Unpacked") -> Tensor:
        def summed(features: Array, starts: Array) -> Tensor:
            rows, offsets = (
                torch.from_numpy(numbers).to(self.table.device, torch.int64)
                for numbers in (features % CRITIC_BUCKETS, starts)
            )
            return nn.functional.embedding_bag(rows, self.table, offsets, mode="sum")

        sizes, steps = batch.levels[:, -1], np.arange(len(batch.levels))
        bounds = _bounds(sizes)
        both = summed(batch.flat[_ranges(batch.situation_starts, sizes, bounds)], bounds[:-1])
        both = both + summed(batch.unit_feature, np.searchsorted(batch.unit_step, steps))
        values: Tensor = self.head(nn.functional.silu(self.hidden(both)))
        return values


class _Unpacked(NamedTuple):
    """A *unit* is one feature of the commands of one step, however many of them have it."""

    flat: Array  # the observations, joined
    situation_starts: Array  # in `flat`
    levels: Array  # for each step and level, the situation's features at that level or below
    unit_step: Array
    unit_feature: Array
    commands: csr_array  # a row for each command, and a column for each unit
    command_places: tuple[Array, Array]  # each command's step, and its place in that step's list


def _chunks(observations: Any) -> list[Any]:
    return [observations[at : at + CHUNK] for at in range(0, len(observations), CHUNK)]


def _bounds(sizes: Array) -> Array:
    """Where each of several runs begins, and where the last ends."""
    bounds = np.zeros(len(sizes) + 1, np.int32)
    sizes.cumsum(out=bounds[1:])
    return bounds


def _ranges(starts: Array, sizes: Array, bounds: Array) -> Array:
    """`arange(start, start + size)` for each pair, joined."""
    return np.asarray(np.arange(bounds[-1]) + (starts - bounds[:-1]).repeat(sizes))


def _unpack(observations: Array) -> _Unpacked:
    """See `reader` for an observation's layout."""
    edges = _bounds(np.fromiter(map(len, observations), np.int64, len(observations)))
    flat, starts = np.frombuffer(b"".join(observations), np.int32), edges[:-1]
    levels = flat[starts[:, None] + np.arange(_LEVELS)]

    # Each run of features lies between a slot and the next slot, or the observation's end.
    slots = (flat < 0).nonzero()[0]
    slot_values, slot_step = flat[slots], edges[1:].searchsorted(slots, side="right")
    ends = edges[1:][slot_step]
    np.minimum(ends[:-1], slots[1:], out=ends[:-1])
    run_sizes = ends - slots - 1
    run_bounds = _bounds(run_sizes)

    # Sorting (step, feature, place) as one number is several times faster than `np.unique`.
    keys = (slot_step << _FEATURE_BITS | ~slot_values).repeat(run_sizes)
    keys ^= flat.take(_ranges(slots + 1, run_sizes, run_bounds))
    keys <<= _PLACE_BITS
    keys |= np.arange(len(keys))
    keys.sort()
    pairs, is_new = keys >> _PLACE_BITS, np.ones(len(keys), bool)
    np.not_equal(pairs[1:], pairs[:-1], out=is_new[1:])
    columns = np.empty(len(keys), np.int32)
    columns[keys & 2**_PLACE_BITS - 1] = is_new.cumsum(dtype=np.int32) - 1
    units = pairs.compress(is_new)
    step, feature = units >> _FEATURE_BITS, (units & 2**_FEATURE_BITS - 1).astype(np.int32)

    firsts = (slot_values == COMMAND).nonzero()[0]
    bounds = np.concatenate((run_bounds[firsts], run_bounds[-1:]))
    ones = np.ones(len(keys), np.float32)
    commands = csr_array((ones, columns, bounds), (len(firsts), len(units)))
    command_step = slot_step[firsts]
    places = command_step, np.arange(len(firsts)) - command_step.searchsorted(command_step)
    return _Unpacked(flat, starts + _LEVELS, levels, step, feature, commands, places)


def _crosses(batch: _Unpacked) -> csr_array:
    """A row for each unit, with the bucket of its cross with each feature up to its level."""
    levels = batch.levels
    counts = levels.copy()
    counts[:, 1:] -= levels[:, :-1]
    shares = np.minimum(1, MOST_WEIGHT / np.maximum(counts, 1)).astype(np.float32)
    shares[:, ALONE] = ALONE_WEIGHT

    # First a row for each step and level, of the situation alone.
    sizes = levels.ravel()
    bounds = _bounds(sizes)
    seen = batch.flat[_ranges(batch.situation_starts.repeat(_LEVELS), sizes, bounds)]
    steps = np.arange(len(levels)).repeat(levels.sum(1))
    rows = csr_array(
        (shares[steps, seen >> ID_BITS], seen & BUCKETS - 1, bounds), (len(sizes), BUCKETS)
    )
    chosen = _LEVELS * batch.unit_step + (batch.unit_feature >> ID_BITS)
    crosses = rows[chosen]
    crosses.indices ^= (batch.unit_feature & BUCKETS - 1).repeat(sizes[chosen])
    return crosses


def _scores(batch: _Unpacked, crosses: csr_array, weights: Array, outputs: int) -> Array:
    """A row for each step. SciPy's sparse products are far faster than torch's gathers."""
    table = np.zeros((len(batch.levels), outputs), np.float32)
    table[batch.command_places] = batch.commands @ (crosses @ weights)
    return table


class _SparseScores(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weights: Tensor, batch: _Unpacked, outputs: int) -> Tensor:
        context.batch, context.crosses = batch, _crosses(batch)
        return torch.from_numpy(_scores(batch, context.crosses, weights.detach().numpy(), outputs))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        batch, crosses = context.batch, context.crosses
        of_commands = gradients[0].numpy()[batch.command_places]
        return torch.from_numpy(crosses.T @ (batch.commands.T @ of_commands)), None, None
