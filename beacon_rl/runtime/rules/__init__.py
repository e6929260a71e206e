"""The rules by which the controller judges a run. Each has a name, and stands alone."""

from beacon_rl.runtime.rules.base import Observation, Rule
from beacon_rl.runtime.rules.errors import FatalError, Retries
from beacon_rl.runtime.rules.no_effect import FlatScore, NoMilestone, UnchangedCheck
from beacon_rl.runtime.rules.nothing_new import LongWait, Refused, Stale

# Where two rules reach one level, the earlier one gives the reason.
RULES = (FatalError, Retries, FlatScore, UnchangedCheck, Stale, Refused, LongWait, NoMilestone)

__all__ = ["RULES", "Observation", "Rule"]
