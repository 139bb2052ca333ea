"""Made-up rows of every shape and design, as keyword arguments.

The data's hash seeds the shuffles, and the last bit of an exponential differs between processors.
So every number here is rounded.
"""

from dataclasses import dataclass, field, replace

import numpy as np

import guardband as gb

SITES = np.array(["north", "south", "west"])
DESIGNS = {
    "plain": {},
    "weights": {"weights": True, "cap": 6},
    "one row a unit": {"units": 1, "cap": 1},
    "units": {"units": 3, "cap": 3},
    "mean of units": {"units": 3, "cap": 1},
    "weighted units": {"units": 3, "weights": True, "cap": 12},
    "thinned": {"sampled": "40% of negatives"},
    "queue": {"sampled": "100% of score >= 1, 40% of the rest"},
    "unseen band": {"sampled": "100% of score >= 1.5, 50% of score >= -1, 0% of the rest"},
    "weighted queue": {"sampled": "100% of score >= 1, 40% of the rest", "weights": True, "cap": 6},
    "cases": {"prevalence": 0.2},
}
RATES = {
    "thinned": lambda labels, scores: np.where(labels, 1, 0.4),
    "queue": lambda labels, scores: np.where(scores >= 1, 1, 0.4),
    "unseen band": lambda labels, scores: np.select([scores >= 1.5, scores >= -1], [1, 0.5]),
    "weighted queue": lambda labels, scores: np.where(scores >= 1, 1, 0.4),
}


def chances(logits, digits):
    odds = np.exp(logits)
    return (odds / odds.sum(axis=-1, keepdims=True)).round(digits + 1)


@dataclass(frozen=True)
class Population:
    """`skill` is how far the positives' scores lie above the negatives'.

    Each group's or label's scores lie `apart` above the last's, so that their thresholds differ.
    """

    shape: str = "scores"
    design: str = "plain"
    rows: int = 2400
    digits: int = 6
    skill: float = 2.5
    groups: int = 0
    apart: int = 0
    lower: bool = False
    seed: int = 0

    def draw(self):
        """The columns, with the options that declare them."""
        rng = np.random.default_rng([self.seed, self.rows, self.digits])
        options = dict(DESIGNS[self.design])
        unit = np.arange(self.rows)
        if options.get("units", 1) > 1:
            unit = rng.integers(self.rows // options["units"], size=self.rows)
        labels, scores = self._labelled(rng, unit)
        if "units" in options:
            options["units"] = unit
        if "weights" in options:
            options["weights"] = np.exp(rng.normal(0.7, 0.7, self.rows)).round(2)
        if self.groups:
            options["groups"] = SITES[unit % self.groups]
            if "prevalence" in options:
                sites = SITES[: self.groups].tolist()
                options["prevalence"] = dict.fromkeys(sites, options["prevalence"])
        if self.design in RATES:
            kept = rng.random(self.rows) < RATES[self.design](labels, scores)
            labels, scores = labels[kept], scores[kept]
            options |= {name: column[kept] for name, column in columns(options).items()}
        if self.lower:
            scores, options["lower_is_positive"] = 0.0 - scores, True
            if "sampled" in options:
                options["sampled"] = options["sampled"].replace(">= ", "<= -").replace("--", "")
        return labels, scores, options

    def _labelled(self, rng, unit):
        if self.shape == "classes":
            labels = rng.choice(3, self.rows, p=[0.45, 0.35, 0.2])
            logits = rng.normal(size=(self.rows, 3)) + 0.8 * self.skill * np.eye(3)[labels]
            return labels, chances(logits, self.digits)
        if self.shape.endswith("tiers"):
            tiers = [0, 2] if self.shape == "two tiers" else [0, 1, 2]
            sure = rng.random((self.rows, 3)).round(self.digits + 1)
            chance = ([0.5, 0.65, 0.95] + sure * [0.5, 0.35, 0]) * min(0.5 + self.skill / 5, 1)
            return (rng.random((self.rows, 3)) < chance)[:, tiers], sure[:, tiers[:-1]]
        if self.shape == "losses":
            losses = rng.random((self.rows, 1)) ** (np.linspace(0.4, 4, 10) * self.skill)
            return losses.round(self.digits + 1), None
        size = (self.rows, *{"sets": [4], "masks": [5, 5]}.get(self.shape, []))
        labels = rng.random(size) < (0.7 if self.shape == "answers" else 0.3)
        noise = rng.normal(size=size)
        if len(size) == 1:
            noise = 0.8 * noise + 0.6 * rng.normal(size=size)[unit]
        part = unit % max(self.groups, 1) if len(size) == 1 else np.arange(size[-1])
        scores = (noise + self.skill * labels + self.apart * part).round(self.digits) + 0.0
        if self.shape == "two columns":
            return labels, chances(np.column_stack([0 * scores, scores - 1]), self.digits + 1)
        return labels, scores


def columns(options):
    """Those options that have a value for each row."""
    return {name: value for name, value in options.items() if isinstance(value, np.ndarray)}


@dataclass(frozen=True)
class Problem:
    """What to ask of which rows. `function` is named, as the first release lacks some."""

    function: str
    require: object
    population: Population
    options: dict = field(default_factory=dict)

    def on(self, **changes):
        return replace(self, population=replace(self.population, **changes))

    def solve(self):
        labels, scores, declared = self.population.draw()
        data = [labels] if scores is None else [labels, scores]
        return getattr(gb, self.function)(*data, self.require, **declared | self.options)


def problem(function, require, shape="scores", **options):
    """Options that describe the rows go to the population, and the rest to the function."""
    names = ("design", "rows", "digits", "skill", "groups", "apart", "lower")
    described = {name: options.pop(name) for name in names if name in options}
    return Problem(function, require, Population(shape, **described), options)
