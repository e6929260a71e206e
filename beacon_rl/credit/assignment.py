"""`Credit`: the one way from `Steps` to advantages, which every trainer and command uses."""

import pkgutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np

from beacon_rl.credit import estimators, rivals
from beacon_rl.credit.beacon_plus import beacon_plus
from beacon_rl.credit.estimators import Estimator
from beacon_rl.credit.rewards import (
    RewardScale,
    as_one_group,
    paying_for_success,
    without_unknown_rewards,
)
from beacon_rl.credit.segmentation import RULE_READS, AnySegmentation, as_segmentation, load_rule
from beacon_rl.credit.settings import OwnKeys, Settings, changed, from_keywords
from beacon_rl.credit.steps import Floats, Steps
from beacon_rl.errors import InputError
from beacon_rl.progress import Episode

ESTIMATORS: dict[str, Estimator] = {
    "beacon": estimators.beacon,
    "beacon_plus": beacon_plus,
    "grpo": estimators.grpo,
    "rloo": estimators.rloo,
    "gigpo": estimators.gigpo,
    "graph": estimators.graph,
    "g2po": rivals.g2po,
    "graft": rivals.graft,
    "procredit": rivals.procredit,
}
# Where an estimator was published with other settings than BEACON's. configs/algo repeats them.
DEFAULTS: dict[object, dict[str, Any]] = {"graft": {"gamma": 0.99, "smoothing": 0.95}}

_GRPO = {"outcome_weight", "outcome_baseline", "divide_by_std"}
_STEP_TERM = {*_GRPO, "gamma", "weight"}
READS = {  # the settings, and the optional columns of `Steps`, that each estimator reads
    "beacon": {*_STEP_TERM, "milestone_reward", "segment_baseline"},
    "beacon_plus": {"weight", "milestone_reward", "state"},
    "grpo": _GRPO,
    "rloo": {"outcome_weight"},
    "gigpo": {*_STEP_TERM, "state"},
    "graph": {"gamma", "smoothing", "state"},
    "g2po": {"outcome_weight", "divide_by_std", "gamma", "weight", "state"},
    "graft": {"gamma", "smoothing", "weight", "state"},
    "procredit": {"outcome_weight", "weight", "milestone_reward"},
    None: {"gamma", "smoothing"},  # a critic
}


def find_estimator(name: str) -> Estimator:
    """One of `ESTIMATORS`, or the function at a dotted path."""
    if name in ESTIMATORS:
        return ESTIMATORS[name]
    if not {".", ":"} & set(name):
        raise InputError(f"unknown estimator {name!r}; choose from {', '.join(ESTIMATORS)}")
    try:
        estimator: Estimator = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot load the estimator {name!r}: {error}") from None
    if not callable(estimator):
        raise InputError(f"the estimator {name!r} is not a function")
    return estimator


