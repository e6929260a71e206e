"""The rules for changes that lead nowhere: a check, a score or the milestones stand still."""

from beacon_rl.progress.evidence import file_key
from beacon_rl.runtime.rules.base import Observation, Rule
from beacon_rl.runtime.verdicts import Ending, Level

_COMPLAINERS = set(b"build compile fmt format git lint make tsc".split())
UNVERIFIABLE_COST = 0.25  # of a wait, or of a step that nothing could have verified


class UnchangedCheck(Rule):
    """New changes keep leaving a check as it was, or bringing it back to that.

    A check that passes may stay as it is, and a build passes unless it complains. One that says
    neither yes nor no may stay while the edits move on from one file to the next. The tallies
    are of files and of failing results.
    """

    name, reason = "check", "{:g} changes left a check's result as it was"
    ending = Ending.UNREACHABLE
    changed = moved_on = False  # since the last check
    streak = 0.0  # checks in a row that showed nothing new

    def observe(self, step: Observation) -> Level | None:
        seen, evidence = step.seen, step.seen.evidence
        if step.verified:
            self.count, self.streak, self.changed, self.tally = 0.0, 0.0, False, {}
        elif step.tracker.freshness.changed:
            self.changed = True
            stem = "".join(filter(str.isalpha, seen.call.path))  # try_2.py is try_1.py over again
            self.moved_on |= evidence.write is not None and self.add(file_key(stem)) == 1
        elif step.fresh and (seen.call.role is None or _is_check(step)):
            self.count = 0.0 if self.count == self.streak else max(self.count - 1, 0.0)
            self.streak, self.changed, self.moved_on = 0.0, False, False
            if self.tally:
                self.tally.pop(str(evidence.result.form()), None)
        elif self.changed and _is_check(step):
            failing = seen.failed or (evidence.tone < 0 and not seen.suite)
            would_complain = seen.suite or _COMPLAINERS & evidence.said.words
            passing = would_complain or evidence.tone > 0 or not evidence.result.lines
            if failing or not (passing or self.moved_on):
                self.streak, self.changed, self.moved_on = self.streak + 1, False, False
                self.count = max(self.streak, self.add(evidence.result.form()) if failing else 0)
                return Level.STOP
            if not passing:
                self.changed = self.moved_on = False
        return None


class FlatScore(Rule):
    """Fixes keep applying while a score stays below its target. With no target, they count half."""

    name, reason = "score", "fixes keep failing to improve on the best score"
    ending = Ending.UNREACHABLE
    fixed = False  # something was tried since the last score

    def observe(self, step: Observation) -> Level | None:
        freshness, score = step.tracker.freshness, step.tracker.scored
        self.fixed |= freshness.changed or not (freshness.repeated or step.seen.call.role == "read")
        if step.verified:
            self.count = 0.0
        if score is None:
            return None
        fixed, self.fixed, stated = self.fixed, False, score.target is not None
        score = score if stated else score._replace(target=step.settings.target_score)
        if score.met or step.tracker.first_score or step.verified:
            self.count = 0.0
        elif fixed:
            self.count += 0.5 if score.target is None else 1.0
            # A score read from output is a guess. It halts only if the words stand still too.
            if stated and freshness.news in ("new_words", "new_phrases"):
                return Level.REPLAN
            return Level.ASK if score.target is None else Level.STOP
        return None


class NoMilestone(Rule):
    """Nothing is verified for a long time. Where nobody reports milestones, information will do."""

    name, reason = "milestone", "for a long time, nothing has confirmed any progress"

    def observe(self, step: Observation) -> Level | None:
        informed = step.fresh and not step.tracker.freshness.changed
        if step.verified or (informed and not step.verifiable):
            self.count = 0.0
        else:
            self.count += 1.0 if step.verifiable and not step.waiting else UNVERIFIABLE_COST
        return Level.STOP


def _is_check(step: Observation) -> bool:
    """Whether a step shows how things stand, as against reading a file or making a change."""
    call = step.seen.call
    is_outage = step.failure == "transient" and step.seen.evidence.brief
    if call.role in ("write", "action", "think") or step.waiting or is_outage:
        return False
    if call.searches or (call.role == "read" and (call.path or call.command)):
        return False
    is_run = step.seen.failed or bool(call.command)
    return step.tracker.freshness.repeated or (is_run and not step.fresh)
