"""A plan, and how it reads."""

import textwrap
from dataclasses import dataclass

from guardband._core.errors import percent
from guardband._core.requirements import Requirement


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How many labels a promise takes. Every figure is an estimate under ``assumption``.

    Attributes
    ----------
    possible, reason
        False, with the reason, if no table or no threshold on the assumed curve can meet it, or if
        a pilot shows that. Where a pilot cannot tell yet, it is True and ``rows`` is None.
    rows, rows_range
        The rows that give ``chance`` of a certificate whose threshold also keeps ``keep``. From a
        pilot, also a range; its upper end is None if no number of rows may do.
    fewest, fewest_rows
        The fewest rows counted by the metric with which a faultless model passes, and how many
        rows in all hold that many on average.
    n, chance_at_n, strictest
        If ``n`` was given: the chance with that many rows, and the hardest target they support.
    chances
        Pairs of a number of rows and its estimated chance.
    study_labels
        About how many labels a `Study` needs for the same, where that is clearly fewer.
    width, rows_without_judge
        For an estimate: the ``rows`` give an interval of this width on average, and with no judge
        it takes that many.
    noun
        What those numbers count: rows, sampled rows or units.
    """

    __module__ = "guardband"

    requirements: tuple[Requirement, ...]
    confidence: float
    chance: float
    prevalence: float
    possible: bool = True
    reason: str | None = None
    assumption: str | None = None
    auc: float | None = None
    keep: tuple[Requirement, ...] = ()
    rows: int | None = None
    rows_range: tuple[int | None, int | None] | None = None
    fewest: int
    fewest_rows: int
    n: int | None = None
    chance_at_n: float | None = None
    strictest: Requirement | None = None
    chances: tuple[tuple[int, float], ...] = ()
    noun: str = "rows"
    study_labels: int | None = None
    width: float | None = None
    rows_without_judge: int | None = None

    def __str__(self) -> str:
        asked = " and ".join(map(str, self.requirements))
        asked += f" at {percent(self.confidence)} confidence"
        keeping = ""
        if self.keep:
            keeping = f" with a threshold that keeps {' and '.join(map(str, self.keep))}"
        lines = []
        if self.width is not None:
            lines.append(
                f"Label about {self.rows:,} rows: the {percent(self.confidence)} interval is then "
                f"{self.width * 100:.12g} points wide on average."
            )
            if self.rows_without_judge is not None:
                lines[-1] += f" With no judge it takes about {self.rows_without_judge:,}."
        elif not self.possible:
            lines.append(f"Impossible: {self.reason}")
        elif self.reason is not None:
            lines.append(f"Cannot tell yet: {self.reason}")
        elif self.rows is not None:
            lines.append(
                f"Label about {self.rows:,} {self.noun}: the chance of certifying {asked}{keeping} "
                f"is then {percent(self.chance)}."
            )
        if self.rows_range is not None:
            low, high = self.rows_range
            span = f"from {low:,} {self.noun} up, with no upper end: the model may be too weak"
            if high is not None:
                span = f"from {low:,} to {high:,} {self.noun}"
            lines.append(f"The pilot leaves a range {span}.")
        if self.study_labels is not None:
            lines.append(
                "If you have scores for a pool several times that size, a study that chooses the "
                f"rows needs about {self.study_labels:,} labels: see guardband sample, or Study."
            )
        if self.n is not None and self.chance_at_n is not None:
            lines.append(
                f"With {self.n:,} {self.noun} the chance{keeping} is {self.chance_at_n:.0%}."
            )
            hardest = f"the hardest promise is about {self.strictest}"
            if self.strictest is None:
                hardest = "they support no promise"
            lines[-1] += f" For a chance of {percent(self.chance)}, {hardest}."
        if self.possible and self.noun == "rows" and self.width is None:
            lines.append(
                f"Even a faultless model needs {self.fewest:,} rows that count toward {asked}: "
                f"about {self.fewest_rows:,} in all at a prevalence of {self.prevalence:.3g}."
            )
        if self.assumption:
            lines.append(f"These are estimates, not guarantees. They assume {self.assumption}")
        elif self.possible:
            lines.append("For a real model, give its AUC, its precision and recall, or a pilot.")
        return "\n\n".join(textwrap.fill(line, 88) for line in lines)
