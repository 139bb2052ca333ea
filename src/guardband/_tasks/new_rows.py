"""The promises of a certificate, and the losses that new rows give each of them."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from guardband._base import options
from guardband._base.arrays import as_array, as_column, same_length
from guardband._base.errors import InputError, count, show
from guardband._base.groups import positions_by_text, text_of
from guardband._base.labels import as_groups, factorize, positives_in_batch
from guardband._base.pairing import check_in_order
from guardband._base.types import Array, Bools, Floats, Ints
from guardband._certificate import deciding, summary, tiered
from guardband._certificate.contents import Contents
from guardband._certificate.rules import Answering, Bands, ByClass, Candidate, ScoreRule, Tiers
from guardband._certificate.vocabulary import goals_in, name_of
from guardband._data import losses as checked
from guardband._data import tiers
from guardband._data.bins import Counted
from guardband._data.columns import Columns, answers, as_units, as_weights, labelled_only
from guardband._data.design import BoundedLosses, GivenPValues, Pooled, RowMean, Sets, Weighted
from guardband._data.rates import Rates
from guardband._data.requirements import NEGATIVES, POSITIVES, Goal, Requirement, goals_of
from guardband._data.sets import SetCounter, SetCounts, Survey, survey
from guardband._data.sources import rows_of
from guardband._stats.seeding import generator
from guardband._tasks.declared import Declared


@dataclass(frozen=True)
class Promise:
    """One requirement of a certificate, or of one of its parts."""

    part: Contents
    requirement: Requirement

    def __str__(self) -> str:
        if self.part.name is None:
            return str(self.requirement)
        return f"{self.requirement} for {show(self.part.name)}"

    @property
    def goal(self) -> Goal:
        if self.requirement.metric == "reviewed":  # it is tested as a share flagged is
            return goals_of(replace(self.requirement, metric="flagged"))[0]
        return next(goal for goal in goals_in(self.part) if goal.requirement == self.requirement)

    def estimate(self, mean_loss: float) -> str:
        """A mean loss in terms of the metric, where the one gives the other."""
        design, metric = self.part.design, self.requirement.metric
        if isinstance(design, BoundedLosses):
            return f"a mean of {mean_loss * design.limits[metric]:.3g}"
        if isinstance(design, Pooled | GivenPValues):
            return f"a mean loss of {mean_loss:.3g}"
        value = 1 - mean_loss if isinstance(design, RowMean) else self.goal.value_at(mean_loss)
        subject = name_of(metric, self.part.terms)
        if isinstance(design, Weighted) and design.weights:
            subject += f" by {design.weights}"
        return f"{subject} at {summary.figure(self.part, metric, value)}"


@dataclass(frozen=True)
class NewLosses:
    """One promise's losses in the order given, and whether their rows look sorted."""

    losses: Floats
    alpha: float
    rows_look_sorted: bool = False
    counted: float | None = None  # the weight that they count, on their scale, if not 1 each
    rows: int = 0  # that were fed for it, whether they count or not
    unflagged: int = 0  # of those
    has_order: bool = True

    @property
    def look_sorted(self) -> bool:
        return self.rows_look_sorted or _is_sorted(self.losses)


@dataclass(frozen=True)
class ScoredRows:
    rows: Columns
    part_of_row: Ints | None  # its group or class among the certificate's parts, or −1
    in_blocks: bool  # the rows of each true class stand together


def promises(cert: Contents) -> list[Promise]:
    """Those that are certified, in the order in which their losses are returned below."""
    found = [
        Promise(part, requirement)
        for part in cert.parts or [cert]
        if part.certified
        for requirement in part.requirements
    ]
    if isinstance(cert.rule, Bands) and cert.certified:
        found += [Promise(cert, each) for each in cert.requirements if each.metric == "reviewed"]
    return found


