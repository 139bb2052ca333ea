"""Intervals and verdicts for a rule that was fixed beforehand."""
