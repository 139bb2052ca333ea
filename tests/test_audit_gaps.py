import json
import pickle
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import binormal

import guardband as gb

Y, S = binormal(3000, seed=1)
SITE = np.array(["Leeds", "Oslo", "Porto"])[np.arange(3000) % 3]
UNFAIR = S + 1.0 * (SITE == "Oslo")


def negatives(**flagged_of):
    """Return labels, decisions and groups, from each group's false positives and negatives."""
    flags = [row < flagged for flagged, size in flagged_of.values() for row in range(size)]
    groups = np.repeat(list(flagged_of), [size for _, size in flagged_of.values()])
    return np.zeros(len(flags), dtype=bool), np.array(flags), groups


def audited(require=None, **flagged_of):
    labels, flags, groups = negatives(**flagged_of)
    return gb.audit(labels, flags, groups=groups, require=require)


def ends(flagged, size, level):
    return stats.binomtest(flagged, size).proportion_ci(1 - 2 * level)


def upper(counts, level):
    pairs = permutations(counts.values(), 2)
    return max(ends(*a, level / 2).high - ends(*b, level / 2).low for a, b in pairs)


def lower(counts, level):
    each = [ends(*pair, level / (2 * len(counts))) for pair in counts.values()]
    return max(0, max(e.low for e in each) - min(e.high for e in each))


@pytest.mark.parametrize(
    "counts",
    [
        {"a": (10, 400), "b": (90, 400), "c": (40, 500)},
        {"a": (50, 500), "b": (50, 500)},
        {"tiny": (1, 2), "b": (500, 1000), "c": (480, 1000)},  # it has both extreme bounds
    ],
)
def test_the_interval_is_made_of_exact_binomial_bounds(counts):
    gaps = audited(**counts).gaps
    assert gaps["fpr"] == pytest.approx((lower(counts, 0.05), upper(counts, 0.05)))
    assert gaps["specificity"] == pytest.approx(gaps["fpr"])


def test_more_groups_in_the_middle_cost_the_upper_bound_nothing():
    two = {"a": (10, 400), "b": (90, 400)}
    few, many = audited(**two), audited(**two, **{f"m{i}": (50, 400) for i in range(20)})
    assert many.gaps["fpr"][1] == few.gaps["fpr"][1]
    assert many.gaps["fpr"][0] < few.gaps["fpr"][0]


def test_holding_takes_all_of_delta_and_breaking_a_share():
    counts = {"a": (10, 400), "b": (90, 400), "c": (40, 500)}
    for others in ([], ["fpr <= 0.9"]):
        holds = audited([*others, "fpr_gap <= 0.4"], **counts)
        assert (holds.verdict, holds.checks[-1].bound) == (
            "holds",
            pytest.approx(upper(counts, 0.1)),
        )
        broken = audited([*others, "fpr_gap <= 0.05"], **counts)
        assert len(broken.checks) == 1 + 3 * len(others)
        bound = pytest.approx(lower(counts, 0.1 / len(broken.checks)))
        assert (broken.verdict, broken.checks[-1].bound) == ("broken", bound)
        assert {part.verdict for part in broken.parts} == {"holds" if others else None}
    assert audited("fpr_gap <= 0.2", **counts).verdict == "undecided"


def test_a_group_with_nothing_to_count_is_not_dropped():
    site = np.where(~Y & (np.arange(3000) < 30), "Empty", SITE)
    found = gb.audit(Y, S, 1.2, groups=site, require="recall_gap <= 0.3")
    assert found.verdict == "undecided"
    assert found.gaps["recall"][1] > 0.9
    assert "'Empty'" in str(found)
    assert (
        gb.audit(Y, UNFAIR - 1, 1.2, groups=site, require="recall_gap <= 0.05").verdict == "broken"
    )


@pytest.mark.parametrize("groups", [None, ["one"] * 3000])
def test_a_gap_needs_two_groups(groups):
    assert gb.audit(Y, S, 1.2, groups=groups).gaps == {}
    with pytest.raises(gb.InputError, match="two or more"):
        gb.audit(Y, S, 1.2, groups=groups, require="fpr_gap <= 0.05")


@pytest.mark.parametrize(
    ("require", "cause"),
    [
        ("fpr_gap >= 0.05", "the most that the gap"),
        ("fpr_gap <= 5", "the most that the gap"),
        ("fpr_gap <= 0", "the most that the gap"),
        ("speed_gap <= 0.1", "Unknown metric 'speed'"),
        ("fpr_gap_gap <= 0.1", "gap between groups"),
        ("hit_rate_gap <= 0.1", "hit_rate is about whole units"),
    ],
)
def test_a_limit_that_makes_no_sense(require, cause):
    with pytest.raises(gb.InputError, match=cause):
        gb.audit(Y, S, 1.2, groups=SITE, require=require)


