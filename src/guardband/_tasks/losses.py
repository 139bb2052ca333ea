"""The caller's own losses or p-values, for any kind of candidate."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from guardband._base import options
from guardband._base.arrays import (
    as_array,
    as_column,
    as_numbers,
    column_names,
    finite_numbers,
    same_length,
)
from guardband._base.errors import InputError, show
from guardband._base.types import Bools, Floats, Scalar
from guardband._certificate.format_1 import limit_key
from guardband._certificate.rules import Candidate
from guardband._data import losses as checked
from guardband._data.design import BoundedLosses, GivenPValues
from guardband._data.requirements import Requirement
from guardband._explain import cautions, loss_reasons
from guardband._explain import losses as explain
from guardband._explain.tries import cost_of_another
from guardband._result import Certificate
from guardband._routes import choice
from guardband._routes.learn_then_test import Grid
from guardband._routes.results import Result
from guardband._stats.fwer import FIXED_SEQUENCE, PROCEDURES
from guardband._stats.seeding import digest
from guardband._tasks import arguments
from guardband._tasks.writeup import announced


@dataclass(frozen=True)
class _Risk:
    requirement: Requirement
    scale: float
    alpha: float  # divided by the scale, as the losses are
    losses: Floats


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
    skip_missing: bool = False,
    attempts: int = 1,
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
        ``"rcps"`` and ``"crc"`` need losses that never rise from one column to the next, and choose
        the first column they can. CRC bounds the expected loss, with no confidence level.
        ``"ltt"`` takes any losses.
    candidates
        What each column stands for: anything. By default a frame's column names, or positions.
    confidence, bound
        0.9 and ``"dirichlet"`` by default; ``"binomial"`` for a boolean array. `guardband.bounds`
        describes the bounds.
    fwer, starts
        As for `certify`, and also ``"pilot"``: a fixed sequence in an order learned on a share of
        the rows, which is then set aside.
    maximize
        For ``"ltt"``, a number for each candidate, or a function of one. By default the choice is
        the last certified candidate of a fixed sequence, or else the one with the lowest risk.
    p_values
        In place of ``losses``: your own valid p-value for each candidate, against the null that
        its risk exceeds ``alpha``. This covers losses with no upper limit.
    skip_missing
        For ``"ltt"``: NaN marks a row that a candidate was not run on, and each is tested on its
        own rows. Which those are must have nothing to do with their losses.
    attempts, seed, model
        As for `certify`.

    Returns
    -------
    Certificate
        With the chosen ``candidate`` and all the certified ``candidates``, or else the ``reason``.

    References
    ----------
    Bates et al. (2021), arXiv:2101.02703, for RCPS. Angelopoulos et al. (2022), arXiv:2208.02814,
    for CRC. Angelopoulos et al. (2021), arXiv:2110.01052, for Learn Then Test.

    Examples
    --------
    >>> losses = np.tile([0.5, 0.1, 0.0], (200, 1))
    >>> certify_losses(losses, 0.2, method="rcps", candidates=["small", "mid", "large"]).candidate
    'mid'
    """
    options.one_of(method, "method", choice.METHODS)
    seed = options.whole(seed, "seed")
    model = options.model_name(model)
    if method != "ltt":
        given = {"fwer": fwer, "starts": starts, "maximize": maximize, "p_values": p_values}
        options.unused(f"with {method.upper()}", **given, skip_missing=skip_missing or None)
    fields: dict[str, Any] = {"task": "losses", "method": method, "seed": seed, "model": model}
    fwer = fwer or ("holm" if starts is None else "fixed_sequence")
    if p_values is not None:
        options.unused("with p_values", losses=losses, bound=bound)
        budget = choice.Budget.of(confidence, attempts)
        return _from_p_values(p_values, alpha, budget, candidates, maximize, fwer, starts, fields)

    names, tables = _by_risk(losses, alpha)
    arrays = [as_array(table, "losses") for table in tables]
    gaps = []
    if options.flag(skip_missing, "skip_missing"):
        gaps = [np.isnan(as_numbers(array, "losses")) for array in arrays]
    if has_gaps := any(each.any() for each in gaps):
        arrays = [np.where(gap, 0.0, array) for gap, array in zip(gaps, arrays, strict=True)]
    testing = choice.for_losses(method, confidence, bound, seed, attempts)
    all_boolean = all(a.dtype == bool for a in arrays) and set(_each(max_loss, names)) == {1}
    if bound is None and all_boolean:
        testing = testing.for_zero_one_losses()
    limits = zip(names, arrays, _each(alpha, names), _each(max_loss, names), strict=True)
    risks = [_risk(*each, testing.bound) for each in limits]
    rows, size = risks[0].losses.shape
    if any(risk.losses.shape != (rows, size) for risk in risks):
        raise InputError("Every risk needs losses for the same rows and the same candidates.")
    if has_gaps:
        risks = [
            replace(r, losses=np.where(g.reshape(rows, -1), np.nan, r.losses))
            for r, g in zip(risks, gaps, strict=True)
        ]
        if any(np.isnan(risk.losses).all(axis=0).any() for risk in risks):
            raise InputError("A candidate has no result on any row. Leave it out.")
    choices = _candidates(column_names(tables[0]) if candidates is None else candidates, size)
    means = np.array([(np.nanmean if has_gaps else np.mean)(risk.losses, axis=0) for risk in risks])
    table = checked.LossTable(
        tables=[risk.losses for risk in risks],
        alphas=[risk.alpha for risk in risks],
        fingerprint=digest(rows, *(risk.losses for risk in risks)),
        preference=_preference(maximize, choices, fwer, means[0]),
        has_gaps=has_gaps,
    )
    result = _tested(table, testing, fwer, starts)

    certified = np.zeros(size, dtype=bool)
    certified[result.candidates] = result.certified
    requirements = [risk.requirement for risk in risks]
    scales = [risk.scale for risk in risks]
    if result.chosen is None:
        why = loss_reasons.diagnose(table, list(map(str, requirements)), testing, result)
        fields["cause"], fields["reason"] = why
    else:
        fields["p_value"] = result.p_value
        fields["estimates"] = dict(
            zip(names, (means[:, result.chosen] * scales).tolist(), strict=True)
        )
    counts = {"rows": rows, "set_aside": result.set_aside}
    if has_gaps and result.chosen is not None:
        counts["not_run"] = max(
            int(np.isnan(risk.losses[:, result.chosen]).sum()) for risk in risks
        )
    settings: dict[str, Scalar | None] = {"bound": testing.bound}
    settings |= zip(map(limit_key, names), scales, strict=True)
    if method == "ltt":
        settings["fwer"] = fwer
    if has_gaps and (caution := cautions.of_gaps(risks[0].losses, choices)):
        fields["warnings"] = (caution,)
    cert = Certificate(
        requirements=tuple(requirements),
        confidence=testing.confidence,
        attempts=testing.attempts,
        design=BoundedLosses(limits=dict(zip(names, scales, strict=True))),
        settings=settings,
        counts=counts,
        fingerprint=table.fingerprint,
        curve=explain.curve(
            table, means, testing, requirements, scales, choices, certified, result.chosen
        ),
        **_verdict(choices, certified, result.chosen),
        **fields,
    )
    return announced(cert)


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


