"""The chosen columns of one or more sheets, as numbers and codes."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from guardband._core import validate
from guardband._core.errors import InputError, count, listing
from guardband._core.labels import Coding, code_labels, label_key
from guardband._core.pairing import order_by_name
from guardband._core.progress import track
from guardband._core.types import Array, Bools
from guardband._evidence.source import ROW_COLUMNS
from guardband._io import joining, names
from guardband._io.cells import BLANK_WORDS, Categories, Decisions, Numbers
from guardband._io.opening import open_sheets
from guardband._io.request import ROLES, Request
from guardband._io.sheet import Chunk, Sheet

_CHUNKS_AHEAD = 3


class Block(dict[str, Array]):
    """For each role, rows × columns of numbers or of codes. A blank is NaN or −1."""

    @classmethod
    def joined(cls, blocks: Iterable["Block"]) -> "Block":
        blocks = list(blocks)
        if not blocks:
            raise InputError("There are no rows of data. Check that this is the right file.")
        return cls({role: np.concatenate([block[role] for block in blocks]) for role in blocks[0]})

    @property
    def rows(self) -> int:
        return len(self["score"])

    def take(self, rows: Bools) -> "Block":
        return self if rows.all() else Block({role: values[rows] for role, values in self.items()})

    def has(self, role: str) -> Bools:
        values = self[role]
        return np.asarray(
            (values == values if values.dtype.kind == "f" else values >= 0).all(axis=1)
        )


@dataclass
class Reader:
    """Open sheets, and what has been learnt of their labels and groups so far."""

    request: Request
    sheets: list[Sheet]
    columns: dict[str, list[str]]  # of the roles in use
    classes: list[str]
    categories: dict[str, Categories]  # of the roles that are not numbers
    notes: list[str]
    decisions: dict[str, Decisions] = field(default_factory=dict)
    rows_used: int = 0
    left_out: int = 0
    without_score: Counter[Any] = field(default_factory=Counter)  # of those, by their label

    @property
    def labels(self) -> Categories:
        return self.categories["label"]

    def positions(self, sheet: Sheet) -> dict[str, list[int]]:
        """Where each role's columns stand in a sheet."""
        return {
            role: [names.named(sheet, name, f"--{role}") for name in own]
            for role, own in self.columns.items()
        }

    def chunks(self, sheet: Sheet, *, to_copy: bool = False) -> Iterator[tuple[Chunk, Block]]:
        at = self.positions(sheet)
        blanks = {label_key(word) for word in self.request.missing}
        readers: dict[int, Any] = {
            j: self.categories.get(role)
            or self.decisions.get(role)
            or Numbers(role, self.request.decimal, blanks)
            for role, own in at.items()
            for j in own
        }

        def place(chunk: Chunk, column: int, row: int) -> str:
            return sheet.place(chunk.line(row), column)

        chunks = sheet.chunks(list(readers), to_copy=to_copy)
        for chunk in track(
            _ahead(chunks) if sheet.kind == "text" else chunks, "Reading", len, sheet.rows
        ):
            read = {
                j: r.read(sheet.cells(chunk, j), partial(place, chunk, j))
                for j, r in readers.items()
            }
            block = Block(
                {role: np.column_stack([read[j] for j in own]) for role, own in at.items()}
            )
            if not np.isnan(self.request.blank_score):
                block["score"][np.isnan(block["score"])] = self.request.blank_score
            yield chunk, block

    def blocks(self) -> Iterator[Block]:
        return (block for sheet in self.sheets for _, block in self.chunks(sheet))

    def complete(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """The rows without a blank. The others are counted."""
        rows = 0
        for block in blocks:
            has = {role: block.has(role) for role in block}
            kept = block.take(np.all(list(has.values()), axis=0))
            rows += kept.rows
            self.left_out += block.rows - kept.rows
            values = [*self.labels.values, None]  # the last is for a blank list of tags
            unscored = np.bincount(block["label"][has["label"] & ~has["score"], 0])
            self.without_score.update(dict(zip(values, unscored.tolist(), strict=False)))
            yield kept
        self.finish(rows)

    def finish(self, rows: int) -> None:
        """Report the rows that were left out, once all have been counted."""
        self.rows_used = rows
        for decisions in self.decisions.values():
            decisions.check()
        if self.left_out:
            roles = " or ".join(self.columns)
            self.notes.append(f"Left out {count(self.left_out, 'row')} with a blank {roles}.")
        if not rows:
            why = f"{self.notes[-1]} " if self.left_out else ""
            all_blank = self.left_out and "label" in self.columns and not self.labels.values
            raise (names.NoLabelError if all_blank else InputError)(
                f"{self.sheets[0].name} has no rows to use. {why}Check the file and the columns."
            )

    def coding(self, positive: object, *, complete: bool = True) -> Coding:
        where = self.labels.places.__getitem__
        return code_labels(
            self.labels.values, positive, where, option="--positive", complete=complete
        )

    def other_columns(self, block: Block) -> dict[str, Array]:
        """Return the columns in use beside the scores and labels, by the option that takes each."""
        columns = {name: block[ROLES[name]][:, 0] for name in ROW_COLUMNS if ROLES[name] in block}
        for name in columns.keys() & {"groups", "ids"}:  # for units, only sameness matters
            values = np.array(self.categories[ROLES[name]].values, dtype=object)
            columns[name] = values[columns[name]]
        return columns


def _ahead(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """The same chunks, parsed on another core while earlier ones are in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = deque(pool.submit(next, chunks, None) for _ in range(_CHUNKS_AHEAD))
        while (chunk := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, chunks, None))
            yield chunk


def open_reader(request: Request, stack: ExitStack) -> Reader:
    request = joining.with_label_file(request)
    sheets = open_sheets(request, stack, skip_copies=request.labelled)
    if joining.are_a_pair(sheets, request):
        sheets = [joining.joined(sheets[0], sheets[1], request.key)]
    else:
        validate.unused(
            "unless the scores and the labels are in two files", **{"--key": request.key}
        )
    first = sheets[0]
    notes = list(
        dict.fromkeys([*request.notes, *(note for sheet in sheets[:10] for note in sheet.notes)])
    )
    chosen = {role: names.expand(first, own, f"--{role}") for role, own in request.named.items()}
    for role in ("score", "label") if request.labelled else ("score",):
        if not chosen[role] and (before := request.remembered.get(role)):
            chosen[role] = names.recalled(first, before)
            if not chosen[role]:
                notes.append(f"Warning: the certificate's {role} was {listing(before, 4)}.")
        elif role == "score" and _passes_over(
            first, chosen[role], request.remembered.get(role, ())
        ):
            before = request.remembered[role]
            notes.append(f"Warning: the promise is about the scores in {listing(before, 4)}.")
        chosen[role] = chosen[role] or _guessed(first, role, chosen, request)
    for role, own in chosen.items():
        if len(own) > 1 and not (
            request.layout.several_columns and role in ("score", "label", "cost")
        ):
            raise InputError(f"This task takes one {role} column. For more, choose a --task.")
    taken = [index for own in chosen.values() for index, _ in own]
    if len(set(taken)) < len(taken):
        raise InputError("The same column was chosen twice. Name different ones.")
    if request.layout.has_tiers:
        chosen["score"] = [(index, first.columns[index]) for index, _ in chosen["score"]]
    else:
        chosen["label"] = _paired(chosen["score"], chosen["label"])
    guessed_classes = (
        len(chosen["score"]) > len(chosen["label"]) == 1 and not request.named["score"]
    )
    if (
        guessed_classes
        and not (request.layout.has_sets or request.layout.has_tiers)
        and names.are_confidences(first, chosen["score"], chosen["label"][0][0])
    ):
        rivals = listing(first.columns[index] for index, _ in chosen["score"])
        raise InputError(f"{first.name} has several confidences: {rivals}. Name one with --score.")
    columns = {
        role: [names.name_for(first, i) for i, _ in own] for role, own in chosen.items() if own
    }
    notes.append(
        f"Columns used are {'; '.join(f'{r}: {listing(own, 4)}' for r, own in columns.items())}."
    )
    blanks = {label_key(word) for word in request.missing}
    # As a group, NA may well be North America.
    categories = {"label": Categories(BLANK_WORDS | blanks), "group": Categories(blanks)}
    categories |= {role: Categories(blanks, are_ids=True) for role in ("unit", "id")}
    decisions = {role: Decisions(blanks, request.positive) for role in request.decisions}
    return Reader(
        request,
        sheets,
        columns,
        [name for _, name in chosen["score"]],
        categories,
        notes,
        decisions,
    )


def _passes_over(sheet: Sheet, chosen: list[tuple[int, str]], before: Sequence[str]) -> bool:
    """Whether the sheet has the columns that a certificate was made from, and others were named."""
    own = {index for index, _ in names.recalled(sheet, before)}
    return bool(own) and own != {index for index, _ in chosen}


def _guessed(
    sheet: Sheet, role: str, chosen: dict[str, list[tuple[int, str]]], request: Request
) -> list[tuple[int, str]]:
    found = []
    if request.layout.several_columns and not names.matches(sheet, role):
        if role == "score":
            found = names.family(sheet, role)
        elif len(chosen["score"]) > 1 or request.layout.has_tiers:
            found = names.family(sheet, role) or names.recalled(sheet, ["tags"])
    return found or [(names.guess(sheet, role, [i for own in chosen.values() for i, _ in own]), "")]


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
