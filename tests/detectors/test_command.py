import csv
import json
import re
from pathlib import Path

import pytest

from beacon_rl.cli import main
from beacon_rl.experiments.detectors.config import load_config
from beacon_rl.experiments.detectors.lineup import lineup
from beacon_rl.experiments.detectors.logs import read_corpora
from beacon_rl.train.config import load_config as training_config
from beacon_rl.train.run import train

SMALL = [
    *("envs=[repo_repair]", "horizons=[short]", "false_stops=0.1", "budget=120"),
    *("episodes.healthy=3", "episodes.stalled=1", "episodes.checkpoint=2"),
    *("tuning_episodes.healthy=5", "tuning_episodes.stalled=1", "tuning_episodes.checkpoint=2"),
]
TINY_TRAINING = ["train.iterations=1", "eval.episodes=8", "warm_start.competence=0"]


def table(folder, name):
    with (folder / "tables" / f"{name}.csv").open(newline="") as file:
        return {row["detector"]: row for row in csv.DictReader(file)}


def test_simulated_comparison_with_the_guides_detector_and_a_users_run(tmp_path, monkeypatch):
    guide = (Path(__file__).parents[2] / "docs/guides/detectors.md").read_text()
    (tmp_path / "my_detectors.py").write_text(re.search(r"```python\n(.*?)```", guide, re.S)[1])
    monkeypatch.syspath_prepend(tmp_path)
    run = train(training_config(["env=repo_repair", f"run_dir={tmp_path}/run", *TINY_TRAINING]))
    out = tmp_path / "out"
    mine = re.findall(r"\+detector\.mine\S+", guide)
    checkpoints = [f"checkpoints.runs=[{run.path}]", "checkpoints.iterations=[2]"]
    assert (
        main(["detectors", *SMALL, *mine, *checkpoints, "closed_loop.heed=[0.5]", f"out_dir={out}"])
        == 0
    )

    tuned, own = table(out, "tuned"), table(out, "own-thresholds")
    assert len(tuned) == 13 and len({*tuned, *own}) == 15 and "mine" in tuned and "mine" in own
    assert next(iter(own)) == "ours: controller, no milestone flags"
    assert float(own["ours: controller"]["recall (%)"]) > float(own["fixed step cap"]["recall (%)"])
    assert "greedy policy (%)" in table(out, "recall-by-kind")["mine, tuned"]
    assert "heed 0.5" in (out / "report.html").read_text()
    assert (out / "figures/curves.pdf").exists()


def test_any_gymnasium_id_is_played_and_too_few_successes_are_said(tmp_path, capsys):
    words = ["envs=[FrozenLake-v1]", "checkpoints.iterations=[0]", "closed_loop.heed=[]"]
    words += ["checkpoints.overrides=['+env.kwargs.is_slippery=false']", "detector=[same_call]"]
    words += ["episodes.checkpoint_alone=4", "tuning_episodes.checkpoint_alone=2"]
    assert main(["detectors", *words, f"out_dir={tmp_path}/out"]) == 0
    assert "Nothing was tuned: false_stops=0.01 needs 161" in capsys.readouterr().err
    assert list(table(tmp_path / "out", "own-thresholds")) == ["same call"]


def test_parts_played_side_by_side_give_the_same_tables_and_show_their_progress(tmp_path, capfd):
    words = [*SMALL, "horizons=[short,medium]", "stalls=[cycle]", "checkpoints.iterations=[]"]
    words += ["detector=[controller,same_call]", "closed_loop.heed=[0.5]"]
    for workers in (1, 2):
        assert (
            main(["detectors", *words, f"workers={workers}", f"out_dir={tmp_path}/{workers}"]) == 0
        )
        assert "test, repo_repair medium: 13 runs\n" in capfd.readouterr().err
    for name in ("own-thresholds", "tuned", "closed-loop"):
        one, two = ((tmp_path / f"{n}/tables/{name}.csv").read_text() for n in (1, 2))
        assert one == two


