"""Runs many rows of tokens through a Hugging Face model as one sequence, with no padding.

The right prediction is the one that the plain model makes from a row's tokens so far. Packing
replaces attention, and assumes that all else treats each token by itself. Many models break that
only at some length, so a trial checks it at each length before that length is used. One short
trial is enough for the architectures that are known to treat all lengths alike.
"""

import bisect
import math
import random
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer

from beacon_rl.train.lm.attention import PACKED, Cache, Layout, RowSpan

_SHORTEST_TRIAL = 8
_TOLERANCE = 1e-4  # of the largest logit; rounding makes about 1e-6
_ALIKE_AT_ANY_LENGTH = ("llama", "mistral", "qwen2", "qwen3")
_FIXED_ROPE = ("default", "linear", "llama3", "yarn")  # the others follow a pass's longest row
# Not cuDNN's, which makes a plan for each new shape. Nearly every pass has one.
_KERNELS = [
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
    SDPBackend.OVERRIDEABLE,
    SDPBackend.MATH,
]


@dataclass(slots=True)
class Choice:
    """A token that the model chose. Those that it was given, or was forced to, are not choices."""

    position: int
    allowed: list[int] | None  # None: the whole vocabulary
    turn: int
    token: int = 0
    logprob: float = 0.0  # when it was sampled


@dataclass(eq=False)
class Row:
    """One text that the model reads and writes: a transcript, or else one turn."""

    tokens: list[int]
    opening: int  # this many tokens may be shared with other rows; fewer than the first prompt's
    choices: list[Choice] = field(default_factory=list)


Query = tuple[Row, Sequence[int]]  # the positions in a row, ascending, that are to be predicted


def passes(queries: Sequence[Query], budget: float, read: Sequence[int] = ()) -> Iterator[slice]:
    """Runs of rows that have at most `budget` tokens to read. A longer row is alone.

    `read` counts each row's tokens that a cache has. Without it, an opening that a row shares with
    the one before counts an eighth, since the row still needs a copy of its keys.
    """
    start, total, previous = 0, 0, list[int]()
    for index, (row, positions) in enumerate(queries):
        opening = [] if read else row.tokens[: row.opening]
        size = positions[-1] - (read[index] if read else 0)
        shared = len(opening) * 7 // 8 if opening == previous else 0
        total, previous = total + size - shared, opening
        if total > budget and index > start:
            yield slice(start, index)
            start, total = index, size
    if queries:
        yield slice(start, len(queries))


