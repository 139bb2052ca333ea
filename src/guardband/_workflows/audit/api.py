"""How good a rule is that was fixed beforehand, and whether it is better than another."""

import math
import numbers
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from guardband._core import options as option_table
from guardband._core import validate
from guardband._core.arrays import as_column, column_names
from guardband._core.errors import CertificateWarning, InputError, show
from guardband._core.labels import as_labels, check_decisions, factorize, yes_or_no
from guardband._core.options import Options
from guardband._core.requirements import Goal, Require, terms_in
from guardband._core.types import Bools, Floats
from guardband._evidence.designs.declared import declared_design
from guardband._evidence.outcomes import Outcomes
from guardband._evidence.rates import about_scores
from guardband._evidence.rows import has_label, scored_rows
from guardband._evidence.source import Inputs, Source
from guardband._pipeline import checks
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.checks.sample import Sample
from guardband._pipeline.checks.scale import scale_change
from guardband._pipeline.score_task import ScoreTask, picked_rows
from guardband._pipeline.task import task_named
from guardband._report.certificate_text import describe_rule
from guardband._rules.threshold import Threshold
from guardband._stats.seeding import digest
from guardband._workflows.audit import verdicts
from guardband._workflows.audit.result import Audit, build_audit
from guardband._workflows.audit.verdicts import Measured, Unchecked

_SAME_ROWS = (
    "These look like the rows that the certificate was made from. Its threshold was chosen on "
    "them, so the intervals flatter it and do not hold. Audit it on fresh rows."
)


def audit(
    y_true: Any,
    y_score: Any,
    threshold: float | Certificate | None = None,
    *,
    require: Require | None = None,
    confidence: float = 0.9,
    baseline: Any = None,
    margin: Any = None,
    groups: Any = None,
    pos_label: Any = None,
    sampled: Any = None,
    lowest_rate: float | None = None,
    prevalence: Any = None,
    weights: Any = None,
    units: Any = None,
    cap: float | None = None,
    counts: Any = None,
    lower_is_positive: bool = False,
    model: str | None = None,
) -> Audit:
    """Measure a rule that was fixed before these rows were seen, with an interval for each metric.

    Each interval covers its metric's long-run value with probability at least ``confidence``,
    separately from the others.

    Parameters
    ----------
    y_true, y_score
        Shaped as for certifying.
    threshold
        A number, or a certificate to check on fresh rows. Leave it out if ``y_score`` holds the
        decisions themselves. ``sampled`` may then name the ``flagged`` rows.
    require
        What the verdict is about; by default, a certificate's own promise. Given with ``groups``,
        it must hold in each. One such as ``"fpr_gap <= 0.05"`` limits the highest group's value
        less the lowest's.
    baseline, margin
        The old rule's decision for each row, True for flagged, and by how much the new one may be
        worse. One number is a margin for recall and for specificity; a dict names the metrics.
    groups, pos_label, lower_is_positive, model
        As for `certify`. With a certificate, each defaults to its own.
    sampled, lowest_rate, prevalence, weights, units, cap, counts
        Likewise.

    Returns
    -------
    Audit
        Whose ``verdict`` is ``"holds"``, ``"broken"`` or ``"undecided"``, or None if nothing was
        required. Either of the first two is wrong with probability at most 1 − ``confidence``.

    References
    ----------
    Clopper and Pearson (1934), Biometrika 26, 404. "Intervals" in docs/mathematics.md.

    Examples
    --------
    >>> result = audit([1] * 45 + [0] * 5, [0.8] * 50, 0.5, confidence=0.8)
    >>> [round(end, 3) for end in result.intervals["precision"]]
    [0.822, 0.951]
    """
    given = dict(locals())
    del given["y_true"], given["y_score"], given["threshold"]
    if isinstance(threshold, Certificate):
        option_table.refuse(given, ["pos_label"], "with a certificate")
        given["pos_label"] = threshold.settings.get("pos_label")
    if baseline is not None:
        given["baseline"] = _baseline(baseline, given["pos_label"], threshold)
    options = option_table.checked(given)
    if threshold is None:
        y_score = _as_scores(y_score, pos_label)
    result = run_audit(Inputs.from_arguments(y_true, y_score, options), threshold, options)
    for text in result.warnings:
        warnings.warn(text, CertificateWarning, stacklevel=2)
    return result


