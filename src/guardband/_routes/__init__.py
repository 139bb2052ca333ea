"""The routes to a certified rule: one file for each argument in docs/mathematics.md.

`choice` picks the route and divides δ. Nothing here draws a plot, words a result or diagnoses one.
"""
