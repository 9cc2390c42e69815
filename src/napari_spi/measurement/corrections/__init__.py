"""Corrections of raw readings: lamp drift, dropouts and clipping. Clean readings stay as they are."""