@pytest.mark.parametrize(
    "call",
    [
        lambda: gb.certify(Y, S, "fpr_gap <= 0.05", groups=SITE),
        lambda: gb.certify(Y, S, "recall >= 0.8", maximize="fpr_gap"),
        lambda: gb.plan("fpr_gap <= 0.05", prevalence=0.3),
    ],
)
def test_only_an_audit_takes_a_gap(call):
    with pytest.raises(gb.InputError, match="only an audit"):
        call()


@pytest.mark.parametrize(
    ("require", "metric"),
    [
        ("Sensitivity gap <= 30%", "recall"),
        (gb.Requirement("TPR_gap", "<=", 0.3), "recall"),
        ("f2_gap <= 0.3", "f2"),
        ("fp/(tp+fp)_gap <= 0.3", "fp/(tp+fp)"),
    ],
)
def test_any_metric_has_a_gap_under_any_of_its_names(require, metric):
    found = gb.audit(Y, S, 1.2, groups=SITE, require=require)
    assert [check.requirement.metric for check in found.checks] == [f"{metric}_gap"]
    assert found.checks[0].bound < found.gaps[metric][1] < 0.3


@pytest.mark.parametrize(
    ("require", "cap"), [("hit_rate_gap <= 0.3", None), ("fp_per_unit_gap <= 2", 5)]
)
def test_metrics_of_whole_units(require, cap):
    found = gb.audit(Y, S, 1.2, groups=SITE, units=np.arange(3000) // 9, cap=cap, require=require)
    assert found.verdict == "holds"


def test_with_a_certificate_the_gap_is_that_of_its_rule():
    labels, scores = binormal(3000, seed=2)
    cert = gb.certify(labels, scores + 1.0 * (SITE == "Oslo"), "recall >= 0.85", groups=SITE)
    found = gb.audit(Y, UNFAIR, cert, groups=SITE, require="fpr_gap <= 0.15")
    decided = gb.audit(Y, cert.predict(UNFAIR, groups=SITE), groups=SITE)
    assert (found.verdict, len(found.checks)) == ("holds", 1)
    assert found.gaps["fpr"] == decided.gaps["fpr"]


def test_sets_by_group():
    labels, scores = binormal((2, 900, 4), seed=3)
    cert = gb.certify_multilabel(labels[0], scores[0], "recall >= 0.8", groups=SITE[:900])
    found = gb.audit(labels[1], scores[1], cert, groups=SITE[:900], require="f2_gap <= 0.2")
    assert found.verdict == "holds"


@pytest.mark.parametrize("name", ["wage_gap", "f2_score"])
def test_a_loss_may_have_any_name(name):
    rng = np.random.default_rng(0)
    cert = gb.certify_losses({name: rng.random((500, 1)) / 5}, {name: 0.2}, method="ltt")
    for require in (None, f"{name} <= 0.3"):
        found = gb.audit(rng.random(500) / 5, None, cert, require=require)
        assert (found.verdict, found.checks[0].of_gap) == ("holds", False)
        assert "differs" not in str(found)


def test_it_survives_a_pickle():
    found = gb.audit(Y, UNFAIR, 1.2, groups=SITE, require="fpr_gap <= 0.05")
    again = pickle.loads(pickle.dumps(found))
    assert (again.gaps, again.details()) == (found.gaps, found.details())


@pytest.mark.parametrize(
    ("limit", "status", "verdict"), [(0.6, 0, "holds"), (0.05, 1, "broken"), (0.3, 1, "undecided")]
)
def test_the_command(cli, limit, status, verdict):
    lines = [
        f"{s!r},{y:d},{g}\n" for s, y, g in zip(UNFAIR.tolist(), Y.tolist(), SITE, strict=True)
    ]
    Path("rows.csv").write_text("score,label,site\n" + "".join(lines))
    command = f"audit rows.csv --threshold 1.2 --group site -r fpr_gap<={limit}"
    result = json.loads(cli(command, "--json --report page.html", status=status).stdout)
    found = gb.audit(Y, UNFAIR, 1.2, groups=SITE)
    assert result["verdict"] == verdict
    assert result["gaps"]["fpr"] == pytest.approx(found.gaps["fpr"])
    assert result["fingerprint"] == found.fingerprint
    span = " to ".join(f"{100 * end:.1f}" for end in found.gaps["fpr"])
    assert span in cli(command, status=status).stdout
    assert span in Path("page.html").read_text()


def test_among_many_weighted_groups_the_upper_end_joins_the_two_extreme_bounds():
    rng = np.random.default_rng(0)
    labels, groups = rng.random(6000) < 0.4, rng.integers(30, size=6000)
    rows = labels, rng.normal(size=6000) + labels, 0.5
    design = {"groups": groups, "weights": rng.lognormal(size=6000), "cap": 10}
    parts = gb.audit(*rows, **design, confidence=0.95).parts
    for metric, (_, high) in gb.audit(*rows, **design).gaps.items():
        ends = [part.intervals[metric] for part in parts]
        assert high == pytest.approx(max(a[1] - b[0] for a in ends for b in ends if a is not b))
