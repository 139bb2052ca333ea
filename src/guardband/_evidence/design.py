"""The sampling design: how the rows came to be, how they count, and what that assumes."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from guardband._core.errors import percent
from guardband._core.requirements import Goal, Requirement
from guardband._core.types import Scalar
from guardband._core.vocabulary import AMOUNTS, Nouns, limit_in_words, rounded_percent
from guardband.tables import Table


class Design:
    """What a promise rests on. Each subclass is a dataclass, whose fields are stored.

    The defaults here are those of a plain random sample.
    """

    kind: str
    # What a user can declare about the sampling. `chances`, `weights` and `units` name columns.
    sampled: str | None = None
    chances: str | None = None
    lowest_rate: float | None = None
    prevalence: float | Mapping[str, float] | None = None
    weights: str | None = None
    units: str | None = None

    _measures_shares: ClassVar[bool] = True  # as opposed to mean losses on a scale of their own
    has_approximate_curve: ClassVar[bool] = False  # its plotted bounds use the normal approximation
    risk_note: ClassVar[str] = ""  # how to read the plot of the risk
    can_be_sampled: ClassVar[bool] = True  # new rows for it may come with rates of their own
    groups_add_up: ClassVar[bool] = True  # the groups' tables sum to that of the population
    # Whether the rows are spread like those that the rule will meet, as a drift reference must be.
    mirrors_population: ClassVar[bool] = False

    @classmethod
    def matches(cls, fields: Mapping[str, Any]) -> bool:
        """Whether stored fields describe a design of this class."""
        return bool(fields["kind"] == cls.kind)

    @property
    def is_sampled(self) -> bool:
        return self.sampled is not None or self.chances is not None

    def how_rows_were_kept(self, nouns: Nouns) -> str:
        """State the assumption of a design that `is_sampled`."""
        if self.lowest_rate is None:
            return f"Each {nouns.row} was kept by chance, at these rates: {self.sampled}."
        return (
            f"Each {nouns.row} was kept with the chance in its {self.chances}, and none could have "
            f"had less than {percent(self.lowest_rate)}."
        )

    def for_group(self, name: Scalar | None) -> Self:
        """Return the design of one group's rows, or with None of rows that have no groups."""
        return self

    def as_tested(self, goals: Sequence[Goal]) -> tuple[Goal, ...]:
        """Return the goals in the form in which this design tests them."""
        return tuple(goals)

    def as_asked(self, requirement: Requirement) -> Requirement:
        """Return a requirement as the user wrote it, if it is stored in another form."""
        return requirement

    def is_share(self, metric: str) -> bool:
        return self._measures_shares and metric not in AMOUNTS

    def figure(self, metric: str, value: float | None) -> str:
        """Write an estimate of a metric."""
        if value is None:
            return "undefined"
        if self.is_share(metric):
            return rounded_percent(value)
        return f"{value:,.1f}" if value >= 100 else f"{value:.4g}"

    def claim(self, subject: str, requirement: Requirement, nouns: Nouns) -> str:
        """Write a requirement as a clause of the headline. ``subject`` is its metric in words."""
        each = requirement.each
        limit = limit_in_words(each, self.is_share(each.metric))
        if requirement.among is None:
            return f"{self.qualified(subject, requirement.metric, nouns)} is {limit}"
        share = limit_in_words(requirement, is_share=True)
        if not self.is_share(each.metric):
            subject = f"the number of {subject}"
        return f"{subject} is {limit} in {share} of {self.judged(each.metric, nouns)}"

    def judged(self, metric: str, nouns: Nouns) -> str:
        """Name what a requirement on most rows or units is about, as in "90% of images"."""
        return f"{nouns.row}s"

    def qualified(self, subject: str, metric: str, nouns: Nouns) -> str:
        """Add to the subject of a claim how it is averaged or weighted."""
        return subject

    def qualifies_alike(self, metric: str) -> bool:
        """Whether this metric is qualified as the others are, so that an audit says it once."""
        return False

    def averaging(self, nouns: Nouns) -> str | None:
        """Say in a few words how estimates are averaged, if rows do not simply count alike."""
        return None

    def independent_draws(self, nouns: Nouns) -> str:
        """Name what must be independent draws, as the subject of a sentence."""
        if self.units is None:
            return f"The {nouns.row}s"
        return "The units" if self.units == "unit" else f"The units, one for each {self.units},"

    def assumptions(self, nouns: Nouns) -> list[str]:
        """List what is assumed beyond independent draws."""
        if self.is_sampled:
            return [self.how_rows_were_kept(nouns)]
        return [] if self.units is None else [f"All of a unit's {nouns.row}s are here."]

    def table_note(self, table: Table, nouns: Nouns, *, is_adjusted: bool) -> str:
        """Say what the cells of a confusion table count, if not one for each row.

        ``is_adjusted`` is whether the table allows for a cap on units, or a declared prevalence.
        """
        return ""

    def describe_mean_loss(self, goal: Goal, subject: str, mean_loss: float) -> str:
        """Write a monitor's mean loss in terms of the metric, where one gives the other."""
        return f"{subject} at {self.figure(goal.requirement.metric, goal.value_at(mean_loss))}"

    @property
    def safest_has_loss(self) -> bool:
        """Whether even the safest candidate can have a loss, so that CRC may certify nothing."""
        return False
