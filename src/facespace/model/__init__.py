"""Fit the chain, embed faces, calibrate thresholds, save and load."""
