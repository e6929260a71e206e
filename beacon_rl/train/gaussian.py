"""The distribution of continuous actions: a network gives a mean and a log spread for each."""

from torch import Tensor
from torch.distributions import Normal

LOG_SPREAD = (-4.0, 1.0)  # its bounds, where the actions themselves lie in [-1, 1]


def gaussian(outputs: Tensor) -> Normal:
    mean, log_spread = outputs.chunk(2, dim=1)
    return Normal(mean, log_spread.clamp(*LOG_SPREAD).exp(), validate_args=False)
