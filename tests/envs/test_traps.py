import gymnasium as gym
import numpy as np
import pytest

from beacon_envs.traps import TRAPS
from beacon_rl.errors import InputError


def mean_outcome(env, action):
    """The success and return of always taking `action`."""
    totals = np.zeros(2)
    for seed in range(1000):
        env.reset(seed=seed)
        ended = False
        while not ended:
            _, reward, ended, _, info = env.step(action)
            totals += info["is_success"], reward
    return totals / 1000


@pytest.mark.parametrize("trap", TRAPS)
def test_the_better_route_wins_as_stated_and_earns_more(trap):
    env = gym.make("beacon/Traps-v0", trap=trap, lean=0.9).unwrapped
    better, worse = mean_outcome(env, 9), mean_outcome(env, 8)
    route = TRAPS[trap].better
    assert better[0] == pytest.approx(route.chance / 2 ** route.steps.count("?"), abs=0.04)
    assert (better > worse + 0.05).all()


@pytest.mark.parametrize("wrong", [{"trap": "pit"}, {"lean": 1}, {"lean": 0.55}])
def test_a_wrong_argument_is_named(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        gym.make("beacon/Traps-v0", **wrong)
