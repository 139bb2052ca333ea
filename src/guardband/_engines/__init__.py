"""Counting inside the caller's engine, so that only tallies come back."""
