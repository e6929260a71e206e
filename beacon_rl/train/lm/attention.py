"""Attention for a pass that holds the tokens of many rows, one after another.

Each token's key and value lie in a numbered slot. Rows with about as many new tokens gather theirs
into one padded batch, so the number of calls does not depend on the number of rows.
"""

import math
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import causal_mask_function

from beacon_rl.credit.steps import Ints

PACKED = "beacon_packed"  # the name under which transformers knows this attention


class RowSpan(NamedTuple):
    """The tokens of one row that a pass reads."""

    tokens: list[int]
    slots: Ints  # of the row's earlier tokens, and then of these


class Cache:
    """The keys and values of the rows in play. Rows that open alike share those slots."""

    def __init__(self) -> None:
        self.slots: dict[Hashable, Ints] = {}  # by row
        self._size, self._free = 0, np.arange(0)
        self._layers: dict[int, Tensor] = {}

    def keep_only(self, rows: Iterable[Hashable]) -> None:
        self.slots = {row: self.slots[row] for row in rows if row in self.slots}

    def extend(self, row: Hashable, slots: Ints, count: int) -> Ints:
        """Give `row` these slots, and `count` new ones."""
        self.slots[row] = slots
        if count > len(self._free):
            taken = np.unique(np.concatenate(list(self.slots.values())))
            self._size = max(self._size, (len(taken) + count) * 3 // 2)
            self._free = np.setdiff1d(np.arange(self._size), taken, assume_unique=True)
        self.slots[row], self._free = np.append(slots, self._free[:count]), self._free[count:]
        return self.slots[row]

    def store(self, layer: int, slots: Tensor, states: Tensor) -> Tensor:
        """Write `states` into `slots`, and return those of every slot."""
        stored = self._layers.get(layer, states[:0])
        if len(stored) < self._size:
            more = states.new_zeros(self._size - len(stored), *states.shape[1:])
            stored = self._layers[layer] = torch.cat([stored, more])
        return stored.index_copy_(0, slots, states)


class _Window(NamedTuple):
    """The model's own rule for a layer that does not see every earlier token."""

    sees: Callable[..., Tensor]  # (batch, head, query position, key position) -> bool
    size: int | None  # in a row no longer than this, the rule hides nothing


class _Batch:
    """Spans padded to one shape. If `causal`, there is a query for every key, so that the fast
    kernels need no mask; the results for tokens that were read before are thrown away."""

    def __init__(self, spans: Sequence[RowSpan], starts: Ints, causal: bool, device: Any) -> None:
        new = np.array([[len(span.tokens)] for span in spans])
        total = np.array([[len(span.slots)] for span in spans])
        slots = np.zeros((len(spans), total.max()), int)
        slots[np.arange(total.max()) < total] = np.concatenate([span.slots for span in spans])
        index = np.arange(total.max()) - (total - new) if causal else np.arange(new.max())[None]
        is_real, index = (index >= 0) & (index < new), index.clip(0, new - 1)
        queries = starts[:, None] + index  # [spans, queries]: each one's place in the pass
        self.answers = np.where(is_real, queries, -1).ravel()  # the place that each result is for
        self.slots = torch.tensor(slots, device=device)
        self.queries = torch.tensor(queries, device=device)
        self._positions = torch.tensor(total - new + index, device=device)[:, None, :, None]
        self.causal, self._masks = causal, dict[_Window | None, Tensor]()

    def mask(self, window: _Window | None, always: bool) -> Tensor | None:
        length = self.slots.shape[1]
        window = None if window and length <= (window.size or 0) else window
        if self.causal and not (window or always):
            return None
        if window not in self._masks:
            query, key = self._positions, torch.arange(length, device=self.slots.device)
            visible = key <= query
            self._masks[window] = visible & window.sees(0, 0, query, key) if window else visible
        return self._masks[window]


class Layout:
    """How one pass attends. Without a cache, a token's slot must be its place in the pass."""

    def __init__(self, spans: Sequence[RowSpan], cache: Cache | None, device: Any) -> None:
        alike = defaultdict(list)
        coarseness = 1 if device.type == "cpu" else 3  # on a GPU, a call costs more than padding
        for index, (tokens, slots) in enumerate(spans):
            causal = len(tokens) > 1 and 2 * len(tokens) > len(slots)  # then it is also cheaper
            # Causal padding costs its square, so those batches are finer.
            size = 3 * math.log2(len(slots)) if causal else math.log2(len(tokens))
            alike[causal, math.ceil(size / coarseness)].append(index)
        starts = np.cumsum([0, *(len(span.tokens) for span in spans)])
        self._batches = [
            _Batch([spans[index] for index in members], starts[members], causal, device)
            for (causal, _), members in alike.items()
        ]
        order = np.concatenate([batch.answers for batch in self._batches]).argsort()[-starts[-1] :]
        written = np.concatenate([slots[-len(tokens) :] for tokens, slots in spans])
        self._order = torch.tensor(order, device=device)
        self._written = torch.tensor(written, device=device)
        self._cache, self._layer = cache, 0

    def attend(
        self, module: Any, query: Tensor, key: Tensor, value: Tensor, window: Any, **more: Any
    ) -> Tensor:
        """Each tensor is [1, heads, tokens, width], and the result [1, tokens, heads, width]."""
        states = torch.cat([key.to(value.dtype), value], dim=3)[0].transpose(0, 1)
        if self._cache:
            states = self._cache.store(self._layer, self._written, states)
            self._layer += 1
        queries, outputs = query[0].transpose(0, 1).flatten(1), list[Tensor]()
        eager = any(more.get(name) is not None for name in ("softcap", "s_aux"))  # SDPA has neither
        for batch in self._batches:
            q = _gather(queries, batch.queries, query.shape[1])
            gathered = _gather(states.flatten(1), batch.slots, key.shape[1])
            k, v = gathered.tensor_split([key.shape[3]], dim=3)
            mask: Any = batch.mask(window, always=eager)
            if eager:
                own = sys.modules[module.__module__].eager_attention_forward
                bias = torch.where(mask, 0.0, -torch.inf).to(q.dtype)
                output = own(module, q, k, v, bias, **more)[0]
            elif batch.causal:
                output = sdpa_attention_forward(module, q, k, v, mask, **more)[0]
            else:  # heads that share keys become more queries, so that keys are not repeated
                folded = q.reshape(*k.shape[:2], -1, q.shape[3])
                mask = mask.repeat(1, 1, q.shape[1] // k.shape[1], 1)
                output = scaled_dot_product_attention(folded, k, v, mask, scale=more.get("scaling"))
                output = output.reshape(*q.shape[:3], -1).transpose(1, 2)
            outputs.append(output.flatten(0, 1))
        return torch.cat(outputs).index_select(0, self._order)[None]


def _gather(table: Tensor, index: Tensor, heads: int) -> Tensor:
    """[spans, heads, tokens, width]. Plain indexing would not have a repeatable gradient."""
    gathered: Tensor = embedding(index, table).unflatten(2, (heads, -1))
    return gathered.transpose(1, 2)


def _attend(*arguments: Any, layout: Layout, **more: Any) -> tuple[Tensor, None]:
    return layout.attend(*arguments, **more), None


def _window(mask_function: Any, local_size: int | None = None, **_: Any) -> _Window | None:
    return None if mask_function is causal_mask_function else _Window(mask_function, local_size)


AttentionInterface.register(PACKED, _attend)
AttentionMaskInterface.register(PACKED, _window)
