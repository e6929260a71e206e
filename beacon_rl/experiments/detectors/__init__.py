"""The benchmark of stall detectors, on simulated episodes and on real logs."""
