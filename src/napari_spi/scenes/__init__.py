"""Scenes with a known ground truth."""
