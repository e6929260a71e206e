"""Plays batches with a frozen policy, and gives every arm the same ones."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from tqdm import trange

from beacon_rl.credit import Credit
from beacon_rl.credit.steps import Floats, Steps
from beacon_rl.errors import InputError
from beacon_rl.experiments.audit.arms import named_arms
from beacon_rl.experiments.audit.gradients import PolicyGradients
from beacon_rl.experiments.audit.scores import BLOCKS, ArmScore, GradientSums, score
from beacon_rl.reports.stats import Estimate, ratio
from beacon_rl.train.lures import lure_metrics, lures
from beacon_rl.train.trainer import Trainer

BATCHES = 128


@dataclass(frozen=True)
class MilestoneSuccess:
    """The success of the attempts that reached a milestone before their last step, and of the rest.

    Attributes:
        milestone: Its number, from 1, in the order of reaching.
        share: Of the attempts, those that reached it.
        if_reached: Their success.
        if_not: The others' success, which is NaN if there were none.
        lure: Among attempts at the same task, it goes with less success than chance explains.
    """

    milestone: int
    share: float
    if_reached: Estimate
    if_not: Estimate
    lure: bool


@dataclass(frozen=True)
class Audit:
    """What `audit` found.

    Attributes:
        arms: Each arm's score, by its name.
        milestones: Each milestone that was reached, if success is known.
        batches: How many were played.
        success: The policy's success, if that is known.
        too_noisy: The true gradient could not be told from noise, so no arm has a figure.
    """

    arms: dict[str, ArmScore]
    milestones: list[MilestoneSuccess]
    batches: int
    success: Estimate | None
    too_noisy: bool


def audit(
    run: Trainer,
    algos: Sequence[str] = (),
    segmentations: Sequence[str] = (),
    *,
    credits: Mapping[str, Credit] | None = None,
    batches: int = BATCHES,
    seed: int = 0,
    show: bool = False,
) -> Audit:
    """Score ways of giving credit against the true gradient of the outcome. With no arm named, it
    scores all of ours. The policy is left as it is.

    Args:
        run: From `open_run`. Its config gives the batch size, and its own arm's settings.
        algos: Estimators by name or dotted path. `graph_milestones` adds `reward=milestones`.
        segmentations: Rules by name or dotted path, each of which is scored with BEACON.
        credits: More arms, by the names to give them.
        batches: How many to play.
        seed: Draws the tasks and the actions.
        show: Add a progress bar.
    """
    if batches < BLOCKS or seed < 0:
        raise InputError(f"an audit needs at least {BLOCKS} batches, and a seed of 0 or more")
    only_credits = credits and not (algos or segmentations)
    arms = {} if only_credits else named_arms(run.config, algos, segmentations)
    arms |= credits or {}
    every = [Credit("rloo"), Credit("grpo"), *arms.values()]  # RLOO is unbiased
    gradients, tally = PolicyGradients(run.policy), _Tally()
    sums = [GradientSums(gradients.size) for _ in every]
    state, record = any(c.needs("state") for c in every), any(c.rule.needs_episodes for c in every)
    fresh = any(credit.needs("fresh") for credit in every) and run.envs.offers("tool_event")
    torch.manual_seed(seed)
    for batch in trange(batches, disable=not show):
        episodes = run.collect(
            np.random.default_rng([seed, batch, 1]),  # training draws from [seed, iteration]
            flags=all(c.sees_flags for c in every if c.needs("fresh") or c.rule.needs_episodes),
            fresh=fresh,
            state=state,
            record=record,
        )
        steps = episodes.as_steps(run.config.train.group_size, state)
        records = episodes.records() if record else ()
        advantages = [
            c.assign(steps, np.random.default_rng([seed, batch, 2]), records) for c in every
        ]
        for total, gradient in zip(sums, gradients.of(episodes, advantages), strict=True):
            total.add(gradient)
        tally.add(steps, batch % BLOCKS)

    truth, grpo, *others = sums
    too_noisy = not truth.has_direction()
    scores = {
        name: ArmScore(name) if too_noisy else score(name, total, truth, grpo)
        for name, total in zip(arms, others, strict=True)
    }
    return Audit(scores, tally.milestones(), batches, tally.success(), too_noisy)


class _Tally:
    """`ends[n]` holds each block's wins and attempts with n milestones before their last step."""

    def __init__(self) -> None:
        self.ends = defaultdict[int, Floats](lambda: np.zeros((2, BLOCKS)))
        self.excess = defaultdict[str, float](float)

    def add(self, steps: Steps, block: int) -> None:
        if steps.success is None:
            return
        for count, won in zip(steps.segment[steps.is_last].tolist(), steps.success, strict=True):
            self.ends[count][:, block] += (won, 1)
        for name, value in lure_metrics(steps).items():
            self.excess[name] += value

    def success(self) -> Estimate | None:
        return ratio(*sum(self.ends.values(), np.zeros((2, BLOCKS)))) if self.ends else None

    def milestones(self) -> list[MilestoneSuccess]:
        luring, found = lures([self.excess]), []
        everyone = reached = sum(self.ends.values(), np.zeros((2, BLOCKS)))
        for k in range(1, max(self.ends, default=0) + 1):
            reached = reached - self.ends.get(k - 1, 0)
            share = float(reached[1].sum() / everyone[1].sum())
            rates = ratio(*reached), ratio(*(everyone - reached))
            found.append(MilestoneSuccess(k, share, *rates, k in luring))
        return found
