"""What reports, plans and refusals say is true, and their advice works."""

import html
import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from support import binormal

import guardband as gb

Y, S = binormal(1500)
UNITS = np.random.default_rng(0).integers(0, 300, 1500) ** 2 // 300


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page.partition("<body")[2])).split())


def test_under_units_the_table_counts_real_rows_and_says_what_they_give():
    cert = gb.certify(Y, S, ["recall >= 0.7", "precision >= 0.5"], units=UNITS, cap=1)
    table, text = gb.tables.from_labels(Y, cert.predict(S)), text_of(cert.report())
    assert f"Flagged {table.tp:,} {table.fp:,} Not flagged {table.fn:,} {table.tn:,}" in text
    assert f"precision {table.metric('precision'):.1%}" in text
    assert f"precision {cert.estimates['precision']:.1%}" in text


@pytest.mark.parametrize(
    ("require", "options", "is_binomial"),
    [
        ("recall >= 0.8", {}, True),
        ("recall >= 0.8", {"costs": (5, 1)}, True),
        ("recall >= 0.8", {"units": UNITS, "cap": 2}, False),
        ("cost <= 0.6", {"costs": (5, 1)}, False),
    ],
)
def test_only_a_binomial_bound_is_called_one(require, options, is_binomial):
    ax = gb.plots.risk(gb.certify(Y, S, require, **options), Figure().subplots())
    assert any("Binomial" in label for label in ax.get_legend_handles_labels()[1]) == is_binomial


@pytest.mark.parametrize(
    "require",
    ["prevalence >= 0.2", "(fp+tn)/(tp+fp+fn+tn) >= 0.5", ["fpr <= 0.3", "prevalence <= 0.9"]],
)
def test_a_metric_that_no_threshold_changes_is_refused(require):
    for call in (lambda: gb.certify(Y, S, require), lambda: gb.plan(require, prevalence=0.3)):
        with pytest.raises(gb.InputError, match=r"prevalence|fp\+tn"):
            call()


def test_nor_is_it_maximized_but_an_audit_may_bound_it(cli):
    with pytest.raises(gb.InputError, match="prevalence"):
        gb.certify(Y, S, "recall >= 0.8", maximize="prevalence")
    assert gb.audit(Y, S, 1.0, require="prevalence >= 0.2").checks
    rows = "score,label\n" + "".join(f"{s},{y:d}\n" for s, y in zip(S, Y.tolist(), strict=True))
    assert "prevalence" in cli("certify - -r prevalence>=0.2", stdin=rows, status=2).stderr


def test_a_range_with_no_upper_end_reads_as_one():
    asked = {"requirements": (), "confidence": 0.9, "chance": 0.8, "prevalence": 0.1}
    plan = gb.Plan(**asked, fewest=1, fewest_rows=1, rows_range=(536, None), noun="sampled rows")
    assert "from 536 sampled rows up, with no upper end" in " ".join(str(plan).split())


def test_a_plan_stops_for_reversed_scores_and_its_advice_works():
    with pytest.raises(gb.InputError, match="lower_is_positive"):
        gb.plan("recall >= 0.9", pilot=(Y[:300], -S[:300]), sampled="50% of negatives")
    pilot = {"pilot": (Y[:300], -S[:300]), "sampled": "50% of negatives"}
    assert gb.plan("recall >= 0.9", **pilot, lower_is_positive=True).rows
    with pytest.raises(gb.InputError, match=r"auc of 0\.9"):
        gb.plan("recall >= 0.9", prevalence=0.2, auc=0.1)


def test_a_certificate_does_not_claim_to_be_the_only_try():
    assert "only try" not in " ".join(str(gb.certify(Y, S, "recall >= 0.8")).split())


def test_a_cost_is_not_a_percentage():
    cert = gb.certify(Y, S, "cost <= 0.05", costs=(5, 1))
    assert cert.cause == "weak_model"
    assert re.search(r"cost is about 0\.\d+ ", cert.reason)


def test_the_advice_on_costs_works():
    with pytest.raises(gb.InputError, match="certify") as error:
        gb.plan("cost <= 0.6", prevalence=0.3)
    costs = re.search(r'costs="(.*?)"', str(error.value))[1]
    assert gb.certify(Y, S, "cost <= 2", costs=costs).certified


def test_a_study_is_advised_only_where_there_is_one():
    few = Y[:40], S[:40]
    assert "study" in gb.certify(*few, "precision >= 0.95").reason
    assert "study" not in gb.certify_selective(*few, "accuracy >= 0.95").reason
    model = {"prevalence": 0.05, "auc": 0.97}
    assert gb.plan("accuracy >= 0.8", task="selective", **model).study_labels is None


def test_the_plan_that_one_of_many_groups_advises_has_its_share_of_delta():
    groups = np.arange(1500) % 20
    part = gb.certify(Y, S, "recall >= 0.9", groups=groups).parts[0]
    confidence = float(re.search(r"confidence of ([\d.]+)%", part.reason)[1]) / 100
    assert confidence == pytest.approx(part.confidence)
    pilot = Y[groups == part.name], S[groups == part.name]
    assert gb.plan("recall >= 0.9", pilot=pilot, confidence=confidence).fewest == 51
