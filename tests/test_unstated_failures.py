"""An environment may state success only on a win. After one, its silence is known to be failure."""

import json
from dataclasses import replace

import gymnasium as gym
import pytest

from beacon_rl.cli import main
from beacon_rl.experiments.studies.plan import read_plan
from beacon_rl.experiments.studies.results import read_results
from beacon_rl.runtime.traces import read_episodes
from beacon_rl.train.evaluation import evaluate
from beacon_rl.train.loop import RunLoop
from beacon_rl.train.run import open_run
from beacon_rl.train.run_folder import RunFolder

SMALL = "train.groups=1 train.group_size=2 train.minibatches=1 train.lr_decay=false"
SMALL += " eval.episodes=2 eval.every=1 eval.curve_episodes=2 +env.eval_kwargs.unlucky=true"
TINY_LM = "lm.tiny.layers=1 lm.tiny.width=32 lm.dialogue.listed_only=true warm_start.competence=0"


class Raffle(gym.Env):
    """Episodes take their outcomes from `draws`, and are lost once it is empty."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    draws = iter(())

    def __init__(self, unlucky=False):
        self.unlucky = unlucky

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def observation_text(self):
        return "Draw a ticket."

    def action_texts(self):
        return ["left", "right"]

    def step(self, action):
        won = not self.unlucky and next(Raffle.draws, False)
        return 0, float(won), True, False, {"is_success": True} if won else {}


gym.register("Raffle-v0", Raffle, max_episode_steps=2)


@pytest.fixture(params=["train", "train-lm"])
def train(request, tmp_path, monkeypatch):
    if request.param == "train-lm":
        pytest.importorskip("trl", reason="the lm extra is not installed")

    iterate = RunLoop._iterate

    def run(draws, *more):
        left = iter(draws)

        def drawing(loop, track):  # only now, because building the tiny model plays episodes
            Raffle.draws = left
            return iterate(loop, track)

        monkeypatch.setattr(RunLoop, "_iterate", drawing)
        keys = f"env=Raffle-v0 {SMALL} {TINY_LM * (request.param == 'train-lm')}".split()
        assert main([request.param, *keys, f"run_dir={tmp_path / 'run'}", *more]) == 0
        return RunFolder(tmp_path / "run")

    return run


def test_later_batches_and_evaluations_fail_even_after_a_resume(train):
    train([False, False, True], "train.iterations=3")
    run = train([], "train.iterations=4", "resume=true")
    assert [line["train/success"] for line in run.read_metrics()] == [None, 0.5, 0, 0]
    assert [line["eval/success"] for line in run.read_metrics()] == [None, 0, 0, 0]
    assert run.read_summary()["success"] == 0


def test_discovery_is_shown_the_failures(train, monkeypatch):
    seen = []
    monkeypatch.setattr(
        "beacon_rl.progress.discovery.learner.Discovery._compare",
        lambda self, *sides: seen.append([len(side) for side in sides]),
    )
    train([True], "train.iterations=2", "segmentation=discovered")
    assert seen == [[1, 1]]


def test_a_log_calls_them_failures_as_the_figure_does(train, tmp_path):
    run, log = train([], "train.iterations=1"), tmp_path / "played.jsonl"
    Raffle.draws = iter([True])
    assert main(["eval", str(run.path), "--env-kwarg", "unlucky=false", "--log", str(log)]) == 0
    assert [episode.success for episode in read_episodes(log)] == [True, False]


@pytest.mark.parametrize("train", ["train"], indirect=True)
def test_another_success_rule_inherits_nothing(train):
    with open_run(train([True], "train.iterations=1").path) as run:
        assert evaluate(run.policy, run.eval_envs, 2)["success"] == 0
        with run.evaluation_envs(replace(run.config.env, success="none")) as envs:
            assert evaluate(run.policy, envs, 2)["success"] is None


def test_a_study_counts_the_batches_before_the_first_win(tmp_path):
    study = {"envs": ["Raffle-v0"], "seeds": 1, "arms": {"grpo": "algo=grpo"}}
    study |= {"common": f"{SMALL} train.iterations=2", "curves": "train"}
    (file := tmp_path / "raffle.yaml").write_text(json.dumps(study))
    Raffle.draws = iter([False, False, True, True])
    assert main(["study", str(file), f"out={tmp_path / 'out'}", "hydra.launcher.n_jobs=1"]) == 0
    (result,) = read_results(read_plan(tmp_path / "out"))
    assert result.averages("train/success").tolist() == [0.5]
