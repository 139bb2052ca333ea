"""The rows that a study chose from a pool, within a budget of labels."""

from dataclasses import dataclass

from guardband._core.vocabulary import Nouns
from guardband._evidence.designs.random_rows import RandomRows


@dataclass(frozen=True, kw_only=True)
class ChosenRows(RandomRows):
    """The rows that test are a random sample of the pool, labelled from one end of its ranking."""

    kind: str = "chosen_rows"
    budget: int

    mirrors_population = False

    def independent_draws(self, nouns: Nouns) -> str:
        return f"The pool's {nouns.row}s"
