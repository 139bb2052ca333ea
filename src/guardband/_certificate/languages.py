"""A certificate's rule as SQL, and as an expression in the caller's engine.

Scores are cast to 64-bit floats first, as `predict` does. An engine that cast the threshold to
float32 instead would decide some rows differently.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from guardband._base import options
from guardband._base.errors import InputError
from guardband._base.labels import name_key
from guardband._base.types import Scalar
from guardband._certificate.deciding import decide
from guardband._certificate.rules import Rule


def sql(rule: Rule, score: str, group: str | None, dialect: str) -> str:
    language = _Sql(score, group, options.one_of(dialect, "dialect", ("ansi", "spark")) == "spark")
    # These engines rank NaN above every number, so it would otherwise be flagged. A test of its
    # size would not do: DuckDB settles that from Parquet's statistics, which leave NaN out.
    return f"CASE WHEN {language.value} - {language.value} = 0 THEN {rule.write(language)} END"


def native(rule: Rule, score: str, group: str | None, like: Any) -> Any:
    package = type(like).__module__.lstrip("_").partition(".")[0]
    if package == "duckdb":
        import duckdb

        return duckdb.SQLExpression(sql(rule, score, group, "ansi"))
    if package == "pyspark":
        from pyspark.sql import functions

        return functions.expr(sql(rule, score, group, "spark"))
    if package == "polars":
        import polars

        language = _Polars(polars, polars.col(score).cast(polars.Float64), group)
        return polars.when(language.value.is_finite()).then(rule.write(language)).alias("decision")
    if package == "pandas":
        return _series(like, rule, score, group)
    if package in ("dask", "dask_expr"):
        return like.map_partitions(_series, rule, score, group, meta=("decision", _kind(rule)))
    raise InputError(
        f"like must be a DuckDB, Polars, Spark, Dask or pandas frame, not {type(like).__name__}."
    )


@dataclass(frozen=True)
class _Sql:
    score: str
    group: str | None
    spark: bool

    @property
    def value(self) -> str:
        return f"CAST({self._column(self.score)} AS {self._double})"

    def number(self, value: float) -> str:
        return f"CAST('{value!r}' AS {self._double})"  # a bare literal would be a decimal

    def by_group(self, thresholds: Mapping[Scalar, float]) -> str:
        names, by = _of_one_type(thresholds), self._column(str(self.group))
        if any(isinstance(name, str) for name in names):
            by = f"TRIM(CAST({by} AS {'STRING' if self.spark else 'VARCHAR'}))"
        cases = [f"WHEN {self._literal(name)} THEN {self.number(t)}" for name, t in names.items()]
        return f"CASE {by} {' '.join(cases)} END"

    def by_column(self, thresholds: tuple[float | None, ...]) -> NoReturn:
        raise _one_column_only()

    def score_is(self, comparison: str, threshold: str) -> str:
        return f"{self.value} {comparison} {threshold}"

    def first_of(self, cases: list[tuple[str, str]], otherwise: str) -> str:
        whens = " ".join(f"WHEN {case} THEN '{text}'" for case, text in cases)
        return f"CASE {whens} ELSE '{otherwise}' END"

    @property
    def _double(self) -> str:
        return "DOUBLE" if self.spark else "DOUBLE PRECISION"

    def _column(self, name: str) -> str:
        mark = "`" if self.spark else '"'
        return mark + name.replace(mark, mark * 2) + mark

    def _literal(self, name: Scalar) -> str:
        if not isinstance(name, str):
            return name_key(name)
        if self.spark:  # it also substitutes ${...} inside literals
            escaped = name.replace("\\", "\\\\").replace("'", "\\'").replace("$", "\\u0024")
            return f"'{escaped}'"
        return "'" + name.replace("'", "''") + "'"


@dataclass(frozen=True)
class _Polars:
    pl: Any
    value: Any
    group: str | None

    def number(self, value: float) -> float:
        return value

    def by_group(self, thresholds: Mapping[Scalar, float]) -> Any:
        names, by = _of_one_type(thresholds), self.pl.col(self.group)
        if any(isinstance(name, str) for name in names):
            by = by.cast(self.pl.String).str.strip_chars()
        return by.replace_strict(names, default=None, return_dtype=self.pl.Float64)

    def by_column(self, thresholds: tuple[float | None, ...]) -> NoReturn:
        raise _one_column_only()

    def score_is(self, comparison: str, threshold: Any) -> Any:
        return self.value >= threshold if comparison == ">=" else self.value < threshold

    def first_of(self, cases: list[tuple[Any, str]], otherwise: str) -> Any:
        decision = self.pl.lit(otherwise)
        for case, text in reversed(cases):
            decision = self.pl.when(case).then(self.pl.lit(text)).otherwise(decision)
        return decision


def _series(frame: Any, rule: Rule, score: str, group: str | None) -> Any:
    if rule.part_noun == "label":
        raise _one_column_only()
    scores = frame[score].astype("float64")
    codes, names = (None, ()) if group is None else frame[group].factorize()
    values, uncovered = decide(rule, scores.to_numpy(), list(names), codes)
    known = (np.abs(scores.to_numpy()) < math.inf) & ~uncovered
    return type(scores)(values, index=scores.index, name="decision", dtype=_kind(rule)).where(known)


def _kind(rule: Rule) -> str:
    return "string" if rule.outcomes else "boolean"


def _of_one_type(thresholds: Mapping[Scalar, float]) -> Mapping[Scalar, float]:
    """Names are numbers only if all of them are, so that one column type can match them."""
    if any(isinstance(name, str) for name in thresholds):
        return {str(name).strip(): threshold for name, threshold in thresholds.items()}
    return thresholds


def _one_column_only() -> InputError:
    return InputError("Each label has its own rule. Ask cert.parts[i] for its column's.")
