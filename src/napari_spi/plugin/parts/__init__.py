"""The parts that every widget is built from. `panel.Panel` shows how they fit together."""
