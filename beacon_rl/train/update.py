"""PPO's clipped update, and the critic's regression."""

import numpy as np
import torch
from torch import Tensor, nn

from beacon_rl.credit.steps import Floats
from beacon_rl.train.batch import Episodes
from beacon_rl.train.config import LoopConfig
from beacon_rl.train.learner import Learner
from beacon_rl.train.networks import gaussian, mask_offsets, minibatches, run_episodes, select

ENTROPY_FLOOR = 0.7  # as a share of the entropy of a uniform choice among the allowed actions


def clipped_objective(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()


def entropy_shortfall(log_p: Tensor, mask: Tensor) -> Tensor:
    """How far each step's entropy is below a floor, on average.

    A plain entropy bonus flattens the policy's prior wherever there is no advantage, which holds
    back the estimators that learn from wins alone. A floor acts only on a policy that is settling.
    """
    floor = ENTROPY_FLOOR * (mask == 0).sum(1).log()
    return (floor + (log_p.softmax(1) * log_p).sum(1)).relu().mean()


def update_policy(
    policy: Learner,
    episodes: Episodes,
    advantages: Floats,
    config: LoopConfig,
    rng: np.random.Generator,
) -> dict[str, float]:
    steps = episodes.steps
    continuous = "log_density" in steps
    columns = policy.tensors(
        steps["observation"],
        mask_offsets(steps["mask"]),
        steps["action"] if continuous else steps["action"][:, None],
        steps["log_density"] if continuous else np.log(steps["probability"]),
        advantages.astype(np.float32),
    )
    log_ratios, bonus = [], config.entropy_bonus or 0.0
    exploration = getattr(policy.network, "exploration", 0.0) * float(1 - episodes.success.mean())
    for _ in range(config.epochs):
        for rows, lengths in minibatches(policy.network, episodes.length, config.minibatches, rng):
            observation, mask, action, old, advantage = (select(c, rows) for c in columns)
            outputs = run_episodes(policy.network, observation, lengths)
            if continuous:
                normal = gaussian(outputs)
                log_ratio = normal.log_prob(action).sum(1) - old
            else:
                log_p = (outputs + mask).log_softmax(dim=1)
                log_ratio = log_p.gather(1, action)[:, 0] - old
            loss = -clipped_objective(log_ratio.exp(), advantage, config.clip)
            if bonus:
                negentropy = -normal.entropy() if continuous else log_p.softmax(1) * log_p
                loss = loss + bonus * negentropy.sum(1).mean()
            if exploration and not continuous:
                loss = loss + exploration * entropy_shortfall(log_p, mask)
            policy.descend(loss)
            log_ratios.append(log_ratio.detach())
    log_ratio = torch.cat(log_ratios)
    return {
        "train/kl": (log_ratio.expm1() - log_ratio).mean().item(),
        "train/clip_fraction": (log_ratio.expm1().abs() > config.clip).float().mean().item(),
        "train/entropy": -columns[3].mean().item(),  # estimated from the sampled actions
    }


def update_critic(
    critic: Learner,
    episodes: Episodes,
    targets: Floats,
    config: LoopConfig,
    rng: np.random.Generator,
) -> dict[str, float]:
    observation, target = critic.tensors(episodes.steps["observation"], targets.astype(np.float32))
    losses = []
    for _ in range(config.epochs):
        for rows, lengths in minibatches(critic.network, episodes.length, config.minibatches, rng):
            value = run_episodes(critic.network, select(observation, rows), lengths)[:, 0]
            loss = nn.functional.mse_loss(value, target[rows])
            critic.descend(loss)
            losses.append(loss.item())
    return {"train/value_loss": float(np.mean(losses))}
