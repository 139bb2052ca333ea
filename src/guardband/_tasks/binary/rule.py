"""One threshold that holds in each of several groups."""

from collections.abc import Mapping
from dataclasses import dataclass

from guardband._core.frozen import Frozen
from guardband._core.types import Floats, Ints, Scalar
from guardband._rules.by_group import positions_among
from guardband._rules.language import Groups
from guardband._rules.threshold import Threshold


@dataclass(frozen=True, kw_only=True)
class Shared(Threshold):
    """One threshold for all rows. ``names`` lists the groups in which it was tested."""

    kind: str = "shared"
    names: tuple[Scalar, ...]

    part_noun = "group"
    lists_parts = True
    allows_groups = True

    @property
    def cutoffs(self) -> tuple[float | None, ...]:
        return (self.threshold,) * len(self.names)

    @property
    def part_names(self) -> tuple[Scalar, ...]:
        return self.names

    @property
    def by_part(self) -> Mapping[Scalar, float | None]:
        return Frozen(dict.fromkeys(self.names, self.threshold))

    def part_of_row(self, scores: Floats, groups: Groups | None) -> Ints | None:
        return positions_among(self.names, groups)