def run_audit(source: Source, rule: float | Certificate | None, options: Options) -> Audit:
    """With no rule, the scores are decisions of 1 and 0."""
    delta = validate.delta_of(0.9 if options["confidence"] is None else options["confidence"])
    cert, require = rule if isinstance(rule, Certificate) else None, options["require"]
    task = task_named("binary" if cert is None else cert.task)
    own = [each.metric for each in cert.requirements] if cert else []
    levels, gaps = verdicts.split_off_gaps(require, own)
    if require is not None:
        require = [*levels, *(Unchecked.on(gap.metric) for gap in gaps)]
        options = {**options, "require": require}
    source = task.arranged(source, options, cert)
    if cert is None:
        assert isinstance(task, ScoreTask)
        parse: Callable[[Require], tuple[Goal, ...]] = partial(task.parse, cost=None)
        goals = () if require is None else parse(require)
        outcomes, described = _under_threshold(task, source, rule, options)
    else:
        option_table.refuse(options, ["lower_is_positive"], "with a certificate")
        outcomes, parse = task.outcomes(cert, source, options), partial(task.goals_in, cert)
        promised = {promise.goal.requirement: promise.goal for promise in task.promises(cert)}
        goals = tuple(promised.values()) if require is None else parse(require)
        described = "That of the certificate." if cert.rule.takes_groups else describe_rule(cert)[0]
    design = outcomes.design
    lower = options["lower_is_positive"] if cert is None else cert.rule.lower_is_positive
    if rule is None and design.sampled:  # in the caller's own words
        design = replace(design, sampled=options["sampled"])  # type: ignore[type-var]
    record = source.record()
    checks.require_plain(Sample(record, task, design, lower, are_decisions=rule is None))

    f_scores = verdicts.f_scores_in(options["margin"])
    whole = Measured.from_outcomes(outcomes, (*goals, *parse(f_scores)) if f_scores else goals)
    is_for_each_part = cert is None or cert.rule.lists_parts or require is not None
    judged = whole.parts if whole.parts and (is_for_each_part or not whole.measures) else [whole]
    margins = verdicts.margins(options["margin"], judged[0], task.words.margin_metrics)
    checked = parse(levels) if levels else () if gaps else goals
    asked = [design.as_asked(goal.requirement) for goal in checked]
    limits = verdicts.gap_limits(gaps, whole)
    cautions: dict[str, tuple[verdicts.Verdict, ...]] = {}  # each with the verdicts it rules out
    if cert is not None and (change := scale_change(cert, source.load().y_score)):
        cautions[change] = ("holds",)
    if cert is not None and _are_its_own_rows(cert, whole):
        cautions[_SAME_ROWS] = ("holds", "broken")
    ruled_out = {verdict for each in cautions.values() for verdict in each}
    results = verdicts.check_all(judged, asked, margins, delta, limits.items(), ruled_out)

    terms = {**({} if cert is None else cert.terms), **terms_in(goals)}
    result = build_audit(
        whole, results, delta, task.name, design, terms, has_scores=rule is not None
    )
    blanks = {
        key: number for key, number in checks.counts_in(record).items() if key == "blank_scores"
    }
    return replace(
        result,
        rule=described,
        part_noun=((cert and cert.rule.part_noun) or "group") if whole.parts else None,
        counts={**result.counts, **blanks},
        warnings=tuple(cautions),
        notes=(*source.load().notes, *result.notes),
        fingerprint=_fingerprint(source.load(), outcomes),
        model=options["model"] or (cert.model if cert else None),
    )


def _under_threshold(
    task: ScoreTask, source: Source, threshold: Any, options: Options
) -> tuple[Outcomes, str]:
    lower, sampled = options["lower_is_positive"], options["sampled"]
    if threshold is None:
        option_table.refuse(options, ["lower_is_positive"], "without a threshold")
        sampled = about_scores(sampled) if isinstance(sampled, str) else sampled
    elif not isinstance(threshold, numbers.Real) or not math.isfinite(threshold):
        raise InputError(f"threshold must be a number or a certificate, not {show(threshold)}.")
    design = declared_design({**options, "sampled": sampled}, source)
    inputs = picked_rows(source, design, options)
    rows = scored_rows(replace(inputs, notes=()), lower_is_positive=lower)
    rule = Threshold(
        threshold=float(1 if threshold is None else threshold), lower_is_positive=lower
    )
    outcomes = task.outcomes_under(rule, rows.scores, rows, inputs, design)
    described = "The decisions that were given." if threshold is None else rule.describe()
    return replace(outcomes, notes=outcomes.notes + rows.reading.notes), described


