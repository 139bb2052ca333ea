"""A chance for each row, and sampled rows in units."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import precision_score, recall_score
from support import binormal

import guardband as gb

Y, LOGITS = binormal(12_000, prevalence=0.2)
S, RNG = special.expit(2 * LOGITS - 3), np.random.default_rng(1)
ACCOUNT, AMOUNT, LOTS = (
    RNG.integers(4000, size=12_000),
    RNG.uniform(1, 9, 12_000),
    RNG.random(12_000),
)
CHANCES, QUEUE = np.maximum(S, 0.1), "100% of score >= 0.5, 25% of the rest"
RATES = np.where(S >= 0.5, 1, 0.25)
BY_CHANCE, QUEUED = (np.where(chances > LOTS, Y, np.nan) for chances in (CHANCES, RATES))
LARGEST = np.bincount(ACCOUNT).max()


def test_a_row_stands_for_one_over_its_chance():
    design = {"sampled": CHANCES, "lowest_rate": 0.1, "weights": AMOUNT, "cap": 5}
    cert, kept = gb.certify(BY_CHANCE, S, "recall >= 0.8", **design), CHANCES > LOTS
    weights = (np.minimum(AMOUNT, 5) / CHANCES)[kept]
    flagged = cert.predict(S[kept])
    assert cert.estimates["recall"] == pytest.approx(
        recall_score(Y[kept], flagged, sample_weight=weights)
    )
    audit = gb.audit(BY_CHANCE, S, cert.threshold, **design)
    assert audit.estimates["precision"] == pytest.approx(
        precision_score(Y[kept], flagged, sample_weight=weights)
    )


def test_a_column_of_rates_is_their_text_where_a_miss_could_have_the_lowest():
    by_text = gb.certify(QUEUED, S, "recall >= 0.8", sampled=QUEUE)
    by_column = gb.certify(QUEUED, S, "recall >= 0.8", sampled=RATES, lowest_rate=0.25)
    assert by_column.table == by_text.table


def test_the_limit_is_declared_and_never_read_off_the_rows():
    usual, cautious = (
        gb.certify(BY_CHANCE, S, "recall >= 0.8", sampled=CHANCES, lowest_rate=rate)
        for rate in (0.1, 0.01)
    )
    assert cautious.threshold < usual.threshold


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"sampled": CHANCES}, "needs lowest_rate"),
        ({"lowest_rate": 0.1}, "is for a column of chances"),
        ({"sampled": CHANCES, "lowest_rate": 0.2}, "below the lowest rate"),
        ({"sampled": 1 / CHANCES, "lowest_rate": 0.1}, "1 over the weight"),
        ({"sampled": np.where(Y, np.nan, CHANCES), "lowest_rate": 0.1}, "blank chance"),
        ({"sampled": CHANCES, "lowest_rate": 0.1, "prevalence": 0.2}, "no proof"),
        ({"sampled": "5%", "units": ACCOUNT, "cap": 3}, "Include all the rows"),
    ],
)
def test_what_is_refused(design, message):
    with pytest.raises(gb.InputError, match=message):
        gb.certify(BY_CHANCE, S, "recall >= 0.8", **design)


def test_large_units_are_scaled_down_by_all_their_rows():
    cert = gb.certify(
        QUEUED, S, "recall >= 0.8", sampled=RATES, lowest_rate=0.25, units=ACCOUNT, cap=2
    )
    kept = RATES > LOTS
    weights = (np.minimum(1, 2 / np.bincount(ACCOUNT)[ACCOUNT]) / RATES)[kept]
    expected = recall_score(Y[kept], cert.predict(S[kept]), sample_weight=weights)
    assert cert.estimates["recall"] == pytest.approx(expected)
    assert "with a larger unit scaled down to 2 rows" in repr(cert)


def test_weighing_by_band_is_unbiased():
    """Every way to label a unit of three rows, each in proportion to its chance."""
    patterns = [[bool(bits >> row & 1) for row in range(3)] for bits in range(8)]
    labels = np.where(patterns * 50, [1, 1, 0], np.nan).ravel()
    units, scores = np.arange(1200) // 3, np.tile([0.9, 0.2, 0.7], 400)
    audit = gb.audit(labels, scores, 0.5, sampled="50%", units=units, cap=3)
    assert tuple(audit.table) == pytest.approx((400, 400, 400, 0))


def test_without_the_unlabelled_rows_the_cap_is_an_assumption():
    kept = RATES > LOTS
    design = {"sampled": QUEUE, "units": ACCOUNT[kept]}
    cert = gb.certify(Y[kept], S[kept], "recall >= 0.8", cap=LARGEST, **design)
    assert f"provided that no unit has more than {LARGEST} rows" in repr(cert)
    with pytest.raises(gb.InputError, match="over the cap"):
        gb.certify(Y[kept], S[kept], "recall >= 0.8", cap=2, **design)


@pytest.mark.parametrize("require", ["recall>=0.8", "precision>=0.8", "npv>=0.95", "f1>=0.7"])
@pytest.mark.parametrize("units", [False, True])
@pytest.mark.parametrize("by_column", [False, True])
def test_a_file_a_frame_and_arrays_agree(by_column, units, require, cli):
    labels = BY_CHANCE if by_column else QUEUED
    frame = pd.DataFrame({"score": S, "label": labels, "p": CHANCES, "account": ACCOUNT})
    frame.to_parquet("rows.parquet")
    named = {"sampled": "p", "lowest_rate": 0.1} if by_column else {"sampled": QUEUE}
    named |= {"units": "account", "cap": 3} if units else {}
    flags = [w for k, v in named.items() for w in ("--" + k.replace("_", "-").rstrip("s"), v)]
    cli("certify rows.parquet -o cert.json -r", require, flags)
    arrays = {k: frame.get(v, v) if isinstance(v, str) else v for k, v in named.items()}
    cert = gb.certify(labels, S, require, **arrays)
    assert gb.load("cert.json").threshold == cert.threshold
    assert gb.certify("label", "score", require, data=frame, **named).threshold == cert.threshold
    assert cli("audit cert.json rows.parquet", status=1).stdout.startswith("Warning: These look")
    cli("monitor cert.json rows.parquet")
    by_row = {k: v for k, v in arrays.items() if k in ("sampled", "units")}
    assert gb.Monitor(cert).update(1 - labels, S, **by_row)


def test_the_advice_for_units_labelled_in_part_works(cli):
    labels = np.where(LOTS < 0.3, Y, np.nan)
    pd.DataFrame({"score": S, "label": labels, "account": ACCOUNT}).to_csv("rows.csv", index=False)
    certify = "certify rows.csv -r recall>=0.8 --unit account --cap 1"
    assert "--sampled" in cli(certify, status=1).stdout
    assert "1 over the size of its account" in " ".join(
        cli(certify, "--sampled 30%").stdout.split()
    )


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("by_score", [False, True])
def test_in_units_a_blank_score_is_the_most_negative(by_score, sign, cli):
    is_blank = np.random.default_rng(2).random(12_000) < 0.1
    labels = np.where(np.where((S >= 0.5) & ~is_blank & by_score, 1, 0.25) > LOTS, Y, np.nan)
    queue = QUEUE if sign > 0 else QUEUE.replace(">= ", "<= -")
    design = {"sampled": queue if by_score else "25%", "units": ACCOUNT, "cap": 2}
    blank, lowest = (
        gb.certify(
            labels,
            sign * np.where(is_blank, fill, S),
            "recall >= 0.7",
            **design,
            lower_is_positive=sign < 0,
        )
        for fill in (np.nan, -np.inf)
    )
    assert blank.table == lowest.table is not None
    frame = pd.DataFrame({"score": sign * np.where(is_blank, np.nan, S), "label": labels})
    frame.assign(account=ACCOUNT).to_parquet("rows.parquet")
    flags = ["--sampled", design["sampled"], *["--lower-is-positive"] * (sign < 0)]
    cli("certify rows.parquet -r recall>=0.7 --unit account --cap 2 -o cert.json", flags)
    assert gb.load("cert.json").table == lowest.table


@pytest.mark.parametrize("stated", [0, 1])
def test_rows_that_were_never_labelled_whatever_their_chance(stated, cli):
    is_skipped = np.random.default_rng(2).random(12_000) < 0.4 * (S < 0.5)
    labels, chances = np.where(is_skipped, np.nan, BY_CHANCE), np.where(is_skipped, stated, CHANCES)
    cert = gb.certify(labels, S, "recall >= 0.8", sampled=chances, lowest_rate=0.1)
    assert cert.cause == "biased_labels"
    pd.DataFrame({"score": S, "label": labels, "p": chances}).to_csv("rows.csv", index=False)
    cli("certify rows.csv -r recall>=0.8 --sampled p --lowest-rate 0.1", status=1)


def test_units_keep_their_recall_where_scores_are_far_from_normal():
    units, kept = np.repeat(np.arange(400), 25), []
    for rng in map(np.random.default_rng, range(10)):
        labels = rng.random(len(units)) < 0.15
        noise = 0.3**0.5 * rng.normal(size=400)[units] + 0.7**0.5 * rng.normal(size=len(units))
        scores = np.where(labels, 3 + 0.7 * noise, 1 + 0.5 * noise - 3 * np.abs(noise))
        cert = gb.certify(labels, scores, "precision >= 0.9", units=units, cap=25)
        kept.append(cert.estimates.get("recall", 0))
    assert np.mean(kept) > 0.85
