import dataclasses
import json
import os
import subprocess
import sys
import time
import warnings
from importlib import resources
from pathlib import Path

import pytest
import torch
from omegaconf import OmegaConf

from beacon_rl.cli import main
from beacon_rl.compose import compose_config
from beacon_rl.errors import InputError
from beacon_rl.train.config import Config, load_config, typed_config
from beacon_rl.train.run import train
from beacon_rl.train.run_folder import RunFolder, locked
from beacon_rl.train.tracking import default_group
from beacon_rl.train.trainer import Trainer

SMALL = ["env.horizon=short", "train.groups=2", "eval.episodes=16", "eval.curve_episodes=8"]
SMALL += ["train.minibatches=2", "warm_start.episodes=8", "warm_start.max_updates=20"]


def run(folder, *overrides):
    return train(load_config([*SMALL, "train.iterations=4", f"run_dir={folder}", *overrides]))


def outcome(folder):
    weights = {key: value.tolist() for key, value in folder.load_checkpoint()["policy"].items()}
    return folder.metrics_file.read_text(), folder.summary_file.read_text(), weights


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refusal(capsys, *argv):
    assert main(list(map(str, argv))) == 1
    message = capsys.readouterr().err
    assert "Traceback" not in message
    return message


def test_train_then_eval(tmp_path, capsys):
    assert main(["train", *SMALL, "train.iterations=3", f"run_dir={tmp_path}"]) == 0
    assert str(tmp_path) in capsys.readouterr().out
    folder = RunFolder(tmp_path)
    metrics = folder.read_metrics()
    assert [row["iteration"] for row in metrics] == [1, 2, 3]
    assert {"env_steps", "train/success", "train/partial", "train/kl", "train/entropy"} < set(
        metrics[0]
    )
    assert folder.curve_file.read_bytes().startswith(b"\x89PNG")
    assert json.loads((tmp_path / "versions.json").read_text())["torch"] == torch.__version__
    assert not (tmp_path / "wandb").exists()
    assert main(["eval", str(tmp_path), "--show"]) == 0
    printed = capsys.readouterr().out
    assert (
        f"{folder.read_summary()['success']:.1%} (95% interval" in printed and "ended:" in printed
    )


@pytest.mark.parametrize("env", ["env=FrozenLake-v1", "env.id=CartPole-v1"])
def test_any_gymnasium_id_trains(tmp_path, env, capsys):
    assert main(["train", env, *SMALL[1:], "train.iterations=2", f"run_dir={tmp_path}"]) == 0
    assert main(["eval", str(tmp_path), "--show"]) == 0
    assert "step(action=" in capsys.readouterr().out
    assert RunFolder(tmp_path).read_summary()["success"] < 0.5


def test_the_seed_decides_the_run(tmp_path):
    first = outcome(run(tmp_path / "a"))
    assert first == outcome(run(tmp_path / "b")) != outcome(run(tmp_path / "c", "seed=1"))


@pytest.mark.parametrize(
    "arm", [["algo=ppo", "policy=recurrent"], ["segmentation=random", "train.scale_rewards=true"]]
)
def test_a_finished_run_can_be_extended_exactly(tmp_path, arm):
    run(tmp_path / "a", *arm, "train.iterations=2")
    assert outcome(run(tmp_path / "a", *arm, "resume=true")) == outcome(run(tmp_path / "b", *arm))


def test_resuming_after_a_stop_before_each_write(tmp_path, monkeypatch):
    settings = "train.checkpoint_every=3 train.lr_decay=true train.cut_stalls=true"
    config = load_config([*SMALL, *settings.split(), "train.iterations=4", "train.minibatches=1"])
    config.warm_start.max_updates = 2

    def run(name, resume=False):
        return train(dataclasses.replace(config, run_dir=str(tmp_path / name), resume=resume))

    expected, replace = outcome(run("whole")), os.replace
    for allowed in range(8):
        budget = iter(range(allowed))

        def replace_or_die(source, target, budget=budget):
            if next(budget, None) is None:
                raise KeyboardInterrupt
            replace(source, target)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(os, "replace", replace_or_die)
            run(str(allowed))
        assert outcome(run(str(allowed), resume=True)) == expected


