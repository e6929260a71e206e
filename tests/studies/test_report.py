import math
import re
import subprocess
import sys

import numpy as np
import pytest

from beacon_rl.cli import main
from beacon_rl.experiments.studies.plan import Cell
from beacon_rl.experiments.studies.report import read_findings, write_report
from beacon_rl.experiments.studies.results import Results, steps_to_reach, titles

RISING, FLAT = [0, 0.6, 1], [0, 0, 0]


def report_of(plan):
    return write_report(read_findings([plan.folder]), plan.folder / "report")


def page_of(folder):
    return (folder / "report/report.html").read_text()


def printed_table(capsys, *arguments):
    assert main(["report", *map(str, arguments)]) == 0
    return capsys.readouterr().out


def test_steps_to_target_ignore_a_lucky_batch():
    steps = np.arange(1.0, 7) * 100
    assert steps_to_reach(steps, np.array([0, 0.9, 0.3, 0.6, 1, 1]), final=1) == pytest.approx(450)
    assert steps_to_reach(steps, np.ones(6), final=0.7) == math.inf


def test_an_arm_that_never_gets_there_reads_never(store_study, study, drawn, capsys):
    arms = {"good": [({"success": 1}, RISING)] * 5, "bad": [({"success": 0}, FLAT)] * 5}
    report = report_of(store_study(study.out, arms))
    assert "too few" not in report
    for name in ("report.md", "tables/success.csv", "tables/success.tex"):
        assert "inf" not in (study.out / "report" / name).read_text()
    steps = printed_table(capsys, study.out, "--table", "steps")
    assert "| good | 2.5 [2.5, 2.5] |\n| bad | never |" in steps and "5 seeds" in steps


def test_return_is_the_measure_where_success_is_unknown(store_study, study, drawn):
    def runs(value):
        return [({"success": None, "return": value, "success_rule": "none known"}, [None] * 3)] * 2

    report = report_of(store_study(study.out, {"a": runs(-100), "b": runs(-140)}))
    assert "is return. Success rule: none known" in report
    assert "success (%)" not in page_of(study.out)
    _, b = study.table("return")
    assert (b["final return"], b["lead over a"]) == ("-140", "-40")
    assert [row["value"] for row in study.table("curves")[:3]] == ["-1", "-2", "-3"]
    assert drawn[0].axes[0].get_ylabel() == "return"


def steps_of(capsys, folder, *options):
    return printed_table(capsys, folder, "--table", "steps", *options).splitlines()[2]


SLOW = {"arm": [({"success": 0.9}, [n / 25 for n in range(1, 21)])]}  # evaluations give twice that


def test_steps_come_from_the_evaluation_on_request(store_study, study, drawn, capsys):
    store_study(study.out, SLOW, every=2)
    assert steps_of(capsys, study.out) == "| arm | 20 |"
    assert steps_of(capsys, study.out, "--target", 0.6) == "| arm | 15 |"
    assert steps_of(capsys, study.out, "--curves", "eval") == "| arm | 10 |"
    printed_table(capsys, study.out, "--curves", "eval")
    points = [(row["iteration"], row["value"]) for row in study.table("curves")]
    assert points[:2] == [("2", "16"), ("4", "32")]
    assert float(study.table("success")[0]["thousand steps to 80%"]) == pytest.approx(10)


@pytest.mark.parametrize(
    ("every", "cut", "steps"), [(1, False, 10), (2, True, 10), (10, True, "n/a"), (0, True, "n/a")]
)
def test_the_evaluation_is_used_if_dense_or_episodes_are_cut(
    store_study, study, capsys, every, cut, steps
):
    store_study(study.out, SLOW, every=every, cut_stalls=cut)
    assert main(["report", str(study.out), "--table", "summary"]) == 0
    out, err = capsys.readouterr()
    assert ("thousand steps to 80% = n/a" if steps == "n/a" else f"| {steps} |\n") in out
    assert ("too few to give steps" in err) == ("training (%) = n/a" in out) == (steps == "n/a")


def test_a_target_reached_before_the_first_evaluation_gives_no_steps():
    steps, success = np.arange(1.0, 5), np.array([np.nan, 0.9, np.nan, 1])
    assert math.isnan(steps_to_reach(steps, success, final=1))


@pytest.mark.parametrize("other", ["train.cut_stalls=true", "eval.every=1", "env.success=none"])
def test_no_arms_figures_depend_on_another_arm(study, other):
    study.write(arms={"beacon": "", "other": other}, target=0.1)
    rows = []
    for only in ("only=[beacon]", "only=[]"):
        assert study.run("--no-report", "eval.every=2", only) == 0
        table = read_findings([study.out]).table("success").whole
        rows.append([text for text in table.shown[0] if text])
    assert rows[0] == rows[1] and "n/a" not in rows[0]


def test_an_evaluation_curve_that_is_not_there_is_refused(store_study, study, tmp_path, capsys):
    store_study(tmp_path / "stored", SLOW)
    assert main(["report", str(tmp_path / "stored"), "--curves", "eval"]) == 1
    assert study.write(arms={"a": "algo=grpo"}, curves="eval").run() == 1
    assert capsys.readouterr().err.count("needs eval.every") == 2 and not study.out.exists()


