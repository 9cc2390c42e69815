"""Reconstruction: the registry, the run loop, the spectral wrapper and the methods."""
