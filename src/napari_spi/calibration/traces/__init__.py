"""The steps of cutting a trace: its clock, the settled levels, and where the run lies."""