def test_ratios_of_steps_are_paired_by_seed(store_study, study, capsys):
    def runs(pace):
        return [
            ({"success": 1}, [0] * (pace * n - 1) + [0.8] * (11 - pace * n)) for n in range(1, 6)
        ]

    never = [({"success": 0}, [0] * 10)] * 5
    store_study(study.out, {"slow": runs(2), "fast": runs(1), "stuck": never})
    table = printed_table(capsys, study.out, "--table", "ratios")
    assert "| fast | 0.50 [0.50, 0.50] |\n| stuck | never |" in table
    table = printed_table(capsys, study.out, "--table", "ratios", "--arms", "stuck,fast")
    assert "| fast | n/a |" in table and "stuck itself never" in table


def test_a_column_that_is_the_same_in_every_row_moves_to_the_caption(
    store_study, study, drawn, capsys
):
    arms = {"a": [({"success": 0.5}, FLAT)], "b": [({"success": 0.25}, FLAT)]}
    report_of(store_study(study.out, arms))
    table = printed_table(capsys, study.out, "--table", "summary")
    assert table.startswith("| arm | final success (%) |\n")
    assert "seeds = 1; mean success in training (%) = 0; thousand steps to 80% = never" in table
    assert [row["seeds"] for row in study.table("summary")] == ["1", "1"]


def test_identical_arms_are_pointed_out(store_study, study, drawn):
    runs = [({"success": 1}, RISING)]
    text = report_of(store_study(study.out, {"a": runs, "b": runs}))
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
    table = printed_table(capsys, real, ours, "--table", "final", "--arms", "beacon,grpo")
    assert table.splitlines()[0] == (
        "| arm | ALFWorld, valid_seen (%) | ALFWorld, valid_unseen (%) | ToolChain (%) |"
    )
    assert table.splitlines()[2:4] == ["| beacon | 100 | 50 | 90 |", "| grpo | 50 | 25 |  |"]
    by_length = printed_table(capsys, real, "--table", "valid_unseen-by-length")
    assert "| grpo | 50 |" in by_length and "long (%) = 0" in by_length
    assert "short 7 episodes, long 7" in by_length
    report_of(plan)
    page = page_of(real)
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
        ("tasks/desk.py", "tasks/desk.py", {}, "desk"),
    ],
)
def test_titles(env, env_id, point, title):
    cell = Cell(env, point, "arm", {"env": {"id": env_id}})
    assert titles([Results(cell, [], [], [], {})]) == {cell.setting: title}


PLUGIN = """
from beacon_rl.credit.segmentation import Rule

def tail(steps, settings):
    return 1 - settings.tail_cost * steps.is_last

class Later(Rule):
    needs_episodes, batches = True, 0

    def cut(self, steps, rng, episodes):
        self.batches += 1
        at = self.settings.first + self.batches
        return [n == at for episode in episodes for n, _ in enumerate(episode.steps, 1)]

    def state_dict(self):
        return {"batches": self.batches}

    def load_state_dict(self, state):
        self.batches = state["batches"]
"""


