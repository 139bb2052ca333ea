"""Requirements as the user states them, and as the tests see them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from guardband._core import validate
from guardband._core.errors import InputError, percent, show
from guardband._core.metrics import METRICS, Linear, Ratio, lookup, mean_cost
from guardband._core.metrics import canonical as canonical_metric
from guardband._core.types import Array, Bools, Floats
from guardband._core.unit_metrics import (
    FP_PER_UNIT,
    UNIT_SHARES,
    FalsePositivesPerUnit,
    FewFalsePositives,
    MeetsTarget,
    UnitMetric,
    UnitShare,
)

# The terms of a rule that keeps passages or claims, rather than flags them.
KEEPING = {"action": "Keep an entry", "marked": "kept", "flagged": "share kept"}
FLAGGED = frozenset({"tp", "fp"})
UNFLAGGED = frozenset({"fn", "tn"})
POSITIVES = frozenset({"tp", "fn"})
NEGATIVES = frozenset({"fp", "tn"})

# Synonyms that are words in their own right, and how they are written.
_TERMS = {
    "sensitivity": "sensitivity",
    "dice": "Dice",
    "jaccard": "Jaccard index",
    "positive_predictive_value": "positive predictive value",
    **{short: short.upper() for short in ("ppv", "tpr", "tnr")},
}
_NO_COSTS = (
    "Only certify, for the binary task, can use the cost. Give it the costs of a miss and a false "
    'alarm: costs="miss=50,false_alarm=1" (--costs miss=50,false_alarm=1).'
)


@dataclass(frozen=True)
class Requirement:
    """A floor or a ceiling on a metric: the typed form of text such as ``"recall >= 0.95"``.

    ``metric`` is a name, or a ratio of table cells such as ``"tp/(tp+fp+fn)"``. A requirement
    that most units must meet is a floor on the share of those that do.

    >>> Requirement.parse("FPR <= 1%")
    Requirement(metric='fpr', direction='<=', target=0.01)
    >>> Requirement.parse("recall >= 0.8 in 90% of units")
    Requirement(metric='units with recall >= 0.8', direction='>=', target=0.9)
    """

    __module__ = "guardband"

    metric: str
    direction: Literal[">=", "<="]
    target: float

    def __post_init__(self) -> None:
        if not isinstance(self.metric, str):
            raise InputError(f"metric must be a name or a formula, not {show(self.metric)}.")
        validate.one_of(self.direction, "direction", (">=", "<="))
        object.__setattr__(self, "target", float(validate.exact(self.target, "The target")))

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        """Read text of the form ``metric >= target`` or ``metric <= target``.

        Either may end with ``in 90% of units`` or ``in 90% of rows``.
        """
        if most := re.fullmatch(
            r"(?i)(.+?)\s+in\s+(?:at least\s+)?(.+?)\s+of\s+(.+)", text.strip()
        ):
            each, share, noun = cls.parse(most[1]), most[2].replace(",", "."), most[3].lower()
            if noun not in ("units", "rows") or each.among:
                raise InputError(
                    f'Cannot read the requirement {show(text)}. End it with "in 90% of units", '
                    'whatever the units are called, or for sets and masks "in 90% of rows".'
                )
            return cls(
                f"{noun} with {each}", ">=", float(validate.share(share, f"The share of {noun}"))
            )
        match = re.fullmatch(r"([^<>=≥≤]+)(>=?|<=?|≥|≤)([^<>=≥≤]+)", text.strip())
        if match is None:
            raise InputError(
                f'Cannot read the requirement {show(text)}. Write one such as "precision >= 0.9" '
                'or "fpr <= 1%", each on its own. In a shell, keep the quotes.'
            )
        metric, sign, target = match.groups()
        number = validate.exact(target.strip().replace(",", "."), "The target")
        return cls(canonical_metric(metric), ">=" if sign[0] in ">≥" else "<=", float(number))

    @property
    def among(self) -> str | None:
        """``"units"`` or ``"rows"``, if the target is the share of them that meet `each`."""
        return split_share(self.metric)[0]

    @property
    def each(self) -> "Requirement":
        """What a unit or a row must meet to count toward that share. Otherwise, this itself."""
        return split_share(self.metric)[1] or self

    @property
    def needs_a_cap(self) -> bool:
        """Whether, among units, one large unit could decide it. None can a share of units."""
        return not self.among and canonical_metric(self.metric) not in UNIT_SHARES

    def __str__(self) -> str:
        if self.among and self.direction == ">=":
            return f"{self.each} in {percent(self.target)} of {self.among}"
        return f"{self.metric} {self.direction} {self.target:.15g}"


def split_share(metric: str) -> tuple[str, Requirement] | tuple[None, None]:
    """Split a metric such as ``"units with recall >= 0.8"`` into its noun and its requirement."""
    noun, _, each = metric.partition(" with ")
    return (noun, Requirement.parse(each)) if each and noun in ("units", "rows") else (None, None)


def is_about_whole_units(metric: str) -> bool:
    return canonical_metric(metric) in (*UNIT_SHARES, FP_PER_UNIT) or metric.startswith(
        "units with "
    )


Require: TypeAlias = str | Requirement | Iterable[str | Requirement]


class Shape(Enum):
    """How a goal's risk can vary with the threshold. It decides which arguments apply."""

    SAFE_LOW = auto()  # it only rises with the threshold, as for recall
    SAFE_HIGH = auto()  # it only falls, as for the false-positive rate
    TOP = auto()  # a share of the flagged rows, such as precision
    BOTTOM = auto()  # a share of the unflagged rows, such as NPV
    OTHER = auto()


