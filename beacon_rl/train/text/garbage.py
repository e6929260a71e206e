"""Spares the text policy needless work by Python's garbage collector and by `malloc`."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

GROWTH = 3  # of the heap, between two full collections
_blocks_kept = 0  # by the last of them

# Once glibc has freed a block this large, it reuses the memory of smaller ones. It would otherwise
# give each minibatch's arrays back to the system, and fault their pages in again. See mallopt(3).
np.empty(30 * 2**20, np.uint8)


@contextmanager
def collected_seldom() -> Iterator[None]:
    """Objects made inside are searched for reference cycles only once the heap has grown.

    Reading text makes many small objects that outlive a batch and hold no cycle. Searching each of
    them three times, as Python's generations do, would take a fifth of a run.
    """
    global _blocks_kept
    if not gc.isenabled():  # the program has plans of its own
        yield
        return
    _blocks_kept = _blocks_kept or sys.getallocatedblocks()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # which leaves every object in the oldest generation
        gc.enable()
    if sys.getallocatedblocks() > GROWTH * _blocks_kept:
        gc.collect()
        _blocks_kept = sys.getallocatedblocks()
