"""What a menu's report may show. See "What is stored" in docs/mathematics.md.

Each certificate hides its rows, but the counts of two lines give away the rows between them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from guardband._certificate.contents import amended
from guardband._core.records import Profile
from guardband._core.types import Floats, Ints, Scalar
from guardband._core.vocabulary import Nouns
from guardband._explain.disclosure import hide_rows
from guardband._pipeline.certificate import Certificate
from guardband._report.certificate_tables import marked_table

RowCounter: TypeAlias = Callable[[Scalar | None, Floats], Ints | None]


def safe_to_share(certs: Sequence[Certificate], count_rows: RowCounter) -> list[Certificate]:
    """Copy the lines with one curve for all, and without the figures that would reveal rows."""
    if not certs[0].parts:
        return _spaced(certs, count_rows)
    by_part = zip(*(cert.parts for cert in certs), strict=True)
    by_line = zip(*map(partial(_spaced, count_rows=count_rows), by_part), strict=True)
    copies = []
    for cert, parts in zip(certs, by_line, strict=True):
        has_gaps = any(part.certified and not part.estimates for part in parts)
        copies.append(amended(_without_figures(cert) if has_gaps else cert, parts=parts))
    return copies


def _spaced(certs: Sequence[Certificate], count_rows: RowCounter) -> list[Certificate]:
    """Do so for lines with one threshold each. Stricter ones come first, and the curve last."""
    profile = next((cert.profile for cert in certs if cert.profile), None)
    cells = profile.cells() if profile else {}
    own = {cert.threshold: cert for cert in reversed(certs) if cert.threshold is not None}
    thresholds = list(dict.fromkeys([*own, *cells]))
    for threshold, cert in own.items():
        if table := marked_table(cert):
            cells[threshold] = table.tp, table.fp, table.fn, table.tn
    rows = count_rows(certs[0].name, np.array(thresholds)) if thresholds else None
    if rows is None:
        thresholds = [each for each in thresholds if each in cells]
        rows = np.array([cells[each][:2] for each in thresholds])

    is_weighted = certs[0].design.averaging(Nouns.from_terms(certs[0].terms)) is not None
    kept: list[int] = []
    for index, counts in enumerate(rows):
        if hide_rows(counts - rows[kept], is_weighted=is_weighted):
            kept.append(index)
    shown = {thresholds[index] for index in kept}
    if profile is not None:
        points = tuple(sorted(shown & cells.keys(), reverse=not certs[0].rule.lower_is_positive))
        positives, negatives = (tuple(cells[each][cell] for each in points) for cell in (0, 1))
        profile = Profile(points, positives, negatives, profile.totals)
    copies = (cert if cert.threshold in shown else _without_figures(cert) for cert in certs)
    return [amended(cert, profile=profile, curve=None) for cert in copies]


def _without_figures(cert: Certificate) -> Certificate:
    return amended(cert, table=None, estimates={}, warnings=())