@dataclass(frozen=True)
class Goal:
    """A requirement as a test: among the rows that ``tested`` counts, misses are at most α."""

    requirement: Requirement
    metric: Ratio
    tested: Ratio
    alpha: float
    term: str | None = field(default=None, compare=False)  # the caller's word, if it was a synonym

    @cached_property
    def in_words(self) -> str:
        metric = self.requirement.each.metric
        return str(self.requirement).replace(metric, self.term or metric, 1)

    @property
    def is_of_units(self) -> bool:
        """Whether it judges each unit as a whole, so that no pooled table gives its value."""
        return isinstance(self.metric, UnitMetric)

    @property
    def is_share_of_units(self) -> bool:
        """Whether each unit passes or fails it, so that its test is exact and needs no cap."""
        return isinstance(self.metric, UnitShare)

    @cached_property
    def shape(self) -> Shape:
        if self.counted in (FLAGGED, UNFLAGGED):
            end = Shape.TOP if self.counted == FLAGGED else Shape.BOTTOM
            return Shape.OTHER if self.is_of_units else end  # whole units have no ranks
        # As the threshold rises past a row, a positive goes from TP to FN, and a negative from FP
        # to TN. The risk is monotone if neither move lowers the row's X, or neither raises it.
        changes = [self._sign("fn") - self._sign("tp"), self._sign("tn") - self._sign("fp")]
        if min(changes) >= 0:
            return Shape.SAFE_LOW
        if max(changes) <= 0:
            return Shape.SAFE_HIGH
        return Shape.OTHER

    @property
    def is_ranked(self) -> bool:
        """Whether it counts only the rows at one end of the ranking, as precision and NPV do."""
        return self.shape in (Shape.TOP, Shape.BOTTOM)

    @cached_property
    def monotone(self) -> bool:
        return self.shape in (Shape.SAFE_LOW, Shape.SAFE_HIGH)

    @cached_property
    def counted(self) -> frozenset[str]:
        """The cells whose rows count toward it."""
        return self.tested.hits | self.tested.misses

    @cached_property
    def harms(self) -> tuple[float, ...]:
        """X = miss − α·counted, for a row of weight 1 in each of TP, FP, FN and TN."""
        hits, misses = self.tested.counts(list(np.eye(4)))
        return tuple((misses * (1 - self.alpha) - self.alpha * hits).tolist())

    @property
    def alpha_with_no_miss(self) -> float:
        """The α at which the binomial test needs as many rows as this, where all are hits."""
        if self.metric.beta in (0, 1):
            return self.alpha
        return min(self.harms) / (min(self.harms) - max(self.harms))

    def with_linear_metric(self) -> "Goal":
        """Return a goal that tests an F-score with the weights that a cap on units counts."""
        if not self.metric.beta:
            return self
        metric = self.metric.linear()
        target = validate.exact(self.requirement.target, "target")
        if self.requirement.direction == ">=":
            return replace(self, metric=metric, tested=metric, alpha=float(1 - target))
        return replace(self, metric=metric, tested=metric.opposite(), alpha=float(target))

    def with_cap(self, cap: float) -> "Goal":
        """Return the goal as it is tested on units that each count for at most ``cap``."""
        if not isinstance(self.metric, FalsePositivesPerUnit):
            return self.with_linear_metric()
        if not 1e-12 <= (alpha := self.requirement.target / cap) <= 1 - 1e-12:
            raise InputError(
                f"Cannot certify {self.requirement} with a cap of {cap:g}, as no unit could count "
                "for more than the target. Give a cap that few units exceed."
            )
        metric = replace(self.metric, cap=cap)
        return replace(self, metric=metric, tested=metric.opposite(), alpha=alpha)

    def flipped(self) -> "Goal":
        """Return the same test for swapped classes and negated scores."""
        opposite = {"tp": "tn", "fp": "fn", "fn": "fp", "tn": "tp"}
        hits = frozenset(opposite[cell] for cell in self.tested.hits)
        misses = frozenset(opposite[cell] for cell in self.tested.misses)
        return replace(self, tested=Ratio(hits, misses))

    def _sign(self, cell: str) -> int:
        """Return 1 for a miss, −1 for a hit, and 0 for a row that does not count."""
        return (cell in self.tested.misses) - (cell in self.tested.hits)

    def value_at(self, risk: float) -> float:
        """Return the metric when this share of the tested rows are misses."""
        floor = self.requirement.direction == ">="
        return float(self.metric.of_counts(*((1 - risk, risk) if floor else (risk, 1 - risk))))