def write_log(path, runs):
    lines = []
    for task, success, commands in runs:
        messages = []
        for command in commands:
            call = {"id": "c", "function": {"name": "sh", "arguments": json.dumps({"c": command})}}
            messages.append({"role": "assistant", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": "c", "content": command})
        lines.append(
            json.dumps({"id": len(lines), "task": task, "success": success, "messages": messages})
        )
    path.write_text("\n".join(lines) + "\n")
    return str(path)


def test_logs_with_known_answers(tmp_path, capsys):
    good = [(f"t{n}", True, "abcd") for n in range(29)] + [("long", True, "abcdefgh")] * 2
    known = write_log(tmp_path / "a=b ${x}.jsonl", [*good, ("t0", False, "a" * 10)])
    unknown = write_log(tmp_path / "unknown.jsonl", [("t", None, "aaaa"), ("u", None, "abcd")])
    out = tmp_path / "out"
    assert (
        main(["detectors", known, unknown, "detector=[calibrated_cap,same_call]", f"out_dir={out}"])
        == 0
    )
    rows = table(out, "a-b-x-jsonl")
    assert float(rows["same call"]["failed steps saved (%)"]) == 70
    # The long task's runs must not set each other's threshold.
    stopped = float(rows["calibrated step cap"]["tuned: successes stopped (%)"])
    assert stopped == pytest.approx(100 * 2 / 31)
    assert float(table(out, "other-runs-no-outcome")["same call"]["runs stopped (%)"]) == 50
    assert "31 successful and 1 failed" in capsys.readouterr().out


def test_logs_go_side_by_side_and_beside_simulated_runs(tmp_path):
    stuck = write_log(tmp_path / "stuck.jsonl", [("t", True, "ab"), ("u", False, "a" * 10)])
    lucky = write_log(tmp_path / "lucky.jsonl", [("t", True, "aaaaab"), ("u", False, "ab")])
    words = ["detector=[gemini]", "+detector.gemini.tune=false", "checkpoints.iterations=[]"]
    assert main(["detectors", stuck, lucky, *SMALL, *words, f"out_dir={tmp_path}/out"]) == 0
    with (tmp_path / "out/tables/logs.csv").open(newline="") as file:
        rows = [(row[1], float(row[2])) for row in list(csv.reader(file))[1:]]
    # Gemini's rule warns at the fifth call, and stops the run at the sixth.
    measures = ["successes warned", "successes stopped", "failed steps saved"]
    assert rows == list(zip(measures * 2, [0, 0, 40, 100, 0, 0], strict=True))
    assert len(table(tmp_path / "out", "own-thresholds")) == 1


def test_a_log_too_small_to_tune_on_says_so(tmp_path, capsys):
    log = write_log(tmp_path / "one.jsonl", [("t", True, "ab"), ("u", False, "")])
    assert main(["detectors", log, f"out_dir={tmp_path}/out"]) == 0
    assert "Tuning needs 19 successes" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("corpus", "same_call", "fingerprint"),
    [
        ("swebench", (0.0, 0.0), (99.5, 69.6)),
        ("terminalbench", (7.0, 12.5), (29.6, 30.4)),
        ("intercode", (1.4, 24.2), (4.3, 49.6)),
        ("webshop", (0.0, 1.5), (11.0, 13.1)),
        ("taubench", (0.0, 0.0), (0.0, 2.9)),  # 3.1 without three runs of replies and no calls
    ],
)
def test_rivals_match_an_independent_count(shared, corpus, same_call, fingerprint):
    config = load_config(
        ["detector=[same_call,fingerprint]"], [f"{shared}/traces/{corpus}.jsonl.gz"]
    )
    entries = lineup(config.detector, "logs")
    ((_, runs, _),) = read_corpora(config, entries)
    for entry, expected in zip(entries, (same_call, fingerprint), strict=True):
        stops = runs.stops(entry, {}, runs.all)
        found = 100 * stops.stopped(runs.healthy).value, 100 * stops.saved(runs.failed).value
        assert found == pytest.approx(expected, abs=0.051)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["fals_stops=0.1"], "did you mean 'false_stops'"),
        (["false_stops=5"], "false_stops must be from"),
        (["envs=[nowhere]"], "nowhere"),
        (["stalls=[]"], "stalls must list at least one"),
        (["window=500"], "window must be from"),
        (["+detector.mine.threshold=1"], "detector.mine needs a _target_"),
        (["+detector.mine._target_=no.Such"], "No module named 'no'"),
        (["+detector.mine._target_=builtins.dict"], "has no method observe"),
        (["+detector.same_call.typo=1"], "cannot build detector.same_call"),
        (["detector.same_call.threshold=high"], "threshold must be a number"),
        (["missing.jsonl"], "missing.jsonl: No such file"),
        (["checkpoints.runs=[missing]"], "missing"),
        ([*SMALL, "false_stops=0.001", "checkpoints.iterations=[]"], "needs 1609 successful"),
        (["envs=[CartPole-v1]", "checkpoints.iterations=[]"], "nobody can play CartPole-v1"),
        (["out_dir=."], "is not empty"),
    ],
)
def test_bad_input_gets_a_clear_message(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "report.html").write_text("mine")
    assert main(["detectors", *words]) == 1
    assert message in capsys.readouterr().err
    assert (tmp_path / "report.html").read_text() == "mine"
