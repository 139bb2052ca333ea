"""Plots and the HTML report. Presentation only: no statistics."""
