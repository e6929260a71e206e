"""Errors that a retry may fix, errors that it cannot, and how long to back off."""

from typing import Literal

from beacon_rl.progress.patterns import lazy
from beacon_rl.progress.tracker import Reading

FailureKind = Literal["transient", "permanent"]

FIRST_DELAY, MAX_DELAY, MAX_ASKED_DELAY = 1.0, 60.0, 3600.0
MAX_LENGTH = 1000  # a longer failure is a program's output, which may mention anything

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


def back_off(error: str, retries: float) -> float:
    """The seconds to wait after a transient error: doubling, or what the server asks if longer."""
    delay = min(FIRST_DELAY * 2.0 ** min(retries, 30), MAX_DELAY)
    if asked := _RETRY_AFTER().search(error.lower()):
        seconds = float(asked[1]) * {"ms": 0.001, "m": 60}.get(asked[2], 1)
        delay = max(delay, min(seconds, MAX_ASKED_DELAY))
    return float(delay)
