"""A certificate's rule as an expression in the caller's engine.

Scores are cast to 64-bit floats first, as `predict` does. An engine that cast the threshold to
float32 instead would decide some rows differently. Groups are matched as `_base.groups` says.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from guardband._base.errors import InputError
from guardband._base.groups import PADDING
from guardband._certificate import sql
from guardband._certificate.deciding import decide
from guardband._certificate.rules import COMPARISONS, ByColumn, ScoreRule


def native(rule: ScoreRule, score: str, group: str | None, like: Any) -> Any:
    if isinstance(rule, ByColumn):
        raise rule.is_not_one_expression()
    package = engine_of(like)
    if package == "duckdb":
        import duckdb

        kinds = dict(zip(like.columns, map(str, like.types), strict=True))
        zoned = kinds.get(group) == "TIMESTAMP WITH TIME ZONE"
        return duckdb.SQLExpression(sql.expression(rule, score, group, "ansi", group_in_utc=zoned))
    if package == "pyspark":
        return _spark(like, rule, score, group)
    if package == "polars":
        return _polars(like, rule, score, group)
    if package == "pandas":
        return _series(like, rule, score, group)
    return like.map_partitions(_series, rule, score, group, meta=("decision", _kind(rule)))


def engine_of(like: Any) -> str:
    package = type(like).__module__.lstrip("_").partition(".")[0].removesuffix("_expr")
    if package not in ("duckdb", "polars", "pyspark", "dask", "pandas"):
        raise InputError(
            "like must be a DuckDB, Polars, Spark, Dask or pandas frame, not "
            f"{type(like).__name__}."
        )
    return package


@dataclass(frozen=True)
class _Expressions:
    """What the languages of Polars and Spark share. ``group`` is trimmed text."""

    library: Any
    score: Any
    group: Any

    def number(self, value: float) -> Any:
        return self.library.lit(value)

    def by_column(self, thresholds: tuple[float | None, ...]) -> NoReturn:
        raise AssertionError("refused before it gets here")

    def score_is(self, comparison: str, threshold: Any) -> Any:
        return COMPARISONS[comparison](self.score, threshold)


class _Polars(_Expressions):
    def by_group(self, thresholds: Mapping[str, float]) -> Any:
        return self.group.replace_strict(
            thresholds, default=None, return_dtype=self.library.Float64
        )

    def first_of(self, cases: list[tuple[Any, str]], otherwise: str) -> Any:
        decision = self.library.lit(otherwise)
        for case, text in reversed(cases):
            decision = self.library.when(case).then(self.library.lit(text)).otherwise(decision)
        return decision


class _Spark(_Expressions):
    def by_group(self, thresholds: Mapping[str, float]) -> Any:
        literals = [self.library.lit(each) for pair in thresholds.items() for each in pair]
        return self.library.try_element_at(self.library.create_map(*literals), self.group)

    def first_of(self, cases: list[tuple[Any, str]], otherwise: str) -> Any:
        decision = self.library.lit(otherwise)
        for case, text in reversed(cases):
            decision = self.library.when(case, text).otherwise(decision)
        return decision


def _polars(like: Any, rule: ScoreRule, score: str, group: str | None) -> Any:
    import polars as pl

    def column(name: str) -> Any:
        is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
        return pl.col(f"^{re.escape(name)}$" if is_pattern else name)

    text = None
    if group is not None:
        text, kind = column(group), like.collect_schema().get(group)
        if isinstance(kind, pl.Datetime) and kind.time_zone is not None:
            text = text.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        if kind == pl.Object:
            text = text.map_elements(str, return_dtype=pl.String)
        text = text.cast(pl.String).str.strip_chars(PADDING)
    value = column(score).cast(pl.Float64).fill_nan(None)
    if rule.blank_is_negative:
        value = value.fill_null(rule.least_positive)
    return pl.when(value.is_not_null()).then(rule.write(_Polars(pl, value, text))).alias("decision")


def _spark(like: Any, rule: ScoreRule, score: str, group: str | None) -> Any:
    """Not by way of SQL, in which Spark would substitute a name such as ${x}."""
    from pyspark.sql import functions as f

    def column(name: str) -> Any:
        return f.col("`" + name.replace("`", "``") + "`")

    text = None
    if group is not None:
        text = column(group)
        if dict(like.dtypes).get(group) == "timestamp":  # printed in the session's zone
            text = f.to_utc_timestamp(text, f.current_timezone())
        text = f.btrim(text.cast("string"), f.lit(PADDING))
    value = f.nanvl(column(score).cast("double"), f.lit(None).cast("double"))
    if rule.blank_is_negative:
        value = f.coalesce(value, f.lit(rule.least_positive))
    return f.when(value.isNotNull(), rule.write(_Spark(f, value, text))).alias("decision")


def _series(frame: Any, rule: ScoreRule, score: str, group: str | None) -> Any:
    column = frame[score].astype("float64")
    scores = rule.with_blanks_filled(column.to_numpy())
    codes, names = (None, ()) if group is None else frame[group].factorize()
    values, uncovered = decide(rule, scores, list(names), codes)
    known = ~np.isnan(scores) & ~uncovered
    return type(column)(values, index=column.index, name="decision", dtype=_kind(rule)).where(known)


def _kind(rule: ScoreRule) -> str:
    return "string" if rule.outcomes else "boolean"
