"""A control differs from `structural` only in where its cuts on the way fall."""

import numpy as np
import pytest

from beacon_rl.credit import Credit
from beacon_rl.credit.segmentation import RULE_READS, Segmentation
from beacon_rl.credit.steps import Steps
from beacon_rl.errors import InputError
from beacon_rl.progress import Episode, Step, ToolEvent

CONTROLS = [name for name in RULE_READS if name != "none"]


def batch(*episodes):
    """One group. A digit is a step's milestones, and `$` marks a success."""
    walks = [episode.rstrip("$") for episode in episodes]
    success = np.array([episode.endswith("$") for episode in episodes])
    length = np.array([len(walk) for walk in walks])
    reward = np.zeros(length.sum())
    reward[np.cumsum(length) - 1] = 10.0 * success
    milestone = np.array([int(mark) for mark in "".join(walks)])
    return Steps(length, np.zeros_like(length), milestone, reward, success=success)


def cuts(name, steps, seed=0, **settings):
    records = [
        Episode("", "task", bool(won), (Step(ToolEvent("wait")),) * length)
        for won, length in zip(steps.success, steps.length, strict=True)
    ]
    credit = Credit("beacon", segmentation=Segmentation(name, **settings))
    return credit.prepare(steps, np.random.default_rng(seed), records)


def never(steps, settings, rng):
    return np.zeros(len(steps.reward), dtype=bool)


@pytest.mark.parametrize("name", [*CONTROLS, f"{__name__}:never"])
@pytest.mark.parametrize("win", ["0", "1"], ids=["unflagged", "flagged"])
def test_no_step_of_a_win_lies_in_a_tail(name, win):
    steps = batch(f"010010{win}$", "0100000", f"01{win}$")
    for seed in range(5):
        prepared = cuts(name, steps, seed, rate=0.9)
        assert not prepared.in_tail[steps.success[steps.episode]].any()


def test_outcome_cuts_at_a_win_and_nowhere_else():
    assert cuts("outcome", batch("0100$", "011")).milestone.tolist() == [0, 0, 0, 1, 0, 0, 0]
    assert not cuts("none", batch("0101$", "011")).milestone.any()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("win", ["0", "1"])
def test_random_matched_has_as_many_cuts_as_structural(seed, win):
    steps = batch(f"01020{win}$", "0100", "000")
    totals = [
        np.bincount(steps.episode, cuts(name, steps, seed).milestone).tolist()
        for name in ("structural", "random_matched")
    ]
    assert totals == [[4, 1, 0]] * 2


def test_random_cuts_do_not_pay_for_giving_up():
    steps = batch(*["0", "0" * 40] * 200)
    credit = Credit("beacon", segmentation=Segmentation("random"))
    first_steps = credit.assign(steps, np.random.default_rng(0))[steps.first_row]
    assert first_steps[::2].mean() < first_steps[1::2].mean()


def test_a_success_that_got_no_reward_is_paid_ten():
    steps = batch("00$", "00")
    unpaid = Steps(
        steps.length, steps.episode_group, steps.milestone, 0 * steps.reward, success=steps.success
    )
    assert Credit("grpo").assign(unpaid).tolist() == [5, 5, -5, -5]


@pytest.mark.parametrize(
    "rule", [{"name": "fixed", "every": 2}, lambda steps, settings, rng: np.arange(5) == 1]
)
def test_a_rule_may_be_given_by_its_settings_or_as_itself(rule):
    prepared = Credit.named("beacon", rule).prepare(batch("100$", "1", "0"))
    assert prepared.milestone.tolist() == [0, 1, 1, 0, 0]


def test_a_rule_that_reads_text_is_refused_where_there_is_none():
    with pytest.raises(InputError, match="discovered reads the episodes' text"):
        Credit.named("beacon", "discovered").assign(batch("0$", "0"))


def test_a_setting_that_is_read_and_not_set_is_named():
    steps = Steps(np.array([1]), np.array([0]), np.array([False]), np.array([0.0]))
    with pytest.raises(InputError, match=r"add \+algo\.cost="):
        Credit(lambda steps, settings: settings.cost).assign(steps)
    with pytest.raises(InputError, match=r"add \+segmentation\.n="):
        Credit(segmentation=lambda steps, settings, rng: settings.n).assign(steps)
    assert getattr(Segmentation(), "n", 3) == 3
