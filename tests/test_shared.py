"""One threshold for every group."""

import numpy as np
import pytest
from support import binormal

import guardband as gb

Y, S = binormal(3000, seed=2)
SITES = np.array(["east", "north", "west"])[np.arange(3000) % 3]
S = S - 0.5 * (SITES == "west")


@pytest.mark.parametrize(("require", "safest"), [("recall >= 0.9", min), ("fpr <= 0.1", max)])
def test_a_monotone_requirement_needs_no_split_over_the_groups(require, safest):
    cert = gb.certify(Y, S, require, groups=SITES, shared=True)
    alone = [gb.certify(Y[site == SITES], S[site == SITES], require) for site in set(SITES)]
    assert cert.predict(S).tolist() == (safest(each.threshold for each in alone) <= S).tolist()


@pytest.mark.parametrize("require", ["recall >= 0.9", "precision >= 0.85", "f1 >= 0.7"])
def test_the_rule_needs_no_group_and_each_group_has_its_table(require):
    cert = gb.certify(Y, S, require, groups=SITES, shared=True)
    flagged = cert.predict(S)
    assert cert.predict(S, groups=SITES).tolist() == flagged.tolist()
    assert "in every group" in " ".join(str(cert).split())
    for part in cert.parts:
        assert part.table.tp == np.sum(flagged & Y & (part.name == SITES))


def test_a_group_that_is_too_small_stops_it_and_is_named():
    sites = np.where(np.arange(3000) < 20, "isle", SITES)
    cert = gb.certify(Y, S, "recall >= 0.9", groups=sites, shared=True)
    assert (cert.certified, cert.threshold) == (False, None)
    assert "isle" in cert.reason
    with pytest.raises(gb.NotCertifiedError):
        cert.predict(S)


def test_it_needs_groups():
    with pytest.raises(gb.InputError, match="groups"):
        gb.certify(Y, S, "recall >= 0.9", shared=True)
