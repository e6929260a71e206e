"""Following a host's transcript as it grows, so that each event reads only its latest turns."""

# ruff: noqa: PTH113, PTH123, PTH202 (pathlib is slow to import)

from __future__ import annotations

import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from beacon_rl.integrations.hooks.host import Json


def size(path: str) -> int:
    """The size in bytes, or 0 if the host keeps no transcript."""
    return os.path.getsize(path) if os.path.isfile(path) else 0


def records_from(path: str, offset: int) -> Iterator[tuple[int, Json]]:
    """Each record from `offset` on, with the offset of its line."""
    if offset >= size(path):
        return
    decode = json.JSONDecoder().raw_decode
    with open(path, "rb") as file:
        file.seek(offset)
        for line in file:
            text = line.decode(errors="replace").strip()
            while text.startswith("{"):  # two records can share a line
                try:
                    record, end = decode(text)
                except ValueError:  # the host is still writing it
                    break
                yield offset, record
                text = text[end:].lstrip()
            offset += len(line)