class Packer:
    """A pass reads `budget` tokens at most, or else one row.

    Attributes:
        limit: The length past which packing changes this model, once a trial has found one. Later
            positions go through the plain model, which reads the whole row each time.
    """

    def __init__(self, model: Any, budget: int, checkpoints: bool = False) -> None:
        self._model, self.budget, self.limit, self._tried = model, budget, math.inf, 0
        modules = model.modules() if checkpoints else ()
        self._checkpointed = [m for m in modules if isinstance(m, GradientCheckpointingLayer)]
        if checkpoints and not self._checkpointed:
            warnings.warn("this model has no layer that can be checkpointed", stacklevel=2)

    def logits(self, queries: Sequence[Query], cache: Cache | None = None) -> Tensor:
        """[positions, vocabulary]. With a cache, rows go on from what it holds of them."""
        ends = [positions[-1] for _, positions in queries]
        self._try(max(*ends, min(sum(ends), self.budget)))
        near, far = [], []
        for row, positions in queries:
            count = bisect.bisect(positions, self.limit)
            near += [(row, positions[:count])] if count else []
            far += [(row, positions[count:])] if positions[count:] else []
        parts = self._packed(near, cache, min(self.budget, self.limit))
        logits = torch.cat([*parts, *map(self._plain, far)]).float()
        if not (near and far):
            return logits
        is_far = [position > self.limit for _, positions in queries for position in positions]
        return logits[np.argsort(is_far, stable=True).argsort()]

    def _plain(self, query: Query, attention: str | None = None) -> Tensor:
        (row, positions), end = query, query[1][-1]
        kept = end - positions[0] + 1
        logits = self._forward(attention, {"input_ids": row.tokens[:end]}, logits_to_keep=kept)
        return logits[[position - 1 - end for position in positions]]

    def _packed(
        self, queries: Sequence[Query], cache: Cache | None, budget: float
    ) -> Iterator[Tensor]:
        """The logits of each pass. Only a cache lets an opening be shared between passes."""
        every = _spans(queries, cache) if cache else []
        for part in passes(queries, budget, [len(slots) - len(tokens) for tokens, slots in every]):
            # Copies, since the same row may be given twice.
            spans = every[part] or _spans([(copy(row), at) for row, at in queries[part]], Cache())
            ids, places, picked = [], list[int](), []
            for (tokens, slots), (_, wanted) in zip(spans, queries[part], strict=True):
                ids += tokens
                places += range(len(slots) - len(tokens), len(slots))
                picked += [len(ids) - 1 - (len(slots) - position) for position in wanted]
            # Given a padding mask, transformers does not look for the rows' ends itself.
            inputs = {"input_ids": ids, "position_ids": places, "attention_mask": [1] * len(ids)}
            layout = Layout(spans, cache, self._model.device)
            kept = torch.tensor(picked, device=self._model.device)
            yield self._forward(PACKED, inputs, logits_to_keep=kept, layout=layout)

    def _forward(self, attention: str | None, inputs: dict[str, list[int]], **more: Any) -> Tensor:
        """Layers are checkpointed here since transformers does so only in training mode, where
        dropout would make the loss see another policy than the one that played."""
        attention = attention or self._model.config._attn_implementation
        more |= {name: torch.tensor([v], device=self._model.device) for name, v in inputs.items()}
        with ExitStack() as stack:
            for layer in self._checkpointed if torch.is_grad_enabled() else ():
                stack.callback(setattr, layer, "forward", layer.forward)
                again = partial(self._call, attention, layer.forward)
                layer.forward = partial(checkpoint, again, use_reentrant=False)
            logits: Tensor = self._call(attention, self._model, use_cache=False, **more).logits
        return logits[0]

    def _call(self, attention: str, function: Any, /, *arguments: Any, **more: Any) -> Any:
        config = self._model.config
        before, config._attn_implementation = config._attn_implementation, attention
        try:
            with sdpa_kernel(_KERNELS):
                return function(*arguments, **more)
        finally:
            config._attn_implementation = before

    def _try(self, length: int) -> None:
        """Make sure that `limit` is known, if it is below `length`."""
        config = self._model.config
        if (
            config.model_type in _ALIKE_AT_ANY_LENGTH
            and config.rope_parameters.get("rope_type") in _FIXED_ROPE
        ):
            length = _SHORTEST_TRIAL
        if length <= self._tried or self.limit < math.inf:
            return
        length = max(1 << (length - 1).bit_length(), _SHORTEST_TRIAL)
        if self._agrees(length):
            self._tried = length
            return
        unknown = range(max(self._tried + 1, _SHORTEST_TRIAL), length)
        good = bisect.bisect(unknown, False, key=lambda each: not self._agrees(each))
        self.limit = unknown[good - 1] if good else self._tried
        where = f" past {self.limit} tokens" if self.limit else ""
        warnings.warn(
            f"this model cannot be packed{where}, so it rereads its whole text for every token. "
            "That is slow; TRL and verl are faster for it",
            stacklevel=2,
        )

    @torch.no_grad()
    def _agrees(self, length: int) -> bool:
        """Pack rows as long as `length` allows and then short ones, read them, and decode a token.
        The trial is in float32, since bfloat16's rounding would hide a real difference."""
        model, settings = self._model, self._model.config.get_text_config()
        size = min(length, getattr(settings, "max_position_embeddings", None) or length)
        tokens = random.Random(0).choices(range(settings.vocab_size), k=size)
        other = tokens[:2] + tokens[-min(size // 2, 64) :]
        rows = [Row(tokens, 2), Row(other, 2), Row(tokens[:4], 2)]
        filler = [Row(tokens, 0) for _ in range(1, math.ceil(length / size))]  # up to `length`
        own = "eager" if model.config._attn_implementation == "eager" else "sdpa"
        cache = Cache()
        cannot_pack = (TypeError, AttributeError, LookupError, ValueError, RuntimeError)
        with suppress(*cannot_pack), torch.autocast(model.device.type, enabled=False), _Float32():
            steps = [[(row, [len(row.tokens) - left]) for row in filler + rows] for left in (1, 0)]
            found = [next(self._packed(step, cache, math.inf))[len(filler) :] for step in steps]
            plain = [(row, [len(row.tokens) - 1, len(row.tokens)]) for row in rows]
            expected = torch.stack([self._plain(query, own) for query in plain], dim=1)
            error = (torch.stack(found) - expected).abs().max() / expected.abs().max()
            return bool(error <= _TOLERANCE)
        return False


def _spans(queries: Sequence[Query], cache: Cache) -> list[RowSpan]:
    """What is left to read of each row. Of those that open alike, the first reads the opening."""
    spans, openings = [], dict[tuple[int, ...], Any]()
    for row, positions in queries:
        opening = () if row in cache.slots else tuple(row.tokens[: row.opening])
        read = cache.slots.get(row, openings.get(opening, np.arange(0)))
        slots = cache.extend(row, read, positions[-1] - len(read))
        openings[opening] = slots[: len(opening)]
        spans.append(RowSpan(row.tokens[len(read) : positions[-1]], slots))
    return spans


class _Float32(torch.overrides.TorchFunctionMode):
    """Widens weights as they are used, so that the whole model is never copied."""

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = [*map(_widened, args)], {k: _widened(v) for k, v in (kwargs or {}).items()}
        if kwargs.pop("enable_gqa", False):  # in float32, CUDA would then store every score
            args[1:3] = (a.repeat_interleave(args[0].shape[1] // a.shape[1], 1) for a in args[1:3])
        return func(*args, **kwargs)


def _widened(value: Any) -> Any:
    is_weight = isinstance(value, torch.nn.Parameter) and value.is_floating_point()
    return value.float() if is_weight else value
