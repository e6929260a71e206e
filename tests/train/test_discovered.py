import json

import numpy as np
import pytest
import torch

from beacon_rl.errors import InputError
from beacon_rl.progress.discovery import DiscoveredMilestones
from beacon_rl.train.config import load_config
from beacon_rl.train.run import train
from beacon_rl.train.trainer import Trainer

SMALL = ["env.horizon=short", "warm_start.competence=0.5", "train.groups=8", "eval.every=0"]
FOUND = [*SMALL, "segmentation=discovered", "eval.episodes=8"]


def trained(overrides, scramble):
    """The weights after three batches, in which all that the environment says may be noise."""
    with Trainer(load_config(overrides)) as trainer:
        trainer.warm_start()
        rng, step, ask = np.random.default_rng(0), trainer.envs.step, trainer.envs.ask

        def noisy_step(rows, actions):
            view, result = step(rows, actions)
            noise = rng.random((2, len(rows)))
            return view, result._replace(milestone=noise[0] < 0.3, score=noise[1])

        def noisy_ask(name, rows):
            answer = ask(name, rows)
            hidden = name in ("correct_actions", "expert_action") or (
                name == "state_key" and trainer.config.algo.name == "beacon"
            )
            return rng.permutation(answer) if hidden else answer

        if scramble:
            trainer.envs.step, trainer.envs.ask = noisy_step, noisy_ask
        metrics = [trainer.step() for _ in range(3)][-1]
        return torch.cat([p.flatten() for p in trainer.policy.parameters()]), metrics


@pytest.mark.parametrize("more", [[], ["algo=beacon_plus", "train.cut_stalls=true"]])
def test_scrambling_the_environments_flags_changes_nothing_that_is_learned(more):
    (plain, report), (fooled, fooled_report) = (trained(FOUND + more, s) for s in (False, True))
    assert report["segmentation/rules"] > 0 and torch.equal(plain, fooled)
    assert report["segmentation/recall"] > fooled_report["segmentation/recall"]


def test_the_same_scrambling_does_change_a_run_with_written_milestones():
    assert not torch.equal(trained(SMALL, False)[0], trained(SMALL, True)[0])


def test_a_resumed_run_finds_and_learns_exactly_the_same(tmp_path):
    whole, halves = tmp_path / "whole", tmp_path / "halves"
    train(load_config([*FOUND, "train.iterations=4", f"run_dir={whole}"]))
    train(load_config([*FOUND, "train.iterations=2", f"run_dir={halves}"]))
    train(load_config([*FOUND, "train.iterations=4", f"run_dir={halves}", "resume=true"]))
    for name in ("milestones.json", "milestones.txt", "metrics.jsonl"):
        assert (whole / name).read_text() == (halves / name).read_text()
    found, words = DiscoveredMilestones.load(whole / "milestones.json"), whole / "milestones.txt"
    assert found.rules and str(found) in words.read_text() and "precision" in words.read_text()
    last = json.loads((whole / "metrics.jsonl").read_text().splitlines()[-1])
    assert last["segmentation/precision"] > 0.5


def test_with_no_success_it_finds_nothing_and_gives_no_credit():
    with Trainer(load_config([*FOUND, "env.horizon=long"])) as trainer:
        before = [p.clone() for p in trainer.policy.parameters()]
        metrics = trainer.step()
        assert metrics["train/success"] == metrics["segmentation/rules"] == 0
        assert all(map(torch.equal, before, trainer.policy.parameters()))


def test_it_is_refused_where_success_cannot_be_known():
    config = load_config(["env=Pendulum-v1", "segmentation=discovered", "train.groups=1"])
    with Trainer(config) as trainer, pytest.raises(InputError, match=r"env\.success"):
        trainer.step()
