"""The stall controller. Importing it loads the standard library only."""

from beacon_rl.progress import ToolEvent, ToolSpec
from beacon_rl.runtime.calibration.profile import Profile
from beacon_rl.runtime.controller import Controller
from beacon_rl.runtime.settings import Ladder, Settings
from beacon_rl.runtime.verdicts import Alarm, Cause, Ending, Level, Report, Verdict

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
