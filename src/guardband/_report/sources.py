"""What a result rests on, and the data it came from, for the reader who must sign it."""

import shlex
from collections.abc import Sequence

from guardband._core.records import Provenance
from guardband._report.document import Code, Content, Facts, Section

_LISTED_NAMES = 20


def rests_on(published: Sequence[str] = (), *, preprint: bool) -> str:
    """Say how far a method was reviewed. ``preprint`` is whether it uses the Dirichlet test."""
    sentences = []
    if published:
        sentences.append(f"It follows published work: {'; '.join(published)}.")
    if preprint:
        sentences.append(
            "It uses the Dirichlet test (Gaffke, 2005), which was proved valid only in a preprint, "
            "by Vlassis and Thomas (2026, arXiv:2607.08415)."
        )
    sentences.append(
        f"{'Any further step' if sentences else 'It'} rests on guardband's own proofs, in its "
        "docs/mathematics.md. They are checked by simulation, and have had no outside review."
    )
    return " ".join(sentences)


def how_to_reproduce(
    source: Provenance | None,
    fingerprint: str,
    call: str | None = None,
    facts: Sequence[tuple[str, str]] = (),
) -> Section:
    """Give the command or else the ``call``, the files and columns, and the data's fingerprint."""
    command = shlex.join(source.command if source else ()) or call
    named = {} if source is None else {"data": source.files, **source.columns}
    read = [(role.capitalize(), _listed(names)) for role, names in named.items() if names]
    contents: list[Content] = [
        Code(command) if command else None,
        Facts([*read, *facts, *[("Fingerprint", fingerprint)] * bool(fingerprint)]),
        "The fingerprint is a SHA-256 digest. The same data gives the same one."
        * bool(fingerprint),
    ]
    return Section(None, "How to reproduce it", contents)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_LISTED_NAMES]) + " and more" * (len(names) > _LISTED_NAMES)
