"""The controller's state as version 2 wrote it. Never regenerate the sample."""

import json
from pathlib import Path

from beacon_rl.runtime import Controller, Level, ToolEvent

FAILING = ToolEvent("bash", {"command": "make"}, "Error: libfoo is missing")


def test_a_controller_carries_on_from_version_2():
    stored = json.loads(Path(__file__).with_name("controller_2.json").read_text())
    controller = Controller(clock=lambda: 0.0)
    controller.restore(stored)
    verdict = controller.observe(FAILING)
    assert (verdict.step, verdict.fresh, verdict.level) == (12, False, Level.REPLAN)
    assert (controller.milestones, controller.memory.todos) == (["it builds"], ["Link libfoo"])