def test_the_first_run_on_a_machine_prints_no_log_of_a_library(tmp_path):
    command = [sys.executable, "-m", "beacon_rl", "train", *SMALL, "train.iterations=1"]
    no_font_cache = os.environ | {"MPLCONFIGDIR": str(tmp_path / "matplotlib")}
    printed = subprocess.check_output([*command, f"run_dir={tmp_path / 'run'}"], env=no_font_cache)
    assert b"success" in printed and b"[INFO]" not in printed
    assert not (tmp_path / "run/train.log").exists()


def test_resuming_after_kill_9(tmp_path):
    settings = ["train.iterations=30", "train.checkpoint_every=7"]
    folder = RunFolder(tmp_path / "killed")
    command = [sys.executable, "-m", "beacon_rl", "train", *SMALL, *settings]
    with subprocess.Popen([*command, f"run_dir={folder.path}"], stderr=subprocess.DEVNULL) as child:
        while len(folder.read_metrics()) < 10 and child.poll() is None:
            time.sleep(0.005)
        child.kill()
    assert not folder.summary_file.exists()
    with folder.metrics_file.open("a") as file:
        file.write('{"iteration": 99, "cut of')
    resumed = run(folder.path, *settings, "resume=true")
    assert outcome(resumed) == outcome(run(tmp_path / "whole", *settings))


@pytest.mark.parametrize("harm", ["zeroed", "cut short", "missing", "the first"])
def test_a_bad_checkpoint_is_refused_and_the_results_stay(tmp_path, capsys, harm):
    folder = run(tmp_path)
    latest = folder.checkpoint_file()
    data = bytearray(latest.read_bytes())
    data[20_000:24_096] = bytes(4096)
    first = folder.checkpoint_file("start").read_bytes()
    latest.write_bytes({"cut short": data[:9000], "the first": first}.get(harm, data))
    if harm == "missing":
        latest.unlink()
    before, resume = contents(tmp_path), ["train", *SMALL, f"run_dir={tmp_path}", "resume=true"]
    for command in (["eval", tmp_path], resume):
        assert "checkpoint" in refusal(capsys, *command)
    assert contents(tmp_path) == before


