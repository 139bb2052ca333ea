"""The ways in which every result shows itself: briefly, in full, in a notebook and as a page."""

import os

from guardband._report.document import About, Document


class Reportable:
    """A result that describes itself as a `Document`."""

    def _document(self) -> Document:
        raise NotImplementedError

    def details(self) -> str:
        """Return all that the report says in words, with the method and the assumptions."""
        return self._document().as_text(verbose=True)

    def report(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        title: str | None = None,
        author: str | None = None,
        intended_use: str | None = None,
        period: str | None = None,
    ) -> str:
        """Return a self-contained HTML report, and also write it to ``path`` if given.

        The other arguments are text for the head of the page. ``period`` is that of the data.
        """
        from guardband._report import html

        return html.write_page(self._document(), path, About(title, author, intended_use, period))

    def __str__(self) -> str:
        return self._document().as_text()

    def _repr_html_(self) -> str:
        from guardband._report import html

        return html.card(self._document())
