"""Files as each release wrote them. Never regenerate these: add a folder for a new format."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

from beacon_rl.experiments.studies.plan import read_plan
from beacon_rl.experiments.studies.results import read_results
from beacon_rl.runtime import Controller, Level, Profile, ToolEvent
from beacon_rl.train.run import train

FORMAT_1 = Path(__file__).with_name("format_1")
READ = ToolEvent("read", {"path": "a.py"}, "import os")


def test_a_study_opens_and_its_run_continues(tmp_path):
    plan = read_plan(shutil.copytree(FORMAT_1 / "study", tmp_path / "study"))
    (stored,) = read_results(plan)
    config = plan.run_config(stored.cell, seed=0)
    metrics = train(replace(config, train=replace(config.train, iterations=3))).read_metrics()
    assert metrics[:2] == stored.metrics[0] and metrics[2]["iteration"] == 3


def test_a_controller_carries_on():
    controller = Controller(clock=lambda: 0.0)
    controller.restore(json.loads((FORMAT_1 / "controller.json").read_text()))
    verdict = controller.observe(READ)
    assert (verdict.step, verdict.since_fresh, verdict.level) == (11, 9, Level.REPLAN)
    assert controller.milestones == ["it builds"]


def test_a_profile_still_stops_a_long_run():
    controller = Controller(profile=Profile.load(FORMAT_1 / "profile.json"))
    pages = (ToolEvent("read", {"page": n}, f"chapter {n} of the book") for n in range(100))
    assert any(controller.observe(page).halts for page in pages)
