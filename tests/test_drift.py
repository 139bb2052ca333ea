"""A monitor before labels arrive, and rows that count once however late their labels come."""

import json
from pathlib import Path

import numpy as np
import pytest
from kinds import ROW, classes, made, tiers
from support import LABELS, SCORES, binormal, words

import guardband as gb


def scores_for(kind, seed):
    rng = np.random.default_rng(seed)
    if kind == "cascade":
        return tiers(rng)[1]
    if kind == "routing":
        return classes(rng)[1]
    return binormal((1000, 3) if made(kind).task == "multilabel" else 1000, seed)[1]


@pytest.mark.parametrize(
    "kind",
    ["binary", "groups", "shared", "triage", "selective", "rcps", "labels", "cascade", "routing"],
)
def test_every_kind_is_quiet_on_like_scores_and_warns_of_others(kind, tmp_path):
    monitor = gb.Monitor(made(kind))
    groups = {"groups": np.resize(["north", "south"], 1000)} if kind == "groups" else {}
    for seed in (1, 2, 3):
        assert not monitor.update_scores(scores_for(kind, seed), **groups)
        monitor.save(tmp_path / "state.json")
        monitor = gb.Monitor.load(tmp_path / "state.json")
    scores = scores_for(kind, 4)
    moved = {"routing": (scores + 1) / 4, "cascade": scores / 2}.get(kind, scores - 1)
    assert monitor.update_scores(moved, **groups)
    assert (monitor.drift, monitor.alarm) == (True, False)
    assert "The scores have moved" in monitor.report()


def test_the_spread_can_move_while_the_share_flagged_does_not():
    cert, scores = made("binary"), binormal(2000, 1)[1]
    assert gb.Monitor(cert).update_scores(np.where(scores < cert.threshold, scores - 1, scores))


def test_reversed_scores_give_the_same_warnings():
    cert = gb.certify(ROW[0], -ROW[1], "precision >= 0.9", lower_is_positive=True)
    assert not gb.Monitor(cert).update_scores(-binormal(5000, 1)[1])
    assert gb.Monitor(cert).update_scores(1 - binormal(5000, 1)[1])


def test_a_biased_sample_is_not_the_reference():
    labels, scores = binormal(6000)
    kept = labels | (np.arange(6000) % 5 == 0)
    cert = gb.certify(labels[kept], scores[kept], "recall >= 0.9", sampled="20% of negatives")
    monitor = gb.Monitor(cert)
    with pytest.raises(gb.InputError, match="at least 50"):
        monitor.update_scores(scores[:10])
    assert not any(monitor.update_scores(binormal(5000, seed)[1]) for seed in (1, 2))


def test_a_back_filled_log_counts_each_row_once():
    cert, labels = gb.certify(LABELS, SCORES, "precision >= 0.9"), np.arange(200) % 20 > 0
    monitor, ids = gb.Monitor(cert), [f"t{row}" for row in range(200)]
    monitor.update(np.where(np.arange(200) % 3, labels, np.nan), np.ones(200), ids=ids)
    assert "133 rows counted" in words(monitor)
    with pytest.warns(UserWarning, match="133 of 200"):
        monitor.update(labels[::-1], np.ones(200), ids=ids[::-1])
    with pytest.warns(UserWarning, match="200 of 200"):
        monitor.update(~labels, np.ones(200), ids=ids)
    assert "200 rows counted, with precision at 95.0%" in words(monitor)
    with pytest.raises(gb.InputError, match="ids="):
        monitor.update(labels, np.ones(200))


@pytest.mark.parametrize(
    ("ids", "message"), [([1, 2], "2 ids for 3 rows"), (["a", None, "c"], "row 1")]
)
def test_bad_ids_change_nothing(ids, message):
    monitor = gb.Monitor(made("binary"))
    with pytest.raises(gb.InputError, match=message):
        monitor.update([1, 1, 0], [9, 9, 9], ids=ids)
    assert words(monitor) == words(gb.Monitor(made("binary")))


@pytest.mark.slow
def test_a_log_from_scores_to_late_labels(cli, rows):
    cli("certify rows.csv -r precision>=0.8 -o cert.json")
    cert, (labels, scores) = gb.load("cert.json"), binormal(600, 1)
    scores = (1 / (1 + 2.0**-scores)).round(3)
    for known in (0, 300, 600, 600):
        lines = [
            f"{row:05},{score},{int(label) if row < known else ''}\n"
            for row, (score, label) in enumerate(zip(scores, labels, strict=True))
        ]
        Path("log.csv").write_text("ticket,score,label\n" + "".join(lines))
        result = cli("monitor cert.json log.csv --id ticket --state w.json --report w.html")
        assert f"{cert.predict(scores[:known]).sum() if known else 0} rows counted" in result.stdout
    assert ">No alarm</p>" in Path("w.html").read_text("utf-8")


def test_moved_scores_warn_and_leave_the_exit_status_alone(cli, rows):
    cli("certify rows.csv -r precision>=0.8 -o cert.json")
    Path("new.csv").write_text("score\n" + "0.99\n0.98\n" * 200)
    result = cli("monitor cert.json new.csv --state w.json --json")
    assert json.loads(result.stdout) == {
        "alarm": False,
        "alarms": {},
        "drift": True,
        "no_verdict": False,
    }
    assert "already fed" in cli("monitor cert.json new.csv --state w.json").stderr


def test_a_word_for_no_label_yet_is_not_counted_for_good(cli):
    gb.certify(np.where(LABELS, "fraud", "ok"), SCORES, "precision >= 0.9", pos_label="fraud").save(
        "c"
    )
    Path("log.csv").write_text("id,score,label\n1,0.9,fraud\n2,0.9,Pending\n")
    assert "--missing Pending" in cli("monitor c log.csv --id id", status=2).stderr
    assert "1 row counted" in cli("monitor c log.csv --id id --missing pending").stdout
    assert "2 rows counted" in cli("monitor c log.csv --negative Pending").stdout
    assert "--id" in cli("monitor c log.csv --missing pending").stderr


def test_rows_must_be_fed_as_they_were_certified():
    with pytest.raises(gb.InputError, match="units"):
        gb.Monitor(made("binary")).update_scores(ROW[1], units=np.arange(1000) // 2)
    with pytest.warns(UserWarning, match="1,000 rows"):
        gb.Monitor(made("shared")).update(*ROW, groups=["isle"] * 1000)
