"""Milestones for three tasks from Gymnasium and MiniGrid. `gym_tasks.yaml` trains on each.

PYTHONPATH=examples beacon-rl train env=gym_tasks:BabyAIGoTo-v0 policy=cnn
"""

import math

import gymnasium as gym
from minigrid.wrappers import ImgObsWrapper, RGBImgPartialObsWrapper

from beacon_envs import ScoreMilestones


def mountain_car():
    """Continuous actions. A milestone is climbing higher than before, on either side."""

    def height(car, observation, info):
        return math.sin(3 * observation[0])

    env = gym.make("MountainCarContinuous-v0", max_episode_steps=200)
    return ScoreMilestones(env, height, min_gain=0.2)


def nearness(game, observation, info):
    """A score that rises as the agent nears the object in its mission, and again on success."""
    x, y = game.agent_pos
    distance = min(abs(x - a) + abs(y - b) for a, b in game.instrs.desc.obj_poss)
    return info["is_success"] - distance


def pixels():
    """A room with one object, seen as an image of 28 x 28 pixels."""
    env = gym.make("BabyAI-GoToObjS6-v1", max_steps=12)
    return ScoreMilestones(ImgObsWrapper(RGBImgPartialObsWrapper(env, tile_size=4)), nearness)


def baby_ai(level="BabyAI-GoToLocalS6N2-v0"):
    """A level as it comes. The mission says which of the room's objects to go to."""
    return ScoreMilestones(gym.make(level), nearness)


gym.register("MountainCarHeights-v0", mountain_car)
gym.register("BabyAIPixels-v0", pixels)
gym.register("BabyAIGoTo-v0", baby_ai)
