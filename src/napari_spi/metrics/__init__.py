"""Scores for reconstructions, with and without a reference."""
