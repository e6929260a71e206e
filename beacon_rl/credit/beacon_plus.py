"""`beacon_plus`: credit for the steps just before a milestone, against others from their state."""

from dataclasses import replace

import numpy as np

from beacon_rl.credit.estimators import gae, graph_values, grpo
from beacon_rl.credit.settings import Settings
from beacon_rl.credit.steps import Flags, Floats, Ints, Steps, joint_ids, pool_mean

NEARSIGHTEDNESS = 5  # the discount is gamma^5: a milestone is much nearer than an episode's end
OUTCOME_SHARE = 0.25  # reaches the steps that are far from any milestone; more adds noise


def beacon_plus(steps: Steps, settings: Settings) -> Floats:
    """A = A_traj / 4 + weight * (Q - b), with

    Q = the lambda-return of reward + R_ms * milestone on the group's graph, discounted by gamma^5,
        plus shortcut_weight * R_ms / 2 * shortcut
    b = the mean of the Q of the node's other steps, with the pool's mean Q as one more of them

    A pool is (group, milestones reached), and a node is (pool, state). With no `state`, no two
    steps share a node.
    """
    pool = joint_ids(steps.group, steps.segment)
    node = np.arange(len(pool)) if steps.state is None else joint_ids(pool, steps.state)
    nearsighted = replace(settings, gamma=settings.gamma**NEARSIGHTEDNESS)

    reward = steps.reward + settings.milestone_reward * steps.milestone
    value = graph_values(steps, reward, node, nearsighted.gamma)
    worth = value + gae(steps, reward, value, nearsighted)
    shortcut = _shortcut(steps, node, nearsighted.gamma)
    worth += settings.shortcut_weight * settings.milestone_reward / 2 * shortcut
    others = np.bincount(node, worth)[node] - worth
    baseline: Floats = (others + pool_mean(worth, pool)) / np.bincount(node)[node]
    return OUTCOME_SHARE * grpo(steps, settings) + settings.weight * (worth - baseline)


def _shortcut(steps: Steps, node: Ints, discount: float) -> Floats:
    """discount^(steps left), for a step on the group's shortest known path to the next goal.

    A goal is a milestone or a positive reward, in an episode that did no worse than its group's
    mean. One that led to a worse end may be a trap. Different situations can share a state key, so
    the episode's own record must agree: it never came back to this state, and it reached the goal.
    """
    goal = (steps.reached | (steps.reward > 0)) & (grpo(steps, Settings()) > -1e-9)
    visit = joint_ids(steps.episode, node)
    before, after = _distances(steps, node, goal)
    row = np.arange(len(node))
    last_visit = np.zeros(visit.max() + 1, dtype=np.int64)
    np.maximum.at(last_visit, visit, row)
    confirmed = (last_visit[visit] == row) & goal[steps.segment_end]
    return np.where(confirmed & (after < before), discount**after, 0.0)


def _distances(steps: Steps, node: Ints, goal: Flags) -> tuple[Floats, Floats]:
    """The fewest steps to a goal from before and from after each step; infinite if unknown."""
    arrived = node.max() + 1  # one more node, that every goal step leads to
    target = np.where(goal, arrived, np.roll(node, -1))
    known = goal | ~steps.is_last
    sources: list[list[int]] = [[] for _ in range(arrived + 1)]
    for source, end in zip(node[known].tolist(), target[known].tolist(), strict=True):
        sources[end].append(source)
    steps_left = {int(arrived): 0}
    for end in (queue := [int(arrived)]):  # breadth first: the queue grows as it is read
        for source in sources[end]:
            if source not in steps_left:
                steps_left[source] = steps_left[end] + 1
                queue.append(source)
    distance = np.full(arrived + 1, np.inf)
    distance[list(steps_left)] = list(steps_left.values())
    return distance[node], np.where(known, distance[target], np.inf)
