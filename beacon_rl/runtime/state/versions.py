"""Getting the controller's parts back from JSON."""

from typing import Any, TypeVar

from beacon_rl.errors import InputError

Part = TypeVar("Part")


def restored(kind: type[Part], values: dict[str, Any]) -> Part:
    """An object from its `vars()`. Each value must have the type of the attribute's default."""
    part = kind()
    for name, value in values.items():
        default = type(getattr(part, name))
        if not isinstance(value, (int, float) if default in (int, float) else default):
            raise TypeError(f"{name} is {type(value).__name__}")
        setattr(part, name, value)
    return part


def check_version(stored: object, kind: str, version: int) -> None:
    """Refuse anything but the `kind` of document, at the version that this code writes."""
    if not isinstance(stored, dict) or stored.get("format") != f"beacon-rl {kind}":
        raise InputError(f"this is not a beacon-rl {kind}")
    if stored.get("version") != version:
        raise InputError(
            f"this {kind} has version {stored.get('version')!r}, and this beacon-rl reads "
            f"version {version}; upgrade beacon-rl if it came from a newer one"
        )
