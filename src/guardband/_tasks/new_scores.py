"""Rows with no label yet, as a monitor compares them with a reference sample."""

from typing import Any

import numpy as np

from guardband._base.arrays import as_array, positive_columns, same_length
from guardband._base.errors import InputError
from guardband._base.labels import as_groups
from guardband._certificate import deciding, tiered
from guardband._certificate.contents import Contents
from guardband._certificate.rules import (
    Answering,
    Bands,
    ByClass,
    OneThreshold,
    ScoreRule,
    Tiers,
)
from guardband._data import tiers
from guardband._data.columns import as_units
from guardband._data.design import RandomRows
from guardband._routes import drift
from guardband._routes.drift import Drift, Unlabelled
from guardband._stats.seeding import generator


def reference_in(cert: Contents, rate: float) -> Drift | None:
    """None unless the certificate's rows were one plain sample, none left out of it."""
    profile, table, rule = cert.profile, cert.table, cert.rule
    if profile is None or table is None or not isinstance(rule, OneThreshold):
        return None
    if not isinstance(cert.design, RandomRows) or cert.parts:
        return None
    if cert.counts.get("left_out", 0) > cert.counts.get("blank_scores", 0):
        return None
    oriented = profile.negated() if rule.lower_is_positive else profile
    reached = np.add(profile.positives, profile.negatives).tolist()
    decided = {_verb(rule): round(table.tp + table.fp)}
    return drift.from_counts(oriented.thresholds, reached, decided, cert.counts["rows"], rate)


def unlabelled(cert: Contents, y_score: Any, groups: Any, units: Any) -> Unlabelled:
    """One row of each unit is taken at random, so that those taken are independent."""
    if units is None and getattr(cert.design, "units", None):
        raise InputError("This certificate has several rows to a unit. Give each row's unit too.")
    if units is not None and not getattr(cert.design, "units", None):
        raise InputError("This certificate has no units. Feed rows as they were certified.")
    if isinstance(cert.rule, Tiers):
        rows = _of_tiers(tiered.usable(cert, groups), y_score)
    else:
        rule = deciding.usable_rule(cert, groups is not None)
        rows = _of_sets(rule, y_score) if rule.decides_cells else _of_rows(rule, y_score, groups)
    same_length(y_score=rows.scores)
    codes = as_units(units, np.ones(len(rows.scores), dtype=bool))
    if codes is None:
        return rows
    order = generator(cert.seed, rows.scores, codes).permutation(len(codes))
    taken = order[np.unique(codes[order], return_index=True)[1]]
    return Unlabelled(rows.scores[taken], {n: each[taken] for n, each in rows.decisions.items()})


def _verb(rule: ScoreRule) -> str:
    return "accepted" if isinstance(rule, Answering) else "flagged"


def _of_rows(rule: ScoreRule, y_score: Any, groups: Any) -> Unlabelled:
    scores = rule.scores_of(y_score).astype(np.float64)
    names, codes = ((), None) if groups is None or rule.allows_groups else as_groups(groups)
    same_length(y_score=scores, groups=scores if codes is None else codes)
    decided_by: Any = scores
    if isinstance(rule, ByClass):
        if as_array(y_score, "y_score").ndim != 2:
            raise InputError("Each class has its own threshold. Pass rows × classes of scores.")
        decided_by = rule.class_scores(y_score)
    values = deciding.decide(rule, decided_by, names, codes).values
    if isinstance(rule, Bands):
        decisions = {"accepted": values == "accept", "rejected": values == "reject"}
    else:
        decisions = {_verb(rule): values}
    return Unlabelled(0.0 - scores if rule.lower_is_positive else scores, decisions)


def _of_sets(rule: ScoreRule, y_score: Any) -> Unlabelled:
    """A row's score is how many of its labels or pixels are included."""
    y_score = positive_columns(y_score)
    tables: Any = [y_score]
    if isinstance(y_score, list | tuple) or np.ndim(y_score) > 2:  # images may be ragged, or huge
        tables = (as_array(row, "Each row of y_score")[None] for row in y_score)
    sizes = [np.zeros(0)]
    for table in tables:
        included = deciding.decide(rule, rule.scores_of(table)).values
        if included.ndim < 2:
            raise InputError("Pass rows × labels of scores, or an image for each row.")
        sizes.append(included.sum(axis=tuple(range(1, included.ndim))))
    return Unlabelled(np.concatenate(sizes), {})


def _of_tiers(rule: Tiers, sure: Any) -> Unlabelled:
    """A row's score is its confidence at the first tier that is not skipped."""
    table = tiers.confidences(sure, rule.names[:-1], blanks=True)
    used = [index for index, each in enumerate(rule.thresholds) if each is not None]
    if not used:
        raise InputError("This cascade sends every row to its last tier, so no score can move it.")
    tier = tiered.tiers_of(rule, table)
    if (tier < 0).any():
        raise InputError(
            f"Row {int(tier.argmin())} lacks the confidence of a tier that it reached."
        )
    scores = table[:, used[0]].astype(np.float64)
    decisions = {f"answered by tier {rule.names[index]}": tier == index for index in used}
    return Unlabelled(0.0 - scores if rule.lower_is_positive else scores, decisions)
