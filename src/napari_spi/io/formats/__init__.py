"""The file formats: each `Format` at the top level of a module here."""
