"""Where a monitor stands, in the words and figures that its text, its plot and its page share."""

from dataclasses import dataclass

from guardband._base.errors import printable
from guardband._certificate import summary
from guardband._certificate.contents import Contents


@dataclass(frozen=True)
class Trace:
    """How the evidence grew: rows counted, and the logarithm of the bets' wealth by then."""

    name: str
    metric: str
    line: str  # the same in words
    points: tuple[tuple[int, float], ...]
    alarm_at: int | None


@dataclass(frozen=True)
class Shares:
    """One share in each batch of scores, beside the range that the reference allows it."""

    name: str
    reference: float
    low: float
    high: float
    points: tuple[tuple[int, float], ...]
    warned_at: int | None


@dataclass(frozen=True, kw_only=True)
class Standing:
    cert: Contents
    status: str
    headline: str
    warnings: tuple[str, ...]
    noun: str  # what is counted: rows or units
    traces: tuple[Trace, ...]
    log_limit: float  # of the wealth that raises the alarm
    terms: str
    scores: tuple[str, ...] = ()  # sentences about the rows with no label
    shares: Shares | None = None

    def __str__(self) -> str:
        lines = [summary.filled(f"Warning: {text}") for text in self.warnings]
        lines += [f"{self.status}: {self.headline}", *(f"  {each.line}" for each in self.traces)]
        lines.append(summary.filled(self.terms))
        if self.scores:
            lines += ["", *map(summary.filled, self.scores)]
        return printable("\n".join(lines))
