"""guardband table"""

from dataclasses import asdict
from typing import Annotated, Any, TypeAlias

import typer

from guardband import tables
from guardband._base import options
from guardband._base.errors import InputError, count
from guardband._certificate.vocabulary import name_of
from guardband._cli import flags, terminal
from guardband._cli.flags import option
from guardband.tables._ratio import CELLS
from guardband.tables._solve import NoSingleTableError

# The lines to print, and the same as JSON. Its "feasible" sets the exit status.
Answer: TypeAlias = tuple[list[str], dict[str, Any]]

_SHOWN = ("precision", "recall", "accuracy", "f1", "specificity", "fpr", "npv", "prevalence")
_MINIMUMS = ("precision", "recall", "accuracy")
Cell = Annotated[int | None, option(metavar="N", help="A count in the table.")]
Metric = Annotated[str | None, option(metavar="SHARE", help="Such as 0.85, 85% or 8/9.")]


def table(
    context: typer.Context,
    tp: Cell = None,
    fp: Cell = None,
    fn: Cell = None,
    tn: Cell = None,
    precision: Metric = None,
    recall: Metric = None,
    accuracy: Metric = None,
    f1: Metric = None,
    specificity: Metric = None,
    fpr: Metric = None,
    npv: Metric = None,
    prevalence: Metric = None,
    n: Annotated[
        int | None,
        option("--n", "-n", metavar="ROWS", help="List the tables of this size that fit."),
    ] = None,
    rounded: Annotated[
        bool, option("--rounded", help="The metrics are rounded; --n implies it.")
    ] = False,
    limit: Annotated[
        int, option("--limit", metavar="N", help="The most tables listed; 20 by default.")
    ] = 20,
    at_least: Annotated[
        bool, option("--at-least", help="The metrics are minimums for a random table.")
    ] = False,
    dirichlet: Annotated[
        str | None, option("--dirichlet", metavar="A,B,C,D", help="Its prior; 1,1,1,1 by default.")
    ] = None,
    monte_carlo: Annotated[
        int | None, option("--monte-carlo", metavar="DRAWS", help="Cross-check by simulation.")
    ] = None,
    sample: Annotated[
        int | None, option("--sample", metavar="N", help="Print random tables, as CSV.")
    ] = None,
    seed: flags.Seed = 0,
    json: flags.Json = False,
) -> None:
    """Work out which confusion tables are possible, and how likely.

    \b
    The metrics of a table:
      guardband table --tp 40 --fp 10 --fn 5 --tn 45
    The table behind some metrics, or at another prevalence:
      guardband table --precision 0.8 --recall 8/9 --accuracy 0.85
      guardband table --recall 0.9 --fpr 0.05 --prevalence 1%
    Whether reported, rounded figures can be true:
      guardband table --precision 0.80 --recall 0.889 --accuracy 0.85 --n 100
    The share of precisions and recalls that an accuracy allows:
      guardband table --accuracy 0.5
    The chance that a random table reaches minimums; with counts, the posterior chance:
      guardband table --at-least --precision 0.2 --recall 0.25 --monte-carlo 1000000
      guardband table --at-least --precision 0.75 --tp 40 --fp 10 --fn 5 --tn 45
    """
    metrics = {name: context.params[name] for name in _SHOWN if context.params[name] is not None}
    cells = [tp, fp, fn, tn]
    if cells.count(None) not in (0, 4):
        raise InputError("Give all four counts: --tp, --fp, --fn and --tn.")
    counts = None if tp is None else tables.Table(*(cell or 0 for cell in cells))
    if at_least or (dirichlet, monte_carlo, sample) != (None, None, None):
        options.unused("with random tables", **{"--n": n, "--rounded": rounded or None})
        lines, result = _random(metrics, counts, dirichlet, monte_carlo, sample, seed)
    elif counts is not None:
        options.unused(
            "with counts, except under --at-least",
            **{f"--{k}": v for k, v in {**metrics, "n": n}.items()},
        )
        lines, result = _described(counts)
    elif n is not None or rounded:
        lines, result = _reported(metrics, n, limit)
    else:
        lines, result = _solved(metrics)
    if json:
        terminal.say_json(result)
    else:
        terminal.say("\n".join(lines))
    raise typer.Exit(0 if result.get("feasible", True) else terminal.NO)


