"""The known chance that a row was kept, by its score and its label, from text such as
"100% of score >= 0.5, 5% of the rest".
"""

import math
import re
from dataclasses import dataclass

import numpy as np

from guardband._core import validate
from guardband._core.errors import InputError, show
from guardband._core.scale import HalfType, round_up_to
from guardband._core.types import Bools, Floats, Ints

_EXAMPLES = 'such as "100% of score >= 0.5, 5% of the rest" or "10% of negatives"'
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,3})?"
_CLAUSE = re.compile(
    r"(?P<rate>all|none|[\d.]+(?:e-\d+)?(?: ?%| ?/ ?\d+| in \d+)?)(?: of)?(?: the| all)?"
    r"(?: (?P<who>rest|others?|rows|positives?|negatives?|right answers|wrong answers))?"
    r"(?: with| where| whose)?(?: (?P<scores>.*(?:score|confidence).*))?"
)
_CONDITION = re.compile(
    rf"(?:({_NUMBER}) ?(<=?) ?)?(?:scores?|confidence)(?: ?([<>]=?) ?({_NUMBER}))?"
)


@dataclass(frozen=True)
class Rates:
    """Band i holds the scores from ``edges[i − 1]`` up to, but not including, ``edges[i]``."""

    edges: tuple[float, ...] = ()
    negatives: tuple[float, ...] = (1.0,)  # the rate in each band
    positives: tuple[float, ...] = (1.0,)

    @classmethod
    def parse(cls, text: object, *, needs_the_rest: bool = False) -> "Rates":
        """A row has the rate of the first clause that names it. What none names was all kept.

        With ``needs_the_rest``, that is too much to assume of a class that is named in part.
        """
        if not isinstance(text, str):
            raise InputError(f"sampled must be text, {_EXAMPLES}, not {show(text)}.")
        tidy = " ".join(text.lower().replace("≥", ">=").replace("≤", "<=").split())
        if re.search(r"\d,\d", tidy):
            raise InputError(
                "In sampled, write numbers with no comma, and put a space between clauses."
            )
        clauses = [
            _Clause.parse(each) for each in re.split(r" ?[,;] ?(?:and )?| and (?=\S+ of )", tidy)
        ]
        edges = sorted(
            {end for each in clauses for end in (each.low, each.high) if math.isfinite(end)}
        )
        lowest = np.array([-np.inf, *edges])
        rates = np.full((2, len(lowest)), np.nan)
        for clause in clauses:
            named = np.outer(clause.classes, (lowest >= clause.low) & (lowest < clause.high))
            if not np.isnan(rates[named]).any():
                raise InputError(
                    f"In sampled, {show(clause.text)} names no row that an earlier clause has not. "
                    "Put the narrower clause first."
                )
            rates[named & np.isnan(rates)] = clause.rate
        unnamed = np.isnan(rates)
        if needs_the_rest and (unnamed.any(axis=1) & ~unnamed.all(axis=1)).any():
            raise InputError(
                "sampled does not say what became of the other scores. Add a last clause: "
                '"0% of the rest" if none of them were labelled, or else their rate.'
            )
        negatives, positives = np.nan_to_num(rates, nan=1.0).tolist()
        if not any(negatives + positives):
            raise InputError("sampled says that no row was kept. Give some rows a rate above 0.")
        return cls(tuple(edges), tuple(negatives), tuple(positives))

    @property
    def are_equal(self) -> bool:
        """Whether the rows are a plain random sample after all."""
        return len({*self.negatives, *self.positives}) == 1

    @property
    def cover_all(self) -> bool:
        """Whether every row had some chance of being kept."""
        return all(self.negatives + self.positives)

    def check_edges(self, kind: HalfType | None) -> None:
        """Raise if scores of this 16-bit type cannot hold an edge."""
        for edge in self.edges:
            if abs(round_up_to(kind, edge) - edge) > 1e-6 * abs(edge):
                raise InputError(
                    f"{kind} scores cannot hold the edge {abs(edge):.7g} in sampled, so it is "
                    "unclear which band a score beside it is in. Give the edge as that type "
                    "rounds it."
                )

    def negated(self) -> "Rates":
        """For negated scores. An edge belonged to the band above it, which is now below."""
        edges = (math.nextafter(0.0 - edge, math.inf) + 0.0 for edge in reversed(self.edges))
        return Rates(tuple(edges), self.negatives[::-1], self.positives[::-1])

    def flipped(self) -> "Rates":
        """With the classes swapped too."""
        rates = self.negated()
        return Rates(rates.edges, rates.positives, rates.negatives)

    def bands(self, scores: Floats) -> Ints:
        return np.searchsorted(np.array(self.edges, dtype=np.float64), scores, side="right")

    def of_rows(self, labels: Bools, scores: Floats) -> Floats:
        return np.array([self.negatives, self.positives])[
            labels.astype(np.intp), self.bands(scores)
        ]

    def lowest(self, cell: str, threshold: float) -> float:
        """The lowest rate of any row that could fall in this cell of the table."""
        rates = self.positives if cell in ("tp", "fn") else self.negatives
        if cell in ("tp", "fp"):
            return min(rates[sum(edge <= threshold for edge in self.edges) :])
        return min(rates[: sum(edge < threshold for edge in self.edges) + 1])


def about_scores(text: str) -> str:
    """From ``sampled`` about flagged rows, where decisions are taken as scores of 0 or 1."""
    if re.search("score|confidence", text, re.IGNORECASE):
        raise InputError(
            'sampled names scores, but these are decisions. Write "100% of flagged, 5% of the '
            'rest", or give the scores and their threshold.'
        )
    return re.sub(r"(?i)\bflagged( rows)?", "score >= 1", text)


@dataclass(frozen=True)
class _Clause:
    text: str
    rate: float
    classes: tuple[bool, bool]  # whether it names the negatives, and the positives
    low: float
    high: float

    @classmethod
    def parse(cls, text: str) -> "_Clause":
        unreadable = InputError(
            f"Cannot read {show(text)} in sampled. Write it as text {_EXAMPLES}, with the word "
            "score for that column. For a column of chances, add --lowest-rate (lowest_rate=)."
        )
        if (match := _CLAUSE.fullmatch(text)) is None:
            raise unreadable
        written = {"all": "1", "none": "0"}.get(match["rate"], match["rate"])
        rate = validate.share(re.sub(" in | ?/ ?", "/", written), "A rate in sampled", closed=True)
        if 0 < rate < 1e-9:
            raise InputError(f"A rate in sampled must be 0, or at least 1e-9, not {written}.")
        low, high = -math.inf, math.inf
        for condition in match["scores"].split(" and ") if match["scores"] else ():
            found = _CONDITION.fullmatch(condition)
            if found is None or not (found[1] or found[4]):
                raise unreadable
            for sign, number in (
                ((found[2] or "").replace("<", ">"), found[1]),
                (found[3], found[4]),
            ):
                if number is not None:
                    edge = float(validate.exact(number, "A score in sampled"))
                    # A 32-bit score that stands for this very number is on the edge too.
                    single = float(np.float32(edge)) if abs(edge) < 1e38 else edge
                    if sign in (">", "<="):
                        edge = math.nextafter(max(edge, single), math.inf)
                    else:
                        edge = min(edge, single)
                    low, high = (max(low, edge), high) if ">" in sign else (low, min(high, edge))
        who = match["who"] or ""
        classes = (
            not who.startswith(("positive", "right")),
            not who.startswith(("negative", "wrong")),
        )
        return cls(text, float(rate), classes, low, high)
