"""What counts as a milestone. Each is earned once an episode, and a win always is one."""

from collections.abc import Callable
from functools import partial

from beacon_envs.alfworld.game import GameFile, State
from beacon_rl.errors import InputError


class StateMilestones:
    """A subgoal that holds for the first time, unless it is `ignored`: see `Goal.reached`."""

    def __init__(self, game: GameFile, start: State, ignored: tuple[str, ...] = ()) -> None:
        self._known = start.subgoals.union(ignored)  # what holds at the start is not earned

    def earned(self, command: str, state: State) -> bool:
        if state.subgoals <= self._known:
            return False
        self._known |= state.subgoals
        return True


class WalkthroughMilestones:
    """The next command of the game's walkthrough, as in the released BEACON code."""

    def __init__(self, game: GameFile, start: State) -> None:
        if not game.walkthrough:
            raise InputError(f"{game.path} has no walkthrough; use milestones=state")
        self._left = list(reversed(game.walkthrough))

    def earned(self, command: str, state: State) -> bool:
        if self._left and command == self._left[-1]:
            self._left.pop()
            return True
        return state.won


MILESTONES: dict[str, Callable[[GameFile, State], StateMilestones | WalkthroughMilestones]] = {
    "state": StateMilestones,
    "goal": partial(StateMilestones, ignored=("take", "take second")),  # the room must change
    "walkthrough": WalkthroughMilestones,
}
