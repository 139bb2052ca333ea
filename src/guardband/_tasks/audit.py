"""How good a rule is that was fixed beforehand, and whether it is better than another."""

import math
import numbers
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from guardband._base import options
from guardband._base.arrays import as_column, same_length
from guardband._base.atomic import write_text
from guardband._base.errors import CertificateWarning, InputError, show
from guardband._base.groups import text_of
from guardband._base.labels import as_labels, check_decisions
from guardband._base.types import Bools, Floats
from guardband._certificate import deciding, findings
from guardband._certificate.findings import Check, Findings, Verdict
from guardband._certificate.rules import Bands, ByClass, Candidate, Threshold, Tiers
from guardband._certificate.vocabulary import VOCABULARIES, cost_in
from guardband._data.columns import Columns, checked_columns, has_label, labelled_only
from guardband._data.design import ChosenRows, Design, Sets, Weighted
from guardband._data.rates import about_scores
from guardband._data.requirements import Goal, Require, Requirement, goals_of, listed, parsed
from guardband._result import Certificate
from guardband._routes.intervals import Measure, Unpaired
from guardband._tasks import audit_checks, audit_rows, new_rows
from guardband._tasks.audit_rows import OneScore, Sample
from guardband._tasks.declared import Declared
from guardband._tasks.writeup import terms_of
from guardband.tables._ratio import METRICS