@dataclass(frozen=True)
class Objective:
    """The metric by which one of the certified thresholds is chosen."""

    name: str
    ratio: Ratio
    shown: Ratio | None = None  # the metric to report, if a lower one is better

    @classmethod
    def least_safe(cls, *, is_safe_low: bool) -> "Objective":
        """Prefer the threshold that lies farthest from a monotone goal's safe end."""
        flagged = METRICS["flagged"]
        return cls("flagged", flagged.opposite() if is_safe_low else flagged)

    def best_of(self, cells: Sequence[Array], allowed: Bools) -> int | None:
        """Return the position of the allowed table with the highest objective."""
        (index,) = allowed.nonzero()
        if not len(index):
            return None
        values = self.of_counts(*(counts[index] for counts in self.ratio.counts(cells)))
        best = values[values.argmax()]
        index = index[values == best]
        flagged = cells[0][index] + cells[1][index]
        if self.prefers_more_flagged(best):
            return int(index[flagged.argmax()])
        return int(index[flagged.argmin()])

    def values(self, cells: Sequence[Array]) -> Floats:
        """Return the objective of each table, which is lowest where it is undefined."""
        return self.of_counts(*self.ratio.counts(cells))

    def of_counts(self, hits: Array, misses: Array) -> Floats:
        return np.asarray(np.fmax(self.ratio.of_counts(hits, misses), -1))

    def prefers_more_flagged(self, value: float) -> bool:
        """Break a tie. On new data, recall keeps rising where it is flat on these rows."""
        return self.ratio.hits <= FLAGGED and self.ratio.misses <= UNFLAGGED and value < 1


def ignores_threshold(ratio: Ratio) -> bool:
    """Return whether a metric is the share of one true class, as the prevalence is."""
    return {ratio.hits, ratio.misses} == {POSITIVES, NEGATIVES}


def parsed(item: object) -> Requirement:
    return item if isinstance(item, Requirement) else Requirement.parse(str(item))


def listed(require: Require) -> list[Any]:
    single = isinstance(require, str) or not isinstance(require, Iterable)
    return [require] if single else list(require)  # type: ignore[arg-type]


