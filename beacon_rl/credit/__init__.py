"""Credit assignment: from rows of steps to one advantage a step."""

from beacon_rl.credit.api import ESTIMATORS, advantages
from beacon_rl.credit.episodes import episode_advantages
from beacon_rl.credit.layouts import buffer_advantages, token_advantages

__all__ = [
    "ESTIMATORS",
    "advantages",
    "buffer_advantages",
    "episode_advantages",
    "token_advantages",
]
