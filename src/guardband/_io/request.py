"""What the user said about the files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from guardband._certificate.contents import Contents
from guardband._core import validate
from guardband._core.options import Options
from guardband._core.requirements import on_whole_units
from guardband._core.scale import oriented
from guardband._evidence.source import Layout
from guardband._io.finding import find, find_boxes

# What a column can be for, by the option that names it. Each role has a flag of its own name.
ROLES = {
    "score": "score",
    "label": "label",
    "groups": "group",
    "weights": "weight",
    "units": "unit",
    "counts": "count",
    "chances": "sampled",
    "costs": "cost",
    "baseline": "baseline",
    "ids": "id",
    "predicted": "predicted",
}
EACH = ".*."  # in a column's name, it stands for each object in a list: passages.*.score
ENTRY = re.compile(r"(.+)\.(\d{1,9}|\*)")  # an entry of a list, or each of them: probs.1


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
    key: Sequence[str]
    layout: Layout
    labelled: bool
    is_fresh: bool  # the rows are for a certificate's rule, and need not hold both classes
    decisions: Sequence[str]  # the roles whose column says yes or no
    positive: Any  # the positive label, in which decisions may be written too
    blank_score: float  # what a blank score is read as; NaN leaves it blank
    expects_blanks: bool  # the rule is to decide rows with no score, even if these files have none
    keeps_unlabelled: bool  # such rows give the sizes of sampled units
    notes: Sequence[str]
    unused: Sequence[str]  # the columns that say nothing about the sampling
    unused_before: Sequence[str]  # those that a certificate was told so of
    takes_lists: bool = False  # a row may hold a list of scores
    needs_whole_units: bool = False  # a unit with only some of its labels cannot be judged
    labels_are_numbers: bool = False  # such as the sizes of errors

    @property
    def wanted(self) -> list[str]:
        """The column names that help to find a header."""
        by_role = [*self.named.values(), *self.remembered.values()]
        given = [name for names in by_role for name in names]
        lists = [found[1] for name in given if (found := ENTRY.fullmatch(name))]
        return given + lists + [name.split(EACH)[0] for name in given if EACH in name]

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
    positive = options["pos_label"]
    if like is not None:
        layout = layout._replace(
            several_columns=layout.has_sets or layout.has_tiers or bool(like.classes)
        )
        positive = like.settings.get("pos_label") if positive is None else positive
        if like.rule.takes_groups or (labelled and like.rule.part_noun == "group"):
            named["group"] = named["group"] or list(remembered.get("group", ["group"]))
        for role, name in (("weight", like.design.weights), ("unit", like.design.units)):
            if labelled and name:
                named[role] = named[role] or list(remembered.get(role, [name]))
        if labelled and like.design.chances and options["sampled"] is None:
            named["sampled"] = named["sampled"] or list(
                remembered.get("sampled", [like.design.chances])
            )
    if not layout.has_answers:
        validate.unused("except with --task selective", **{"--predicted": options["predicted"]})
    is_sampled = options["sampled"] or named["sampled"] or (like and like.design.sampled)
    if options["decimal"] is not None:
        validate.one_of(options["decimal"], "--decimal", (".", ","))
    found = find_boxes(patterns) if layout.has_boxes else find(patterns, of_sets=layout.has_sets)
    return Request(
        files=found.files,
        named=named,
        remembered=remembered,
        missing=options["missing"] or (),
        negative=options["negative"] or (),
        decimal=options["decimal"],
        encoding=options["encoding"],
        sheet=options["sheet"],
        key=options["key"] or (),
        layout=layout,
        labelled=labelled,
        is_fresh=like is not None,
        decisions=decisions,
        positive=positive,
        blank_score=_blank_score(options, like, counts_them=labelled and not layout.has_tiers),
        expects_blanks=like is None
        and (options["blank_is_negative"] or (bool(named["unit"]) and not layout.has_sets)),
        keeps_unlabelled=bool(is_sampled and named["unit"]),
        needs_whole_units=any(
            map(on_whole_units, (options["require"], like.requirements if like else None))
        ),
        # To decide each entry of a list, something must say that it is no pair of probabilities.
        takes_lists=not labelled
        and layout == Layout()
        and bool((like and like.design.units) or any(EACH in name for name in named["score"])),
        notes=found.notes,
        unused=options["unused"] or (),
        unused_before=[key[7:] for key in (like.settings if like else ()) if key[:7] == "unused:"],
    )


def _blank_score(options: Options, like: Contents | None, *, counts_them: bool) -> float:
    """A labelled row with no score counts as never flagged, since no rule can flag it.

    A certificate that left such rows out promised nothing about them, so they stay out. Tiers
    keep their blanks, as a tier with no confidence needs no result.
    """
    if like is None:
        return oriented(-np.inf, options["lower_is_positive"]) if counts_them else np.nan
    if like.rule.blank_is_negative or (counts_them and not like.counts.get("blank_scores")):
        return oriented(-np.inf, like.rule.lower_is_positive)
    return np.nan