_USUAL = {name: ratio for name, ratio in METRICS.items() if name != "prevalence"}
_SAME_ROWS = (
    "These look like the rows that the certificate was made from. Its threshold was chosen on "
    "them, so the intervals flatter it and do not hold. Audit it on fresh rows."
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Audit(Findings):
    """What `audit` found: ``intervals`` and ``estimates`` by metric, the ``table``, and with
    requirements a ``verdict``. ``parts`` has the same for each group. See docs/audit.md.
    """

    __module__ = "guardband"

    parts: tuple["Audit", ...] = ()

    def plot(self, ax: Any = None) -> Any:
        """Draw the intervals as a forest plot. Returns the axes."""
        from guardband._report.audit_plots import forest

        return forest(self, ax)

    def report(self, path: str | os.PathLike[str] | None = None) -> str:
        """Returns a self-contained HTML report, and also writes it to ``path`` if given."""
        from guardband._report.html import audit_page

        text = audit_page(self)
        if path is not None:
            write_text(path, text)
        return text

    def __str__(self) -> str:
        return findings.text(self)

    def __repr__(self) -> str:
        return f"<Audit: {findings.status(self)}: {findings.headline(self)}>"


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
    sampled: str | None = None,
    prevalence: Any = None,
    weights: Any = None,
    units: Any = None,
    cap: float | None = None,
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
        it must hold in each.
    baseline, margin
        The old rule's decision for each row, True for flagged, and by how much the new one may be
        worse. One number is a margin for recall and for specificity; a dict names the metrics.
    groups, pos_label, sampled, prevalence, weights, units, cap, lower_is_positive, model
        As for `certify`. With a certificate, each defaults to its own.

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
    delta = options.delta_of(confidence)
    declared = Declared(
        sampled=sampled, prevalence=prevalence, weights=weights, units=units, cap=cap
    )
    if baseline is not None:
        baseline = _baseline(baseline, threshold, pos_label)
    given = _Given(y_true, y_score, groups, baseline, declared)
    if isinstance(threshold, Certificate):
        own = {"pos_label": pos_label, "lower_is_positive": lower_is_positive or None}
        options.unused("with a certificate", **own)
        sample, asked, fields = _of_certificate(threshold, given, require)
        in_each = threshold.rule.part_noun in ("group", "class", "label") or require is not None
    else:
        lower = options.flag(lower_is_positive, "lower_is_positive")
        sample, asked, fields = _of_threshold(threshold, given, require, pos_label, lower)
        in_each = True
    judged = sample.parts if sample.parts and (in_each or not sample.measures) else [sample]
    margins = audit_checks.margins(margin, baseline, judged[0], fields["task"])
    checks = audit_checks.checks(judged, asked, margins, delta)
    if fields.get("warnings"):
        warnings.warn(_SAME_ROWS, CertificateWarning, stacklevel=2)
        checks = [replace(check, verdict="undecided") for check in checks]
    common = {name: fields.pop(name) for name in ("task", "design", "terms")}
    return _written(
        sample,
        checks,
        delta,
        common,
        model=options.model_name(model) or getattr(threshold, "model", None),
        **fields,
    )


@dataclass(frozen=True)
class _Given:
    y_true: Any
    y_score: Any
    groups: Any
    baseline: Any
    declared: Declared

    def labelled(self) -> "_Given":
        """If the rows were sampled, one with no label was not kept."""
        if self.declared.sampled is None:
            return self
        columns = self.y_score, self.groups, self.baseline, self.declared.weights
        y_true, y_score, groups, baseline, weights = labelled_only(self.y_true, *columns)
        return _Given(y_true, y_score, groups, baseline, replace(self.declared, weights=weights))

    def one_score(
        self, rows: Columns, flagged: Any, design: Design, metrics: Any, lower: bool
    ) -> OneScore:
        old = None if self.baseline is None else as_labels(self.baseline, None, "baseline")[0]
        for name, column in (("baseline", old), ("groups", self.groups)):
            same_length(y_true=rows.labels, **{name: rows.labels if column is None else column})
        oriented = replace(rows, scores=0.0 - rows.scores) if lower else rows
        return OneScore(oriented, flagged, old, design, metrics, lower)


def _of_threshold(
    threshold: Any, given: _Given, require: Require | None, pos_label: Any, lower: bool
) -> tuple[Sample, Sequence[Requirement], dict[str, Any]]:
    goals = () if require is None else goals_of(require)
    declared = given.declared
    if threshold is None:
        options.unused("without a threshold", lower_is_positive=lower or None)
        if isinstance(declared.sampled, str):
            declared = replace(declared, sampled=about_scores(declared.sampled))
    elif not isinstance(threshold, numbers.Real) or not math.isfinite(threshold):
        raise InputError(f"threshold must be a number or a certificate, not {show(threshold)}.")
    design = counted_as = declared.design()
    if isinstance(design, Weighted):
        design = replace(design, sampled=given.declared.sampled)  # in the caller's own words
    given = given.labelled()
    y_score = given.y_score if threshold is not None else _as_scores(given.y_score, pos_label)
    weights, units = given.declared.weights, given.declared.units
    rows = checked_columns(
        given.y_true, y_score, pos_label, None, weights, units, lower_is_positive=lower
    )
    rule = Threshold(
        threshold=float(1 if threshold is None else threshold), lower_is_positive=lower
    )
    flagged = deciding.decide(rule, rows.scores).values
    one_score = given.one_score(rows, flagged, counted_as, _metrics(_USUAL, goals), lower)
    sample = audit_rows.of_threshold(one_score, rule.threshold or 0.0, given.groups)
    described = rule.describe()
    if threshold is None:
        parts = [replace(part, threshold=None, profile=None) for part in sample.parts]
        sample = replace(sample, threshold=None, profile=None, parts=parts)
        described = "The decisions that were given."
    fields = {"task": "binary", "design": design, "terms": terms_of(goals), "rule": described}
    fields["part_noun"] = "group" if sample.parts else None
    sample = replace(sample, notes=sample.notes + rows.record.notes)
    return sample, [goal.requirement for goal in goals], fields


def _decisions(values: Any, pos_label: Any, name: str) -> Bools:
    """Which rows are flagged. That may be said in the labels' own words."""
    column = as_column(values, name)
    try:
        flagged, coding = as_labels(column, None, name)
    except InputError:
        if pos_label is None or column.dtype.kind == "f":
            raise
        return as_labels(column, pos_label, name, complete=False)[0]
    check_decisions(coding.values, pos_label)
    return flagged


def _as_scores(decisions: Any, pos_label: Any) -> Floats:
    column = as_column(decisions, "y_score")
    if column.dtype.kind == "f" and not np.isin(column, (-1, 0, 1)).all():
        raise InputError(
            "With no threshold, the scores must be decisions, such as 1 and 0. Give the threshold."
        )
    return _decisions(column, pos_label, "y_score").astype(np.float64)


def _baseline(values: Any, rule: Any, pos_label: Any) -> Any:
    """As booleans. A row that was not sampled may have none."""
    column = as_column(values, "baseline")
    if isinstance(rule, Certificate) and column.dtype != bool:
        pos_label = rule.settings.get("pos_label")
    known = has_label(column)
    flagged = np.full(len(column), None, dtype=object)
    flagged[known] = _decisions(column[known], pos_label, "baseline").tolist()
    return flagged.astype(bool) if known.all() else flagged


def _of_certificate(
    cert: Certificate, given: _Given, require: Require | None
) -> tuple[Sample, Sequence[Requirement], dict[str, Any]]:
    if isinstance(cert.rule, Candidate):
        raise InputError(
            "This certificate is about your own loss. Monitor it, or bound its new losses with "
            "guardband.bounds."
        )
    promised = [promise.requirement for promise in new_rows.promises(cert)]
    asked = list(dict.fromkeys(promised)) if require is None else listed(require)
    caps = [each for each in map(parsed, asked) if each.metric == "reviewed"]
    others = [each for each in asked if parsed(each).metric != "reviewed"]
    metrics = VOCABULARIES[cert.task].metrics
    goals = goals_of(others, metrics, cost_in(cert)) if others else ()
    fields: dict[str, Any] = {"task": cert.task, "design": cert.design}
    if isinstance(cert.rule, Tiers) or isinstance(cert.design, Sets):
        unused = {**vars(given.declared), "groups": given.groups, "baseline": given.baseline}
        options.unused("with this certificate", **unused)
    if isinstance(cert.rule, Tiers):
        sample = audit_rows.of_tiers(cert, cert.rule, given.y_true, given.y_score)
        are_the_same = _look_the_same(cert, sample)
    elif isinstance(cert.design, Sets):
        rule = deciding.usable_rule(cert, False)
        sample, fingerprint = audit_rows.of_sets(
            cert, rule, cert.design, goals, given.y_true, given.y_score
        )
        are_the_same = fingerprint == cert.fingerprint
    else:
        given = replace(given, declared=given.declared.or_else(cert.design))
        fields["design"] = given.declared.design_like(cert.design)
        sample = _of_scores(cert, given.labelled(), fields["design"], goals)
        are_the_same = _look_the_same(cert, sample)
    fields["terms"] = {**cert.terms, **terms_of(goals)}
    fields["rule"] = "That of the certificate." if cert.rule.takes_groups else cert.rule.describe()
    fields["part_noun"] = (cert.rule.part_noun or "group") if sample.parts else None
    fields["warnings"] = (_SAME_ROWS,) if are_the_same else ()
    return sample, [*(goal.requirement for goal in goals), *caps], fields


def _of_scores(cert: Certificate, given: _Given, design: Design, goals: Sequence[Goal]) -> Sample:
    own_groups = given.groups if cert.rule.takes_groups or cert.rule.allows_groups else None
    rule = deciding.usable_rule(cert, own_groups is not None)
    read = new_rows.scored(cert, rule, given.y_true, given.y_score, own_groups, given.declared)
    lower = rule.lower_is_positive
    flagged = np.zeros(len(read.rows.labels), dtype=bool)
    if isinstance(rule, Bands | ByClass) and own_groups is None:
        options.unused("with this certificate", groups=given.groups)
    if isinstance(rule, Bands):
        options.unused("for triage", baseline=given.baseline)
        rows = given.one_score(read.rows, flagged, design.for_group(None), {}, lower)
        return audit_rows.of_bands(rows, rule, goals)
    cutoffs = np.array([*rule.cutoffs, cert.threshold], dtype=np.float64)
    own = cutoffs[-1] if read.part_of_row is None else cutoffs[read.part_of_row]
    flagged = read.rows.scores <= own if lower else read.rows.scores >= own
    usual = _USUAL
    if cert.task == "selective":
        usual = {name: VOCABULARIES[cert.task].metrics[name] for name in ("accuracy", "accepted")}
    rows = given.one_score(read.rows, flagged, design, _metrics(usual, goals), lower)
    return audit_rows.of_certificate(cert, rule, read, rows, given.groups)


def _metrics(usual: Mapping[str, Any], goals: Sequence[Goal]) -> dict[str, Any]:
    return {**usual, **{goal.requirement.metric: goal.metric for goal in goals}}


def _look_the_same(cert: Certificate, sample: Sample) -> bool:
    """By what they count, as a fingerprint of many rows depends on how they were binned."""
    pairs: list[tuple[Certificate, Sample]] = [(cert, sample)]
    if isinstance(cert.design, ChosenRows):  # its estimates are from only some of its labels
        return all(cert.counts[name] == sample.counts[name] for name in ("rows", "positives"))
    if cert.rule.part_noun in ("group", "class"):
        by_name = {text_of(part.name): part for part in sample.parts}
        pairs = [(part, by_name[text_of(part.name)]) for part in cert.parts if part.certified]
    for made, now in pairs:
        counts = [(made.counts.get(name), now.counts.get(name)) for name in ("rows", "positives")]
        shared = made.estimates.keys() & now.measures.keys()
        figures = [(made.estimates[name] or 0, now.measures[name].estimate or 0) for name in shared]
        if any(a != b for a, b in counts) or any(abs(a - b) > 1e-8 for a, b in figures):
            return False
    return True


def _written(
    sample: Sample, checks: Sequence[Check], delta: float, common: dict[str, Any], **fields: Any
) -> Audit:
    def two_sided(measures: Mapping[str, Measure]) -> dict[str, tuple[float, float]]:
        return {name: (m.low(delta / 2), m.high(delta / 2)) for name, m in measures.items()}

    by_part: dict[Any, list[Check]] = {}
    for check in checks:
        by_part.setdefault(check.part, []).append(check)
    verdicts = {check.verdict for check in checks}
    worst_first: tuple[Verdict, ...] = ("broken", "undecided", "holds")
    return Audit(
        verdict=next((each for each in worst_first if each in verdicts), None),
        checks=tuple(checks),
        confidence=options.confidence_of(delta),
        name=sample.name,
        threshold=sample.threshold,
        counts=sample.counts,
        table=sample.table,
        estimates={name: each.estimate for name, each in sample.measures.items()},
        intervals=two_sided(sample.measures),
        baseline_estimates={name: each.estimate for name, each in sample.baseline.items()},
        differences=two_sided(sample.differences),
        unpaired=tuple(n for n, each in sample.differences.items() if isinstance(each, Unpaired)),
        parts=tuple(_written(p, by_part.get(p.name, ()), delta, common) for p in sample.parts),
        profile=sample.profile,
        notes=sample.notes,
        **common,
        **fields,
    )
