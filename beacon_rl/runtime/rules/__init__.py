"""The rules by which the controller judges a run."""
