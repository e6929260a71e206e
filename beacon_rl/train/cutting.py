"""`train.cut_stalls`: gives a batch's steps to a `StallCutter`."""

import numpy as np

from beacon_rl.credit.steps import Flags
from beacon_rl.train.rollout import Moment, OnStep
from beacon_rl.train.stalls import StallCutter


def cutting(group_size: int, patience: int) -> OnStep:
    """The `on_step` for one batch, which must be played with `track=True`."""
    cutter = StallCutter(patience)

    def on_step(moment: Moment) -> Flags:
        result = moment.result
        won = result.success & (result.terminated | result.truncated)
        groups, episodes = moment.episodes // group_size, moment.episodes
        said = [event.result for event in moment.events()]
        columns = groups.tolist(), episodes.tolist(), moment.progress, said, won.tolist()
        return np.array(list(map(cutter.ends, *columns, result.reward.tolist())))

    return on_step
