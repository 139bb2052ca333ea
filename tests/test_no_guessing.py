"""Where a file can be read in two ways, the command asks. It never guesses."""

import json
import struct
import zipfile
import zlib
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import tifffile
from PIL import Image
from pyarrow import parquet
from support import binormal

import guardband as gb

ASK = "-r precision>=0.7 --json"
LABELS, SCORES = binormal(600)
SCORES = SCORES.round(4)
FRAME = pd.DataFrame({"id": range(600), "score": SCORES, "label": LABELS * 1})
EXPECTED = gb.certify(LABELS, SCORES, "precision >= 0.7")


def certified(cli, *arguments, status=0):
    return json.loads(cli("certify", *arguments, ASK, status=status).stdout)


def refusal(cli, *arguments):
    return cli("certify", *arguments, ASK, status=2).stderr


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.parquet"])
def test_an_id_is_not_taken_for_a_nested_score(cli, name):
    rows = [{"qid": i, "out": {"score": s}, "label": y} for i, s, y in FRAME.itertuples(False)]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    parquet.write_table(pa.Table.from_pylist(rows), "rows.parquet")
    EXPECTED.save("cert.json")
    assert "'out.score'" in refusal(cli, name)
    assert "'out.score'" in cli("apply cert.json", name, status=2).stderr
    assert certified(cli, name, "--score out.score")["threshold"] == EXPECTED.threshold


@pytest.mark.parametrize("column", ["category_id", "class_id", "label", "class"])
def test_a_detected_class_is_not_the_label(cli, column):
    found = [{"image_id": 1, column: 1, "bbox": [0, 0, 5, 5], "score": s} for s in SCORES]
    Path("detections.json").write_text(json.dumps(found))
    assert "--label" in refusal(cli, "detections.json")


@pytest.mark.parametrize(
    ("header", "option"),
    [("id,age,label", "--score"), ("id,top_p,label", "--score"), ("id,score,sex", "--label")],
)
def test_a_column_is_never_chosen_by_its_cells(cli, header, option):
    FRAME.to_csv("rows.csv", index=False, header=header.split(","))
    assert option in refusal(cli, "rows.csv")


def test_another_score_does_not_stand_in_for_the_certified_one(cli):
    FRAME.rename(columns={"score": "score_v2"}).to_csv("rows.csv", index=False)
    certified(cli, "rows.csv -o cert.json")
    assert "'score_v2'" in cli("apply cert.json -", stdin="score_v1\n0.5\n", status=2).stderr
    cli("apply cert.json - --score score_v1", stdin="score_v1\n0.5\n")


def test_a_monitor_asks_for_labels_under_an_unusual_name(cli):
    EXPECTED.save("cert.json")
    FRAME.rename(columns={"label": "is_fraud"}).to_csv("rows.csv", index=False)
    assert "--label" in cli("monitor cert.json rows.csv", status=2).stderr


@pytest.mark.parametrize(("point", "thousands"), [",.", ".,"])
def test_a_file_has_one_decimal_mark(cli, point, thousands):
    amounts = np.random.default_rng(0).integers(500, 2000, 600)
    marks = str.maketrans(".,", point + thousands)
    rows = zip(amounts, SCORES, LABELS * 1, strict=True)
    lines = "".join(f"{amount:,};{score};{label}\n" for amount, score, label in rows)
    Path("rows.csv").write_text("amount;score;label\n" + lines.translate(marks))
    FRAME.assign(amount=amounts).to_csv("plain.csv", index=False)
    found, plain = (
        certified(cli, name, "--weight amount --cap 2000") for name in ("rows.csv", "plain.csv")
    )
    assert (found["threshold"], found["estimates"]) == (plain["threshold"], plain["estimates"])


def test_a_file_that_shows_no_decimal_mark(cli):
    Path("rows.csv").write_text("amount;score;label\n1.741;80;1\n532;20;0\n")
    assert "--decimal" in refusal(cli, "rows.csv --weight amount --cap 2000")


def test_only_a_whole_copy_is_a_copy(cli):
    FRAME[:300].to_csv("a.csv", index=False)
    pd.concat([FRAME[:30], FRAME[330:]]).to_csv("b.csv", index=False)
    assert certified(cli, "a.csv b.csv", status=None)["counts"]["rows"] == 600
    FRAME[:300].to_parquet("copy.parquet")
    assert certified(cli, "a.csv b.csv copy.parquet", status=None)["counts"]["rows"] == 600
    FRAME[:300].assign(label=FRAME.label ^ (FRAME.id == 200)).to_csv("fixed.csv", index=False)
    assert "299 rows" in refusal(cli, "a.csv fixed.csv")


@pytest.mark.parametrize(
    ("marker", "kind"),
    [("_delta_log/00000000000000000000.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")],
)
def test_a_table_with_a_log_is_refused(cli, marker, kind):
    for path in (Path("table", marker), Path("table/data/day=1/part-0.parquet")):
        path.parent.mkdir(parents=True)
        path.write_text("{}")
    FRAME.to_parquet(path)
    for name in ("table", "table/data", "table/**/*.parquet", path):
        assert kind in refusal(cli, name)


