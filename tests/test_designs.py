"""Review queues, thinned negatives, amounts, units, and cases and controls."""

import json
import re

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score, recall_score
from support import binormal, words

import guardband as gb
from guardband.sklearn import CertifiedThresholdClassifier

Y, LOGITS = binormal(6000, prevalence=0.15)
S = special.expit(2.5 * LOGITS - 4.86)
RNG = np.random.default_rng(1)
AMOUNT, UNIT, GROUP = (
    np.exp(RNG.normal(5, 1, 6000)).round(2),
    np.arange(6000) // 3,
    np.arange(6000) % 2,
)
QUEUE, KEPT = "100% of score >= 0.5, 20% of the rest", (S >= 0.5) | (RNG.random(6000) < 0.2)
DESIGNS = {
    "sampled": {"sampled": "100% of score >= 0.5, 50% of the rest"},
    "prevalence": {"prevalence": 0.1},
    "weights": {"weights": AMOUNT, "cap": 300},
    "units": {"units": UNIT, "cap": 2},
    "sampled weights": {"sampled": "50% of negatives", "weights": AMOUNT, "cap": 300},
    "weighted units": {"units": UNIT, "weights": AMOUNT, "cap": 600},
}
REQUIREMENTS = ["precision >= 0.6", "recall >= 0.8", "fpr <= 0.1", "npv >= 0.97", "f1 >= 0.5"]
REQUIREMENTS += ["accuracy >= 0.85", "flagged <= 0.2", ["precision >= 0.4", "recall >= 0.6"]]


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.slow
def test_every_metric_and_task(design, tmp_path):
    declared = DESIGNS[design]
    certs = [gb.certify(Y, S, require, **declared) for require in REQUIREMENTS]
    certs.append(gb.certify(Y, S, "precision >= 0.6", thresholds=[0.1, 0.5, 0.7], **declared))
    by_group = {"prevalence": {0: 0.1, 1: 0.1}} if design == "prevalence" else declared
    certs.append(gb.certify(Y, S, "recall >= 0.8", groups=GROUP, **by_group))
    certs.append(gb.certify_triage(Y, S, ["npv >= 0.98", "precision >= 0.7"], **declared))
    certs.append(gb.certify_selective(Y, S, "accuracy >= 0.6", **declared))
    for cert in certs:
        assert cert.certified, cert
        for part in cert.parts or [cert]:
            for each in part.requirements:
                assert (part.estimates[each.metric] > each.target) == (each.direction == ">=")
        cert.save(tmp_path / "cert.json")
        assert gb.load(tmp_path / "cert.json") == cert
    assert "image/svg" in certs[0].report()


@pytest.mark.parametrize("design", DESIGNS)
def test_lower_is_positive(design):
    mirrored = dict(DESIGNS[design])
    if design == "sampled":
        mirrored["sampled"] = "100% of score <= -0.5, 50% of the rest"
    for require in ("recall >= 0.8", "fpr <= 0.02"):
        lower = gb.certify(Y, -S, require, lower_is_positive=True, **mirrored)
        assert lower.threshold == -gb.certify(Y, S, require, **DESIGNS[design]).threshold


def test_estimates_are_weighted_as_scikit_learn_weighs_them():
    cert = gb.certify(
        Y[KEPT], S[KEPT], "recall >= 0.8", sampled=QUEUE, weights=AMOUNT[KEPT], cap=300
    )
    weights = (np.minimum(AMOUNT, 300) / np.where(S >= 0.5, 1, 0.2))[KEPT]
    for found, threshold in (
        (cert.estimates, cert.threshold),
        (cert.naive_estimates, cert.naive_threshold),
    ):
        for name, metric in (("recall", recall_score), ("precision", precision_score)):
            expected = metric(Y[KEPT], S[KEPT] >= threshold, sample_weight=weights)
            assert found[name] == pytest.approx(expected)
    assert cert.table.total == pytest.approx(weights.sum())
    assert "The cap cut off" in cert.notes[0]


def test_a_cap_of_one_is_the_average_over_units():
    cert = gb.certify(Y, S, "f1 >= 0.5", units=UNIT, cap=1)
    flagged, labels = cert.predict(S).reshape(-1, 3), Y.reshape(-1, 3)
    sizes = flagged.sum(axis=1) + labels.sum(axis=1)
    each = 2 * (flagged & labels).sum(axis=1)[sizes > 0] / sizes[sizes > 0]
    assert cert.estimates["f1"] == pytest.approx(each.mean())
    assert "in 2,000 units" in words(cert)


