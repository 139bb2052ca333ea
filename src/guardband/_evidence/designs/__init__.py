"""One file for each way in which rows with one score can be sampled and counted."""
