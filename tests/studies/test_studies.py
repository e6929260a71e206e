import csv
import math

import numpy as np
import pytest

from beacon_rl.cli import main
from beacon_rl.errors import InputError
from beacon_rl.experiments.studies.plan import make_plan, read_plan, shipped_studies
from beacon_rl.experiments.studies.results import steps_to_reach
from beacon_rl.experiments.studies.scored_logs import logged_split
from beacon_rl.reports.page import Page

STUDY = """
title: "<b>Tiny</b>"
envs: [tool_chain env.horizon=short]
seeds: 2
common: train.iterations=3 train.groups=2 eval.episodes=32 eval.every=0
arms:
  beacon: algo=beacon
  grpo: algo=grpo
  broken: algo.name=no.such
"""


@pytest.fixture
def study(tmp_path):
    (tmp_path / "tiny.yaml").write_text(STUDY)
    base = ["study", str(tmp_path / "tiny.yaml"), f"out={tmp_path / 'out'}"]
    return lambda *more: main([*base, *more])


def table(folder, name):
    with (folder / "out/report/tables" / f"{name}.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_study_resumes_and_reports_its_failures(study, tmp_path, capsys):
    assert study("only=[beacon]", "hydra.launcher.n_jobs=2", "--no-report") == 0
    plan = read_plan(tmp_path / "out")
    kept, cut = (plan.run_folder(plan.cells[0], seed) for seed in (0, 1))
    written, summary = kept.summary_file.stat().st_mtime_ns, cut.read_summary()
    cut.summary_file.unlink()

    assert study("hydra.launcher.n_jobs=1") == 1
    assert "1 of 6 runs are finished" in capsys.readouterr().out
    assert kept.summary_file.stat().st_mtime_ns == written and cut.read_summary() == summary
    beacon, _, broken = table(tmp_path, "success")
    mean = 50 * (summary["success"] + kept.read_summary()["success"])
    assert float(beacon["final success (%)"]) == pytest.approx(mean)
    assert broken["seeds"] == "0 of 2"
    assert all("no.such" in row["cause"] for row in table(tmp_path, "missing"))
    html = (tmp_path / "out/report/report.html").read_text()
    assert "2 runs failed" in html and "<b>Tiny" not in html and "data:image/png" in html

    assert study("algo.gamma=0.5") == 1
    assert "algo.gamma was 0.95, and is now 0.5" in capsys.readouterr().err
    assert main(["report", str(tmp_path / "out")]) == 0


def test_submitit_in_local_mode(study, tmp_path):
    assert study("only=[grpo]", "seeds=1", "hydra/launcher=submitit_local", "--no-report") == 0
    assert list((tmp_path / "out/launcher/.submitit").rglob("*_result.pkl"))


def test_a_folder_of_other_files_is_refused(study, tmp_path, capsys):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/thesis.tex").touch()
    assert study() == 1 and "not a study's" in capsys.readouterr().err


@pytest.mark.parametrize("name", shipped_studies())
def test_every_shipped_study_has_a_smaller_quick_form(name):
    full, quick = make_plan(name, []), make_plan(name, ["quick=true"])
    assert 0 < len(quick.cells) * len(quick.seeds) < len(full.cells) * len(full.seeds)
    assert quick.folder != full.folder


@pytest.mark.parametrize(
    ("override", "message"),
    [("only=[x]", "no arm is named 'x'"), ("seed=3", "use seeds="), ("sedes=3", "sedes")],
)
def test_mistakes_are_named(override, message):
    with pytest.raises(InputError, match=message):
        make_plan("segmentation", [override])


def test_steps_to_target_ignore_a_lucky_batch():
    steps = np.arange(1.0, 7) * 100
    assert steps_to_reach(steps, np.array([0, 0.9, 0.3, 0.6, 1, 1]), final=1) == pytest.approx(450)
    assert steps_to_reach(steps, np.ones(6), final=0.7) == math.inf


def test_the_split_of_real_runs(shared):
    split = logged_split(Page(""), shared / "traces/intercode.jsonl.gz", floor=0.67)
    for _, success, partial, nothing in split.rows:
        assert success.value == pytest.approx(281 / 890, abs=0.005)
        assert success.value + partial.value + nothing.value == pytest.approx(1)
    assert split.rows[0][2].value < split.rows[2][2].value