def _risk(name: str, table: Any, alpha: Any, most: Any, bound: str | None) -> _Risk:
    scale = options.positive(most, "max_loss")
    limit = checked.scaled_alpha(alpha, scale)
    scaled = checked.scaled_losses(table, scale, bound, "losses" if name == "loss" else name)
    return _Risk(Requirement(name, "<=", alpha), scale, limit, scaled.reshape(len(scaled), -1))


def _candidates(given: Any, size: int) -> list[Any]:
    if given is None:
        return list(range(size))
    choices = given.tolist() if hasattr(given, "tolist") else list(given)
    if len(choices) != size:
        raise InputError(f"There are {size:,} columns but {len(choices):,} candidates. Match them.")
    return list(choices)


def _preference(maximize: Any, choices: list[Any], fwer: str, risks: Floats) -> Floats:
    """The caller's objective; or else the later of a fixed sequence, or the lower risk."""
    if maximize is None:
        return np.arange(len(choices), dtype=np.float64) if fwer == "fixed_sequence" else -risks
    values = [maximize(each) for each in choices] if callable(maximize) else maximize
    objective = finite_numbers(as_column(values, "maximize"), "maximize")
    same_length(maximize=objective, candidates=choices)
    return objective


def _tested(table: checked.LossTable, method: choice.LossMethod, fwer: str, starts: Any) -> Result:
    columns = table.suggested()
    if method.name != "ltt":
        if len(table.tables) > 1:
            name = method.name.upper()
            raise InputError(f"{name} controls one risk. For several, use method='ltt'.")
        checked.check_monotone(table.tables[0], method.name)
        return method.run(table, Grid(columns[::-1], FIXED_SEQUENCE))
    if options.one_of(fwer, "fwer", (*PROCEDURES, "pilot")) == "pilot":
        return method.run(
            table, None, arguments.procedure_of("fixed_sequence", starts, len(columns))
        )
    return method.run(table, Grid(columns, arguments.procedure_of(fwer, starts, len(columns))))


def _verdict(choices: list[Any], certified: Bools, best: int | None) -> dict[str, Any]:
    chosen = None if best is None else choices[best]
    every = tuple(choices[index] for index in np.flatnonzero(certified))
    rule = Candidate(chosen=chosen, among=len(every))
    return {"certified": best is not None, "rule": rule, "candidate": chosen, "candidates": every}


def _from_p_values(
    p_values: Any,
    alpha: Any,
    budget: choice.Budget,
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
    certified = arguments.procedure_of(fwer, starts, len(p)).certify(p, budget.level)
    preference = _preference(maximize, choices, fwer, p)
    best = checked.most_preferred(preference, np.arange(len(p)), certified)
    if best is None:
        reason = f"No p-value is small enough; the smallest is {p.min():.3g}. More rows may help."
        fields |= {"cause": "too_few_rows", "reason": f"{reason} {cost_of_another(budget)}"}
    return Certificate(
        requirements=(Requirement("loss", "<=", alpha),),
        confidence=budget.confidence,
        attempts=budget.attempts,
        design=GivenPValues(),
        settings={"fwer": fwer},
        counts={"rows": 0},
        fingerprint=digest(p),
        p_value=None if best is None else float(p[best]),
        notes=("The guarantee is only as valid as the p-values that were given.",),
        **_verdict(choices, certified, best),
        **fields,
    )
