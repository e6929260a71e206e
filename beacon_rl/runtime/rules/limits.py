"""The limits that a user sets: hard caps, and the threshold of a calibrated profile."""

from collections.abc import Mapping

from beacon_rl.runtime.calibration.profile import Profile
from beacon_rl.runtime.settings import Settings
from beacon_rl.runtime.verdicts import Ending, Finding, Level

NEAR_THRESHOLD = 0.85  # of a profile's threshold: a notice comes here, or a step before its stop


def hard_limit(settings: Settings, steps: int, seconds: float, tokens: int) -> Finding | None:
    for used, cap, unit in (
        (steps, settings.max_steps, "steps"),
        (seconds, settings.max_seconds, "seconds"),
        (tokens, settings.max_tokens, "tokens"),
    ):
        if cap is not None and used >= cap:
            return Finding(Level.STOP, f"the limit of {cap} {unit} is reached", Ending.LIMIT)
    return None


def profile_limit(profile: Profile | None, tallies: Mapping[str, float]) -> Finding | None:
    if profile is None:
        return None
    risk = profile.risk(tallies)
    if risk <= profile.threshold:
        near = risk * max(1 / NEAR_THRESHOLD, 1 + 1 / tallies["steps"]) > profile.threshold
        return Finding(Level.NOTICE, "most successful runs are done by now") if near else None
    reason = f"few successful runs get this far (risk {risk:g}, above {profile.threshold:g})"
    return Finding(Level.STOP, reason, Ending.STALLED)
