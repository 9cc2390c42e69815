"""Reconstructs many captures alike: which files, what to do with each, and the run."""
