import math
import sys

import numpy as np
import pytest

from beacon_rl.cli import main
from beacon_rl.experiments.studies import figures
from beacon_rl.experiments.studies.plan import Cell
from beacon_rl.experiments.studies.report import write_report
from beacon_rl.experiments.studies.results import Results, steps_to_reach
from beacon_rl.experiments.studies.titles import titles
from beacon_rl.reports import plotting

RISING, FLAT = [0, 0.6, 1], [0, 0, 0]


@pytest.fixture
def drawn(monkeypatch):
    """The figures of a report, kept instead of rendered."""
    kept = []
    monkeypatch.setattr(plotting, "render", lambda figure: kept.append(figure) or (b"", b""))
    return kept


def printed_table(capsys, *arguments):
    assert main(["report", *map(str, arguments)]) == 0
    return capsys.readouterr().out


def test_steps_to_target_ignore_a_lucky_batch():
    steps = np.arange(1.0, 7) * 100
    assert steps_to_reach(steps, np.array([0, 0.9, 0.3, 0.6, 1, 1]), final=1) == pytest.approx(450)
    assert steps_to_reach(steps, np.ones(6), final=0.7) == math.inf


def test_an_arm_that_never_gets_there_reads_never(store_study, study, drawn, capsys):
    arms = {"good": [({"success": 1}, RISING)] * 5, "bad": [({"success": 0}, FLAT)] * 5}
    report = write_report(store_study(study.out, arms))
    assert "too few" not in report.text()
    for name in ("report.md", "tables/success.csv", "tables/success.tex"):
        assert "inf" not in (study.out / "report" / name).read_text()
    steps = printed_table(capsys, study.out, "--table", "steps")
    assert "| good | 2 [2, 2] |\n| bad | never |" in steps and "5 seeds" in steps


def test_return_is_the_measure_where_success_is_unknown(store_study, study, drawn):
    def runs(value):
        return [({"success": None, "return": value, "success_rule": "none known"}, [None] * 3)] * 2

    report = write_report(store_study(study.out, {"a": runs(-100), "b": runs(-140)}))
    assert "is return. Success rule: none known" in report.text()
    assert "success (%)" not in report.page.read_text()
    _, b = study.table("return")
    assert (b["final return"], b["against the first arm"]) == ("-140", "-40")
    assert [row["value"] for row in study.table("curves")[:3]] == ["-1", "-2", "-3"]
    assert drawn[0].axes[0].get_ylabel() == "return"


def test_identical_arms_are_pointed_out(store_study, study, drawn):
    runs = [({"success": 1}, RISING)]
    text = write_report(store_study(study.out, {"a": runs, "b": runs})).text()
    assert "a and b gave identical runs" in text and "One seed is too few" in text


def test_splits_and_breakdowns_lead_a_table_of_two_studies(store_study, tmp_path, drawn, capsys):
    def split(short, long):
        parts = {"short": short, "long": long}
        by = {name: {"success": value, "episodes": 7} for name, value in parts.items()}
        return {"success": (short + long) / 2, "by": {"length": by}}

    def runs(scale):
        splits = {"valid_seen": split(scale, scale), "valid_unseen": split(scale, 0)}
        return [({"success": scale, "splits": splits}, [0, 0, scale])]

    real, ours = tmp_path / "real", tmp_path / "ours"
    plan = store_study(
        real, {"grpo": runs(0.5), "beacon": runs(1)}, "alfworld", "beacon/ALFWorld-v0"
    )
    store_study(ours, {"beacon": [({"success": 0.9}, RISING)], "ppo": [({"success": 0}, FLAT)]})
    table = printed_table(capsys, real, ours, "--table", "headline", "--arms", "beacon,grpo")
    assert table.splitlines()[0] == "|  | beacon | grpo |"
    assert table.splitlines()[2:5] == [
        "| ALFWorld, valid_seen (%) | 100 | 50 |",
        "| ALFWorld, valid_unseen (%) | 50 | 25 |",
        "| ToolChain (%) | 90 |  |",
    ]
    by_length = printed_table(capsys, real, "--table", "valid_unseen-by-length")
    assert "| grpo | 50 | 0 |" in by_length and "short 7, long 7" in by_length
    page = write_report(plan).page.read_text()
    assert "Wang et al." in page and "on valid_unseen by length" in page
    assert main(["report", str(real), "--table", "nope"]) == 1
    assert "valid_seen-by-length" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("env", "env_id", "point", "title"),
    [
        (
            "tool_chain +env.kwargs.endless_feed=true",
            "beacon/ToolChain-v0",
            {},
            "ToolChain, endless feed",
        ),
        ("twc", "beacon/TextWorldExpress-v0", {"env.horizon": "short"}, "twc, horizon short"),
        ("mine:Lake-v0", "mine:Lake-v0", {"warm_start.competence": 0.5}, "Lake-v0, competence 0.5"),
        ("gym env.id=Taxi-v4", "Taxi-v4", {}, "Taxi"),
    ],
)
def test_titles(env, env_id, point, title):
    cell = Cell(env, point, "arm", {"env": {"id": env_id}})
    assert titles([Results(cell, [], [], [], {})]) == {cell.setting: title}


def test_a_users_estimator_is_drawn_once_it_is_imported(study, drawn, monkeypatch, capsys):
    (study.file.parent / "study_plugin.py").write_text(
        "def last_step(steps, settings):\n    return steps.is_last * 1.0\n"
    )
    monkeypatch.syspath_prepend(study.file.parent)
    study.write(arms={"fixed": "segmentation=fixed", "mine": "algo.name=study_plugin.last_step"})
    monkeypatch.setattr(figures, "outcome_split", lambda *_: None)
    assert study.run("--no-report") == 0
    del sys.modules["study_plugin"]

    assert "--import study_plugin" in printed_table(capsys, study.out)
    assert "study_plugin" not in sys.modules
    assert "missing from" not in printed_table(capsys, study.out, "--import", "study_plugin")
    fixed, mine = drawn[-2].axes
    heights = [bar.get_height() for bar in mine.patches]
    assert mine.get_title() == "mine" and heights[-1] > 0 and not any(heights[:-1])
    cuts = [line[0, 0] for line in fixed.collections[0].get_segments()]
    assert cuts == [step + 0.5 for step in range(5, len(heights) + 1, 5)]
    assert {row["arm"] for row in study.table("excess-length")} == {"fixed", "mine"}
