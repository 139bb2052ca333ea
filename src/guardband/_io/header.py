"""Finding the header among a table's first records, below any title."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from guardband._io import names
from guardband._io.cells import is_absent, is_number
from guardband._io.sheet import is_blank

SAMPLE_RECORDS = 300
_MAX_TITLE_ROWS = 60
_SAMPLE_COLUMNS = 100


@dataclass(frozen=True)
class TableLayout:
    """The column names, how many records precede the data, and the evidence for this reading."""

    columns: list[str]
    data_start: int
    has_header: bool
    name_score: int  # how much the names look like those of a score and a label
    has_numbers: bool
    fits_header: bool  # the rows are as wide as the header
    is_consistent: bool  # they are as wide as each other
    width: int  # of most rows

    def rank(self, *, by_spaces: bool) -> tuple[int, ...]:
        """Return a key that sorts the most convincing layout last.

        Spaces are in all text, so they separate columns only when nothing else does.
        """
        if by_spaces and self.width < len(self.columns):  # a name with a space in it
            return ()
        several = len(self.columns) > 1
        evidence = self.name_score, self.has_numbers, self.has_header and self.fits_header
        return *evidence, several and not by_spaces, self.fits_header, several, self.is_consistent

    def notes(self, name: str, where: str) -> list[str]:
        """Return a note for the user if the header is missing or is not the first record."""
        if not self.has_header:
            return [f"{name} has no header; its columns are 'column 1' and so on."]
        return [f"The header of {name} is {where}."] if self.data_start > 1 else []


def find_layout(records: Sequence[Sequence[object]], wanted: Collection[str]) -> TableLayout | None:
    """Return the layout of these first records, or None if they are all empty."""
    filled = [(i, cells) for i, cells in enumerate(records) if not all(map(is_blank, cells))]
    if not filled:
        return None
    body = [cells for _, cells in filled[len(filled) // 2 :]]
    width, agreeing = max(Counter(map(len, body)).items(), key=lambda pair: pair[::-1])
    numeric = [j for j in range(min(width, _SAMPLE_COLUMNS)) if _mostly_numbers(body, j)]

    def is_data(cells: Sequence[object]) -> bool:
        values = [cells[j] for j in numeric if j < len(cells) and not is_absent(cells[j])]
        is_numeric = 2 * sum(map(is_number, values)) > len(values)
        return is_numeric and len(cells) >= width and _count_filled(cells) >= min(width, 2)

    def score_names(cells: Sequence[object]) -> int:
        keys = {names.key(cell) for cell in cells if not is_blank(cell)}
        if len(keys) < min(width, 2):
            return 0
        return 2 * len(keys & {*map(names.key, wanted)}) + len(keys & names.USUAL_NAMES)

    top = filled[:_MAX_TITLE_ROWS]
    # Data starts with two rows of it, so that a line such as "rows, 200" in a title does not.
    looks_like_data = [is_data(cells) for _, cells in filled[: _MAX_TITLE_ROWS + 1]] + [True]
    starts = (k for k in range(len(top)) if looks_like_data[k] and looks_like_data[k + 1])
    candidates = range(next(starts, len(top) - 1) + 1)
    best = max(candidates, key=lambda k: (score_names(top[k][1]), not looks_like_data[k], -k))
    if not score_names(top[best][1]):
        not_data = (k for k in candidates if not looks_like_data[k])
        text_rows = (k for k in not_data if _is_all_text(top[k][1], numeric))
        fullest = max(text_rows, key=lambda k: (_count_filled(top[k][1]), k), default=-1)
        best = fullest if numeric else 0
    if best < 0 and not looks_like_data[0]:
        best = 0
    is_consistent = agreeing >= 0.6 * len(body)
    if best < 0:
        columns = [f"column {j + 1}" for j in range(width)]
        return TableLayout(columns, top[0][0], False, 0, bool(numeric), is_consistent, False, width)
    position, cells = top[best]
    columns = ["" if cell is None else str(cell) for cell in cells]
    rows = [row for _, row in filled[best + 1 :]]
    if columns[0] == "#" and len(columns) == width + 1:
        del columns[0]  # NumPy writes a header as a comment
    if len(columns) == width - 1 and _has_row_names(rows):
        columns.insert(0, "")  # R writes no name over its row names
    beyond_header = (cell for row in rows for cell in row[len(columns) :])
    return TableLayout(
        columns=columns,
        data_start=position + 1,
        has_header=True,
        name_score=score_names(cells),
        has_numbers=bool(numeric),
        fits_header=len(columns) == width or all(map(is_blank, beyond_header)),
        is_consistent=is_consistent,
        width=width,
    )


def _mostly_numbers(rows: list[Sequence[object]], column: int) -> bool:
    cells = [row[column] for row in rows[:40] if column < len(row) and not is_absent(row[column])]
    return 2 * sum(map(is_number, cells)) > len(cells)


def _is_all_text(cells: Sequence[object], numeric: list[int]) -> bool:
    return not any(is_number(cells[j]) for j in numeric if j < len(cells))


def _count_filled(cells: Sequence[object]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def _has_row_names(rows: list[Sequence[object]]) -> bool:
    """Return whether the first column holds row names.

    Row names are all different, which the whole parts of split decimals seldom are.
    """
    return len({row[0] for row in rows}) == len(rows) and not all(is_blank(r[-1]) for r in rows)
