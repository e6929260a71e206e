"""Errors that a retry may fix, errors that it cannot, and the budget for each."""

from dataclasses import dataclass, field
from typing import Literal

from beacon_rl.progress.bounded import trim
from beacon_rl.progress.patterns import lazy
from beacon_rl.runtime.rules.pressure import Judgement
from beacon_rl.runtime.verdicts import Ending, Finding, Level

FailureKind = Literal["transient", "permanent"]

FIRST_DELAY, MAX_DELAY, MAX_ASKED_DELAY = 1.0, 60.0, 3600.0
MAX_LENGTH = 1000  # a longer failure is a program's output, which may mention anything
MAX_TOOLS = 100

_STATUS = r"(?:^|http\S{0,4}|status|(?<!exit )code|error)\W{0,4}"
_TRANSIENT = lazy(
    _STATUS + r"(?:408|429|50[234]|529)\b|too many requests|rate.?limit|service unavailable"
    r"|bad gateway|temporarily unavailable|overloaded|timed out|timeout ?(?:error|exce|expired)"
    r"|(?:read|connect\w*|request|gateway|error:?) ?time-?out|deadline exceeded|connection reset"
    r"|etimedout|econnreset"
)
_PERMANENT = lazy(
    _STATUS + r"40[13]\b|unauthori[sz]ed|403 forbidden|invalid.api.key|authentication failed"
    r"|\(publickey|schema (?:mismatch|validation)|(?:match|against) (?:the )?schema"
    r"|validation ?error"
)
_RETRY_AFTER = lazy(r"(?:retry.?after|(?:retry|try again) in)\W{0,4}(\d{1,6}(?:\.\d+)?) ?(m?s?)")


def kind_of_failure(output: str) -> FailureKind | None:
    if len(output) > MAX_LENGTH:
        return None
    text = output.lower()
    if _TRANSIENT().search(text):  # first, since some services report a rate limit as 403
        return "transient"
    return "permanent" if _PERMANENT().search(text) else None


@dataclass
class Retries:
    used: dict[str, int] = field(default_factory=dict)  # by tool, since it last worked
    not_before: dict[str, float] = field(default_factory=dict)
    denials: dict[str, int] = field(default_factory=dict)  # by call, since the last progress
    strain: float = 0.0  # the share of its budget that the last step's failure has used

    def transient(
        self, tool: str, repeated: bool, budget: int, output: str, now: float
    ) -> Finding | None:
        """Charge a transient failure, and set the tool's back-off. None while within budget."""
        used = self.used[tool] = self.used.get(tool, -repeated) + repeated
        delay = min(FIRST_DELAY * 2 ** min(used, 30), MAX_DELAY)
        if asked := _RETRY_AFTER().search(output.lower()):
            seconds = float(asked[1]) * {"ms": 0.001, "m": 60}.get(asked[2], 1)
            delay = max(delay, min(seconds, MAX_ASKED_DELAY))
        self.not_before[tool] = now + delay
        trim(self.used, MAX_TOOLS)
        trim(self.not_before, MAX_TOOLS)
        self.strain = used / budget if budget else 1.0
        if used < budget:
            return None
        return Finding(Level.STOP, f"{tool} still fails after {used} retries", Ending.FATAL)

    def permanent(self, tool: str, call: int, allowed: int) -> Finding:
        count = self.denials[str(call)] = self.denials.get(str(call), 0) + 1
        trim(self.denials, MAX_TOOLS)
        self.strain = count / allowed
        level = Level.STOP if count >= allowed else Level.NOTICE
        return Finding(level, f"{tool} gives an error that no retry can fix", Ending.FATAL)

    def worked(self, tool: str, step: Judgement) -> None:
        self.used.pop(tool, None)
        self.not_before.pop(tool, None)
        if step.fresh:
            self.denials.clear()
        if step.fresh and step.blind and not step.waits:  # after a fix, a call is not a retry
            self.used.clear()

    def delay(self, tool: str, now: float) -> float | None:
        left = self.not_before.get(tool, now) - now
        return left if left > 0 else None
