"""Files as common tools write them are read, or refused for their real cause."""

import json
from pathlib import Path

import duckdb
import nibabel
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from openpyxl.utils.escape import unescape
from PIL import Image
from pyarrow import parquet
from python_calamine import CalamineWorkbook
from support import binormal

import guardband as gb
from guardband import _cli
from guardband._workflows.monitor import ids

ASK = "recall>=0.8"
LABELS, SCORES = binormal(400)
SCORES = (1 / (1 + np.exp(-SCORES))).round(4)
ROWS = pd.DataFrame({"score": SCORES, "label": 1 * LABELS})
PLAIN = gb.certify(LABELS, SCORES, ASK)


def write(name, **columns):
    pd.DataFrame(columns).to_csv(name, index=False)


def certified(cli, *words):
    cli("certify", *words, "-o cert.json -r", ASK)
    return gb.load("cert.json")


def refusal(cli, *words):
    return cli("certify", *words, "-r", ASK, status=2).stderr


@pytest.mark.parametrize(
    "files",
    [
        "scores.csv labels.csv",
        "labels.csv scores.csv",
        "scores.csv --label labels.csv",
        "scores.csv labels.csv --score target --label target",
    ],
)
def test_two_files_with_one_header_are_paired(cli, files):
    write("scores.csv", id=range(400), target=SCORES)
    write("labels.csv", id=range(399, -1, -1), target=1 * LABELS[::-1])
    assert certified(cli, files, "--key id").table == PLAIN.table
    cli("apply cert.json scores.csv")
    cli("monitor cert.json scores.csv labels.csv --key id")


def test_twins_that_could_each_be_the_score_are_asked_about(cli):
    write("a.csv", id=range(400), score=np.arange(400) % 5)
    write("b.csv", id=range(400), score=SCORES)
    assert "by its position" in refusal(cli, "a.csv b.csv --key id")


def test_a_key_of_two_columns(cli):
    day, row = np.divmod(np.arange(400), 20)
    write("scores.csv", a=day, b=row, score=SCORES)
    write("labels.csv", b=row[::-1], a=day[::-1], label=LABELS[::-1])
    assert certified(cli, "scores.csv labels.csv --key a --key b").table == PLAIN.table
    assert "repeat --key" in refusal(cli, "scores.csv labels.csv --key a")
    right = np.r_[LABELS, np.arange(400) % 50 > 0]
    write(
        "long.csv", a=[*day, *day], b=[*row, *row], model=np.repeat(["x", "y"], 400), correct=right
    )
    cli("certify long.csv --task choose --key a --key b -r accuracy>=0.9 -o cert.json")
    assert gb.load("cert.json").counts["rows"] == 400


@pytest.mark.parametrize("prefix", ["", "label_"])
def test_an_array_of_scores_takes_the_names_of_its_labels(cli, prefix):
    labels, scores = binormal((300, 6))
    tags = ["toxic", "insult", "threat", "spam", "hate", "rude"]
    np.save("scores.npy", scores)
    write(
        "labels.csv",
        id=range(300),
        **{prefix + t: 1 * c for t, c in zip(tags, labels.T, strict=True)},
    )
    cert = certified(cli, "scores.npy --label labels.csv --task multilabel")
    assert cert.threshold == gb.certify_multilabel(labels, scores, ASK).threshold
    assert list(cert.classes) == tags
    pd.read_csv("labels.csv").iloc[:, ::-1].to_csv("turned.csv", index=False)
    audits = [
        json.loads(cli("audit cert.json scores.npy --json --label", name, status=None).stdout)
        for name in ("labels.csv", "turned.csv")
    ]
    assert audits[0]["intervals"] == audits[1]["intervals"]
    cli("apply cert.json scores.npy -o sets.npy")


