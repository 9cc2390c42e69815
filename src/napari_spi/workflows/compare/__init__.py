"""Scores methods against each other: studies, their engine, tables and figures."""
