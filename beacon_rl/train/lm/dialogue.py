"""The text of one turn: the prompt for a state, and the action that a reply names."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

from beacon_rl.errors import InputError

TEMPLATE = """{task}

{observation}

Admissible actions:
{actions}

Reply with one admissible action between <action> and </action>."""


@dataclass
class Dialogue:
    template: str = TEMPLATE
    listed_actions: int = 100  # a longer list is cut to examples of each verb
    invalid_penalty: float = 0.1  # taken from the reward of a turn that names no action
    max_turns: int | None = None  # valid or not; None: the environment's step limit

    def __post_init__(self) -> None:
        try:
            self.template.format(task="", observation="", actions="")
        except (LookupError, ValueError, AttributeError) as error:
            raise InputError(
                "the template may name {task}, {observation} and {actions}, and needs other "
                f"braces doubled ({error!r})"
            ) from None
        if not 0 <= self.invalid_penalty < float("inf"):
            raise InputError(f"invalid_penalty must be 0 or more, not {self.invalid_penalty}")
        if self.listed_actions < 1 or (self.max_turns is not None and self.max_turns < 1):
            raise InputError("listed_actions and max_turns must be at least 1")

    def prompt(self, task: str, observation: str, actions: Mapping[str, int]) -> str:
        listed = list(actions)
        if (left_out := len(listed) - self.listed_actions) > 0:
            listed = _examples(listed, self.listed_actions)
            listed.append(f"(and {left_out} more of these forms)")
        return self.template.format(task=task, observation=observation, actions="\n".join(listed))


def parse_reply(reply: str, actions: Mapping[str, int]) -> int | None:
    """The action in the reply's last <action> tag or else on its first line, after any thinking.

    Case, spacing and wrapping punctuation are forgiven unless they tell two actions apart.
    """
    answer = reply.rpartition("</think>")[2]
    if "<think>" in answer:  # it ran out of tokens while thinking
        return None
    named = answer.rpartition("<action>")[2].partition("</action>")[0].strip()
    if named in actions:
        return actions[named]
    wanted = _plain(named.partition("\n")[0])
    matches = [index for text, index in actions.items() if _plain(text) == wanted]
    return matches[0] if len(matches) == 1 else None


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).removeprefix("action:").strip(" `'\"*.")


def _examples(actions: list[str], count: int) -> list[str]:
    """`count` actions, taken from each verb in turn."""
    by_verb: dict[str, list[str]] = {}
    for action in actions:
        by_verb.setdefault(action.partition(" ")[0], []).append(action)
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(*by_verb.values()))
    return sorted(itertools.islice(filter(None, in_turn), count))