PAIRS = [[round(1 - score, 4), score] for score in SCORES.tolist()]
LISTED = {
    "rows.csv": ("probs.1", PAIRS),
    "numpy.csv": ("probs.1", list(np.array(PAIRS))),
    "rows.jsonl": ("probs.1", PAIRS),
    "rows.parquet": ("probs.1", PAIRS),
    "spark.parquet": ("probs.values.1", [{"type": 1, "values": pair} for pair in PAIRS]),
    "spark.jsonl": ("probs.values.1", [{"type": 1, "values": pair} for pair in PAIRS]),
}


@pytest.mark.parametrize("name", LISTED)
def test_an_entry_of_a_list_is_the_score(cli, name):
    score, cells = LISTED[name]
    frame = pd.DataFrame({"probs": cells, "label": 1 * LABELS})
    if name.endswith(".jsonl"):
        frame.to_json(name, orient="records", lines=True)
    else:
        getattr(frame, f"to_{name.partition('.')[2]}")(name, index=False)
    assert score.removesuffix(".1") in refusal(cli, name)
    assert ".1" in refusal(cli, name, "--score", score.removesuffix(".1"))
    assert "no entry 2" in refusal(cli, name, "--score", score.replace("1", "2"))
    assert certified(cli, name, "--score", score).table == PLAIN.table
    cli("apply cert.json -o out.csv", name)
    decided = pd.read_csv("out.csv")
    assert list(decided) == ["probs", "label", "decision"]
    assert decided.decision.tolist() == PLAIN.predict(SCORES).tolist()
    cli("monitor cert.json", name)
    cli("sample -r precision>=0.7 --budget 200 --state s.json --score", score, name)
    assert "0." not in Path("s_round1.csv").read_text()
    cli("certify --task selective -r accuracy>=0.2 --score", score.replace("1", "*"), name)


@pytest.mark.parametrize("written", ["${:,.2f}", "{:,.2f} USD", "₹ {:.0f}", "lakhs", "euros"])
def test_amounts_may_have_a_currency(cli, written):
    amounts = np.resize([212, 1234, 123456], 400)
    spelt = {
        "lakhs": ["212.00", "1,234.00", "1,23,456.00"],
        "euros": ["212,00 €", "1.234,00\xa0€", "123.456,00 €"],
    }
    cells = spelt.get(written) or [written.format(amount) for amount in amounts[:3]]
    write("rows.csv", score=SCORES, label=LABELS, amount=np.resize(cells, 400))
    expected = gb.certify(LABELS, SCORES, ASK, weights=amounts, cap=200000)
    assert (
        certified(cli, "rows.csv --weight amount --cap 200000").fingerprint == expected.fingerprint
    )


def test_a_point_before_three_digits_of_money_is_asked_about(cli):
    write("rows.csv", score=SCORES, label=LABELS, amount=np.resize(["950 €", "1.200 €"], 400))
    assert "--decimal" in refusal(cli, "rows.csv --weight amount --cap 2000")
    write("rows.csv", score=SCORES, label=LABELS, amount=np.resize(["$950", "$1,200"], 400))
    certified(cli, "rows.csv --weight amount --cap 2000")


def test_an_answer_in_thousands_is_not_marked_as_its_first_digits(cli):
    write("rows.csv", confidence=SCORES, gold=2, prediction=np.where(LABELS, "2", "2,000"))
    cli("certify rows.csv --task selective --label gold -r accuracy>=0.6 -o cert.json")
    assert gb.load("cert.json").counts["positives"] == LABELS.sum()


@pytest.mark.parametrize(("positive", "negative"), [("fail", "pass"), ("I", "C"), ("pass", "fail")])
def test_decisions_in_the_labels_own_words_follow_the_positive_label(positive, negative):
    labels, new, old = (
        np.where(each, positive, negative) for each in (LABELS, SCORES > 0.5, SCORES > 0.7)
    )
    found = gb.audit(labels, new, baseline=old, pos_label=positive)
    expected = gb.audit(LABELS, SCORES > 0.5, baseline=SCORES > 0.7)
    assert (found.estimates, found.differences) == (expected.estimates, expected.differences)


