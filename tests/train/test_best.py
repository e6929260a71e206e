import pytest

from beacon_rl.errors import InputError
from beacon_rl.train.config import load_config


def best(*overrides):
    return load_config(["+experiment=best", *overrides])


def test_the_recipe_widens_an_mlp_and_leaves_other_policies_as_they_are():
    assert best().algo.name == "beacon_plus" and best().train.lr_decay
    assert (best().policy["width"], load_config().policy["width"]) == (256, 64)
    for choice in ("env=alfworld", "policy=recurrent"):
        assert best(choice).policy == load_config([choice]).policy


def test_the_command_line_has_the_last_word():
    config = best("algo=beacon", "policy.width=32", "train.lr=0.5", "train.groups=3")
    found = config.algo.name, config.policy["width"], config.train.lr, config.train.groups
    assert found == ("beacon", 32, 0.5, 3)


def test_a_recipe_is_no_key_of_the_config():
    with pytest.raises(InputError, match="recipe"):
        load_config(["recipe=nope"])
