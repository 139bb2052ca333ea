"""Fresh labelled rows for a certificate's rule, as `audit` and `monitor` read them."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from guardband._base.errors import InputError, show
from guardband._base.labels import is_undecided, truth
from guardband._certificate.rules import Tiers
from guardband._files import labelled
from guardband._files.deciding import check_classes
from guardband._files.labelled import Labelled
from guardband._files.reader import Block, Reader, open_reader
from guardband._files.request import Request
from guardband._result import Certificate


def labelled_rows(
    cert: Certificate, request: Request, stack: ExitStack, positive: str | None
) -> tuple[Labelled, Reader | None]:
    """With the labels in the form in which the certificate expects them."""
    recorded = cert.settings.get("pos_label")
    if isinstance(cert.rule, Tiers):
        return _of_tiers(cert, open_reader(request, stack), positive or recorded)
    ignore = cert.settings.get("ignore")
    data, reader = labelled.read(request, stack, positive or recorded, ignore, complete=False)
    if reader is not None:
        check_classes(cert, reader)
        if "id" in reader.columns:
            _check_all_are_decided(reader, positive or recorded)
    if not cert.rule.decides_cells and truth(recorded) is False:
        data = replace(data, y_true=~data.y_true)  # as False will be taken for the positive label
    return data, reader


def _of_tiers(cert: Certificate, reader: Reader, positive: object) -> tuple[Labelled, Reader]:
    """A tier that a row never reached has a blank confidence and a blank result."""
    block = Block.joined(reader.blocks())
    if cert.requirements[0].metric != "agreement":  # there the last tier needs no label
        block = block.take(np.asarray((block["label"] >= 0).any(axis=1)))
    if "id" in block:
        block = block.take(block.has("id"))
    results = labelled.results_of(reader, block, positive)
    return Labelled(results, block["score"], reader.columns, labelled.others(reader, block)), reader


def _check_all_are_decided(reader: Reader, positive: object) -> None:
    """A row with an id counts once, so its true label could never take this one's place."""
    for value, place in zip(reader.labels.values, reader.labels.places, strict=True):
        if is_undecided(value, positive):
            raise InputError(
                f"The label {show(value)} {place} would count as negative for good. If it means "
                f"that the row has no label yet, add --missing {show(value)}. If not, rename it."
            )
