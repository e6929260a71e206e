"""Continuous actions, images and missions."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from beacon_rl.train.config import EnvConfig, load_config
from beacon_rl.train.environments import open_environments
from beacon_rl.train.evaluation import evaluate
from beacon_rl.train.networks import Decoder, as_tensor
from beacon_rl.train.observations import Observations
from beacon_rl.train.trainer import Trainer


class OneStep(gym.Env):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        won = bool(self.is_right(action))
        return self.observe(), float(won), True, False, {"is_success": won}


class Aim(OneStep):
    """The action must fall in the named end of a range that is far from 0."""

    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Box(100, 110, (1, 1))

    def observe(self):
        return self.side

    def is_right(self, action):
        return action.item() > 107 if self.side else action.item() < 103


class Spot(OneStep):
    """The action must name the half of a noisy picture that is bright."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, shape=(14, 14, 3)):
        self.observation_space = gym.spaces.Box(0, 255, tuple(shape), np.uint8)

    def observe(self):
        image = self.np_random.integers(100, size=self.observation_space.shape, dtype=np.uint8)
        np.split(image, 2, axis=1)[self.side][:] += 150
        return image

    def is_right(self, action):
        return action == self.side


gym.register("Aim-v0", Aim)
gym.register("Spot-v0", Spot)


@pytest.mark.parametrize(
    "overrides",
    [
        "env=Aim-v0",
        "env=Aim-v0 algo=ppo",
        "env=Spot-v0 policy=cnn",
        "env=Spot-v0 policy=cnn +env.kwargs.shape=[3,14,14]",
    ],
)
def test_it_learns(overrides):
    with Trainer(load_config(f"{overrides} eval.every=0 train.groups=4".split())) as run:
        first = run.step()["train/success"]
        for _ in range(14):
            run.step()
        assert first < 0.7 and evaluate(run.policy, run.eval_envs, 64)["success"] > 0.9


@pytest.mark.parametrize(
    ("space", "raw", "expected"),
    [
        (gym.spaces.Box(0, 255, (1, 2), np.uint8), False, [1, 1]),
        (gym.spaces.Box(0, 255, (1, 2), np.float32), False, [1, 1]),
        (gym.spaces.Box(0, 255, (1, 2), np.uint8), True, [255, 255]),
        (gym.spaces.Box(np.float32([0, -0.1]), np.float32([50, 0.1])), False, [50, 1]),
    ],
)
def test_pixels_and_narrow_ranges_are_scaled(space, raw, expected):
    observations = Observations(Aim(), space, raw)
    seen = torch.from_numpy(observations.stack([space.high]))
    assert Decoder(observations.space).flat(seen)[0].tolist() == pytest.approx(expected)


def test_stock_babyai_shows_the_policy_its_mission():
    pytest.importorskip("minigrid")
    envs = open_environments(EnvConfig("BabyAI-GoToLocalS6N2-v0"))
    seen = envs.reset(np.arange(12)).observation
    missions = envs.ask("mission", np.arange(12)).tolist()
    direction, image, words = Decoder(envs.observation_space).parts(torch.from_numpy(seen))
    assert direction.shape[1] == 4 and image.sum(1).tolist() == [3 * 49] * 12
    bags = [tuple(row) for row in words.tolist()]
    assert len(set(bags)) == len(set(missions)) == len(set(zip(bags, missions, strict=True))) > 4


def test_the_cnn_learns_to_follow_a_mission():
    mission = pytest.importorskip("minigrid.core.mission")

    class Obey(Spot):
        def __init__(self):
            words = mission.MissionSpace(lambda: "go to the red ball")
            image = gym.spaces.Box(0, 255, (7, 7, 3), np.uint8)
            self.observation_space = gym.spaces.Dict(image=image, mission=words)

        def observe(self):
            text = ("go to the red ball", "go to the red key")[self.side]
            return {"image": np.zeros((7, 7, 3), np.uint8), "mission": text}

    gym.register("Obey-v0", Obey, disable_env_checker=True)
    test_it_learns("env=Obey-v0 policy=cnn")


@pytest.mark.parametrize("name", ["MountainCarHeights", "BabyAIPixels", "BabyAIGoTo"])
def test_the_example_tasks_report_milestones(monkeypatch, name):
    pytest.importorskip("minigrid")
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    policy = "cnn" if name.startswith("Baby") else "mlp"
    overrides = f"env=gym_tasks:{name}-v0 policy={policy} train.groups=4 train.group_size=2"
    with Trainer(load_config(overrides.split())) as run:
        metrics = run.step()
    assert metrics["train/milestones"] > 0 and metrics["train/success"] is not None


@pytest.mark.parametrize(
    "env", ["env=Aim-v0", "env=review_revise env.horizon=short algo=beacon_plus"]
)
def test_workers_give_the_same_run(env):
    def metrics(workers):
        overrides = f"{env} env.workers={workers} train.groups=2 train.group_size=4"
        with Trainer(load_config([*overrides.split(), "warm_start.episodes=4"])) as run:
            run.warm_start()
            return [run.step(), run.step(), evaluate(run.policy, run.eval_envs, 2)]

    assert metrics(1) == metrics(3)


class SaysOnlyWins(Aim):
    """An even seed wins at once. An odd one lasts longer, and never speaks of success."""

    def step(self, action):
        self.side += 2
        won = self.np_random_seed % 2 == 0
        return 0, 0.0, won or self.side > 3, False, {"success": True} if won else {}


gym.register("SaysOnlyWins-v0", SaysOnlyWins, disable_env_checker=True)


def test_success_is_known_though_the_last_worker_to_finish_saw_none():
    with Trainer(load_config(["env=SaysOnlyWins-v0", "env.workers=2"])) as run:
        assert evaluate(run.policy, run.eval_envs, 4)["success"] == 0.5


def test_apples_gpu_is_given_no_doubles(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device: tensor)
    assert as_tensor(np.zeros(1), torch.device("mps")).dtype == torch.float32