def test_the_headline_names_what_is_promised():
    amounts = pd.Series(AMOUNT, name="amount")
    cert = gb.certify(Y, S, "recall >= 0.8", weights=amounts, cap=1000)
    assert "recall by amount, each row counting for at most 1,000, is at least 80%" in repr(cert)
    assert "at a prevalence of 10%" in repr(gb.certify(Y, S, "ppv >= 0.5", prevalence=0.1))


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from([30, 200]), st.sampled_from([0, 1, 9]))
@pytest.mark.slow
def test_equal_weights_are_the_plain_call(seed, rows, digits):
    labels, scores = binormal(rows, seed, 0.5)
    scores = scores.round(digits)
    for require in ("recall >= 0.7", "fpr <= 0.2"):
        plain = gb.certify(labels, scores, require).threshold
        for declared in (
            {"weights": np.full(rows, 7), "cap": 7},
            {"units": np.arange(rows), "cap": 1},
        ):
            assert gb.certify(labels, scores, require, **declared).threshold == plain
    for require in ("precision >= 0.7", "npv >= 0.7", "f1 >= 0.6"):
        plain = gb.certify(labels, scores, require).threshold
        assert gb.certify(labels, scores, require, sampled="100%").threshold == plain
        if rows < 100 and digits == 9 and "f1" not in require:  # nothing is drawn
            assert (
                gb.certify(labels, scores, require, weights=np.ones(rows), cap=1).threshold == plain
            )


@pytest.mark.slow
@pytest.mark.parametrize("digits", [0, 9])
def test_equal_weights_and_single_rows_keep_as_much_precision_promised(digits):
    kept = np.zeros(3)
    for seed in range(200):
        labels, scores = binormal(1000, seed, shift=2)
        designs = {}, {"weights": np.ones(1000), "cap": 1}, {"units": np.arange(1000), "cap": 1}
        for index, declared in enumerate(designs):
            cert = gb.certify(labels, scores.round(digits), "precision >= 0.8", **declared)
            kept[index] += cert.estimates.get("recall", 0) / 200
    assert kept[1:].min() >= kept[0] - 0.01


def test_thinned_negatives_are_the_exact_test_at_another_target():
    cert = gb.certify(Y, S, "precision >= 0.5", sampled="10% of negatives", thresholds=[0.8])
    plain = gb.certify(Y, S, f"precision >= {0.5 / (0.5 + 0.1 * 0.5)}", thresholds=[0.8])
    assert cert.p_value == pytest.approx(plain.p_value)


@pytest.mark.parametrize(
    "text",
    [
        "all of score ≥ 0.5; 1 in 5 of the rest",
        "20% of score < 0.5, 100% of score >= 0.5",
        "20% of rows with 0 <= score < 0.5 and 1/5 of score < 0 and all of the rest",
        "0.2 of positives with score < 0.5, 0.2 of negatives with score<.5, 100% of the rest",
    ],
)
def test_ways_to_write_rates(text):
    expected = gb.certify(Y[KEPT], S[KEPT], "recall >= 0.8", sampled=QUEUE).threshold
    assert (
        gb.certify(np.where(KEPT, Y, np.nan), S, "recall >= 0.8", sampled=text).threshold
        == expected
    )


