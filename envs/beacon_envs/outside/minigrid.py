"""MiniGrid's DoorKey and KeyCorridor, with milestones from the key and the locked door."""

import hashlib
from collections import OrderedDict
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from beacon_envs.outside.checks import require_choice, require_package, require_positive
from beacon_envs.outside.minigrid_expert import MazeState, Tile, best_action, cell_kinds
from beacon_envs.protocols import SUCCESS_REWARD
from beacon_envs.success import Info
from beacon_envs.wrappers import PredicateMilestones
from beacon_rl.errors import InputError

View = NDArray[np.float32]

_TEST_SHARE = 5  # one layout in this many is held out
_MAX_DRAWS = 200
_MAX_VIEWS = 2**15
_views: OrderedDict[MazeState, NDArray[np.bool_]] = OrderedDict()


def make(**kwargs: Any) -> gym.Env[Any, Any]:
    """`MiniGrid(**kwargs)` with milestones: key picked up, door unlocked, task done."""
    game = MiniGrid(**kwargs)
    return PredicateMilestones(
        game,
        {
            "key": lambda env, view, info: game.situation.carried == "key",
            "door": lambda env, view, info: Tile.LOCKED_DOOR not in game.situation.cells,
            "done": lambda env, view, info: info["is_success"],
        },
    )


class MiniGrid(gym.Env[View, np.int64]):
    """MiniGrid's own rules, 7 actions and 7 x 7 view, flattened to one flag a kind of cell.

    `fold` is "train", "test" or "all". A layout (walls, doors and objects, whatever their colours
    and wherever the agent starts) belongs to one fold only.
    """

    def __init__(
        self, task: str = "DoorKey-8x8", fold: str = "train", max_steps: int | None = None
    ) -> None:
        require_package("minigrid", "minigrid")
        import minigrid  # noqa: F401  (registers its environments)

        prefixes = ("MiniGrid-DoorKey", "MiniGrid-KeyCorridor")
        ids = {
            name[len("MiniGrid-") : -3]: name for name in gym.registry if name.startswith(prefixes)
        }
        require_choice("task", task, ids)
        require_choice("fold", fold, ("train", "test", "all"))
        if max_steps is not None:
            require_positive("max_steps", max_steps)
        self._task, self._fold = task, fold
        self.task_split = None if fold == "all" else fold
        game: Any = gym.make(ids[task], max_steps=max_steps).unwrapped
        self.game = game
        # Drawing the view is nine tenths of a step, so it is done only for new situations.
        self._draw_view, game.gen_obs = game.gen_obs, dict
        self.action_space = gym.spaces.Discrete(game.action_space.n)
        size = game.agent_view_size**2 * (len(Tile) - 1) + 4
        self.observation_space = gym.spaces.Box(0, 1, (size,), np.float32)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[View, Info]:
        super().reset(seed=seed)
        self.game.np_random = self.np_random
        for _ in range(_MAX_DRAWS):
            self.game.reset()
            cells = self._cells()
            if self._fold in ("all", _fold_of(cells)):
                return self._observe(cells), {"is_success": False}
        raise InputError(
            f"{self._task} has too few layouts for a {self._fold} fold; take a larger grid, or "
            "fold=all for training and evaluation alike"
        )

    def step(self, action: np.int64 | int) -> tuple[View, float, bool, bool, Info]:
        game = self.game
        carried = game.carrying
        _, reward, terminated, truncated, _ = game.step(action)
        changed = game.carrying is not carried or (
            action == game.actions.toggle and self._at_door()
        )
        view = self._observe(self._cells() if changed else self.situation.cells)
        won, truncated = bool(reward > 0), truncated and not terminated
        return view, SUCCESS_REWARD * won, terminated, truncated, {"is_success": won}

    def expert_action(self) -> int:
        return best_action(self.situation)

    def _at_door(self) -> bool:
        ahead = self.game.grid.get(*self.game.front_pos)
        return ahead is not None and ahead.type == "door"

    def _cells(self) -> bytes:
        return cell_kinds(self.game.grid.encode()).T.tobytes()

    def _observe(self, cells: bytes) -> View:
        game = self.game
        x, y = game.agent_pos
        carried = game.carrying.type if game.carrying else None
        self.situation = MazeState(
            cells, game.width, int(y * game.width + x), int(game.agent_dir), carried
        )
        flags = _views.get(self.situation)
        if flags is None:
            kinds = cell_kinds(self._draw_view()["image"]).reshape(-1, 1)
            seen = kinds == np.arange(1, len(Tile))
            flags = _views[self.situation] = np.append(seen, np.arange(4) == game.agent_dir)
            if len(_views) > _MAX_VIEWS:
                _views.popitem(last=False)
        return flags.astype(np.float32)


def _fold_of(cells: bytes) -> str:
    number = int.from_bytes(hashlib.sha256(cells).digest())
    return "train" if number % _TEST_SHARE else "test"
