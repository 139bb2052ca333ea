"""Labels, answers and groups as people record them give the certificate of the plain columns."""

import json
import unicodedata
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import binormal

import guardband as gb

ASK = "recall>=0.8"
LABELS, SCORES = binormal(800)
SCORES = SCORES.round(4)
GRADES = 2 * LABELS + np.arange(800) % 2
PLAIN = gb.certify(LABELS, SCORES, ASK)
REGION, CHANNEL = np.tile(["eu", "us"], 400), np.repeat(["web", "app"], 400)


def write(name="rows.csv", **columns):
    pd.DataFrame(columns).to_csv(name, index=False)


def certified(cli, *words, ask=ASK):
    cli("certify", *words, "-o cert.json -r", ask)
    return gb.load("cert.json")


@pytest.mark.parametrize("positive", [[2, 3], {3, 2}, np.array([2, 3]), ">=2", "> 1.5", [2, ">2"]])
def test_several_grades_are_positive(positive, tmp_path):
    gb.certify(GRADES, SCORES, ASK, pos_label=positive).save(tmp_path / "cert.json")
    cert = gb.load(tmp_path / "cert.json")
    assert cert.table == PLAIN.table
    assert gb.audit(GRADES, SCORES, cert).intervals == gb.audit(LABELS, SCORES, PLAIN).intervals
    frame = pl.LazyFrame({"y": GRADES, "s": SCORES})
    assert gb.certify("y", "s", ASK, data=frame, pos_label=positive).table == PLAIN.table
    assert gb.estimate(GRADES, pos_label=positive).estimate == gb.estimate(LABELS).estimate


@pytest.mark.parametrize("flags", ["--positive 2 --positive 3", "--positive >=2"])
def test_several_positive_grades_in_every_command(cli, flags):
    write(score=SCORES, label=GRADES, guess=np.where(SCORES > 1, 3, 1))
    cert = certified(cli, "rows.csv", flags)
    assert cert.table == PLAIN.table
    assert " ".join(cert.source.command).count("--positive") == flags.count("--positive")
    cli("audit cert.json rows.csv", status=None)
    cli("monitor cert.json rows.csv --state watch.json")
    by_grade = cli("audit rows.csv --decision guess --json", flags).stdout
    by_score = cli("audit rows.csv --threshold 1.00001 --json", flags).stdout
    assert json.loads(by_grade)["intervals"] == json.loads(by_score)["intervals"]


def test_a_study_takes_grades():
    def finished(labels, **options):
        study = gb.Study(SCORES, "precision>=0.7", budget=300, seed=1, **options)
        while len(rows := study.ask()):
            study.tell(
                rows, labels[rows], negative=[0, 1] if options.get("pos_label") == [2, 3] else []
            )
        return study.labels

    assert (
        finished(GRADES, pos_label=">=2") == finished(GRADES, pos_label=[2, 3]) == finished(LABELS)
    )


@pytest.mark.parametrize("odd", ["99", "3+", "-1"])
def test_a_range_asks_about_codes_and_words(cli, odd):
    write(score=[*SCORES, 0.5], label=[*GRADES, odd])
    assert f"--missing {odd}" in cli("certify rows.csv --positive >=2 -r", ASK, status=2).stderr
    assert certified(cli, "rows.csv --positive >=2 --missing", odd).table == PLAIN.table
    cert = certified(cli, "rows.csv --positive >=2 --positive", odd)
    assert cert.counts["positives"] == LABELS.sum() + 1


def test_a_scale_may_run_below_zero():
    likert = np.where(LABELS, 1 + np.arange(800) % 2, -(np.arange(800) % 3))
    assert gb.certify(likert, SCORES, ASK, pos_label=">0").table == PLAIN.table


def test_a_label_that_looks_like_a_range_is_itself():
    days = np.where(LABELS, "<30", np.tile([">30", "never"], 400))
    assert gb.certify(days, SCORES, ASK, pos_label="<30").table == PLAIN.table


def test_a_misspelt_one_of_several_is_pointed_out():
    with pytest.warns(UserWarning, match="No label is '33'"):
        gb.certify(GRADES, SCORES, ASK, pos_label=[2, 33])