def _fingerprint(inputs: Inputs, outcomes: Outcomes) -> str:
    """Digest every column that was given. Sets and masks were digested as they were read."""
    columns = dict(inputs.columns)
    if outcomes.fingerprint is None:
        columns |= {"labels": inputs.y_true, "scores": inputs.y_score}
    digests = (f"{role}:{_digest_of(columns[role])}" for role in sorted(columns))
    return digest(outcomes.fingerprint or "", *digests)


def _digest_of(column: Any) -> str:
    """Go by the values, whatever the type that holds them and the order of a frame's columns."""
    if isinstance(column, Mapping):  # several losses, by name
        return digest(*(f"{name}:{_digest_of(column[name])}" for name in sorted(column)))
    cells = np.asarray(column)
    if cells.ndim == 2 and (header := column_names(column)):
        cells = cells[:, np.argsort(list(map(str, header)))]
    cells = np.ravel(cells)
    if cells.dtype.kind in "biuf":
        return digest(cells.astype(np.float64))
    values, codes = factorize(cells, "A column")
    names, positions = np.unique(list(map(str, values)), return_inverse=True)
    return digest(*names, positions[codes].astype(np.int64))


def _are_its_own_rows(cert: Certificate, whole: Measured) -> bool:
    """Go by counts where there is no fingerprint, as that of many rows depends on their bins."""
    if whole.outcomes.fingerprint is not None:
        return whole.outcomes.fingerprint == cert.fingerprint
    pairs = [(cert, whole)]
    if cert.rule.lists_parts and "pool" not in cert.counts:
        by_name = {part.outcomes.name: part for part in whole.parts}
        pairs = [(part, by_name[part.name]) for part in cert.parts if part.certified]
    for made, now in pairs:
        if any(made.counts.get(n) != now.outcomes.counts.get(n) for n in ("rows", "positives")):
            return False
        # A study's estimates are from only some of its labels.
        for name in () if "pool" in cert.counts else made.estimates.keys() & now.measures.keys():
            if abs((made.estimates[name] or 0) - (now.measures[name].estimate or 0)) > 1e-8:
                return False
    return True


def _decisions(values: Any, pos_label: Any, name: str) -> Bools:
    """Which rows are flagged. That may be said in the labels' own words."""
    column = as_column(values, name)
    try:
        flagged, coding = as_labels(column, None, name)
    except InputError:
        if pos_label is None or column.dtype.kind == "f":
            raise
        return as_labels(column, pos_label, name, complete=False)[0]
    if pos_label is not None and None in map(yes_or_no, coding.values):  # such as pass and fail
        return as_labels(column, pos_label, name, complete=False)[0]
    check_decisions(coding.values, pos_label)
    return flagged


def _as_scores(decisions: Any, pos_label: Any) -> Floats:
    """Turn decisions into scores of 1 and 0. A row that was not sampled may have none."""
    column = as_column(decisions, "y_score")
    known, scores = has_label(column), np.full(len(column), np.nan)
    if column.dtype.kind == "f" and not np.isin(column[known], (-1, 0, 1)).all():
        raise InputError(
            "With no threshold, the scores must be decisions, such as 1 and 0. Give the threshold."
        )
    scores[known] = _decisions(column[known], pos_label, "y_score")
    return scores


def _baseline(values: Any, pos_label: Any, rule: Any) -> Any:
    """As booleans. A row that was not sampled may have none."""
    column = as_column(values, "baseline")
    if isinstance(rule, Certificate) and column.dtype == bool:
        pos_label = None
    known = has_label(column)
    flagged = np.full(len(column), None, dtype=object)
    flagged[known] = _decisions(column[known], pos_label, "baseline").tolist()
    return flagged.astype(bool) if known.all() else flagged
