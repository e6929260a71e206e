"""Studies of training, and the benchmark of stall detectors."""