def test_formulas_that_were_stored_as_zero(cli):
    book = openpyxl.Workbook()
    for row in [["raw", "score", "label"], *([s, "=A2", y] for _, s, y in FRAME.itertuples(False))]:
        book.active.append(row)
    book.save("blank.xlsx")
    with zipfile.ZipFile("blank.xlsx") as blank, zipfile.ZipFile("rows.xlsx", "w") as zeros:
        for name in blank.namelist():
            data = blank.read(name).replace(b"<v />", b"<v></v>")
            zeros.writestr(name, data.replace(b"<v></v>", b"<v>0</v>"))
    assert openpyxl.load_workbook("rows.xlsx", data_only=True).active["B2"].value == 0
    assert "row 2, column 2" in refusal(cli, "rows.xlsx")
    assert certified(cli, "rows.xlsx --score raw")["threshold"] == EXPECTED.threshold


def test_columns_of_one_name_in_two_files(cli):
    FRAME.assign(label=(SCORES > 1) * 1).to_csv("model.csv", index=False)
    FRAME[["id", "label"]][::-1].to_csv("truth.csv", index=False)
    assert "--label '#4' (in truth.csv)" in refusal(cli, "model.csv truth.csv --key id")
    found = certified(cli, "model.csv truth.csv --key id --label #4")
    assert found["fingerprint"] == EXPECTED.fingerprint
    # Where they agree, one fills the other's blanks. Where they are unused, they do not matter.
    FRAME.assign(label=FRAME.label[:100], note="a").to_csv("model.csv", index=False)
    FRAME[["id", "label"]].assign(note="b").to_csv("truth.csv", index=False)
    assert certified(cli, "model.csv truth.csv --key id")["fingerprint"] == EXPECTED.fingerprint


MASKS, LOGITS = binormal((40, 5, 6, 6), prevalence=0.2)
LEVELS = np.clip(LOGITS * 20 + 100, 0, 255).astype(np.uint8)


def from_folders(cli, masks, scores, save_mask=np.save, save_scores=np.save, status=0):
    for folder, arrays, save in (("masks", masks, save_mask), ("scores", scores, save_scores)):
        Path(folder).mkdir()
        for index, array in enumerate(arrays):
            save(f"{folder}/{index:02}", array)
    ask = "certify scores --label masks --task multilabel -r recall>=0.8 --json"
    result = cli(ask, status=status)
    return result.stderr if status else json.loads(result.stdout)["threshold"]


def tiff(**options):
    return lambda name, array: tifffile.imwrite(f"{name}.tif", array.astype(np.uint8), **options)


@pytest.mark.parametrize("imagej", [True, False])
def test_a_stack_with_one_header_is_read_whole(cli, imagej):
    save = tiff(imagej=imagej, truncate=True)
    expected = gb.certify_multilabel(MASKS, LEVELS, "recall >= 0.8").threshold
    assert from_folders(cli, MASKS, LEVELS, save, save) == expected


def test_scores_are_read_as_saved_where_zero_is_white(cli):
    save = tiff(photometric="miniswhite", metadata=None)
    expected = gb.certify_multilabel(MASKS[:, 0], LEVELS[:, 0], "recall >= 0.8").threshold
    assert from_folders(cli, MASKS[:, 0], LEVELS[:, 0], save_scores=save) == expected


def turned_png(name, mask):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(mask).save(f"{name}.png", exif=exif)


def deep_colour_png(name, mask):
    rows = b"".join(b"\0" + row.repeat(3).astype(">u2").tobytes() for row in mask)
    header = struct.pack(">IIBBBBB", *mask.shape[::-1], 16, 2, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    data = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    Path(f"{name}.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(data))


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (turned_png, "orientation"),
        (tiff(extratags=[(274, "H", 1, 3, True)]), "orientation"),
        (deep_colour_png, "16-bit"),
        (tiff(photometric="miniswhite"), "0 as white"),
    ],
)
def test_a_mask_with_two_readings_is_refused(cli, save, cause):
    assert cause in from_folders(cli, MASKS[:, 0], LEVELS[:, 0], save, status=2)


@pytest.mark.parametrize("collation", ["NOCASE", "NOACCENT", "NOCASE.NOACCENT"])
def test_a_collation_does_not_merge_groups(collation):
    groups = np.resize(["a", "A", "á"], 600)
    frame = FRAME.assign(score=SCORES + 3 * (groups == "A") - 3 * (groups == "á"), g=groups)
    cert = gb.certify(LABELS, frame.score, "recall >= 0.7", groups=groups)
    with duckdb.connect() as connection:
        connection.execute(
            f"CREATE TABLE t (score DOUBLE, label INT, g VARCHAR COLLATE {collation})"
        )
        connection.from_df(frame[["score", "label", "g"]]).insert_into("t")
        rows = connection.table("t")
        expected = [(flag,) for flag in cert.predict(frame.score, groups=groups).tolist()]
        assert rows.select(cert.expression("score", group="g", like=rows)).fetchall() == expected
        assert rows.project(cert.sql("score", group="g")).fetchall() == expected
        counted = gb.certify("label", "score", "recall >= 0.7", groups="g", data=rows)
        assert counted.thresholds == cert.thresholds
