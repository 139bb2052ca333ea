"""Choosing the argument for some rows, by how they were labelled and never by their labels."""

from dataclasses import dataclass, replace

import numpy as np

from guardband._core.types import Array, Bools, Floats, Ints
from guardband._evidence.rates import Rates
from guardband._stats import corrected_mean, seeding
from guardband._stats.corrected_mean import JUDGE_WEIGHT, WeightedMean
from guardband._stats.intervals import Measure, Share
from guardband._stats.stratified import RANGES, Side, StratifiedRate

_LARGEST_PILOT, _SMALLEST_PILOT = 400, 5
# The best cut leaves a share above it that lies between the rate and a half.
_TOWARD_THE_RATE = 0.92


@dataclass(frozen=True)
class Ratings:
    """Rows with their labels in [0, 1], NaN where nobody looked, and how they were picked."""

    human: Floats
    judges: Floats  # rows × none, one, or for a difference the new and the old. A blank is −∞.
    is_pass_or_fail: bool
    units: Ints | None = None
    chances: Floats | None = None
    lowest_rate: float = 1.0
    rates: Rates | None = None  # if the chances follow from this judge's values
    seed: int = 0

    @property
    def labelled(self) -> Bools:
        return ~np.isnan(self.human)

    @property
    def has_verdicts(self) -> bool:
        return bool(self.judges.size and np.isin(self.judges, (-np.inf, 0, 1)).all())

    @property
    def has_two_sides(self) -> bool:
        """Whether the rows suit the exact test on the two sides of a cut."""
        if not self.is_pass_or_fail or self.units is not None or self.judges.shape[1] != 1:
            return False
        return self.chances is None or (self.rates is not None and len(self.rates.edges) == 1)

    @property
    def has_counts_only(self) -> bool:
        """Whether the interval comes from exact tests on counts, with no Dirichlet test."""
        is_plain = self.is_pass_or_fail and self.units is None and self.chances is None
        return is_plain or self.has_two_sides

    def without_judge(self) -> "Ratings":
        return replace(self, judges=self.judges[:, :0], rates=None)

    def take(self, members: Bools) -> "Ratings":
        units = (
            None if self.units is None else np.unique(self.units[members], return_inverse=True)[1]
        )
        chances = None if self.chances is None else self.chances[members]
        human, judges = self.human[members], self.judges[members]
        return replace(self, human=human, judges=judges, units=units, chances=chances)

    def unit_means(self, values: Floats) -> Floats:
        """Average each unit's values, apart from NaN. Without units, each row is one."""
        if self.units is None:
            return values
        known = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return np.bincount(self.units, np.nan_to_num(values)) / np.bincount(self.units, known)

    def shuffled(self, positions: Ints) -> Ints:
        return seeding.generator(self.seed, self.human, self.judges).permutation(positions)


def measure(rows: Ratings) -> Measure:
    if rows.labelled.all():
        rows = rows.without_judge()
    if rows.has_two_sides and (found := _on_two_sides(rows)):
        return found
    return _in_blocks(rows) if rows.chances is None else _weighted(rows, rows.chances)


def _on_two_sides(rows: Ratings) -> Measure | None:
    judge, labelled = rows.judges[:, 0], rows.labelled
    used, chances = np.ones(len(judge), dtype=bool), None
    if rows.rates is not None:
        cuts, chances = [rows.rates.edges[0]] * len(RANGES), rows.rates.positives
    elif rows.has_verdicts:
        cuts = [0.5] * len(RANGES)
    else:
        pilot = _pilot(rows.shuffled(np.flatnonzero(~labelled)), 0.2)
        if not len(pilot):
            return None
        used[pilot], values = False, np.sort(judge[pilot])
        above = 1 - values.searchsorted(values) / len(values)
        above[above == 1] = np.inf  # such a cut would part nothing
        wanted = (0.5 + _TOWARD_THE_RATE * (sum(each) / 2 - 0.5) for each in RANGES)
        cuts = [values[np.abs(above - share).argmin()] for share in wanted]
    below_chance, above_chance = chances or [float(labelled[used].mean())] * 2

    def side(members: Bools, chance: float) -> Side:
        marks = (members, members & labelled, members & (rows.human == 1))
        size, with_label, passed = (int(np.count_nonzero(each & used)) for each in marks)
        return Side(size, with_label, passed, chance)

    return StratifiedRate(
        [(side(judge < cut, below_chance), side(judge >= cut, above_chance)) for cut in cuts]
    )


def _in_blocks(rows: Ratings) -> Measure:
    human = rows.unit_means(rows.human)
    labelled = ~np.isnan(human)
    others = rows.shuffled(np.flatnonzero(~labelled))
    pilot = others[:0] if rows.has_verdicts else _pilot(others, 0.2)
    if (judge := _scaled_judge(rows, pilot)) is None:
        return Share.mean_of(human[labelled])
    judge = rows.unit_means(judge)
    return corrected_mean.in_blocks(human[labelled], judge[labelled], judge[others[len(pilot) :]])


def _weighted(rows: Ratings, chances: Floats) -> Measure:
    weights: Floats = np.where(rows.labelled, 1 / chances, 0)
    units = rows.shuffled(np.arange(len(rows.unit_means(weights))))
    pilot = _pilot(units, 0.02) if rows.judges.size else units[:0]
    correction, least, most = np.zeros(len(weights)), 0.0, 0.0
    if len(pilot) and (judge := _scaled_judge(rows, pilot)) is not None:
        centre = float(rows.unit_means(judge)[pilot].mean())
        correction[:] = JUDGE_WEIGHT * (judge - centre)
        least, most = -JUDGE_WEIGHT * centre, JUDGE_WEIGHT * (1 - centre)
    totals: Floats = correction + weights * (np.nan_to_num(rows.human) - correction)
    totals, weights = (rows.unit_means(each)[units[len(pilot) :]] for each in (totals, weights))
    return WeightedMean(totals, weights, 1 / rows.lowest_rate, (least, most))


def _pilot(shuffled: Ints, share: float) -> Ints:
    """Take a few rows or units, which set the judge's cut or scale and are then dropped."""
    size = min(int(share * len(shuffled)), _LARGEST_PILOT)
    return shuffled[: size if size >= _SMALLEST_PILOT else 0]


def _scaled_judge(rows: Ratings, pilot: Ints) -> Floats | None:
    """Put the judge on [0, 1], or return None if there is none or the pilot shows no scale."""
    seen: Array = rows.judges[pilot if rows.units is None else np.isin(rows.units, pilot)]
    seen = np.array([0, 1]) if rows.has_verdicts else seen[np.isfinite(seen)]
    if not seen.size or seen.min() == seen.max():
        return None
    scaled = ((rows.judges - seen.min()) / np.ptp(seen)).clip(0, 1)
    return np.asarray(scaled[:, 0] if scaled.shape[1] == 1 else (1 + scaled @ [1, -1]) / 2)
