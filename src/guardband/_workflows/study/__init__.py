"""Choosing which rows of a pool to label. The argument is "A study" in docs/mathematics.md."""
