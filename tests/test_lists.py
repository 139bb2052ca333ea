"""Lists as people store them: ragged in Python, and a row for each in JSON Lines or Parquet."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import guardband as gb

RNG = np.random.default_rng(0)
LABELS = [(RNG.random(size) < 0.6).tolist() for size in RNG.poisson(2.5, 300)]
SCORES = [(RNG.normal(size=len(each)) + 2.5 * np.array(each)).round(3).tolist() for each in LABELS]
TOPICS = ["law", "tax"] * 150
FORMS = {
    "objects": "--score passages.*.score --label passages.*.judged.good",
    "parallel": "--score scores --label labels",
    "unnamed": "",
}


def records(form):
    for topic, labels, scores in zip(TOPICS, LABELS, SCORES, strict=True):
        passages = [
            {"score": s, "judged": {"good": y}} for y, s in zip(labels, scores, strict=True)
        ]
        lists = (
            {"passages": passages} if form == "objects" else {"labels": labels, "scores": scores}
        )
        yield {"topic": topic, "tags": ["a"], **lists}


def write(name, rows):
    if name.endswith(".parquet"):
        parquet.write_table(pa.Table.from_pylist(list(rows)), name)
    else:
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def read(name):
    if name.endswith(".parquet"):
        return parquet.read_table(name).to_pylist()
    return list(map(json.loads, Path(name).read_text().splitlines()))


@pytest.mark.parametrize("kind", [list, pd.Series, pa.array, lambda x: list(map(np.array, x))])
def test_an_empty_list_is_a_unit_and_no_row(kind):
    cert = gb.certify(kind(LABELS), kind(SCORES), "hit_rate >= 0.6")
    kept = cert.predict(kind(SCORES))
    assert list(map(len, kept)) == list(map(len, SCORES))
    hits = [
        any(y and k for y, k in zip(*pair, strict=True)) for pair in zip(LABELS, kept, strict=True)
    ]
    assert cert.estimates["hit_rate"] == pytest.approx(np.mean(hits))
    assert cert.counts["units"] == 300
    assert cert.counts["rows"] == sum(cert.table) == sum(map(len, LABELS))


def test_the_other_workflows_take_lists():
    words = [["yes please" if y else "junk" for y in each] for each in LABELS]
    negated = [[-s for s in each] for each in SCORES]
    options = {"pos_label": "yes please", "lower_is_positive": True}
    cert = gb.certify(words, negated, "clean_rate >= 0.8", groups=TOPICS, **options)
    plain = gb.certify(LABELS, SCORES, "clean_rate >= 0.8", groups=TOPICS)
    assert cert.thresholds == {name: -t for name, t in plain.thresholds.items()}
    assert gb.audit(words[9:], negated[9:], cert, groups=TOPICS[9:]).counts["units"] == 291
    monitor = gb.Monitor(cert)
    assert not monitor.update(words, negated, groups=TOPICS)
    assert not monitor.update([["junk"], []], [[1.0], []], groups=["law", "tax"])
    assert not monitor.update_scores(negated, groups=TOPICS)
    assert gb.plan("clean_rate >= 0.8", pilot=(LABELS, SCORES)).noun == "units"
    assert gb.backtest(LABELS, SCORES, "clean_rate >= 0.8", repeats=3)


def test_lists_of_one_length_are_not_taken_for_probabilities():
    labels = RNG.random((200, 2)) < 0.7
    cert = gb.certify(labels, RNG.normal(size=(200, 2)) + 3 * labels, "hit_rate >= 0.7")
    assert cert.predict(np.array([[-1.0, 5.0]])).tolist() == [[False, True]]


@pytest.mark.parametrize(
    ("labels", "scores", "message"),
    [
        ([[1], [0, 1]], [[0.5], [0.5]], "In row 1 .* has 1 entries"),
        ([[1], None], [[0.5], [0.1, 0.2]], "Row 1 .* Give a list"),
        ([1, 0], [[0.5], [0.1, 0.2]], "needs a list of labels"),
        ([[1], [0, None]], [[0.5], [0.1, 0.2]], "y_true's lists"),
    ],
)
def test_bad_lists(labels, scores, message):
    with pytest.raises(gb.InputError, match=message):
        gb.certify(labels, scores, "hit_rate >= 0.5")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_files_give_what_python_does(cli, form, suffix):
    rows = list(records(form))
    write(f"a{suffix}", rows[:100])
    write(f"b{suffix}", rows[100:])
    cli(f"certify a{suffix} b{suffix} -r hit_rate>=0.6 --group topic -o cert.json {FORMS[form]}")
    cert, expected = (
        gb.load("cert.json"),
        gb.certify(LABELS, SCORES, "hit_rate>=0.6", groups=TOPICS),
    )
    assert (cert.thresholds, cert.counts["units"]) == (expected.thresholds, 300)
    assert cert.counts["rows"] == expected.counts["rows"]

    cli(f"apply cert.json a{suffix} b{suffix} -o out{suffix}")
    kept = cert.predict(SCORES, groups=TOPICS)
    marked = [{**row, "decision": each.tolist()} for row, each in zip(rows, kept, strict=True)]
    assert read(f"out{suffix}") == marked
    cli(f"apply cert.json a{suffix} -o out.csv")

    assert "200 units" in cli(f"audit cert.json b{suffix}", status=None).output
    assert "50 units counted" in cli(f"monitor cert.json a{suffix} --state state.json").output
    assert "units" in cli(f"plan -r hit_rate>=0.6 --pilot b{suffix} {FORMS[form]}").output


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        ({"labels": [1]}, "", "line 301, column 'labels' has 1 entries for 2 scores"),
        ({"labels": 1}, "", "Give a list"),
        ({"scores": None, "labels": None}, "", "[] for one with nothing"),
        ({"labels": [1, None]}, "", "judged by all of its rows"),
        ({"labels": None}, "", "too many empty ones"),
        ({"scores": [0.1, "high"]}, "", "line 301"),
        ({}, "--score scores.*.value", "scores.*.value"),
    ],
)
def test_bad_files(cli, change, flags, message):
    write("a.jsonl", [*records("parallel"), {"scores": [0.1, 0.2], "labels": [0, 1], **change}])
    output = cli(f"certify a.jsonl -r clean_rate>=0.8 {flags}", status=2).output
    assert message in " ".join(output.split())


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_the_fields_in_lists_are_offered(cli, name):
    write(name, records("objects"))
    assert "passages.*.score" in cli(f"certify {name} -r hit_rate>=0.6", status=2).output
    command = f"certify {name} -r hit_rate>=0.6 --score passages.*.score"
    assert "passages.*.judged.good" in cli(command, status=2).output
