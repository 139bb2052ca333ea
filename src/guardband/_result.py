"""The certificate as users hold it: its contents, with the means to apply, save and show them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from guardband._base.atomic import write_text
from guardband._certificate import deciding, envelope, languages, sql, storage, summary, tiered
from guardband._certificate.contents import Cause, Contents
from guardband._certificate.rules import Rule, Tiers


@dataclass(frozen=True, kw_only=True, repr=False)
class Certificate(Contents):
    """A decision rule with its guarantee, or the reason why there is none.

    Certificates come from the ``certify`` functions and from `load`. They cannot be changed.
    The rule is ``score >= threshold``, or ``<=`` with ``lower_is_positive``. Where there is a rule
    for each group, label or side, `parts` holds a certificate for each, and ``certified`` says
    whether all of them are. The fields are described in docs/certificates.md.
    """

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
            decision.

        Raises
        ------
        NotCertifiedError
            For any row that no certified rule covers.
        """
        if isinstance(self.rule, Tiers):
            return tiered.predict(tiered.usable(self, groups), y_score)
        return deciding.predict(self, y_score, groups)

    def expression(self, score: Any, *, group: str | None = None, like: Any) -> Any:
        """The rule as a native expression for the engine of the frame ``like``.

        For a cascade, ``score`` lists a column for each tier but the last.

        Returns
        -------
        expression
            For DuckDB, Polars or Spark; for Dask and pandas, a Series. Where `predict` would
            raise, for a missing score or an uncertified group, it gives null.
        """
        if isinstance(self.rule, Tiers):
            return tiered.native(tiered.usable(self, group), score, like)
        return languages.native(deciding.engine_rule(self, group is not None), score, group, like)

    def sql(self, score: Any = "score", *, group: str | None = None, dialect: str = "ansi") -> str:
        """The rule as SQL, in one of several dialects.

        They are ``"ansi"`` (DuckDB, PostgreSQL), ``"spark"``, ``"sqlite"``, ``"mysql"`` and
        ``"bigquery"``. If the groups are times with a zone, run it in a session set to UTC.

        Returns
        -------
        str
            An expression that decides as `expression` does.
        """
        if isinstance(self.rule, Tiers):
            return tiered.as_sql(tiered.usable(self, group), score, dialect)
        return sql.expression(deciding.engine_rule(self, group is not None), score, group, dialect)

    def to_json(self) -> str:
        """The text that `save` writes."""
        return envelope.seal("certificate", storage.fields_of(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write versioned JSON, atomically."""
        write_text(path, self.to_json())

    def plot(self, ax: Any = None) -> Any:
        """Draw the metric against the threshold with the certified zone. Returns the axes."""
        from guardband._report.certificate_plots import zones

        return zones(self, ax)

    def report(self, path: str | os.PathLike[str] | None = None) -> str:
        """Returns a self-contained HTML report, and also writes it to ``path`` if given."""
        from guardband._report.html import page

        text = page(self)
        if path is not None:
            write_text(path, text)
        return text

    def __str__(self) -> str:
        return summary.text(self)

    def __repr__(self) -> str:
        return f"<Certificate: {summary.verdict(self)}>"

    def _repr_html_(self) -> str:
        from guardband._report.html import card

        return card(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "rule" not in state:
            state = state | storage.added_to_pickle(state)
        self.__dict__.update(state)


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
    version, fields = envelope.read_json(path, "certificate")
    return storage.certificate_from(fields, version, Certificate, str(path))


def withheld(cert: Certificate, cause: Cause, reason: str) -> Certificate:
    """The certificate with no rule, as its input shows the promise to be wrong."""
    return replace(
        cert,
        certified=False,
        threshold=None,
        rule=cert.rule.without_thresholds(),
        cause=cause,
        reason=reason,
        p_value=None,
        candidates=(),
        table=None,
        estimates={},
        naive_threshold=None,
        naive_estimates={},
        curve=None,
        profile=None,
        spread=None,
        parts=tuple(withheld(part, cause, reason) for part in cert.parts),
    )


def whole_of(parts: Sequence[Certificate], rule: Rule, **fields: Any) -> Certificate:
    """The certificate that holds when those of all its groups, labels or sides do."""
    failed = [part for part in parts if not part.certified]
    ranges = [part.score_range for part in parts if part.score_range]
    noun = str(rule.part_noun)
    reason: Any = partial(summary.failed_parts, failed, noun) if failed else None
    return Certificate(
        certified=not failed,
        rule=rule,
        reason=reason,
        warnings=summary.warned_parts(parts, noun),
        attempts=parts[0].attempts,
        terms={word: term for part in parts for word, term in part.terms.items()},
        cause=failed[0].cause if failed else None,
        method="+".join(dict.fromkeys(m for part in parts for m in part.method.split("+"))),
        seed=parts[0].seed,
        score_range=(min(r[0] for r in ranges), max(r[1] for r in ranges)) if ranges else None,
        parts=tuple(parts),
        **fields,
    )
