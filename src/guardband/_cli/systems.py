"""The tasks of guardband certify that are about several models: cascade and choose."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from guardband._base import options
from guardband._base.errors import InputError, count, listing, show
from guardband._base.types import Floats
from guardband._cli import terminal
from guardband._data.requirements import Requirement
from guardband._files import candidates, labelled, names
from guardband._files.reader import Block, Reader, open_reader
from guardband._files.request import Request
from guardband._result import Certificate
from guardband._tasks.cascade import certify_cascade
from guardband._tasks.losses import certify_losses


def cascade(
    request: Request,
    require: list[str],
    positive: str | None,
    asked: dict[str, Any],
    stack: ExitStack,
) -> tuple[Certificate, dict[str, list[str]], Reader]:
    reader = open_reader(request, stack)
    names.check_say_right(reader.columns["label"], positive)
    every = Block.joined(reader.blocks())
    if in_part := int(((every["label"] >= 0).any(axis=1) & ~every.has("label")).sum()):
        raise InputError(
            f"Some tier has no result in {count(in_part, 'row')} where another has one. Leaving "
            "those out could flatter the cascade. Run every tier on every row, or mark a tier that "
            "gave no answer as wrong."
        )
    block = Block.joined(reader.complete([every]))
    right = pa.table(
        list(labelled.results_of(reader, block, positive).T), names=reader.columns["label"]
    )
    if "cost" in block:
        asked = asked | {"costs": pa.table(list(block["cost"].T), names=reader.columns["cost"])}
    return certify_cascade(right, block["score"], require, **asked), reader.columns, reader


def choose(
    request: Request,
    require: list[str],
    positive: str | None,
    asked: dict[str, Any],
    stack: ExitStack,
) -> tuple[Certificate, dict[str, list[str]], None]:
    name, alpha = _as_loss(require)
    loss = None if name == "error" else name
    table = candidates.read(request, stack, asked.pop("candidate", None), positive, loss)
    terminal.note(*table.notes)
    losses, most = table.losses, asked.pop("cap", 1)
    costs = _costs(asked.pop("costs", None), table.names)
    not_run = np.isnan(losses)
    if not np.isnan(request.blank_score):
        losses = np.where(not_run, most, losses)
    if asked.pop("lower_is_positive"):
        raise InputError("--lower-is-positive has no use with --task choose. Leave it out.")
    cert = certify_losses(
        {name: losses},
        {name: alpha},
        method="ltt",
        candidates=table.names,
        max_loss=most,
        maximize=None if costs is None else -costs,
        skip_missing=True,
        **asked,
    )
    notes = []
    if costs is None and cert.certified:
        notes.append("No --costs were given, so the lowest mean was chosen.")
    for index, candidate in enumerate(table.names[:30]):
        own = losses[:, index][~np.isnan(losses[:, index])]
        verdict = "certified" if candidate in cert.candidates else "not certified"
        mean = f"{own.mean():.4g}" if len(own) else "unknown"
        notes.append(
            f"{show(candidate)}: {verdict}; mean {name} {mean} on {count(len(own), 'row')}."
        )
    settings = {**cert.settings, **({} if positive is None else {"pos_label": positive})}
    has_rows_in_common = bool(table.columns["key"]) or not table.columns["candidate"]
    warnings = (*table.warnings, *(cert.warnings if has_rows_in_common else ()))
    cert = replace(cert, notes=(*cert.notes, *notes), settings=settings, warnings=warnings)
    return cert, table.columns, None


def _as_loss(require: list[str]) -> tuple[str, float]:
    asked, *others = map(Requirement.parse, require)
    if others or (asked.direction == ">=") != (asked.metric == "accuracy"):
        raise InputError('Choose takes one requirement, such as "accuracy>=0.85" or "loss<=0.2".')
    if asked.metric == "accuracy":
        return "error", float(1 - options.share(asked.target, "The target for accuracy"))
    return asked.metric, asked.target


def _costs(text: str | None, every: list[str]) -> Floats | None:
    if text is None:
        return None
    given = options.by_name(text, "--costs")
    if (sorted(given) != sorted(every)) if isinstance(given, dict) else len(given) != len(every):
        raise InputError(
            f"--costs must give one for each of {listing(every, 30)}: in that order, or as "
            "name=cost."
        )
    ordered = [given[name] for name in every] if isinstance(given, dict) else given
    return np.array([float(options.exact(each, "Each cost")) for each in ordered])
