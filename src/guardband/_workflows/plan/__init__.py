"""Estimating how many labels a promise takes."""