def test_scores_that_were_never_sampled():
    only = {"sampled": "100% of score >= 0.5, 0% of the rest"}
    cert = gb.certify(Y[S >= 0.5], S[S >= 0.5], "precision >= 0.3", **only)
    assert 0.5 <= cert.threshold < 0.52
    assert (cert.table, list(cert.estimates)) == (None, ["precision"])
    assert gb.certify(Y[S >= 0.5], S[S >= 0.5], "recall >= 0.3", **only).cause == "unsampled_rows"
    gap = (S >= 0.7) | (S < 0.6)
    cert = gb.certify(
        Y[gap], S[gap], "precision >= 0.3", sampled="0% of 0.6 <= score < 0.7, 100% of the rest"
    )
    assert cert.threshold >= 0.7


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"weights": AMOUNT}, "Give a cap.*the largest is"),
        ({"units": UNIT}, "averages over units.*the largest is 3"),
        ({"cap": 3}, "needs the weights or the units"),
        ({"sampled": "5%", "units": UNIT, "cap": 1}, "over the cap"),
        ({"prevalence": 0.1, "weights": AMOUNT, "cap": 1}, "no proof"),
        ({"sampled": "a few"}, "Cannot read"),
        ({"sampled": "50% of score >= 1,000"}, "no comma"),
        ({"sampled": "5% of the rest, 100% of score >= 0.5"}, "narrower clause first"),
        ({"sampled": "0% of score < 0.5, 100% of the rest"}, "rate of 0"),
        ({"sampled": "100% of score >= 0.5"}, "what became of the other scores"),
        ({"weights": -AMOUNT, "cap": 1}, "from 0"),
        ({"prevalence": {"a": 0.1}}, "no groups"),
    ],
)
def test_what_is_refused(declared, message):
    with pytest.raises(gb.InputError, match=message):
        gb.certify(Y, S, "recall >= 0.8", **declared)


@pytest.mark.parametrize(
    ("declared", "remedy"),
    [
        ({"weights": AMOUNT, "cap": 10**6}, "a lower cap"),
        ({"units": UNIT, "cap": 1000}, "more units"),
        ({"sampled": "0.1% of score < -1, 100% of the rest"}, "a higher rate"),
    ],
)
def test_the_heaviest_unit_is_named_as_the_cause(declared, remedy):
    cert = gb.certify(Y, S, "recall >= 0.9", **declared)
    assert cert.cause == "heavy_unit"
    assert remedy in cert.reason


def test_a_true_item_that_was_never_scored_is_a_miss():
    scores = np.where(Y & (np.arange(6000) % 4 == 0), np.nan, S)
    assert not gb.certify(Y, scores, "recall >= 0.8", units=UNIT, cap=3).certified
    cert = gb.certify(Y, scores, "recall >= 0.6", units=UNIT, cap=3)
    assert cert.predict([np.nan, 1]).tolist() == [False, True]


def test_32_bit_scores_on_an_edge():
    scores = np.repeat([0.1, 0.7, 0.9], [60, 1200, 1200])
    text, labels = "100% of score >= 0.7, 10% of the rest", np.ones(len(scores))
    for kind in (np.float32, np.float64):
        assert (
            gb.certify(labels, scores.astype(kind), "recall >= 0.9", sampled=text).threshold <= 0.1
        )
    scores = np.repeat([0.75, 0.5], [2000, 100]).astype(np.float32)
    cert = gb.certify(
        scores > 0.6, scores, "ppv >= 0.9", sampled="10% of score <= 0.5, 100% of the rest"
    )
    assert (scores >= cert.threshold).sum() == 2000


def test_a_probe_cannot_hide_the_misses():
    for size in range(100, 250, 3):
        labels, flat = np.arange(size) >= 2, np.ones(size)
        assert not gb.certify(labels, flat, "precision >= 0.98", weights=flat, cap=1).certified


