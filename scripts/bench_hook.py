"""Time `beacon-rl hook`, start-up included, in a new session and after 5,000 events."""

import argparse
import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from beacon_rl.integrations.claude_code.agent import Agent
from beacon_rl.integrations.claude_code.results import tool_event
from beacon_rl.integrations.claude_code.settings_file import hook_command
from beacon_rl.integrations.claude_code.store import open_session
from beacon_rl.reports.stats import median
from beacon_rl.runtime import Settings


def event(rng: random.Random, name: str, session: str = "long") -> dict[str, Any]:
    """A call with 2 KB of output that was never seen before, so that the state keeps growing."""
    lines = ["".join(rng.choices("ghijklmnopqrstuvwxyz  ", k=49)) for _ in range(40)]
    return {
        "session_id": session,
        "hook_event_name": name,
        "tool_name": "Bash",
        "tool_input": {"command": f"./inspect {lines[0]}"},
        "tool_response": {"stdout": "\n".join(lines), "stderr": "", "interrupted": False},
    }


def fill_session(rng: random.Random, events: int) -> None:
    """Leave the state that so many calls would, without loading and saving it for each."""
    with open_session("long") as session:
        agent = Agent(session, "", event(rng, "PostToolUse"), Settings(), None)
        agent.controller.compacted()  # from here on, what is in the context is tracked as well
        for _ in range(events):
            agent.controller.observe(tool_event(event(rng, "PostToolUse")))
        agent.answer()


def milliseconds(command: list[str], payload: dict[str, Any]) -> float:
    text, start = json.dumps(payload), time.perf_counter()
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    if done.stdout or done.stderr:
        sys.exit(f"the hook did not take its usual path: {done.stdout}{done.stderr}")
    return 1000 * (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=5000)
    parser.add_argument("--calls", type=int, default=40, help="timed calls for each row")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, hook = random.Random(options.seed), shlex.split(hook_command([]))

    rows = {"Python alone": ([sys.executable, "-c", ""], "", "")}
    for session, when in (("new", "new session"), ("long", f"after {options.events:,} events")):
        rows |= {f"{name}, {when}": (hook, name, session) for name in ("PreToolUse", "PostToolUse")}

    with tempfile.TemporaryDirectory() as folder:
        os.environ["BEACON_RL_STATE_DIR"] = folder
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # pip compiles what it installs
        fill_session(rng, options.events)
        # Rows take turns, so that they share the machine's moods. The first round warms up.
        times = np.array(
            [
                [milliseconds(command, event(rng, *which)) for command, *which in rows.values()]
                for _ in range(1 + options.calls)
            ]
        )[1:]
        size = max(path.stat().st_size for path in Path(folder).rglob("*.db"))
    for label, row in zip(rows, times.T, strict=True):
        print(f"{label:<34} median {median(row).format(0)} ms, p95 {np.percentile(row, 95):.0f} ms")
    print(f"The long session's state: {size / 1000:.0f} KB")


if __name__ == "__main__":
    main()
