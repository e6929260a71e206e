"""One record of an episode, from the trainer to the log and back."""

import json

import numpy as np
import pytest

from beacon_rl.cli import main
from beacon_rl.credit import ESTIMATORS, episode_advantages
from beacon_rl.progress import ToolSpec, track
from beacon_rl.runtime import Controller
from beacon_rl.runtime.traces import read_episodes, write_episodes
from beacon_rl.train import trainer as trainer_module
from beacon_rl.train.actors import NoisyExpert
from beacon_rl.train.config import EnvConfig, load_config
from beacon_rl.train.credit import credit_for, update_scale
from beacon_rl.train.environments import open_environments
from beacon_rl.train.rollout import play
from beacon_rl.train.run import train
from beacon_rl.train.trainer import Trainer


@pytest.mark.parametrize(
    ("name", "count", "irreversible"),
    [("ToolChain", 180, "refund ship notify"), ("ReviewRevise", 160, "submit escalate")],
)
def test_the_controller_finds_the_experts_milestones(name, count, irreversible):
    envs = open_environments(EnvConfig(f"beacon/{name}-v0"))
    batch = play(envs, NoisyExpert(envs, 0, np.random.default_rng(0)), np.arange(20), record=True)
    tools = dict.fromkeys(irreversible.split(), ToolSpec(irreversible=True))
    from_steps, from_text = [], []
    for episode in batch.records():
        told, untold = Controller(), Controller(tools=tools)
        from_steps += [bool(told.observe_step(step).milestones) for step in episode.steps]
        from_text += [bool(untold.observe(event).milestones) for event in episode.events]
    assert from_steps == from_text == batch.steps["milestone"].tolist()
    assert sum(from_steps) == count


@pytest.mark.parametrize("env", ["tool_chain", "repo_repair", "review_revise"])
def test_a_batch_read_back_from_a_log_gets_the_trainers_advantages(tmp_path, monkeypatch, env):
    given = []
    monkeypatch.setattr(trainer_module, "update_policy", lambda *a: given.append(a[1:3]) or {})
    overrides = f"env={env} env.horizon=short train.groups=3"
    config = load_config([*overrides.split(), "warm_start.competence=0.7"])
    with Trainer(config) as run:
        run.warm_start()
        collect = run.collect
        run.collect = lambda rng, **options: collect(rng, **options | {"record": True})
        for name in ESTIMATORS:
            run.credit = credit_for(load_config([*overrides.split(), f"algo={name}"]))
            run.step()
            batch, scaled = given.pop()
            trained = scaled / update_scale(run.credit)
            write_episodes(log := tmp_path / f"{name}.jsonl", batch.records())
            credit = episode_advantages(name, read_episodes(log), divide_by_std=name == "g2po")
            assert trained.any() and batch.steps["milestone"].any()
            assert [s.advantage for e in credit for s in e] == pytest.approx(trained, abs=1e-9)


def test_eval_writes_a_log_that_scan_and_credit_read(tmp_path, capsys):
    overrides = "env.horizon=short train.iterations=0 warm_start.competence=0.6 eval.episodes=6"
    run, log = train(load_config([*overrides.split(), f"run_dir={tmp_path}/run"])), tmp_path / "log"
    assert main(["eval", str(run.path), "--log", str(log), "--attempts", "2", "--json"]) == 0
    outcomes, episodes = json.loads(capsys.readouterr().out), list(read_episodes(log))
    assert len(episodes) == 12 and len({episode.task for episode in episodes}) == 6
    assert np.mean([episode.success for episode in episodes]) == pytest.approx(outcomes["success"])
    reached = sum(bool(step.milestones) for episode in episodes for step in track(episode))
    assert reached / 12 == outcomes["milestones"] > 0
    assert main(["scan", str(log)]) == 0 and main(["credit", str(log)]) == 0
    assert main(["eval", str(run.path), "--log", str(log)]) == 1
    assert "already exists" in capsys.readouterr().err
