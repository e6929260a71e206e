import shutil
from contextlib import closing
from functools import partial

import gymnasium as gym
import pytest
from lm_support import Doors

from beacon_rl.errors import InputError
from beacon_rl.train.environments import make_env
from beacon_rl.train.lm.config import load_config
from beacon_rl.train.lm.dialogue import Dialogue, parse_reply
from beacon_rl.train.lm.episodes import Arena, Reply

ACTIONS = {"go north": 0, "take Key": 3, "take key": 4, "read $1": 7}


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("go north", 0),
        ("  `Go   North`.\nBecause it is dark here.", 0),
        ("Action: go north", 0),
        ("I might <action>take key</action>, no: <action>\nread $1\n</action> then", 7),
        ("<action>go north", 0),
        ("<think><action>take key</action></think>\ngo north", 0),
        ("take Key", 3),
        ("TAKE KEY", None),
        ("<think>perhaps <action>go north</action> or", None),
        ("do not go north", None),
        ("<action></action>", None),
        ("", None),
        ("\x00\ufffd{0}", None),
    ],
)
def test_parsing(reply, action):
    assert parse_reply(reply, ACTIONS) == action


def test_a_long_list_shows_every_verb_and_text_stays_text():
    actions = {
        text: i for i, text in enumerate([*(f"move {i}" for i in range(50)), "wait", "go x"])
    }
    prompt = Dialogue("{task}|{observation}|{actions}", listed_actions=4).prompt(
        "{a}", "{", actions
    )
    assert prompt == "{a}|{|go x\nmove 0\nmove 1\nwait\n(and 48 more of these forms)"


@pytest.mark.parametrize(
    "settings",
    [
        {"template": "{state}"},
        {"template": "{"},
        {"invalid_penalty": -1},
        {"invalid_penalty": float("nan")},
        {"max_turns": 0},
    ],
)
def test_bad_dialogues_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Dialogue(**settings)


def play(make, say, tasks=(0,), dialogue=None, **kwargs):
    with closing(Arena(make, dialogue or Dialogue(), **kwargs)) as arena:
        return arena.play(tasks, lambda games: [Reply(g.prompt, say(g)) for g in games] or None)


def expert(game):
    return f"<action>{game.call('action_texts')[game.call('expert_action')]}</action>"


def test_an_invalid_reply_costs_a_turn_and_the_penalty_and_nothing_else():
    (episode,) = play(
        Doors,
        lambda game: expert(game) if len(game.episode.turns) % 2 else "hmm",
        dialogue=Dialogue(invalid_penalty=0.5),
    )
    assert [turn.reward for turn in episode.turns] == [-0.5, 0, -0.5, 0, -0.5, 10]
    assert [turn.state[:6] for turn in episode.turns] == [f"room {i // 2}" for i in range(6)]
    assert episode.success


@pytest.mark.parametrize(("max_turns", "turns"), [(None, Doors.max_steps), (2, 2)])
def test_invalid_replies_end_at_the_limit(max_turns, turns):
    (episode,) = play(Doors, lambda game: "", dialogue=Dialogue(max_turns=max_turns))
    assert (len(episode.turns), episode.terminated) == (turns, False)


def test_an_environment_with_no_limit_or_no_text_is_refused(monkeypatch):
    with pytest.raises(InputError, match=r"CartPoleEnv.*task_text"):
        play(lambda: gym.make("CartPole-v1"), expert)
    monkeypatch.delattr(Doors, "max_steps")
    with pytest.raises(InputError, match="set max_turns"):
        play(Doors, expert)


def test_max_parallel_bounds_the_environments():
    made = []
    episodes = play(lambda: made.append(1) or Doors(), expert, range(7), max_parallel=2)
    assert len(made) == 2
    assert [(each.task, each.success) for each in episodes] == [(i, True) for i in range(7)]


def test_a_masked_action_is_neither_listed_nor_accepted():
    make = partial(make_env, load_config().env)
    (episode,) = play(
        make, lambda game: next(a for a in game.call("action_texts") if a not in game.prompt)
    )
    assert not any(turn.valid for turn in episode.turns)


@pytest.mark.parametrize(
    "env", ["tool_chain", "repo_repair", "review_revise", "textworld_express", "scienceworld"]
)
def test_the_experts_words_win_in_each_of_our_environments(env):
    if "world" in env:
        pytest.importorskip(env)
        if shutil.which("java") is None:
            pytest.skip("needs Java")
    (episode,) = play(partial(make_env, load_config([f"env={env}"]).env), expert)
    assert episode.success
    assert all(turn.valid for turn in episode.turns)
    assert any(turn.milestone for turn in episode.turns)
    assert any(turn.fresh for turn in episode.turns)