def from_rows(
    cert: Contents, y_true: Any, y_score: Any, groups: Any, declared: Declared
) -> list[NewLosses]:
    if isinstance(cert.rule, Candidate):
        raise InputError("This certificate is about your own loss. Use update_losses.")
    if isinstance(cert.rule, Tiers):
        options.unused("for a cascade", **vars(declared))
        return [_from_tiers(cert, tiered.usable(cert, groups), y_true, y_score)]
    rule = deciding.usable_rule(cert, groups is not None)
    weights, units = declared.weights, declared.units
    for name, column in (("weights", weights), ("units", units)):
        if (column is None) != (getattr(cert.design, name, None) is None):
            need = "has no" if column is not None else "counts rows by their"
            raise InputError(f"This certificate {need} {name}. Feed rows as they were certified.")
    if isinstance(cert.design, Sets):
        options.unused("for sets of labels", sampled=declared.sampled)
        return list(_from_sets(cert, rule, cert.design, y_true, y_score))
    if declared.sampled is not None or getattr(cert.design, "sampled", None):
        y_true, y_score, groups, weights = labelled_only(y_true, y_score, groups, weights)
    read = scored(cert, rule, y_true, y_score, groups, replace(declared, weights=weights))
    samples = [(cert, read.rows)]
    if read.part_of_row is not None:
        if strangers := int((read.part_of_row < 0).sum()):
            warnings.warn(
                f"Left out {count(strangers, 'row')} of groups that the certificate never saw. "
                "Nothing was promised for those.",
                stacklevel=3,
            )
        members = (np.flatnonzero(read.part_of_row == index) for index in range(len(cert.parts)))
        samples = list(zip(cert.parts, map(read.rows.take, members), strict=True))
    return [
        _under_design(promise, rows, declared.sampled, read.in_blocks)
        for part, rows in samples
        for promise in promises(part)
    ]


def scored(
    cert: Contents, rule: ScoreRule, y_true: Any, y_score: Any, groups: Any, declared: Declared
) -> ScoredRows:
    """For a certificate about one score a row, read as its own rows were."""
    if rule.part_noun == "group" and groups is None:
        raise InputError("This promise is for each group. Give each row's group too.")
    if isinstance(rule, ByClass) and not _several_columns(y_score):
        raise InputError("Each class has its own threshold. Pass rows × classes of scores.")
    in_blocks = False
    if isinstance(rule, Answering) and _several_columns(y_score):
        labels, scores, _ = answers(
            y_true, y_score, cert.classes or None, lower_is_positive=rule.lower_is_positive
        )
        in_blocks = _in_blocks(y_true)
    else:
        if declared.units is not None:
            rule = replace(rule, blank_is_negative=True)
        labels = positives_in_batch(y_true, cert.settings.get("pos_label"))
        scores = rule.scores_of(y_score)
    same_length(y_true=labels, y_score=scores)
    weights = as_weights(declared.weights, labels)
    units = as_units(declared.units, labels)
    rows = Columns(labels, scores, Counted({}), weights, units)
    if groups is None and not isinstance(rule, ByClass):
        return ScoredRows(rows, None, in_blocks)
    names, codes = ((), None) if groups is None else as_groups(groups)
    same_length(y_true=labels, groups=labels if codes is None else codes)
    if isinstance(rule, ByClass):
        part_of_row = rule.parts_of(rule.best(rule.class_scores(y_score))[0], names, codes)
    else:
        known = positions_by_text([part.name for part in cert.parts])
        part_of_row = np.array([known.get(text_of(name), -1) for name in names])[codes]
    return ScoredRows(rows, part_of_row, in_blocks)


def from_losses(cert: Contents, losses: Any) -> list[NewLosses]:
    if isinstance(cert.design, GivenPValues):
        raise InputError("A loss with no upper limit cannot be monitored. Certify a bounded one.")
    if not isinstance(cert.design, BoundedLosses):
        raise InputError("This certificate has a threshold. Use update, with labels and scores.")
    names = [requirement.metric for requirement in cert.requirements]
    by_name = losses if isinstance(losses, dict) else {names[0]: losses}
    if sorted(by_name) != sorted(names):
        raise InputError(f"Pass a dict with the new losses of each of {names}.")
    found = []
    for requirement in cert.requirements:
        limit = cert.design.limits[requirement.metric]
        scaled = checked.scaled_losses(
            as_column(by_name[requirement.metric], "losses"), limit, None
        )
        found.append(NewLosses(scaled, checked.scaled_alpha(requirement.target, limit)))
    return found


def _from_tiers(cert: Contents, rule: Tiers, right: Any, sure: Any) -> NewLosses:
    tier, answered = answered_by_tiers(cert, rule, right, sure)
    first = tiers.confidences(sure, rule.names[:-1], blanks=True)[:, 0]
    (promise,) = promises(cert)
    return NewLosses(1 - answered, promise.goal.alpha, _is_sorted(tier) or _is_sorted(first))


