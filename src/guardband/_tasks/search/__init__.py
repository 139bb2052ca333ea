"""From a tally of one score a row to a certified threshold. Every such task builds on this."""
