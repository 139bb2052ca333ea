"""Files as a `Source` for the pipeline. This is all that the command line adds to it."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property

from guardband._core.errors import InputError
from guardband._evidence.sample_record import SampleRecord
from guardband._evidence.source import Inputs, Layout, Source
from guardband._evidence.tally import Tallies
from guardband._io import labelled
from guardband._io.counting import count_files
from guardband._io.file_record import file_record
from guardband._io.finding import holds_arrays
from guardband._io.joining import with_label_file
from guardband._io.list_rows import ListSheet
from guardband._io.reader import Reader, open_reader
from guardband._io.request import ROLES, Request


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

    @property
    def has_lists(self) -> bool:
        can_have = self.request.takes_lists and not self.are_arrays
        return can_have and isinstance(self.reader.sheets[0], ListSheet)

    def read_columns(self, ignore: object = None) -> Inputs:
        """Read scores, any labels and the other named columns, in the usual way."""
        if not self.are_arrays:
            return labelled.from_table(self.reader, ignore)
        inputs, self.columns = labelled.from_arrays(self.request, self.stack)
        return inputs

    def load(self) -> Inputs:
        return self._inputs

    def column_name(self, option: str) -> str | None:
        if not (self.request.named[ROLES[option]] or (option == "units" and self.has_lists)):
            return None
        if self.are_arrays or self.request.layout != Layout():
            self.load()
            return self.columns[ROLES[option]][0]
        return self.reader.columns[ROLES[option]][0]  # without holding the rows

    def count(self, *, sampled: bool) -> Tallies | None:
        if self.are_arrays:
            if getattr(scores := self.load().y_score, "ndim", 3) > 2 or scores.shape[1:] > (2,):
                raise InputError("Each row has many scores. Use --task multilabel or selective.")
            return None
        if any(self.reader.request.named[role] for role in ("weight", "unit", "count", "sampled")):
            return None
        tallies = count_files(self.reader, self.request.positive, self.stack)
        return replace(tallies, blank_is_negative=self._fills_blanks)

    def record(self) -> SampleRecord:
        if self.opened_reader is not None:
            return file_record(self.opened_reader)
        return self.load().record()

    @property
    def _fills_blanks(self) -> bool:
        reader = self.opened_reader
        return self.request.expects_blanks or (reader is not None and reader.filled_scores > 0)

    @cached_property
    def _inputs(self) -> Inputs:
        inputs = self.read(self)
        settings = {**inputs.settings, "lists": True} if self.has_lists else inputs.settings
        return replace(inputs, settings=settings, blank_is_negative=self._fills_blanks)
