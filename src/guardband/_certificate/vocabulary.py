"""The words for methods and metrics, and those in which the tasks differ."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from guardband._data.requirements import (
    CASCADE_METRICS,
    FLAGGED,
    NEGATIVES,
    POSITIVES,
    SELECTIVE_METRICS,
    SET_METRICS,
    UNFLAGGED,
    Goal,
    goals_of,
)
from guardband.tables._ratio import METRICS, Linear, Ratio, mean_cost

Task: TypeAlias = Literal["binary", "selective", "triage", "multilabel", "losses", "cascade"]

METHODS = {
    "rank_walk": "the rank walk with exact binomial tests",
    "probed_sequence": "exact binomial tests in a fixed sequence over the distinct scores",
    "floor_sequence": "exact binomial tests in a fixed sequence that starts near the other limit",
    "order_statistics": "an exact binomial test on order statistics",
    "weighted_walk": "the rank walk with Dirichlet tests",
    "weighted_sequence": "Dirichlet tests in a fixed sequence over the distinct scores",
    "weighted_order": "Dirichlet tests in a fixed sequence from the safe end",
    "two_tiers": "exact binomial tests in a fixed sequence, from sending everything on",
    "pilot": "Learn Then Test, in an order learned on a pilot share",
    "every_score": "Learn Then Test on every score, with Bonferroni's correction",
    "ltt": "Learn Then Test",
    "rcps": "Risk-Controlling Prediction Sets",
    "crc": "Conformal Risk Control",
}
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
    "f1": "F1",
    "cost": "mean cost",
    "saving": "saving against the last tier alone",
    "iou": "IoU",
    "flagged": "share flagged",
    "accepted": "share accepted",
    "reviewed": "share reviewed",
    "rejected": "share rejected",
    "set_size": "labels a row",
}


def name_of(metric: str, terms: Mapping[str, str] | None = None) -> str:
    """A metric in words: the caller's own, if they are among a certificate's ``terms``."""
    return (terms or {}).get(metric) or _METRIC_NAMES.get(metric, metric)


# The terms of a certificate whose rows are images.
IMAGE_TERMS = {"row": "image", "label": "pixel", "set_size": "pixels an image"}


@dataclass(frozen=True, kw_only=True)
class Vocabulary:
    function: str  # that makes such a certificate
    metrics: Mapping[str, Ratio]  # that a requirement may name
    usual_metrics: tuple[str, ...] = ()  # that are always estimated
    subjects: Mapping[str, str] = field(default_factory=dict)  # in the headline; {} is the name
    positives: str = "positive"  # as in "40 of them positive"
    one_of_class: Mapping[frozenset[str], str] = field(default_factory=dict)
    one_counted: Mapping[frozenset[str], str] = field(default_factory=dict)
    table_columns: tuple[str, str] = ("Positive", "Negative")
    table_rows: tuple[str, str] = ("Flagged", "Not flagged")


_BINARY = Vocabulary(
    function="certify",
    metrics=METRICS,
    usual_metrics=("precision", "recall", "fpr", "flagged"),
    one_of_class={POSITIVES: "positive row", NEGATIVES: "negative row"},
    one_counted={
        FLAGGED: "flagged row",
        UNFLAGGED: "unflagged row",
        POSITIVES: "positive",
        NEGATIVES: "negative",
        FLAGGED | POSITIVES: "positive or flagged row",
    },
)
VOCABULARIES: dict[Task, Vocabulary] = {
    "binary": _BINARY,
    "triage": replace(
        _BINARY,
        function="certify_triage",
        subjects={
            "precision": "{} among accepted rows",
            "npv": "{} among rejected rows",
            "reviewed": "the {}",
            "recall": "{} (reviewed positives count as found)",
            "fnr": "the share of positives rejected",
            "fpr": "the share of negatives accepted",
            "specificity": "the share of negatives not accepted",
        },
    ),
    "selective": Vocabulary(
        function="certify_selective",
        metrics=SELECTIVE_METRICS,
        usual_metrics=("accuracy", "accepted"),
        subjects=dict.fromkeys(("accuracy", "error", "precision"), "{} among accepted answers"),
        positives="answered right",
        one_of_class={POSITIVES: "right answer", NEGATIVES: "wrong answer"},
        one_counted={FLAGGED: "accepted answer"},
        table_columns=("Right", "Wrong"),
        table_rows=("Accepted", "Abstained"),
    ),
    "multilabel": Vocabulary(
        function="certify_multilabel",
        metrics=SET_METRICS,
        table_rows=("Included", "Left out"),
    ),
    "cascade": Vocabulary(
        function="certify_cascade",
        metrics=CASCADE_METRICS,
        subjects={
            "accuracy": "overall {}",
            "error": "overall {}",
            "agreement": "{} with the last tier",
        },
    ),
    "losses": Vocabulary(function="certify_losses", metrics={}),
}


def cost_in(cert: Any) -> Linear | None:
    """The mean cost, if the certificate was given costs."""
    if "cost_of_miss" not in cert.settings:
        return None
    return mean_cost(cert.settings["cost_of_miss"], cert.settings["cost_of_false_alarm"])


def goals_in(cert: Any) -> tuple[Goal, ...]:
    """The goals of a certificate about scores, as they were tested."""
    goals = goals_of(cert.requirements, VOCABULARIES[cert.task].metrics, cost_in(cert))
    if getattr(cert.design, "units", None):
        return tuple(goal.for_units() for goal in goals)
    return goals
