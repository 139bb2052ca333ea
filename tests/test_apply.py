import csv
import gzip
import io
import json
import lzma
import signal
import subprocess
import sys
import time
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet
from pyarrow.csv import read_csv, write_csv
from support import LABELS, SCORES

import guardband as gb

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

NEW = 'id,note,score\r\n007,"a, ""b""\nc",0.90\r\n12345678901234567890,=1+1,0.1\r\n\r\n1e5, x ,\r\n'
CELLS = [
    ["007", 'a, "b"\nc', "0.90", 1],
    ["12345678901234567890", "=1+1", "0.1", 0],
]


@pytest.fixture(autouse=True)
def _files(cli):
    gb.certify(LABELS, SCORES, "precision >= 0.9").save("cert.json")
    Path("new.csv").write_bytes(NEW.encode())


def test_every_byte_is_kept(cli):
    result = cli("apply cert.json new.csv -o out.csv")
    assert Path("out.csv").read_bytes().decode() == (
        'id,note,score,decision\r\n007,"a, ""b""\nc",0.90,1\r\n'
        "12345678901234567890,=1+1,0.1,0\r\n\r\n1e5, x ,,\r\n"
    )
    assert "for 1 row" in result.stderr
    assert cli("apply cert.json -", stdin=NEW).stdout_bytes == Path("out.csv").read_bytes()


def test_other_formats_keep_the_cells(cli):
    for suffix in ("parquet", "jsonl", "xlsx", "tsv.gz"):
        cli(f"apply cert.json new.csv -o out.{suffix}")
    assert [list(row.values()) for row in parquet.read_table("out.parquet").to_pylist()][
        :2
    ] == CELLS
    lines = Path("out.jsonl").read_text().splitlines()
    assert [list(json.loads(line).values()) for line in lines[:2]] == CELLS
    with gzip.open("out.tsv.gz", "rt", newline="") as text:
        assert list(csv.reader(text, delimiter="\t"))[1] == [*CELLS[0][:3], "1"]
    page = openpyxl.load_workbook("out.xlsx").active
    assert [page[name].value for name in ("A2", "A3", "D2")] == ["007", CELLS[1][0], 1]
    assert (page["B3"].value, page["B3"].data_type) == ("=1+1", "s")


def test_parquet_keeps_its_types(cli):
    table = pa.table(
        {"price": [Decimal("1.10"), None], "tags": [["a"], []], "score": np.float32([0.5, 0.4])}
    )
    parquet.write_table(table, "new.parquet")
    cli("apply cert.json new.parquet -o out.parquet")
    out = parquet.read_table("out.parquet")
    assert out.drop_columns("decision") == parquet.read_table("new.parquet")
    assert out["decision"].to_pylist() == [1, 0]


def test_a_decision_column_is_not_overwritten(cli):
    result = cli("apply cert.json -", stdin="score,decision\n0.9,old\n")
    assert result.stdout == "score,decision,decision_2\n0.9,old,1\n"


def test_another_scale_gets_a_warning(cli):
    assert "0.2 to 0.8" in cli("apply cert.json -", stdin="score\n87\n").stderr


def test_arrays(cli):
    np.save("scores.npy", [0.4, 0.5])
    cli("apply cert.json scores.npy -o out.npy")
    assert np.load("out.npy").tolist() == [False, True]


def test_no_input_is_destroyed(cli):
    Path("link.csv").symlink_to("new.csv")
    for output in ("new.csv", "./new.csv", "link.csv", "cert.json"):
        assert Path(output).name in cli("apply cert.json new.csv -o", output, status=2).stderr
    assert Path("new.csv").read_bytes() == NEW.encode()


def test_no_rule_gives_no_decisions(cli):
    gb.certify(LABELS, -SCORES, "precision >= 0.9").save("cert.json")
    cli("apply cert.json new.csv -o out.csv", status=1)
    assert not Path("out.csv").exists()


def test_a_late_bad_cell_writes_nothing(cli):
    Path("long.csv").write_text("score\n" + "0.9\n" * 100_000 + "oops\n")
    Path("out.csv").write_text("before")
    assert "line 100002" in cli("apply cert.json long.csv -o out.csv", status=2).stderr.replace(
        ",", ""
    )
    assert cli("apply cert.json long.csv", status=2).stdout == ""
    assert Path("out.csv").read_text() == "before"


