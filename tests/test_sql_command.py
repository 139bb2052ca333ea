"""`guardband sql` prints what decides as `apply` does."""

import sqlite3
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from support import LABELS, SCORES

import guardband as gb


@pytest.mark.parametrize("dialect", ["duckdb", "DuckDB", "ansi"])
def test_it_decides_as_apply_does_with_the_certified_columns(cli, dialect):
    names = ["o'Neil; DROP TABLE t", "Zürich"]
    rows = {"my score": SCORES.repeat(2), "label": LABELS.repeat(2), "site": names * len(LABELS)}
    parquet.write_table(pa.table(rows), "rows.parquet")
    cli("certify rows.parquet -r recall>=0.8 --group site -o cert.json", ["--score", "my score"])
    new = {"my score": [0.0, 1.0, np.nan, np.inf, None, 1.0], "site": [*names * 2, names[0], "?"]}
    parquet.write_table(pa.table(new), "new.parquet")
    rule = cli(f"sql cert.json --dialect {dialect}").stdout
    found = duckdb.sql(f"SELECT {rule} FROM 'new.parquet'").fetchall()
    assert [each for (each,) in found] == [False, True, None, True, None, None]


def test_nan_is_undecided_though_parquet_statistics_leave_it_out(cli):
    gb.certify(LABELS, SCORES, "precision >= 0.9").save("cert.json")
    parquet.write_table(pa.table({"s": [5.0, np.nan, 6.0]}), "new.parquet")
    rule = cli("sql cert.json --dialect duckdb --score s").stdout
    assert duckdb.sql(f"SELECT count(*) FROM 'new.parquet' WHERE {rule}").fetchall() == [(2,)]


def test_it_writes_a_file_for_tiers(cli):
    rng = np.random.default_rng(0)
    confidence = rng.random(2000).round(3)
    right = [rng.random(2000) < confidence, rng.random(2000) < 0.97]
    columns = {"confidence_a": confidence, "correct_a": right[0], "correct_b": right[1]}
    parquet.write_table(pa.table(columns), "tiers.parquet")
    cli("certify tiers.parquet --task cascade -r accuracy>=0.85 --costs 1,9 -o cert.json")
    cli("sql cert.json --dialect sqlite -o rule.sql")
    rows = "SELECT 0.0 AS confidence_a UNION ALL VALUES (1.0)"
    found = sqlite3.connect(":memory:").execute(
        f"SELECT {Path('rule.sql').read_text()} FROM ({rows})"
    )
    assert [each for (each,) in found] == gb.load("cert.json").predict([0.0, 1.0]).tolist()


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("", "--score"),
        ("--score s --dialect oracle", "postgres"),
        ("--score s --score t", "one column"),
        ("--score s --group g", "no groups"),
        ("--score s -o cert.json", "another name"),
    ],
)
def test_bad_input(cli, arguments, advice):
    gb.certify(LABELS, SCORES, "precision >= 0.9").save("cert.json")
    assert advice in cli("sql cert.json", arguments, status=2).stderr


def test_a_refusal_has_no_sql(cli):
    gb.certify(LABELS[:5], SCORES[:5], "precision >= 0.99").save("cert.json")
    assert not cli("sql cert.json --score s", status=1).stdout