def _described(table: tables.Table) -> Answer:
    tp, fp, fn, tn = (
        f"{cell:>14,}" if isinstance(cell, int) else f"{cell:>14.6g}" for cell in table
    )
    values = {name: table.metric(name) for name in _SHOWN}
    lines = [f"{'':<12}{'positive':>17}{'negative':>19}", f"flagged     TP {tp}  FP {fp}"]
    lines += [f"not flagged FN {fn}  TN {tn}", ""]
    lines += [f"{name_of(name):<27}{_number(value)}" for name, value in values.items()]
    return lines, {"feasible": True, **asdict(table), **values}


def _solved(metrics: dict[str, str]) -> Answer:
    given = set(metrics)
    if given == set(_MINIMUMS):
        try:
            return _described(tables.from_metrics(**metrics))
        except NoSingleTableError as error:
            lowest = tables.min_accuracy(precision=metrics["precision"], recall=metrics["recall"])
            return [str(error)], {
                "feasible": error.many,
                "reason": str(error),
                "min_accuracy": lowest,
            }
    if given == {"recall", "specificity", "prevalence"}:
        metrics["fpr"] = str(
            1 - options.share(metrics.pop("specificity"), "specificity", closed=True)
        )
    if set(metrics) == {"recall", "fpr", "prevalence"}:
        return _described(tables.from_rates(**metrics))
    if given == {"precision", "recall"}:
        lowest = tables.min_accuracy(**metrics)
        return [f"The lowest possible accuracy is {lowest:.10g}."], {"min_accuracy": lowest}
    if given == {"accuracy"}:
        share = tables.feasible_probability(metrics["accuracy"])
        line = f"The share of precisions and recalls possible at this accuracy is {share:.10g}."
        return [line], {"feasible_probability": share}
    raise InputError(
        "Give the four counts; or precision, recall and accuracy; or recall, fpr and prevalence; "
        "or any metrics with --rounded or --n. See guardband table --help."
    )


def _reported(metrics: dict[str, Any], n: int | None, limit: int) -> Answer:
    fit = tables.check_reported(n=n, limit=limit, **metrics)
    size = "" if n is None else f" of {count(n, 'row')}"
    if not fit.tables:
        lines = [f"{'Some' if fit else 'No'} table{size} has metrics that round to these."]
    else:
        found = "more than " * (not fit.complete) + f"{len(fit.tables):,}"
        lines = [f"Tables{size} whose metrics round to these: {found}"]
        lines += ["".join(f"{cell.upper():>11}" for cell in CELLS)]
        lines += ["".join(f"{cell:>11,}" for cell in each) for each in fit.tables]
    return lines, asdict(fit)


def _random(
    metrics: dict[str, Any],
    counts: tables.Table | None,
    dirichlet: str | None,
    draws: int | None,
    size: int | None,
    seed: int,
) -> Answer:
    options.unused(
        "as a minimum", **{f"--{k}": v for k, v in metrics.items() if k not in _MINIMUMS}
    )
    prior = [float(options.exact(c, "--dirichlet")) for c in (dirichlet or "1,1,1,1").split(",")]
    if counts is not None and len(prior) == 4:
        prior = [own + cell for own, cell in zip(prior, counts, strict=True)]
    if size is not None:
        options.unused("with --sample", **{"--monte-carlo": draws})
        rows = tables.sample(size, **metrics, dirichlet=prior, seed=seed).tolist()
        return [",".join(map(str, row)) for row in (CELLS, *rows)], {"tables": rows}
    result: dict[str, Any] = {
        "probability": tables.probability(**metrics, dirichlet=prior),
        "expected_accuracy": tables.expected_accuracy(**metrics, dirichlet=prior),
    }
    lines = [f"{name.replace('_', ' '):<19}{_number(value)}" for name, value in result.items()]
    if draws is not None:
        check = asdict(tables.monte_carlo(**metrics, dirichlet=prior, draws=draws, seed=seed))
        for index, name in enumerate(result):
            error = check[f"{name}_error"]
            lines[index] += (
                f"  (Monte Carlo: {_number(check[name])}{f' ± {error:.2g}' if error else ''})"
            )
        result["monte_carlo"] = check
    lines.append(
        f"For a table drawn from Dirichlet({', '.join(f'{c:.12g}' for c in prior)}). This is "
        "Bayesian: it depends on the prior, and is not a certificate."
    )
    return lines, result | {"dirichlet": prior}


def _number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.6g}"
