"""Files as a `Source` for the pipeline. This is all that the command line adds to it."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from guardband._core.errors import InputError
from guardband._core.labels import is_positive
from guardband._evidence.source import Inputs, Labelling, SampleRecord, Source, UnusedColumn
from guardband._evidence.tally import Tallies
from guardband._io import labelled, names
from guardband._io.cells import is_absent, is_number
from guardband._io.counting import count_files
from guardband._io.finding import holds_arrays
from guardband._io.joining import with_label_file
from guardband._io.reader import Block, Reader, open_reader
from guardband._io.request import ROLES, Request
from guardband._io.sheet import coded

_WEIGHT_WORDS = {"weight", "weights", "wt", "ipw", "amount", "amt"}
_UNIT_WORDS = {"id", "uuid", "mrn", "customer", "client", "patient", "user", "account", "subject"}
_UNIT_WORDS |= {"document", "doc", "session", "slide", "image", "question", "query", "author"}
_ROWS_LOOKED_AT = 300_000  # to see whether blank labels depend on the score


@dataclass
class FileSource(Source):
    """What is opened lasts as long as ``stack``. ``read`` is the task's way to read the files."""

    request: Request
    stack: ExitStack
    read: Callable[["FileSource"], Inputs] = field(default=lambda files: files.read_columns())
    columns: dict[str, list[str]] = field(default_factory=dict)  # those used, by role
    remarks: list[str] = field(default_factory=list)  # on the reading, for the terminal

    @cached_property
    def are_arrays(self) -> bool:
        return all(map(holds_arrays, with_label_file(self.request).files))

    @cached_property
    def reader(self) -> Reader:
        reader = open_reader(self.request, self.stack)
        self.columns, self.remarks = reader.columns, reader.notes
        return reader

    @property
    def opened_reader(self) -> Reader | None:
        """The reader, if the files were read as one table of scores and labels."""
        reader: Reader | None = vars(self).get("reader")
        return reader

    def read_columns(self, ignore: object = None) -> Inputs:
        """Read scores, any labels and the other named columns, in the usual way."""
        if not self.are_arrays:
            return labelled.from_table(self.reader, ignore)
        inputs, self.columns = labelled.from_arrays(self.request, self.stack)
        return inputs

    def load(self) -> Inputs:
        return self._inputs

    def column_name(self, option: str) -> str | None:
        if not self.request.named[ROLES[option]]:
            return None
        self.load()
        return self.columns[ROLES[option]][0]

    def count(self, *, sampled: bool) -> Tallies | None:
        if self.are_arrays:
            if getattr(scores := self.load().y_score, "ndim", 3) > 2 or scores.shape[1:] > (2,):
                raise InputError("Each row has many scores. Use --task multilabel or selective.")
            return None
        if self.request.named["weight"] or self.request.named["unit"]:
            return None
        tallies = count_files(self.reader, self.request.positive, self.stack)
        return replace(tallies, blank_is_negative=self._fills_blanks)

    def record(self) -> SampleRecord:
        if (reader := self.opened_reader) is None:
            return SampleRecord()
        blank_positives = None
        if len(reader.columns["score"]) == 1:
            by_label = reader.without_score.items()
            blank_positives = sum(n for y, n in by_label if is_positive(y, self.request.positive))
        return SampleRecord(
            left_out=reader.left_out,
            blank_scores=reader.without_score.total(),
            blank_positives=blank_positives,
            unused_columns=() if self.request.layout.has_sets else _unused_columns(reader),
            labelling=_labelling(reader),
        )

    @property
    def _fills_blanks(self) -> bool:
        return not np.isnan(self.request.blank_score)

    @cached_property
    def _inputs(self) -> Inputs:
        return replace(self.read(self), blank_is_negative=self._fills_blanks)


def _unused_columns(reader: Reader) -> list[UnusedColumn]:
    """Look at the first rows of each unused column that is named like a weight or an id."""
    sheet, found = reader.sheets[0], []
    used = {index for indices in reader.positions(sheet).values() for index in indices}
    for index, name in enumerate(sheet.columns):
        words = set() if index in used else names.words(name)
        option = "weights" if words & _WEIGHT_WORDS else "units" if words & _UNIT_WORDS else None
        if option is None or ROLES[option] in reader.columns or sheet.head is None:
            continue
        try:
            cells = coded(sheet.cells(sheet.head, index))
        except InputError:  # a column that cannot be read matters only if it is used
            continue
        present = np.array([not is_absent(value) for value in cells.values])
        values = [cells.values[code] for code in np.flatnonzero(present)[:100].tolist()]
        sizes = np.bincount(cells.codes)[present]
        found.append(UnusedColumn(name, option, sizes, all(map(is_number, values))))
    return found


def _labelling(reader: Reader) -> Labelling | None:
    """Read the files again, if some labels are blank."""
    layout = reader.request.layout
    if reader.left_out == reader.without_score.total() or layout.has_sets or layout.has_tiers:
        return None
    rng, share = np.random.default_rng(0), _ROWS_LOOKED_AT / (reader.rows_used + reader.left_out)
    block = Block.joined(
        each.take(each.has("score") & (rng.random(each.rows) < share)) for each in reader.blocks()
    )
    groups = block.get("group", np.zeros((block.rows, 1), dtype=np.intp))[:, 0]
    return Labelling(block["score"], block.has("label"), reader.categories["group"].values, groups)
