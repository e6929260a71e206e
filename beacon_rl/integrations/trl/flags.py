"""Reading milestones from the attributes of a TRL environment."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral

import numpy as np

from beacon_rl.errors import InputError
from beacon_rl.progress import MilestoneLedger


class Flags:
    """Follows one episode. What already holds after `reset` is not earned.

    Args:
        environment: The episode's instance.
        attributes: One attribute that reports milestones, or several that each turn true once.
    """

    def __init__(self, environment: object, attributes: str | Sequence[str]) -> None:
        self._environment, self._attributes = environment, attributes
        self._ledger = MilestoneLedger()
        self.read(failed=True)

    def read(self, failed: bool) -> bool | str:
        """The `Step.milestone` of the call that has just ended."""
        if isinstance(self._attributes, str):
            value = self._get(self._attributes)
        else:
            value = {name: self._get(name) for name in self._attributes}
        if isinstance(value, bool | np.bool_):
            return bool(value) and not failed  # a call that raised has left the previous flag
        return ", ".join(filter(self._ledger.record, self._names(value))) or False

    def _get(self, attribute: str) -> object:
        if not hasattr(self._environment, attribute):
            raise InputError(
                f"milestones names the attribute {attribute!r}, which "
                f"{type(self._environment).__name__} does not have; set it in reset()"
            )
        return getattr(self._environment, attribute)

    def _names(self, value: object) -> list[str]:
        match value:
            case None | "":
                return []
            case str():
                return [value]
            case Integral():
                return [f"milestone {number + 1}" for number in range(int(value))]
            case Mapping():
                return [str(name) for name, holds in value.items() if holds]
            case Iterable():
                items = list(value)
                if all(isinstance(item, bool | np.bool_) for item in items):
                    return [f"milestone {i + 1}" for i, holds in enumerate(items) if holds]
                return sorted(map(str, items))
        raise InputError(
            f"the attribute {self._attributes!r} is {value!r}; it must be True or False, a name, "
            "a count, or a collection of names or flags"
        )