def test_a_used_folder_is_left_alone(tmp_path, capsys):
    run(tmp_path / "run")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").write_text("keep")
    before, again = contents(tmp_path), ["train", *SMALL, f"run_dir={tmp_path / 'run'}"]
    assert "resume=true" in refusal(capsys, *again)
    assert "seed was 0, and is now 1" in refusal(capsys, *again, "resume=true", "seed=1")
    assert "past train.iterations" in refusal(capsys, *again, "resume=true", "train.iterations=1")
    with locked(tmp_path / "run"):
        assert "in use" in refusal(capsys, *again, "resume=true")
    foreign = ["train", f"run_dir={tmp_path / 'mine'}", "resume=true"]
    assert "not a run folder" in refusal(capsys, *foreign)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.iteratons=3", "did you mean 'train.iterations'"),
        ("train.iterations=many", "train.iterations"),
        ("train.iterations=-1", "train.iterations must be at least 0"),
        ("train.lr=nan", "train.lr"),
        ("algo=bacon", "beacon"),
        ("algo.gamma=2", "gamma must be in"),
        ("algo.name=no.such", "cannot load the estimator"),
        ("env=Nothing-v0", "Nothing"),
        ("env=gym", "env.id"),
        ("+algo.gama=0.5", "did you mean 'algo.gamma'"),
        ("+segmentation.depth=2", "segmentation.depth"),
        ("+train.epoch=2", "did you mean 'train.epochs'"),
        ("+env.colour=red", "env.colour"),
        ("+wandb.colour=red", "wandb.colour"),
        ("+policy.colour=red", "colour"),
        ("+colour=red", "colour"),
        ("+experiment=nope", "experiment"),
        ("env.success=luck", "terminated, survived"),
        ("segmentation.name=no.such", "cannot load the segmentation rule"),
        ("+eval.splits.hard.colour=red", "colour"),
        ("env.horizon=huge", "short, medium, long"),
        ("+env.kwargs.colour=red", "colour"),
        ("policy.width=0", "width"),
        ("device=abacus", "device=abacus"),
        ("reward=dense", "outcome or milestones"),
        ("seed", "seed"),
        ("resume=true", "run_dir"),
    ],
)
def test_a_mistake_gives_one_line_and_leaves_no_folder(tmp_path, monkeypatch, override, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError) as refused:
        train(load_config([override]))
    assert message in str(refused.value) and "\n" not in str(refused.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("override", ["+algo.gama=0.5", "env=Nothing-v0", "resume=true"])
def test_so_does_the_command(tmp_path, monkeypatch, capsys, override):
    monkeypatch.chdir(tmp_path)
    assert refusal(capsys, "train", override).count("\n") == 1 and not list(tmp_path.iterdir())


def test_opening_a_run_never_runs_its_code(tmp_path, capsys, monkeypatch):
    folder, marker = run(tmp_path / "run"), tmp_path / "ran"
    (tmp_path / "stranger.py").write_text(f"open({str(marker)!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    config = folder.config_file.read_text()
    for old, new, message in [
        ("beacon_rl.train.networks.Mlp", "stranger.Mlp", "--import stranger"),
        ("beacon/ToolChain-v0", "stranger:Env-v0", "--import stranger"),
        ("beacon_rl.train.networks.Mlp", "os.system", "not a torch.nn.Module"),
        ("format: 4", "format: 5", "upgrade beacon-rl"),
    ]:
        folder.config_file.write_text(config.replace(old, new))
        assert message in refusal(capsys, "eval", folder.path)

    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    folder.config_file.write_text(config)
    torch.save({"format": 1, "policy": Payload()}, folder.checkpoint_file())
    assert "more than weights" in refusal(capsys, "eval", folder.path)
    assert not marker.exists()


def test_a_torch_that_cannot_load_safely_loads_nothing(tmp_path, monkeypatch, capsys):
    run(tmp_path, "train.iterations=0")
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.9.1"))
    assert "torch 2.10" in refusal(capsys, "eval", tmp_path)


def test_each_split_is_evaluated_under_its_name(tmp_path, capsys):
    splits = "+eval.splits={usual:{},brief:{max_steps:2}}"
    assert main(["train", *SMALL, splits, "train.iterations=0", f"run_dir={tmp_path}"]) == 0
    printed, summary = capsys.readouterr().out, RunFolder(tmp_path).read_summary()
    assert "tasks of usual" in printed and "tasks of brief" in printed and "unseen" not in printed
    lengths = [outcomes["length"] for outcomes in summary["splits"].values()]
    assert sorted(lengths) == [2, summary["length"]]


def test_wandb_offline(tmp_path, monkeypatch):
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / name))
    folder = run(tmp_path / "run", "wandb.mode=offline")
    import wandb

    wandb.teardown()
    (log,) = folder.path.glob("wandb/offline-run-*/*.wandb")
    assert log.read_bytes().count(b"train/entropy") >= 4


def test_wandb_groups_differ_by_all_but_the_seed():
    variants = [], ["seed=1", "run_dir=elsewhere"], ["algo.gamma=0.5"]
    first, twin, other = (default_group(load_config(overrides)) for overrides in variants)
    assert first == twin != other


