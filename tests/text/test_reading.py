import gc
import weakref
import zlib

import gymnasium as gym
import numpy as np
import pytest
import torch

from beacon_rl.errors import InputError
from beacon_rl.train.config import TEXT_POLICY, Config, load_config, typed_config
from beacon_rl.train.observations import FeatureLists
from beacon_rl.train.text.choice import choose_policy
from beacon_rl.train.text.garbage import collected_seldom
from beacon_rl.train.text.passages import read
from beacon_rl.train.text.policy import TextPolicy
from beacon_rl.train.text.reader import EpisodeReader
from beacon_rl.train.text.wrapper import TextFeatures
from beacon_rl.train.trainer import Trainer

TEXT, COMMANDS = "A red door and a blue door.", ["open red door", "open blue door"]
STRINGS = gym.spaces.Text(99, charset=TEXT + "np")


class Room(gym.Env):
    """One room, whose text and commands are kept wherever the test says."""

    def __init__(self, space=STRINGS, seen=TEXT, info=(), typed=False, **methods):
        self.observation_space, self.seen, self.info = space, seen, dict(info)
        self.action_space = STRINGS if typed else gym.spaces.Discrete(3)
        vars(self).update(methods)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.seen, dict(self.info)

    def step(self, action):
        self.played = action
        return self.seen, float(action in (1, COMMANDS[1])), True, False, dict(self.info)


NOTHING, LISTED = {"space": gym.spaces.Discrete(1), "seen": 0}, {"action_texts": lambda: COMMANDS}
FORMS = {
    "strings": LISTED,
    "info": NOTHING | {"info": {"text": TEXT, "commands": COMMANDS}},
    "methods": NOTHING | LISTED | {"observation_text": lambda: TEXT},
    "typed": {"typed": True, "info": {"commands": COMMANDS}},
    "dict": LISTED | {"space": gym.spaces.Dict(room=STRINGS), "seen": {"room": TEXT}},
    "custom": LISTED | {"space": gym.Space()},
}


def chosen(monkeypatch, form, *overrides):
    spec = gym.envs.registration.EnvSpec("Room-v0", lambda: Room(**form), disable_env_checker=True)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    return choose_policy(load_config(["env=Room-v0", "train.groups=1", *overrides]))


def batch(*readers):
    return np.fromiter((reader.features() for reader in readers), object)


def random_policy(outputs):
    policy = TextPolicy(FeatureLists(), outputs)
    noise = np.random.default_rng(0).normal(0, 0.01, policy.table.shape)
    policy.table.data = torch.from_numpy(noise).float()
    return policy


@pytest.mark.parametrize("form", FORMS)
def test_text_is_found_wherever_it_is_kept(form, monkeypatch):
    env = TextFeatures(Room(**FORMS[form]))
    features, info = env.reset(seed=0)
    assert np.array_equal(features, EpisodeReader("", TEXT, tuple(COMMANDS)).features())
    assert info["action_mask"].nonzero()[0].tolist() == [0, 1]
    assert env.step(1)[1] == 1 and env.tool_event().arguments == {"object": "blue door"}
    config = chosen(monkeypatch, FORMS[form], "algo=ppo")
    assert config.policy["_target_"] == TEXT_POLICY
    with Trainer(config) as trainer:
        assert 0 < trainer.step()["train/return"] < 1


def test_arrays_keep_the_mlp_though_there_is_text_too(monkeypatch):
    form = FORMS["methods"] | {"space": gym.spaces.Box(0, 1, (4,))}
    assert chosen(monkeypatch, form).policy["_target_"].endswith("Mlp")


def test_a_setting_of_the_mlp_is_not_dropped_in_silence(monkeypatch):
    with pytest.warns(UserWarning, match="policy.width has no effect on policy=text"):
        chosen(monkeypatch, LISTED, "policy.width=8")


def test_masks_are_obeyed_and_unlisted_actions_are_all_offered():
    masked = TextFeatures(Room(info={"action_mask": [0, 1, 1]}, **LISTED))
    assert masked.reset()[1]["action_mask"].tolist() == [False, True, False]
    assert TextFeatures(Room()).reset()[1]["action_mask"].all()


def test_an_environments_own_state_key_stands_unless_it_is_part_of_its_features():
    own = LISTED | {"state_key": lambda: 7}
    envs = TextFeatures(Room(**own)), TextFeatures(Room(drop_features=lambda: None, **own))
    assert [(env.reset(), env.get_wrapper_attr("state_key")())[1] == 7 for env in envs] == [1, 0]


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (NOTHING | LISTED, "found no text"),
        ({"typed": True}, "lists none"),
        ({"action_texts": lambda: COMMANDS * 2}, "offers 4 commands, and has room for 3"),
        (LISTED | {"info": {"action_mask": [1]}}, "action_mask of shape"),
    ],
)
def test_what_is_missing_is_named(form, message):
    with pytest.raises(InputError, match=message):
        TextFeatures(Room(**form)).reset()


def test_the_longest_phrase_is_found_where_it_fills_a_clause():
    task = read("Men's shirts, fit: men, size: x-large")
    assert task.shared_phrases(("click", "men")) == [(1, 2, [4])]
    assert task.shared_phrases(("click", "x", "large")) == [(1, 3, [6])]
    assert task.breaks_at(6) and not task.breaks_at(7)


