"""Curves, the naive threshold, reasons and hints. Nothing here can move a threshold."""
