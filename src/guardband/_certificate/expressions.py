"""A certificate's rule as SQL, and as an expression in the caller's engine.

Scores are cast to 64-bit floats first, as `predict` does. An engine that cast the threshold to
float32 instead would decide some rows differently.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from guardband._base import options
from guardband._base.errors import InputError
from guardband._base.labels import name_key
from guardband._base.types import Scalar
from guardband._certificate import rules

if TYPE_CHECKING:
    from guardband._certificate.model import Certificate


def sql(cert: Certificate, score: str, group: str | None, dialect: str) -> str:
    spark = options.one_of(dialect, "dialect", ("ansi", "spark")) == "spark"
    _check(cert, group)

    def column(name: str) -> str:
        mark = "`" if spark else '"'
        return mark + name.replace(mark, mark * 2) + mark

    def text(value: str) -> str:
        if spark:  # it also substitutes ${...} inside literals
            escaped = value.replace("\\", "\\\\").replace("'", "\\'").replace("$", "\\u0024")
            return f"'{escaped}'"
        return "'" + value.replace("'", "''") + "'"

    def literal(name: Scalar | None) -> str:
        return name_key(name) if isinstance(name, int | float) else text(str(name))

    def number(value: float) -> str:
        return f"CAST('{value!r}' AS {double})"  # a bare literal would be a decimal

    double = "DOUBLE" if spark else "DOUBLE PRECISION"
    value = f"CAST({column(score)} AS {double})"
    if cert.task == "triage":
        low, high = cert.thresholds
        sides = [("<", low, "reject"), (">=", high, "accept")]
        cases = [f"WHEN {value} {s} {number(t)} THEN '{d}'" for s, t, d in sides if t is not None]
        rule = f"CASE {' '.join(cases)} ELSE 'review' END"
    elif group is not None:
        names, by = _certified_groups(cert), column(group)
        if any(isinstance(name, str) for name in names):
            by = f"TRIM(CAST({by} AS {'STRING' if spark else 'VARCHAR'}))"
        cases = [f"WHEN {literal(name)} THEN {number(t)}" for name, t in names.items()]
        rule = f"{value} >= CASE {by} {' '.join(cases)} END"
    else:
        rule = f"{value} >= {number(cert.threshold or 0.0)}"
    # These engines rank NaN above every number, so it would otherwise be flagged. A test of its
    # size would not do: DuckDB settles that from Parquet's statistics, which leave NaN out.
    return f"CASE WHEN {value} - {value} = 0 THEN {rule} END"


def native(cert: Certificate, score: str, group: str | None, like: Any) -> Any:
    _check(cert, group)
    package = type(like).__module__.lstrip("_").partition(".")[0]
    if package == "duckdb":
        import duckdb

        return duckdb.SQLExpression(sql(cert, score, group, "ansi"))
    if package == "pyspark":
        from pyspark.sql import functions

        return functions.expr(sql(cert, score, group, "spark"))
    if package == "polars":
        import polars

        return _expression(polars, cert, score, group)
    if package == "pandas":
        return _series(like, cert, score, group)
    if package in ("dask", "dask_expr"):
        meta = ("decision", "string" if cert.task == "triage" else "boolean")
        return like.map_partitions(_series, cert, score, group, meta=meta)
    raise InputError(
        f"like must be a DuckDB, Polars, Spark, Dask or pandas frame, not {type(like).__name__}."
    )


def _expression(pl: Any, cert: Certificate, score: str, group: str | None) -> Any:
    value = pl.col(score).cast(pl.Float64)
    if cert.task == "triage":
        low, high = cert.thresholds
        rule = pl.lit("review")
        if low is not None:
            rule = pl.when(value < low).then(pl.lit("reject")).otherwise(rule)
        if high is not None:
            rule = pl.when(value >= high).then(pl.lit("accept")).otherwise(rule)
    elif group is not None:
        names, by = _certified_groups(cert), pl.col(group)
        if any(isinstance(name, str) for name in names):
            by = by.cast(pl.String).str.strip_chars()
        rule = value >= by.replace_strict(names, default=None, return_dtype=pl.Float64)
    else:
        rule = value >= cert.threshold
    return pl.when(value.is_finite()).then(rule).alias("decision")


def _series(frame: Any, cert: Certificate, score: str, group: str | None) -> Any:
    values = frame[score].astype("float64").rename("decision")
    known = values.abs() < math.inf
    if group is None:
        decisions = rules.decide(cert, values.to_numpy())
    else:
        by_key = {name_key(name): t for name, t in _certified_groups(cert).items()}
        thresholds = frame[group].astype(object).map(lambda name: by_key.get(name_key(name)))
        known &= thresholds.notna() & frame[group].notna()
        decisions = values.to_numpy() >= thresholds.to_numpy(dtype="float64")
    kind = "string" if cert.task == "triage" else "boolean"
    return type(values)(decisions, index=values.index, name="decision", dtype=kind).where(known)


def _certified_groups(cert: Certificate) -> dict[Any, float]:
    """Names are numbers only if all of them are, so that one column type can match them."""
    as_text = any(isinstance(part.name, str) for part in cert.parts)
    return {
        str(part.name).strip() if as_text else part.name: part.threshold
        for part in cert.parts
        if part.threshold is not None
    }


def _check(cert: Certificate, group: str | None) -> None:
    rules.check_usable(cert, group is not None)
    if cert.task == "multilabel" and cert.parts:
        raise InputError("Each label has its own rule. Ask cert.parts[i] for its column's.")
