"""Composing Hydra configs, with one clear message for each kind of mistake."""

import difflib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hydra import compose, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from beacon_rl.errors import InputError


def compose_config(name: str, overrides: Sequence[str]) -> DictConfig:
    """Compose `configs/<name>.yaml` with command-line overrides."""
    if unused := [o for o in overrides if re.match(r"[+~]*hydra[./]", o)]:
        raise InputError(f"{unused[0]} would have no effect here, where Hydra only composes")
    state = GlobalHydra.instance()
    running, state.hydra = state.hydra, None  # so that this works inside a Hydra app too
    try:
        with config_errors(name), initialize_config_module("beacon_rl.configs", version_base="1.3"):
            return compose(name, list(overrides))
    finally:
        GlobalHydra.instance().hydra = running


@contextmanager
def config_errors(name: str | None = None) -> Iterator[None]:
    """Turn Hydra's and OmegaConf's errors into an `InputError`."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise InputError(_explain(error, name)) from None
    except UnicodeDecodeError as error:
        raise InputError(f"a config file is not UTF-8: {error}") from None


def flatten(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """`{"a": {"b": 1}}` -> `{"a.b": 1}`."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, dict) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _explain(error: Exception, name: str | None) -> str:
    text = str(error).split("Config search path")[0].strip()
    unknown = re.match(r"Could not override '([^']+)'\.\s+To append", text)
    if unknown and name:
        defaults: Any = OmegaConf.to_container(compose_config(name, ()))
        close = difflib.get_close_matches(unknown[1], list(flatten(defaults)), n=1)
        close = [key for key in close if not unknown[1].startswith(f"{key}.")]
        hint = f"did you mean {close[0]!r}?" if close else f"to add it, write +{unknown[1]}=..."
        return f"unknown config key {unknown[1]!r}; {hint}"
    if isinstance(error.__cause__, OmegaConfBaseException):
        text = f"{text}: {error.__cause__}"
    noise = ("reference_type=", "object_type=", "See https://")
    lines = (line.strip() for line in text.splitlines())
    return " ".join(line for line in lines if line and not line.startswith(noise))
