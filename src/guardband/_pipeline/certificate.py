"""The certificate as users hold it: its contents, with the means to apply, save and show them."""

import os
import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

from guardband._certificate import envelope, storage
from guardband._certificate.contents import Contents, amended, usable_rule
from guardband._certificate.migrations import pickles, upgrade
from guardband._core.arrays import finite_range
from guardband._core.atomic import write_text
from guardband._core.irreplaceable import check_replaceable
from guardband._core.labels import as_one_column
from guardband._core.types import Floats
from guardband._evidence import lists
from guardband._report import certificate_plots, certificate_text
from guardband._report.certificate_document import certificate_document
from guardband._report.document import Document
from guardband._report.result import Reportable
from guardband._rules.base import OneScoreRule


@dataclass(frozen=True, kw_only=True, repr=False)
class Certificate(Contents, Reportable):
    """A decision rule with its guarantee, or the reason why there is none.

    Certificates come from the ``certify`` functions and from `load`. They cannot be changed.
    The rule is ``score >= threshold``, or ``<=`` with ``lower_is_positive``. Where there is a rule
    for each group, label or side, `parts` holds a certificate for each, and ``certified`` says
    whether all of them are. The fields are described in docs/certificates.md.
    """

    __module__ = "guardband"

    parts: tuple["Certificate", ...] = ()

    @property
    def thresholds(self) -> Any:
        """``(low, high)`` for triage, one for each tier, a mapping by name, or else None.

        A part that is not certified has the threshold None.
        """
        return self.rule.by_part

    def predict(self, y_score: Any, *, groups: Any = None) -> Any:
        """Apply the rule to scores shaped like those it was certified on, or to a single score.

        It warns when scores lie far outside the range that was seen.

        Returns
        -------
        array
            Booleans (flagged, included or accepted), or for triage ``"reject"``, ``"review"`` or
            ``"accept"``, or for a cascade the answering tier. A single score gives a single
            decision, and lists of scores give an array for each.

        Raises
        ------
        NotCertifiedError
            For any row that no certified rule covers.
        """

        def inspect(scores: Floats) -> None:
            if warning := scale_warning(self, *finite_range(scores), scores.size):
                warnings.warn(warning, UserWarning, stacklevel=4)

        usable_rule(self).check_applies(has_groups=groups is not None)
        predict, groups = partial(self.rule.predict, inspect=inspect), as_one_column(groups)
        if isinstance(self.rule, OneScoreRule):
            sizes = lists.list_sizes(y_score, expected="lists" in self.settings)
            if sizes is not None:
                return lists.decide_each(predict, y_score, groups, sizes)
        return predict(y_score, groups)

    def expression(self, score: Any, *, group: str | None = None, like: Any) -> Any:
        """The rule as a native expression for the engine of the frame ``like``.

        For a cascade, ``score`` lists a column for each tier but the last.

        Returns
        -------
        expression
            For DuckDB, Polars or Spark; for Dask and pandas, a Series. Where `predict` would
            raise, for a missing score or an uncertified group, it gives null.
        """
        from guardband._rules import engines

        columns = usable_rule(self).engine_columns(score, group)
        return engines.expression(self.rule, columns, group, like)

    def sql(self, score: Any = "score", *, group: str | None = None, dialect: str = "ansi") -> str:
        """The rule as SQL, in one of several dialects.

        They are ``"postgres"``, ``"duckdb"``, ``"spark"``, ``"sqlite"``, ``"mysql"``,
        ``"bigquery"`` and ``"ansi"``, which is longer and runs on the first two. If the groups are
        times with a zone, run it in a session set to UTC.

        Returns
        -------
        str
            An expression that decides as `expression` does.
        """
        from guardband._rules import sql

        columns = usable_rule(self).engine_columns(score, group)
        return sql.expression(self.rule, columns, group, dialect)

    def to_json(self) -> str:
        """The text that `save` writes."""
        return envelope.seal("certificate", storage.to_fields(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write versioned JSON, atomically."""
        check_replaceable(path)
        write_text(path, self.to_json())

    def plot(self, ax: Any = None) -> Any:
        """Draw the metric against the threshold with the certified zone. Returns the axes."""
        return certificate_plots.zones(self, ax)

    def _document(self) -> Document:
        return certificate_document(self)

    def __repr__(self) -> str:
        return f"<Certificate: {certificate_text.status(self)}: {certificate_text.headline(self)}>"

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the stored form, with the candidates as the objects that they are."""
        candidates = {"candidate": self.candidate, "candidates": self.candidates}
        return envelope.pickled(storage.to_fields(self)) | candidates

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = upgrade.upgrade_fields(*pickles.stored_form(state, "certificate"), "certificate")
        cert = storage.from_fields(fields, Certificate, "This pickle")
        rule = cert.rule.with_candidate(lambda _: state["candidate"])
        cert = amended(
            cert, rule=rule, candidate=state["candidate"], candidates=state["candidates"]
        )
        vars(self).update(vars(cert))


# Loading reads the annotations, and would look for this name in a module that is filled on demand.
Certificate.__annotations__["parts"] = tuple[Certificate, ...]


def load(path: str | os.PathLike[str]) -> Certificate:
    """Read a certificate that `Certificate.save` wrote, in this release or an earlier one.

    Returns
    -------
    Certificate
        Equal to the one that was saved.

    Raises
    ------
    InputError
        If the file was changed, or was made by a newer release that may promise something else.
    """
    return storage.from_fields(upgrade.read_file(path, "certificate"), Certificate, str(path))


def scale_warning(cert: Contents, least: float, most: float, size: int) -> str | None:
    """Warn if so many scores seem to be on another scale than the certified ones."""
    if cert.score_range is None or least > most:
        return None
    low, high = cert.score_range
    margin, are_shares = high / 2 - low / 2, least >= 0 and most <= 1
    if low >= 0 and high <= 1 and are_shares:
        return None
    is_outside = least < low - margin or most > high + margin
    were_logarithms = high <= 0 < least
    if is_outside or were_logarithms or (are_shares and high > 10 and size >= 20):
        return (
            f"These scores run from {least:g} to {most:g}, but the certificate was made on scores "
            f"in the range {low:g} to {high:g}. Check that the model and the scale are the same."
        )
    return None
