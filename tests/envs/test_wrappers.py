import gymnasium as gym
import pytest

from beacon_envs import PredicateMilestones, ScoreMilestones
from beacon_envs.success import SuccessFlag
from beacon_rl.errors import InputError

LEFT, DOWN, RIGHT = 0, 1, 2
WALK = [RIGHT, LEFT, RIGHT, RIGHT, DOWN, DOWN, DOWN, RIGHT]  # squares 1 0 1 2 6 10 14 15


def lake():
    return gym.make("FrozenLake-v1", is_slippery=False)


def flagged(env, key="milestone"):
    env.reset(seed=0)
    return [step for step, action in enumerate(WALK) if env.step(action)[4][key]]


def test_a_predicate_counts_once_an_episode_and_not_if_true_at_the_start():
    at = {f"at {n}": lambda env, square, info, n=n: square == n for n in (0, 1, 10)}
    env = PredicateMilestones(lake(), at)
    assert flagged(env) == flagged(env) == [0, 5]
    assert flagged(env, "is_success") == [7]


def test_only_a_new_best_score_is_a_milestone():
    def score(env, square, info):
        return 50 + square

    assert flagged(ScoreMilestones(lake(), score)) == [0, 3, 4, 5, 6, 7]
    assert flagged(ScoreMilestones(lake(), score, min_gain=3)) == [4, 5, 6]


def test_a_missing_score_is_named():
    with pytest.raises(InputError, match="no 'points'"):
        flagged(ScoreMilestones(lake(), "points"))


def test_a_fallen_pole_is_no_success_although_its_last_reward_is_positive():
    env = SuccessFlag(gym.make("CartPole-v1"))
    env.reset(seed=0)
    while not (step := env.step(0))[2]:
        pass
    assert step[1] > 0 and not step[4]["is_success"]
