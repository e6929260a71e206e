"""The limits that a user sets: hard caps, and the threshold of a calibrated profile."""

from beacon_rl.runtime.calibration.features import Tallies
from beacon_rl.runtime.calibration.profile import Profile
from beacon_rl.runtime.settings import Settings
from beacon_rl.runtime.verdicts import Ending, Finding, Level


def hard_limit(settings: Settings, steps: int, seconds: float, tokens: int) -> Finding | None:
    for used, cap, unit in (
        (steps, settings.max_steps, "steps"),
        (seconds, settings.max_seconds, "seconds"),
        (tokens, settings.max_tokens, "tokens"),
    ):
        if cap is not None and used >= cap:
            return Finding(Level.STOP, f"the limit of {cap} {unit} is reached", Ending.LIMIT)
    return None


def profile_limit(profile: Profile | None, tallies: Tallies) -> Finding | None:
    if not (objection := profile and profile.objection(tallies)):
        return None
    stops, reason = objection
    return Finding(Level.STOP, reason, Ending.STALLED) if stops else Finding(Level.NOTICE, reason)
