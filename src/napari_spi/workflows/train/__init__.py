"""Trains and fine-tunes the priors."""