def answered_by_tiers(cert: Contents, rule: Tiers, right: Any, sure: Any) -> tuple[Ints, Floats]:
    """Each row's tier, and whether it was right. One column stands for the system's own answer."""
    scores = tiers.confidences(sure, rule.names[:-1], blanks=True)
    results = tiers.outcomes(right)
    same_length(right=results, sure=scores)
    tier = tiered.tiers_of(rule, scores)
    if cert.requirements[0].metric == "agreement" and results.shape[1] == len(rule.thresholds):
        results = np.column_stack([results, np.ones(len(results))])
    if results.shape[1] not in (1, len(rule.names)):
        raise InputError(
            "Say whether the system's answer was right, or give a column for each of the "
            f"{len(rule.names)} tiers."
        )
    answered = results[np.arange(len(tier)), tier if results.shape[1] > 1 else 0]
    if (lacking := np.isnan(answered) | (tier < 0)).any():
        raise InputError(
            f"Row {int(lacking.argmax())} lacks a confidence, or the result, of a tier that it "
            "reached."
        )
    return tier, answered


def _several_columns(y_score: Any) -> bool:
    return as_array(y_score, "y_score").shape[1:] not in ((), (1,))


def _under_design(
    promise: Promise, rows: Columns, sampled: str | None, in_blocks: bool
) -> NewLosses:
    """Each unit's loss is α + X/H, where H is the most that any unit could count for."""
    part, goal = promise.part, promise.goal
    if isinstance(part.rule, Bands):
        reviewed = deciding.decide(part.rule, rows.scores).values == "review"
        return NewLosses(
            reviewed.astype(np.float64),
            goal.alpha,
            _is_sorted(rows.scores) or _is_sorted(rows.labels),
        )
    design = part.design if isinstance(part.design, Weighted) else Weighted()
    sampled = design.sampled if sampled is None else sampled
    if design == Weighted() and sampled is None and goal.requirement.metric != "cost":
        return _from_cells(promise, rows.labels, rows.scores, in_blocks)
    rule = deciding.usable_rule(part, False)
    rates = Rates.parse(sampled or "100%")
    if not rates.are_equal and (design.units or design.prevalence):
        raise InputError("There is no proof for sampled together with units or a prevalence.")
    flagged = deciding.decide(rule, rows.scores).values
    labels = rows.labels
    hits, misses = goal.tested.counts(_cells(labels, flagged))
    seen = {"rows": len(labels), "unflagged": int((~flagged).sum())}
    if isinstance(design.prevalence, float) and goal.counted not in (POSITIVES, NEGATIVES):
        hits, misses = _paired_classes(hits, misses, labels, design.prevalence)
        return replace(_as_losses(hits, misses, goal.alpha), has_order=False, **seen)  # type: ignore[arg-type]
    cap = design.cap or 1.0
    weights = np.ones(len(labels)) if rows.weights is None else rows.weights
    if rows.units is not None:
        hits, misses = (np.bincount(rows.units, weights * each) for each in (hits, misses))
        scale = 1 / np.maximum(hits + misses, cap)
    else:
        sign, oriented = (-1, rates.negated()) if rule.lower_is_positive else (1, rates)
        lowest = min(oriented.lowest(cell, sign * (part.threshold or 0)) for cell in goal.counted)
        own = rates.of_rows(labels, rows.scores)
        if not lowest or (own == 0).any():
            raise InputError(
                f"Some rows that {goal.requirement.metric} counts, or that were fed, have a "
                "sampling rate of 0, so this cannot be monitored. Give the rates of these rows "
                "with sampled."
            )
        scale = np.minimum(weights, cap) / cap * lowest / own
        counted = hits + misses > 0
        in_blocks = in_blocks or _is_sorted(labels[counted]) or _is_sorted(rows.scores[counted])
        in_blocks = in_blocks or (
            counted.any() and _in_blocks(own[counted])
        )  # as two files joined are
        _check_rates_fit(part, flagged, own)
    in_blocks = in_blocks or _is_sorted(rows.scores) or _is_sorted(labels)
    found = _as_losses(hits * scale, misses * scale, goal.alpha)
    # Large units tend to appear first, so units have no order that ignores their losses.
    return replace(found, rows_look_sorted=in_blocks, has_order=rows.units is None, **seen)  # type: ignore[arg-type]


def _check_rates_fit(part: Contents, flagged: Bools, rates: Floats) -> None:
    """Warn if the share flagged is the certificate's only when the rates are ignored."""
    expected = part.estimates.get("flagged")
    if expected and len(flagged) >= 200 and flagged.any():
        plain = flagged.mean()
        weighted = np.average(flagged, weights=1 / rates)
        if abs(np.log(plain / expected)) < 0.25 < abs(np.log(weighted / expected)) / 2:
            warnings.warn(
                "These rows look like a plain sample, but were weighted as the certificate's were "
                'sampled. If they are one, feed them with sampled set to "100%" to a new monitor.',
                stacklevel=5,
            )


def _as_losses(hits: Floats, misses: Floats, alpha: float) -> NewLosses:
    counted = hits + misses
    losses = alpha + misses - alpha * counted
    return NewLosses(losses[counted > 0], alpha, counted=float(counted.sum()))


