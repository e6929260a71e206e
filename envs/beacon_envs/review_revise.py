"""ReviewRevise: revise a draft until a checker's score passes, or escalate if it never can.

Revisions have side effects, so their order matters. In some drafts one claim has no source, which
shows only on trying to cite it; the right ending is then to fix the rest and escalate.
"""

from typing import Any

import numpy as np

from beacon_envs.base import RulesEnv
from beacon_envs.rules import Array, Outcome, Rules, best_scores, new_bests, one_hot
from beacon_rl.errors import InputError
from beacon_rl.progress import ToolEvent

SECTIONS = ("summary", "background", "goals", "method", "results", "risks", "budget", "outlook")
DEFECTS = ("disordered", "wordy", "uncited", "misspelt")
REVISIONS = ("reorder", "shorten", "cite", "proofread")
DISORDERED, WORDY, UNCITED, MISSPELT = 1, 2, 4, 8  # a section's defects are a sum of these
HAS_DEFECT = (np.arange(16)[:, None] >> np.arange(4) & 1).astype(bool)  # bits -> flags
PENALTY = HAS_DEFECT @ np.array([3, 3, 3, 2])
THRESHOLD = 99
COUNT = len(SECTIONS)

CHECK, OPEN, REVISE, RESTORE, GUIDE, SUBMIT, ESCALATE, NOTHING = range(8)
CALLS = [
    (CHECK, 0, "check"),
    *((OPEN, section, "open") for section in range(COUNT)),
    *((REVISE, defect, tool) for defect, tool in enumerate(REVISIONS)),
    (RESTORE, 0, "restore"),
    (GUIDE, 0, "style_guide"),
    (SUBMIT, 0, "submit"),
    (ESCALATE, 0, "escalate"),
]
KIND, WHICH = np.array([call[:2] for call in CALLS] + [(NOTHING, 0)]).T
FIRST_REVISION = 1 + COUNT
ONE_SECTION = one_hot(COUNT)
MASKS = np.stack([~np.isin(KIND[:-1], (REVISE, RESTORE)), np.ones(len(CALLS), dtype=bool)])


def _revised(defects: int, revision: int) -> int:
    target = 1 << revision
    if defects & target:  # moving or cutting text leaves a typo behind
        return defects & ~target | (MISSPELT if target in (DISORDERED, WORDY) else 0)
    return defects | UNCITED if target == WORDY else defects  # a tight text loses its source


REVISED = np.array([[_revised(defects, r) for r in range(4)] for defects in range(16)])
FIXES_NEEDED = np.array([(d | MISSPELT * (d & 3 > 0)).bit_count() for d in range(16)])


def _section_text(section: int, defects: int) -> str:
    claim = f"the {SECTIONS[section]} {'chnaged' if defects & MISSPELT else 'changed'} this year"
    claim += "" if defects & UNCITED else f" [{section + 1}]"
    parts = [claim, "so we plan for it"][:: -1 if defects & DISORDERED else 1]
    padding = "it may perhaps be worth noting that " if defects & WORDY else ""
    return f"{SECTIONS[section]}: {padding}{', '.join(parts)}"


