"""A monitor under default settings: no false alarm, no row twice, and no empty all-clear."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import binormal, tolerated

import guardband as gb

Y, S = binormal(1000)
CERT = gb.certify(Y, S, "precision >= 0.9")


def write(name, labels, scores, **columns):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    frame = pd.DataFrame({**columns, "score": scores, "label": pd.array(labels, "Int8")})
    frame.to_parquet(name) if name.endswith("parquet") else frame.to_csv(name, index=False)


def fed(state="w.json"):
    return sum(gb.Monitor.load(state).batches.values())


def by_site(rng):
    """Precision is 90.5% in all, and the worst site comes first."""
    sites = np.sort(rng.choice(4, 2000))
    return rng.random(2000) < np.array([0.77, 0.95, 0.95, 0.95])[sites], sites


def test_a_batch_sorted_by_site_raises_no_false_alarm():
    rng, alarms = np.random.default_rng(0), np.zeros(2)
    for _ in range(100):
        batch = by_site(rng)[0], np.full(2000, 4.0)
        alarms += gb.Monitor(CERT).update(*batch), gb.Monitor(CERT).update(*batch, ordered=True)
    assert alarms[0] / 100 <= tolerated(0.05, 100) < alarms[1] / 100


def test_a_file_for_each_site_raises_no_false_alarm(cli):
    CERT.save("c.json")
    labels, sites = by_site(np.random.default_rng(0))
    for site in range(4):
        write(f"sites/{site}.csv", labels[sites == site], 4.0)
    cli("monitor c.json sites")
    cli("monitor c.json sites --unordered")
    cli("monitor c.json sites --ordered", status=1)
    assert "--unordered" in cli("monitor c.json sites --ordered --unordered", status=2).stderr


@pytest.mark.parametrize(
    "ids",
    [
        ["1.23457E+18"] * 3,
        ["1,23457E+18", "1,23458E+18", "1,23459E+18"],
        np.array([1.2e18, 1.3e18, 1.4e18]),
        np.array([2e7, 3e7, 4e7], np.float32),
        [1234567890123450000, 1234567890123450000, 1234567890123460000],
    ],
    ids=str,
)
def test_rounded_ids_are_refused(ids):
    with pytest.raises(gb.InputError, match="rounded"):
        gb.Monitor(CERT).update([1, 1, 0], [4, 4, 4], ids=ids)


def test_exact_ids_that_look_odd_are_taken():
    monitor = gb.Monitor(CERT)
    monitor.update([1] * 4, [4] * 4, ids=["12e45", "0", 1234567890123450000, 1234567890123456789])
    assert "4 rows counted" in str(monitor)


def test_padding_makes_no_new_id_and_skipped_rows_are_counted(cli):
    CERT.save("c.json")
    write("a.csv", [1] * 30, 4.0, key=[f"{n:06}" for n in range(30)])
    write("b.csv", [1] * 40, 4.0, key=range(40))
    write("c.csv", [1] * 40, 4.0, key="1.23457E+18")
    cli("monitor c.json a.csv --id key --state w.json")
    result = cli("monitor c.json b.csv --id key --state w.json")
    assert "40 rows counted" in result.stdout
    assert "30 of 40 rows" in result.stderr
    assert "rounded" in cli("monitor c.json c.csv --id key --state w.json", status=2).stderr


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("rows", [5, 300])
def test_a_file_is_known_after_its_folder_was_renamed(cli, tmp_path, kind, rows):
    CERT.save("c.json")
    write(f"inbox/log.{kind}", Y[:rows], S[:rows])
    cli("monitor c.json", tmp_path / f"inbox/log.{kind}", "--state w.json --report w.html")
    Path("inbox").rename("done")
    assert "skipped" in cli(f"monitor c.json done/log.{kind} --state w.json").stderr
    write(f"done/log.{kind}", Y[: rows + 60], S[: rows + 60])
    write(f"other/log.{kind}", Y[-100:], S[-100:])
    assert "Warning" not in cli("monitor c.json done other --state w.json").stderr
    assert fed() == rows + 160
    for name in ("w.json", "w.html"):
        assert tmp_path.name not in Path(name).read_text("utf-8")


def test_a_copy_is_skipped_and_an_edited_copy_refused(cli):
    CERT.save("c.json")
    write("may.csv", np.where(np.arange(1000) % 3, Y, None), S, key=range(1000))
    cli("monitor c.json may.csv --state w.json")
    shutil.copy("may.csv", "copy.csv")
    assert "skipped" in cli("monitor c.json copy.csv --state w.json").stderr
    for name in ("may.csv", "filled.csv"):
        write(name, Y, S, key=range(1000))
        assert "--id" in cli("monitor c.json", name, "--state w.json", status=2).stderr
    assert fed() == 666
    cli("monitor c.json filled.csv --state new.json --id key")


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_state_with_paths_in_it_still_knows_its_files(cli, tmp_path, kind):
    CERT.save("c.json")
    write(f"log.{kind}", Y[:300], S[:300])
    cli(f"monitor c.json log.{kind} --state first.json")
    *_, length, content = next(iter(gb.Monitor.load("first.json").batches)).split(":")
    old = gb.Monitor(CERT)
    old.update(Y[:300], S[:300], batch_id=f"{tmp_path.resolve() / 'log'}.{kind}:{length}:{content}")
    old.save("w.json")
    write(f"log.{kind}", Y[:400], S[:400])
    cli(f"monitor c.json log.{kind} --state w.json")
    assert fed() == 400
    assert tmp_path.name not in Path("w.json").read_text()


PERCENTS = 100 / (1 + np.exp(1.25 - S))


def test_scores_on_another_scale_give_no_all_clear(cli):
    precise, thorough = (gb.certify(Y, PERCENTS, f"{m} >= 0.9") for m in ("precision", "recall"))
    with pytest.raises(gb.InputError, match="scale has changed"):
        gb.Monitor(precise).update(Y, PERCENTS / 100)
    write("new.csv", Y, PERCENTS / 100)
    precise.save("p.json")
    thorough.save("r.json")
    assert "scale" in cli("monitor p.json new.csv --state w.json", status=2).stderr
    assert not Path("w.json").exists()
    for command, verdict in [
        ("r.json", "Alarm"),
        ("p.json --scores-only --state w.json", "No verdict"),
    ]:
        text = cli("monitor", command, "new.csv", status=1).stdout
        assert text.startswith("Warning: The scale has changed")
        assert f"\n{verdict}: " in text
    write("mended.csv", Y, PERCENTS)
    assert "No alarm" in cli("monitor p.json mended.csv --state w.json").stdout


def test_a_long_tail_is_no_change_of_scale():
    monitor = gb.Monitor(gb.certify(Y, np.exp(2 * S), "precision >= 0.9"))
    labels, scores = binormal(50_000, 1)
    assert not monitor.update(labels, np.exp(2 * scores))
    assert str(monitor).startswith("No alarm")


def test_flagged_rows_alone_give_no_verdict_on_recall(cli):
    cert = gb.certify(Y, S, "recall >= 0.9")
    cert.save("c.json")
    write("queue.csv", Y[cert.predict(S)], S[cert.predict(S)])
    assert "No verdict" in cli("monitor c.json queue.csv", status=1).stdout
    assert json.loads(cli("monitor c.json queue.csv --json", status=1).stdout)["no_verdict"]
