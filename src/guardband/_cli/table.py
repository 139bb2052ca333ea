"""guardband table"""

from dataclasses import asdict
from typing import Any, TypeAlias

from guardband import tables
from guardband._cli import terminal
from guardband._cli.command import command
from guardband._core import validate
from guardband._core.errors import InputError, count
from guardband._core.metrics import CELLS
from guardband._core.options import OPTIONS, Option, Options, switch
from guardband._core.vocabulary import metric_name
from guardband.tables._solve import NoSingleTableError

# The lines to print, and the same as JSON. Its "feasible" sets the exit status.
Answer: TypeAlias = tuple[list[str], dict[str, Any]]

_SHOWN = ("precision", "recall", "accuracy", "f1", "specificity", "fpr", "npv", "prevalence")
_MINIMUMS = ("precision", "recall", "accuracy")


@command(
    *(Option(cell, "N", "A count in the table.", type=int) for cell in CELLS),
    *(Option(metric, "SHARE", "Such as 0.85, 85% or 8/9.") for metric in _SHOWN),
    OPTIONS["n"].with_help("List the tables of this size that fit."),
    switch("rounded", "The metrics are rounded; --n implies it."),
    Option("limit", "N", "The most tables listed; 20 by default.", type=int),
    switch("at_least", "The metrics are minimums for a random table."),
    Option("dirichlet", "A,B,C,D", "Its prior; 1,1,1,1 by default."),
    Option("monte_carlo", "DRAWS", "Cross-check by simulation.", type=int),
    Option("sample", "N", "Print random tables, as CSV.", type=int),
    *("seed", "json"),
)
def table(options: Options) -> int:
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
    metrics = {name: options[name] for name in _SHOWN if options[name] is not None}
    cells, n = [options[cell] for cell in CELLS], options["n"]
    if cells.count(None) not in (0, 4):
        raise InputError("Give all four counts: --tp, --fp, --fn and --tn.")
    counts = None if None in cells else tables.Table(*cells)
    random = [options[name] for name in ("dirichlet", "monte_carlo", "sample")]
    if options["at_least"] or random.count(None) < len(random):
        validate.unused("with random tables", **{"--n": n, "--rounded": options["rounded"] or None})
        lines, result = _random(metrics, counts, options)
    elif counts is not None:
        flags = {f"--{name}": value for name, value in {**metrics, "n": n}.items()}
        validate.unused("with counts, except under --at-least", **flags)
        lines, result = _described(counts)
    elif n is not None or options["rounded"]:
        lines, result = _reported(metrics, n, 20 if options["limit"] is None else options["limit"])
    else:
        lines, result = _solved(metrics)
    if options["json"]:
        terminal.say_json(result)
    else:
        terminal.say("\n".join(lines))
    return 0 if result.get("feasible", True) else terminal.NO


def _described(table: tables.Table) -> Answer:
    tp, fp, fn, tn = (
        f"{cell:>14,}" if isinstance(cell, int) else f"{cell:>14.6g}" for cell in table
    )
    values = {name: table.metric(name) for name in _SHOWN}
    lines = [f"{'':<12}{'positive':>17}{'negative':>19}", f"flagged     TP {tp}  FP {fp}"]
    lines += [f"not flagged FN {fn}  TN {tn}", ""]
    lines += [f"{metric_name(name):<27}{_number(value)}" for name, value in values.items()]
    return lines, {"feasible": True, **asdict(table), **values}


def _solved(metrics: dict[str, str]) -> Answer:
    given = set(metrics)
    if given == set(_MINIMUMS):
        try:
            return _described(tables.from_metrics(**metrics))
        except NoSingleTableError as error:
            lowest = tables.min_accuracy(precision=metrics["precision"], recall=metrics["recall"])
            result = {"feasible": error.many, "reason": str(error), "min_accuracy": lowest}
            return [str(error)], result
    if given == {"recall", "specificity", "prevalence"}:
        metrics["fpr"] = str(
            1 - validate.share(metrics.pop("specificity"), "specificity", closed=True)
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


def _random(metrics: dict[str, Any], counts: tables.Table | None, options: Options) -> Answer:
    draws, size, seed = options["monte_carlo"], options["sample"], options["seed"]
    validate.unused(
        "as a minimum", **{f"--{k}": v for k, v in metrics.items() if k not in _MINIMUMS}
    )
    written = (options["dirichlet"] or "1,1,1,1").split(",")
    prior = [float(validate.exact(each, "--dirichlet")) for each in written]
    if counts is not None and len(prior) == 4:
        prior = [own + cell for own, cell in zip(prior, counts, strict=True)]
    if size is not None:
        validate.unused("with --sample", **{"--monte-carlo": draws})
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
