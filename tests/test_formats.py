"""Containers, encodings, folders and pairs of files. No row counts twice, or is skipped unsaid."""

import bz2
import gzip
import json
import lzma
import shutil
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

import guardband as gb

ASK = "-r precision>=0.8 --json"


@pytest.fixture
def frame(rows):
    return pd.DataFrame(
        {"id": [f"r{i}" for i in range(400)], "score": rows[1], "label": rows[0] * 1}
    )


@pytest.fixture
def check(cli, rows):
    """Certifies, checks that exactly the rows of rows.csv were read, and returns the notes."""

    def run(*arguments):
        result = cli("certify", *arguments, ASK)
        assert (
            json.loads(result.stdout)["fingerprint"] == gb.certify(*rows, "ppv >= 0.8").fingerprint
        )
        return result.stderr

    return run


def zipped(data):
    with zipfile.ZipFile("archive", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/rows", data)
        archive.writestr("__MACOSX/export/._rows", "x")
    return Path("archive").read_bytes()


PACKERS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "bz2": lambda data: bz2.compress(data, 1),
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": zipped,
}
SAVERS = {
    "csv": lambda frame: frame.to_csv("saved", index=False),
    "lines": lambda frame: frame.to_json("saved", orient="records", lines=True),
    "array": lambda frame: frame.to_json("saved", orient="records", indent=2),
    "feather": lambda frame: feather.write_feather(frame, "saved"),
}


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("saver", SAVERS)
def test_each_format_in_each_compression(check, frame, saver, packer):
    SAVERS[saver](frame)
    Path("saved").write_bytes(PACKERS[packer](Path("saved").read_bytes()))
    check("saved")


def test_xls_and_ods(check, frame):
    xlwt, _ = pytest.importorskip("xlwt"), pytest.importorskip("odf")
    frame.to_excel("rows.ods", index=False, startrow=2)
    book = xlwt.Workbook()
    page = book.add_sheet("Rows")
    for row, cells in enumerate([frame.columns, *frame.itertuples(index=False)]):
        for column, cell in enumerate(cells):
            page.write(row, column, cell)
    book.save("rows.xls")
    check("rows.ods")
    check("rows.xls")


def test_nested_fields(check, frame):
    nested = [{"out": {"p": s}, "label": y} for s, y in zip(frame.score, frame.label, strict=True)]
    parquet.write_table(pa.Table.from_pylist(nested), "rows.parquet")
    Path("rows.json").write_text(json.dumps(nested))
    check("rows.parquet --score out.p")
    check("rows.json --score out.p")


def test_a_key_that_comes_late(cli, frame):
    lines = '{"score": 0.5}\n' * 20_000 + frame.to_json(orient="records", lines=True)
    assert json.loads(cli("certify -", ASK, stdin=lines).stdout)["counts"]["rows"] == 400


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["Казань", "Москва"]),
        ("koi8_r", ["Казань", "Москва"]),
        ("cp1253", ["Αθήνα", "Πάτρα"]),
        ("cp1250", ["Łódź", "Świdnica"]),
        ("cp932", ["大阪", "東京"]),
        ("cp932", ["A店", "B店"]),
        ("gb18030", ["上海", "北京"]),
        ("cp1252", ["São Paulo", "Zürich"]),
        ("cp1252", ["£100", "µg/L"]),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_code_page_is_offered_and_never_guessed(cli, frame, encoding, names, suffix):
    frame = frame.assign(city=names * 200)
    lines = frame.to_json(orient="records", lines=True, force_ascii=False)
    text = frame.to_csv(index=False) if suffix == "csv" else lines
    Path("cities").write_bytes(text.encode(encoding))
    option = f"--encoding {encoding}"
    assert option in cli("certify cities --group city", ASK, status=2).stderr
    result = cli("certify cities --group city -o cert.json", option, ASK)
    assert list(json.loads(result.stdout)["thresholds"]) == names
    cli("apply cert.json cities -o out.parquet", option)
    assert pd.read_parquet("out.parquet").city.tolist() == names * 200


