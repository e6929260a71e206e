"""Fitting the controller to past runs. Only `fit` needs NumPy."""
