"""Modulators and detectors, real and simulated."""
