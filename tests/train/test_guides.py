"""The guides to bringing your own environment and estimator, followed as they are written."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs/guides"


def save_example(page, name, folder):
    example = re.search(rf"```python\n(# {name}\n.*?)```", (DOCS / page).read_text(), re.DOTALL)
    (folder / name).write_text(example[1])


def command(folder, *words):
    line = [sys.executable, "-m", "beacon_rl", *words]  # -m puts the folder on the path
    return subprocess.run(line, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_the_guides_environment_is_learnt(tmp_path):
    save_example("environments.md", "my_envs.py", tmp_path)
    command(tmp_path, "train", "env=my_envs:Lake-v0", "run_dir=lake")
    assert json.loads((tmp_path / "lake/summary.json").read_text())["success"] > 0.8


def test_the_suggested_command_plays_a_run_that_uses_your_modules(tmp_path):
    save_example("environments.md", "my_envs.py", tmp_path)
    save_example("credit.md", "my_credit.py", tmp_path)
    mine = "env=my_envs:Lake-v0", "algo.name=my_credit.punish_tails", "run_dir=my run"
    printed = command(tmp_path, "train", *mine, "train.iterations=1", "eval.episodes=4")
    suggested = shlex.split(printed.partition("see it play: beacon-rl ")[2])
    assert "ended: " in command(tmp_path, *suggested)