class Credit:
    """A way of giving credit: where episodes are cut, what is rewarded, and the estimator.

    Args:
        estimator: A name in `ESTIMATORS`, a function like them, or its dotted path. A trainer
            that has a critic passes None, and calls `prepare` alone.
        settings: The estimator's settings.
        segmentation: The rule that cuts episodes: its name or dotted path, a `Segmentation` or a
            dict of its fields, or your own function or `Rule`. By default, at their milestones.
        pay_milestones: Add `milestone_reward` to the reward at each cut.
        scale_rewards: Put the rewards on the scale that the default settings assume.

    Attributes:
        rule: The segmentation rule. If its `needs_episodes` is set, it must be given them.
        sees_flags: Whether a tracker may be told of the environment's milestones. Under any other
            rule than `structural`, they would leak past the rule.
    """

    def __init__(
        self,
        estimator: str | Estimator | None = "beacon",
        settings: Settings | None = None,
        segmentation: AnySegmentation | None = None,
        *,
        pay_milestones: bool = False,
        scale_rewards: bool = False,
    ) -> None:
        self._name: object = getattr(estimator, "__name__", estimator)
        self._estimator = find_estimator(estimator) if isinstance(estimator, str) else estimator
        self._reads = None if callable(estimator) else READS.get(estimator)
        settings = settings or Settings(**DEFAULTS.get(self._name, {}))
        code = segmentation if callable(segmentation) else None
        segmentation = as_segmentation(segmentation or {})
        self._own, self._rule_own = OwnKeys(settings), OwnKeys(segmentation)
        self.settings = replace(settings, own=self._own)
        self._segmentation = replace(segmentation, own=self._rule_own)
        self.rule = load_rule(self._segmentation, code)
        self.sees_flags = segmentation.name == "structural"
        self._pay_milestones = pay_milestones
        self._scale = RewardScale() if scale_rewards else None

    @classmethod
    def named(
        cls,
        estimator: str | Estimator,
        segmentation: AnySegmentation | None = None,
        **settings: Any,
    ) -> Self:
        """The credit of an estimator, with fields of `Settings` as keywords."""
        published = DEFAULTS.get(getattr(estimator, "__name__", estimator), {})
        return cls(estimator, from_keywords(Settings, published | settings), segmentation)

    @property
    def is_standardised(self) -> bool:
        """Whether this is a rival whose advantages have a deviation near 1 on any reward."""
        divides = self._name == "g2po" and self.settings.divide_by_std
        return divides or self._name in ("graft", "procredit")

    def needs(self, column: str) -> bool:
        """Whether `state` or `fresh` will be read. A user's own code may read either."""
        is_ours = self._reads is not None and self._segmentation.name in RULE_READS
        return not is_ours or column in (self._reads or ())

    def assign(
        self, steps: Steps, rng: np.random.Generator | None = None, episodes: Sequence[Episode] = ()
    ) -> Floats:
        """One advantage a step. The arguments are those of `Rule.cut`."""
        return self.advantages(self.prepare(steps, rng, episodes))

    def prepare(
        self, steps: Steps, rng: np.random.Generator | None = None, episodes: Sequence[Episode] = ()
    ) -> Steps:
        """The steps as the estimator sees them: with the rule's cuts, and the reward to learn from.

        Every rule but `none` also cuts at a win. Otherwise a win's last steps would lie in a tail
        and be punished, and rules would differ in more than their cuts on the way.
        """
        if self.rule.needs_episodes and not episodes:
            raise InputError(
                f"the segmentation rule {self._segmentation.name} reads the episodes' text, which "
                "is not at hand here; find the milestones first, and pass them as flags"
            )
        steps = without_unknown_rewards(steps)
        compared = steps if self._estimator else as_one_group(steps)  # a critic spans the groups
        steps = replace(steps, reward=paying_for_success(compared))
        if self._scale is not None:
            if self._estimator is not None or self._scale.spread is None:  # a critic's units stay
                self._scale.measure(steps)
            steps = replace(steps, reward=steps.reward * self._scale.factor)
        cuts = np.asarray(self.rule.cut(steps, rng or np.random.default_rng(0), episodes))
        self._rule_own.refuse_unread()
        if cuts.shape != steps.reward.shape or (cuts != np.abs(cuts.astype(np.int64))).any():
            name = self._segmentation.name
            raise InputError(f"the segmentation rule {name} must return one flag or count a step")
        if self._segmentation.name != "none":
            cuts = np.maximum(cuts, steps.wins)
        bonus = self.settings.milestone_reward * self._pay_milestones
        return replace(steps, milestone=cuts, reward=steps.reward + bonus * cuts)

    def advantages(self, prepared: Steps) -> Floats:
        """The estimator's answer for what `prepare` returned, less any penalty.

        The tail of an episode whose outcome is unknown may or may not have led somewhere. No
        estimator is shown it, so it gets nothing and stays out of every baseline.
        """
        if prepared.known is None:
            values = self._estimate(prepared)
        else:
            judged = prepared.is_known | ~prepared.in_tail
            values = np.zeros(len(judged))
            if judged.any():
                values[judged] = self._estimate(prepared.select(judged))
        return values if prepared.penalty is None else values - prepared.penalty

    def _estimate(self, steps: Steps) -> Floats:
        assert self._estimator is not None
        values = np.asarray(self._estimator(steps, self.settings))
        self._own.refuse_unread()
        if values.shape != steps.reward.shape or not np.isfinite(values).all():
            raise InputError(f"the estimator {self._name} must return one finite number a step")
        return values

    def idle_keys(self) -> list[str]:
        """Our settings that were changed, and that neither the estimator nor the rule reads."""
        idle = []
        if self._reads is not None:
            reads = self._reads | ({"milestone_reward"} if self._pay_milestones else set())
            idle += [f"algo.{key}" for key in changed(self.settings) if key not in reads]
        if (rule_reads := RULE_READS.get(self._segmentation.name)) is not None:
            keys = changed(self._segmentation)
            idle += [f"segmentation.{key}" for key in keys if key not in rule_reads]
        return idle

    def metrics(self) -> dict[str, float]:
        """About the last batch."""
        metrics = {f"segmentation/{key}": float(v) for key, v in self.rule.metrics().items()}
        return metrics | ({"credit/reward_scale": self._scale.factor} if self._scale else {})

    def state_dict(self) -> dict[str, Any]:
        """What has been learned from the batches so far, as JSON values."""
        return {**asdict(self._scale or RewardScale()), "rule": self.rule.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from a `state_dict`."""
        if self._scale is not None:
            self._scale = RewardScale(state["spread"], state.get("from_success", False))
        self.rule.load_state_dict(state["rule"])
