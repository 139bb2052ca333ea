"""Reading the chosen columns of one or more sheets as numbers and codes."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from guardband._core import validate
from guardband._core.errors import InputError, count, listing, show
from guardband._core.labels import LabelCoding, code_labels, label_key
from guardband._core.progress import track
from guardband._core.types import Array, Bools
from guardband._evidence.source import IS_ENTRY, ROW_COLUMNS
from guardband._io import joining, names
from guardband._io.cells import CategoryEncoder, DecisionParser, NumberParser, decimal_marks
from guardband._io.label_checks import Labels, check_named_total, check_summed_labels
from guardband._io.list_rows import ListChunk, ListSheet, by_entry
from guardband._io.opening import open_sheets
from guardband._io.request import ROLES, Request
from guardband._io.roles import choose_columns
from guardband._io.sheet import Chunk, Sheet, take_cells

_CHUNKS_AHEAD = 3
_SAMPLED_COLUMNS, _SAMPLED_CELLS = 50, 1000  # for the decimal mark
_IF_BLANK = {
    "unit": "Give each its unit, or one of its own if it shares none.",
    "weight": "Give each its amount, or 0 if it does not count.",
    "count": "Give each its count.",
}


class Block(dict[str, Array]):
    """Parsed rows: for each role, rows × columns of numbers or codes. A blank is NaN or −1."""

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
        """Return which rows have no blank in a role's columns."""
        values = self[role]
        if role == "sampled":  # a row that was not picked needs none, and the others are checked
            return np.ones(len(values), dtype=bool)
        known = (values == values if values.dtype.kind == "f" else values >= 0).all(axis=1)
        if IS_ENTRY in self and role not in ("group", "unit"):  # an empty list needs only those
            known |= ~self[IS_ENTRY][:, 0]
        return np.asarray(known)


