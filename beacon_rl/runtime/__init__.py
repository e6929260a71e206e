"""The stall controller. Importing it loads the standard library only."""

from typing import TYPE_CHECKING

from beacon_rl.progress import ToolEvent, ToolSpec
from beacon_rl.runtime.controller import Controller
from beacon_rl.runtime.settings import Ladder, Settings
from beacon_rl.runtime.verdicts import Alarm, Cause, Ending, Level, Report, Verdict

if TYPE_CHECKING:
    from beacon_rl.runtime.calibration.profile import Profile

__all__ = [
    "Alarm",
    "Cause",
    "Controller",
    "Ending",
    "Ladder",
    "Level",
    "Profile",
    "Report",
    "Settings",
    "ToolEvent",
    "ToolSpec",
    "Verdict",
]


def __getattr__(name: str) -> type:
    """A hook starts afresh for each call and seldom has a profile, so that is loaded on demand."""
    if name != "Profile":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from beacon_rl.runtime.calibration.profile import Profile

    return Profile