def test_a_code_page_matters_only_where_its_text_is_used(cli, check, frame):
    frame.assign(Größe="groß").to_csv("rows.csv", index=False, encoding="cp1252")
    assert "--encoding" not in check("rows.csv -o cert.json")
    assert cli("apply cert.json rows.csv").stdout_bytes.count("groß".encode("cp1252")) == 400
    for command in (
        "apply cert.json rows.csv -o out.jsonl",
        f"certify rows.csv --group Größe {ASK}",
    ):
        assert "--encoding cp1252" in cli(command, status=2).stderr


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "utf-16-le", "utf-16-be"])
def test_unicode_needs_no_option(cli, frame, encoding):
    frame.assign(city=["Łódź", "東京"] * 200).to_csv("cities.csv", index=False, encoding=encoding)
    result = cli("certify cities.csv --group city", ASK)
    assert list(json.loads(result.stdout)["thresholds"]) == ["Łódź", "東京"]


def test_a_named_encoding(cli, frame):
    frame.assign(city="Łódź").to_csv("cities.csv", index=False, encoding="cp1250")
    result = cli("certify cities.csv --group city --encoding cp1250", ASK)
    assert list(json.loads(result.stdout)["thresholds"]) == ["Łódź"]
    assert "rot13" in cli("certify cities.csv --encoding rot13", ASK, status=2).stderr


def test_one_stray_byte(cli, check, frame):
    text = frame.assign(city=["Zürich", "Москва"] * 200).to_csv(index=False).encode()
    Path("in id.csv").write_bytes(text.replace(b"r7,", b"r\xe9,"))
    Path("in city.csv").write_bytes(text.replace("ü".encode(), b"\xfc", 1))
    check(["in city.csv"])
    Path("dash.csv").write_bytes(
        text.replace("Москва".encode(), "Köln".encode()).replace(b"r7,", b"\x96,")
    )
    assert "Köln" in json.loads(cli("certify dash.csv --group city", ASK).stdout)["thresholds"]
    result = cli("certify", ["in id.csv"], "--group city -o cert.json", ASK)
    assert list(json.loads(result.stdout)["thresholds"]) == ["Zürich", "Москва"]
    assert b"\nr\xe9," in cli("apply cert.json", ["in id.csv"]).stdout_bytes
    message = cli("certify", ["in city.csv"], "--group city", ASK, status=2).stderr
    assert "Line 2" in message
    assert "--encoding" in message


@pytest.mark.slow
def test_rows_that_span_blocks(cli):
    cell = '"' + "a line\n" * 400_000 + '"'
    Path("long.csv").write_text(f"score,label,text\n0.9,1,{cell}\n0.2,0,{cell}\nx,1,\n")
    assert "line 800004" in cli("certify long.csv", ASK, status=2).stderr


def in_folder(frame, files):
    for name, rows in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("json"):
            frame[rows].to_json(name, orient="records", lines=True)
        else:
            frame[rows].to_csv(name, index=False)


def test_a_folder_as_tools_leave_it(cli, check, frame):
    real = {"d/a.csv": slice(0), "d/b.csv": slice(100), "d/c.ndjson": slice(100, 250)}
    real["d/part-0001.json"] = slice(250, None)
    hidden = dict.fromkeys(["d/.ipynb_checkpoints/b.csv", "d/_temporary/0/e.csv"], slice(90))
    in_folder(frame, real | hidden)
    Path("d/plot.png").write_bytes(b"\x89PNG")
    cli("certify rows.csv -o d/cert.json", ASK)
    cli("apply d/cert.json d/b.csv -o d/all_decided.xlsx")
    shutil.copy("d/b.csv", "d/b copy.csv")
    notes = check("d")
    for name in (
        "_temporary",
        "plot.png",
        "cert.json",
        "b copy.csv",
        "all_decided.xlsx",
        "c.ndjson",
    ):
        assert name in notes


def test_copies_in_other_formats_and_a_file_that_has_grown(check, frame):
    in_folder(frame, {"d/a.csv": slice(45), "d/b.csv.gz": slice(None)})
    frame.to_parquet("d/c.parquet")
    assert "a.csv" in check("d")