@pytest.mark.parametrize(
    "declared", [{"prevalence": 0.5}, {"units": np.arange(600) // 2, "cap": 2}]
)
def test_the_sides_of_triage_never_cross(declared):
    for seed in range(15):
        labels, scores = binormal(600, seed, 0.5, 4)
        low, high = gb.certify_triage(
            labels, scores.round(1), ["npv >= 0.9", "fpr <= 0.1"], **declared
        ).thresholds
        assert low is None or low <= high


def test_a_monitor_is_not_misled_by_the_order_of_a_batch():
    clean, rng = np.repeat([1, 0], 3000), np.random.default_rng(0)
    unit = rng.permutation(np.repeat(np.arange(500), np.where(np.arange(500) < 40, 20, 1)))
    watch = gb.Monitor(gb.certify(clean, clean, "ppv >= 0.9", units=np.arange(6000), cap=1))
    assert not watch.update(unit >= 40, np.ones(len(unit)), units=unit)
    watch = gb.Monitor(
        gb.certify(
            clean, clean * 0.3, "recall >= 0.9", sampled="5% of score < 0.5, 100% of the rest"
        )
    )
    audit, queue = rng.permutation(np.repeat([0.01, 0.4], [45, 5])), 0.5 + rng.random(9000) / 2
    with pytest.warns(UserWarning, match="looks sorted"):
        assert not watch.update(np.ones(9050), np.append(audit, queue), ordered=True)


def test_costs():
    costs = {"miss": 20, "false_alarm": 1}

    def cost(threshold):
        return np.mean(20 * (Y & (threshold > S)) + (~Y & (threshold <= S)))

    grid = np.linspace(0.01, 0.99, 50)
    cert = gb.certify(Y, S, "recall >= 0.7", costs=costs, thresholds=grid)
    assert cert.threshold == min(cert.candidates, key=cost)
    assert cert.estimates["cost"] == pytest.approx(cost(cert.threshold))
    least = min(map(cost, grid))
    capped = gb.certify(Y, S, f"cost <= {1.5 * least}", costs=costs)
    assert "20 for a miss, 1 for a false alarm" in repr(capped)
    assert cost(capped.threshold) < 1.5 * least
    assert not gb.certify(Y, S, f"cost <= {least}", costs=costs).certified
    assert gb.Monitor(capped).update(Y, 1 - S)


@pytest.mark.parametrize("design", ["sampled", "prevalence", "weights"])
def test_frames(design):
    frame = pd.DataFrame({"y": Y, "s": S, "w": AMOUNT})
    declared = DESIGNS[design] | ({"weights": "w"} if design == "weights" else {})
    expected = gb.certify(Y, S, "precision >= 0.6", **DESIGNS[design]).threshold
    for data in (frame, duckdb.from_df(frame)):
        assert gb.certify("y", "s", "precision >= 0.6", data=data, **declared).threshold == expected


@pytest.mark.slow
@pytest.mark.parametrize("design", ["sampled", "prevalence"])
def test_more_rows_than_are_held(design):
    labels, scores = binormal(2_200_000)
    data = duckdb.from_df(pd.DataFrame({"y": labels, "s": scores}))
    for require in ("precision >= 0.7", "recall >= 0.9", "npv >= 0.97", "f1 >= 0.6"):
        held = gb.certify(labels, scores, require, **DESIGNS[design])
        counted = gb.certify("y", "s", require, data=data, **DESIGNS[design])
        assert counted.threshold == pytest.approx(
            held.threshold, abs=0.02 if "every" in held.method else 0
        )


@pytest.mark.parametrize("design", DESIGNS)
def test_a_monitor_under_the_design(design, tmp_path):
    own = {k: v for k, v in DESIGNS[design].items() if k in ("weights", "units")}
    watch = gb.Monitor(gb.certify(Y, S, "recall >= 0.8", **DESIGNS[design]))
    assert not watch.update(Y, S, **own)
    assert f" at {watch.certificate.estimates['recall']:.1%}" in str(watch)
    watch.save(tmp_path / "state.json")
    assert gb.Monitor.load(tmp_path / "state.json").update(Y, S / 4, **own)


def test_a_monitor_of_recall_that_sees_only_flagged_rows():
    cert = gb.certify(Y, S, "recall >= 0.8")
    watch, flagged = gb.Monitor(cert), cert.predict(S)
    with pytest.warns(UserWarning, match="cannot see a miss"):
        watch.update(Y[flagged], S[flagged])
    assert str(watch).startswith("Warning")
    watch.update(Y, S)
    assert str(watch).startswith("No alarm")


@pytest.mark.parametrize("design", ["weights", "units", "prevalence"])
def test_backtests(design):
    result = gb.backtest(Y, S, "recall >= 0.8", n=1500, repeats=40, **DESIGNS[design])
    assert result.miss_rate("RCPS") <= 0.2 < result.miss_rate("naive")


@pytest.mark.slow
@pytest.mark.parametrize("require", ["precision >= 0.8", "recall >= 0.85"])
@pytest.mark.parametrize("design", ["sampled", "weights", "units", "prevalence"])
def test_the_planned_size_is_enough(design, require):
    keep = "precision >= 0.01" if "recall" in require else None
    plan = gb.plan(require, pilot=(Y, S), keep=keep, **DESIGNS[design])
    result = gb.backtest(Y, S, require, n=plan.rows, repeats=100, **DESIGNS[design])
    achieved = list(result.achieved.values())[-1]
    assert np.mean([value is not None for value in achieved]) >= 0.6
    assert plan.rows_range[0] <= plan.rows


def test_a_plan_for_a_review_queue():
    model = {"prevalence": 0.05, "auc": 0.95, "keep": "precision >= 0.3"}
    rare, common = (
        gb.plan("recall >= 0.8", sampled=f"{r} of score < 0.2, 100% of the rest", n=900, **model)
        for r in (0.01, 0.2)
    )
    assert "sampled rows" in str(rare)
    assert common.strictest.target > 0.5
    assert rare.rows != common.rows


def test_the_estimator_holds_out_whole_units():
    class Remembering(LogisticRegression):
        def fit(self, X, y):
            self.seen_ = set(X[:, 1])
            return super().fit(X[:, :1], y)

        def predict_proba(self, X):
            assert self.seen_.isdisjoint(X[:, 1])
            return super().predict_proba(X[:, :1])

    model = CertifiedThresholdClassifier(Remembering(), "recall >= 0.7", cap=600)
    model.fit(np.column_stack([LOGITS, UNIT]), Y, groups=UNIT, sample_weight=AMOUNT)
    assert (model.certificate_.certified, model.certificate_.counts["units"]) == (True, 600)


def saved(labelled, **columns):
    labels = pd.array(np.where(labelled, Y, None), dtype="boolean")
    pd.DataFrame({"score": S, "label": labels, **columns}).to_csv("rows.csv", index=False)


def test_a_review_queues_export_is_caught_until_its_rates_are_given(cli):
    saved(KEPT)
    cert = json.loads(cli("certify rows.csv -r recall>=0.8 --json", status=1).stdout)
    assert (cert["cause"], cert["threshold"]) == ("biased_labels", None)
    assert not re.search(r'"[^"]*\d% of', cert["reason"])  # rates fitted to the rows are no design
    hint = ["--sampled", QUEUE]
    assert "Warning" not in cli("certify rows.csv -r recall>=0.8 -o cert.json", hint).stdout
    assert "No alarm" in cli("monitor cert.json rows.csv").stdout
    wrong = cli(
        "certify rows.csv -r recall>=0.8 --sampled",
        ["60% of score < 0.5, 100% of the rest"],
        status=1,
    ).stdout
    assert "do not fit the declared rates" in words(wrong)
    cli("certify rows.csv -r precision>=0.9")  # all the rows that it counts have labels
    cli("certify rows.csv -r precision>=0.6", status=1)


def test_a_queue_is_caught_in_a_pair_of_files_and_in_a_pilot(cli):
    saved(KEPT)
    assert "no random sample" in cli("plan -r recall>=0.8 --pilot rows.csv", status=2).stderr
    cli("certify rows.csv -r recall>=0.8 --sampled", ["100% of score >= 0.5"], status=2)
    rows = pd.read_csv("rows.csv").rename_axis("id")
    rows.score.to_csv("scores.csv")
    rows.label.dropna().to_csv("labels.csv")
    assert (
        "--sampled" in cli("certify scores.csv labels.csv --key id -r recall>=0.8", status=1).stdout
    )


def test_blanks_at_random_set_off_nothing(cli):
    for seed in range(12):
        saved(
            np.random.default_rng([seed, 1]).random(6000) < [0.1, 0.5, 0.99][seed % 3],
            id=range(6000),
        )
        assert "Warning" not in cli("certify rows.csv -r recall>=0.8").stdout


def test_unused_weights_and_ids(cli):
    saved(True, amount=AMOUNT, patient_id=[f"p{unit}" for unit in UNIT], model_id=7)
    assert cli("certify rows.csv -r recall>=0.8").stdout.startswith("Certified")
    assert (
        "the largest is 3"
        in cli("certify rows.csv -r recall>=0.8 --unit patient_id", status=2).stderr
    )
    flags = "--unit patient_id --weight amount --cap 600"
    text = words(cli("certify rows.csv -r f1>=0.5 -o cert.json", flags).stdout)
    assert text.startswith(
        "Certified: on new data, F1 by amount, each patient_id counting for at most 600"
    )
    assert (
        gb.load("cert.json").threshold
        == gb.certify(Y, S, "f1>=0.5", **DESIGNS["weighted units"]).threshold
    )
    assert "units counted" in cli("monitor cert.json rows.csv").stdout
    assert "units" in cli("plan -r precision>=0.7 --pilot rows.csv", flags).stdout
    cli("certify rows.csv --task selective -r accuracy>=0.6", flags)
    cli("certify rows.csv -r cost<=0.5 --costs miss=5,false_alarm=1 --prevalence 10%")
