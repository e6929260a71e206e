"""Errors that a retry may fix, errors that it cannot, and how long to back off."""

from dataclasses import dataclass, field
from typing import Literal

from beacon_rl.progress.bounded import trim
from beacon_rl.progress.patterns import lazy
from beacon_rl.progress.tracker import Reading

FailureKind = Literal["transient", "permanent"]

FIRST_DELAY, MAX_DELAY, MAX_ASKED_DELAY = 1.0, 60.0, 3600.0
MAX_LENGTH = 1000  # a longer failure is a program's output, which may mention anything
MAX_TOOLS = 100

_STATUS = r"(?:^|http\S{0,4}|status|(?<!exit )code|error|fehler|erreur)\W{0,4}"
_TRANSIENT = lazy(
    _STATUS + r"(?:408|429|50[234]|529)\b|too many requests|rate.?limit|service unavailable"
    r"|bad gateway|temporarily unavailable|overloaded|timed out|timeout ?(?:error|exce|expired)"
    r"|(?:read|connect\w{0,3}|request|gateway|error:?) ?time-?out|deadline exceeded"
    r"|connection reset|etimedout|econnreset"
)
_PERMANENT = lazy(
    _STATUS + r"40[13]\b|unauthori[sz]ed|403 forbidden|invalid.api.key|authentication failed"
    r"|\(publickey|schema (?:mismatch|validation)|(?:match|against) (?:the )?schema"
    r"|validation ?error"
)
_RETRY_AFTER = lazy(r"(?:retry.?after|(?:retry|try again) in)\W{0,4}(\d{1,6}(?:\.\d+)?) ?(m?s?)")


def kind_of_failure(seen: Reading) -> FailureKind | None:
    """What kind of outside error a step met, if it met one."""
    refused = seen.evidence.failed or (seen.evidence.tone < 0 and seen.evidence.brief)
    if not refused or seen.suite or len(seen.output) > MAX_LENGTH:
        return None
    text = seen.output.lower()
    if _TRANSIENT().search(text):  # first, since some services report a rate limit as 403
        return "transient"
    return "permanent" if _PERMANENT().search(text) else None


@dataclass
class BackOff:
    """When each tool that met a transient error may be called again."""

    failures: dict[str, int] = field(default_factory=dict)
    not_before: dict[str, float] = field(default_factory=dict)

    def observe(self, seen: Reading, failure: FailureKind | None, now: float) -> None:
        tool = seen.tool
        if failure == "transient" and seen.call.role != "wait":
            earlier = self.failures.get(tool, 0)
            delay = min(FIRST_DELAY * 2 ** min(earlier, 30), MAX_DELAY)
            if asked := _RETRY_AFTER().search(seen.output.lower()):
                seconds = float(asked[1]) * {"ms": 0.001, "m": 60}.get(asked[2], 1)
                delay = max(delay, min(seconds, MAX_ASKED_DELAY))
            self.failures[tool], self.not_before[tool] = earlier + 1, now + delay
            trim(self.failures, MAX_TOOLS)
            trim(self.not_before, MAX_TOOLS)
        elif not seen.failed:
            self.failures.pop(tool, None)
            self.not_before.pop(tool, None)

    def delay(self, tool: str, now: float) -> float | None:
        left = self.not_before.get(tool, now) - now
        return left if left > 0 else None