@pytest.mark.parametrize(("yes", "no"), [("pass", "fail"), ("PASSED", "FAILED"), ("C", "I")])
def test_the_usual_pairs_are_known(cli, yes, no):
    words = np.where(LABELS, yes, no)
    write(score=SCORES, label=words)
    assert certified(cli, "rows.csv").table == gb.certify(words, SCORES, ASK).table == PLAIN.table
    write(small=words, large=np.where(np.arange(800) % 20, yes, no))
    assert certified(cli, "rows.csv --task choose", ask="accuracy>=0.9").candidate == "large"


def test_c_alone_is_no_word_for_yes():
    arms = np.where(LABELS, "T", "C")
    assert gb.certify(arms, SCORES, ASK, pos_label="T").table == PLAIN.table
    with pytest.raises(gb.InputError, match="not clearly positive"):
        gb.certify(arms, SCORES, ASK)


def test_two_score_columns_follow_the_sorted_labels():
    p = 1 / (1 + np.exp(-SCORES))
    assert gb.certify(np.where(LABELS, "C", "I"), np.c_[p, 1 - p], ASK).table == PLAIN.table


@pytest.mark.parametrize("classes", [["cat", "dog", "bird"], [0, 1]])
def test_an_answer_is_right_where_it_is_the_label(cli, classes):
    truth = np.arange(800) % len(classes)
    answer = np.where(LABELS, truth, (truth + 1) % len(classes))
    truth, answer = np.array(classes)[truth], np.array(classes)[answer]
    expected = gb.certify_selective(LABELS, SCORES, "accuracy>=0.8")
    write(true_label=truth, pred_label=answer, confidence=SCORES)
    assert certified(cli, "rows.csv --task selective", ask="accuracy>=0.8").table == expected.table
    write(y_true=truth, y_pred=answer, confidence=SCORES)
    assert certified(cli, "rows.csv --task selective", ask="accuracy>=0.8").table == expected.table
    write(gold=truth, said=answer, confidence=SCORES)
    cert = certified(cli, "rows.csv --task selective --predicted said", ask="accuracy>=0.8")
    assert cert.table == expected.table
    write("plain.csv", correct=LABELS, confidence=SCORES)
    audits = [
        cli("audit cert.json --json", name, status=None) for name in ("rows.csv", "plain.csv")
    ]
    assert len({str(json.loads(each.stdout)["intervals"]) for each in audits}) == 1
    cli("monitor cert.json rows.csv")
    write("new.csv", confidence=SCORES)
    cli("apply cert.json new.csv")
    write("lacking.csv", gold=truth, confidence=SCORES)
    assert "no column 'said'" in cli("audit cert.json lacking.csv", status=2).stderr


def test_a_label_that_may_itself_say_right_is_asked_about(cli):
    write(label=1 * LABELS, prediction=np.arange(800) % 2, confidence=SCORES)
    command = "certify rows.csv --task selective -r accuracy>=0.8"
    assert "--predicted" in cli(command, status=2).stderr
    cli(command, "--positive 1")
    assert "no use" in cli("certify rows.csv --predicted prediction -r", ASK, status=2).stderr


def test_a_missing_answer_is_wrong_and_a_missing_label_is_blank(cli):
    truth = ["cat"] * 800 + [None]
    write(gold=truth, prediction=[*np.where(LABELS, "Cat", None), "cat"], confidence=[*SCORES, 0])
    cert = certified(cli, "rows.csv --task selective", ask="accuracy>=0.8")
    assert cert.table == gb.certify_selective(LABELS, SCORES, "accuracy>=0.8").table


