"""Checked input, reduced to the counts or losses that the tests need."""