def on_whole_units(require: Require | None) -> Requirement | None:
    """Return the first requirement that judges each unit as a whole, if there is one."""
    asked = map(parsed, () if require is None else listed(require))
    return next((each for each in asked if is_about_whole_units(each.metric)), None)


def parse_costs(costs: Any) -> Linear | None:
    """Read the costs of a miss and a false alarm from a dict, a pair or text."""
    if costs is None:
        return None
    given = validate.by_name(costs, "costs") if isinstance(costs, str) else costs
    if isinstance(given, Sequence) and len(given) == 2:
        given = dict(zip(("miss", "false_alarm"), given, strict=True))
    if isinstance(given, Mapping):
        names = {"fn": "miss", "fp": "false_alarm"}
        given = {names.get(key := canonical_metric(str(k)), key): v for k, v in given.items()}
    if not isinstance(given, Mapping) or set(given) != {"miss", "false_alarm"}:
        raise InputError(f"costs must be like {{'miss': 50, 'false_alarm': 1}}, not {show(costs)}.")
    each = (float(validate.exact(given[name], "Each cost")) for name in ("miss", "false_alarm"))
    return mean_cost(*(validate.positive(cost, "Each cost") for cost in each))


def parse_goals(
    require: Require,
    known: Mapping[str, Ratio] = METRICS,
    cost: Linear | None = None,
    among: str | None = None,
) -> tuple[Goal, ...]:
    """Check one requirement or several, and turn each into a goal.

    ``among`` is what the task can judge one by one, if anything: ``"units"`` or ``"rows"``.
    """
    items = listed(require)
    if not items:
        raise InputError('Give at least one requirement, such as "precision >= 0.9".')
    return tuple(dict.fromkeys(_goal(item, known, cost, among) for item in items))


def choose_objective(
    maximize: str | None, goal: Goal, known: Mapping[str, Ratio], cost: Linear | None = None
) -> Objective:
    """Return the caller's metric, or the cost, or what the first goal trades against."""
    if maximize in ("cost", "-cost", "savings") or (maximize is None and cost is not None):
        if cost is None:
            raise InputError(_NO_COSTS)
        return Objective("cost", cost.opposite(), shown=cost)
    if maximize is not None:
        if not isinstance(maximize, str):
            raise InputError(f"maximize must name a metric such as 'recall', not {show(maximize)}.")
        return Objective(canonical_metric(maximize), lookup(maximize, known))
    if goal.is_of_units:  # it trades against the same as it would within one unit
        pooled = Ratio(goal.tested.hits, goal.tested.misses)
        goal = Goal(goal.requirement.each, pooled, pooled, goal.alpha)
    if goal.shape is Shape.OTHER and goal.requirement.direction == ">=":
        name = goal.requirement.metric
    elif goal.shape is Shape.OTHER:
        above, below = sorted(goal.tested.hits), sorted(goal.counted)
        name = f"({'+'.join(above)})/({'+'.join(below)})"
    elif goal.shape in (Shape.SAFE_HIGH, Shape.TOP):
        name = "recall"
    else:
        name = "specificity" if known is METRICS else "precision"
    return Objective(name, lookup(name, known))


def _goal_on_a_mean(requirement: Requirement, mean: Linear) -> Goal:
    """Return the goal for a mean cost or error, which has a scale of its own."""
    alpha = requirement.target / mean.scale
    if requirement.direction != "<=" or not 1e-12 <= alpha <= 1 - 1e-12:
        raise InputError(
            f"Cannot certify {requirement}. Give the most that the mean {requirement.metric} may "
            f"be, above 0 and below {mean.scale:g}."
        )
    tested = (
        Ratio(mean.misses, mean.hits) if mean.hits | mean.misses == FLAGGED else mean.opposite()
    )
    return Goal(requirement, mean, tested, alpha)


def _goal_on_false_positives(requirement: Requirement) -> Goal:
    """Return the goal for ``fp_per_unit``. It has no α until `Goal.with_cap` gives it one."""
    if requirement.direction != "<=" or requirement.target <= 0:
        raise InputError(
            f"Cannot certify {requirement}. Give the most that the mean may be, above 0. For units "
            'with no false positive at all, ask for "clean_rate >= 0.9".'
        )
    metric = FalsePositivesPerUnit()
    return Goal(requirement, metric, metric.opposite(), np.nan)


