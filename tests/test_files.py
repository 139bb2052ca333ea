"""Every way of saving a table gives the certificate of the clean file, or a clear error."""

import gzip
import json
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet
from support import real

import guardband as gb

ASK = "-r precision>=0.8 --json"


def table(rows, line, header="score,label", end="\n"):
    labels, scores = rows
    pairs = enumerate(zip(scores.tolist(), labels.tolist(), strict=True))
    return end.join([header, *(line(s, y, i) for i, (s, y) in pairs)]) + end


def plain(score, label, _):
    return f"{score},{label:d}"


def certified(cli, *arguments, **options):
    return json.loads(cli("certify", *arguments, ASK, **options).stdout)


def same(cert, rows):
    expected = gb.certify(*rows, "precision >= 0.8")
    return (cert["threshold"], cert["fingerprint"]) == (expected.threshold, expected.fingerprint)


TEXTS = {
    "tabs": (lambda s, y, i: f"{s}\t{y:d}", "score\tlabel"),
    "pipes": (lambda s, y, i: f"{s}|{y:d}", "score|label"),
    "spaces": (lambda s, y, i: f"{s}   {y:d}", "score label"),
    "decimal commas": (lambda s, y, i: f"{s};{y:d}".replace(".", ","), "score;label"),
    "quoted commas": (lambda s, y, i: f'"{str(s).replace(".", ",")}",{y:d}', "score,label"),
    "percent": (lambda s, y, i: f"{s * 100:.1f} %,{y:d}", "score,label"),
    "scientific": (lambda s, y, i: f"{s:.3E},{y:.1f}", "score,label"),
    "padded": (lambda s, y, i: f" {s} , {['no', ' YES'][y]} ", " Score , LABEL "),
    "title": (plain, "Fraud export, March\n\nscore,label"),
    "sep line": (lambda s, y, i: f"{s};{y}", "sep=;\nscore;label"),
    "empty rows": (lambda s, y, i: f"{s},{y:d}" + "\n,\n" * (i % 50 == 0), "score,label"),
    "R's names": (lambda s, y, i: f'"{i + 1}",{s},{str(y).upper()}', '"","score","label"'),
    "R's short header": (lambda s, y, i: f'"{i + 1}" {s} {y:d}', '"score" "label"'),
    "other names": (lambda s, y, i: f"{i},{y:d},{s}", "id,y_true,p_fraud"),
    "line breaks": (lambda s, y, i: f'"a, ""b""\nc",{s},{y:d}', "text,score,label"),
    "short rows": (lambda s, y, i: f"{s},{y:d}" + ",x" * (i % 3), "score,label,note,more"),
    "spare cells": (lambda s, y, i: f"{s},{y:d}" + "," * (i % 4), "score,label"),
    "space then quote": (lambda s, y, i: f'{i}, "a, b", {s}, "{y:d}"', "id, text, score, label"),
    "twin columns": (lambda s, y, i: f"{s},{y:d},{s}", "score,label,score"),
    "JSON Lines": (lambda s, y, i: json.dumps({"score": s, "label": y, "more": [i]}), ""),
}


@pytest.mark.parametrize("name", TEXTS)
def test_layouts(cli, rows, name):
    Path("saved").write_text(table(rows, *TEXTS[name]))
    assert same(certified(cli, "saved"), rows)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_encodings(cli, rows, encoding, end):
    text = table(rows, lambda s, y, i: f"{s},{['légal', 'fraudé'][y]}", "probabilité,issue", end)
    Path("saved.csv").write_bytes(text.encode(encoding))
    named = "--score probabilité --label issue" + " --encoding cp1252" * (encoding == "cp1252")
    assert same(certified(cli, "saved.csv", named, "--positive fraudé"), rows)


def test_containers(cli, rows):
    labels, scores = rows
    text = Path("rows.csv").read_bytes()
    Path("rows.csv.gz").write_bytes(gzip.compress(text))
    for name, part in {"a": slice(100), "b": slice(100, None)}.items():
        parquet.write_table(pa.table({"label": labels[part], "score": scores[part]}), f"{name}.pq")
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    page = book.create_sheet("Data")
    for row in [["Export"], [], ["Score", "Label"], *zip(scores, labels.tolist(), strict=True)]:
        page.append(row)
    book.save("rows.xlsx")
    np.savez("rows.npz", scores=scores, labels=labels)
    for arguments in ("rows.csv.gz", "*.pq", "rows.xlsx", "rows.xlsx --sheet Data", "rows.npz"):
        assert same(certified(cli, arguments), rows), arguments
    assert same(certified(cli, "-", stdin=text), rows)


