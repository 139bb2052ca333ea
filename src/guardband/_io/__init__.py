"""Reading and writing files, and counting inside the caller's data-frame engine."""
