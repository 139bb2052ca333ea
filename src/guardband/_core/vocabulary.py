"""The words for metrics, tests and rows, and how figures are written."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from guardband._core.errors import percent
from guardband._core.metrics import beta_in
from guardband._core.requirements import (
    FLAGGED,
    NEGATIVES,
    POSITIVES,
    UNFLAGGED,
    Requirement,
    split_share,
)

BOUND_NAMES = {
    "dirichlet": "the Dirichlet test",
    "wsr": "the Waudby-Smith-Ramdas bound",
    "hoeffding": "Hoeffding's bound",
    "bernstein": "the empirical Bernstein bound",
    "hoeffding_bentkus": "the Hoeffding-Bentkus bound",
    "binomial": "exact binomial tests",
}
PROCEDURE_NAMES = {
    "holm": "Holm's procedure",
    "bonferroni": "Bonferroni's correction",
    "fixed_sequence": "a fixed sequence",
    "pilot": "an order learned on a pilot share",
}
_METRIC_NAMES = {
    "fpr": "false-positive rate",
    "fnr": "false-negative rate",
    "npv": "negative predictive value",
    "cost": "mean cost",
    "saving": "saving against the last tier alone",
    "iou": "IoU",
    "flagged": "share flagged",
    "accepted": "share accepted",
    "reviewed": "share reviewed",
    "rejected": "share rejected",
    "set_size": "labels a row",
    "hit_rate": "hit rate",
    "clean_rate": "clean rate",
    "fp_per_unit": "false positives per unit",
}
AMOUNTS = ("cost", "set_size", "fp_per_unit")  # the metrics that are not shares


class MethodInfo(NamedTuple):
    """How a certificate names and describes a method."""

    name: str
    description: str
    uses_seed: bool = False
    test: Literal["binomial", "dirichlet"] | None = None  # with None, design and metric decide
    tests_few_candidates: bool = False  # as opposed to every threshold
    needs_monotone_loss: bool = False
    risk_note: str = ""  # how to read the plot of the risk
    published_in: str = ""  # with none, the proof is this project's own


def unit_noun(name: str | None, row: str = "row") -> str:
    """Return the word for one unit, which must differ from that for a ``row``.

    Other names than these are columns', and may have no plural.
    """
    return name if name in ("image", "volume", "document") and name != row else "unit"


class Nouns(NamedTuple):
    """What the rows and their labels are called, such as image and pixel."""

    row: str
    label: str
    flagged: str = "flagged"

    @classmethod
    def from_terms(cls, terms: Mapping[str, str]) -> "Nouns":
        return cls(
            terms.get("row", "row"), terms.get("label", "label"), terms.get("marked", "flagged")
        )


@dataclass(frozen=True, kw_only=True)
class Vocabulary:
    """The words in which tasks differ. The defaults are those for flagging rows."""

    subjects: Mapping[str, str] = field(default_factory=dict)  # in the headline; {} is the metric
    positives: str = "positive"  # as in "40 of them positive"
    table_columns: tuple[str, str] = ("Positive", "Negative")
    table_rows: tuple[str, str] = ("Flagged", "Not flagged")
    # The metric along x and the one along y of the model's curve, if not ROC or precision-recall.
    curve_axes: Mapping[str, str] | None = None
    # An audit shows these only where they are required, as they follow from others.
    implied_metrics: tuple[str, ...] = ("fpr", "fnr", "iou", "error")
    margin_metrics: tuple[str, ...] = ("recall", "specificity")  # that one margin applies to
    has_true_negatives: bool = True  # a detector has none: no one lists the boxes not drawn
    # What one row is called, among the rows in these cells of the table.
    rows_in: Mapping[frozenset[str], str] = field(
        default_factory=lambda: {
            FLAGGED: "flagged row",
            UNFLAGGED: "unflagged row",
            POSITIVES: "positive row",
            NEGATIVES: "negative row",
            FLAGGED | POSITIVES: "positive or flagged row",
        }
    )

    def subject(self, metric: str, terms: Mapping[str, str]) -> str:
        """Name a metric in a headline. For a share of units, name what is measured in each."""
        if each := split_share(metric)[1]:
            metric = each.metric
        return self.subjects.get(metric, "{}").format(metric_name(metric, terms))


def metric_name(metric: str, terms: Mapping[str, str] | None = None) -> str:
    """Return a metric in words: the caller's own, if they are among a certificate's ``terms``."""
    noun, each = split_share(metric)
    if each is not None:
        name = (
            "false positives" if each.metric == "fp_per_unit" else metric_name(each.metric, terms)
        )
        return f"share of {noun} with {name} {limit_in_words(each, each.metric not in AMOUNTS)}"
    usual = metric.capitalize() if beta_in(metric) else _METRIC_NAMES.get(metric, metric)
    return (terms or {}).get(metric) or usual


def limit_in_words(requirement: Requirement, is_share: bool) -> str:
    """Write a direction and a target, as in "at least 90%"."""
    side = "at least" if requirement.direction == ">=" else "at most"
    return f"{side} {percent(requirement.target) if is_share else f'{requirement.target:.12g}'}"


def rounded_percent(share: float) -> str:
    """Write an estimated share as a percentage, with enough digits to tell it from 0% and 100%."""
    nearest, digits = min(abs(share), 1 - share), 1
    while 0 < nearest < 10.0 ** -(digits + 1) and digits < 5:
        digits += 1
    return f"{share:.{digits}%}"
