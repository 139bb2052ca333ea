"""What the user said about the files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from guardband._base import options
from guardband._certificate.contents import Contents
from guardband._certificate.rules import ScoreRule, Tiers
from guardband._files.finding import find

# What a column can be for. Each role has a flag of its name.
ROLES = ("score", "label", "group", "weight", "unit", "cost", "baseline", "id")


@dataclass(frozen=True, kw_only=True)
class Request:
    files: Mapping[str, Mapping[str, str | None]]  # each with its partition
    named: Mapping[str, Sequence[str]]  # the columns given for each role
    remembered: Mapping[str, Sequence[str]]  # a certificate's, which are used if the file has them
    missing: Sequence[str]
    decimal: str | None
    encoding: str | None
    sheet: str | None
    key: str | None
    several: bool  # there may be many score and label columns
    sets: bool  # a row may have any number of labels, none included
    tiers: bool  # the score and label columns are those of a cascade
    labelled: bool
    decisions: Sequence[str] = ()  # the roles whose column says yes or no
    positive: str | None = None  # which may be said in the labels' own words
    blank_score: float  # what a blank score is read as
    notes: Sequence[str] = field(default_factory=list)

    @property
    def wanted(self) -> list[str]:
        """The column names that help to find a header."""
        return [
            name for each in (self.named, self.remembered) for own in each.values() for name in own
        ]

    @property
    def inputs(self) -> list[str]:
        """Every path that may be read. Scores and labels can be named by theirs."""
        return [*self.files, *self.named["score"], *self.named["label"]]


def request_for(
    patterns: Sequence[str],
    flags: Mapping[str, Any],
    *,
    several: bool = False,
    sets: bool = False,
    tiers: bool = False,
    labelled: bool = True,
    like: Contents | None = None,
    decisions: Sequence[str] = (),
) -> Request:
    """From a command's flags, and from the certificate whose rule the rows will meet."""
    given = {role: flags.get(role) or () for role in ROLES}
    named = {role: [own] if isinstance(own, str) else list(own) for role, own in given.items()}
    remembered = like.source.columns if like and like.source else {}
    blank_score = np.nan
    # Among the candidates of a unit, one that was never scored is never flagged.
    if flags.get("blank_is_negative") or (
        named["unit"] and like is None and "score" not in decisions
    ):
        blank_score = np.inf if flags["lower_is_positive"] else -np.inf
    if like is not None:
        sets = like.rule.decides_cells
        tiers = isinstance(like.rule, Tiers)
        several = sets or tiers or bool(like.classes)
        if isinstance(like.rule, ScoreRule):
            blank_score = float(like.rule.with_blanks_filled(np.array(np.nan)))
        by_group = like.rule.takes_groups or (labelled and like.rule.part_noun == "group")
        if by_group and not named["group"]:
            named["group"] = list(remembered.get("group", ["group"]))
        for role in ("weight", "unit") if labelled else ():
            if (name := getattr(like.design, f"{role}s", None)) and not named[role]:
                named[role] = list(remembered.get(role, [name]))
    if flags.get("decimal") is not None:
        options.one_of(flags["decimal"], "--decimal", (".", ","))
    found = find(patterns, of_sets=sets)
    return Request(
        files=found.files,
        named=named,
        remembered=remembered,
        missing=flags.get("missing") or (),
        decimal=flags.get("decimal"),
        encoding=flags.get("encoding"),
        sheet=flags.get("sheet"),
        key=flags.get("key"),
        several=several,
        sets=sets,
        tiers=tiers,
        labelled=labelled,
        decisions=decisions,
        positive=flags.get("positive"),
        blank_score=blank_score,
        notes=found.notes,
    )