@dataclass
class Reader:
    """A reader of open sheets, which keeps the labels and groups that it has seen so far."""

    request: Request
    sheets: list[Sheet]
    columns: dict[str, list[str]]  # of the roles in use
    classes: list[str]
    labels: Labels
    categories: dict[str, CategoryEncoder]  # of the roles that are not numbers
    notes: list[str]
    decisions: dict[str, DecisionParser] = field(default_factory=dict)
    rows_used: int = 0
    filled_scores: int = 0
    left_out: int = 0
    without_score: int = 0  # of those, the ones with a label

    def positions(self, sheet: Sheet) -> dict[str, list[int]]:
        """Return the indices of each role's columns in a sheet."""
        return {
            role: [names.named(sheet, name, f"--{role}") for name in columns]
            for role, columns in self.columns.items()
        }

    def chunks(self, sheet: Sheet, *, to_copy: bool = False) -> Iterator[tuple[Chunk, Block]]:
        """Yield each chunk of a sheet with its parsed columns."""
        positions = self.positions(sheet)
        chunks = sheet.chunks(list(chain(*positions.values())), to_copy=to_copy)
        chunks = _prefetched(chunks) if sheet.kind == "text" else chunks
        # People add totals to spreadsheets, and to what they export from them.
        may_have_totals = "label" in positions and sheet.kind in ("text", "workbook")
        parsers: dict[int, Any] = {}
        label_counts: Counter[Any] = Counter()
        last = None

        def parse(chunk: Chunk, role: str) -> Array:
            indices = positions[role]
            columns = [sheet.cells(chunk, j) for j in indices]
            if role == "group":
                columns = [
                    self.categories[role].joined([sheet.columns[j] for j in indices], columns)
                ]
            elif role == "label" and "predicted" in positions:
                answers = sheet.cells(chunk, positions["predicted"][0])
                columns = [self.labels.agreement(columns[0], answers)]
            parsed = (
                parsers[j].read(cells, partial(place, chunk, j))
                for j, cells in zip(indices, columns, strict=False)
            )
            return np.column_stack(list(parsed))

        def place(chunk: Chunk, column: int, row: int) -> str:
            return sheet.place(chunk.line(row), column)

        for chunk in track(chunks, "Reading", len, sheet.rows):
            if last is None:
                parsers = self._parsers(sheet, chunk, positions)
            if len(chunk) and may_have_totals:
                check_named_total(sheet, chunk, positions["score"][0])
            if "label" in positions and "count" not in positions:
                read = (*positions["score"], *positions["label"], *positions.get("weight", ()))
                chunk.check_rows_differ(list(map(sheet.holder, read)))
            block = Block()
            if isinstance(chunk, ListChunk):
                chunk.check(positions)
                block[IS_ENTRY] = chunk.is_entry[:, None]
            block |= {role: parse(chunk, role) for role in positions if role != "predicted"}
            self._fill_blank_scores(block)
            if len(chunk):
                last = chunk, block
            if may_have_totals and "label" in self.categories:
                sizes = np.bincount(block["label"][:, 0] + 1)[1:].tolist()
                label_counts.update(dict(zip(self.labels.values, sizes, strict=False)))
            yield chunk, block
        if label_counts and last and (code := last[1]["label"][-1, 0]) >= 0:
            check_summed_labels(sheet, last[0], self.labels.values[code], label_counts)

    def _fill_blank_scores(self, block: Block) -> None:
        """A row that has neither a score nor a label stays blank: it may be a footnote."""
        if np.isnan(self.request.blank_score) or not (blank := np.isnan(block["score"])).any():
            return
        is_footnote_possible = not (self.request.layout.has_sets or self.request.keeps_unlabelled)
        if "label" in block and is_footnote_possible:
            blank &= (block["label"] >= 0).any(axis=1, keepdims=True)
        block["score"][blank] = self.request.blank_score
        self.filled_scores += int(blank.sum())

    def _parsers(
        self, sheet: Sheet, first: Chunk, positions: dict[str, list[int]]
    ) -> dict[int, Any]:
        """Return a parser for each column. Those for numbers share the sheet's decimal mark."""
        by_role: dict[str, Any] = self.categories | self.decisions
        roles = {
            j: role for role, indices in positions.items() if role != "predicted" for j in indices
        }
        numeric = [j for j, role in roles.items() if role not in by_role][:_SAMPLED_COLUMNS]
        rows = np.arange(min(len(first), _SAMPLED_CELLS // max(len(numeric), 1)))
        marks = decimal_marks(
            cell for j in numeric for cell in take_cells(sheet.cells(first, j), rows)
        )
        if not marks and getattr(sheet, "separator", ",") != ",":
            marks = {".", ","}  # such a file may well have decimal commas
        blanks = {label_key(word) for word in self.request.missing}
        return {
            j: by_role.get(role) or NumberParser(role, self.request.decimal, blanks, marks)
            for j, role in roles.items()
        }

    def blocks(self) -> Iterator[Block]:
        return (block for sheet in self.sheets for _, block in self.chunks(sheet))

    def complete(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Yield the rows that have no blank, and count the others."""
        rows, labelled, unlabelled, has_empty_lists = 0, set[int](), set[int](), False
        for block in blocks:
            has = {role: block.has(role) for role in block}
            if self.request.needs_whole_units and "unit" in block:
                if (has["unit"] & ~has["score"] & ~has["label"]).any():
                    raise InputError(
                        "Some rows have a unit, but neither a score nor a label. If such a unit is "
                        "empty, it counts: give its row a negative label. If it was not picked for "
                        "labelling, remove it."
                    )
                is_complete = np.all(list(has.values()), axis=0)
                labelled.update(block["unit"][is_complete, 0].tolist())
                unlabelled.update(block["unit"][~is_complete & has["score"], 0].tolist())
                has_empty_lists |= not np.all(block.get(IS_ENTRY, True))
            for role in has.keys() & _IF_BLANK.keys():
                if (has["label"] & has["score"] & ~has[role]).any():
                    raise InputError(
                        f"Some labelled rows have a blank {show(self.columns[role][0])}. Leaving "
                        f"them out could flatter the rule. {_IF_BLANK[role]}"
                    )
            kept = block.take(np.all(list(has.values()), axis=0))
            rows += kept.rows
            self.left_out += block.rows - kept.rows
            self.without_score += int((has["label"] & ~has["score"]).sum())
            yield kept
        if split := labelled & unlabelled:
            raise InputError(
                f"Some rows have a blank label or group in {count(len(split), 'unit')} whose other "
                "rows are labelled, and a unit is judged by all of its rows. Fill them in."
            )
        if unlabelled and has_empty_lists:
            raise InputError(
                "Some lists have no labels, and an empty list needs none, so leaving them out "
                "would count too many empty ones. Keep only the rows picked for labelling."
            )
        self.finish(rows)

    def finish(self, rows: int) -> None:
        """Report the rows that were left out, once all have been counted."""
        self.rows_used = rows
        for decisions in self.decisions.values():
            decisions.check()
        if self.filled_scores:
            self.notes.append(f"Counted {count(self.filled_scores, 'blank score')} as not flagged.")
        if self.left_out:
            roles = " or ".join(role for role in self.columns if role != "predicted")
            self.notes.append(f"Left out {count(self.left_out, 'row')} with a blank {roles}.")
        if not rows:
            why = f"{self.notes[-1]} " if self.left_out else ""
            all_blank = self.left_out and "label" in self.columns and not self.labels.values
            raise (names.NoLabelError if all_blank else InputError)(
                f"{self.sheets[0].name} has no rows to use. {why}Check the file and the columns."
            )

    def coding(self, positive: object, *, complete: bool = True) -> LabelCoding:
        """Decide which of the labels read so far are positive."""
        self.labels.check()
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
        if not np.all(block.get(IS_ENTRY, True)):
            blanks = columns.keys() & {"weights", "chances"}
            columns |= {name: np.where(block[IS_ENTRY][:, 0], columns[name], 1) for name in blanks}
            columns[IS_ENTRY] = block[IS_ENTRY][:, 0]
        return columns


def _prefetched(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Yield the same chunks, parsed on another core while earlier ones are in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = deque(pool.submit(next, chunks, None) for _ in range(_CHUNKS_AHEAD))
        while (chunk := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, chunks, None))
            yield chunk


def open_reader(request: Request, stack: ExitStack) -> Reader:
    """Open the request's files, and choose a column for each role."""
    request = joining.with_label_file(request)
    sheets = open_sheets(request, stack, skip_copies=request.labelled)
    if joining.are_a_pair(sheets, request):
        sheets = [joining.joined(sheets[0], sheets[1], request.key)]
        request = joining.with_twins_named(sheets[0], request)
    else:
        validate.unused(
            "unless the scores and the labels are in two files", **{"--key": request.key or None}
        )
    sheets, request = by_entry(sheets, request)
    sheet_notes = (note for sheet in sheets[:10] for note in sheet.notes)
    notes = list(dict.fromkeys([*request.notes, *sheet_notes]))
    chosen = choose_columns(sheets[0], request, notes)
    columns = {
        role: [names.name_for(sheets[0], index) for index, _ in found]
        for role, found in chosen.items()
        if found
    }
    # The last column of a sheet of entries numbers the lists, and is not in the file.
    added = sheets[0].columns[-1:] if isinstance(sheets[0], ListSheet) else None
    used = "; ".join(
        f"{role}: {listing(found, 4)}" for role, found in columns.items() if found != added
    )
    notes.append(f"Columns used are {used}.")
    classes = [name for _, name in chosen["score"]]
    names_a_class = len(classes) > len(chosen["label"])
    labels = Labels(
        request,
        classes if names_a_class else (),
        are_tags=names_a_class and request.layout.has_sets,
    )
    blanks = {label_key(word) for word in request.missing}
    # As a group, NA may well be North America.
    categories = {"group": CategoryEncoder(blanks)}
    categories |= {} if request.labels_are_numbers else {"label": labels}
    categories |= {role: CategoryEncoder(blanks, are_ids=True) for role in ("unit", "id")}
    decisions = {role: DecisionParser(blanks, request.positive) for role in request.decisions}
    return Reader(request, sheets, columns, classes, labels, categories, notes, decisions)
