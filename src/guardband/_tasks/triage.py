"""Reject, review or accept."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from guardband._base import options
from guardband._base.errors import InputError
from guardband._base.types import Bools
from guardband._certificate.model import Certificate, whole_of
from guardband._tally.bins import Bins, Counted
from guardband._tally.requirements import Require, goals_of, objective_of
from guardband._tasks import arguments
from guardband._tasks.search import zones
from guardband._tasks.search.routes import Found, found_in
from guardband._tasks.search.writeup import Question
from guardband.tables._ratio import METRICS

_CROSSED = (
    "Every threshold certified for rejecting lies above those certified for accepting, so the two "
    "cannot be combined. The model may not need a review band: try certify with both requirements."
)


def certify_triage(
    y_true: Any,
    y_score: Any,
    require: Require,
    *,
    confidence: float = 0.9,
    pos_label: Any = None,
    data: Any = None,
    seed: int = 0,
    model: str | None = None,
) -> Certificate:
    """Find ``low <= high``: reject below ``low``, accept from ``high``, review as little as can be.

    ``require`` has one requirement for accepting (precision, false-positive rate or specificity)
    and one for rejecting (NPV or recall, where a reviewed positive counts as found). Both hold
    together at the stated confidence. A side that cannot be certified has the threshold None, and
    its rows go to review. The other arguments are as for `certify`.

    >>> labels = [0] * 100 + [0, 1] * 20 + [1] * 100
    >>> scores = [0.1] * 100 + [0.5] * 40 + [0.9] * 100
    >>> certify_triage(labels, scores, ["precision >= 0.9", "npv >= 0.9"]).thresholds
    (0.3, 0.7)
    """
    sides, name = sides_of(require, confidence, seed), options.model_name(model)
    return answer(sides, arguments.counted(y_true, y_score, pos_label, None, data), name)


def sides_of(require: Require, confidence: float, seed: int) -> list[Question]:
    """The questions for the low and the high side, each with half of δ."""
    goals, delta = goals_of(require), options.delta_of(confidence) / 2
    low, high = (
        [goal for goal in goals if goal.tested.misses == {cell} and goal.route != "pilot"]
        for cell in ("fn", "fp")
    )
    if (len(goals), len(low), len(high)) != (2, 1, 1):
        raise InputError(
            "Triage takes one requirement for accepting (precision, fpr or specificity) and one "
            'for rejecting (npv or recall), such as "precision >= 0.9" and "npv >= 0.95".'
        )
    seed = options.whole(seed, "seed")
    return [Question(g, delta, *objective_of(None, g[0], METRICS), seed) for g in (low, high)]


def answer(sides: Sequence[Question], counted: Counted, model: str | None) -> Certificate:
    tally = counted.tallies[None]()
    key = tally.key(sides[0].seed)

    def attempt(bins: Bins) -> tuple[list[Found], Bools]:
        low, high = (zones.certified_zone(bins, side.goals, side.delta, key) for side in sides)
        shared, unknown = zones.best_cut(bins, low & high, METRICS["accuracy"])
        cuts = (shared, shared) if shared is not None else _nearest(bins, low.cuts, high.cuts)
        return [found_in(bins, low, cuts[0]), found_in(bins, high, cuts[1])], unknown

    _, found = tally.settle(attempt)
    parts = []
    for name, side, own in zip(("low", "high"), sides, found, strict=True):
        crossed = own.threshold is None and own.certified.any()
        why = {"cause": "conflict", "reason": _CROSSED} if crossed else {}
        parts.append(side.write_up(tally, own, name=name, settings=counted.settings, **why))
    low, high = (part.table for part in parts)
    rejected, accepted = low.fn + low.tn if low else 0, high.tp + high.fp if high else 0
    shares = {"rejected": rejected, "reviewed": tally.rows - rejected - accepted}
    estimates = {name: rows / tally.rows for name, rows in {**shares, "accepted": accepted}.items()}
    promised = {k: v for part in parts for k, v in list(part.estimates.items())[:1]}
    return whole_of(
        parts,
        "side",
        task="triage",
        requirements=parts[0].requirements + parts[1].requirements,
        confidence=options.confidence_of(2 * sides[0].delta),
        settings=counted.settings,
        counts={**parts[0].counts, "set_aside": max(part.counts["set_aside"] for part in parts)},
        fingerprint=tally.fingerprint,
        estimates=promised | estimates if low or high else {},
        notes=counted.notes,
        model=model,
    )


def _nearest(bins: Bins, low: Bools, high: Bools) -> tuple[int | None, int | None]:
    """The certified pair with the fewest rows between, or the one side that can stand alone."""
    lows, highs = np.flatnonzero(low), np.flatnonzero(high)
    next_low = np.searchsorted(lows, highs)  # later cuts are lower thresholds
    paired = next_low < len(lows)
    if paired.any():
        flagged = np.cumsum(bins.sizes)
        lows, highs = lows[next_low[paired]], highs[paired]
        best = (flagged[lows] - flagged[highs]).argmin()
        return int(lows[best]), int(highs[best])
    if len(highs):
        return None, int(highs[-1])
    return int(lows[0]) if len(lows) else None, None
