"""Short names for a study's settings, for panels and published tables."""

import re
from collections import Counter

from beacon_rl.experiments.studies.results import Results

_SECTION = re.compile(r"^\+*(env\.kwargs\.|env\.|train\.|algo\.|warm_start\.(?=competence))?")


def titles(results: list[Results], grid: bool = True) -> dict[str, str]:
    """`tool_chain env.horizon=short` becomes `ToolChain, horizon short`, if that is unambiguous.

    The keys are the settings or, with `grid` off, the environments.
    """
    ids = {r.cell.setting if grid else r.cell.env: r.cell.config["env"]["id"] for r in results}
    short = {setting: _title(setting, env_id) for setting, env_id in ids.items()}
    uses = Counter(short.values())
    return {setting: title if uses[title] == 1 else setting for setting, title in short.items()}


def readable(override: str) -> str:
    """`+env.kwargs.dead_end=2` becomes `dead end 2`."""
    key, _, value = _SECTION.sub("", override).partition("=")
    words = re.sub(r"[._]", " ", key)
    return words if value.lower() == "true" else f"{words} {value}".strip()


def _title(setting: str, env_id: str) -> str:
    name, *overrides = re.split(r" (?=[+~]*[\w./]+=)", setting)
    proper = re.sub(r".*[:/]|-v\d+$", "", env_id)
    if name == "gym" or name.replace("_", "") == proper.lower():
        name = proper
    shown = [readable(text) for text in overrides if not text.startswith("env.id=")]
    return ", ".join([name.rpartition(":")[2], *shown])
