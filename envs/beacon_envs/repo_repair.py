"""RepoRepair: fix a small repository until its tests pass, within a limited context.

Twelve functions lie in three files, in an order that each task draws anew. Each has three lines
that can be wrong. An edit swaps a line with its other version, so it can break as well as fix.
"""

from typing import Any

import numpy as np

from beacon_envs.base import RulesEnv
from beacon_envs.rules import Array, Outcome, Rules, one_hot
from beacon_rl.errors import InputError
from beacon_rl.progress import ToolEvent

FUNCTIONS = (
    *("price", "tax", "discount", "weight", "volume", "stock"),
    *("refund", "points", "postage", "margin", "deposit", "credit"),
)
FILES = ("cart.py", "orders.py", "ledger.py")
PARTS = ("bound", "operator", "return")
LINES = (  # (right, wrong) for each part
    ("    for i in range(len({0}_rows)):", "    for i in range(len({0}_rows) - 1):"),
    ("        {0}_sum += {0}_rows[i]", "        {0}_sum -= {0}_rows[i]"),
    ("    return {0}_sum", "    return {0}_rows"),
)
COUNT, SPAN = len(FUNCTIONS), 5  # a place is a function's range of SPAN lines

TEST, SEARCH, READ, EDIT, LIST, NOTHING = range(6)
CALLS = [
    (TEST, 0),
    *((SEARCH, function) for function in range(COUNT)),
    *((READ, place) for place in range(COUNT)),
    *((EDIT, part) for part in range(3)),
    (LIST, 0),
]
KIND, WHICH = np.array([*CALLS, (NOTHING, 0)]).T
CONTEXT_COST = np.array([2, 1, 3, 1, 1, 0])  # by kind
BITS = 1 << np.arange(COUNT)
WRONG_PARTS = (np.arange(8)[:, None] >> np.arange(3) & 1).astype(bool)  # bits -> flags
ONE_FUNCTION = one_hot(COUNT)
MASKS = np.stack([KIND[:-1] != EDIT, np.ones(len(CALLS), dtype=bool)])  # by whether code is open


