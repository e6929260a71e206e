"""A plug-in for verl. Importing it registers the estimator `beacon` and the agent loop
`beacon_tool_agent`; verl does so by itself, through the entry point `verl.plugins`."""

# First, so that it is registered even if verl lacks the packages that its agent loops need.
from beacon_rl.integrations.verl.estimator import beacon_advantage

# isort: split
from beacon_rl.integrations.verl.agent_loop import BeaconToolAgentLoop, with_milestones

__all__ = ["BeaconToolAgentLoop", "beacon_advantage", "with_milestones"]
