"""Bounds, p-values and testing procedures: numbers in, numbers out.

Losses here lie in [0, 1], and a p-value tests the null that their mean exceeds α.
The arguments for each procedure are in docs/mathematics.md.
"""
