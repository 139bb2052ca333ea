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
from guardband._files import candidates, labelled
from guardband._files.reader import Block, Reader, open_reader
from guardband._files.request import Request
from guardband._result import Certificate
from guardband._tasks.cascade import certify_cascade
from guardband._tasks.losses import certify_losses

RIGHT_OR_WRONG = ("accuracy", "error")


def cascade(
    request: Request,
    require: list[str],
    positive: str | None,
    asked: dict[str, Any],
    stack: ExitStack,
) -> tuple[Certificate, dict[str, list[str]], Reader]:
    reader = open_reader(request, stack)
    block = Block.joined(reader.complete(reader.blocks()))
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
    losses, most, costs = (
        table.losses,
        asked.pop("cap", 1),
        _costs(asked.pop("costs", None), table.names),
    )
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
    notes = (
        ["No --costs were given, so the lowest mean was chosen."]
        if costs is None and cert.certified
        else []
    )
    for index, candidate in enumerate(table.names[:30]):
        own = losses[:, index][~np.isnan(losses[:, index])]
        verdict = "certified" if candidate in cert.candidates else "not certified"
        mean = f"{own.mean():.4g}" if len(own) else "unknown"
        notes.append(
            f"{show(candidate)}: {verdict}; mean {name} {mean} on {count(len(own), 'row')}."
        )
    settings = {**cert.settings, **({} if positive is None else {"pos_label": positive})}
    has_rows_in_common = bool(table.columns["key"]) or not table.columns["candidate"]
    warnings = _skipped_the_hard_ones(losses, table.names) if has_rows_in_common else ()
    return (
        replace(cert, notes=(*cert.notes, *notes), settings=settings, warnings=warnings),
        table.columns,
        None,
    )


def _as_loss(require: list[str]) -> tuple[str, float]:
    asked, *others = map(Requirement.parse, require)
    if others or (asked.direction == ">=") != (asked.metric == "accuracy"):
        raise InputError('Choose takes one requirement, such as "accuracy>=0.85" or "loss<=0.2".')
    if asked.metric == "accuracy":
        return "error", float(1 - options.share(asked.target, "The target for accuracy"))
    return asked.metric, asked.target


def _costs(text: str | None, names: list[str]) -> Floats | None:
    if text is None:
        return None
    given = options.by_name(text, "--costs")
    if (sorted(given) != sorted(names)) if isinstance(given, dict) else len(given) != len(names):
        raise InputError(
            f"--costs must give one for each of {listing(names, 30)}: in that order, or as "
            "name=cost."
        )
    ordered = [given[name] for name in names] if isinstance(given, dict) else given
    return np.array([float(options.exact(each, "Each cost")) for each in ordered])


def _skipped_the_hard_ones(losses: Floats, names: list[str]) -> tuple[str, ...]:
    """A warning if the other candidates did plainly worse on the rows that one was not run on."""
    run, suspects = ~np.isnan(losses), []
    totals, counts = np.nansum(losses, axis=1), run.sum(axis=1)
    for index, name in enumerate(names):
        others = counts - run[:, index]
        hardness = ((totals - np.nan_to_num(losses[:, index])) / np.maximum(others, 1))[others > 0]
        own = run[others > 0, index]
        if own.any() and not own.all():
            error = hardness.std() * np.sqrt(1 / own.sum() + 1 / (~own).sum())
            if hardness[~own].mean() - hardness[own].mean() > 4 * error:
                suspects.append(name)
    if not suspects:
        return ()
    return (
        f"The rows that {listing(suspects, 4)} had no result for are harder than the rest, judging "
        "by the other candidates. To count a missing result as the worst, add --blank-is-negative.",
    )