@pytest.fixture
def plugin(study, monkeypatch):
    (study.file.parent / "study_plugin.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(study.file.parent)
    yield
    sys.modules.pop("study_plugin", None)


def test_a_users_estimator_and_rule_are_drawn_with_their_settings(study, plugin, drawn, capsys):
    arms = {
        "free": "algo.name=study_plugin.tail +algo.tail_cost=0",
        "costly": "algo.name=study_plugin.tail +algo.tail_cost=3",
        "rule": "segmentation.name=study_plugin.Later +segmentation.first=1",
    }
    assert study.write(arms=arms).run("--no-report") == 0
    del sys.modules["study_plugin"]
    assert "--import study_plugin" in printed_table(capsys, study.out)
    assert "study_plugin" not in sys.modules

    printed = printed_table(capsys, study.out, "--import", "study_plugin")
    assert "missing from" not in printed and "identical runs" not in printed
    free, costly, rule = drawn[-2].axes
    assert {bar.get_height() for bar in free.patches} == {1}
    assert costly.patches[-1].get_height() == pytest.approx(-2 * costly.patches[0].get_height())
    cuts = [line[0, 0] for line in rule.collections[0].get_segments()]
    assert cuts == [5.5]  # first + three batches of training + this one
    assert {row["arm"] for row in study.table("excess-length")} == set(arms)

    del sys.modules["study_plugin"]  # as when workers did the training
    assert study.run() == 0 and "missing from" not in capsys.readouterr().out
    assert study.run("arms.free=algo.name=study_plugin.tail +algo.tail_cost=1") == 1
    assert "algo.tail_cost was 0, and is now 1" in capsys.readouterr().err


def test_a_task_with_no_known_success_is_studied_by_return(study, drawn, capsys):
    common = "train.iterations=2 train.groups=1 eval.episodes=4 +env.kwargs.max_episode_steps=9"
    study.write(envs=["Pendulum-v1"], arms={"beacon": "algo=beacon"}, common=common)
    assert study.run() == 0
    printed = capsys.readouterr().out
    assert "The measure on Pendulum-v1 is return" in printed
    assert "beacon (1 of 1) on Pendulum-v1 warned: Pendulum-v1 has reported no milestone" in printed
    assert float(study.table("return")[0]["final return"]) < 0
    page = (study.out / "report/report.html").read_text()
    assert "The evaluation on Pendulum-v1: 4 " in page
    assert "before training" in page and not re.search("warm start|expert|Triangles", page)
    assert page.index("<img") < page.index("<table")
    tables = {file.stem for file in study.out.glob("report/tables/*")}
    assert {"summary", "curves"} <= tables
    assert tables == {file.stem for file in study.out.glob("report/tables/*.tex")}


def test_a_single_run_and_a_sweep_get_a_report(tmp_path, drawn, capsys):
    tiny = ["train.iterations=3", "train.groups=2", "eval.episodes=8", "env.horizon=short"]
    sweep = ["-m", "seed=0,1", "algo.gamma=0.5,0.9", "warm_start.competence=0.2"]
    assert main(["train", *sweep, *tiny, f"run_dir={tmp_path}"]) == 0
    assert "interval over 8 tasks" in printed_table(capsys, tmp_path / "0")
    assert (tmp_path / "0/report/tables/stops.tex").exists()
    rows = printed_table(capsys, tmp_path, "--table", "final").splitlines()[2:4]
    assert [row.split(" | ")[0] for row in rows] == [f"| beacon algo.gamma={g}" for g in (0.5, 0.9)]
    assert main(["report", str(tmp_path), str(tmp_path / "0"), "--table", "final"]) == 1
    assert "same seed" in capsys.readouterr().err


def test_the_warnings_of_runs_and_a_change_of_tasks_are_shown(store_study, study, drawn):
    def run(digest):
        tasks = {"train": {"name": "ALFWorld train", "digest": digest}}
        return {"success": 0, "warnings": ["no gradient"], "task_sets": tasks}, FLAT

    report = report_of(store_study(study.out, {"a": [run("x"), run("y")]}))
    for shown in (report, page_of(study.out)):
        assert "Runs of a (2 of 2) on ToolChain warned: no gradient" in shown
        assert "different tasks for ALFWorld train" in shown


def test_one_cause_gives_one_warning_that_counts_its_runs(store_study, study, capsys):
    def runs(method, warned):
        late = f"{method} got no gradient from nearly any batch"
        warnings = [late, f"at iteration 5: {method} got no gradient from any batch"]
        return [({"success": 0, "warnings": warnings * (n < warned)}, FLAT) for n in range(5)]

    store_study(study.out, {"a": runs("beacon", 1), "outcome": runs("beacon_outcome", 5)})
    assert main(["report", str(study.out), "--table", "final"]) == 0
    assert [line for line in capsys.readouterr().err.splitlines() if "warned" in line] == [
        "Runs of a (1 of 5), outcome (5 of 5) on ToolChain warned: the arm got no gradient from "
        "nearly any batch."
    ]


def test_a_ratio_has_no_lower_bound_if_the_first_arm_may_never_get_there(
    store_study, study, capsys
):
    won, lost = ({"success": 1}, RISING), ({"success": 0}, FLAT)
    store_study(study.out, {"mixed": [won] * 3 + [lost] * 2, "all": [won] * 5, "no": [lost] * 5})
    table = printed_table(capsys, study.out, "--table", "ratios")
    assert "| all | 1.00 [n/a, 1.00] |\n| no | n/a |" in table


def test_discovery_is_measured_against_the_null_control(store_study, study, drawn):
    def runs(wait):
        return [({"success": 1}, [0] * (wait - 1) + [0.8] * (11 - wait))] * 5

    waits = {"structural": 2, "discovered": 4, "outcome": 7, "random_matched": 8, "none": 10}
    text = report_of(store_study(study.out, {arm: runs(n) for arm, n in waits.items()}))
    (row,) = study.table("discovery")
    assert float(row["gap closed in steps (%)"]) == pytest.approx(100 * (7 - 4) / (7 - 2))
    assert float(row["gap closed through training (%)"]) == pytest.approx(60)
    assert "The null control" in text and "reads the true number of milestones" in text
    assert "that method was another" in text  # these runs are stored in format 1


def test_no_share_of_the_gap_is_given_if_discovery_never_gets_there(store_study, study, capsys):
    curves = {"structural": [0.8] * 10, "discovered": [0.4] * 10, "outcome": [0] * 5 + [0.8] * 5}
    store_study(study.out, {arm: [({"success": c[-1]}, c)] * 5 for arm, c in curves.items()})
    assert "in steps (%) = n/a" in printed_table(capsys, study.out, "--table", "discovery")


def test_a_table_is_printed_without_torch(store_study, study):
    store_study(study.out, {"good": [({"success": 1}, RISING)] * 5})
    code = "import sys, beacon_rl.cli; beacon_rl.cli.main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, "report", study.out, "--table", "steps"]
    words = subprocess.check_output(command, text=True).split()
    assert "good" in words and "torch" not in words
