"""The environment on the tests' own games, which need no download."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from beacon_rl.errors import InputError

KINDS = ["pick", "clean", "heat", "cool", "pick two", "look"]
FETCH = ["go to table 1", "take plum 1 from table 1"]


def play(env, game, commands):
    """The info of each step, with its reward. Every command must be admissible."""
    _, info = env.reset(options={"game": game})
    infos = []
    for command in commands:
        _, reward, terminated, _, info = env.step(info["commands"].index(command))
        assert terminated == info["is_success"]
        infos.append(info | {"reward": reward})
    return infos


def milestones(infos):
    return [step for step, info in enumerate(infos) if info["milestone"]]


def test_it_is_a_gymnasium_environment(tiny, make):
    check_env(make().unwrapped, skip_render_check=True)


def test_text_and_commands_come_from_the_games_own_grammar(tiny, make):
    env = make()
    _, info = env.reset(options={"game": tiny.games["pick"]})
    assert info["text"] == (
        "A small flat. It has a drawer 1, a fridge 1, a microwave 1, a shelf 1, a sinkbasin 1, "
        "and a table 1.\n\nYour task is to: put a plum in shelf."
    )
    steps = [*FETCH, "inventory", "go to shelf 1", "look", "examine drawer 1", "open drawer 1"]
    infos = play(env, tiny.games["pick"], steps)
    assert [info["text"] for info in infos] == [
        "You walk over. On the table 1, you see knife 1, and plum 1.",
        "Taken: plum 1.",
        "In hand: plum 1.",
        "You walk over. On the shelf 1, you see lamp 1.",
        "You stand by drawer 1, and shelf 1.",
        "The drawer 1 is shut.",
        "The drawer 1 is open. In it, you see plum 2.",
    ]
    assert infos[-1]["commands"] == [
        *("close drawer 1", "examine drawer 1", "examine shelf 1", "go to fridge 1"),
        *("go to microwave 1", "go to sinkbasin 1", "go to table 1", "inventory", "look"),
        *("move plum 1 to drawer 1", "move plum 1 to shelf 1", "use lamp 1"),
    ]
    assert infos[-1]["action_mask"].nonzero()[0].tolist() == list(range(12))


@pytest.mark.parametrize(
    ("kind", "state", "goal"),
    [
        ("pick", [1, 3], [3]),
        *((kind, [1, 3, 5], [3, 5]) for kind in ("clean", "heat", "cool")),
        ("pick two", [1, 3, 5, 6], [3, 6]),
        ("look", [1, 3], [3]),
    ],
)
def test_a_walkthrough_wins_and_earns_each_kind_of_milestone(tiny, make, kind, state, goal):
    every_step = list(range(state[-1] + 1))
    for definition, expected in {"state": state, "goal": goal, "walkthrough": every_step}.items():
        env = make(milestones=definition)
        env.reset(options={"game": tiny.games[kind]})
        infos = play(env, tiny.games[kind], env.unwrapped.game.walkthrough)
        assert milestones(infos) == expected
        assert [info["reward"] for info in infos] == [0] * state[-1] + [10]
        assert env.unwrapped.task_labels()["type"] == kind


def test_walkthrough_matching_misses_another_way_to_win(tiny, make):
    steps = ["go to drawer 1", "open drawer 1", "take plum 2 from drawer 1", "go to fridge 1"]
    steps += ["cool plum 2 with fridge 1", "go to shelf 1", "move plum 2 to shelf 1"]
    assert milestones(play(make(), tiny.games["cool"], steps)) == [2, 4, 6]
    assert milestones(play(make(milestones="walkthrough"), tiny.games["cool"], steps)) == [6]


def test_a_milestone_cannot_be_earned_twice_or_with_the_wrong_thing(tiny, make):
    steps = ["go to table 1", "take knife 1 from table 1", "move knife 1 to table 1"]
    steps += ["take plum 1 from table 1", "move plum 1 to table 1"] * 2
    assert milestones(play(make(), tiny.games["pick"], steps)) == [3]


def test_cooling_undoes_heating(tiny, make):
    steps = [*FETCH, "go to microwave 1", "heat plum 1 with microwave 1", "go to fridge 1"]
    steps += ["cool plum 1 with fridge 1", "go to shelf 1", "move plum 1 to shelf 1"]
    assert not play(make(), tiny.games["heat"], steps)[-1]["is_success"]
    assert play(make(), tiny.games["cool"], steps)[-1]["is_success"]


def test_a_lamp_that_was_lit_first_wins_on_the_return_to_it(tiny, make):
    infos = play(
        make(), tiny.games["look"], ["go to shelf 1", "use lamp 1", *FETCH, "go to shelf 1"]
    )
    assert [info["is_success"] for info in infos] == [False] * 4 + [True]


def test_slicing_needs_a_knife_in_hand(tiny, make):
    steps = ["go to table 1", "take knife 1 from table 1", "slice plum 1 with knife 1"]
    arrived, _, sliced = play(make(), tiny.games["pick"], steps)
    assert steps[-1] not in arrived["commands"]
    assert sliced["text"] == "Cut: plum 1."


def test_the_games_own_domain_says_what_cleans(tiny, make):
    game = tiny.write("clean", "odd", edit=("pddl_domain", "SinkBasinType", "TableType"))
    infos = play(make(), game, [*FETCH, "go to sinkbasin 1"])
    assert "clean plum 1 with table 1" in infos[1]["commands"]
    assert "clean plum 1 with sinkbasin 1" not in infos[2]["commands"]


def test_what_is_not_admissible_costs_a_step_and_changes_nothing(tiny, make):
    env = make(max_steps=3)
    _, start = env.reset(options={"game": tiny.games["pick"]})
    for step, action in enumerate(["take plum 1 from table 1", 100, "dance"], 1):
        _, reward, _, truncated, info = env.step(action)
        assert (info["text"], info["commands"]) == ("Nothing happens.", start["commands"])
        assert env.unwrapped.tool_event().is_error
        assert (reward, truncated) == (0, step == 3)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


def test_a_win_on_the_last_step_is_not_truncated(tiny, make):
    env = make(max_steps=4)
    play(env, tiny.games["pick"], [*FETCH, "go to shelf 1"])
    assert env.step("move plum 1 to shelf 1")[1:4] == (10, True, False)


def test_a_reader_is_reminded_of_what_it_saw(tiny, make):
    env = make().unwrapped
    play(env, tiny.games["heat"], [*FETCH, "go to microwave 1", "heat plum 1 with microwave 1"])
    assert env.task_text() == "Your task is to: heat some plum and put it in shelf."
    assert env.observation_text().splitlines() == [
        "You have used 'heat' on plum 1.",
        "Seen at table 1: knife 1.",
        "You are carrying: plum 1.",
        "Warmed: plum 1.",
    ]
    assert env.step(env.action_for("inventory"))[-1]["text"] == "In hand: plum 1."


def test_state_keys_ignore_idle_steps_and_tell_treatments_apart(tiny, make):
    env = make().unwrapped

    def key_after(*steps):
        play(env, tiny.games["heat"], [*FETCH, *steps])
        return env.state_key()

    there = "go to microwave 1"
    assert key_after(there) == key_after("go to fridge 1", there, "inventory")
    assert key_after(there, "inventory") != key_after("inventory")
    assert key_after(there, "look") != key_after(there, "heat plum 1 with microwave 1", "look")


@pytest.mark.parametrize("kind", KINDS)
def test_the_expert_wins_from_wherever_a_random_player_has_got_to(tiny, make, kind):
    env, rng = make(max_steps=100).unwrapped, np.random.default_rng(0)
    for _ in range(20):
        _, info = env.reset(options={"game": tiny.games[kind]})
        for _ in range(40):
            if not info["is_success"]:
                info = env.step(rng.integers(len(info["commands"])))[-1]
        for _ in range(14):
            if not info["is_success"]:
                info = env.step(env.expert_action())[-1]
        assert info["is_success"]


def test_nothing_hidden_reaches_the_policy(tiny, make):
    """Two games differ in a closed drawer, the goal formula and the walkthrough."""
    goal = """(exists (?r - receptacle ?o - object) (and (receptacleType ?r FridgeType)
        (objectType ?o KnifeType) (inReceptacle ?o ?r)))"""
    other = tiny.write(
        "pick two", "other", moved={"Plum_bar_a": "Fridge"}, goal=goal, walkthrough=["look"]
    )
    one, two, rng = (
        make().unwrapped,
        make(milestones="walkthrough").unwrapped,
        np.random.default_rng(0),
    )
    for _ in range(30):
        seen = (
            one.reset(options={"game": tiny.games["pick two"]}),
            two.reset(options={"game": other}),
        )
        for _ in range(30):
            np.testing.assert_array_equal(seen[0][0], seen[1][0])
            assert one.state_key() == two.state_key()
            assert one.observation_text() == two.observation_text()
            # With a knife, ALFWorld offers to slice what is in a closed drawer.
            blind = [c for c in seen[0][-1]["commands"] if not c.startswith(("open", "take knife"))]
            command = str(rng.choice(blind))
            seen = one.step(command), two.step(command)
    seen = []
    for env, game in ((one, tiny.games["pick two"]), (two, other)):
        play(env, game, ["go to drawer 1", "open drawer 1"])
        seen.append(env.step("go to table 1")[0])
    assert (seen[0] != seen[1]).any()  # what has been seen is remembered


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"split": "test"}, "train, valid_seen, valid_unseen"),
        ({"engine": "slow"}, "fast, official"),
        ({"milestones": "all"}, "state, goal, walkthrough"),
        ({"max_steps": 0}, "at least 1"),
        ({"max_commands": 4}, "raise env.kwargs.max_commands"),
    ],
)
def test_bad_arguments_say_what_to_use(tiny, make, arguments, message):
    with pytest.raises(InputError, match=message):
        make(**arguments).reset()
