"""The light install's description. `scripts/check_light_install.py` makes and tries it."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_it_is_the_same_project_with_fewer_dependencies():
    full, light = (
        tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]
        for folder in (".", "guard")
    )
    assert light["version"] == f"{full['version']}+guard"
    assert set(light["dependencies"]) < set(full["dependencies"])
    assert light["optional-dependencies"].items() <= full["optional-dependencies"].items()
    for key in ("name", "license", "requires-python", "scripts"):
        assert light[key] == full[key]
