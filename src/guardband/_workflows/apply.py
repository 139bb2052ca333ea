"""A certificate's decisions for the rows of tables or arrays, a chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from guardband._core.arrays import finite_range, same_length
from guardband._core.atomic import atomic_folder
from guardband._core.errors import InputError, NotCertifiedError, count, listing, show
from guardband._core.progress import track
from guardband._core.types import Floats
from guardband._io import names
from guardband._io.array_files import ArrayFolder, save_mask
from guardband._io.list_rows import ListChunk, ListSheet
from guardband._io.reader import Block, Reader
from guardband._io.sheet import Chunk, Sheet
from guardband._pipeline.certificate import Certificate, scale_warning
from guardband._rules.base import OutputColumn
from guardband._rules.language import Groups

_CHUNK_CELLS = 1 << 22


@dataclass
class TableDecider:
    """An iterable of a reader's chunks with their decisions, blank where no rule applies."""

    cert: Certificate
    reader: Reader
    rows: int = 0
    without_score: int = 0
    without_rule: int = 0
    score_range: tuple[float, float] = (np.inf, -np.inf)

    def __post_init__(self) -> None:
        self.cert.rule.check_classes(self.reader.classes, self.cert.classes)
        self._outputs = self.cert.rule.output_columns(self.reader.classes)

    @property
    def sheets(self) -> list[Sheet]:
        return [sheet.as_written for sheet in self.reader.sheets]

    @property
    def added(self) -> dict[str, Any]:
        """Return the name and type of each new column. A name in use gets a number."""
        first, has_lists = self.sheets[0], isinstance(self.reader.sheets[0], ListSheet)
        taken = set(map(names.key, first.columns))
        added = dict.fromkeys(first.partition, pa.string())
        for output in self._outputs:
            name = output.name
            numbered = (f"{name}_{number}" for number in range(2, len(taken) + 3))
            free = next(each for each in (name, *numbered) if names.key(each) not in taken)
            taken.add(names.key(free))
            added[free] = pa.list_(_arrow_type(output)) if has_lists else _arrow_type(output)
        return added

    def __iter__(self) -> Iterator[tuple[Sheet, Chunk, list[Any]]]:
        for sheet, as_read in zip(self.sheets, self.reader.sheets, strict=True):
            in_folders = range(len(sheet.columns) - len(sheet.partition), len(sheet.columns))
            for chunk, block in self.reader.chunks(as_read, to_copy=True):
                whole, decided = chunk, self._decide(block)
                if isinstance(chunk, ListChunk):
                    whole, decided = chunk.whole, list(map(chunk.as_lists, decided))
                yield sheet, whole, [sheet.cells(whole, j) for j in in_folders] + decided

    def notes(self) -> list[str]:
        """Return what to tell the user once every row is decided."""
        noun = "listed score" if isinstance(self.reader.sheets[0], ListSheet) else "row"
        notes = [f"Added {listing(self.added, 4)} to {count(self.rows, noun)}."]
        if self.without_score:
            notes.append(
                f"Warning: no decision for {count(self.without_score, 'row')} with a blank score."
            )
        if self.without_rule:
            covered = listing(part.name for part in self.cert.parts if part.certified)
            notes.append(
                f"Warning: blank decisions in {count(self.without_rule, 'row')} that no certified "
                f"rule covers. There are rules only for {covered}."
            )
        scored = self.rows - self.without_score
        if scored and (warning := scale_warning(self.cert, *self.score_range, scored)):
            notes.append(f"Warning: {warning}")
        return notes

    def _decide(self, block: Block) -> list[Any]:
        """Return the added columns for a block, and count its rows with no decision."""
        rule, scores, groups = self.cert.rule, block["score"], None
        if "group" in block and rule.takes_groups:
            groups = Groups(self.reader.categories["group"].values, block["group"][:, 0])
        decided = rule.decide_table(scores, groups, self.reader.classes)
        blanks = [np.broadcast_to(column.undecided, len(scores)) for column in decided]
        # A row is undecided if one of its cells is. Other added columns only follow the first.
        undecided = np.any(blanks, axis=0) if rule.decides_cells else blanks[0]
        unscored = int((undecided & np.isnan(scores).any(axis=1)).sum())
        self.rows += len(scores)
        self.without_score += unscored
        self.without_rule += int(undecided.sum()) - unscored
        least, most = finite_range(rule.compared(scores))
        self.score_range = min(self.score_range[0], least), max(self.score_range[1], most)
        return [
            pa.array(
                column.values if output.holds == "text" else column.values.astype(np.int8),
                _arrow_type(output),
                mask=np.ascontiguousarray(blank),
            )
            for output, column, blank in zip(self._outputs, decided, blanks, strict=True)
        ]


def write_array(cert: Certificate, scores: Any, groups: Any, stream: IO[bytes]) -> None:
    """Write the decisions for an array of scores as an NPY file."""
    if not getattr(scores, "ndim", 0) or not scores.size:
        raise InputError(f"Pass the scores as one NPY or NPZ array with rows, not {show(scores)}.")
    if groups is not None:
        same_length(scores=scores, groups=groups)
    step = max(_CHUNK_CELLS * len(scores) // scores.size, 1)
    for start in track(range(0, len(scores), step), "Deciding", lambda _: step, len(scores)):
        rows = slice(start, start + step)
        in_chunk = None if groups is None else groups[rows]
        decisions = np.ascontiguousarray(cert.predict(scores[rows], groups=in_chunk))
        if start == 0:
            header = np.lib.format.header_data_from_array_1_0(decisions)
            shape = (len(scores), *decisions.shape[1:])
            np.lib.format.write_array_header_1_0(stream, {**header, "shape": shape})
        stream.write(decisions.tobytes())


def write_folder(cert: Certificate, scores: ArrayFolder, groups: Any, output: Path) -> list[str]:
    """Write a mask for each file of scores into a new folder. Return what to tell the user."""
    ranges: list[Floats] = []

    def inspect(compared: Floats) -> None:
        ranges.append(np.array([*finite_range(compared), compared.size]))

    with atomic_folder(output) as draft:
        for index, path in enumerate(track(scores.paths, "Deciding", lambda _: 1, len(scores))):
            group = None if groups is None else groups[index : index + 1]
            image = scores[index]
            try:
                save_mask(cert.rule.predict(image[None], group, inspect)[0], path, draft)
            except (InputError, NotCertifiedError) as error:
                raise type(error)(f"{path}: {error}") from None
    notes = [f"Wrote {count(len(scores), 'mask')} to {output}."]
    lows, highs, sizes = np.reshape(ranges, (-1, 3)).T
    warning = scale_warning(cert, lows.min(initial=np.inf), highs.max(initial=-np.inf), sizes.sum())
    return [*notes, f"Warning: {warning}"] if warning else notes


def _arrow_type(output: OutputColumn) -> Any:
    return pa.string() if output.holds == "text" else pa.int8()
