"""A certificate's decisions for the rows of tables or arrays, a chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa

from guardband._base.arrays import finite_range
from guardband._base.errors import InputError, count, listing, show
from guardband._base.pairing import order_by_name
from guardband._base.progress import track
from guardband._base.types import Bools
from guardband._certificate import deciding, tiered
from guardband._certificate.contents import Contents
from guardband._certificate.rules import Abstention, AbstentionByGroup, Answering, ScoreRule, Tiers
from guardband._files import names
from guardband._files.reader import Block, Reader
from guardband._files.sheet import Chunk, Sheet

_CHUNK_CELLS = 1 << 22


@dataclass
class Decider:
    """Adds columns to a reader's rows. A row that no certified rule covers gets blanks."""

    cert: Contents
    rule: ScoreRule | Tiers
    reader: Reader
    rows: int = 0
    without_score: int = 0
    without_rule: int = 0
    score_range: tuple[float, float] = (np.inf, -np.inf)

    def __post_init__(self) -> None:
        check_classes(self.cert, self.reader)

    @property
    def added(self) -> dict[str, Any]:
        """The name and type of each new column. A name in use gets a number."""
        if isinstance(self.rule, Tiers):
            wanted = {"tier": pa.int8()}
        elif self.rule.decides_cells:
            wanted = {f"decision_{name}": pa.int8() for name in self.reader.classes}
        else:
            wanted = {"decision": pa.string() if self.rule.outcomes else pa.int8()}
            wanted |= {"answer": pa.string()} if len(self.reader.classes) > 1 else {}
        first = self.reader.sheets[0]
        taken = set(map(names.key, first.columns))
        added = dict.fromkeys(first.partition, pa.string())
        for name, kind in wanted.items():
            numbered = (f"{name}_{number}" for number in range(2, len(taken) + 3))
            free = next(each for each in (name, *numbered) if names.key(each) not in taken)
            taken.add(names.key(free))
            added[free] = kind
        return added

    def __iter__(self) -> Iterator[tuple[Sheet, Chunk, list[Any]]]:
        for sheet in self.reader.sheets:
            in_folders = range(len(sheet.columns) - len(sheet.partition), len(sheet.columns))
            for chunk, block in self.reader.chunks(sheet, to_copy=True):
                yield (
                    sheet,
                    chunk,
                    [sheet.cells(chunk, j) for j in in_folders] + self._columns(block),
                )

    def notes(self) -> list[str]:
        notes = [f"Added {listing(self.added, 4)} to {count(self.rows, 'row')}."]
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
        if scored and (warning := deciding.range_warning(self.cert, *self.score_range, scored)):
            notes.append(f"Warning: {warning}")
        return notes

    def _columns(self, block: Block) -> list[Any]:
        rule, scores = self.rule, block["score"]
        if isinstance(rule, Tiers):
            tier = tiered.tiers_of(rule, scores)
            self.rows += len(tier)
            self.without_score += int((tier < 0).sum())
            return [pa.array(tier.astype(np.int8), mask=tier < 0)]
        blank = np.isnan(scores)
        incomplete = np.asarray(blank.any(axis=1))
        self.rows += len(scores)
        self.without_score += int(incomplete.sum())
        least, most = finite_range(rule.best(scores)[1] if isinstance(rule, Answering) else scores)
        self.score_range = min(self.score_range[0], least), max(self.score_range[1], most)
        if rule.decides_cells:
            values, uncovered = deciding.decide(rule, scores)
            self.without_rule += len(scores) if uncovered.any() else 0
            return [_flags(*pair) for pair in zip(values.T, (blank | uncovered).T, strict=True)]
        groups = block["group"][:, 0] if "group" in block else None
        values, uncovered = deciding.decide(
            rule,
            scores if scores.shape[1] > 1 else scores[:, 0],
            self.reader.categories["group"].values,
            groups,
        )
        self.without_rule += int(uncovered.sum())
        if rule.outcomes:
            return [pa.array(values, pa.string(), mask=incomplete)]
        columns = [_flags(values, incomplete | uncovered)]
        if isinstance(rule, Answering) and scores.shape[1] > 1:
            named = np.array(self.reader.classes, dtype=object)[rule.best(scores)[0]]
            columns.append(pa.array(named, pa.string(), mask=~values))
        return columns


def check_classes(cert: Contents, reader: Reader) -> None:
    """Where the rule depends on which column is which, they must be as when it was certified."""
    if not cert.classes or (
        isinstance(cert.rule, Abstention | AbstentionByGroup) and len(reader.classes) == 1
    ):
        return
    order = order_by_name(reader.classes, cert.classes)
    in_order = order is None or order == sorted(order)
    if len(reader.classes) != len(cert.classes) or not in_order:
        raise InputError(
            f"The certificate needs scores for {listing(cert.classes)}, but found "
            f"{listing(reader.classes)}. Name the columns in that order with --score."
        )


def write_array(cert: Contents, scores: Any, stream: IO[bytes]) -> None:
    """The decisions for an array of scores, as an NPY file."""
    if not getattr(scores, "ndim", 0) or not scores.size:
        raise InputError(f"Pass the scores as one NPY or NPZ array with rows, not {show(scores)}.")
    step = max(_CHUNK_CELLS * len(scores) // scores.size, 1)
    for start in track(range(0, len(scores), step), "Deciding", lambda _: step, len(scores)):
        decisions = np.ascontiguousarray(deciding.predict(cert, scores[start : start + step], None))
        if start == 0:
            header = np.lib.format.header_data_from_array_1_0(decisions)
            shape = (len(scores), *decisions.shape[1:])
            np.lib.format.write_array_header_1_0(stream, {**header, "shape": shape})
        stream.write(decisions.tobytes())


def _flags(values: Bools, blank: Bools) -> Any:
    return pa.array(values.astype(np.int8), mask=np.ascontiguousarray(blank))
