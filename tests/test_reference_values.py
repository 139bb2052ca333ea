"""Answers computed independently, in exact or 40-digit arithmetic."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from support import REFERENCE

import guardband as gb


def cases(name):
    return pytest.mark.parametrize("case", REFERENCE[name]["cases"])


def close(expected, tolerance=1e-12):
    return approx(expected, rel=tolerance, abs=1e-300)


@cases("loss_vector_bounds")
def test_bounds_and_p_values(case):
    losses, delta = case["loss_pattern"] * case["repeat_pattern_times"], case["delta"]
    checked = 0
    for key, expected in case.items():
        if "_ucb" in key:
            found = gb.bounds.upper_bound(losses, delta, bound=key.partition("_ucb")[0])
        elif "_p_value" in key:
            bound = key.partition("_p_value")[0]
            found = gb.bounds.p_value(losses, case["alpha"], bound=bound, delta=delta)
        else:
            continue
        assert found == close(expected, 1e-9), key
        checked += 1
    assert checked == 7


@pytest.mark.parametrize(
    ("bound", "case"),
    [("hoeffding_bentkus", case) for case in REFERENCE["hoeffding_bentkus"]["cases"]]
    + [("binomial", case) for case in REFERENCE["exact_binomial"]["cases"]],
)
def test_bounds_on_a_sum(bound, case):
    losses = np.clip(case.get("loss_sum", case.get("errors")) - np.arange(case["n"]), 0, 1)
    assert gb.bounds.upper_bound(losses, case["delta"], bound=bound) == close(case["ucb"], 1e-9)
    assert gb.bounds.p_value(losses, case["alpha"], bound=bound) == close(case["p_value"], 1e-11)


@cases("exact_binomial")
def test_an_audit_of_one_threshold_is_the_binomial_test(case):
    labels, require = (
        np.arange(case["n"]) >= case["errors"],
        f"precision >= {1 - case['alpha']:.6f}",
    )
    cert = gb.certify(labels, np.ones(case["n"]), require, thresholds=[1])
    assert cert.p_value == close(case["p_value"], 1e-11)


def table_of(name):
    block = REFERENCE[name]
    return np.tile(block["loss_rows"], (block["repeat_rows_times"], 1)), block["lambdas"]


@cases("crc")
def test_crc(case):
    losses, lambdas = table_of("crc")
    cert = gb.certify_losses(losses, case["alpha"], method="crc", candidates=lambdas)
    assert cert.candidate == case["lambda_hat"]
    assert cert.curve.series[0].bounds == approx(REFERENCE["crc"]["adjusted_risk"])


@cases("rcps")
def test_rcps(case):
    losses, lambdas = table_of("rcps")
    for bound, expected in case["lambda_hat"].items():
        upper = np.minimum(gb.bounds.upper_bound(losses, 0.1, bound=bound), 1)
        assert upper == close(REFERENCE["rcps"]["ucb"][bound], 1e-9)
        if bound != "wsr":  # certifying shuffles the rows, and WSR depends on their order
            options = {"method": "rcps", "bound": bound, "candidates": lambdas}
            assert gb.certify_losses(losses, case["alpha"], **options).candidate == expected


@cases("fwer")
def test_multiple_testing(case):
    def certified(**options):
        options |= {"p_values": case["p_values"], "confidence": 1 - case["delta"]}
        return list(gb.certify_losses(None, 0.1, method="ltt", **options).candidates)

    for fwer in ("bonferroni", "holm", "fixed_sequence"):
        assert certified(fwer=fwer) == case[fwer]
    assert certified(starts=case["starts"]) == case["fixed_sequence_multi_start"]


@cases("table_from_metrics")
def test_table_from_metrics(case):
    metrics = {name: case[name] for name in ("precision", "recall", "accuracy")}
    if case["status"] == "unique":
        assert list(gb.tables.from_metrics(**metrics)) == close(case["table"])
    else:
        with pytest.raises(
            gb.InputError, match={"none": "No table", "many": "Many"}[case["status"]]
        ):
            gb.tables.from_metrics(**metrics)
    if "min_accuracy" in case:
        del metrics["accuracy"]
        assert gb.tables.min_accuracy(**metrics) == close(case["min_accuracy"])


@cases("feasible_fraction")
def test_feasible_probability(case):
    assert gb.tables.feasible_probability(case["a"]) == close(case["F"])
    assert gb.tables.feasible_probability() == close(float(REFERENCE["probability_valid"]["value"]))


@cases("uniform_dirichlet")
def test_uniform_tables(case):
    p, r, a = case["p"], case["r"], case["a"]
    regions = {"precision_recall": (p, r, 0), "accuracy_precision": (p, 0, a)}
    for name, least in (regions | {"accuracy_recall": (0, r, a), "all_three": (p, r, a)}).items():
        chance, accuracy = case[name]
        assert gb.tables.probability(*least) == close(chance)
        assert gb.tables.expected_accuracy(*least) == (accuracy and close(accuracy))


@cases("general_dirichlet")
def test_dirichlet_tables(case):
    least = [case[f"min_{name}"] for name in ("precision", "recall", "accuracy")]
    given = *least, case["dirichlet_tp_fp_fn_tn"]
    assert gb.tables.probability(*given) == close(case["probability"], 1e-9)
    assert gb.tables.expected_accuracy(*given) == close(
        case["expected_accuracy_given_region"], 1e-9
    )
