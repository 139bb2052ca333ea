"""Backtests and plans. Run this file to write their results anew."""

from functools import partial

from pins import plain, write
from populations import DESIGNS, Population, problem
from support import DATA

import guardband as gb

PATH = DATA / "forecasts.json"
backtest = partial(problem, "backtest", rows=1500, n=400, repeats=6)
BACKTESTS = {
    "precision": backtest("precision >= 0.8"),
    "coarse precision": backtest("precision >= 0.8", digits=0),
    "recall": backtest("recall >= 0.85", seed=3, confidence=0.8),
    "lower fpr": backtest("fpr <= 0.1", lower=True),
    "f1": backtest("f1 >= 0.7", n=None),
    **{
        f"{require} of sets": backtest(f"{require} >= 0.7", "sets", task="multilabel", repeats=3)
        for require in ("recall", "precision")
    },
    "lower coarse sets": backtest("recall >= 0.8", "sets", task="multilabel", lower=True, digits=1),
    **{
        f"{require}, {design}": backtest(f"{require} >= 0.75", design=design, repeats=3)
        for design in list(DESIGNS)[1:]
        for require in ("precision", "recall")
    },
}
MODEL = {"prevalence": 0.2, "auc": 0.95}
PLANS = {
    "no model": ("recall >= 0.9", {"prevalence": 0.1}),
    "precision": ("precision >= 0.8", MODEL),
    "recall": ("recall >= 0.9", MODEL),
    "keep": ("precision >= 0.8", MODEL | {"keep": "recall >= 0.55", "chance": 0.9}),
    "n": ("precision >= 0.8", MODEL | {"n": 500, "attempts": 2, "seed": 3}),
    "one point": ("fpr <= 0.1", {"prevalence": 0.2, "precision": 0.8, "recall": 0.7}),
    "impossible": (["precision >= 0.95", "recall >= 0.95"], {"prevalence": 0.2, "auc": 0.8}),
    "f1": ("f1 >= 0.65", MODEL),
    "thinned": ("precision >= 0.8", MODEL | {"sampled": "40% of negatives"}),
}
PILOTS = {
    "precision": ("precision >= 0.8", {}, {}),
    "coarse recall with n": ("recall >= 0.85", {"digits": 1}, {"n": 400}),
    "lower": ("npv >= 0.93", {"lower": True}, {}),
    "weights": ("recall >= 0.8", {"design": "weights"}, {}),
    "units": ("precision >= 0.75", {"design": "units"}, {}),
    "queue with n": ("recall >= 0.8", {"design": "queue"}, {"n": 500}),
    "cases": ("precision >= 0.7", {"design": "cases"}, {}),
}
PLAN_FIELDS = (
    *("possible", "prevalence", "auc", "rows", "rows_range", "fewest", "fewest_rows"),
    *("chance_at_n", "chances", "study_labels"),
)


def of_backtest(result):
    rates = {method: result.miss_rate(method) for method in result.achieved}
    return plain({"n": result.n, "achieved": result.achieved, "miss_rates": rates})


def of_plan(plan):
    strictest = plan.strictest and plan.strictest.target
    targets = {"strictest": strictest, "keep": [each.target for each in plan.keep]}
    return plain({name: getattr(plan, name) for name in PLAN_FIELDS} | targets)


def backtested(asked):
    return of_backtest(asked.solve())


def planned(require, options):
    return of_plan(gb.plan(require, **options))


def piloted(require, described, options):
    labels, scores, declared = Population(rows=600, **described).draw()
    return planned(require, {"pilot": (labels, scores), **declared, **options})


def cases():
    for name, asked in BACKTESTS.items():
        yield f"backtest: {name}", partial(backtested, asked)
    for name, arguments in PLANS.items():
        yield f"plan: {name}", partial(planned, *arguments)
    for name, arguments in PILOTS.items():
        yield f"pilot: {name}", partial(piloted, *arguments)


if __name__ == "__main__":
    write(PATH, {name: call() for name, call in cases()})