def test_tensorboard_holds_each_iteration_once(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    run(tmp_path, "tensorboard=true", "train.iterations=2")
    folder = run(tmp_path, "tensorboard=true", "resume=true")
    logged = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("train/length")
    expected = {row["iteration"]: row["train/length"] for row in folder.read_metrics()}
    assert len(logged) == 4 and {e.step: e.value for e in logged} == pytest.approx(expected)
    assert json.loads((tmp_path / "summary-2.json").read_text())["iterations"] == 2


@pytest.mark.parametrize("group", ["algo", "segmentation", "env"])
def test_every_shipped_config_composes(group):
    for file in (resources.files("beacon_rl.configs") / group).iterdir():
        if file.name == "gym.yaml":
            continue
        config = load_config([f"{group}={file.name.removesuffix('.yaml')}", "train.groups=2"])
        assert config.train.lr > 0
        if group != "env":
            with Trainer(config) as trainer:
                assert trainer.step()["env_steps"] > 0


@pytest.mark.parametrize(
    ("overrides", "lr", "bonus"),
    [
        ("", 0.1, 0.5),
        ("algo=grpo", 0.2, 0),
        ("algo=grpo env.horizon=short", 0.3, 0),
        ("algo=grpo warm_start.competence=0.7", 0.4, 0),
        ("segmentation=dropout train.lr=0.9", 0.9, 0.5),
        ("algo=grpo env.horizon=short train.cut_stalls=true", 0.3, 0),
    ],
)
def test_each_arm_gets_its_own_tuned_settings(overrides, lr, bonus):
    values = OmegaConf.to_container(compose_config("train", ["env=gym", *overrides.split()]))
    values["env"]["id"] = "Some-v0"
    values["train"]["tuned_lr"] = {"default": 0.1, "grpo": 0.2, "grpo_short": 0.3}
    values["train"]["tuned_lr_by_competence"] = {0.1: {}, 0.8: {"grpo": 0.4}}
    values["train"]["tuned_entropy_bonus"] = {"default": 0, "beacon": 0.5}
    settings = typed_config(values, Config).train
    assert (settings.lr, settings.entropy_bonus) == (lr, bonus)


@pytest.mark.parametrize(
    ("arm", "warns"),
    [
        ("algo=beacon", True),
        ("algo=grpo reward=milestones", True),
        ("algo=grpo", False),
        ("segmentation=outcome", False),
        ("env.kwargs.trap=one_more_turn", False),
    ],
)
def test_paying_for_a_milestone_that_goes_with_less_success_draws_a_warning(tmp_path, arm, warns):
    given = f"env=traps train.iterations=8 train.lr=1e-6 eval.episodes=2 run_dir={tmp_path} {arm}"
    said = str(train(load_config(given.split())).read_summary()["warnings"])
    assert ("milestone 1 keeps going with less success" in said) == warns


def test_every_warning_reaches_the_summary_though_the_run_is_resumed(tmp_path, monkeypatch):
    step = Trainer.step

    def grumbling(trainer):
        if trainer.iteration == 1:
            warnings.warn("the reward is odd", stacklevel=1)
        return step(trainer) | {"train/milestones": float(trainer.iteration > 5)}

    monkeypatch.setattr(Trainer, "step", grumbling)
    with pytest.warns(UserWarning, match="odd"):
        run(tmp_path, "train.iterations=5")
    early, odd = run(tmp_path, "train.iterations=6", "resume=true").read_summary()["warnings"]
    assert early.startswith("at iteration 5: ") and "has reported no milestone" in early
    assert odd == "the reward is odd"


def test_a_setting_of_the_chosen_text_policy_cannot_change_on_resuming(tmp_path):
    def run(*overrides):
        desk = Path(__file__).parents[2] / "examples/help_desk.py"
        given = [f"env={desk}", "train.iterations=0", "eval.episodes=1"]
        return train(load_config([*given, f"run_dir={tmp_path}", "resume=true", *overrides]))

    run("+policy.exploration=0.1")
    run("+policy.exploration=0.1")
    with pytest.raises(InputError, match=r"policy.exploration was 0.1, and is now 0.2"):
        run("+policy.exploration=0.2")
