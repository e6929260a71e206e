import json

from beacon_rl.cli import main


def test_the_default_config_learns_and_reports_both_splits(tiny, tmp_path):
    small = ["train.iterations=12", "train.groups=6", "train.lr_decay=false"]
    assert main(["train", "env=alfworld", *small, f"run_dir={tmp_path / 'run'}"]) == 0
    splits = json.loads((tmp_path / "run/summary.json").read_text())["splits"]
    first = json.loads((tmp_path / "run/metrics.jsonl").read_text().splitlines()[0])
    assert first["train/success"] < 0.5
    assert list(splits) == ["valid_seen", "valid_unseen"]
    for outcomes in splits.values():
        assert outcomes["episodes"] == len(outcomes["by"]["type"]) == 6
        assert outcomes["success"] > 0.8