def test_a_score_and_label_merged_over_rows_do_not_count_twice(cli):
    ROWS.assign(remark="fine").to_excel("rows.xlsx", index=False)
    book = openpyxl.load_workbook("rows.xlsx")
    for cells in ("A2:A3", "B2:B3"):
        book.active.merge_cells(cells)
    book.save("rows.xlsx")
    assert "row 3, has its score and its label merged" in refusal(cli, "rows.xlsx")
    for cells in ("A2:A3", "B2:B3"):
        book.active.unmerge_cells(cells)
    book.save("rows.xlsx")
    assert certified(cli, "rows.xlsx").counts["rows"] == 399


def test_two_currencies_are_refused(cli):
    write("rows.csv", score=SCORES, label=LABELS, amount=np.resize(["$5", "€5"], 400))
    assert "one currency" in refusal(cli, "rows.csv --weight amount --cap 9")


def save_image(path, array):
    Path(path).parent.mkdir(exist_ok=True)
    if path.endswith(".npy"):
        np.save(path, array)
    elif path.endswith(".png"):
        Image.fromarray(array).save(path)
    else:
        nibabel.Nifti1Image(array, np.diag([2, 2, 2, 1])).to_filename(path)


def load_image(path):
    if path.suffix == ".gz":
        assert nibabel.load(path).affine[0, 0] == 2
        return nibabel.load(path).get_fdata()
    return np.load(path) if path.suffix == ".npy" else np.array(Image.open(path))


@pytest.mark.parametrize("task", ["multilabel", "regions --overlap 0.5 --cap 9"])
@pytest.mark.parametrize(
    ("score", "mask"),
    [
        ("maps/{}.png", "masks/{}_mask.png"),
        ("maps/{}_prob.npy", "masks/{}_gt.npy"),
        ("maps/pred_{}.npy", "maps/{}_gt.npy"),
        ("maps/{}.nii.gz", "masks/{}_seg.nii.gz"),
    ],
)
def test_folders_of_masks_are_paired_and_decided(cli, score, mask, task):
    masks, scores = binormal((40, 6, 5))
    scores = (scores * 20 + 100).astype(np.uint8)
    for index in range(40):
        save_image(score.format(index), scores[index])
        save_image(mask.format(index), masks[index].astype(np.uint8))
    cert = certified(cli, "maps --label", Path(mask).parent, "--task", task)
    np.savez("all.npz", labels=masks, scores=scores)
    assert cert.estimates["recall"] == pytest.approx(
        certified(cli, "all.npz --task", task).estimates["recall"]
    )
    cli("apply cert.json maps -o out")
    for index in range(40):
        decided = load_image(Path("out", Path(score.format(index)).name))
        assert ((decided > 0) == (scores[index] >= cert.threshold)).all()
    assert "Name a new one" in cli("apply cert.json maps -o out", status=2).stderr


def test_two_files_that_could_each_be_the_scores_are_asked_about(cli):
    for name in ("maps/7.png", "maps/7_seg.png", "masks/7.png"):
        save_image(name, np.eye(4, dtype=np.uint8))
    error = cli("certify maps --label masks --task multilabel -r recall>=0.9", status=2).stderr
    assert "7_seg.png" in error


def test_a_bad_image_leaves_no_folder_behind(cli):
    masks, scores = binormal((40, 6, 5))
    gb.certify_multilabel(masks, scores, ASK).save("cert.json")
    save_image("maps/a.npy", scores[0])
    save_image("maps/b.npy", scores[0] * np.nan)
    assert "b.npy" in cli("apply cert.json maps -o out", status=2).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["cert.json", "maps"]
    assert "Cannot tell the masks" in refusal(cli, "maps --task multilabel")


def write_stream(frame, path):
    table = pa.table(frame)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write(table)


