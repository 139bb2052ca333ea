"""Checks that the rows with a label are a sample as declared, where some have none."""

import numpy as np

from guardband._certificate.contents import Contents
from guardband._core.errors import show
from guardband._core.types import Bools, Floats
from guardband._evidence import label_rates
from guardband._evidence.chances import are_below
from guardband._evidence.rates import Rates, about_scores
from guardband._evidence.sample_record import Labelling
from guardband._explain.diagnosis import Refusal
from guardband._pipeline.checks.sample import Sample, counted_by
from guardband._rules.by_group import positions_among
from guardband._rules.language import Groups

OTHER_ESTIMATES_ARE_WRONG = (
    "Whether a row has a label depends on its score. Every row that the promise counts has one, "
    "but the table and the estimates of other metrics are wrong."
)
_FEW_BLANKS = 0.05  # of the rows of the units that have a label


def depend_on_the_score(sample: Sample) -> Refusal | None:
    """Refuse, unless the rows that the promise counts have no blank or fit the design themselves.

    Labels that go by class show as labels that go by score, but mostly outside the flagged rows.
    So a misfit among any labelled scores counts against any blank in the rows that are counted.
    """
    if (labelling := sample.record.labelling) is None:
        return None
    scores, labelled = sample.best(labelling.scores), labelling.is_labelled
    for part, members in _parts(sample, labelling):
        counted = [members]
        if part is not None and not sample.task.layout.has_tiers:
            goals = sample.task.goals_in(part)
            counted = [members & counted_by(part, goal, scores) for goal in goals]
        rows_to_test = [*counted, members & _within_labelled_scores(scores, members & labelled)]
        has_blanks = any((rows & ~labelled).any() for rows in counted)
        if has_blanks and any(_misfit(sample, labelling, rows) for rows in rows_to_test):
            is_group = part is not None and sample.cert and sample.cert.rule.part_noun == "group"
            where = f" in the group {show(part.name)}" if part and is_group else ""
            seen = label_rates.described(scores[members], labelled[members])
            return Refusal("biased_labels", _reason(sample, where, seen))
    return None


def split_units(sample: Sample) -> Refusal | None:
    """Labelling rows at random shrinks every unit, so that a cap scales them down less."""
    labelling = sample.record.labelling
    if labelling is None or labelling.units is None or sample.design.units is None:
        return None
    if sample.design.is_sampled:
        return None
    sizes, have = (np.bincount(labelling.units, rows) for rows in (None, labelling.is_labelled))
    cap = getattr(sample.design, "cap", None) or 0
    is_pooled = sample.design.weights is None and cap >= sizes.max()
    if is_pooled or have.sum() >= (1 - _FEW_BLANKS) * sizes[have > 0].sum():
        return None
    remedy = "Label every row of units picked at random."
    if sample.can_declare_rates:
        remedy = 'If rows were picked at random, give the rate that was set: --sampled "RATE".'
    return Refusal(
        "biased_labels",
        "Many units have labels for only some of their rows, which changes how much each counts "
        f"for. {remedy}",
    )


def _within_labelled_scores(scores: Floats, labelled: Bools) -> Bools:
    """Beyond these, nobody looked at any row, which says nothing of how labels go by class."""
    known = scores[labelled]
    low, high = known.min(initial=np.inf), known.max(initial=-np.inf)
    return np.asarray((scores >= low) & (scores <= high))


def _parts(sample: Sample, labelling: Labelling) -> list[tuple[Contents | None, Bools]]:
    cert, everything = sample.cert, np.ones(len(labelling.scores), dtype=bool)
    if cert is None:
        # Cases and controls are drawn within each group, at rates of its own.
        codes = labelling.group_codes if sample.design.prevalence else everything
        return [(None, codes == code) for code in np.unique(codes)]
    if cert.rule.part_noun != "group":
        return [(part, everything) for part in cert.parts or [cert]]
    groups = Groups(labelling.group_names, labelling.group_codes)
    positions = positions_among(cert.rule.part_names, groups)
    return [(part, np.asarray(positions == index)) for index, part in enumerate(cert.parts)]


def _misfit(sample: Sample, labelling: Labelling, rows: Bools) -> bool:
    scores, labelled = sample.best(labelling.scores[rows]), labelling.is_labelled[rows]
    if labelling.chances is not None and (lowest_rate := sample.design.lowest_rate):
        chances = labelling.chances[rows]
        return are_below(chances, lowest_rate) or (
            not np.isnan(chances).any() and label_rates.misfit_to_chances(chances, scores, labelled)
        )
    sampled = sample.design.sampled or "100%"
    rates = Rates.parse(about_scores(sampled) if sample.are_decisions else sampled)
    if sample.design.prevalence is None and rates.positives == rates.negatives:
        return label_rates.misfit(rates, scores, labelled, max(len(labelling.group_names), 1))
    if labelling.is_positive is None:
        return False
    declared = None if sample.design.prevalence else rates
    return label_rates.misfit_by_class(declared, scores, labelled, labelling.is_positive[rows])


def _reason(sample: Sample, where: str, seen: str) -> str:
    problem = "are no random sample"
    if sample.design.prevalence is not None:
        problem = "are no random cases and controls, as a prevalence needs"
    elif sample.design.sampled is not None:
        problem = "do not fit the declared rates"
    elif sample.design.chances is not None:
        return (
            f"The labelled rows{where} do not fit their chances, or some chance is below the "
            f"lowest rate. {seen} Give every row a chance of a label, and label those picked."
        )
    remedy = "Label a random sample of all the rows, or all of them."
    if sample.can_declare_rates:
        rows = "flagged" if sample.are_decisions else "score >= CUT"
        by_class = ', or "RATE of negatives"' if sample.task.has_score_designs else ""
        instead = " in place of the prevalence" if sample.design.prevalence else ""
        remedy = (
            "If they were picked at random, at rates set beforehand, give those with --sampled "
            f'(sampled=){instead}: "RATE of {rows}, RATE of the rest"{by_class}. '
            "For a column of chances, name it, and add --lowest-rate (lowest_rate=). "
            "Rates read off these rows would void the guarantee. If none were set, label a random "
            "sample."
        )
    return f"The labelled rows{where} {problem}. {'' if sample.are_decisions else seen} {remedy}"
