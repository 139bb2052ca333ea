"""How the chance of an error is divided. See "Dividing δ" in docs/mathematics.md."""

from dataclasses import dataclass, replace

from guardband._core import validate
from guardband._core.options import Options


@dataclass(frozen=True)
class ErrorBudget:
    """The δ that was asked for, which covers every attempt, line of a menu and part."""

    delta: float
    attempts: int = 1
    lines: int = 1  # of a menu, each with a target of its own
    parts: int = 1  # groups, labels or sides
    reserved: float = 0.0  # the share of δ that is kept for a further test of the whole rule
    # A method that promises an average, as CRC does, has no δ. It then serves only to explain.
    is_on_average: bool = False

    @classmethod
    def from_options(cls, options: Options) -> "ErrorBudget":
        confidence = 0.9 if options["confidence"] is None else options["confidence"]
        return cls(validate.delta_of(confidence), options["attempts"])

    def for_one_of(self, parts: int) -> "ErrorBudget":
        return replace(self, parts=self.parts * parts)

    @property
    def level(self) -> float:
        """The significance level of one part, on one line, in one attempt."""
        return split_evenly(self._delta_of_a_part, self.attempts * self.lines)

    @property
    def reserved_level(self) -> float:
        return split_evenly(self.delta, self.attempts * self.lines) * self.reserved

    @property
    def confidence(self) -> float | None:
        """The confidence of one part, over all the lines and attempts."""
        return None if self.is_on_average else validate.confidence_of(self._delta_of_a_part)

    @property
    def _delta_of_a_part(self) -> float:
        return split_evenly(self.delta * (1 - self.reserved), self.parts)


def split_evenly(delta: float, parts: int) -> float:
    """Return the δ of each of several separate procedures that must hold together."""
    return delta / parts