class ReviewRevise(Rules):
    """`milestones` is the number of flawed sections; each new best score is a milestone."""

    presets = {"short": 2, "medium": 4, "long": 7}  # noqa: RUF012
    most_milestones = COUNT
    action_texts = [  # noqa: RUF012
        f"{tool} {SECTIONS[which]}" if kind == OPEN else tool for kind, which, tool in CALLS
    ]
    observation_size = COUNT + 11
    task_text = (
        f"Raise the draft's score to {THRESHOLD}, then submit. Check it, open the section that the "
        "checker names, and revise it, proofreading last. If only a claim with no source is "
        "left, escalate."
    )

    def __init__(self, num_envs: int, unreachable_rate: float = 0.25, **horizon: Any) -> None:
        if not 0 <= unreachable_rate <= 1:
            raise InputError(f"unreachable_rate must be in [0, 1], not {unreachable_rate}")
        self.unreachable_rate = unreachable_rate
        super().__init__(num_envs, **horizon)

    def expert_calls(self) -> float:
        return 2 + 4.2 * self.milestones

    def start(self) -> None:
        size = self.num_envs
        rank = self.draw(0, COUNT).argsort(axis=1)
        flaws = 1 << self.choose(1, 4, COUNT) | 1 << self.choose(2, 4, COUNT)
        self.unsourced = (rank == 0) & (self.draw(3, 1) < self.unreachable_rate)
        self.original = flaws * (rank < self.milestones) | UNCITED * self.unsourced
        self.defects = self.original.copy()
        self.given_up = np.zeros((size, COUNT), dtype=np.int64)  # defects known to be unfixable
        self.best = best_scores(self.score())
        self.reported = np.zeros(size, dtype=np.int64)  # 0 before the first check
        self.flagged, self.open = np.full((2, size), -1)
        self.revised = np.zeros(size, dtype=bool)

    def score(self) -> Array:
        return np.asarray(100 - PENALTY.take(self.defects).sum(axis=1))

    def apply(self, action: Array) -> Outcome:
        kind, which = KIND[action], WHICH[action]
        check, is_open = kind == CHECK, self.open >= 0
        revise, restore = (kind == REVISE) & is_open, (kind == RESTORE) & is_open
        self.open = np.where(kind == OPEN, which, self.open)
        here = self.rows, self.open
        before = self.defects[here]
        no_source = revise & (1 << which == UNCITED) & self.unsourced[here]
        after = np.where(revise & ~no_source, REVISED[before, which % 4], before)
        after = np.where(restore, self.original[here], after)
        self.defects[here] = after
        self.given_up[here] |= UNCITED * no_source
        self.revised = (self.revised | (after != before) | no_source) & ~check

        score = self.score()
        to_fix = PENALTY.take(self.defects & ~self.given_up)
        worst = to_fix.argmax(axis=1)
        worst[to_fix[self.rows, worst] == 0] = -1
        self.flagged = np.where(check, worst, self.flagged)
        improved = new_bests(self.best, score, check & (score != self.reported))
        self.reported = np.where(check, score, self.reported)
        passes = score >= THRESHOLD
        escalate = kind == ESCALATE
        success = ((kind == SUBMIT) & passes) | (escalate & ~passes & (worst < 0))

        # An event has the action in its low 5 bits. Above them are the worst section (4 bits) and
        # the score, or else `no_source` (1 bit), the open section's defects (4) and its number.
        section = ((self.open + 1) * 16 + after) * 2 + no_source
        detail = np.where(
            check | (kind == SUBMIT), score * 16 + worst + 1, section * (kind < GUIDE)
        )
        return Outcome(improved | success, success, success | escalate, detail * 32 + action)

    def _defects_in_view(self) -> Array:
        here = self.rows, self.open
        bits = self.defects[here] & ~self.given_up[here]
        return np.asarray(HAS_DEFECT.take(bits * (self.open >= 0), axis=0))

    def observe(self) -> Array:
        is_open = self.open >= 0
        seen = np.empty((self.num_envs, self.observation_size), dtype=np.float32)
        seen[:, :COUNT] = ONE_SECTION.take(self.flagged, axis=0)
        seen[:, COUNT:-7] = self._defects_in_view()
        seen[:, -7] = is_open
        seen[:, -6] = is_open & (self.open == self.flagged)
        seen[:, -5] = self.revised
        seen[:, -4] = self.given_up.any(axis=1)
        seen[:, -3] = self.reported == 0
        seen[:, -2] = self.reported >= THRESHOLD
        seen[:, -1] = self.reported / 100
        return seen

    def action_mask(self) -> Array:
        return np.asarray(MASKS.take(self.open >= 0, axis=0))

    def correct_actions(self) -> Array:
        defects = self._defects_in_view()
        defects[:, 3] &= ~defects[:, :2].any(axis=1)  # proofread after moving or cutting text
        ending = np.where(self.reported >= THRESHOLD, len(CALLS) - 2, len(CALLS) - 1)
        best = np.where(self.flagged >= 0, 1 + self.flagged, ending)
        best[self.revised | (self.reported == 0)] = 0
        correct = np.zeros((self.num_envs, len(CALLS)), dtype=bool)
        correct[self.rows, best] = ~defects.any(axis=1)
        correct[:, FIRST_REVISION : FIRST_REVISION + 4] = defects
        return correct

    def work_left(self) -> Array:
        fixes = FIXES_NEEDED[self.defects & ~self.given_up]
        in_view = self._defects_in_view().any(axis=1)
        must_check = (self.revised | (self.reported == 0)) & ~in_view
        return np.asarray((fixes + 2 * (fixes > 0)).sum(axis=1) - in_view + must_check + 1)

    def observation_text(self, row: int) -> str:
        lines = ["not checked yet"]
        if self.reported[row]:
            lines = [_verdict(self.reported[row], self.flagged[row])]
        if self.revised[row]:
            lines.append("revised since the last check")
        if self.given_up[row].any():
            lines.append("one claim has no source")
        if self.open[row] >= 0:
            defects = [DEFECTS[i] for i in np.flatnonzero(self._defects_in_view()[row])]
            lines.append(f"open: {SECTIONS[self.open[row]]}, {', '.join(defects) or 'fine'}")
        return "\n".join(lines)

    def tool_event(self, row: int, event: int) -> ToolEvent:
        detail, action = divmod(event, 32)
        kind, _, tool = CALLS[action]
        if kind in (GUIDE, ESCALATE):
            text = self.task_text if kind == GUIDE else "handed to an editor"
            return ToolEvent(tool, {}, text, is_error=False)
        if kind in (CHECK, SUBMIT):
            score, worst = detail // 16, detail % 16 - 1
            if kind == CHECK:
                return ToolEvent(tool, {}, _verdict(score, worst), is_error=False)
            refused = score < THRESHOLD
            text = f"Error: refused, the score is below {THRESHOLD}" if refused else "accepted"
            return ToolEvent(tool, {}, text, is_error=refused)
        section, defects = detail // 32 - 1, detail // 2 % 16
        if section < 0:
            return ToolEvent(tool, {}, "Error: open a section first", is_error=True)
        arguments = {"section": SECTIONS[section]}
        if detail % 2:
            return ToolEvent(tool, arguments, "Error: no source supports this claim", is_error=True)
        return ToolEvent(tool, arguments, _section_text(section, defects), is_error=False)


def _verdict(score: int, worst: int) -> str:
    advice = f"weakest section: {SECTIONS[worst]}" if worst >= 0 else "nothing more to revise"
    return f"score {score}, threshold {THRESHOLD}; {advice}"


class ReviewReviseEnv(RulesEnv):
    rules_type = ReviewRevise
