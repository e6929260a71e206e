"""Settings that belong to a user's own estimator or segmentation rule."""

import inspect
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from beacon_rl.errors import InputError


@dataclass
class OwnSettings:
    """Holds the keys that beacon-rl does not define. `+algo.tail_cost=2` is `own["tail_cost"]`,
    and may be read as the attribute `tail_cost`."""

    own: dict[str, Any] = field(default_factory=dict, kw_only=True)

    if not TYPE_CHECKING:  # so that a misspelt attribute stays a type error in our own code

        def __getattr__(self, name):
            own = vars(self).get("own", {})
            if name not in own:
                raise UnsetError(name)
            return own[name]


class UnsetError(AttributeError):
    """A plug-in read a setting that it was not given. The message is the setting's name."""


class Watched(dict[str, Any]):
    """Own settings that note which of them are read."""

    def __init__(self, values: dict[str, Any]) -> None:
        super().__init__(values)
        self._unread = set(values)

    def __getitem__(self, key: str) -> Any:
        self._unread.discard(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self._unread.discard(key)
        return super().get(key, default)

    def refuse_unread(self, section: str, plug_in: Any) -> None:
        """Call this once `plug_in` has run. A key that its source names may yet be read later."""
        if not self._unread:
            return
        try:
            named = set(re.findall(r"\w+", inspect.getsource(plug_in)))
        except (OSError, TypeError):
            named = set()
        if unread := sorted(self._unread - named):
            keys = ", ".join(f"{section}.{key}" for key in unread)
            raise InputError(f"{keys} would have no effect: {section}.name never reads it")
        self._unread.clear()
