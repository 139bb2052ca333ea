"""The caller's own losses or p-values, for any kind of candidate."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from guardband._base import options
from guardband._base.arrays import as_array, as_column, column_names, finite_numbers, same_length
from guardband._base.errors import InputError, show
from guardband._base.types import Bools, Floats
from guardband._certificate.model import Certificate
from guardband._certificate.records import Curve, Series, stored, thin
from guardband._stats import bounds
from guardband._stats import fwer as procedures
from guardband._stats.monotone import Test
from guardband._stats.seeding import digest, generator
from guardband._tally import losses as checked
from guardband._tally.requirements import Requirement
from guardband._tasks import arguments, risk_control

_CURVE_POINTS = 40


@dataclass(frozen=True)
class _Risk:
    requirement: Requirement
    scale: float
    test: Test
    losses: Floats  # scaled to [0, 1]


def certify_losses(
    losses: Any,
    alpha: Any,
    *,
    method: str,
    candidates: Any = None,
    confidence: float | None = None,
    bound: str | None = None,
    fwer: str | None = None,
    starts: Any = None,
    max_loss: Any = 1.0,
    maximize: Any = None,
    p_values: Any = None,
    seed: int = 0,
    model: str | None = None,
) -> Certificate:
    """Choose a candidate whose mean loss on new data is at most ``alpha``.

    Parameters
    ----------
    losses, alpha, max_loss
        Rows × candidates, each loss from 0 to ``max_loss``. The candidates must not depend on
        these rows. For several risks under ``"ltt"``, pass dicts by name or lists.
    method
        ``"rcps"`` (Bates et al., 2021) and ``"crc"`` (Angelopoulos et al., 2022) need losses that
        never rise from one column to the next, and choose the first column they can. CRC bounds the
        expected loss, with no confidence level. ``"ltt"`` (Angelopoulos et al., 2021) takes any.
    candidates
        What each column stands for: anything. By default a frame's column names, or positions.
    confidence, bound
        0.9 and ``"wsr"`` by default; ``"binomial"`` for a boolean array.
    fwer, starts
        As for `certify`, and also ``"pilot"``: a fixed sequence in an order learned on a share of
        the rows, which is then set aside.
    maximize
        For ``"ltt"``, a number for each candidate, or a function of one. By default the choice is
        the last certified candidate of a fixed sequence, or else the one with the lowest risk.
    p_values
        In place of ``losses``: your own valid p-value for each candidate, against the null that
        its risk exceeds ``alpha``. This covers losses with no upper limit.

    Examples
    --------
    >>> losses = np.tile([0.5, 0.1, 0.0], (200, 1))
    >>> certify_losses(losses, 0.2, method="rcps", candidates=["small", "mid", "large"]).candidate
    'mid'
    """
    options.one_of(method, "method", risk_control.METHODS)
    seed, model = options.whole(seed, "seed"), options.model_name(model)
    if method != "ltt":
        given = {"fwer": fwer, "starts": starts, "maximize": maximize, "p_values": p_values}
        options.unused(f"with {method.upper()}", **given)
    fields: dict[str, Any] = {"task": "losses", "method": method, "seed": seed, "model": model}
    fwer = fwer or ("holm" if starts is None else "fixed_sequence")
    if p_values is not None:
        options.unused("with p_values", losses=losses, bound=bound)
        delta, _ = risk_control.level_and_bound(method, confidence, None)
        return _from_p_values(p_values, alpha, delta, candidates, maximize, fwer, starts, fields)

    names, tables = _by_risk(losses, alpha)
    arrays = [as_array(table, "losses") for table in tables]
    all_boolean = all(a.dtype == bool for a in arrays) and set(_each(max_loss, names)) == {1}
    delta, bound = risk_control.level_and_bound(method, confidence, bound, binary=all_boolean)
    limits = zip(names, arrays, _each(alpha, names), _each(max_loss, names), strict=True)
    risks = [_risk(*each, bound, delta) for each in limits]
    rows, size = risks[0].losses.shape
    if any(risk.losses.shape != (rows, size) for risk in risks):
        raise InputError("Every risk needs losses for the same rows and the same candidates.")
    choices = _candidates(column_names(tables[0]) if candidates is None else candidates, size)
    fingerprint = digest(rows, *(risk.losses for risk in risks))
    order = generator(seed, fingerprint).permutation(rows)
    settings: dict[str, Any] = {"bound": bound}
    settings |= {f"max_loss:{risk.requirement.metric}": risk.scale for risk in risks}
    p, aside = None, 0
    if method == "ltt":
        objective = _objective(maximize, choices)
        aside = risk_control.pilot_rows(rows) if fwer == "pilot" else 0
        certified, p = _learn_then_test(risks, order, aside, fwer, starts)
        best = _choose(certified, objective, fwer, risks[0].losses.mean(axis=0))
        settings["fwer"] = fwer
    else:
        certified = _monotone(risks, order, method)
        best = int(certified.argmax()) if certified.any() else None
    means = np.array([risk.losses.mean(axis=0) for risk in risks])
    if best is None:
        samples = [[risk.losses[:, j] for risk in risks] for j in _most_promising(risks, means)]
        named = [(risk.requirement, risk.test) for risk in risks]
        fields["cause"], fields["reason"] = risk_control.diagnose(named, samples, rows)
    else:
        estimates = {
            r.requirement.metric: r.scale * m
            for r, m in zip(risks, means[:, best].tolist(), strict=True)
        }
        fields |= {"estimates": estimates, "p_value": None if p is None else float(p[best])}
    return Certificate(
        requirements=tuple(risk.requirement for risk in risks),
        confidence=None if method == "crc" else options.confidence_of(delta),
        settings=settings,
        counts={"rows": rows, "set_aside": aside},
        fingerprint=fingerprint,
        curve=_curve(risks, means, order[aside:], choices, certified, best),
        **_verdict(choices, certified, best),
        **fields,
    )


def _by_risk(losses: Any, alpha: Any) -> tuple[list[str], list[Any]]:
    if isinstance(losses, Mapping) and losses:
        return [str(name) for name in losses], list(losses.values())
    if isinstance(alpha, Sequence | np.ndarray) and not isinstance(alpha, str):
        if not isinstance(losses, Sequence | np.ndarray) or not 0 < len(losses) == len(alpha):
            raise InputError("With a list for alpha, pass a list of as many tables of losses.")
        return [f"loss {index + 1}" for index in range(len(alpha))], list(losses)
    return ["loss"], [losses]


def _each(value: Any, names: list[str]) -> list[Any]:
    """A setting for each risk, from one for all, a dict or a list."""
    if isinstance(value, numbers.Number | str):
        return [value] * len(names)
    if isinstance(value, Mapping) and sorted(map(str, value)) == sorted(names):
        return [{str(key): each for key, each in value.items()}[name] for name in names]
    if isinstance(value, Sequence | np.ndarray) and len(value) == len(names):
        return list(value)
    raise InputError(f"Give alpha and max_loss once, or once for each of {names}: {show(value)}.")


def _risk(name: str, table: Any, alpha: Any, most: Any, bound: str | None, delta: float) -> _Risk:
    scale = options.positive(most, "max_loss")
    test = Test(checked.scaled_alpha(alpha, scale), bound, delta)
    scaled = checked.scaled_losses(table, scale, bound, "losses" if name == "loss" else name)
    return _Risk(Requirement(name, "<=", alpha), scale, test, scaled.reshape(len(scaled), -1))


def _candidates(given: Any, size: int) -> list[Any]:
    if given is None:
        return list(range(size))
    choices = given.tolist() if hasattr(given, "tolist") else list(given)
    if len(choices) != size:
        raise InputError(f"There are {size:,} columns but {len(choices):,} candidates. Match them.")
    return list(choices)


def _objective(maximize: Any, choices: list[Any]) -> Floats | None:
    if maximize is None:
        return None
    values = [maximize(choice) for choice in choices] if callable(maximize) else maximize
    objective = finite_numbers(as_column(values, "maximize"), "maximize")
    same_length(maximize=objective, candidates=choices)
    return objective


def _monotone(risks: list[_Risk], order: Any, method: str) -> Bools:
    """Walk from the last column, the safest, and stop at the first failure."""
    if len(risks) > 1:
        raise InputError(f"{method.upper()} controls one risk. For several, use method='ltt'.")
    losses, test = risks[0].losses, risks[0].test
    checked.check_monotone(losses, method)
    certified = np.zeros(losses.shape[1], dtype=bool)
    for column in reversed(range(len(certified))):
        if not test.passes(losses[order, column]):
            break
        certified[column] = True
    return certified


def _learn_then_test(
    risks: list[_Risk], order: Any, aside: int, fwer: str, starts: Any
) -> tuple[Bools, Floats]:
    size, delta = risks[0].losses.shape[1], risks[0].test.delta
    sequence: Any = np.arange(size)
    if options.one_of(fwer, "fwer", (*procedures.PROCEDURES, "pilot")) == "pilot":
        margins = [
            [
                risk_control.margin(column, risk.test.alpha)
                for column in risk.losses[order[:aside]].T
            ]
            for risk in risks
        ]
        # The caller's objective has no say in the order: it may come from the rows under test.
        sequence = np.argsort(-np.min(margins, axis=0), kind="stable")
    procedure = arguments.procedure_of("fixed_sequence" if fwer == "pilot" else fwer, starts, size)
    level, p = procedure.first_level(size, delta), np.zeros(size)
    for risk in risks:
        tested = (risk.losses[order[aside:], j] for j in range(size))
        p = np.maximum(p, [risk.test.p_value(column, level) for column in tested])
        if aside:
            p = np.maximum(p, [bounds.backstop(own, risk.test.alpha) for own in risk.losses.T])
    certified = np.zeros(size, dtype=bool)
    certified[sequence] = procedure.certify(p[sequence], delta)
    return certified, p


def _choose(certified: Bools, objective: Floats | None, fwer: str, risks: Floats) -> int | None:
    if not certified.any():
        return None
    if objective is None:
        objective = np.arange(len(risks), dtype=float) if fwer == "fixed_sequence" else -risks
    return int(np.where(certified, objective, -np.inf).argmax())


def _most_promising(risks: list[_Risk], means: Floats) -> list[int]:
    """The best column for all risks together, and for each alone."""
    excess = means / np.array([[risk.test.alpha] for risk in risks])
    return [int(excess.max(axis=0).argmin()), *excess.argmin(axis=1).tolist()]


def _verdict(choices: list[Any], certified: Bools, best: int | None) -> dict[str, Any]:
    return {
        "certified": best is not None,
        "candidate": None if best is None else choices[best],
        "candidates": tuple(choices[index] for index in np.flatnonzero(certified)),
    }


def _from_p_values(
    p_values: Any,
    alpha: Any,
    delta: float,
    candidates: Any,
    maximize: Any,
    fwer: str,
    starts: Any,
    fields: dict[str, Any],
) -> Certificate:
    p = finite_numbers(as_column(p_values, "p_values"), "p_values").astype(np.float64)
    if not len(p) or p.min() < 0 or p.max() > 1:
        raise InputError(
            "p_values must hold one number from 0 to 1 for each candidate. For several risks, "
            "pass each candidate's largest."
        )
    choices = _candidates(candidates, len(p))
    certified = arguments.procedure_of(fwer, starts, len(p)).certify(p, delta)
    best = _choose(certified, _objective(maximize, choices), fwer, p)
    if best is None:
        reason = f"No p-value is small enough; the smallest is {p.min():.3g}. More rows may help."
        fields |= {"cause": "too_few_rows", "reason": reason}
    return Certificate(
        requirements=(Requirement("loss", "<=", alpha),),
        confidence=options.confidence_of(delta),
        settings={"fwer": fwer},
        counts={"rows": 0},
        fingerprint=digest(p),
        p_value=None if best is None else float(p[best]),
        notes=("The guarantee is only as valid as the p-values that were given.",),
        **_verdict(choices, certified, best),
        **fields,
    )


def _curve(
    risks: list[_Risk],
    means: Floats,
    rows: Any,
    choices: list[Any],
    certified: Bools,
    best: int | None,
) -> Curve:
    """Against the candidates where they are finite numbers, else against their positions."""
    numeric = all(isinstance(c, numbers.Real) and abs(float(c)) < np.inf for c in choices)
    x = np.array(choices if numeric else range(len(choices)), dtype=np.float64)
    fine = np.all(means <= np.array([[risk.test.alpha] for risk in risks]), axis=0)
    shown = np.union1d(thin(np.arange(len(x)), _CURVE_POINTS, certified, fine), [best or 0])
    shown = shown[np.argsort(x[shown], kind="stable")]
    series = []
    for risk, mean in zip(risks, means, strict=True):
        values = stored(risk.scale * mean[shown])
        upper = stored([risk.scale * risk.test.upper(risk.losses[rows, j]) for j in shown])
        series.append(Series(risk.requirement.target, values, values, upper))
    flags = (tuple(column[shown].tolist()) for column in (x, certified, fine))
    return Curve(*flags, series=tuple(series))  # type: ignore[misc]