def test_a_group_of_two_columns_in_every_command(cli):
    write(score=SCORES, label=LABELS, region=REGION, channel=CHANNEL)
    cert = certified(cli, "rows.csv --group region --group channel")
    names = [f"channel={c}, region={r}" for c, r in zip(CHANNEL, REGION, strict=True)]
    assert cert.thresholds == gb.certify(LABELS, SCORES, ASK, groups=names).thresholds
    for flags in ("", "--group channel --group region"):
        cli("apply cert.json rows.csv -o out.csv", flags)
        assert (
            pd.read_csv("out.csv").decision.tolist() == cert.predict(SCORES, groups=names).tolist()
        )
    both = "--group region --group channel"
    assert names[0] in cli("audit cert.json rows.csv --json", status=None).stdout
    assert names[0] in cli("estimate rows.csv --human label --json", both).stdout
    cli("monitor cert.json rows.csv")
    cli("sample rows.csv -r precision>=0.7 --budget 400 --state study.json", both)
    cli("sample --state study.json")
    assert names[0] in Path("study.json").read_text()
    with pytest.raises(gb.InputError, match="one column of groups"):
        cert.sql(group=["region", "channel"])


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_a_group_of_two_columns_in_python(kind):
    frame = kind({"y": LABELS, "s": SCORES, "region": REGION, "channel": CHANNEL})
    groups, swapped = frame[["region", "channel"]], frame[["channel", "region"]]
    cert = gb.certify(LABELS, SCORES, ASK, groups=groups)
    assert len(cert.parts) == 4
    assert (cert.predict(SCORES, groups=groups) == cert.predict(SCORES, groups=swapped)).all()
    for data in (frame, duckdb.sql("FROM frame")):
        named = gb.certify("y", "s", ASK, data=data, groups=["region", "channel"])
        assert named.thresholds == cert.thresholds
        assert "groups=['region', 'channel']" in named.call
    assert len(gb.audit(LABELS, SCORES, cert, groups=swapped).parts) == 4
    assert "channel=web, region=eu" in str(gb.estimate(LABELS, groups=groups))
    gb.Monitor(cert).update(LABELS, SCORES, groups=swapped)
    assert len(gb.Study(SCORES, "precision>=0.7", budget=400, groups=groups).ask())


def test_a_name_is_one_group_however_its_accents_are_encoded(cli):
    cities = np.tile([unicodedata.normalize(form, "Zürich") for form in ("NFC", "NFD")], 400)
    write(score=SCORES, label=LABELS, city=cities)
    frame = pl.DataFrame({"y": LABELS, "score": SCORES, "city": cities})
    for cert in (
        certified(cli, "rows.csv --group city"),
        gb.certify(LABELS, SCORES, ASK, groups=cities),
        gb.certify("y", "score", ASK, data=frame.lazy(), groups="city"),
    ):
        assert list(cert.thresholds.values()) == [PLAIN.threshold]
        in_sql = duckdb.sql(f"SELECT {cert.sql(group='city')} FROM frame").fetchall()
        assert [row[0] for row in in_sql] == cert.predict(SCORES, groups=cities).tolist()


def test_several_values_may_mark_ignored_cells(cli):
    labels, scores = binormal((300, 4))
    one, two = labels.astype(float), labels.astype(float)
    one[::3, 0] = one[::5, 1] = two[::3, 0] = -1
    two[::5, 1] = np.nan
    expected = gb.certify_multilabel(one, scores, ASK, ignore=-1)
    cert = gb.certify_multilabel(two, scores, ASK, ignore=[-1, np.nan])
    assert cert.threshold == expected.threshold
    assert gb.audit(two, scores, cert).intervals == gb.audit(one, scores, expected).intervals
    columns = {"score": scores, "label": two}
    write(**{f"{k}_{c}": v[:, j] for k, v in columns.items() for j, c in enumerate("abcd")})
    from_file = certified(cli, "rows.csv --task multilabel --ignore -1 --ignore nan")
    assert from_file.threshold == expected.threshold


def test_regions_of_several_classes():
    rng = np.random.default_rng(0)
    masks = rng.integers(0, 4, (100, 12))
    scores = rng.normal(size=masks.shape) + masks
    options = {"overlap": 0.5, "cap": 6, "regions": "connected"}
    expected = gb.certify_regions(masks >= 2, scores, ASK, **options)
    for positive in ([2, 3], ">=2"):
        cert = gb.certify_regions(masks, scores, ASK, pos_label=positive, **options)
        assert cert.threshold == expected.threshold


@pytest.mark.parametrize("kind", [list, pd.Series, pl.Series])
def test_ragged_lists_are_decided_as_they_were_certified(kind):
    labels, scores = binormal((300, 6))
    labels, scores = (
        [row[: 2 + i % 5] for i, row in enumerate(a.tolist())] for a in (labels, scores)
    )
    cert = gb.certify_multilabel(kind(labels), kind(scores), ASK)
    decided = [row.tolist() for row in cert.predict(kind(scores))]
    assert decided == [[score >= cert.threshold for score in row] for row in scores]