@pytest.mark.parametrize("suffix", ["json", "feather", "csv.zst", "csv.bz2", "jsonl.xz"])
def test_the_ending_sets_the_format(cli, suffix):
    cli(f"apply cert.json new.csv -o out.{suffix}")
    data = Path(f"out.{suffix}").read_bytes()
    if suffix == "json":
        found = [list(row.values()) for row in json.loads(data)]
    elif suffix == "feather":
        found = [list(row.values()) for row in pa.ipc.open_file(data).read_all().to_pylist()]
    elif suffix == "jsonl.xz":
        found = [list(json.loads(line).values()) for line in lzma.decompress(data).splitlines()]
    else:
        text = io.StringIO(pa.input_stream(f"out.{suffix}").read().decode(), newline="")
        found = [[*row[:3], int(row[3])] for row in list(csv.reader(text))[1:3]]
    assert found[:2] == CELLS


def test_an_ending_that_cannot_be_written(cli):
    assert ".ods" in cli("apply cert.json new.csv -o out.ods", status=2).stderr
    assert not Path("out.ods").exists()


def test_json_keeps_its_own_text(cli):
    lines = '{"n": 1.10, "id": 12345678901234567890123, "score": 0.9}\n{}\n'
    decided = lines.replace("0.9}", '0.9, "decision": 1}').replace("{}", '{"decision": null}')
    assert cli("apply cert.json -", stdin=lines).stdout == decided
    assert json.loads(cli("apply cert.json -", stdin='[{"score": 0.1}]').stdout) == [
        {"score": 0.1, "decision": 0}
    ]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_files_whose_columns_differ_in_order(cli, suffix):
    first = pa.table({"id": ["a"], "score": [0.9]})
    for name, table in {"a": first, "b": pa.table({"score": [0.1], "id": ["b"]})}.items():
        (parquet.write_table if suffix == "parquet" else write_csv)(table, f"{name}.{suffix}")
    cli(f"apply cert.json a.{suffix} b.{suffix} -o out.{suffix}")
    found = (parquet.read_table if suffix == "parquet" else read_csv)(f"out.{suffix}")
    assert found.to_pydict() == {"id": ["a", "b"], "score": [0.9, 0.1], "decision": [1, 0]}


def test_too_many_rows_for_a_worksheet_are_refused_before_any_is_read(cli):
    parquet.write_table(pa.table({"score": pa.repeat("no number", 1_100_000)}), "long.parquet")
    result = cli("apply cert.json long.parquet --score score -o out.xlsx", status=2)
    assert "worksheet" in result.stderr


def test_a_link_that_leads_nowhere(cli):
    Path("loop.csv").symlink_to("loop.csv")
    assert "loop.csv" in cli("apply cert.json new.csv -o loop.csv", status=2).stderr


def test_a_refusal_keeps_the_good_certificate(cli, rows):
    good = Path("cert.json").read_text()
    for _ in range(2):
        cli("certify rows.csv -r accuracy>=0.999 -o cert.json", status=1)
    assert not gb.load("cert.json").certified
    assert [path.read_text() for path in Path().glob("cert.previous*")] == [good]


@pytest.mark.slow
def test_monitors_that_share_a_state_lose_no_batch():
    command = [sys.executable, "-m", "guardband", "monitor", "cert.json", "--state", "state.json"]
    for day in range(3):
        Path(f"{day}.csv").write_text("score,label\n" + "0.9,1\n" * (50_000 + day))
    running = [subprocess.Popen([*command, f"{day}.csv"]) for day in range(3)]
    assert [process.wait() for process in running] == [0, 0, 0]
    assert sorted(gb.Monitor.load("state.json").batches.values()) == [50_000, 50_001, 50_002]


def started(output, rows, **options):
    Path("long.csv").write_text("score\n" + "".join(f"0.{i}\n" for i in range(rows)))
    Path("out").mkdir()
    command = [sys.executable, "-m", "guardband", "apply", "cert.json", "long.csv", "-o", output]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


@posix
@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "csv.gz"])
@pytest.mark.slow
def test_a_full_disk_leaves_nothing(suffix):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    process = started(f"out/decided.{suffix}", 30_000, preexec_fn=limit)
    message = process.communicate()[1]
    assert (process.returncode, list(Path("out").iterdir())) == (2, [])
    assert "room" in message
    assert "Traceback" not in message


@posix
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGHUP"])
@pytest.mark.slow
def test_an_interrupt_leaves_nothing(stop):
    def listening():  # a background job inherits an ignored Ctrl-C
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    process = started("out/decided.csv", 3_000_000, preexec_fn=listening)
    while process.poll() is None and not any(p.stat().st_size for p in Path("out").iterdir()):
        time.sleep(0.01)
    process.send_signal(getattr(signal, stop))
    assert "Traceback" not in process.communicate()[1]
    assert (process.returncode, list(Path("out").iterdir())) == (130, [])
