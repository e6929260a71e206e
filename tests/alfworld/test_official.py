"""The two engines side by side. These skip without the `alfworld` extra."""

import sys

import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("official")


def assert_same_play(make, game, steps):
    fast, official = make(max_steps=100).unwrapped, make(max_steps=100, engine="official")
    rng = np.random.default_rng(0)
    ours, theirs = fast.reset(options={"game": game}), official.reset(options={"game": game})
    for step in range(100):
        np.testing.assert_equal(ours, theirs)
        if ours[-1]["is_success"]:
            return
        action = (
            rng.integers(len(ours[-1]["commands"]) + 1) if step < steps else fast.expert_action()
        )
        ours, theirs = fast.step(action), official.step(action)
    pytest.fail("the expert did not win")


@pytest.mark.parametrize("kind", ["pick", "clean", "heat", "cool", "pick two", "look"])
def test_the_engines_agree_on_our_own_games(tiny, make, kind):
    assert_same_play(make, tiny.games[kind], steps=20)


def test_the_engines_agree_on_a_real_game(real_games, make):
    assert_same_play(make, make(split="valid_unseen").unwrapped.games[0], steps=5)


def test_the_command_line_is_left_alone(tiny, make, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["mine"])
    make(engine="official").reset()
    assert sys.argv == ["mine"]