def test_blanks_are_left_out_and_recorded(cli, rows):
    Path("gaps.csv").write_text(table(rows, plain) + "0.9,\n,NA\nNA,\n0.2,NA\n-999,-999\n")
    result = cli("certify gaps.csv --missing -999", ASK)
    assert same(json.loads(result.stdout), rows)
    assert json.loads(result.stdout)["counts"]["left_out"] == 5
    assert "5 rows" in result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("score,label\n0.5,1\nhigh,0\n0.2,0\n", "line 3, column 'score'"),
        ("score,label\n0.5,1\n0.4,0.7\n0.2,0\n", "line 3, column 'label'"),
        ("score,label\n0.5,spam\n0.2,ham\n", "--positive"),
        ("a,b,label\n0.5,0.1,1\n0.2,0.7,0\n", "'a', 'b', 'label'"),
        ("score,score,label\n0.5,0.1,1\n0.2,0.7,0\n", "--score '#2'"),
        ("score;label\n1,234;1\n2,345;0\n", "--decimal"),
        ('score,label,text\n0.5,1,"open\n0.2,0,x\n', "line 2"),
        ("score,label\n", "no rows"),
        ("", "empty"),
        ('// export\n{"score": 1, "label": 1}\n', "line 1"),
        ('[{"score": 1, "label": 1}, 7]', "object 2"),
        ('score,label,text\n0.5,1,"a\n0.2,0,x\n0.3,1,"b\n', "line 2"),
        ('score,label,text\n0.5,1,"a\nb"\n\n0.1,0\nx,1,c\n', "line 6"),
        ('{"score": 1, "label": 1}\n\n{"score": 0.5}\n{"score": "x"}\n', "line 4, column 'score'"),
        ("score,label\n0.5,1\n0.4,0\n0,3,1\n0.2,0\n", "line 4"),
        ('{"score": 1, "label": ' + "[" * 200 + "]" * 200 + "}", "100"),
        (",".join(f"c{i}" for i in range(20_001)) + "\n", "20,000"),
    ],
    ids=lambda value: value[:30],
)
def test_what_cannot_be_read_is_named(cli, text, message):
    Path("bad.csv").write_text(text)
    assert message in cli("certify bad.csv -o cert.json", ASK, status=2).stderr
    assert not Path("cert.json").exists()


def test_nothing_is_unpickled(cli):
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("unpickled"),)

    np.savez("trap.npz", scores=np.array([Trap()]), labels=[1])
    assert "trap.npz" in cli("certify trap.npz", ASK, status=2).stderr
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("name", "flags", "positives", "total"),
    [
        ("boston_nws_forecast_log", "--score 1_days_out --label actual", 184, 346),
        ("historical-senate-predictions", "--label result --positive Win", 103, 207),
        ("nfl_games", "--score prob1 --label prob1_outcome --missing 0.5", 1030, 1882),
        ("tacred_source", "", 534, 22_631),
    ],
)
def test_real_exports(cli, name, flags, positives, total):
    counts = certified(cli, real(f"raw/{name}.csv"), flags, status=None)["counts"]
    assert (counts["positives"], counts["rows"]) == (positives, total)


PIECES = [b",", b";", b'"', b"\n", b"\r", b"\t", b"\0", b"\xff", b"NA", b"%", b"-", b"e9", b"{"]


@settings(max_examples=250)
@given(
    st.sampled_from(["csv", "jsonl", "gz", "parquet", "xlsx", "npz"]),
    st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 9), st.sampled_from(PIECES) | st.binary()),
        max_size=3,
    ),
)
@pytest.mark.slow
def test_any_damage_gives_a_result_or_a_clear_error(cli, rows, kind, edits):
    labels, scores = few = rows[0][:12], rows[1][:12]
    path = Path(f"damaged.{kind}")
    if kind == "parquet":
        parquet.write_table(pa.table({"score": scores, "label": labels}), path)
    elif kind == "npz":
        np.savez(path, scores=scores, labels=labels)
    elif kind == "xlsx":
        cli("certify rows.csv -o cert.json", ASK)
        cli("apply cert.json - -o", path, stdin=table(few, plain))
    else:
        text = table(few, *TEXTS["JSON Lines" if kind == "jsonl" else "line breaks"]).encode()
        path.write_bytes(gzip.compress(text, mtime=0) if kind == "gz" else text)
    data = path.read_bytes()
    for where, removed, added in edits:
        at = int(where * len(data))
        data = data[:at] + added + data[at + removed :]
    path.write_bytes(data)
    result = cli("certify", path, ASK, status=None)
    if result.exit_code == 2:
        assert result.stderr.startswith("Error: ")
    else:
        assert json.loads(result.stdout)["certified"] == (result.exit_code == 0)
