"""Calibrating the controller on past runs. `features` and `profile` need no NumPy."""
