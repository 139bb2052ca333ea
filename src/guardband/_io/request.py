"""What the user said about the files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from guardband._certificate.contents import Contents
from guardband._core import validate
from guardband._core.options import Options
from guardband._core.scale import oriented
from guardband._evidence.source import Layout
from guardband._io.finding import find

# What a column can be for, by the option that names it. Each role has a flag of its own name.
ROLES = {
    "score": "score",
    "label": "label",
    "groups": "group",
    "weights": "weight",
    "units": "unit",
    "counts": "count",
    "costs": "cost",
    "baseline": "baseline",
    "ids": "id",
}


@dataclass(frozen=True, kw_only=True)
class Request:
    files: Mapping[str, Mapping[str, str | None]]  # each with its partition
    named: Mapping[str, Sequence[str]]  # the columns given for each role
    remembered: Mapping[str, Sequence[str]]  # a certificate's, which are used if the file has them
    missing: Sequence[str]
    negative: Sequence[str]  # labels that might have been codes for a blank
    decimal: str | None
    encoding: str | None
    sheet: str | None
    key: str | None
    layout: Layout
    labelled: bool
    is_fresh: bool  # the rows are for a certificate's rule, and need not hold both classes
    decisions: Sequence[str]  # the roles whose column says yes or no
    positive: Any  # the positive label, in which decisions may be written too
    blank_score: float  # what a blank score is read as
    notes: Sequence[str]
    unused: Sequence[str]  # the columns that say nothing about the sampling
    unused_before: Sequence[str]  # those that a certificate was told so of

    @property
    def wanted(self) -> list[str]:
        """The column names that help to find a header."""
        by_role = [*self.named.values(), *self.remembered.values()]
        return [name for names in by_role for name in names]

    @property
    def inputs(self) -> list[str]:
        """Every path that may be read. Scores and labels can be named by theirs."""
        return [*self.files, *self.named["score"], *self.named["label"]]


def request_for(
    patterns: Sequence[str],
    options: Options,
    layout: Layout = Layout(),  # noqa: B008
    *,
    labelled: bool = True,
    like: Contents | None = None,
    decisions: Sequence[str] = (),
) -> Request:
    """Combine a command's options with those of the certificate whose rule the rows will meet."""
    given = {role: options[option] or () for option, role in ROLES.items()}
    if not (layout.has_tiers and "*" in given["cost"]):  # costs are then numbers, not columns
        given["cost"] = ()
    named = {role: [v] if isinstance(v, str) else list(v) for role, v in given.items()}
    remembered = like.source.columns if like and like.source else {}
    positive, blank_score = options["pos_label"], np.nan
    if like is not None:
        layout = layout._replace(
            several_columns=layout.has_sets or layout.has_tiers or bool(like.classes)
        )
        positive = like.settings.get("pos_label") if positive is None else positive
        blank_score = float(like.rule.fill_blanks(np.array(np.nan)))
        if like.rule.takes_groups or (labelled and like.rule.part_noun == "group"):
            named["group"] = named["group"] or list(remembered.get("group", ["group"]))
        for role, name in (("weight", like.design.weights), ("unit", like.design.units)):
            if labelled and name:
                named[role] = named[role] or list(remembered.get(role, [name]))
    # Among the candidates of a unit, one that was never scored is never flagged.
    elif options["blank_is_negative"] or (named["unit"] and "score" not in decisions):
        blank_score = oriented(-np.inf, options["lower_is_positive"])
    if options["decimal"] is not None:
        validate.one_of(options["decimal"], "--decimal", (".", ","))
    found = find(patterns, of_sets=layout.has_sets)
    return Request(
        files=found.files,
        named=named,
        remembered=remembered,
        missing=options["missing"] or (),
        negative=options["negative"] or (),
        decimal=options["decimal"],
        encoding=options["encoding"],
        sheet=options["sheet"],
        key=options["key"],
        layout=layout,
        labelled=labelled,
        is_fresh=like is not None,
        decisions=decisions,
        positive=positive,
        blank_score=blank_score,
        notes=found.notes,
        unused=options["unused"] or (),
        unused_before=[key[7:] for key in (like.settings if like else ()) if key[:7] == "unused:"],
    )
