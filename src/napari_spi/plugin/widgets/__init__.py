"""Dock widgets. They gather inputs and show results; the work happens elsewhere."""
