"""The one reader behind every command, and the writers behind ``apply``."""
