"""Trainers for TRL. Needs the `lm` extra."""

from beacon_rl.train.lm.dialogue import Dialogue  # first: it says what to install, if need be
from beacon_rl.train.lm.trainer import BeaconTrainer

from beacon_rl.integrations.trl.grpo import BeaconGRPOTrainer  # isort: skip

__all__ = ["BeaconGRPOTrainer", "BeaconTrainer", "Dialogue"]
