"""A certificate's rule as SQL. It decides as `predict` does, and gives null where that raises."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from guardband._core import validate
from guardband._core.errors import InputError, show
from guardband._core.groups import PADDING
from guardband._rules.base import Rule


class _Ansi:
    """What DuckDB and PostgreSQL both run. The others override it where they differ."""

    double, string, trim = "DOUBLE PRECISION", "VARCHAR", "TRIM"
    collation = ' COLLATE "C"'  # the column's own may ignore case or accents

    def column(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def text(self, value: str) -> str:
        return "'" + value.replace("'", "''") + "'"

    def cast(self, value: str, kind: str) -> str:
        return f"CAST({value} AS {kind})"

    def number(self, value: float) -> str:
        return self.cast(f"'{value!r}'", self.double)  # a bare literal would be a decimal

    def score(self, column: str) -> str:
        return self.cast(column, self.double)

    def is_number(self, column: str) -> str:
        """Test for NaN, which these engines rank above every number.

        Both tests are on the result of arithmetic, because DuckDB settles a plain comparison from
        Parquet's statistics, which leave NaN out.
        """
        score = self.score(column)
        infinity = f"CAST('Infinity' AS {self.double})"
        return f"({score} - {score} = 0 OR ABS({score}) + 1 = {infinity})"

    def group(self, column: str) -> str:
        text = f"CAST({column} AS {self.string}){self.collation}"
        return f"{self.trim}({text}, {self.text(PADDING)})"


class _Postgres(_Ansi):
    double, string = "float8", "text"

    def cast(self, value: str, kind: str) -> str:
        return f"{value}::{kind}"

    def is_number(self, column: str) -> str:
        return f"{self.score(column)} <> 'NaN'"  # here NaN equals itself


class _DuckDb(_Ansi):
    double = "DOUBLE"

    def cast(self, value: str, kind: str) -> str:
        return f"{value}::{kind}"

    def is_number(self, column: str) -> str:
        score = self.score(column)  # isnan, too, would be settled from Parquet's statistics
        return f"({score} - {score} = 0 OR isinf({score}))"


class _Spark(_Ansi):
    double, string, trim = "DOUBLE", "STRING", "BTRIM"
    collation = ""  # the cast drops it

    def column(self, name: str) -> str:
        if "${" in name:
            raise InputError(f"Spark's SQL would substitute {show(name)}. Use cert.expression.")
        return _in_backticks(name)

    def text(self, value: str) -> str:
        return _escaped(value, r"['\\$]|[^\S ]")  # it substitutes ${...} inside literals too

    def is_number(self, column: str) -> str:
        return f"NOT isnan({self.score(column)})"


class _BigQuery(_Ansi):
    double, string = "FLOAT64", "STRING"
    collation = ""

    def column(self, name: str) -> str:
        return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"

    def text(self, value: str) -> str:
        return _escaped(value, r"['\\]|[^\S ]")

    def is_number(self, column: str) -> str:
        return f"NOT IS_NAN({self.score(column)})"


class _Sqlite(_Ansi):
    """In SQLite any column may hold text, and a cast turns text that is no number into 0."""

    double, string = "REAL", "TEXT"
    collation = ""  # a function's result has none

    def column(self, name: str) -> str:
        return _in_backticks(name)  # in double quotes, a misspelt name would be taken for text

    def is_number(self, column: str) -> str:
        # Compared with a number, text is converted only if all of it is one.
        return f"{self.score(column)} = {column}"


class _MySql(_Ansi):
    """In MySQL groups are compared as bytes, since its collations ignore case and accents."""

    double = "DOUBLE"

    def column(self, name: str) -> str:
        return _in_backticks(name)

    def text(self, value: str) -> str:
        if re.fullmatch(r"[\w .:+-]*", value, re.ASCII):
            return f"'{value}'"
        # What a backslash means depends on the server's mode. Hexadecimal does not.
        return f"_utf8mb4 X'{value.encode('utf-8', 'backslashreplace').hex()}'"

    def is_number(self, column: str) -> str:
        number = "'^ *[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)? *$'"
        return f"CAST({column} AS CHAR) REGEXP {number}"

    def group(self, column: str) -> str:
        ends = self.text(f"\\A[{PADDING}]+|[{PADDING}]+\\z")
        return f"CAST(REGEXP_REPLACE(CONVERT({column} USING utf8mb4), {ends}, '') AS BINARY)"


DIALECTS = {
    "ansi": _Ansi(),
    "postgres": _Postgres(),
    "duckdb": _DuckDb(),
    "spark": _Spark(),
    "sqlite": _Sqlite(),
    "mysql": _MySql(),
    "bigquery": _BigQuery(),
}
_OTHER_NAMES = {
    "postgresql": "postgres",
    "pyspark": "spark",
    "sparksql": "spark",
    "sqlite3": "sqlite",
}


def expression(
    rule: Rule,
    scores: Sequence[str],
    group: str | None,
    dialect: str,
    *,
    group_in_utc: bool = False,
) -> str:
    """Write a rule as an SQL expression on the named columns."""
    name = _OTHER_NAMES.get(str(dialect).lower(), str(dialect).lower())
    syntax = DIALECTS[validate.one_of(name, "dialect", DIALECTS)]
    group_column = syntax.column(group or "") + " AT TIME ZONE 'UTC'" * group_in_utc
    blank = rule.least_positive if rule.blank_is_negative else None
    language = _SqlLanguage(syntax, list(map(syntax.column, scores)), group_column, blank)
    return str(rule.write(language))


@dataclass(frozen=True)
class _SqlLanguage:
    dialect: _Ansi
    score_columns: Sequence[str]
    group_column: str
    blank: float | None  # the score that a blank stands for, if any

    def number(self, value: float) -> str:
        return self.dialect.number(value)

    def constant(self, decision: str | int) -> str:
        return self.dialect.text(decision) if isinstance(decision, str) else str(decision)

    def by_group(self, thresholds: Mapping[str, float]) -> str:
        cases = (
            f"WHEN {self.dialect.text(k)} THEN {self.number(t)}" for k, t in thresholds.items()
        )
        return f"CASE {self.dialect.group(self.group_column)} {' '.join(cases)} END"

    def score_is(self, comparison: str, threshold: str, column: int = 0) -> str:
        name = self.score_columns[column]
        score = self.dialect.score(name)
        if self.blank is not None:
            score = self.choose(self.dialect.is_number(name), score, self.number(self.blank))
        return f"{score} {comparison} {threshold}"

    def choose(self, condition: str, then: str, otherwise: str) -> str:
        return f"CASE WHEN {condition} THEN {then} ELSE {otherwise} END"

    def if_scored(self, decision: str, column: int = 0) -> str:
        if self.blank is not None:
            return f"({decision})"
        return f"CASE WHEN {self.dialect.is_number(self.score_columns[column])} THEN {decision} END"


def _in_backticks(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _escaped(value: str, special: str) -> str:
    return "'" + re.sub(special, lambda found: f"\\u{ord(found[0]):04x}", value) + "'"
