"""The arguments of a command that takes Hydra overrides."""

import argparse
from dataclasses import asdict
from functools import partial
from typing import Any

import yaml


def parse_overrides(
    argv: list[str], command: str, description: str, example: str, metavar: str = "KEY=VALUE"
) -> argparse.Namespace:
    """Returns `overrides`, and `config`: whether only to print the config."""
    program = f"beacon-rl {command}"
    parser = argparse.ArgumentParser(
        program, description=description, epilog=f"example: {program} {example}"
    )
    parser.add_argument(
        "overrides", nargs="*", metavar=metavar, help="KEY=VALUE is a Hydra override"
    )
    parser.add_argument("--config", action="store_true", help="print every key and value, and stop")
    return parser.parse_intermixed_args(argv)


def as_yaml(config: Any) -> str:
    return yaml.safe_dump(getattr(config, "as_dict", partial(asdict, config))(), sort_keys=False)
