"""Each command gives what the library gives."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from kinds import GROUPS, ROW, SETS, made
from PIL import Image
from pyarrow import parquet
from support import binormal

import guardband as gb


def write(name, **columns):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def applied(cli, arguments, column="decision"):
    output = cli("apply cert.json", arguments).stdout
    return [row[column] for row in csv.DictReader(io.StringIO(output))]


@pytest.mark.parametrize("command", ["", "certify", "apply", "monitor", "report", "plan", "table"])
def test_help_shows_examples(cli, command):
    assert f"  guardband {command}" in cli(command, "--help").stdout


def test_exit_status_and_streams(cli, rows):
    result = cli("certify rows.csv -r precision>=0.8 -o cert.json --json")
    assert result.stdout == Path("cert.json").read_text()
    assert "Columns used" in result.stderr
    assert "Not certified" in cli("certify rows.csv -r accuracy>=0.99", status=1).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rows.csv -r precision", "keep the quotes"),
        ("rows.csv -r precison>=0.9", "precision"),
        ("rows.csv -r precision>=0.9 --confidence 90", "write 0.9"),
        ("rows.csv -r precision>=0.9 --method crc", "--method has no use"),
        ("rows.csv -r precision>=0.9 -o rows.csv", "would destroy"),
        ("rows.csv -r precision>=0.9 -o cert.json --report no/r.html", "folder that exists"),
        ("absent.csv -r precision>=0.9", "Check the path"),
    ],
)
def test_bad_arguments(cli, rows, arguments, message):
    assert message in cli("certify", arguments, status=2).stderr
    assert not Path("cert.json").exists()


def test_text_cannot_drive_the_terminal(cli):
    write("odd.csv", score=[1, 2], label=["[bold]x[/]", "\x1b[2J"])
    message = cli("certify odd.csv -r recall>=0.9", status=2).stderr
    assert "[bold]x[/]" in message
    assert "\x1b" not in message


def test_the_recorded_command_gives_the_same_certificate(cli, rows):
    cli("certify rows.csv -r f1>=0.6 -r fpr<=0.3 --thresholds 0.7,0.75 --seed 3 -o cert.json")
    command = list(gb.load("cert.json").source.command[1:])
    assert cli(command, "--json").stdout == Path("cert.json").read_text()


def test_groups(cli):
    write("rows.csv", score=ROW[1], label=ROW[0], region=GROUPS)
    result = cli("certify rows.csv -r recall>=0.9 --group region -o cert.json", status=1)
    assert "'tiny'" in result.stdout
    assert gb.load("cert.json").thresholds == made("groups").thresholds
    write("new.csv", score=[9, -9, 9, 9], region=["north", "south", "tiny", "unseen"])
    assert applied(cli, "new.csv") == ["1", "0", "", ""]
    assert "2 rows that no certified rule covers" in cli("apply cert.json new.csv").stderr


def test_triage(cli):
    write("rows.csv", score=ROW[1], label=ROW[0])
    cli("certify rows.csv --task triage -r precision>=0.9 -r npv>=0.97 -o cert.json")
    assert applied(cli, "rows.csv") == made("triage").predict(ROW[1]).tolist()


def test_selective(cli):
    truth = np.arange(900) % 3
    scores = np.random.default_rng(0).normal(size=(900, 3)) + 2.5 * np.eye(3)[truth]
    names = np.array(["cat", "dog", "=fox"])
    write(
        "pets.csv", label=names[truth], **{f"score_{n}": scores[:, i] for i, n in enumerate(names)}
    )
    cli("certify pets.csv --task selective -r accuracy>=0.95 -o cert.json")
    accepted = gb.certify_selective(truth, scores, "accuracy >= 0.95").predict(scores)
    answers = np.where(accepted, np.array(["cat", "dog", "'=fox"])[scores.argmax(axis=1)], "")
    assert applied(cli, "pets.csv", "answer") == answers.tolist()

    write("answers.csv", confidence=ROW[1], correct=ROW[0])
    cli("certify answers.csv --task selective -r accuracy>=0.9 -o cert.json")
    assert gb.load("cert.json").threshold == made("selective").threshold


def test_multilabel_from_tables_and_arrays(cli):
    labels, scores = SETS
    columns = {f"score_{name}": scores[:, i] for i, name in enumerate("abc")}
    write("tags.csv", **columns, **{f"label_{n}": labels[:, "abc".index(n)] for n in "cab"})
    np.savez("tags.npz", y_true=labels, y_score=scores)
    np.save("s.npy", scores)
    np.save("y.npy", labels)
    for source in ("tags.npz", "s.npy --label y.npy", "tags.csv"):
        cli("certify", source, "--task multilabel -r recall>=0.9 -o cert.json")
        assert gb.load("cert.json").threshold == made("rcps").threshold
    expected = made("rcps").predict(scores)[:, 1].astype(int).astype(str)
    assert applied(cli, "tags.csv", "decision_b") == expected.tolist()
    assert "No alarm" in cli("monitor cert.json tags.csv").stdout
    assert "--task multilabel" in cli("certify tags.npz -r recall>=0.9", status=2).stderr


def test_folders_of_masks(cli):
    pairs = [binormal((8, 6 + index % 3), index) for index in range(40)]
    Path("masks").mkdir()
    Path("scores").mkdir()
    for index, (mask, scores) in enumerate(pairs):
        Image.fromarray(mask.astype(np.uint8) * 255).save(f"masks/{index:02}.png")
        np.save(f"scores/{index:02}.npy", scores)
    cli("certify scores --label masks --task multilabel --method crc -r recall>=0.9 -o cert.json")
    expected = gb.certify_multilabel(*zip(*pairs, strict=True), "recall >= 0.9", method="crc")
    assert gb.load("cert.json").threshold == expected.threshold
    Path("masks/07.png").unlink()
    result = cli("certify scores --label masks --task multilabel -r recall>=0.9", status=2)
    assert "'07'" in result.stderr


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_a_monitor_counts_each_row_of_a_log_once(cli, name):
    made("binary").save("cert.json")

    def fed(labels, status=0):
        columns = {"score": [9.0] * len(labels), "label": labels}
        write(name, **columns) if "csv" in name else parquet.write_table(pa.table(columns), name)
        return cli("monitor cert.json", name, "--state state.json", status=status)

    assert "30 rows counted" in fed([1] * 30).stdout
    assert "already fed" in fed([1] * 30).stderr
    assert "50 rows counted" in fed([1] * 50).stdout
    assert "70 rows counted" in fed([1] * 70).stdout
    rewritten = fed([0, 1] * 40, status=1)
    assert "has changed" in rewritten.stderr
    assert "Alarm" in rewritten.stdout
    made("selective").save("cert.json")
    assert "another certificate" in fed([1], status=2).stderr


def test_equal_files_of_different_names_both_count(cli):
    made("binary").save("cert.json")
    for name in ("monday.csv", "tuesday.csv"):
        write(name, score=[9] * 5, label=[1] * 5)
    assert "10 rows counted" in cli("monitor cert.json monday.csv tuesday.csv").stdout


def test_plan(cli, rows):
    planned = json.loads(cli("plan -r precision>=0.8 --pilot rows.csv --json").stdout)
    assert planned["rows"] == gb.plan("precision >= 0.8", pilot=rows).rows
    result = cli("plan -r recall>=0.9 -r flagged<=0.1 --prevalence 0.5", status=1)
    assert "no confusion table" in result.stdout


def test_table(cli):
    def answer(arguments, status=0):
        return json.loads(cli("table --json", arguments, status=status).stdout)

    assert answer("--tp 40 --fp 10 --fn 5 --tn 45")["accuracy"] == 0.85
    assert round(answer("--recall 0.9 --fpr 0.05 --prevalence 1%")["precision"], 3) == 0.154
    impossible = answer("--precision 0.667 --recall 0.9 --accuracy 0.6", status=1)
    assert impossible["min_accuracy"] == pytest.approx(0.667 * 0.9 / (0.667 + 0.9 - 0.667 * 0.9))
    assert "0.588194" in cli("table --at-least --precision 0.2 --recall 0.25").stdout
    fitting = answer("--precision 0.80 --recall 0.889 --accuracy 0.85 --n 100")["tables"]
    assert fitting == [{"tp": 40, "fp": 10, "fn": 5, "tn": 45}]


@pytest.mark.parametrize("form", ["bars", "python", "jsonl", "nested", "parquet"])
def test_tags_listed_in_one_column(cli, form):
    labels, scores = SETS
    names = np.array(["bug", "new idea", "café"])
    tags, flags = [names[row].tolist() for row in labels], ""
    columns = {f"score_{name}": scores[:, i].tolist() for i, name in enumerate(names)}
    if form == "parquet":
        parquet.write_table(pa.table({**columns, "tags": tags}), "tags")
    elif form in ("bars", "python"):
        write("tags", **columns, tags=map("|".join if form == "bars" else repr, tags))
    else:
        rows = pa.table({**columns, "tags": tags}).to_pylist()
        if form == "nested":
            flags, pairs = "--score scores.* --label gold.tags", zip(scores, tags, strict=True)
            rows = [
                {"scores": dict(zip(names, s, strict=True)), "gold": {"tags": t}} for s, t in pairs
            ]
        Path("tags").write_text("".join(json.dumps(row) + "\n" for row in rows))
    cli("certify tags --task multilabel --average pooled -r precision>=0.8 -o cert.json", flags)
    assert gb.load("cert.json").table == made("pooled").table
    cli("apply cert.json tags -o out.csv")
    assert "decision_new idea" in Path("out.csv").read_text("utf-8")


def test_a_monitor_warns_when_the_positive_label_is_spelt_anew(cli):
    write("rows.csv", score=ROW[1], label=np.where(ROW[0], "fraud", "fine"))
    cli("certify rows.csv -r precision>=0.9 --positive fraud -o cert.json")
    assert "precision at 93.2%" in cli("monitor cert.json rows.csv").stdout
    write("new.csv", score=[9, 0], label=["confirmed fraud", "fine"])
    assert "Warning: No label is 'fraud'" in cli("monitor cert.json new.csv").stderr


def test_a_value_that_is_given_twice_is_not_dropped_unnoticed(cli, rows):
    command = "certify rows.csv -r precision>=0.8"
    assert "would be positive" in cli(command, "--positive 1 --positive 0", status=2).stderr
    assert "only the last" in cli(command, "--seed 1 --seed 2").stderr
    assert "only the last" not in cli(command, "-r recall>=0.1").stderr


def test_applying_a_rule_to_another_score_warns(cli, rows):
    cli("certify rows.csv -r precision>=0.8 -o cert.json")
    Path("new.csv").write_text("score,older\n0.1,0.9\n")
    assert "scores in 'score'" in cli("apply cert.json new.csv --score older").stderr
    assert "Warning" not in cli("apply cert.json new.csv --score score").stderr
