"""Getting the controller's parts back from JSON."""

from typing import Any, TypeVar

from beacon_rl.errors import InputError

Part = TypeVar("Part")


def restored(kind: type[Part], values: dict[str, Any]) -> Part:
    """A dataclass from its `vars()`. Each value must have the type of the field's default."""
    for name, default in vars(kind()).items():
        allowed = (int, float) if type(default) in (int, float) else type(default)
        if not isinstance(values[name], allowed):
            raise TypeError(f"{name} is {type(values[name]).__name__}")
    return kind(**values)


def check_version(stored: object, kind: str, version: int) -> None:
    """Refuse anything but the `kind` of document, at the version that this code writes."""
    if not isinstance(stored, dict) or stored.get("format") != f"beacon-rl {kind}":
        raise InputError(f"this is not a beacon-rl {kind}")
    if stored.get("version") != version:
        raise InputError(
            f"this {kind} has version {stored.get('version')!r}, and this beacon-rl reads "
            f"version {version}; upgrade beacon-rl if it came from a newer one"
        )
