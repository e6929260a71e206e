"""Trainers for TRL. Needs the `lm` extra."""

from beacon_rl.train.lm.dialogue import Dialogue
from beacon_rl.train.lm.trainer import BeaconTrainer

__all__ = ["BeaconTrainer", "Dialogue"]
