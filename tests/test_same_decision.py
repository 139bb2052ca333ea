"""A decision is the same in `predict`, `apply`, SQL and each engine, whatever the groups' type."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pytest
from group_types import EXPECTED, cases, certificate, table
from hypothesis import given, settings
from pyarrow import csv, parquet
from support import LABELS, SCORES

import guardband as gb

polars = pytest.importorskip("polars")


def as_decisions(values):
    return [None if value is None else bool(value) for value in values]


@settings(max_examples=120)
@given(cases())
def test_in_memory(case):
    cert, rows = certificate(case[0]), table(case[1])
    groups = np.array([case[1][0], case[1][1], case[1][1]], dtype=object)
    assert cert.predict([1.5, 1.5, 3], groups=groups).tolist() == EXPECTED[:3]
    if case[1][2] is not None:
        with pytest.raises(gb.NotCertifiedError):
            cert.predict([3], groups=np.array(case[1][2:], dtype=object))

    frame = rows.to_pandas()
    found = cert.expression("score", group="g", like=frame)
    assert found.astype(object).where(found.notna(), None).tolist() == EXPECTED
    frame = polars.from_arrow(rows)
    found = frame.select(cert.expression("score", group="g", like=frame))
    assert found.to_series().to_list() == EXPECTED
    frame = duckdb.from_arrow(rows)
    found = frame.select(cert.expression("score", group="g", like=frame)).fetchall()
    assert [each for (each,) in found] == EXPECTED
    if getattr(rows["g"].type, "tz", None) is None:  # or the session's zone would matter
        found = frame.select(cert.sql("score", group="g", dialect="duckdb")).fetchall()
        assert [each for (each,) in found] == EXPECTED


@settings(max_examples=120)
@given(cases())
def test_in_sqlite(case):
    rule = certificate(case[0]).sql("score", group="g", dialect="sqlite")
    with sqlite3.connect(":memory:") as database:
        database.execute("CREATE TABLE t (score, g)")
        for score, group in zip(*table(case[1]).to_pydict().values(), strict=True):
            native = group is None or isinstance(group, int | float)
            database.execute(
                "INSERT INTO t VALUES (?, ?)", (score, group if native else str(group))
            )
        assert (
            as_decisions(each for (each,) in database.execute(f"SELECT {rule} FROM t")) == EXPECTED
        )


@settings(max_examples=40)
@given(cases())
def test_on_the_command_line(cli, case):
    certificate(case[0]).save("cert.json")
    parquet.write_table(table(case[1]), "rows.parquet")
    csv.write_csv(table(case[1]), "rows.csv")
    for name in ("rows.parquet", "rows.csv"):
        cli(f"apply cert.json {name} --group g -o out.parquet")
        assert as_decisions(parquet.read_table("out.parquet")["decision"].to_pylist()) == EXPECTED


@pytest.fixture(scope="module")
def postgresql():
    """A connection to a server of its own, which listens on a socket in a private folder."""
    psycopg = pytest.importorskip("psycopg")
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    initdb = shutil.which("initdb") or max(debian, default=None)
    if not initdb:
        pytest.skip("needs PostgreSQL's server, which is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [
                Path(initdb).resolve().with_name(program),
                "-D",
                f"{folder}/data",
                *arguments,
            ]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run(
            "initdb",
            "--username=test",
            "--auth=trust",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        )
        run(
            "pg_ctl",
            "start",
            "-l",
            "log",
            "-o",
            f"-k {folder} -c listen_addresses= -c timezone=UTC",
        )
        try:
            with psycopg.connect(
                host=folder, user="test", dbname="postgres", autocommit=True
            ) as db:
                yield db
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


_POSTGRESQL_TYPES = {
    "int64": "bigint",
    "double": "float8",
    "float": "float4",
    "string": "text",
    "bool": "boolean",
    "date32[day]": "date",
    "timestamp[us]": "timestamp",
    "timestamp[us, tz=UTC]": "timestamptz",
}


@pytest.mark.slow
@pytest.mark.xdist_group("postgresql")
@settings(max_examples=200)
@given(cases())
def test_in_postgresql(postgresql, case):
    rows = table(case[1])
    kind = (
        "numeric(12, 2)"
        if isinstance(case[1][0], Decimal)
        else _POSTGRESQL_TYPES[str(rows["g"].type)]
    )
    if type(case[1][0]).__name__ == "UUID":
        kind = "uuid"
    postgresql.execute(f"DROP TABLE IF EXISTS t; CREATE TABLE t (score float4, g {kind})")
    for row in zip(*rows.to_pydict().values(), strict=True):
        postgresql.execute("INSERT INTO t VALUES (%s, %s)", row)
    for dialect in ("ansi", "postgres"):
        rule = certificate(case[0]).sql("score", group="g", dialect=dialect)
        assert [each for (each,) in postgresql.execute(f"SELECT {rule} FROM t")] == EXPECTED


@pytest.mark.slow
@pytest.mark.xdist_group("postgresql")
@pytest.mark.parametrize("dialect", ["ansi", "postgres"])
def test_nan_and_infinity_in_postgresql(postgresql, dialect):
    rule = gb.certify(LABELS, SCORES, "precision >= 0.9").sql("s", dialect=dialect)
    values = "('NaN'::float8), ('Infinity'), ('-Infinity'), (NULL), (0.5)"
    found = postgresql.execute(f"SELECT {rule} FROM (VALUES {values}) AS t (s)")
    assert [each for (each,) in found] == [None, True, False, None, True]


def test_no_group_borrows_anothers_threshold():
    frame = polars.DataFrame({"score": [9.0, 9.0], "g": [1, 2]})
    rule = certificate([1.5, 2.5]).expression("score", group="g", like=frame)
    assert frame.select(rule).to_series().to_list() == [None, None]
    rule = certificate([1, 2]).sql("score", group="g")
    assert duckdb.sql(f"SELECT {rule} FROM (VALUES (9, '1.4')) t (score, g)").fetchall() == [
        (None,)
    ]


def test_text_that_is_no_score_in_sqlite():
    cert = gb.certify_triage(LABELS, SCORES, ["precision >= 0.9", "npv >= 0.9"])
    values = "SELECT '' AS s UNION ALL VALUES ('NA'), ('0.9x'), ('0.9'), (0.1)"
    with sqlite3.connect(":memory:") as database:
        found = database.execute(f"SELECT {cert.sql('s', dialect='sqlite')} FROM ({values})")
        assert [each for (each,) in found] == [None, None, None, "accept", "reject"]


@pytest.mark.parametrize(
    ("dialect", "name", "text"),
    [("mysql", "`a``b`", "X'6f275c'"), ("bigquery", "`a\\`b`", "'o\\u0027\\u005c'")],
)
def test_quoting_in_dialects_that_are_not_run_here(dialect, name, text):
    rule = certificate(["o'\\", "p"]).sql("a`b", group="g", dialect=dialect)
    assert name in rule
    assert text in rule


def test_a_polars_column_named_like_a_pattern():
    frame = polars.LazyFrame({"^sc.*$": SCORES, "scrap": -SCORES, "y": LABELS})
    cert = gb.certify("y", "^sc.*$", "precision >= 0.9", data=frame)
    decided = frame.select(cert.expression("^sc.*$", like=frame)).collect()
    assert decided.to_series().to_list() == (LABELS == 1).tolist()
