"""A certificate's rule as SQL. It decides as `predict` does, and gives null where that raises."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NoReturn

from guardband._base import options
from guardband._base.errors import InputError, show
from guardband._base.groups import PADDING
from guardband._certificate.rules import ByColumn, ScoreRule


class _Ansi:
    """DuckDB and PostgreSQL. The other dialects say where they differ."""

    double = "DOUBLE PRECISION"

    def column(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def text(self, value: str) -> str:
        return "'" + value.replace("'", "''") + "'"

    def number(self, value: float) -> str:
        return f"CAST('{value!r}' AS {self.double})"  # a bare literal would be a decimal

    def score(self, column: str) -> str:
        return f"CAST({column} AS {self.double})"

    def is_number(self, column: str) -> str:
        """These engines rank NaN above every number, so it would otherwise be flagged.

        A plain comparison would not do: DuckDB settles that from Parquet's statistics, which leave
        NaN out. So both tests are on the result of arithmetic.
        """
        score = self.score(column)
        infinity = f"CAST('Infinity' AS {self.double})"
        return f"({score} - {score} = 0 OR ABS({score}) + 1 = {infinity})"

    def group(self, column: str) -> str:
        return f"TRIM(CAST({column} AS VARCHAR), {self.text(PADDING)})"


class _Spark(_Ansi):
    double = "DOUBLE"

    def column(self, name: str) -> str:
        if "${" in name:
            raise InputError(f"Spark's SQL would substitute {show(name)}. Use cert.expression.")
        return _in_backticks(name)

    def text(self, value: str) -> str:
        return _escaped(value, r"['\\$]|[^\S ]")  # it substitutes ${...} inside literals too

    def group(self, column: str) -> str:
        return f"BTRIM(CAST({column} AS STRING), {self.text(PADDING)})"


class _BigQuery(_Ansi):
    double = "FLOAT64"

    def column(self, name: str) -> str:
        return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"

    def text(self, value: str) -> str:
        return _escaped(value, r"['\\]|[^\S ]")

    def is_number(self, column: str) -> str:
        return f"NOT IS_NAN({self.score(column)})"

    def group(self, column: str) -> str:
        return f"TRIM(CAST({column} AS STRING), {self.text(PADDING)})"


class _Sqlite(_Ansi):
    """Any column may hold text, and a cast makes 0 of text that is no number."""

    double = "REAL"

    def column(self, name: str) -> str:
        return _in_backticks(name)  # in double quotes, a misspelt name would be taken for text

    def is_number(self, column: str) -> str:
        # Compared with a number, text is converted only if all of it is one.
        return f"{self.score(column)} = {column}"

    def group(self, column: str) -> str:
        return f"TRIM(CAST({column} AS TEXT), {self.text(PADDING)})"


class _MySql(_Ansi):
    """Text is compared as bytes, since its collations ignore case and accents."""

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
    "spark": _Spark(),
    "sqlite": _Sqlite(),
    "mysql": _MySql(),
    "bigquery": _BigQuery(),
}


def expression(
    rule: ScoreRule, score: str, group: str | None, dialect: str, *, group_in_utc: bool = False
) -> str:
    if isinstance(rule, ByColumn):
        raise rule.is_not_one_expression()
    words = DIALECTS[options.one_of(dialect, "dialect", DIALECTS)]
    score_column = words.column(score)
    group_column = words.column(group or "")
    if group_in_utc:
        group_column += " AT TIME ZONE 'UTC'"
    value = words.score(score_column)
    scored = words.is_number(score_column)
    if rule.blank_is_negative:
        value = f"CASE WHEN {scored} THEN {value} ELSE {words.number(rule.least_positive)} END"
        return f"({rule.write(_Sql(words, value, group_column))})"
    return f"CASE WHEN {scored} THEN {rule.write(_Sql(words, value, group_column))} END"


@dataclass(frozen=True)
class _Sql:
    dialect: _Ansi
    score: str
    group_column: str

    def number(self, value: float) -> str:
        return self.dialect.number(value)

    def by_group(self, thresholds: Mapping[str, float]) -> str:
        cases = (
            f"WHEN {self.dialect.text(k)} THEN {self.number(t)}" for k, t in thresholds.items()
        )
        return f"CASE {self.dialect.group(self.group_column)} {' '.join(cases)} END"

    def by_column(self, thresholds: tuple[float | None, ...]) -> NoReturn:
        raise AssertionError("refused before it gets here")

    def score_is(self, comparison: str, threshold: str) -> str:
        return f"{self.score} {comparison} {threshold}"

    def first_of(self, cases: list[tuple[str, str]], otherwise: str) -> str:
        whens = " ".join(f"WHEN {case} THEN '{text}'" for case, text in cases)
        return f"CASE {whens} ELSE '{otherwise}' END"


def _in_backticks(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _escaped(value: str, special: str) -> str:
    return "'" + re.sub(special, lambda found: f"\\u{ord(found[0]):04x}", value) + "'"
