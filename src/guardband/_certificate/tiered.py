"""A cascade's rule applied: to arrays, as SQL, and in each engine. It gives the answering tier."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from guardband._base.arrays import column_names
from guardband._base.errors import InputError, NotCertifiedError, listing
from guardband._base.types import Floats, Ints
from guardband._certificate import languages, sql
from guardband._certificate.contents import Contents
from guardband._certificate.rules import Threshold, Tiers
from guardband._data.tiers import answering, confidences


def usable(cert: Contents, groups: Any = None) -> Tiers:
    assert isinstance(cert.rule, Tiers)
    if not cert.rule.usable:
        raise NotCertifiedError(f"Nothing was certified, so there is no rule. {cert.reason}")
    if groups is not None:
        raise InputError("This certificate has no groups. Leave them out.")
    return cert.rule


def tiers_of(rule: Tiers, sure: Floats) -> Ints:
    """−1 where a row lacks the confidence of a tier that it reaches."""
    if sure.shape[1] > len(rule.thresholds):
        raise InputError(
            f"Give at most one confidence for each of the tiers {listing(rule.names[:-1])}."
        )
    padded = np.full((len(sure), len(rule.thresholds)), np.nan)
    padded[:, : sure.shape[1]] = -sure if rule.lower_is_positive else sure
    sign = -1 if rule.lower_is_positive else 1
    return answering([None if each is None else sign * each for each in rule.thresholds], padded)


def predict(rule: Tiers, sure: Any) -> Any:
    """A number, or with three tiers or more a flat list, is one row."""
    if (
        isinstance(sure, list | tuple)
        and len(sure)
        and all(isinstance(r, list | tuple) for r in sure)
    ):
        sure = [[*row, *[None] * (len(rule.thresholds) - len(row))] for row in sure]
    is_one_row = column_names(sure) is None and np.ndim(sure) <= (len(rule.thresholds) > 1)
    table = confidences(
        [np.ravel(sure).tolist()] if is_one_row else sure, rule.names[:-1], blanks=True
    )
    tiers = tiers_of(rule, table)
    if (tiers < 0).any():
        raise InputError(
            f"Row {int(tiers.argmin())} reaches a tier whose confidence is missing. Run that tier "
            "on it first."
        )
    return tiers[0].item() if is_one_row else tiers


def as_sql(rule: Tiers, scores: str | Sequence[str], dialect: str) -> str:
    text = str(len(rule.thresholds))
    for tier, own, score in reversed(_steps(rule, scores)):
        answers = sql.expression(own, score, None, dialect)
        text = f"CASE WHEN {answers} THEN {tier} WHEN NOT ({answers}) THEN {text} END"
    return text


def native(rule: Tiers, scores: str | Sequence[str], like: Any) -> Any:
    package, last = languages.engine_of(like), len(rule.thresholds)
    if package == "duckdb":
        import duckdb

        return duckdb.SQLExpression(as_sql(rule, scores, "ansi"))
    if package == "pandas":
        return _series(like, rule, scores)
    if package == "dask":
        return like.map_partitions(_series, rule, scores, meta=("tier", "Int64"))
    library: Any = __import__(
        "polars" if package == "polars" else "pyspark.sql.functions", fromlist=["lit"]
    )
    tier_of = library.lit(last)
    for tier, own, score in reversed(_steps(rule, scores)):
        answers = languages.native(own, score, None, like)
        if package == "polars":
            tier_of = library.when(answers).then(tier).when(~answers).then(tier_of)
        else:
            tier_of = library.when(answers, tier).when(~answers, tier_of)
    return tier_of.alias("tier")


def _series(frame: Any, rule: Tiers, scores: str | Sequence[str]) -> Any:
    sure = np.full((len(frame), len(rule.thresholds)), np.nan)
    for tier, _, score in _steps(rule, scores):
        sure[:, tier] = frame[score].astype("float64")
    tiers = frame.assign(tier=tiers_of(rule, sure))["tier"].astype("Int64")
    return tiers.where(tiers >= 0)


def _steps(rule: Tiers, scores: str | Sequence[str]) -> list[tuple[int, Threshold, str]]:
    """Each tier that is not skipped, with its own rule and the column of its confidence."""
    names = [scores] if isinstance(scores, str) else list(scores)
    if len(names) != len(rule.thresholds):
        raise InputError(
            f"Name a column of confidences for each of the tiers {listing(rule.names[:-1])}."
        )
    return [
        (
            tier,
            Threshold(threshold=threshold, lower_is_positive=rule.lower_is_positive),
            names[tier],
        )
        for tier, threshold in enumerate(rule.thresholds)
        if threshold is not None
    ]
