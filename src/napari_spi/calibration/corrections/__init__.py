"""Corrections of lamp drift, dropouts and clipping. Clean readings stay as they are."""
