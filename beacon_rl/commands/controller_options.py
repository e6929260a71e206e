"""The options with which `scan` and `hook` set up a controller."""

import json
from dataclasses import replace
from typing import TYPE_CHECKING

from beacon_rl import runtime
from beacon_rl.errors import InputError

if TYPE_CHECKING:  # the hook imports this module for every tool call
    from argparse import ArgumentParser


def add_controller_options(parser: "ArgumentParser") -> None:
    parser.add_argument("--profile", help="a profile from `beacon-rl calibrate`")
    parser.add_argument(
        "--config", help='a JSON file of controller settings, such as {"max_steps": 200}'
    )


def load_controller_options(
    profile: str | None, config: str | None, observe_only: bool | None = None
) -> "tuple[runtime.Settings, runtime.Profile | None]":
    """Read both files. `observe_only`, unless it is None, overrides the config."""
    settings = runtime.Settings()
    if config:
        try:
            with open(config, "rb") as file:  # noqa: PTH123, since pathlib is slow to import
                settings = runtime.Settings.from_dict(json.load(file))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot use the config {config}: {error}") from None
    if observe_only is not None:
        settings = replace(settings, observe_only=observe_only)
    return settings, runtime.Profile.load(profile) if profile else None
