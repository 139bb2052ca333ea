"""The steps from input to certificate, and the interface that a task implements."""