def test_the_state_key_follows_what_was_done_to_the_tasks_things_and_not_the_path():
    def key(*played):
        reader = EpisodeReader("Warm the egg.", "A hall.", ("wait",))
        for command in (*played, "wait"):
            reader.step(command, "A stove.", ("wait", "warm egg", "warm cup"))
        return reader.state_key()

    assert key("wait") == key("wait", "wait", "warm cup") != key("wait", "warm egg")


def test_a_steps_outputs_do_not_depend_on_its_batch(monkeypatch):
    readers = [EpisodeReader("Open the red door.", TEXT, tuple(COMMANDS[:n])) for n in (2, 0, 1, 2)]
    readers[3].step(COMMANDS[1], "It is locked.", tuple(COMMANDS))
    for network in random_policy(3), random_policy(1):
        apart = torch.cat([network(batch(reader)) for reader in readers])
        assert not torch.allclose(apart[0], apart[3])
        for chunk in (1024, 3):
            monkeypatch.setattr("beacon_rl.train.text.policy.CHUNK", chunk)
            assert torch.allclose(network(batch(*readers)), apart, atol=1e-5)


def test_the_gradient_is_the_scores_slope():
    policy, seen = random_policy(2), batch(EpisodeReader("Open it.", TEXT, tuple(COMMANDS)))
    (before := policy(seen)[0, 0]).backward()
    gradient = policy.table.grad
    policy.table.data += 1e-5 * gradient.sign()
    rise = (policy(seen)[0, 0] - before).item()
    assert rise == pytest.approx(1e-5 * gradient.abs().sum().item(), rel=0.01)


def test_features_keep_the_meaning_that_stored_runs_learnt(games):
    """If this must change, stored runs need the old features, under their `text_features`."""
    digest, policy = 0, random_policy(16)
    shelves = ("go to shelf 1", "take cup 2 from shelf 2")
    seen = [EpisodeReader("Take a cup.", "You see a shelf 1 and a shelf 2.", shelves).features()]
    for game in games.GAMES:
        env = TextFeatures(game())
        seen.append(env.reset(seed=0)[0])
        for action in (0, 0, 1):
            features, _, over, *_ = env.step(action)
            seen.append(features)
            if over:
                break
    for features in seen:
        digest = zlib.crc32(features.astype("<i4").tobytes(), digest)
    total = policy(np.fromiter(seen, object)).abs().sum().item()
    assert (digest, total) == (155325046, pytest.approx(75.172, rel=1e-4))


class Odd(gym.Env):
    """What version 2 of the features reads anew: symbols, calls, or unlisted actions from 1."""

    observation_space = STRINGS
    LISTS = (
        ["x + 1", "x - 1"],
        [f'{{"name": "add", "arguments": {{"x": {x}}}}}' for x in (1, 2)],
        None,
    )

    def __init__(self, kind=0):
        self.action_space, self.info = (
            gym.spaces.Discrete(2, start=1),
            {"commands": self.LISTS[kind]},
        )

    def reset(self, *, seed=None, options=None):
        self.wanted = 1 + (seed or 0) % 2
        return f"Choose {self.wanted}, or {' +-'[self.wanted]}.", dict(self.info)

    def step(self, action):
        won = bool(action == self.wanted)
        return "x is 1 + 1.", float(won), won, False, {**self.info, "is_success": won}


@pytest.mark.parametrize(("kind", "digest"), list(enumerate([4126861673, 1272844551, 3259287179])))
def test_a_run_of_format_3_sees_what_it_saw_in_its_release(kind, digest):
    """The digests were made by release 0.3.0."""

    def seen(stored_format):
        values = load_config(["env=Odd-v0", "policy=text"]).as_dict()
        del values["env"]["text_features"]
        config = typed_config(values | {"format": stored_format}, Config)
        env = TextFeatures(Odd(kind), config.env.text_features)
        return zlib.crc32(env.reset(seed=0)[0].tobytes() + env.step(2)[0].tobytes())

    assert seen(3) == digest != seen(4)


def test_the_collector_rests_in_a_command_too():
    gc.freeze()  # as the commands do
    with collected_seldom():
        assert not gc.isenabled()


def test_cycles_are_still_collected_while_text_is_read(monkeypatch):
    monkeypatch.setattr("beacon_rl.train.text.garbage.GROWTH", 0)
    with collected_seldom():
        room = Room()
        room.itself, alive = room, weakref.ref(room)
        del room
    assert alive() is None and gc.isenabled()


def test_episodes_that_share_their_first_steps_see_what_each_would_alone(games):
    """They take turns at random, so some reach a step after the others have left it."""
    rng = np.random.default_rng(0)

    def seen(env, features):
        return features.tobytes(), env.get_wrapper_attr("state_key")()

    for game in games.GAMES:
        envs = [TextFeatures(game()) for _ in range(6)]
        plays = [([], [seen(env, env.reset(seed=3)[0])]) for env in envs]
        running = list(range(len(envs)))
        for _ in range(40):
            if not running:
                break
            row = rng.choice(running)
            env, (actions, sights) = envs[row], plays[row]
            actions.append(int(rng.random() < 0.3) % len(env.action_texts()))
            features, _, terminated, truncated, _ = env.step(actions[-1])
            sights.append(seen(env, features))
            if terminated or truncated:
                running.remove(row)
        del envs, env
        for actions, sights in plays:
            alone = TextFeatures(game())
            first = seen(alone, alone.reset(seed=3)[0])
            assert sights == [first, *(seen(alone, alone.step(each)[0]) for each in actions)]
