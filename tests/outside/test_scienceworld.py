import pytest

from beacon_rl.errors import InputError

EASY = {"tasks": "find-living-thing", "simplifications": "easy"}


def play(env, command):
    return env.step(env.unwrapped.action_texts().index(command))


def test_the_expert_wins_while_another_game_loads_in_the_same_jvm(make, solve):
    env, neighbour = make("ScienceWorld", **EASY), make("ScienceWorld", **EASY)
    _, info = env.reset(seed=1)
    assert info["score"] > 0 and not info["milestone"]  # a start above 0 is not earned
    assert not play(env, "inventory")[4]["milestone"]
    neighbour.reset(seed=2)
    assert neighbour.unwrapped._java is env.unwrapped._java
    steps = solve(env)
    assert [reward for reward, *_ in steps] == [0] * (len(steps) - 1) + [10]
    assert steps[-1][1:3] == (True, False)
    scores = {each["score"] for *_, each in steps} - {info["score"]}
    assert sum(each["milestone"] for *_, each in steps) == len(scores) >= 3


def test_a_group_shares_its_start_and_a_wrong_focus_ends_the_episode(make):
    group = [make("ScienceWorld", **EASY, verbs=["focus", "go"], fold="test") for _ in range(2)]
    for env in group:
        env.reset(seed=2**30)
    first, second = (env.unwrapped for env in group)
    assert first.task_text() == second.task_text()
    assert first.action_texts() == second.action_texts()
    assert first._game[1] >= 225  # the last quarter of 300 variations
    assert {command.split()[0] for command in first.action_texts()} == {"focus", "go"}
    _, reward, terminated, truncated, info = play(group[0], "focus on air")
    assert (reward, terminated, truncated) == (0, True, False)
    assert (info["score"], info["milestone"], info["is_success"]) == (-1, False, False)
    assert not play(group[1], second.action_texts()[-1])[2]


def test_a_seed_fixes_the_order_of_things_with_equal_names(make):
    env = make(
        "ScienceWorld", tasks="lifespan-longest-lived", verbs="teleport", simplifications="easy"
    )
    views = set()
    for _ in range(4):
        env.reset(seed=0)
        play(env, "teleport to art studio")
        views.add(env.unwrapped.observation_text())
    (view,) = views
    assert view.count("a wood cup") >= 3


def test_rooms_that_look_alike_keep_their_own_commands(make):
    env = make("ScienceWorld", tasks="find-plant", simplifications="easy")
    views = set()
    for seed, table in ((4, "steel table"), (6, "table")):
        env.reset(seed=seed)
        play(env, "teleport to living room")
        views.add(env.unwrapped.observation_text())
        assert f"focus on {table}" in env.unwrapped.action_texts()
    assert len(views) == 1


def test_things_with_no_unique_name_keep_one_from_step_to_step(make):
    env = make("ScienceWorld", **EASY)
    env.reset(seed=1)
    play(env, "teleport to art studio")
    commands = env.unwrapped.action_texts()
    play(env, "look around")
    assert env.unwrapped.action_texts() == commands and any("paint" in c for c in commands)


def test_a_game_is_the_same_whatever_else_the_jvm_plays(make):
    env, neighbour = make("ScienceWorld", **EASY), make("ScienceWorld", **EASY)
    games = []
    for others in ([], [2], [3, 4]):
        env.reset(seed=1)
        seen = []
        for command in ("teleport to greenhouse", "open bee hive", *["wait1"] * 6):  # bees roam
            for seed in others:
                neighbour.reset(seed=seed)
            play(env, command)
            seen.append((env.unwrapped.observation_text(), env.unwrapped.action_texts()))
        games.append(seen)
    assert games[0] == games[1] == games[2]


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"tasks": "find-a-thing"}, "find-living-thing"),
        ({"tasks": []}, "at least one"),
        ({"simplifications": ["simple"]}, "openDoors"),
        ({"tasks": "power-component", "simplifications": "noElectricalAction"}, "cannot be solved"),
    ],
)
def test_bad_arguments_are_named(make, kwargs, message):
    with pytest.raises(InputError, match=message):
        make("ScienceWorld", **kwargs)
