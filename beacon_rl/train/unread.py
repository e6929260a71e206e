"""Finds the settings that a user changed, and that nothing in the run reads."""

import copy
from dataclasses import MISSING, fields
from typing import Any, Generic, TypeVar

Section = TypeVar("Section")


class Reads(Generic[Section]):
    """Notes which fields are read from `settings`, which is a copy of a dataclass."""

    def __init__(self, settings: Section) -> None:
        self.names: set[str] = set()
        self._original, names, base = settings, self.names, type(settings)

        def read(instance: Any, name: str) -> Any:
            names.add(name)
            return object.__getattribute__(instance, name)

        self.settings: Section = copy.copy(settings)
        self.settings.__class__ = type(base.__name__, (base,), {"__getattribute__": read})

    def unread(self) -> list[str]:
        return [name for name in changed(self._original) if name not in {"name", *self.names}]


def changed(settings: Any) -> list[str]:
    """The fields of a dataclass that differ from their plain defaults."""
    return [
        key.name
        for key in fields(settings)
        if key.default is not MISSING and getattr(settings, key.name) != key.default
    ]
