"""`train.scale_rewards`: puts an environment's rewards on the scale that the defaults assume."""

from dataclasses import dataclass

import numpy as np

from beacon_envs.protocols import SUCCESS_REWARD
from beacon_rl.credit.steps import Flags, Floats


@dataclass
class RewardScale:
    """Makes the widest gap between two attempts at a task worth one success of ours.

    Where success is known, the gap is measured on batches in which a task was both solved and
    failed. Until there has been one, rewards may shrink but not grow, because the gaps are then
    side effects, such as a small cost of moving, that must not outweigh the milestones.

    Attributes:
        spread: The gap in use, if one has been measured.
        from_success: That gap came from a batch with a success beside a failure.
    """

    spread: float | None = None
    from_success: bool = False

    @property
    def factor(self) -> float:
        return 1.0 if self.spread is None else SUCCESS_REWARD / self.spread

    def measure(self, returns: Floats, success: Flags | None) -> None:
        """Both arrays have one row a group. A batch with no gap keeps the last scale."""
        spread = float(np.ptp(returns, axis=1).max())
        if spread <= 1e-6 * np.abs(returns).max():
            return
        mixed = success is not None and bool((success.any(axis=1) & ~success.all(axis=1)).any())
        if mixed or success is None or (spread > SUCCESS_REWARD and not self.from_success):
            self.spread, self.from_success = spread, mixed
