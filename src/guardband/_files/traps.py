"""What a file itself shows about whether its labelled rows are a plain random sample."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from guardband._base.errors import InputError, show
from guardband._base.groups import positions_by_text, text_of
from guardband._base.labels import is_positive
from guardband._base.types import Bools, Floats, Ints
from guardband._certificate import deciding
from guardband._certificate.contents import Contents
from guardband._certificate.vocabulary import goals_in
from guardband._data.design import Design, Weighted
from guardband._data.rates import Rates, about_scores
from guardband._data.requirements import Shape
from guardband._explain import cautions, label_rates
from guardband._files import names
from guardband._files.cells import is_absent, is_number
from guardband._files.reader import Block, Reader
from guardband._files.sheet import coded

_WEIGHT_WORDS = {"weight", "weights", "wt", "ipw", "amount", "amt"}
_UNIT_WORDS = {"id", "uuid", "mrn", "customer", "client", "patient", "user", "account", "subject"}
_UNIT_WORDS |= {"document", "doc", "session", "slide", "image", "question", "query", "author"}
_FEWEST_UNITS = 20  # a column with fewer values names groups, or versions
_ROWS_LOOKED_AT = 300_000


def unused_columns(reader: Reader, design: Design) -> list[str]:
    """Warnings of a column that looks like a weight, or like an id that several rows share."""
    sheet, found = reader.sheets[0], {}
    used = {index for own in reader.positions(sheet).values() for index in own}
    for index, name in enumerate(sheet.columns):
        words = names.words(name) if index not in used and sheet.head is not None else set()
        role = "weight" if words & _WEIGHT_WORDS else "unit" if words & _UNIT_WORDS else None
        if role is None or role in reader.columns or role in found or sheet.head is None:
            continue
        try:
            cells = coded(sheet.cells(sheet.head, index))
        except InputError:  # a column that cannot be read matters only if it is used
            continue
        present = np.array([not is_absent(value) for value in cells.values])
        sizes = np.bincount(cells.codes)[present]
        values = [cells.values[code] for code in np.flatnonzero(present)[:100].tolist()]
        if role == "weight" and len(values) > 1 and all(map(is_number, values)):
            found[role] = (
                f"The column {show(name)} looks like a weight, and was not used: every row counts "
                "alike. For a promise by that amount add --weight and --cap. If it undoes a "
                "sampling rate, give the rates with --sampled."
            )
        elif role == "unit" and are_repeated_ids(sizes):
            remedy = "Add --unit and --cap."
            if getattr(design, "sampled", None) or getattr(design, "prevalence", None):
                remedy = "Keep one row of each, picked at random with no regard to its label."
            found[role] = f"{repeated_id(name, int(sizes.max()))} {remedy}"
    return list(found.values())


def are_repeated_ids(sizes: Ints) -> bool:
    """From how many rows have each value."""
    return _FEWEST_UNITS <= len(sizes) <= 0.95 * sizes.sum()


def repeated_id(column: str, most: int) -> str:
    return (
        f"The column {show(column)} looks like an id, and up to {most:,} rows share one. The "
        "promise needs independent rows, which such rows seldom are."
    )


def blank_scores(counts: Mapping[str, int], reader: Reader, positive: str | None) -> list[str]:
    blank = reader.without_score.total()
    if not blank or len(reader.columns["score"]) > 1 or "positives" not in counts:
        return []
    positives = sum(n for label, n in reader.without_score.items() if is_positive(label, positive))
    share = counts["positives"] / counts["rows"]
    return list(filter(None, [cautions.of_blank_scores(blank, positives, share)]))


@dataclass(frozen=True)
class Labelling:
    """The scores of a file's rows, or of a random share of them, and which have a label."""

    scores: Floats
    labelled: Bools
    groups: Ints
    group_names: list[object]

    @classmethod
    def of(cls, reader: Reader, rows: int, *, lower_is_positive: bool) -> "Labelling | None":
        """It reads the files again, if some labels are blank. ``rows`` is how many were used."""
        if (
            reader.left_out == reader.without_score.total()
            or reader.request.sets
            or reader.request.tiers
        ):
            return None
        rng = np.random.default_rng(0)
        share = _ROWS_LOOKED_AT / (rows + reader.left_out)
        block = Block.joined(
            b.take(b.has("score") & (rng.random(b.rows) < share)) for b in reader.blocks()
        )
        scores = block["score"].min(axis=1) if lower_is_positive else block["score"].max(axis=1)
        groups = block.get("group", np.zeros((block.rows, 1), dtype=np.intp))[:, 0]
        return cls(
            scores.astype(np.float64), block.has("label"), groups, reader.categories["group"].values
        )

    def bias(self, cert: Contents) -> str | None:
        """Why the promise is void, if labels depend on the score among the rows that it counts."""
        design = cert.design if isinstance(cert.design, Weighted) else Weighted()
        if design.prevalence:
            return None
        rates = Rates.parse(design.sampled or "100%")
        problem = (
            "do not fit the rates in --sampled, among"
            if design.sampled
            else "are no random sample of"
        )
        for part, members in self._by_part(cert):
            scores, labelled = self.scores[members], self.labelled[members]
            for goal in goals_in(part):
                counted = np.ones(len(scores), dtype=bool)
                if goal.shape in (Shape.TOP, Shape.BOTTOM):
                    if not part.certified:
                        continue
                    flagged = deciding.decide(deciding.usable_rule(part, False), scores).values
                    counted = flagged if goal.shape is Shape.TOP else ~flagged
                if label_rates.misfit(rates, scores[counted], labelled[counted]):
                    where = f"in the group {show(part.name)} " if cert.rule.takes_groups else ""
                    return (
                        f"The labelled rows {where}{problem} those that "
                        f"{goal.requirement.metric} counts. "
                        f"{label_rates.described(scores, labelled)}"
                    )
        return None

    def bias_in_all(
        self, declared: Design, effect: str, *, of_decisions: bool = False
    ) -> str | None:
        """As `bias`, for metrics that between them count every row."""
        design = declared if isinstance(declared, Weighted) else Weighted()
        sampled = design.sampled or "100%"
        rates = Rates.parse(about_scores(sampled) if of_decisions else sampled)
        if design.prevalence or not label_rates.misfit(rates, self.scores, self.labelled):
            return None
        problem = "do not fit the rates in --sampled" if design.sampled else "are no random sample"
        rates_seen = label_rates.described(self.scores, self.labelled)
        if of_decisions:
            rates_seen = label_rates.described_by_decision(self.scores > 0, self.labelled)
        return f"The labelled rows {problem}, so {effect}. {rates_seen}"

    def _by_part(self, cert: Contents) -> list[tuple[Contents, Bools | slice]]:
        if cert.rule.part_noun != "group":
            return [(part, slice(None)) for part in cert.parts or [cert]]
        known = positions_by_text([part.name for part in cert.parts])
        positions = np.array([*(known.get(text_of(n), -1) for n in self.group_names), -1])[
            self.groups
        ]
        return [(part, positions == index) for index, part in enumerate(cert.parts)]
