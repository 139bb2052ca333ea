"""Agreement with MAPIE on a shared grid, for the methods where its answer is a reference."""

import numpy as np
import pytest
from support import binormal

import guardband as gb

risk_control = pytest.importorskip("mapie.risk_control")

GRID = np.arange(0, 1, 0.01)
LABELS, SCORES = binormal((500, 8), prevalence=0.5)
LABELS[:, 0] = True
SCORES = 1 / (1 + np.exp(1 - SCORES))


@pytest.mark.parametrize("bound", [None, "hoeffding", "bernstein"])
def test_crc_and_rcps(bound):
    level = {"confidence_level": 0.9, "rcps_bound": bound} if bound else {}
    method = "rcps" if bound else "crc"
    peer = risk_control.MultiLabelClassificationController(
        lambda X: X, "recall", method, target_level=0.85, predict_params=GRID, **level
    )
    peer.calibrate(SCORES, LABELS.astype(int))
    cert = gb.certify_multilabel(
        LABELS, SCORES, "recall >= 0.85", method=method, bound=bound, thresholds=GRID
    )
    assert cert.threshold == pytest.approx(peer.best_predict_param[0])


@pytest.mark.parametrize(
    ("fwer", "name"),
    [
        ("bonferroni", "bonferroni"),
        ("holm", "bonferroni_holm"),
        ("fixed_sequence", "fixed_sequence"),
    ],
)
def test_multiple_testing(fwer, name):
    from mapie.risk_control.fwer_control import control_fwer

    rng = np.random.default_rng(0)
    for _ in range(50):
        p = rng.random(12) ** 4
        p = np.sort(p) if fwer == "fixed_sequence" else p
        cert = gb.certify_losses(None, 0.1, method="ltt", p_values=p, fwer=fwer)
        assert list(cert.candidates) == sorted(control_fwer(p, 0.1, name))