WRITERS = {
    "dir/{}.txt": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "dir/data-{}.arrow": write_stream,
    "dir/00000{}_0": lambda frame, path: parquet.write_table(pa.table(frame), path),
    "json=1/{}.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("name", WRITERS)
def test_folders_of_tables_are_read(cli, name):
    (folder := Path(name).parent).mkdir()
    for index, part in enumerate((ROWS[:200], ROWS[200:])):
        WRITERS[name](part, name.format(index))
    (folder / "_SUCCESS").touch()
    for words in ([folder], [f"{folder}/*"], sorted(folder.iterdir())):
        assert certified(cli, words).table == PLAIN.table
    (folder / "README.txt").write_text("Scores from March.")
    assert certified(cli, folder).table == PLAIN.table


def test_cells_may_span_lines_and_hold_commas(cli):
    ROWS.assign(text="Dear Ann\nyes, we can, soon\nor, if not, later\nBye, now, Bo").to_csv(
        "rows.csv", index=False
    )
    assert "Warning" not in cli("certify rows.csv -o cert.json -r", ASK).stderr
    assert gb.load("cert.json").table == PLAIN.table


def test_merged_cells_belong_to_each_of_their_rows(cli):
    sites = np.repeat(["north", "south"], 200)
    ROWS.assign(site=sites).set_index(["site", ROWS.index]).to_excel("rows.xlsx")
    expected = gb.certify(LABELS, SCORES, ASK, groups=sites)
    assert certified(cli, "rows.xlsx --group site").thresholds == expected.thresholds


def test_merged_cells_in_ods_too(cli):
    pytest.importorskip("odf")
    from odf import opendocument, table, text

    def cell(value, **spans):
        made = table.TableCell(valuetype="string", **spans)
        made.addElement(text.P(text=str(value)))
        return made

    def add_row(tab, cells, **repeats):
        tab.addElement(row := table.TableRow(**repeats))
        for each in cells:
            row.addElement(each)

    book, sites = opendocument.OpenDocumentSpreadsheet(), np.repeat(["north", "south"], 200)
    cover, tab = table.Table(name="Cover"), table.Table(name="Rows")
    add_row(cover, [cell("Review", numberrowsspanned=50)])
    add_row(tab, [table.TableCell()], numberrowsrepeated=2)
    add_row(tab, map(cell, ["score", "label", "first", "second", "site"]))
    for at, site in enumerate(sites):
        merged = table.CoveredTableCell() if at % 200 else cell(site, numberrowsspanned=200)
        twice = cell("seen", numbercolumnsrepeated=2)
        add_row(tab, [cell(SCORES[at]), cell(int(LABELS[at])), twice, merged])
    for each in (cover, tab):
        book.spreadsheet.addElement(each)
    book.save("rows.ods")
    expected = gb.certify(LABELS, SCORES, ASK, groups=sites)
    assert certified(cli, "rows.ods --group site").thresholds == expected.thresholds


def test_escaped_characters_in_workbooks(cli):
    book = openpyxl.Workbook()
    for row in [
        ["score", "label"],
        *([s, f"{y:d}_x000D_"] for s, y in zip(SCORES, 1 * LABELS, strict=True)),
    ]:
        book.active.append(row)
    book.save("rows.xlsx")
    assert certified(cli, "rows.xlsx").table == PLAIN.table
    texts = ["a\uffffb", "a\r\nb", "a\x07b", "_x0041_"]
    write("new.csv", score=SCORES[:4], text=texts)
    cli("apply cert.json new.csv -o out.xlsx")
    written = CalamineWorkbook.from_path("out.xlsx").get_sheet_by_index(0).to_python()[2][1]
    assert unescape(written) == texts[1]  # older versions of Calamine leave the escapes in
    cli("apply cert.json out.xlsx -o back.jsonl")
    assert [
        json.loads(line)["text"] for line in Path("back.jsonl").read_text().splitlines()
    ] == texts


def test_json_files_share_one_database_with_few_threads(cli, monkeypatch):
    for index in range(20):
        ROWS[20 * index : 20 * index + 20].to_json(f"{index}.jsonl", orient="records", lines=True)
    connect, threads = duckdb.connect, []

    def counted(config):
        threads.append(config["threads"])
        return connect(config=config)

    monkeypatch.setattr(duckdb, "connect", counted)
    assert certified(cli, "*.jsonl").table == PLAIN.table
    assert sum(threads) <= 3  # each needs 125 MB, of 400


def test_patterns_are_not_expanded_as_file_names_on_windows(monkeypatch):
    given = {}
    monkeypatch.setattr(_cli.application, "main", lambda **options: given.update(options))
    _cli.main()
    assert given["windows_expand_args"] is False


def test_errors_name_the_real_cause(cli):
    ROWS.to_csv("rows.csv", index=False)
    certified(cli, "rows.csv")
    assert "guardband sql" in cli("apply cert.json rows.csv -o rule.sql", status=2).stderr
    assert not Path("rule.sql").exists()

    cli("sample rows.csv -r precision>=0.7 --budget 200 --state study.json")
    Path("moved").mkdir()
    Path("study.json").rename("moved/study.json")
    assert "has moved" in cli("sample --state moved/study.json", status=2).stderr
    cli("sample rows.csv --state moved/study.json")

    tiers = {f"correct_t{j}": LABELS for j in range(13)}
    write("tiers.csv", **tiers, **{f"confidence_t{j}": SCORES for j in range(12)})
    error = cli("certify tiers.csv --task cascade -r accuracy>=0.7", status=2).stderr
    assert "at most 12 tiers" in error

    for cell in ("x" * 19_000_000, ("x" * 999 + "\n") * 19_000):
        Path("long.csv").write_text(f'score,label,text\n0.1,0,a\n0.5,1,"{cell}"\n')
        assert "over 16 MB" in refusal(cli, "long.csv")

    for indent in (None, 1):
        truth = {"images": [{"id": 1}], "annotations": [{"image_id": 1}], "categories": []}
        Path("truth.json").write_text(json.dumps(truth, indent=indent))
        assert "--task boxes" in refusal(cli, "truth.json")

    save_image("scan.nii.gz", np.zeros((2, 2, 2)))
    assert "Pass the folder" in refusal(cli, "scan.nii.gz")


def test_too_many_rows_for_a_worksheet_are_refused_before_any_is_decided(cli):
    PLAIN.save("cert.json")
    Path("new.csv").write_text("score\n" + "0.5\n" * 1000 + "oops\n" + "0.5\n" * 1_100_000)
    assert "too large" in cli("apply cert.json new.csv -o out.xlsx", status=2).stderr
    assert not Path("out.xlsx").exists()


def test_only_labelled_ids_count_towards_the_limit(cli, monkeypatch):
    monkeypatch.setattr(ids, "MAX_IDS", 300)
    PLAIN.save("cert.json")
    ROWS.assign(id=range(400)).to_csv("rows.csv", index=False)
    assert "at most 300 ids" in cli("monitor cert.json rows.csv --id id", status=2).stderr
    write("rows.csv", score=SCORES, label=ROWS.label.where(ROWS.index % 2 == 0), id=range(400))
    cli("monitor cert.json rows.csv --id id")


@pytest.mark.parametrize("task", ["binary", "selective", "multilabel", "cascade", "choose"])
def test_errors_about_columns_list_nested_paths(cli, task):
    row = {"probs": [0.2, 0.8], "meta": {"ok": 1}}
    Path("rows.jsonl").write_text(f"{json.dumps(row)}\n" * 3)
    ask = ASK if task in ("binary", "multilabel") else "accuracy>=0.8"
    error = cli("certify rows.jsonl -r", ask, "--task", task, status=2).stderr
    assert "'meta.ok', 'probs.0', 'probs.1'" in error
