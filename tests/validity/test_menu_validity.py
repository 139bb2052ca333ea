"""How often any line of a menu is false, where each line has thresholds that only just miss."""

import numpy as np
import pytest
from support import tolerated
from test_binary_validity import Pieces

import guardband as gb

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

DELTA, DRAWS, ROWS = 0.2, 150, 800


def stairs(targets):
    """The precision of the flagged rows falls to just below each target in turn, and rests."""
    pieces, flagged, wrong = [(1 - targets[0] + 1e-6, 0.12)], 0.12, 0.12 * (1 - targets[0] + 1e-6)
    for target in targets[1:]:
        rate = 1 - target + 1e-6
        drop = (rate * flagged - wrong) / (1 - rate)
        pieces += [(1, drop), (rate, 0.08)]
        flagged += drop + 0.08
        wrong = rate * flagged
    return Pieces([*pieces, (1, 1 - flagged)])


TARGETS = [0.95, 0.9, 0.85, 0.8, 0.75, 0.7]
CASES = {
    "precision": stairs(TARGETS),
    "recall": Pieces([(0.5, 1)]),
}


@pytest.mark.parametrize("metric", CASES)
def test_all_lines_hold_together_and_would_not_each_at_the_whole_level(metric):
    population, rng, level = CASES[metric], np.random.default_rng(0), {"confidence": 1 - DELTA}

    def any_is_false(certs):
        return any(population.misses(cert.threshold, cert.requirements) for cert in certs)

    false = undivided = offered = 0
    for _ in range(DRAWS):
        rows = population.draw(ROWS, rng)
        lines = gb.explore(*rows, metric, targets=TARGETS, **level).lines.values()
        false += any_is_false(lines)
        offered += sum(cert.certified for cert in lines)
        undivided += any_is_false(gb.certify(*rows, f"{metric}>={t}", **level) for t in TARGETS)
    assert false / DRAWS <= tolerated(DELTA, DRAWS) < undivided / DRAWS
    assert offered / DRAWS > 2


def test_the_lines_of_all_groups_hold_together():
    population, rng, false = CASES["recall"], np.random.default_rng(1), 0
    for _ in range(DRAWS):
        labels, scores = population.draw(ROWS, rng)
        options = {"groups": rng.integers(3, size=ROWS), "confidence": 1 - DELTA}
        menu = gb.explore(labels, scores, "recall", targets=[0.5, 0.7, 0.9], **options)
        parts = [part for cert in menu.lines.values() for part in cert.parts]
        false += any(population.misses(part.threshold, part.requirements) for part in parts)
    assert 0 < false / DRAWS <= tolerated(DELTA, DRAWS)
