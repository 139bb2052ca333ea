import json
from pathlib import Path

import numpy as np
import pytest
from kinds import classes, tiers
from support import binormal

import guardband as gb

Y, S = binormal(2000, seed=5)
S = S.round(3)
OLD = (S + np.random.default_rng(6).normal(scale=0.5, size=2000)).round(3)


def write(name, **columns):
    rows = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
    lines = [",".join(columns), *(",".join(map(str, row)) for row in rows)]
    Path(name).write_text("\n".join(lines) + "\n")


def found(cli, *command, status=0):
    return json.loads(cli("audit", *command, "--json", status=status).stdout)


def intervals(result):
    return {name: pytest.approx(list(ends)) for name, ends in result.items()}


@pytest.mark.parametrize(
    ("require", "status", "verdict"),
    [("", 0, None), ("-r recall>=0.8", 0, "holds"), ("-r recall>=0.99", 1, "broken")],
)
def test_the_exit_status_follows_the_verdict(cli, require, status, verdict):
    write("rows.csv", score=S, label=Y + 0)
    result = found(cli, "rows.csv --threshold 1.2", require, status=status)
    assert result["verdict"] == verdict
    assert result["intervals"] == intervals(gb.audit(Y, S, 1.2).intervals)


def test_decisions_in_the_labels_own_words(cli):
    words = {"truth": Y, "new": S >= 1.2, "old": OLD >= 1.2}
    write("rows.csv", **{name: np.where(each, "fraud", "fine") for name, each in words.items()})
    result = found(cli, "rows.csv --decision new --baseline old --label truth --positive fraud")
    assert result["differences"] == intervals(gb.audit(Y, S, 1.2, baseline=OLD >= 1.2).differences)


def test_an_old_score_with_its_threshold_and_a_margin(cli):
    write("rows.csv", score=S, old_score=OLD, label=Y + 0)
    command = "rows.csv --score score --baseline old_score>=1.2 --margin recall=0.02 --threshold"
    assert found(cli, command, "1.2")["verdict"] == "holds"
    assert found(cli, command, "2.5", status=1)["verdict"] == "broken"


def test_sites_and_patients(cli):
    patient = np.arange(2000) // 4
    write("rows.csv", score=S, label=Y + 0, patient=patient, site=patient % 3)
    result = found(
        cli, "rows.csv --threshold 1.2 --group site --unit patient --cap 4 --report a.html"
    )
    expected = gb.audit(Y, S, 1.2, groups=patient % 3, units=patient, cap=4)
    assert [part["intervals"] for part in result["parts"]] == [
        intervals(part.intervals) for part in expected.parts
    ]
    assert result["counts"]["units"] == 500
    assert "500" in Path("a.html").read_text("utf-8")


def test_a_review_queue_must_be_declared(cli):
    labelled = (S >= 1) | (np.arange(2000) % 10 == 0)
    write("rows.csv", score=S, label=np.where(labelled, (Y + 0).astype(str), ""))
    assert "--sampled" in cli("audit rows.csv --threshold 1.2", status=2).stderr
    sampled = "100% of score >= 1, 10% of the rest"
    result = found(cli, "rows.csv --threshold 1.2", ["--sampled", sampled])
    expected = gb.audit(Y[labelled], S[labelled], 1.2, sampled=sampled)
    assert result["intervals"] == intervals(expected.intervals)


def of_scores(seed, shift):
    labels, scores = binormal(1500, seed, shift=shift)
    return {"score": scores.round(3), "label": labels + 0, "site": np.arange(1500) % 2}


def of_classes(seed, shift):
    labels, scores = classes(np.random.default_rng(seed))
    labels = labels if shift else labels[::-1]
    return {**{f"score_{c}": scores[:, c].round(4) for c in range(3)}, "label": labels}


def of_tags(seed, shift):
    labels, scores = binormal((500, 3), seed, shift=shift)
    columns = {f"score_{tag}": scores[:, at].round(3) for at, tag in enumerate("abc")}
    return columns | {f"label_{tag}": labels[:, at] + 0 for at, tag in enumerate("abc")}


def of_tiers(seed, shift):
    right, sure = tiers(np.random.default_rng(seed))
    right = right if shift else ~right
    return {
        "small_confidence": sure[:, 0].round(3),
        "small_correct": right[:, 0] + 0,
        "large_correct": right[:, 2] + 0,
    }


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (of_scores, "-r precision>=0.9"),
        (of_scores, "-r recall>=0.9 --group site"),
        (of_scores, "-r recall>=0.9 --group site --shared"),
        (of_scores, "-r precision>=0.9 -r npv>=0.95 --task triage"),
        (of_classes, "-r accuracy>=0.9 --task selective"),
        (of_tags, "-r recall>=0.9 --task multilabel"),
        (of_tiers, "-r accuracy>=0.88 --task cascade"),
    ],
)
@pytest.mark.slow
def test_a_certificate_on_its_own_rows_and_on_worse_ones(cli, columns, options):
    write("rows.csv", **columns(0, 2.5))
    write("worse.csv", **columns(1, 0))
    cli("certify rows.csv -o cert.json", options)
    assert "was made from" in " ".join(cli("audit cert.json rows.csv", status=1).stdout.split())
    assert found(cli, "cert.json worse.csv --report a.html", status=1)["verdict"] == "broken"
    watched = cli("monitor cert.json rows.csv --scores-only --state w.json --report w.html")
    assert "Warning" not in watched.stdout


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("rows.csv", "Say which rule"),
        ("rows.csv --threshold high", "--threshold"),
        ("rows.csv --threshold 1 --decision score", "with --decision"),
        ("rows.csv --threshold 1 --margin 0.1", "baseline"),
        ("rows.csv --threshold 1 --baseline old", "old"),
        ("rows.csv --threshold 1 --report rows.csv", "rows.csv"),
    ],
)
def test_bad_input(cli, rows, command, message):
    assert message in cli("audit", command, status=2).stderr


def test_a_blank_score_is_a_miss(cli):
    write("rows.csv", score=np.where(Y & (S < 2), "", S.astype(str)), label=Y + 0)
    found = json.loads(cli("audit rows.csv --threshold 2 -r recall>=0.9 --json", status=1).stdout)
    assert found["verdict"] == "broken"
    assert found["estimates"]["recall"] == pytest.approx(np.mean(S[Y] >= 2))


def test_a_positive_label_of_minus_one(cli):
    write("rows.csv", label=np.where(Y, -1, 1), guess=np.where(S > 1, -1, 1), flagged=S > 1)
    command = "rows.csv --label label --positive=-1 --decision"
    assert "flagged or not" in cli("audit", command, "guess", status=2).stderr
    assert found(cli, command, "flagged")["intervals"] == intervals(gb.audit(Y, S > 1).intervals)
