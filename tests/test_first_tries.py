"""What a user's own files meet on a first try: advice that works, in words that are true."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest

import guardband as gb


def write_lines(name, rows):
    Path(name).write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def text_of(result):
    return " ".join(str(result).split())


def clean_regions(require="recall >= 0.8", **options):
    masks = np.zeros((40, 6, 6), dtype=bool)
    masks[:, :2, :2] = True
    scores = masks + np.random.default_rng(0).random(masks.shape) / 2
    return gb.certify_regions(masks, scores, require, overlap=0.5, cap=2, **options)


@pytest.fixture
def hits(cli):
    entries = [{"score": grade / 3, "grade": grade} for grade in (0, 1, 2)]
    write_lines("hits.jsonl", [{"query": f"q{i}", "hits": entries} for i in range(60)])
    return "certify hits.jsonl -r hit_rate>=0.8 --score hits.*.score --label hits.*.grade"


def test_regions_that_flag_no_background_can_be_saved(tmp_path):
    cert = clean_regions()
    assert cert.estimates["background"] == 0
    cert.save(tmp_path / "cert.json")
    assert gb.load(tmp_path / "cert.json").estimates == cert.estimates


def test_images_are_called_images():
    cert = clean_regions()
    assert "40 labelled regions in 40 images" in text_of(cert)
    assert "No image here exceeds the cap" in text_of(cert)
    assert "40 labelled regions, in 40 images" in text_of(cert.details())
    assert "unit" not in clean_regions("recall >= 0.99").reason
    assert "in 20 units" in text_of(clean_regions(units=np.arange(40) // 2))


def test_a_judge_with_its_own_words():
    human = ["good", "bad", "good", None] * 50
    judge = ["PASS", "FAIL", "FAIL", "PASS"] * 50
    with pytest.raises(gb.InputError, match=r"'good' in judge.*repeat --positive"):
        gb.estimate(human, judge=judge, pos_label="good")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        found = gb.estimate(human, judge=judge, pos_label=["good", "PASS"])
    assert found.interval == gb.estimate([1, 0, 1, None] * 50, judge=[1, 0, 0, 1] * 50).interval
    with pytest.warns(UserWarning, match="'grate'"):
        gb.estimate(human, judge=judge, pos_label=["good", "PASS", "grate"])


def test_a_list_where_one_value_is_needed(cli):
    write_lines("evals.jsonl", [{"reviews": [{"ok": i % 4 > 0}]} for i in range(40)])
    error = cli("estimate evals.jsonl --human reviews.*.ok", status=2).stderr
    assert "as in --human reviews.0.ok" in error
    cli("estimate evals.jsonl --human reviews.0.ok")


def test_a_grade_may_be_a_positive(cli, hits):
    assert "add --positive 1 --positive 2." in cli(hits, status=2).stderr
    cli(hits, "--positive 1 --positive 2")


def test_lists_name_only_the_columns_that_the_file_has(cli, hits):
    assert "unit:" not in cli(hits, "--positive >=1 -o cert.json").stderr
    assert "unit:" not in cli("apply cert.json hits.jsonl -o out.jsonl").stderr
    assert "unit: 'query'" in cli(hits, "--positive >=1 --unit query").stderr


def test_sql_for_lists_asks_for_a_row_an_entry(cli, hits):
    cli(hits, "--positive >=1 -o cert.json")
    assert "a row for each entry" in cli("sql cert.json", status=2).stderr
    cli("sql cert.json --score score")


def test_a_missing_cap_names_its_flag(cli, hits):
    for require in ("recall>=0.8", "fp_per_unit<=1"):
        assert "--cap" in cli(hits, "--positive >=1 -r", require, status=2).stderr


def test_true_answers_are_no_results_of_a_cascade(cli):
    rows = [f"{'ABCD'[i % 4]},{i / 100},{int(i > 20)},1\n" for i in range(100)]
    Path("route.csv").write_text("".join(["gold,mini_prob,mini_ok,big_ok\n", *rows]))
    command = "certify route.csv --task cascade -r accuracy>=0.8"
    assert "repeat --label" in cli(command, status=2).stderr
    cli(command, "--label mini_ok --label big_ok")


def test_a_table_of_boxes_is_told_the_formats(cli):
    Path("boxes.csv").write_text("file,xmin\na.jpg,1\n")
    Path("truth.csv").write_text("file,xmin\nb.jpg,2\n")
    command = "certify boxes.csv --label truth.csv --task boxes -r recall>=0.8"
    assert "YOLO" in cli(command, status=2).stderr
