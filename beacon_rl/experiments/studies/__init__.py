"""Studies: many runs from one config, and their report."""
