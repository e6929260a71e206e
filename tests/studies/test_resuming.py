"""A second command on a study's folder: what it keeps, and what it refuses."""

import json
import shutil

import pytest

from beacon_rl.experiments.studies.plan import read_plan
from beacon_rl.experiments.studies.report import cautions, read_findings, write_report

TUNING = {"seeds": 1, "grid": {"train.lr": [0.0015, 0.003, 0.006]}}  # beacon learns best at 0.003
ARMS = {"beacon": "algo=beacon", "other": "algo.gamma=0.5"}
SHORT = "tool_chain env.horizon=short"


def table(study, name):
    return read_findings([study.out]).table(name).markdown()


def measured_rates(trained):
    return [config.train.lr for config in trained if config.seed < 1000]


def test_an_arm_waits_until_its_tuning_is_whole(study, trained):
    study.write(arms={"beacon": ""}, tuning=TUNING)
    trained.fails = lambda config: config.train.lr == 0.003
    assert study.run("--no-report") == 1 and measured_rates(trained) == []
    assert "a run of its tuning failed" in table(study, "missing")
    assert not read_findings([study.out]).searches

    trained.fails = lambda config: False
    assert study.run("--no-report") == 0 and measured_rates(trained) == [0.003]
    assert "| 0.003 |" in table(study, "tuning")


def test_a_refused_command_changes_nothing(study, trained, capsys):
    study.write(arms={"beacon": ""}, tuning=TUNING, seeds=2)
    assert study.run("--no-report") == 0
    (study.out / ".lock").unlink(missing_ok=True)
    before = study.contents()
    for overrides, message in [
        (["tuning.seeds=3"], "has trained without this tuning"),
        (["tuning.grid.train.lr=[0.1,0.2]"], "has trained without this tuning"),
        (["tuning=null", "train.lr=0.5"], "train.lr was 0.003"),
        (["algo.gamma=0.5", "+arms.new=algo=grpo"], "algo.gamma was"),
        (["algo.gamma=0.5", "first_seed=7"], "algo.gamma was"),
        (["train.iterations=2"], "already run 3"),
        (["only=[new]", "+arms.new=eval.every=1", "curves=eval"], "no evaluation curve"),
        ([f"envs=[{SHORT},NoSuch-v0]"], "cannot make NoSuch-v0"),
        (["seeds=3", "reuse=[nowhere]"], "not a study's folder"),
        (["seeds=3", "hydra.launcher.n_jobs=0"], "the launcher refused"),
    ]:
        assert study.run(*overrides) == 1
        assert message in capsys.readouterr().err and study.contents() == before


@pytest.mark.parametrize("edit", [("seed: 1", "seed: 0"), ("gamma: 0.95", "gamma: 0.5")])
def test_every_seeds_config_is_checked(study, trained, capsys, edit):
    assert study.write(arms={"beacon": ""}, seeds=2).run("--no-report") == 0
    (file,) = study.out.rglob("seed1/config.yaml")
    file.write_text(file.read_text().replace(*edit))
    assert study.run() == 1 and "seed1 has another config" in capsys.readouterr().err


def test_an_arm_that_trained_untuned_is_not_tuned_afterwards(study, trained, capsys):
    assert study.write(arms={"beacon": ""}, tuning=TUNING).run("--no-report", "tuning=null") == 0
    before = study.contents()
    assert study.run() == 1 and study.contents() == before
    assert "without this tuning" in capsys.readouterr().err


def test_missing_games_are_found_before_any_run(study, monkeypatch, capsys):
    monkeypatch.setenv("ALFWORLD_DATA", str(study.out.parent))
    assert study.write(envs=["alfworld"], arms=ARMS).run() == 1 and not study.out.exists()
    assert capsys.readouterr().err.count("there are no ALFWorld games") == 1


@pytest.mark.parametrize("wrong", ["device=abacus", "policy._target_=no.Such", "algo.name=no.such"])
def test_a_fault_that_all_arms_share_is_found_before_any_run(study, capsys, wrong):
    assert study.write(arms={"beacon": ""}).run(wrong) == 1 and not study.out.exists()
    assert "no arm can train; beacon on tool_chain" in capsys.readouterr().err


