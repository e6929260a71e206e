"""What scripted agents know about each environment's tools."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from beacon_envs.repo_repair import RepoRepair
from beacon_envs.review_revise import REVISIONS, ReviewRevise
from beacon_envs.rules import Rules
from beacon_envs.tool_chain import OPERATIONS, ToolChain


@dataclass(frozen=True)
class Task:
    id: str
    rules: Callable[..., Rules]
    action_texts: list[str]
    look_tools: tuple[str, ...]  # they change nothing that matters
    change_tools: tuple[str, ...]
    undo_tool: str | None  # None: a change is undone by making it again
    verify_tool: str | None
    impossible: Mapping[str, Any] = field(
        default_factory=dict
    )  # settings that put the goal out of reach

    def actions(self, *tools: str | None) -> list[int]:
        return [i for i, text in enumerate(self.action_texts) if text.split()[0] in tools]

    @cached_property
    def looks(self) -> list[int]:
        return self.actions(*self.look_tools)

    @cached_property
    def changes(self) -> list[int]:
        return self.actions(*self.change_tools)

    @cached_property
    def verifications(self) -> list[int]:
        return self.actions(self.verify_tool)


TASKS = {
    "tool_chain": Task(
        "beacon/ToolChain-v0",
        ToolChain,
        ToolChain.action_texts,
        ("find_customer", "find_order", "find_invoice", "search_archive", "read_docs", "read_feed"),
        OPERATIONS,
        undo_tool="rollback",
        verify_tool=None,
    ),
    "repo_repair": Task(
        "beacon/RepoRepair-v0",
        RepoRepair,
        RepoRepair.action_texts,
        ("search", "read", "list_files", "run_tests"),
        ("edit",),
        undo_tool=None,
        verify_tool="run_tests",
    ),
    "review_revise": Task(
        "beacon/ReviewRevise-v0",
        ReviewRevise,
        ReviewRevise.action_texts,
        ("open", "style_guide", "check"),
        REVISIONS,
        undo_tool="restore",
        verify_tool="check",
        impossible={"unreachable_rate": 1.0},
    ),
}
