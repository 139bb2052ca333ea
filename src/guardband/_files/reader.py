"""The chosen columns of one or more sheets, as numbers and codes."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from guardband._base import options
from guardband._base.errors import InputError, count, listing
from guardband._base.labels import Coding, code_labels, label_key
from guardband._base.pairing import order_by_name
from guardband._base.progress import track
from guardband._base.types import Array, Bools, Floats, Ints
from guardband._certificate.contents import Contents
from guardband._certificate.rules import ScoreRule
from guardband._files import names
from guardband._files.cells import BLANK_WORDS, Categories, Numbers
from guardband._files.opening import open_sheet, paths_of
from guardband._files.sheet import Chunk, Sheet


@dataclass(frozen=True)
class Request:
    """What the user said about the files. ``several`` allows many score and label columns.

    ``remembered`` has a certificate's columns by role, which are used if the file has them.
    """

    files: Sequence[str]
    scores: Sequence[str] = ()
    labels: Sequence[str] = ()
    group: str | None = None
    missing: Sequence[str] = ()
    decimal: str | None = None
    sheet: str | None = None
    several: bool = False
    labelled: bool = True
    remembered: Mapping[str, Sequence[str]] = field(default_factory=dict)
    sets: bool = False  # a row may have any number of labels, none included
    blank_score: float = np.nan  # what a blank score is read as


def request_for(
    patterns: Sequence[str],
    scores: Sequence[str] | None,
    labels: Sequence[str] | None,
    group: str | None,
    missing: Sequence[str] | None,
    decimal: str | None,
    sheet: str | None,
    *,
    several: bool = False,
    labelled: bool = True,
    like: Contents | None = None,
) -> Request:
    """From the flags, and from the certificate whose rule the rows will meet."""
    if decimal is not None:
        options.one_of(decimal, "--decimal", (".", ","))
    remembered = like.source.columns if like and like.source else {}
    sets, blank_score = False, np.nan
    if like is not None:
        several = like.rule.decides_cells or bool(like.classes)
        sets = like.rule.decides_cells
        if isinstance(like.rule, ScoreRule):
            blank_score = float(like.rule.with_blanks_filled(np.array(np.nan)))
        if group is None and like.rule.takes_groups:
            group = remembered.get("group", ["group"])[0]
    chosen = scores or (), labels or (), group, missing or ()
    return Request(
        paths_of(patterns),
        *chosen,
        decimal,
        sheet,
        several,
        labelled,
        remembered,
        sets,
        blank_score,
    )


@dataclass(frozen=True)
class Block:
    """Rows × columns of scores and of label codes, and group codes. A blank is NaN or −1."""

    scores: Floats
    labels: Ints
    groups: Ints

    def take(self, rows: Bools | slice) -> "Block":
        return Block(self.scores[rows], self.labels[rows], self.groups[rows])

    @property
    def complete(self) -> Bools:
        codes = np.hstack([self.labels, self.groups[:, None]])
        return np.asarray(~np.isnan(self.scores).any(axis=1) & (codes >= 0).all(axis=1))


@dataclass
class Reader:
    """Open sheets, and what has been learnt of their labels and groups so far."""

    request: Request
    sheets: list[Sheet]
    columns: dict[str, list[str]]
    classes: list[str]
    labels: Categories
    groups: Categories
    left_out: int = 0
    without_score: Counter[Any] = field(default_factory=Counter)  # of those, by their label
    notes: list[str] = field(default_factory=list)

    def positions(self, sheet: Sheet) -> dict[str, list[int]]:
        """Where each role's columns stand in a sheet."""
        return {
            role: [names.named(sheet, name, f"--{role}") for name in own]
            for role, own in self.columns.items()
        }

    def chunks(self, sheet: Sheet) -> Iterator[tuple[Chunk, Block]]:
        at, blanks = self.positions(sheet), {label_key(word) for word in self.request.missing}
        numbers = [Numbers(self.request.decimal, blanks) for _ in at["score"]]
        for chunk in track(sheet.chunks(), "Reading", len, sheet.rows):

            def place(column: int, row: int, chunk: Chunk = chunk) -> str:
                return sheet.place(chunk.line(row), column)

            def read(
                reader: Callable[..., np.ndarray], column: int, chunk: Chunk = chunk
            ) -> np.ndarray:
                return reader(chunk.column(column), partial(place, column))

            scores = [read(own.read, j) for own, j in zip(numbers, at["score"], strict=True)]
            labels = [read(self.labels.read, j) for j in at["label"]]
            groups = [read(self.groups.read, j) for j in at["group"]]
            label_codes = np.array(labels, dtype=np.int32).reshape(len(labels), len(chunk)).T
            group_codes = groups[0] if groups else np.zeros(len(chunk), dtype=np.int32)
            table = np.column_stack(scores)
            table[np.isnan(table)] = self.request.blank_score
            yield chunk, Block(table, label_codes, group_codes)

    def blocks(self) -> Iterator[Block]:
        return (block for sheet in self.sheets for _, block in self.chunks(sheet))

    def complete(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """The rows without a blank. The others are counted."""
        rows = 0
        for block in blocks:
            kept = block.take(block.complete)
            rows += len(kept.scores)
            self.left_out += len(block.scores) - len(kept.scores)
            unscored = np.isnan(block.scores).any(axis=1) & (block.labels >= 0).all(axis=1)
            values = [*self.labels.values, None]  # the last is for a blank list of tags
            self.without_score.update(values[code] for code in block.labels[unscored, 0].tolist())
            yield kept
        self.finish(rows)

    def finish(self, rows: int) -> None:
        """Report the rows that were left out, once all have been counted."""
        left_out = f"Left out {count(self.left_out, 'row')} with a blank {self._roles()}."
        if not rows:
            raise InputError(
                f"{self.sheets[0].name} has no rows to use. "
                + f"{left_out} " * bool(self.left_out)
                + "Check the file and the columns."
            )
        self.notes += [left_out] * bool(self.left_out)

    def coding(self, positive: object, *, complete: bool = True) -> Coding:
        where = self.labels.places.__getitem__
        return code_labels(
            self.labels.values, positive, where, option="--positive", complete=complete
        )

    def group_names(self, block: Block) -> Array | None:
        names = np.array(self.groups.values, dtype=object)
        return names[block.groups] if self.columns["group"] else None

    def _roles(self) -> str:
        return " or ".join(role for role, own in self.columns.items() if own)


def joined(blocks: Iterable[Block]) -> Block:
    blocks = list(blocks)
    if not blocks:
        raise InputError("There are no rows of data. Check that this is the right file.")
    return Block(
        np.concatenate([block.scores for block in blocks]),
        np.concatenate([block.labels for block in blocks]),
        np.concatenate([block.groups for block in blocks]),
    )


def open_reader(request: Request, stack: ExitStack) -> Reader:
    wanted = [*request.scores, *request.labels, *filter(None, [request.group])]
    wanted += [name for own in request.remembered.values() for name in own]
    sheets = [open_sheet(name, wanted, request.sheet, stack) for name in request.files]
    first = sheets[0]
    chosen = {
        "group": []
        if request.group is None
        else names.expand(first, [request.group], "--group")[:1]
    }
    asked = {"score": request.scores, "label": request.labels if request.labelled else ()}
    chosen |= {role: names.expand(first, own, f"--{role}") for role, own in asked.items()}
    notes = list(first.notes)
    for role in ("score", "label")[: 1 + request.labelled]:
        if not chosen[role] and (before := request.remembered.get(role)):
            chosen[role] = names.recalled(first, before)
            if not chosen[role]:
                notes.append(f"Warning: the certificate's {role} was {listing(before, 4)}.")
        taken = [index for own in chosen.values() for index, _ in own]
        several = request.several and not names.matches(first, role)
        if not chosen[role] and several and (role == "score" or len(chosen["score"]) > 1):
            chosen[role] = names.family(first, role)
            if not chosen[role] and role == "label":
                chosen[role] = names.recalled(first, ["tags"])
        if not chosen[role]:
            chosen[role] = [(names.guess(first, role, taken), "")]
        if len(chosen[role]) > 1 and not request.several:
            raise InputError(f"This task takes one {role} column. For more, choose a --task.")
    taken = [index for own in chosen.values() for index, _ in own]
    if len(set(taken)) < len(taken):
        raise InputError("The same column was chosen twice. Name different ones.")
    chosen["label"] = _paired(chosen["score"], chosen["label"])
    columns = {
        role: [first.columns[i] for i, _ in chosen[role]] for role in ("score", "label", "group")
    }
    blanks = {label_key(word) for word in request.missing}
    # As a group, NA may well be North America.
    categories = Categories(BLANK_WORDS | blanks), Categories(blanks)
    reader = Reader(request, sheets, columns, [name for _, name in chosen["score"]], *categories)
    used = "; ".join(f"{role}: {listing(own, 4)}" for role, own in columns.items() if own)
    reader.notes += [*notes, f"Columns used are {used}."]
    return reader


def _paired(scores: list[tuple[int, str]], labels: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """Label columns in the order of the score columns: by name where the names correspond."""
    if len(labels) < 2:
        return labels
    if len(labels) != len(scores):
        raise InputError(
            f"The score columns ({listing(name for _, name in scores)}) and the label columns "
            f"({listing(name for _, name in labels)}) do not pair up. Give one of each for a label."
        )
    try:
        order = order_by_name([name for _, name in labels], [name for _, name in scores])
    except InputError as error:
        raise InputError(f"The label and score columns do not pair up. {error}") from None
    return labels if order is None else [labels[position] for position in order]
