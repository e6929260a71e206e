"""Credit for recorded episodes, such as an agent's logs."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from beacon_rl.credit.api import Estimator, advantages
from beacon_rl.progress import Episode, Tracker, track
from beacon_rl.progress.calls import as_text

SUCCESS_REWARD = 10.0


class StepCredit(NamedTuple):
    """What one step earned.

    Attributes:
        milestone: Whether the tracker found a milestone there.
        advantage: The step's advantage.
    """

    milestone: bool
    advantage: float


def episode_advantages(
    estimator: str | Estimator,
    episodes: Iterable[Episode],
    *,
    tracker: Callable[[], Tracker] = Tracker,
    **settings: Any,
) -> list[list[StepCredit]]:
    """Return the credit of each step of each episode, in the order given.

    Episodes with one `task` are a group. In an episode that states no reward, success is a reward
    of 10 at the last step. A step that states no `state` is in the state that the previous result
    describes. No text is kept, so `episodes` may be a stream.

    Args:
        estimator: A name in `ESTIMATORS`, or a function like them.
        episodes: The episodes, as `read_episodes` gives them.
        tracker: Makes the tracker that finds one episode's milestones and fresh steps.
        **settings: Fields of `Settings`, such as `gamma` and `weight`.
    """
    names = ("group", "episode", "step", "milestone", "fresh", "reward", "state")
    rows: dict[str, list[Any]] = {name: [] for name in names}
    advantages(estimator, **rows, **settings)  # refuses bad settings before any log is read
    lengths: list[int] = []
    for number, episode in enumerate(episodes):
        progress = track(episode, tracker())
        lengths.append(len(progress))
        rows["group"] += [episode.task] * len(progress)
        rows["episode"] += [number] * len(progress)
        rows["step"] += range(len(progress))
        rows["milestone"] += [bool(step.milestones) for step in progress]
        rows["fresh"] += [step.fresh for step in progress]
        rows["reward"] += rewards_of(episode)
        rows["state"] += _states(episode)
    values = advantages(estimator, **rows, **settings).tolist()
    credit = map(StepCredit, rows["milestone"], values)
    return [[next(credit) for _ in range(length)] for length in lengths]


def states_rewards(episode: Episode) -> bool:
    return any(step.reward is not None for step in episode.steps)


def rewards_of(episode: Episode) -> list[float]:
    rewards = [step.reward or 0.0 for step in episode.steps]
    if rewards and episode.success and not states_rewards(episode):
        rewards[-1] = SUCCESS_REWARD
    return rewards


def _states(episode: Episode) -> list[object]:
    states: list[object] = []
    seen = 0  # the start, which a group shares
    for step in episode.steps:
        states.append((seen,) if step.state is None else step.state)
        seen = hash((step.event.tool, as_text(step.event.result)))
    return states
