"""Gymnasium environments with milestones. Importing this package registers them."""

import gymnasium

from beacon_envs.tool_env import ToolEnv
from beacon_envs.wrappers import PredicateMilestones, ScoreMilestones

__all__ = ["PredicateMilestones", "ScoreMilestones", "ToolEnv"]

for _name, _module in (
    ("ToolChain", "tool_chain"),
    ("RepoRepair", "repo_repair"),
    ("ReviewRevise", "review_revise"),
):
    gymnasium.register(
        f"beacon/{_name}-v0",
        entry_point=f"beacon_envs.{_module}:{_name}Env",
        vector_entry_point=f"beacon_envs.{_module}:{_name}",
    )

gymnasium.register("beacon/Traps-v0", "beacon_envs.traps:TrapsEnv")
gymnasium.register("beacon/MiniGrid-v0", "beacon_envs.outside.minigrid:make")
gymnasium.register("beacon/TextWorldExpress-v0", "beacon_envs.outside.textworld_express:make")
gymnasium.register("beacon/ScienceWorld-v0", "beacon_envs.outside.scienceworld:make")
gymnasium.register("beacon/ALFWorld-v0", "beacon_envs.alfworld:ALFWorldEnv")
gymnasium.register("beacon/WebShop-v0", "beacon_envs.webshop:WebShopEnv")
