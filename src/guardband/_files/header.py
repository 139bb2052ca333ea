"""Finding the header among a table's first records, below any title."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from guardband._files import names
from guardband._files.cells import is_absent, is_number
from guardband._files.sheet import is_blank

SAMPLE_RECORDS = 300
_MOST_TITLE_ROWS = 60
_COLUMNS_LOOKED_AT = 100


@dataclass(frozen=True)
class Layout:
    """The column names, how many records precede the data, and how convincing all that is."""

    columns: list[str]
    skip: int
    has_header: bool
    hints: int  # how much the names look like those of a score and a label
    has_numbers: bool
    fits: bool  # the rows are as wide as the header
    consistent: bool  # they are as wide as each other
    width: int  # of most rows

    def merit(self, *, by_spaces: bool) -> tuple[int, ...]:
        """Spaces are in all text, so they separate columns only when nothing else does."""
        if by_spaces and self.width < len(self.columns):  # a name with a space in it
            return ()
        several = len(self.columns) > 1
        evidence = self.hints, self.has_numbers, self.has_header and self.fits
        return *evidence, several and not by_spaces, self.fits, several, self.consistent

    def notes(self, name: str, where: str) -> list[str]:
        if not self.has_header:
            return [f"{name} has no header; its columns are 'column 1' and so on."]
        return [f"The header of {name} is {where}."] if self.skip > 1 else []


def find(records: Sequence[Sequence[object]], wanted: Collection[str]) -> Layout | None:
    """The layout of these first records, or None if they are all empty."""
    filled = [(i, cells) for i, cells in enumerate(records) if not all(map(is_blank, cells))]
    if not filled:
        return None
    body = [cells for _, cells in filled[len(filled) // 2 :]]
    width, agreeing = max(Counter(map(len, body)).items(), key=lambda pair: pair[::-1])
    numeric = [j for j in range(min(width, _COLUMNS_LOOKED_AT)) if _mostly_numbers(body, j)]

    def is_data(cells: Sequence[object]) -> bool:
        own = [cells[j] for j in numeric if j < len(cells) and not is_absent(cells[j])]
        fits = 2 * sum(map(is_number, own)) > len(own)
        return fits and len(cells) >= width and sum(not is_blank(c) for c in cells) >= min(width, 2)

    def hints(cells: Sequence[object]) -> int:
        keys = {names.key(cell) for cell in cells if not is_blank(cell)}
        if len(keys) < min(width, 2):
            return 0
        return 2 * len(keys & {*map(names.key, wanted)}) + len(keys & names.USUAL_NAMES)

    top = filled[:_MOST_TITLE_ROWS]
    # Data starts with two rows of it, so that a line such as "rows, 200" in a title does not.
    data = [is_data(cells) for _, cells in filled[: _MOST_TITLE_ROWS + 1]] + [True]
    first_data = next((k for k in range(len(top)) if data[k] and data[k + 1]), len(top) - 1)
    before = range(first_data + 1)
    best = max(before, key=lambda k: (hints(top[k][1]), not data[k], -k))
    if not hints(top[best][1]):
        texts = [k for k in before if not data[k] and _is_all_text(top[k][1], numeric)]
        best = max(texts, key=lambda k: (_filled(top[k][1]), k), default=-1) if numeric else 0
    if best < 0 and not data[0]:
        best = 0
    consistent = agreeing >= 0.6 * len(body)
    if best < 0:
        columns = [f"column {j + 1}" for j in range(width)]
        return Layout(columns, top[0][0], False, 0, bool(numeric), consistent, False, width)
    position, cells = top[best]
    columns = ["" if cell is None else str(cell) for cell in cells]
    rows = [own for _, own in filled[best + 1 :]]
    if columns[0] == "#" and len(columns) == width + 1:
        del columns[0]  # NumPy writes a header as a comment
    if len(columns) == width - 1 and _has_row_names(rows):
        columns.insert(0, "")  # R writes no name over its row names
    fits = len(columns) == width
    if all(is_blank(cell) for row in rows for cell in row[len(columns) :]):
        fits = True
    return Layout(columns, position + 1, True, hints(cells), bool(numeric), fits, consistent, width)


def _mostly_numbers(rows: list[Sequence[object]], column: int) -> bool:
    cells = [row[column] for row in rows[:40] if column < len(row) and not is_absent(row[column])]
    return 2 * sum(map(is_number, cells)) > len(cells)


def _is_all_text(cells: Sequence[object], numeric: list[int]) -> bool:
    return not any(is_number(cells[j]) for j in numeric if j < len(cells))


def _filled(cells: Sequence[object]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def _has_row_names(rows: list[Sequence[object]]) -> bool:
    """Row names are all different, which the whole parts of split decimals seldom are."""
    return len({row[0] for row in rows}) == len(rows) and not all(is_blank(r[-1]) for r in rows)