def _share_meeting(
    requirement: Requirement, known: Mapping[str, Ratio], among: str | None
) -> Ratio:
    """Return the metric that is the share of units, or of rows, that meet a requirement."""
    each = requirement.each
    if requirement.among != among:
        remedy = {
            "units": 'With one score a row, name the units and write "of units".',
            "rows": 'Here each row is judged by itself, so write "of rows".',
            None: f'Ask for "{each}" alone, over all the rows.',
        }
        raise InputError(f"This task cannot certify {requirement}. {remedy[among]}")
    if among == "units" and each.metric == FP_PER_UNIT:
        if each.direction != "<=" or each.target < 0:
            raise InputError(f"Cannot certify {requirement}. Give the most that a unit may have.")
        return FewFalsePositives(most=each.target)
    if among == "units" and each.metric in (*UNIT_SHARES, "cost"):
        raise InputError(f'{each.metric} is already a mean over all. Ask for "{each}" alone.')
    metric = lookup(each.metric, known).linear(is_whole=True)
    share = validate.share(each.target, f"The target for {each.metric}", closed=True)
    tested, allowed = (metric, 1 - share) if each.direction == ">=" else (metric.opposite(), share)
    if allowed == 1:
        raise InputError(f"Any rule meets {each}, so it needs no proof. Choose a stricter target.")
    return MeetsTarget(tested.hits, tested.misses, allowed=allowed, within=tested)


def _goal(item: object, known: Mapping[str, Ratio], cost: Linear | None, among: str | None) -> Goal:
    requirement = parsed(item)
    name = canonical_metric(requirement.metric)
    of_units = UNIT_SHARES if among == "units" else {}
    if name == FP_PER_UNIT and of_units:
        return _goal_on_false_positives(replace(requirement, metric=name))
    if name in ("cost", "mean_cost") and known is METRICS:
        if cost is None:
            raise InputError(_NO_COSTS)
        return _goal_on_a_mean(replace(requirement, metric="cost"), cost)
    if requirement.among:
        metric = _share_meeting(requirement, known, among)
    else:
        metric = of_units.get(name) or lookup(
            name, known, [*of_units, FP_PER_UNIT] if of_units else ()
        )
    if isinstance(metric, UnitShare) and requirement.direction == "<=":
        raise InputError(f"Cannot certify {requirement}. Give the least that it may be, with >=.")
    if isinstance(metric, Linear) and not metric.beta:
        return _goal_on_a_mean(replace(requirement, metric=name), metric)
    written = item.metric if isinstance(item, Requirement) else re.split("[<>≥≤]", str(item))[0]
    term = _TERMS.get("_".join(written.lower().split()))
    if requirement.target in (0, 1):
        raise InputError(
            f"Cannot certify {requirement}: no sample proves perfection, and the other extreme "
            "needs no proof. Choose a target above 0 and below 1."
        )
    share = metric.share(validate.share(requirement.target, f"The target for {name}"))
    requirement = Requirement(name, requirement.direction, requirement.target)
    tested = METRICS["iou"] if metric.beta == 1 else metric
    if requirement.direction == ">=":
        goal = Goal(requirement, metric, tested, float(1 - share), term)
    else:
        goal = Goal(requirement, metric, tested.opposite(), float(share), term)
    if not 1e-12 <= goal.alpha <= 1 - 1e-12:
        raise InputError(f"Cannot certify {requirement}. Keep the target 1e-12 away from 0 and 1.")
    return goal


def terms_in(goals: Sequence[Goal]) -> dict[str, str]:
    """Return the caller's own word for each metric named by a synonym, and the verb that suits."""
    keeps = any(goal.requirement.metric in ("hit_rate", "clean_rate") for goal in goals)
    synonyms = {goal.requirement.each.metric: goal.term for goal in goals if goal.term}
    return {**(KEEPING if keeps else {}), **synonyms}
