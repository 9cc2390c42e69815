"""Solves the bands of a cube together, for every method: a few images, each with its spectrum."""