@pytest.mark.parametrize(
    ("text", "decisions"),
    [
        ('score\n0.9\n""\n0.1\n', [1, None, 0]),
        ("fraud score\n0.9\n0.1\n", [1, 0]),
        ("# score label\n0.9 0\n0.1 1\n", [1, 0]),
        ('{"score": 0.1}\n{"score": 0.9, "text": "cut \\ud83d"}\n', [0, 1]),
    ],
)
def test_odd_files_keep_their_rows(cli, rows, text, decisions):
    cli("certify rows.csv -o cert.json", ASK)
    named = ["--score", "fraud score"] if "fraud" in text else []
    cli("apply cert.json - -o out.jsonl", named, stdin=text)
    assert [
        json.loads(line)["decision"] for line in Path("out.jsonl").read_text().splitlines()
    ] == decisions


def test_rows_between_two_stray_quotes(cli, frame):
    notes = ["plain"] * 400
    notes[10], notes[20] = '"He said', 'so"'
    Path("t.tsv").write_text(frame.assign(note=notes).to_csv(sep="\t", index=False, quoting=3))
    assert "line 12" in cli("certify t.tsv", ASK, status=2).stderr


def test_a_monitor_skips_what_apply_wrote(cli, frame):
    in_folder(frame, {"d/b.csv": slice(None)})
    cli("certify rows.csv -o cert.json", ASK)
    cli("apply cert.json d -o d/a.csv")
    cli("monitor cert.json d --state state.json")
    assert list(gb.Monitor.load("state.json").batches.values()) == [400]


def test_hive_partitions(cli, frame):
    in_folder(frame, {"d/branch=007/a.csv": slice(200), "d/branch=e%2Fu/a.csv": slice(200, None)})
    for files in ("d", "d/*/*.csv"):
        result = cli("certify", files, "--group branch -o cert.json", ASK)
        assert list(json.loads(result.stdout)["thresholds"]) == ["007", "e/u"]
    cli("apply cert.json d -o out.csv")
    out = pd.read_csv("out.csv")
    assert out.branch.tolist() == ["007"] * 200 + ["e/u"] * 200
    assert out.decision.notna().all()


def test_scores_and_labels_in_two_files(cli, check, frame):
    np.save("p.npy", frame.score)
    frame[["label"]].to_csv("truth.csv", index=False)
    for arguments in ("p.npy --label truth.csv", "p.npy truth.csv", "truth.csv p.npy"):
        assert "by position" in check(arguments)
    frame.loc[400] = ["r400", 0.5, 1]
    frame[["id", "score"]].to_parquet("scores.parquet")
    frame[["label", "id"]][399::-1].to_csv("labels.csv", index=False)
    assert "--key" in cli("certify scores.parquet labels.csv", ASK, status=2).stderr
    assert "1 row of scores.parquet" in check("scores.parquet labels.csv --key id")


def test_columns_of_one_name_by_position(check, frame):
    frame.assign(id=-frame.score).to_csv("two.csv", index=False, header=["score", "score", "label"])
    check("two.csv --score #2")


def test_several_confidences_are_not_classes(cli, frame):
    columns = {"stated_confidence": frame.score, "token_confidence": 0.5, "correct": frame.label}
    pd.DataFrame(columns).to_csv("answers.csv", index=False)
    ask = "certify answers.csv --task selective -r accuracy>=0.8"
    assert "--score" in cli(ask, status=2).stderr
    cli(ask, "--score stated_confidence")


def test_formulas_with_no_saved_values(cli, check, frame):
    book = openpyxl.Workbook()
    book.active.append(["score", "label", "double"])
    for score, label in zip(frame.score, frame.label, strict=True):
        book.active.append([score, label, "=A2*2"])
    book.save("rows.xlsx")
    check("rows.xlsx -o cert.json")
    assert "row 2, column 3" in cli("certify rows.xlsx --score double", ASK, status=2).stderr
    assert "row 2, column 3" in cli("apply cert.json rows.xlsx", status=2).stderr


@pytest.mark.parametrize(
    ("start", "filler", "message"),
    [
        (b"score,label\n0.5,", b"1", "16 MB"),
        (b'score,label\n0.5,"', b"1\n", "line 2"),
        (b"score,label\n0.5,1\n", b"\n", "empty rows"),
        (b'{"score": "', b"1", "16 MB"),
    ],
    ids=["line", "quote", "empty", "object"],
)
@pytest.mark.slow
def test_a_small_archive_of_something_huge(cli, start, filler, message):
    Path("huge.gz").write_bytes(gzip.compress(start) + gzip.compress(filler * 10**7) * 1000)
    assert message in cli("certify huge.gz", ASK, status=2).stderr
