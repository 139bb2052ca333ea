"""Requirements as the user states them, and as the tests see them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from guardband._base import options
from guardband._base.errors import InputError, show
from guardband.tables._ratio import METRICS, Ratio, lookup
from guardband.tables._ratio import canonical as canonical_metric

# Answer-or-abstain is the binary task with "the answer is right" as the positive class.
SELECTIVE_METRICS = {
    "accuracy": METRICS["precision"],
    "error": lookup("fp/(tp+fp)"),
    "accepted": METRICS["flagged"],
}
SET_METRICS = {name: METRICS[name] for name in ("recall", "precision", "f1", "iou")}


@dataclass(frozen=True)
class Requirement:
    """A floor or a ceiling on a metric: the typed form of text such as ``"recall >= 0.95"``.

    ``metric`` is a name, or a ratio of table cells such as ``"tp/(tp+fp+fn)"``.

    >>> Requirement.parse("FPR <= 1%")
    Requirement(metric='fpr', direction='<=', target=0.01)
    """

    __module__ = "guardband"

    metric: str
    direction: Literal[">=", "<="]
    target: float

    def __post_init__(self) -> None:
        if not isinstance(self.metric, str):
            raise InputError(f"metric must be a name or a formula, not {show(self.metric)}.")
        options.one_of(self.direction, "direction", (">=", "<="))
        object.__setattr__(self, "target", float(options.exact(self.target, "The target")))

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        """Read text of the form ``metric >= target`` or ``metric <= target``."""
        match = re.fullmatch(r"([^<>=≥≤]+)(>=?|<=?|≥|≤)([^<>=≥≤]+)", text.strip())
        if match is None:
            raise InputError(
                f'Cannot read the requirement {show(text)}. Write one such as "precision >= 0.9" '
                'or "fpr <= 1%", each on its own. In a shell, keep the quotes.'
            )
        metric, sign, target = match.groups()
        number = options.exact(target.strip().replace(",", "."), "The target")
        return cls(canonical_metric(metric), ">=" if sign[0] in ">≥" else "<=", float(number))

    def __str__(self) -> str:
        return f"{self.metric} {self.direction} {self.target:.15g}"


Require: TypeAlias = str | Requirement | Iterable[str | Requirement]


@dataclass(frozen=True)
class Goal:
    """A requirement as a test: among the rows that ``tested`` counts, misses are at most α."""

    requirement: Requirement
    metric: Ratio
    tested: Ratio
    alpha: float

    @property
    def route(self) -> str:
        """Which argument certifies this goal without a grid."""
        cells = self.tested.hits | self.tested.misses
        if cells in ({"tp", "fp"}, {"tn", "fn"}):
            return "top" if "tp" in cells else "bottom"
        one_sided = any(
            self.tested.hits <= side and not self.tested.misses & side
            for side in ({"tp", "fp"}, {"fn", "tn"})
        )
        fixed_rows = cells in ({"tp", "fn"}, {"fp", "tn"}, {"tp", "fp", "fn", "tn"})
        return "monotone" if one_sided and fixed_rows else "pilot"

    def value_at(self, risk: float) -> float:
        """The metric when this share of the tested rows are misses."""
        floor = self.requirement.direction == ">="
        return float(self.metric.of_counts(*((1 - risk, risk) if floor else (risk, 1 - risk))))


def goals_of(require: Require, known: Mapping[str, Ratio] = METRICS) -> tuple[Goal, ...]:
    """Check one requirement or several, and turn each into a goal."""
    single = isinstance(require, str) or not isinstance(require, Iterable)
    items = [require] if single else list(require)  # type: ignore[arg-type]
    if not items:
        raise InputError('Give at least one requirement, such as "precision >= 0.9".')
    return tuple(dict.fromkeys(_goal(item, known) for item in items))


def objective_of(maximize: str | None, goal: Goal, known: Mapping[str, Ratio]) -> tuple[str, Ratio]:
    """The metric to choose by: the caller's, or the one that the first goal trades against."""
    if maximize is not None:
        if not isinstance(maximize, str):
            raise InputError(f"maximize must name a metric such as 'recall', not {show(maximize)}.")
        return canonical_metric(maximize), lookup(maximize, known)
    if known is SELECTIVE_METRICS:
        name = "accuracy" if goal.route == "monotone" else "accepted"
    elif goal.route == "pilot" and goal.requirement.direction == ">=":
        name = goal.requirement.metric
    elif goal.route == "pilot":
        above, below = sorted(goal.tested.hits), sorted(goal.tested.hits | goal.tested.misses)
        name = f"({'+'.join(above)})/({'+'.join(below)})"
    elif goal.tested.misses <= {"tp", "fp"}:
        name = "recall"
    else:
        name = "specificity" if known is METRICS else "precision"
    return name, lookup(name, known)


def _goal(item: object, known: Mapping[str, Ratio]) -> Goal:
    requirement = item if isinstance(item, Requirement) else Requirement.parse(str(item))
    name = canonical_metric(requirement.metric)
    metric = lookup(name, known)
    if requirement.target in (0, 1):
        raise InputError(
            f"Cannot certify {requirement}: no sample proves perfection, and the other extreme "
            "needs no proof. Choose a target above 0 and below 1."
        )
    share = metric.share(options.share(requirement.target, f"The target for {name}"))
    requirement = Requirement(name, requirement.direction, requirement.target)
    if requirement.direction == ">=":
        goal = Goal(requirement, metric, Ratio(metric.hits, metric.misses), float(1 - share))
    else:
        goal = Goal(requirement, metric, Ratio(metric.misses, metric.hits), float(share))
    if not 1e-12 <= goal.alpha <= 1 - 1e-12:
        raise InputError(f"Cannot certify {requirement}. Keep the target 1e-12 away from 0 and 1.")
    return goal
