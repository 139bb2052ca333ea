import numpy as np
import pandas as pd
import pytest

import guardband as gb

RNG = np.random.default_rng(0)
ERRORS = RNG.random((500, 3)) < [0.02, 0.08, 0.4]


def test_sorted_rows_do_not_fool_wsr():
    losses = np.repeat([0.0, 1.0], [90, 10])
    assert gb.bounds.upper_bound(losses, 0.1, bound="wsr") < 0.05
    assert not gb.certify_losses(losses[:, None], 0.05, method="rcps", bound="wsr").certified


def test_candidates_may_be_anything_and_the_objective_chooses():
    candidates = [("large", 0.9), ("medium", 0.5), ("small", 0.1)]
    cert = gb.certify_losses(
        ERRORS, 0.15, method="ltt", candidates=candidates, maximize=lambda c: -c[1]
    )
    assert (cert.candidate, cert.candidates) == (candidates[1], tuple(candidates[:2]))
    assert cert.settings["bound"] == "binomial"


def test_several_risks_with_their_own_ranges():
    losses = {
        "error": pd.DataFrame(ERRORS, columns=list("abc")),
        "cost": np.tile([9, 4, 1], (500, 1)),
    }
    limits = {"alpha": {"error": 0.15, "cost": 5}, "max_loss": {"error": 1, "cost": 10}}
    cert = gb.certify_losses(losses, method="ltt", **limits)
    assert (cert.candidates, cert.estimates["cost"]) == (("b",), pytest.approx(4))
    limits["alpha"]["error"] = 0.05
    assert gb.certify_losses(losses, method="ltt", **limits).cause == "conflict"


@pytest.mark.parametrize(
    "bound", ["dirichlet", "hoeffding", "bernstein", "wsr", "hoeffding_bentkus"]
)
def test_a_bound_scales_with_the_range_and_agrees_with_its_p_value(bound):
    losses = np.random.default_rng(1).beta(1, 6, 300)
    upper = gb.bounds.upper_bound(losses, 0.1, bound=bound)
    assert gb.bounds.upper_bound(7 * losses, 0.1, bound=bound, max_loss=7) == pytest.approx(
        7 * upper
    )
    assert gb.bounds.p_value(losses, upper, bound=bound) == pytest.approx(0.1)


def test_a_fractional_sum_is_rounded_up():
    assert gb.bounds.p_value([0.999] * 10, 0.998, bound="hoeffding_bentkus") == 1


def test_crc_says_that_it_has_no_confidence_level():
    cert = gb.certify_losses(np.zeros((9, 1)), 0.1, method="crc")
    assert (cert.certified, cert.confidence) == (True, None)
    assert "no confidence level" in " ".join(str(cert).split())
    short = gb.certify_losses(np.zeros((8, 1)), 0.1, method="crc")
    assert short.cause == "too_few_rows"
    assert " 9 " in short.reason


@pytest.mark.parametrize(
    ("losses", "options", "message"),
    [
        ([[0.5, 1.2]], {"method": "ltt"}, "row 0, column 1"),
        ([[-0.1]], {"method": "crc"}, "max_loss"),
        ([[np.inf]], {"method": "rcps"}, "inf in row 0"),
        ([[0.1, 0.3, 0.2]], {"method": "rcps"}, "method='ltt'"),
        ([[0.1, 0.3]], {"method": "crc"}, "Reverse the columns"),
        ([[0.5]], {"method": "ltt", "bound": "binomial"}, "bound='dirichlet'"),
        ([[0.5]], {"method": "crc", "confidence": 0.9}, "confidence"),
        ([[0.5]], {"method": "ltt", "candidates": ["a", "b"]}, "2 candidates"),
        (None, {"method": "ltt", "p_values": [1.5]}, "p_values"),
    ],
)
def test_refusals(losses, options, message):
    with pytest.raises(gb.InputError, match=message):
        gb.certify_losses(losses, 0.2, **options)
