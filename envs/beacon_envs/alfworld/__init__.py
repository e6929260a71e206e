"""ALFWorld (Shridhar et al., 2021): household tasks in text, read from the official download."""

from beacon_envs.alfworld.env import ALFWorldEnv

__all__ = ["ALFWorldEnv"]