def _paired_classes(
    hits: Array, misses: Array, labels: Bools, prevalence: float
) -> tuple[Floats, Floats]:
    """Deal both classes at random into as many units as the smaller has rows, and weigh them."""
    units = int(min(labels.sum(), (~labels).sum()))
    if not units:
        warnings.warn("A batch needs both classes to count at a declared prevalence.", stacklevel=5)
        return np.zeros(0), np.zeros(0)
    rng = generator(labels, hits, misses)
    sums = np.zeros((2, units))
    for members, share in ((labels, prevalence), (~labels, 1 - prevalence)):
        unit = rng.permutation(int(members.sum())) % units
        for total, each in zip(sums, (hits, misses), strict=True):
            total += share * np.bincount(unit, each[members]) / np.bincount(unit)
    return sums[0], sums[1]


def _cells(labels: Bools, flagged: Bools) -> list[Bools]:
    return [labels & flagged, ~labels & flagged, labels & ~flagged, ~labels & ~flagged]


def _from_cells(
    promise: Promise, labels: Bools, scores: Floats, in_blocks: bool = False
) -> NewLosses:
    flagged = deciding.decide(deciding.usable_rule(promise.part, False), scores).values
    goal = promise.goal
    hits, misses = goal.tested.counts(_cells(labels, flagged))
    counted = hits + misses > 0
    look_sorted = in_blocks or _is_sorted(labels[counted]) or _is_sorted(scores[counted])
    losses = misses[counted].astype(np.float64)
    unflagged = int((~flagged).sum())
    return NewLosses(losses, goal.alpha, look_sorted, rows=len(labels), unflagged=unflagged)


def _from_sets(
    cert: Contents, rule: ScoreRule, design: Sets, y_true: Any, y_score: Any
) -> Iterator[NewLosses]:
    if cert.parts:
        columns, _ = label_columns(cert, design, y_true, y_score)
        for part, column in zip(cert.parts, columns, strict=True):
            yield from (_from_cells(promise, *column) for promise in promises(part))
        return
    counts, seen = set_counts(cert, rule, design, y_true, y_score)
    look_sorted = _is_sorted(seen.positives) or (seen.one_class_a_row and _in_blocks(y_true))
    # The certificate of a single label, taken out of its whole, has rows of one cell.
    averaging = design if isinstance(design, RowMean | Pooled) else RowMean()
    for goal in (promise.goal for promise in promises(cert)):
        if isinstance(averaging, Pooled):
            check_cap(averaging, goal, counts)
        yield NewLosses(averaging.losses(goal, counts), averaging.alpha(goal), look_sorted)


def label_columns(
    cert: Contents, design: Sets, y_true: Any, y_score: Any
) -> tuple[list[tuple[Bools, Floats]], Survey]:
    """The labels and scores of each part, for a certificate with a threshold for each label."""
    with ExitStack() as stack:
        rows = rows_of(y_true, y_score, design.ignore, stack, cert.classes)
        seen = survey(rows)
        if seen.widths != {len(cert.parts)}:
            raise InputError(f"Every row must have the certified {len(cert.parts)} labels.")
        check_in_order(rows.names, cert.classes)
        return list(seen.columns()), seen


def set_counts(
    cert: Contents, rule: ScoreRule, design: Sets, y_true: Any, y_score: Any
) -> tuple[SetCounts, Survey]:
    """At the certificate's one threshold."""
    with ExitStack() as stack:
        rows = rows_of(y_true, y_score, design.ignore, stack, cert.classes)
        seen = survey(replace(rows, lower_is_positive=rule.lower_is_positive))
        threshold = np.array([cert.threshold], dtype=np.float64)
        (counts,) = SetCounter.of(seen).at(-threshold if rule.lower_is_positive else threshold)
    return counts, seen


def check_cap(design: Pooled, goal: Goal, counts: SetCounts) -> None:
    if design.exceeded(goal, counts):
        raise InputError(
            f"A row has more than the {design.most} labels that the certificate assumes at most, "
            "so its promise is void. Certify again with a larger cap."
        )


def _in_blocks(classes: Any) -> bool:
    """Whether there are several classes, and the rows of each stand together."""
    values, codes = factorize(as_column(classes, "y_true"), "y_true")
    return 0 < int(np.count_nonzero(np.diff(codes))) < len(values)


def _is_sorted(values: Array) -> bool:
    """Whether the values only rise or only fall, and are not all alike."""
    return bool((values[1:] > values[:-1]).any() != (values[1:] < values[:-1]).any())
