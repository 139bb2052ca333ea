"""A result as a document, and its rendering as text. `html` renders the same one as a page."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Literal, NamedTuple, TypeAlias

from guardband._core.errors import printable
from guardband._core.vocabulary import Vocabulary
from guardband.tables import Table

SHOWN_PARTS = 30  # groups or labels that are shown in full
_WIDTH, _MARGIN = 88, 11


class Block:
    """Something other than a paragraph. By default only a page shows it."""

    def as_text(self) -> list[str]:
        return []


@dataclass(frozen=True)
class Grid(Block):
    """A header line, and lines that each begin with their name. A cell may have line breaks."""

    lines: Sequence[Sequence[str]]
    caption: str = ""
    heading: str = ""  # on a page
    is_in_text: bool = True
    is_confusion_table: bool = False
    shown: int | None = SHOWN_PARTS + 1  # lines, in text

    def as_text(self) -> list[str]:
        cells = [[printable(cell).split("\n") for cell in row] for row in self.lines[: self.shown]]
        lines = [line for row in cells for line in zip_longest(*row, fillvalue="")]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        text = [
            "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]).rstrip()
            for line in lines
        ]
        return [*text, *filter(None, [self.caption])] if self.is_in_text else []


@dataclass(frozen=True)
class Choices(Grid):
    """A table in text. A page has a button for each of its lines, which shows that line's panel."""

    panels: Sequence[Sequence["Content"]] = ()
    chosen: int = 0


@dataclass(frozen=True)
class Figures(Block):
    """Named values: a sentence in text, and a table on a page."""

    caption: str
    values: Sequence[tuple[str, str]]
    bases: Sequence[str]  # the rows or units that each rests on

    def as_text(self) -> list[str]:
        return [f"{self.caption}: {in_a_sentence(self.values)}."]


@dataclass(frozen=True)
class InText(Block):
    """A paragraph that a page leaves out, as its head says the same."""

    text: str

    def as_text(self) -> list[str]:
        return [self.text]


@dataclass(frozen=True)
class Picture(Block):
    draw: Callable[..., Any]  # takes Matplotlib axes
    alt: str
    caption: str
    height: float = 4.4  # inches


@dataclass(frozen=True)
class Code(Block):
    text: str


@dataclass(frozen=True)
class Facts(Block):
    values: Sequence[tuple[str, str]]


Content: TypeAlias = str | Block | None  # text is a paragraph, and None is skipped


@dataclass(frozen=True)
class Section:
    label: str | None  # in the margin of the text; with None, only a page shows the section
    title: str  # on a page; with none, it continues the section before
    contents: Sequence[Content]
    is_wide: bool = False  # in text, the label is then a line of its own
    is_in_header: bool = False  # a page then shows its paragraphs beside the headline

    @property
    def items(self) -> list[str | Block]:
        return [item for item in self.contents if item]


class About(NamedTuple):
    """What the user adds to the head of a page."""

    title: str | None = None
    author: str | None = None
    intended_use: str | None = None
    period: str | None = None


@dataclass(frozen=True, kw_only=True)
class Document:
    status: str
    headline: str
    title: str  # of a page, unless the user gives one
    tone: Literal["good", "open", "broken", "plain"]
    warnings: Sequence[str] = ()
    model: str | None = None
    size: str = ""  # of the sample
    summary: Sequence[Section]  # printed by default, in place of the sections
    next_step: str = ""  # after the summary
    sections: Callable[[], Sequence[Section]]  # some are costly, so they are built when shown

    def as_text(self, *, verbose: bool = False) -> str:
        lines = []
        for paragraph in (*(f"Warning: {text}" for text in self.warnings), self.verdict):
            lines += [fill(paragraph), ""]
        if verbose:
            sections = (Section("Model", "", [self.model]), *self.sections())
        else:
            sections = (*self.summary, Section("Next", "", [self.next_step]))
        for section in sections:
            lines += _section_lines(section) if section.label is not None else []
        return printable("\n".join(lines).replace("\n\n\n", "\n\n"))

    @property
    def verdict(self) -> str:
        return f"{self.status}: {self.headline}"


def fill(paragraph: str) -> str:
    return textwrap.fill(paragraph, _WIDTH, break_on_hyphens=False)


def in_a_sentence(values: Sequence[tuple[str, str]]) -> str:
    return ", ".join(f"{name} {value}" for name, value in values)


def confusion_grid(table: Table, words: Vocabulary, rows: Sequence[str], **look: Any) -> Grid:
    cells = [f"{cell:,.0f}" for cell in table]
    cells[3] = cells[3] if words.has_true_negatives else "n/a"
    lines = [["", *words.table_columns], [rows[0], *cells[:2]], [rows[1], *cells[2:]]]
    return Grid(lines, is_confusion_table=True, **look)


def confusion_lines(
    noun: str, tables: Sequence[tuple[str, Table]], words: Vocabulary, rows: Sequence[str]
) -> list[list[str]]:
    """Write a header, and then each named table on one line."""
    cells = [f"{row},\n{column.lower()}" for row in rows for column in words.table_columns]
    cells = cells if words.has_true_negatives else cells[:3]
    lines = [[name, *(f"{n:,.0f}" for n in tuple(table)[: len(cells)])] for name, table in tables]
    return [[noun.capitalize(), *cells], *lines]


def _section_lines(section: Section) -> list[str]:
    if not section.items:
        return []
    indent = " " * (2 if section.is_wide else _MARGIN)
    lines = ["", f"{section.label}:"] if section.is_wide else []
    for item in section.items:
        for paragraph in [item] if isinstance(item, str) else item.as_text():
            margin = indent if lines else f"{section.label:<{_MARGIN}}"
            if isinstance(item, Grid) and paragraph != item.caption:  # its columns must line up
                lines.append(margin + paragraph)
                continue
            wrapper = textwrap.TextWrapper(
                _WIDTH, margin, indent, break_long_words=False, break_on_hyphens=False
            )
            lines.append(wrapper.fill(printable(paragraph)))
    return [*lines, ""] if section.is_wide else lines
