"""Confusion tables: which metrics can occur together, and how likely they are."""

from guardband.tables._random import (
    MonteCarlo,
    expected_accuracy,
    monte_carlo,
    probability,
    sample,
)
from guardband.tables._reported import Fit, check_reported
from guardband.tables._solve import feasible_probability, from_metrics, from_rates, min_accuracy
from guardband.tables._table import Table, from_labels

__all__ = [
    "Fit",
    "MonteCarlo",
    "Table",
    "check_reported",
    "expected_accuracy",
    "feasible_probability",
    "from_labels",
    "from_metrics",
    "from_rates",
    "min_accuracy",
    "monte_carlo",
    "probability",
    "sample",
]
