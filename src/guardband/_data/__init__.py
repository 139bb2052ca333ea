"""Checked input: requirements, the design, and the counts or losses that the tests need."""
