"""A rule as an expression in the caller's engine.

Scores are cast to 64-bit floats first, as `predict` does. An engine that cast the threshold to
float32 instead would decide some rows differently. Groups are matched as `_core.groups` says.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from guardband._core.errors import InputError
from guardband._core.groups import PADDING
from guardband._core.scale import COMPARISONS
from guardband._rules import sql
from guardband._rules.base import Rule
from guardband._rules.language import Groups, NumPyLanguage

_PANDAS_TYPES = {"yes or no": "boolean", "number": "Int64", "text": "string"}


def expression(rule: Rule, scores: Sequence[str], group: str | None, like: Any) -> Any:
    """Write a rule as an expression for the engine of the frame ``like``."""
    package = type(like).__module__.lstrip("_").partition(".")[0].removesuffix("_expr")
    if package not in _ENGINES:
        raise InputError(
            "like must be a DuckDB, Polars, Spark, Dask or pandas frame, not "
            f"{type(like).__name__}."
        )
    return _ENGINES[package](like, rule, scores, group)


@dataclass(frozen=True)
class _ColumnLanguage:
    """The base of the languages for Polars and Spark, in which a blank score is null."""

    library: Any
    scores: Sequence[Any]
    group: Any  # as trimmed text

    def number(self, value: float) -> Any:
        return self.library.lit(value)

    def constant(self, decision: str | int) -> Any:
        return self.library.lit(decision)

    def score_is(self, comparison: str, threshold: Any, column: int = 0) -> Any:
        return COMPARISONS[comparison](self.scores[column], threshold)


class _PolarsLanguage(_ColumnLanguage):
    def by_group(self, thresholds: Mapping[str, float]) -> Any:
        float64 = self.library.Float64
        return self.group.replace_strict(thresholds, default=None, return_dtype=float64)

    def choose(self, condition: Any, then: Any, otherwise: Any) -> Any:
        return self.library.when(condition).then(then).otherwise(otherwise)

    def if_scored(self, decision: Any, column: int = 0) -> Any:
        return self.library.when(self.scores[column].is_not_null()).then(decision)


class _SparkLanguage(_ColumnLanguage):
    def by_group(self, thresholds: Mapping[str, float]) -> Any:
        literals = [self.library.lit(each) for pair in thresholds.items() for each in pair]
        return self.library.try_element_at(self.library.create_map(*literals), self.group)

    def choose(self, condition: Any, then: Any, otherwise: Any) -> Any:
        return self.library.when(condition, then).otherwise(otherwise)

    def if_scored(self, decision: Any, column: int = 0) -> Any:
        return self.library.when(self.scores[column].isNotNull(), decision)


def _duckdb(like: Any, rule: Rule, scores: Sequence[str], group: str | None) -> Any:
    import duckdb

    kinds = dict(zip(like.columns, map(str, like.types), strict=True))
    zoned = kinds.get(group) == "TIMESTAMP WITH TIME ZONE"
    return duckdb.SQLExpression(sql.expression(rule, scores, group, "ansi", group_in_utc=zoned))


def _polars(like: Any, rule: Rule, scores: Sequence[str], group: str | None) -> Any:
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
    values = [column(name).cast(pl.Float64).fill_nan(None) for name in scores]
    if rule.blank_is_negative:
        values = [value.fill_null(rule.least_positive) for value in values]
    return rule.write(_PolarsLanguage(pl, values, text)).alias(rule.output.name)


def _spark(like: Any, rule: Rule, scores: Sequence[str], group: str | None) -> Any:
    """Build the column without SQL, in which Spark would substitute a name such as ${x}."""
    from pyspark.sql import functions as f

    def column(name: str) -> Any:
        return f.col("`" + name.replace("`", "``") + "`")

    text = None
    if group is not None:
        text = column(group)
        if dict(like.dtypes).get(group) == "timestamp":  # printed in the session's zone
            text = f.to_utc_timestamp(text, f.current_timezone())
        text = f.btrim(text.cast("string"), f.lit(PADDING))
    values = [f.nanvl(column(name).cast("double"), f.lit(None).cast("double")) for name in scores]
    if rule.blank_is_negative:
        values = [f.coalesce(value, f.lit(rule.least_positive)) for value in values]
    return rule.write(_SparkLanguage(f, values, text)).alias(rule.output.name)


def _pandas(frame: Any, rule: Rule, scores: Sequence[str], group: str | None) -> Any:
    import pandas

    groups = None
    if group is not None:
        codes, names = frame[group].factorize()
        groups = Groups(list(names), codes)
    columns = [rule.fill_blanks(frame[name].astype("float64").to_numpy()) for name in scores]
    values, undecided = (np.full(len(frame), a) for a in rule.write(NumPyLanguage(columns, groups)))
    kind = _PANDAS_TYPES[rule.output.holds]
    return pandas.Series(values, frame.index, kind, rule.output.name).where(~undecided)


def _dask(like: Any, rule: Rule, scores: Sequence[str], group: str | None) -> Any:
    meta = rule.output.name, _PANDAS_TYPES[rule.output.holds]
    return like.map_partitions(_pandas, rule, scores, group, meta=meta)


_ENGINES = {
    "duckdb": _duckdb,
    "polars": _polars,
    "pyspark": _spark,
    "pandas": _pandas,
    "dask": _dask,
}
