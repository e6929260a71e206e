"""`algorithm.adv_estimator=beacon`"""

from typing import Any

import numpy as np
import torch
from verl.trainer.ppo.core_algos import register_adv_est

from beacon_rl.credit import advantages
from beacon_rl.errors import InputError
from beacon_rl.integrations.turns import DEFAULT_CREDIT
from beacon_rl.integrations.verl import marks


def beacon_advantage(
    token_level_rewards: torch.Tensor,
    response_mask: torch.Tensor,
    index: np.ndarray,
    config: Any = None,
    **_: Any,
) -> tuple[torch.Tensor, torch.Tensor]:
    """BEACON's advantage on each token, in the form of verl's estimators.

    Args:
        token_level_rewards: (batch, tokens) Each row's sum is its conversation's reward. The rows
            come from `BeaconToolAgentLoop`, or from a loop that uses `with_milestones`.
        response_mask: (batch, tokens) The tokens that take part in the loss.
        index: (batch,) The id of each row's prompt.
        config: verl's `algorithm` section. Its `beacon` key may hold settings of
            `beacon_rl.credit.advantages`; `milestone_reward` is 1 by default.

    Returns:
        The advantages and the returns, which are the same since there is no critic.
    """
    config = config or {}
    check_algorithm(config)
    marked, opens, milestone = marks.read(token_level_rewards)
    if not marked.any():
        raise InputError(
            "adv_estimator=beacon was told of no turns. Set actor_rollout_ref.rollout.agent."
            "default_agent_loop=beacon_tool_agent (an agent_name in the data overrides it), or "
            "return with_milestones(...) from your own agent loop. The score must be known at the "
            "end of the rollout, so a reward model needs reward.reward_model.enable_resource_pool"
        )
    turn = opens.cumsum(dim=1) - 1
    row, step = torch.nonzero(opens)[:, 0], turn[opens]
    by_turn = advantages(
        "beacon",
        group=np.asarray(index)[row.cpu().numpy()],
        episode=row,
        step=step,
        milestone=milestone[opens],
        reward=token_level_rewards.sum(dim=1)[row] * (step == turn[row, -1]),
        **_settings(config),
    )
    result = by_turn[opens.flatten().cumsum(dim=0) - 1].view_as(opens) * response_mask
    return result, result


def check_algorithm(config: Any) -> None:
    """Refuse an `algorithm` section that BEACON cannot honour."""
    if config.get("use_kl_in_reward"):
        raise InputError(
            "algorithm.use_kl_in_reward would erase the milestones, which travel with the rewards; "
            "use actor_rollout_ref.actor.use_kl_loss=true, as the paper does"
        )
    advantages(
        "beacon", group=[], episode=[], step=[], milestone=[], reward=[], **_settings(config)
    )


def _settings(config: Any) -> dict[str, Any]:
    return {**DEFAULT_CREDIT, **(config.get("beacon") or {})}


register_adv_est("beacon")(beacon_advantage)
