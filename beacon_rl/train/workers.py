"""Spreads the copies of a slow environment over processes, with Gymnasium's `AsyncVectorEnv`."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any

import gymnasium as gym
import numpy as np

from beacon_rl.credit.steps import Flags, Ints
from beacon_rl.errors import InputError
from beacon_rl.progress import ToolEvent
from beacon_rl.train.config import EnvConfig
from beacon_rl.train.side_by_side import Array, Environments, Result, View, leading_rule

Request = Callable[[Environments], Any]  # it is pickled, so it cannot be a lambda


class _Share(gym.Env[Any, Any]):
    """One worker's copies: those whose row leaves the remainder `index`.

    A process for each episode would be hundreds, and Gymnasium's `step` would move the episodes
    that have ended, so the workers are driven through `call`.
    """

    def __init__(self, open_copies: Callable[[], Environments], index: int) -> None:
        self.observation_space = self.action_space = gym.spaces.Discrete(1)
        self._open, self._index = open_copies, index
        self._copies: Environments | None = None

    def serve(self, requests: dict[int, Request]) -> tuple[Any, str] | InputError | None:
        """The answer to this worker's request, if it has one, and its rule for success."""
        if self._index not in requests:
            return None
        try:
            self._copies = self._copies or self._open()
            return requests[self._index](self._copies), self._copies.success_rule
        except InputError as error:  # raised here, it would be logged with a traceback
            return error

    def close(self) -> None:
        if self._copies is not None:
            self._copies.close()


class Workers(Environments):
    """What `open_copies` makes, in each of `config.workers` processes."""

    def __init__(self, open_copies: Callable[[], Environments], config: EnvConfig) -> None:
        self.capacity, self._workers = config.max_parallel, config.workers
        shares = [partial(_Share, open_copies, index) for index in range(config.workers)]
        self._vector: Any = gym.vector.AsyncVectorEnv(shares, shared_memory=False)
        try:
            self.observation_space, self.action_space, self.finite_horizon = self._ask_all(
                attrgetter("observation_space", "action_space", "finite_horizon")
            )
        except BaseException:
            self.close()
            raise

    def _call(self, requests: dict[int, Request]) -> tuple[Any, ...]:
        try:
            replies = self._vector.call("serve", requests)
        except (EOFError, ConnectionError):
            raise InputError("an environment's process died; env.workers=1 shows why") from None
        for reply in replies:
            if isinstance(reply, InputError):
                raise reply
        answers, rules = zip(*filter(None, replies), strict=True)
        self.success_rule = leading_rule({self.success_rule, *rules})
        return answers

    def _ask_all(self, request: Request) -> Any:
        """For what is the same in every worker."""
        return self._call(dict.fromkeys(range(self._workers), request))[0]

    def _ask_owners(self, rows: Ints, request: Callable[[Flags], Request]) -> tuple[Any, ...]:
        """Ask each worker that has any of `rows`. `request` is given the flags of its own."""
        owners = rows % self._workers
        return self._call({index: request(owners == index) for index in set(owners.tolist())})

    def _in_order(self, rows: Ints, parts: Any) -> Array:
        """Join the workers' answers in the order of `rows`."""
        places = np.argsort(np.argsort(rows % self._workers, kind="stable"))
        return np.asarray(np.concatenate(parts)[places])

    def _columns(self, rows: Ints, tables: Any) -> list[Array]:
        return [self._in_order(rows, parts) for parts in zip(*tables, strict=True)]

    def reset(self, seeds: Ints) -> View:
        rows = np.arange(len(seeds))
        views = self._ask_owners(rows, lambda own: methodcaller("reset", seeds[own]))
        return View(*self._columns(rows, views))

    def step(self, rows: Ints, actions: Array) -> tuple[View, Result]:
        self._stepped, local = rows, rows // self._workers
        answers = self._ask_owners(rows, lambda own: methodcaller("step", local[own], actions[own]))
        views, results = zip(*answers, strict=True)
        return View(*self._columns(rows, views)), Result(*self._columns(rows, results))

    def offers(self, method: str) -> bool:
        return bool(self._ask_all(methodcaller("offers", method)))

    def ask(self, method: str, rows: Ints) -> Array:
        local = rows // self._workers
        answers = self._ask_owners(rows, lambda own: methodcaller("ask", method, local[own]))
        return self._in_order(rows, answers)

    def events(self) -> list[ToolEvent]:
        answers = self._ask_owners(self._stepped, lambda own: methodcaller("events"))
        return list(self._in_order(self._stepped, answers))

    def close(self) -> None:
        with suppress(Exception):  # a worker may be gone already
            self._vector.close(timeout=5)
        for process in self._vector.processes:
            process.terminate()
        self._vector.closed = True
