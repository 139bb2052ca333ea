"""The decision rules that several tasks share, and the languages that they are written in."""