def test_a_narrower_command_keeps_every_finished_run(study, trained):
    envs, grid = [SHORT, "repo_repair"], {"train.epochs": [1, 2]}
    assert study.write(envs=envs, arms=ARMS, grid=grid, seeds=2).run("--no-report") == 0
    whole, count = table(study, "summary"), len(trained)
    for narrower in (
        "only=[other]",
        "env=repo_repair",
        "grid.train.epochs=[2]",
        "seeds=1 first_seed=1",
    ):
        assert study.run("--no-report", *narrower.split()) == 0
        assert table(study, "summary") == whole and len(trained) == count


def test_arms_that_are_run_apart_keep_their_own_seeds_and_settings(study, trained):
    study.write(arms=ARMS, tuning=TUNING)
    assert study.run("--no-report", "only=[beacon]") == 0
    assert study.run("--no-report", "only=[other]", "seeds=2", "train.iterations=4") == 0
    findings = read_findings([study.out])
    assert [result.count for result in findings.results] == ["1", "2"]
    assert len(findings.searches) == 2
    assert "| other | algo.gamma=0.5 train.iterations=4 |" in table(study, "settings")
    assert any("iterations: beacon 3, other 4" in caution for caution in cautions(findings))


def test_the_warnings_of_tuning_runs_stand_under_the_tuning_table(study, trained, drawn):
    assert study.write(arms={"beacon": ""}, tuning=TUNING).run("--no-report") == 0
    (file,) = study.out.glob("tuning/runs/*0.006/beacon/*/summary.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"warnings": ["beacon is idle"]}))
    findings = read_findings([study.out])
    assert "idle" not in " ".join(cautions(findings))
    write_report(findings, study.out / "report")
    _, below = (study.out / "report/report.md").read_text().split("The point that tuning chose")
    assert "beacon (1 of 1) on ToolChain, horizon short, lr 0.006 warned: the arm is idle" in below


def test_a_tuned_study_can_be_made_longer_at_the_same_rate(study, trained):
    assert study.write(arms={"beacon": ""}, tuning=TUNING).run("--no-report") == 0
    trained.clear()
    assert study.run("--no-report", "train.iterations=5") == 0
    assert [(c.seed, c.train.lr, c.train.iterations) for c in trained] == [(0, 0.003, 5)]


def test_the_report_gives_the_rate_that_was_used_where_tuning_went_on(study, trained):
    """Release 0.3.0 trained after a failed tuning run, and then finished the tuning."""
    study.write(arms={"beacon": ""}, tuning=TUNING)
    assert study.run("--no-report") == 0
    shutil.rmtree(study.out / "runs")
    manifest = json.loads((study.out / "study.json").read_text())
    assert study.run("--no-report", "tuning=null", "train.lr=0.006") == 0
    manifest["cells"][0]["tuned"]["train.lr"] = 0.006
    manifest["cells"][0]["config"]["train"]["lr"] = 0.006
    (study.out / "study.json").write_text(json.dumps(manifest))

    trained.clear()
    assert study.run("--no-report", "seeds=2") == 0 and measured_rates(trained) == [0.006]
    assert "| 0.006 |" in table(study, "tuning")
    assert "train.lr=0.003 did better, but was not used" in table(study, "tuning")


def test_arms_that_an_earlier_release_left_out_of_its_manifests_come_back(study, trained):
    assert study.write(arms=ARMS, tuning=TUNING).run("--no-report") == 0
    whole, count = table(study, "summary"), len(trained)
    for file in study.out.rglob("study.json"):
        manifest = json.loads(file.read_text())
        cells = [cell for cell in manifest["cells"] if cell["arm"] == "other"]
        file.write_text(json.dumps(manifest | {"cells": cells}))
    assert study.run("--no-report") == 0 and len(trained) == count
    assert table(study, "summary") == whole


@pytest.mark.parametrize("arm", ["a", "b"])
def test_a_new_study_with_the_first_releases_settings_resumes(study, trained, capsys, arm):
    old_ways = "env.finite_horizon=false env.scale_observations=false"
    study.write(envs=["CartPole-v1"], arms={"a": "", "b": ""} | {arm: old_ways})
    assert study.run("--no-report") == 0 and study.run("--no-report", "seeds=2") == 0
    assert "0.1.0" not in capsys.readouterr().err and not read_plan(study.out).unfinished()
    assert {config.train.scale_rewards for config in trained} == {True}
