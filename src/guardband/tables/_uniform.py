"""Closed forms for a uniformly random table. Exact fractions avoid their cancellation."""

from fractions import Fraction

from guardband.tables._solve import jaccard

# A minimum of 0 is the limit of the general form, which this reaches far within a double's digits.
_NEAR_ZERO = Fraction(1, 10**30)


def probability(p: Fraction, r: Fraction, a: Fraction) -> Fraction:
    """Return φ(J) − φ(p) − φ(r), the chance of reaching minimums that are below 1."""
    j, p, r = _evaluation_points(p, r)
    return _phi(j, a) - _phi(p, a) - _phi(r, a)


def expected_accuracy(p: Fraction, r: Fraction, a: Fraction) -> Fraction:
    """Return a + (ψ(J) − ψ(p) − ψ(r)) / P, the mean accuracy given minimums that are below 1."""
    j, p, r = _evaluation_points(p, r)
    return a + (_psi(j, a) - _psi(p, a) - _psi(r, a)) / probability(p, r, a)


def _evaluation_points(p: Fraction, r: Fraction) -> tuple[Fraction, Fraction, Fraction]:
    p, r = p or _NEAR_ZERO, r or _NEAR_ZERO
    return jaccard(p, r), p, r


def _phi(t: Fraction, a: Fraction) -> Fraction:
    return ((1 - t) ** 3 - max(a - t, Fraction(0)) ** 3) / (t * (1 - t))


def _psi(t: Fraction, a: Fraction) -> Fraction:
    above = 4 * (1 - a) * (1 - t) ** 3 - (1 - t) ** 4 + max(a - t, Fraction(0)) ** 4
    return above / (4 * t * (1 - t))
