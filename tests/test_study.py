"""Choosing which rows to label, in Python and over days on the command line."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import DATA, binormal

import guardband as gb

Y, S = binormal(30_000, prevalence=0.03, shift=3.5)
PRECISE = "precision >= 0.8"


def true(metric, threshold):
    recall, fpr = stats.norm.sf(threshold - np.array([3.5, 0]))
    return gb.tables.from_rates(recall=recall, fpr=fpr, prevalence=0.03).metric(metric)


def test_chosen_labels_keep_far_more_than_random_ones():
    kept = np.zeros((8, 2))
    for seed in range(8):
        study, asked = gb.Study(S, PRECISE, budget=300, seed=seed), []
        while len(rows := study.ask()):
            asked.append(rows)
            study.tell(rows, Y[rows])
        every, cert = np.concatenate(asked), study.certificate()
        assert len(asked) <= 5
        assert len(set(every)) == len(every) == cert.counts["rows"] <= 300
        plain = gb.certify(*binormal(300, seed, 0.03, 3.5), PRECISE)
        kept[seed] = [true("recall", c.threshold) if c.certified else 0 for c in (cert, plain)]
    assert kept[:, 0].mean() > 0.7 > 0.2 > kept[:, 1].mean()


@pytest.mark.parametrize(
    ("require", "options"),
    [
        ("npv >= 0.98", {}),
        ("accuracy >= 0.8", {}),
        ("fpr <= 0.05", {}),
        (["precision >= 0.7", "npv >= 0.98"], {}),
        (["precision >= 0.7", "recall >= 0.6"], {}),
        ("precision >= 0.7", {"groups": np.arange(30_000) % 2}),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*unlikely to be enough")
@pytest.mark.slow
def test_other_promises(require, options, tmp_path):
    cert = gb.Study(S, require, budget=900, seed=0, **options).run(Y.__getitem__)
    lower = gb.Study(-S, require, budget=900, seed=0, lower_is_positive=True, **options).run(
        Y.__getitem__
    )
    for each, sign in ((cert, 1), (lower, -1)):
        assert each.certified
        for part in each.parts or [each]:
            (asked,) = part.requirements
            value = true(asked.metric.replace("accuracy", "precision"), sign * part.threshold)
            assert (value - asked.target) * (1 if asked.direction == ">=" else -1) > -0.02
        each.save(tmp_path / "cert.json")
        assert gb.load(tmp_path / "cert.json") == each
        assert not gb.Monitor(each).update(
            Y[:500], sign * S[:500], **{k: v[:500] for k, v in options.items()}
        )
    assert "chosen from a pool of 30,000" in " ".join(cert.report().split())


def test_it_stops_when_labels_cannot_help():
    cert = gb.Study(-S, PRECISE, budget=1000, seed=0).run(Y.__getitem__)
    assert not cert.certified
    assert cert.counts["rows"] < 900
    assert cert.cause == "weak_thresholds"


def test_recall_warns_of_a_small_budget():
    with pytest.warns(UserWarning, match="22 positives"):
        gb.Study(1 / (1 + np.exp(9.6 - 3.5 * S)), "recall >= 0.9", budget=500, seed=0)


def test_bad_labels_change_nothing():
    study = gb.Study(S, PRECISE, budget=300, seed=0)
    rows = study.ask()
    study.tell(rows[:3], ["yes", "no", None])
    unasked = np.setdiff1d(np.arange(99), rows)[0]
    for told, message in [
        ((rows[[4, 0]], [1, 0]), f"Row {rows[0]} "),
        (([rows[4], unasked], [1, 1]), f"Row {unasked} "),
        ((rows[4:6], [1, "maybe"]), "maybe"),
    ]:
        with pytest.raises(gb.InputError, match=message):
            study.tell(*told)
    study.tell(rows[:1], [True])
    assert list(study.labels.values()) == [True, False, None]
    assert study.ask().tolist() == rows[3:].tolist()


def test_an_exception_in_run_loses_no_label(tmp_path):
    paid = []

    def labels_of(rows):
        for row in rows:
            if len(paid) == 100 and not (tmp_path / "failed").exists():
                (tmp_path / "failed").touch()
                raise TimeoutError
            paid.append(row)
            yield Y[row]

    with pytest.raises(TimeoutError):
        gb.Study(S, PRECISE, budget=300, seed=0).run(labels_of, save_to=tmp_path / "study.json")
    with pytest.raises(gb.InputError, match="pool has changed"):
        gb.Study.load(tmp_path / "study.json", S[::-1])
    cert = gb.Study.load(tmp_path / "study.json", S).run(labels_of)
    assert len(paid) == len(set(paid))
    assert cert == gb.Study(S, PRECISE, budget=300, seed=0).run(Y.__getitem__)


def test_a_saved_study_goes_on():
    scores = np.arange(5000) / 5000
    study = gb.Study.load(DATA / "format_2" / "study.json", scores)
    assert len(study.labels) > 50
    assert 0.7 < study.run(lambda rows: scores[rows] > 0.8).threshold < 0.9


@pytest.mark.slow
def test_the_planned_labels_are_enough():
    plan = gb.plan(PRECISE, prevalence=0.03, auc=0.97, keep="recall >= 0.4")
    assert plan.study_labels < plan.rows / 5
    shift, kept = 2**0.5 * stats.norm.ppf(0.97), []
    for seed in range(40):
        labels, scores = binormal(5 * plan.rows, seed, 0.03, shift)
        cert = gb.Study(scores, PRECISE, budget=plan.study_labels, seed=0).run(labels.__getitem__)
        kept.append(cert.certified and stats.norm.sf(cert.threshold - shift) >= 0.4)
    assert np.mean(kept) >= 0.6
    assert "guardband sample" in gb.certify(Y[:300], S[:300], PRECISE).reason


START = "sample pool.csv -r precision>=0.8 --budget 300 --seed 0 --state study.json"


@pytest.fixture
def pool(cli):
    text = [f"=note {row}, é" for row in range(len(S))]
    pd.DataFrame({"key": np.arange(len(S)), "text": text, "score": S}).to_csv(
        "pool.csv", index=False
    )


def opened(path):
    return (pd.read_csv if path.suffix == ".csv" else pd.read_excel)(path)


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_the_round_trip(cli, pool, kind):
    result = cli(START, "--format", kind)
    for number in range(1, 6):
        if "Then run: guardband sample --state study.json" not in result.stdout:
            break
        path = Path(f"study_round{number}.{kind}")
        sheet = opened(path)
        assert list(sheet) == ["guardband_id", "key", "text", "label"]
        assert sheet.text[0].startswith("'=note" if kind == "csv" else "=note")
        sheet = sheet.assign(label=np.where(Y[sheet.key], "Yes", "no")).sort_values("key")
        sheet[:-2][["label", "guardband_id"]].to_csv("most.csv", sep=";", encoding="utf-16")
        assert "still lacks 2 labels" in cli(START, "--labels most.csv").stdout
        sheet.drop(columns="text").to_excel(path.with_suffix(".xlsx"), index=False)
        result = cli("sample --state study.json")
    expected = gb.Study(
        pd.read_csv("pool.csv", float_precision="round_trip").score, PRECISE, budget=300, seed=0
    ).run(Y.__getitem__)
    assert gb.load("study_certificate.json").threshold == expected.threshold
    assert cli("sample --state study.json").stdout == result.stdout
    cli("apply study_certificate.json pool.csv -o decided.csv")


def test_what_goes_wrong_over_days(cli, pool):
    assert "--budget" in cli("sample --state study.json", status=2).stderr
    cli(START)
    path = Path("study_round1.csv")
    sheet, written = opened(path), path.read_bytes()
    cli(START)
    assert path.read_bytes() == written
    assert "other settings" in cli(START, "--budget 900", status=2).stderr
    sheet[:5].assign(label=["1", "0", "?", "1", "1"]).to_csv("some.csv", index=False)
    cli(START, "--labels some.csv")
    for changed, message in [
        (sheet[:1].assign(label=0), sheet.guardband_id[0]),
        (sheet[5:6].assign(label=1, guardband_id="r7-0000"), "r7-0000"),
        (sheet[5:7].assign(label=["1", "perhaps"]), "line 3"),
    ]:
        changed.to_csv("bad.csv", index=False)
        assert message in cli(START, "--labels bad.csv", status=2).stderr
    shutil.copy("pool.csv", "kept.csv")
    pd.read_csv("pool.csv")[1:].to_csv("pool.csv", index=False)
    assert "pool has changed" in cli(START, status=2).stderr
    assert "Labels used: 4 of 300" in cli("sample kept.csv --state study.json").stdout
    assert "Not certified" in cli("sample --state study.json --finish", status=1).stdout


@pytest.mark.slow
def test_two_commands_at_once(cli, pool):
    cli(START)
    sheet = opened(Path("study_round1.csv")).assign(label=1)
    for part in range(3):
        sheet[3 * part : 3 * part + 3].to_csv(f"{part}.csv", index=False)
    command = [sys.executable, "-m", "guardband", "sample", "--state", "study.json", "--labels"]
    running = [subprocess.Popen([*command, f"{part}.csv"]) for part in range(3)]
    assert [process.wait() for process in running] == [0, 0, 0]
    assert "Labels used: 9 of 300" in cli(START).stdout


def test_labels_in_other_words_than_the_positive_one():
    labels, scores = binormal(5000, shift=0)
    for told in (labels, np.where(labels, "fraud", "ok")):
        study = gb.Study(scores, "npv >= 0.97", budget=300, seed=0, pos_label="fraud")
        assert not study.run(told.__getitem__).certified
        assert sum(study.labels.values()) > 0
    study = gb.Study(scores, "npv >= 0.97", budget=300, seed=0, pos_label="fraud")
    with pytest.raises(gb.InputError, match="fraud"):
        study.run((labels + 0).__getitem__)
    misspelt = np.where(labels, "fraudulent", "ok")
    with pytest.raises(gb.InputError, match="fraudulent"):
        study.run(lambda rows: iter(misspelt[rows]))


def test_a_question_mark_is_no_negative():
    study = gb.Study(S, "npv >= 0.9", budget=300, seed=0, pos_label="fraud")
    assert not study.run(lambda rows: ["?"] * len(rows)).certified
    assert set(study.labels.values()) == {None}


def test_a_sheet_that_was_opened_in_the_wrong_encoding(cli, pool):
    cli(START)
    sheet = pd.read_csv("study_round1.csv", encoding="latin-1").assign(label=1)
    sheet[:3].to_csv("study_round1.csv", index=False)
    sheet = sheet.rename(columns={sheet.columns[0]: "ï»¿guardband_id"})
    sheet[:7].to_excel("study_round1.xlsx", index=False)
    assert "Labels used: 7 of 300" in cli(START).stdout
