"""`train.cut_stalls`: gives a batch's steps to a `StallCutter`."""

import numpy as np

from beacon_rl.credit.steps import Flags
from beacon_rl.train.rollout import Moment, OnStep
from beacon_rl.train.stalls import StallCutter


def cutting(group_size: int, patience: int) -> OnStep:
    """The `on_step` for one batch, which must be played with `track=True`.

    A step with a reward is never stale. Where each step costs, a cut would spare the episode the
    rest of that cost, and so reward it for stalling.
    """
    cutter = StallCutter(patience)

    def on_step(moment: Moment) -> Flags:
        progress, result = list(moment.progress), moment.result
        for place in np.flatnonzero(result.reward):
            progress[place] = progress[place]._replace(fresh=True)
        won = result.success & (result.terminated | result.truncated)
        groups, episodes = moment.episodes // group_size, moment.episodes
        said = [event.result for event in moment.events()]
        columns = groups.tolist(), episodes.tolist(), progress, said, won.tolist()
        return np.array(list(map(cutter.ends, *columns)))

    return on_step
