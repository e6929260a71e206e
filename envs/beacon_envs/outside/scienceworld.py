"""ScienceWorld (Wang, Jansen, Côté and Ammanabrolu), with score rises as milestones."""

import json
import sys
from collections.abc import Sequence
from typing import Any

import gymnasium as gym

from beacon_envs.outside import java
from beacon_envs.outside.checks import require_choice, require_package
from beacon_envs.outside.text_game import FOLDS, Scene, TextGame
from beacon_envs.wrappers import ScoreMilestones
from beacon_rl.errors import InputError

SIMPLIFICATIONS = (
    "easy",  # all of the others
    "teleportAction",
    "openDoors",
    "openContainers",
    "selfWateringFlowerPots",
    "noElectricalAction",
)
# The simulator keeps things in sets, which Java would order differently at every reset.
_EQUAL_HASHES = ("-XX:+UnlockExperimentalVMOptions", "-XX:hashCode=2")


def make(**kwargs: Any) -> gym.Env[Any, Any]:
    """`ScienceWorld(**kwargs)` with milestones."""
    return ScoreMilestones(ScienceWorld(**kwargs))


class ScienceWorld(TextGame):
    """Seeds go round the `tasks`, and through each task's variations in the fold.

    With `verbs`, only the commands that begin with one of them are offered.
    """

    _rejections = ("No known action", "Unknown action", "ERROR: ")

    def __init__(
        self,
        tasks: str | Sequence[str] = "find-non-living-thing",
        simplifications: str | Sequence[str] = (),
        verbs: str | Sequence[str] | None = None,
        fold: str = "train",
        max_steps: int = 100,
        max_commands: int = 4096,
    ) -> None:
        super().__init__(max_steps, max_commands)
        folder = require_package("scienceworld", "scienceworld")
        self._tasks, simplifications = _names(tasks), _names(simplifications)
        _check(self._tasks, simplifications, json.loads((folder / "tasks.json").read_bytes()))
        require_choice("fold", fold, FOLDS)
        self._fold = fold
        self._verbs = None if verbs is None else _names(verbs)
        self._simplifications = ",".join(simplifications)
        # The simplifications, the counter of object ids and the random generator are global to a
        # JVM. So games that share one have the same simplifications, and each puts back its own
        # count and seed before a step.
        self._java = java.acquire(folder / "scienceworld.jar", self._simplifications, _EQUAL_HASHES)
        self._shared = self._java.shared
        jvm = self._java.gateway.jvm
        self._ids = jvm.util.UniqueIdentifier
        self._random = getattr(getattr(jvm.scala.util, "Random$"), "MODULE$")
        self._new_simulator = jvm.scienceworld.runtime.pythonapi.PythonInterface
        self._simulator = self._new_simulator()

    def _start(self, number: int) -> tuple[str, Scene]:
        turn, index = divmod(number, len(self._tasks))
        task = self._tasks[index]
        variations = self._variations(task)
        self._game = (task, variations[turn % len(variations)], self._simplifications)
        self._simulator.load(*self._game, False)
        self._next_id, self._next_seed = self._ids.count(), self._random.nextLong()
        return self._simulator.getTaskDescription(), self._play("look around")

    def task_name(self) -> str:
        return f"{self._game[0]}/{self._game[1]}"

    def _variations(self, task: str) -> list[int]:
        if task not in self._shared:
            self._simulator.load(task, 0, self._simplifications, False)
            self._shared[task] = {
                fold: list(getattr(self._simulator, f"getVariations{fold.title()}")())
                for fold in FOLDS
            }
        variations: list[int] = self._shared[task][self._fold]
        return variations

    def _play(self, command: str) -> Scene:
        simulator = self._simulator
        getattr(self._ids, "count_$eq")(self._next_id)
        self._random.setSeed(self._next_seed)
        result = simulator.step(command)
        room, inventory = simulator.freeActionLook(), simulator.freeActionInventory()
        self._next_id, self._next_seed = self._ids.count(), self._random.nextLong()
        commands = self._commands(result)
        score = round(simulator.getScore(), 2)  # as the package does; -1 after a wrong `focus on`
        over = score < 0 or simulator.getCompleted()
        return Scene(result, room, inventory, commands, score, over)

    def _commands(self, result: str) -> tuple[str, ...]:
        self._random.setSeed(0)  # it draws a name for each thing that has no unique one
        listed = json.loads(self._simulator.getValidActionObjectCombinationsJSON())["validActions"]
        commands = tuple(sorted({sys.intern(entry["action"]) for entry in listed}))
        # After an ambiguous request, the commands are the numbers of its choices.
        if self._verbs is not None and not result.startswith("Ambiguous request"):
            commands = tuple(each for each in commands if each.split()[0] in self._verbs)
            if not commands:
                raise InputError(f"no command begins with one of the verbs {list(self._verbs)}")
        return commands

    def _solution(self) -> list[str]:
        solver = self._new_simulator()
        solver.load(*self._game, True)
        return list(solver.getGoldActionSequence())


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _check(
    tasks: Sequence[str], simplifications: Sequence[str], catalogue: list[dict[str, str]]
) -> None:
    if not tasks:
        raise InputError("name at least one ScienceWorld task")
    for simplification in simplifications:
        require_choice("simplification", simplification, SIMPLIFICATIONS)
    for task in tasks:
        require_choice("task", task, sorted(entry["task_name"] for entry in catalogue))
        electrical = "power-component" in task or "conductivity" in task
        if electrical and "noElectricalAction" in simplifications:
            raise InputError(f"{task} cannot be solved with noElectricalAction")
