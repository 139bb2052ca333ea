"""Watching a deployed rule for evidence that its promise no longer holds."""
