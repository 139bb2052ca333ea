"""The certification methods: one file for each argument in docs/mathematics.md.

Nothing here draws a plot, words a result or diagnoses one.
"""