def _locate(place: int) -> tuple[str, int]:
    file, index = divmod(place, COUNT // len(FILES))
    return FILES[file], index * SPAN + 1


def _range_text(place: int) -> str:
    path, first = _locate(place)
    return f"{path}:{first}-{first + SPAN - 1}"


def _source(function: int, wrong: int) -> list[str]:
    lines = ["def {0}({0}_rows):", "    {0}_sum = 0"]
    lines += [versions[wrong >> part & 1] for part, versions in enumerate(LINES)]
    return [line.format(FUNCTIONS[function]) for line in lines]


class RepoRepair(Rules):
    presets = {"short": 2, "medium": 4, "long": 6}  # noqa: RUF012
    most_milestones = COUNT
    action_texts = [  # noqa: RUF012
        "run_tests",
        *(f"search {name}" for name in FUNCTIONS),
        *(f"read {_range_text(place)}" for place in range(COUNT)),
        *(f"edit {part}" for part in PARTS),
        "list_files",
    ]
    observation_size = 2 * COUNT + 9
    task_text = (
        "Make all tests pass. Run the tests, search for the failing function, read its lines, "
        "and edit the part that is wrong: the loop's bound, the operator or the return."
    )

    def __init__(self, num_envs: int, context: int = 24, **horizon: Any) -> None:
        if context < 8:
            raise InputError(f"context must be at least 8, to hold one repair, not {context}")
        self.context = context
        super().__init__(num_envs, **horizon)

    def expert_calls(self) -> float:
        return 1 + 4.7 * self.milestones

    def start(self) -> None:
        size = self.num_envs
        self.function_at = self.draw(0, COUNT).argsort(axis=1)
        self.place_of = self.function_at.argsort(axis=1)
        buggy = self.draw(1, COUNT).argsort(axis=1) < self.milestones
        first, second = 1 << self.choose(2, 3, COUNT), 1 << self.choose(3, 3, COUNT)
        self.wrong = buggy * (first | second * (self.draw(4, COUNT) < 0.3))  # bits of wrong parts
        self.never_passed = buggy @ BITS
        # What the context holds: the first failing, the found and the open function.
        self.failing, self.found, self.open = np.full((3, size), -1)
        self.passing, self.used = np.zeros((2, size), dtype=np.int64)
        self.edited, self.compacted = np.zeros((2, size), dtype=bool)

    def apply(self, action: Array) -> Outcome:
        kind, which = KIND[action], WHICH[action]
        test, edit = kind == TEST, (kind == EDIT) & (self.open >= 0)
        self.found = np.where(kind == SEARCH, which, self.found)
        self.open = np.where(kind == READ, self.function_at[self.rows, which], self.open)
        self.wrong[self.rows, self.open] ^= edit << which
        self.edited = (self.edited | edit) & ~test

        fails = self.wrong > 0
        failures = fails @ BITS
        self.failing = np.where(
            test, np.where(failures > 0, fails.argmax(axis=1), -1), self.failing
        )
        self.passing = np.where(test, COUNT - np.bitwise_count(failures), self.passing)
        milestone = test & (self.never_passed & ~failures > 0)
        self.never_passed = np.where(test, self.never_passed & failures, self.never_passed)
        success = test & (failures == 0)

        # An event has the action in its low 5 bits. Above them are the failing tests, a bit each,
        # or else the open function's wrong parts (3 bits) and its number.
        code = (self.open + 1) * 8 + self.wrong[self.rows, self.open]
        detail = np.where(test, failures, code * ((kind == READ) | edit))
        self.used += CONTEXT_COST[kind]
        compacted = self.used >= self.context  # the summary keeps the test report alone
        self.used[compacted], self.found[compacted], self.open[compacted] = 0, -1, -1
        self.compacted = compacted | (self.compacted & (kind == NOTHING))
        return Outcome(milestone, success, success, detail * 32 + action, compacted)

    def _wrong_in_view(self) -> Array:
        return np.asarray(
            WRONG_PARTS.take(self.wrong[self.rows, self.open] * (self.open >= 0), axis=0)
        )

    def observe(self) -> Array:
        found, is_open = self.found >= 0, self.open >= 0
        place = np.where(found, self.place_of[self.rows, self.found], -1)
        seen = np.empty((self.num_envs, self.observation_size), dtype=np.float32)
        seen[:, :COUNT] = ONE_FUNCTION.take(self.failing, axis=0)
        seen[:, COUNT:-9] = ONE_FUNCTION.take(place, axis=0)
        seen[:, -9:-6] = self._wrong_in_view()
        seen[:, -6] = found & (self.found == self.failing)
        seen[:, -5] = is_open & (self.open == self.failing)
        seen[:, -4] = is_open
        seen[:, -3] = self.edited
        seen[:, -2] = self.compacted
        seen[:, -1] = self.passing / COUNT
        return seen

    def action_mask(self) -> Array:
        return np.asarray(MASKS.take(self.open >= 0, axis=0))

    def correct_actions(self) -> Array:
        wrong = self._wrong_in_view()
        read = 1 + COUNT + self.place_of[self.rows, self.failing]
        best = np.where(self.found == self.failing, read, 1 + self.failing)
        best[self.edited | (self.failing < 0)] = 0
        correct = np.zeros((self.num_envs, len(CALLS)), dtype=bool)
        correct[self.rows, best] = ~wrong.any(axis=1)
        correct[:, KIND[:-1] == EDIT] = wrong
        return correct

    def work_left(self) -> Array:
        calls = (np.bitwise_count(self.wrong) + 3 * (self.wrong > 0)).sum(axis=1, dtype=np.int64)
        in_view = self._wrong_in_view().any(axis=1)
        found = (self.found >= 0) & (self.wrong[self.rows, self.found] > 0)
        must_test = (self.edited | (self.passing == 0) & (self.failing < 0)) & ~in_view
        return np.asarray(calls - np.where(in_view, 2, found) + must_test)

    def observation_text(self, row: int) -> str:
        failing, found, opened = self.failing[row], self.found[row], self.open[row]
        lines = ["tests: not run" if self.passing[row] == 0 else "tests: all pass"]
        if failing >= 0:
            lines = [f"tests: {self.passing[row]} of {COUNT} pass, {FUNCTIONS[failing]} fails"]
        if self.edited[row]:
            lines.append("edited since the last test run")
        if self.compacted[row]:
            lines.append("the context was compacted")
        if found >= 0:
            lines.append(f"{FUNCTIONS[found]} is at {_range_text(self.place_of[row, found])}")
        if opened >= 0:
            lines += _source(opened, self.wrong[row, opened])
        return "\n".join(lines)

    def tool_event(self, row: int, event: int) -> ToolEvent:
        detail, action = divmod(event, 32)
        kind, which = CALLS[action]
        if kind == TEST:
            return ToolEvent("run_tests", {}, _test_report(detail), is_error=detail > 0)
        if kind == LIST:
            return ToolEvent("list_files", {}, "\n".join((*FILES, "test_shop.py")), is_error=False)
        if kind == SEARCH:
            path, first = _locate(int(self.place_of[row, which]))
            text = f"{path}:{first}:{_source(which, 0)[0]}"
            return ToolEvent("search", {"pattern": f"def {FUNCTIONS[which]}"}, text, is_error=False)
        function, wrong = detail // 8 - 1, detail % 8
        if function < 0:
            text = "Error: read the code before editing it"
            return ToolEvent("edit", {"part": PARTS[which]}, text, is_error=True)
        path, first = _locate(int(self.place_of[row, function]))
        source = _source(function, wrong)
        text = "\n".join(f"{first + i}\t{line}" for i, line in enumerate(source))
        if kind == READ:
            span = {"path": path, "start": first, "end": first + SPAN - 1}
            return ToolEvent("read", span, text, is_error=False)
        old = _source(function, wrong ^ 1 << which)[2 + which]
        change = {"path": path, "old": old, "new": source[2 + which]}
        return ToolEvent("edit", change, text, is_error=False)


def _test_report(failures: int) -> str:
    lines = [
        f"test_shop.py::test_{name} {'FAILED' if failures >> i & 1 else 'PASSED'}"
        for i, name in enumerate(FUNCTIONS)
    ]
    failed = failures.bit_count()
    counts = f"{failed} failed, " * (failed > 0) + f"{COUNT - failed} passed"
    return "\n".join([*lines, f"===== {counts} in 0.02s ====="])


class RepoRepairEnv(RulesEnv):
    rules_type = RepoRepair
