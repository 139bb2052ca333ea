"""What every kind of table file looks like once it is open."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from guardband._base.errors import InputError

MOST_COLUMNS = 20_000
MOST_LINE = 16 << 20
_MOST_EMPTY_ROWS = 2_000_000  # in a run; a whole worksheet has half as many
_CHUNK_CELLS = 1 << 18
_CHUNK_ROWS = 1 << 15


class Record(NamedTuple):
    """A row and the line on which it starts.

    ``original`` lets a writer copy it: its text and cell count, or a worksheet's number formats.
    """

    line: int
    cells: Sequence[Any]
    original: Any = None


@dataclass
class Chunk:
    """Consecutive rows. An empty row has no cells; any other has one for every column."""

    records: list[Record]

    @cached_property
    def rows(self) -> list[Record]:
        return [record for record in self.records if record.cells]

    def __len__(self) -> int:
        return len(self.rows)

    def column(self, index: int) -> Any:
        return [record.cells[index] for record in self.rows]

    def line(self, row: int) -> int:
        return self.rows[row].line


@dataclass
class Sheet:
    """An open table. ``above`` holds the records before the data, the header last if it has one."""

    name: str
    path: Path
    kind: str
    columns: list[str]
    chunks: Callable[[], Iterator[Chunk]]
    unit: str = "line"
    above: list[Record] = field(default_factory=list)
    has_header: bool = True
    delimiter: str = ","
    encoding: str = "utf-8"
    rows: int | None = None
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_width(self.name, len(self.columns))

    def place(self, line: int, column: int) -> str:
        return f"in {self.name}, {self.unit} {line}, column {self.columns[column]!r}"


def check_width(name: str, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"{name} has more than {MOST_COLUMNS:,} columns. Keep only those needed.")


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def chunked(records: Iterable[Record], width: int, name: str) -> Iterator[Chunk]:
    """Records as chunks of a bounded size, each row brought to the width of the header."""
    size = min(max(_CHUNK_CELLS // width, 64), _CHUNK_ROWS)
    held: list[Record] = []
    empty = weight = 0
    for record in records:
        cells = record.cells
        if not cells or (is_blank(cells[0]) and all(map(is_blank, cells))):
            record, empty = record._replace(cells=()), empty + 1
            if empty > _MOST_EMPTY_ROWS:
                raise InputError(f"{name} has over {_MOST_EMPTY_ROWS:,} empty rows. Remove them.")
        else:
            empty = 0
            if len(cells) != width:
                record = _fitted(record, width, name)
        held.append(record)
        weight += len(record.original[0]) if isinstance(record.original, tuple) else 0
        if len(held) == size or weight > 2 * MOST_LINE:
            yield Chunk(held)
            held, weight = [], 0
    if held:
        yield Chunk(held)


def _fitted(record: Record, width: int, name: str) -> Record:
    if not all(map(is_blank, record.cells[width:])):
        raise InputError(
            f"{name}, line {record.line}, has {len(record.cells):,} cells, but the header has "
            f"{width:,}. Put quotes around any cell that holds the separator, such as a number "
            "with a decimal comma."
        )
    return record._replace(cells=[*record.cells[:width], *[None] * (width - len(record.cells))])
