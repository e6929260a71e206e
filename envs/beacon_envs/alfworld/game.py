"""One game's file, and the form in which an engine shows its states."""

import json
import re
import sys
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

from beacon_envs.alfworld.goal import read_goal
from beacon_envs.alfworld.pddl import Facts, display_names, read_problem
from beacon_rl.errors import InputError

TASK_TYPES = {
    "pick_and_place_simple": "pick",
    "look_at_obj_in_light": "look",
    "pick_clean_then_place_in_recep": "clean",
    "pick_heat_then_place_in_recep": "heat",
    "pick_cool_then_place_in_recep": "cool",
    "pick_two_obj_and_place": "pick two",
}
SHORT, MEDIUM = 4, 7  # the longest walkthrough of each class
NOTHING_HAPPENS = "Nothing happens."
DOWNLOAD_AGAIN = "fetch the games again with `beacon-rl download alfworld --force`"
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class GameFile:
    """`name` is "SPLIT/TASK/TRIAL"."""

    def __init__(self, name: str, path: Path) -> None:
        self.name, self.path = name, path
        try:
            fields = json.loads(path.read_bytes())
            self.domain = sys.intern(fields["pddl_domain"])  # all games have the same
            self.grammar: str = fields["grammar"]
            self.facts, formula = read_problem(fields["pddl_problem"])
            self.goal = read_goal(formula, self.facts)
            self._walkthrough: list[str] = list(fields.get("walkthrough") or [])
        except (OSError, *MALFORMED) as error:
            raise unreadable(path, error) from None
        self.names = display_names(set(chain.from_iterable(chain(*self.facts.values()))))

    @cached_property
    def walkthrough(self) -> tuple[str, ...]:
        """The file's solution. Some name things by their ids, which become names here."""
        return tuple(
            re.sub(r"\S+_bar_\S+", lambda id: self.names.get(id[0].lower(), id[0]), command)
            for command in self._walkthrough
        )

    def labels(self) -> dict[str, str]:
        steps = len(self._walkthrough)
        length = "short" if steps <= SHORT else "medium" if steps <= MEDIUM else "long"
        task = TASK_TYPES[self.name.split("/")[1].partition("-")[0]]
        return {"type": task, "length": length if steps else "unknown"}


def unreadable(path: Path, error: Exception) -> InputError:
    reason = f"it has no {error}" if isinstance(error, KeyError) else error
    return InputError(f"cannot read the ALFWorld game {path}: {reason}; {DOWNLOAD_AGAIN}")


@dataclass(eq=False, slots=True)
class State:
    """A moment of a game. It is never changed, and episodes share it."""

    facts: Facts  # but `atlocation` may be out of date
    here: str  # the agent's location
    commands: tuple[str, ...]  # the admissible ones, sorted
    won: bool
    subgoals: frozenset[str]  # those of `Goal.reached`
