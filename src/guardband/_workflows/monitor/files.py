"""Feeding a monitor from files, so that no row counts twice however often a file comes."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from guardband._core.errors import InputError, count
from guardband._core.options import Options
from guardband._core.types import Ints
from guardband._io import joining
from guardband._io.cells import CategoryEncoder
from guardband._io.files import FileSource
from guardband._io.names import NoLabelError
from guardband._io.opening import open_sheets
from guardband._io.reader import Reader
from guardband._io.request import Request
from guardband._io.sheet import Cells, as_list
from guardband._workflows.monitor import feeding, file_ids, ids
from guardband._workflows.monitor.feeding import LabelledBatch
from guardband._workflows.monitor.status import MonitorStatus

Note = Callable[..., None]  # shows remarks to the user

_LABELS_TO_COME = (
    "If the blank labels will be filled in later, begin a new state with --id. Without it, a later "
    "export of these rows is refused, or counted again if it starts with other rows."
)


def after_files(
    status: MonitorStatus, request: Request, options: Options, note: Note
) -> MonitorStatus:
    """Feed each file as a batch. One with no labels is checked for drift.

    Unless they are in time order, the labelled files are one step: they may be split by site.
    """
    status = status.with_state(
        batches=file_ids.without_paths(status.state.batches),
        score_batches=file_ids.without_paths(status.state.score_batches),
    )
    labelled: list[LabelledBatch] = []
    if options["scores_only"]:
        request = _without_labels(request)
    for batch in _batches(request, note):
        try:
            status, new = _read_batch(status, batch, options, note)
            labelled += new
        except NoLabelError as error:
            name = next(iter(batch.files))
            if name == "-" or options["pos_label"] is not None or options["sampled"] is not None:
                raise InputError(f"{error} If it has no labels, add --scores-only.") from None
            note(f"{name} has no labels, so only its scores were checked.")
            status, _ = _read_batch(status, _without_labels(batch), options, note)
    return feeding.after_labels(status, labelled, ordered=options["ordered"])


def _without_labels(request: Request) -> Request:
    return replace(
        request, labelled=False, named={**request.named, "weight": [], "count": [], "sampled": []}
    )


def _batches(request: Request, note: Note) -> list[Request]:
    """Make each file a batch, unless two hold the scores and the labels of the same rows."""
    names = list(request.files)
    with ExitStack() as stack:
        if FileSource(request, stack).are_arrays:
            if not names[0].lower().endswith(".npz"):
                return [request]
        elif len(names) > 1 and all(Path(name).is_file() for name in names):
            # Two days' batches may well be equal, so they get only a warning.
            sheets = open_sheets(request, stack, skip_copies=False)
            if joining.are_a_pair(sheets, request):
                return [request]
            names = [sheet.name for sheet in sheets if sheet.has_rows]
    note(*request.notes)
    return [replace(request, files={name: request.files[name]}, notes=()) for name in names]


class _IdHasher(CategoryEncoder):
    """An encoder that keeps no ids, so that millions are counted in little time or memory."""

    def read(self, cells: Cells, place: Callable[[int], str]) -> Ints:
        return np.array([abs(hash(str(cell))) for cell in as_list(cells)], dtype=np.intp)


def _check_ids_fit(reader: Reader) -> None:
    """Refuse too many ids before they are all held. Each takes more than a byte of its file."""
    if sum(sheet.path.stat().st_size for sheet in reader.sheets) <= ids.MAX_IDS:
        return
    hashes, next_check = [], ids.MAX_IDS
    for block in replace(reader, categories=reader.categories | {"id": _IdHasher(())}).blocks():
        hashes.append(block["id"][np.all([block.has(role) for role in block], axis=0), 0])
        if sum(map(len, hashes)) > next_check:
            ids.check_id_count(len(distinct := np.unique(np.concatenate(hashes))))
            hashes, next_check = [distinct], len(distinct) + ids.MAX_IDS // 2
    ids.check_id_count(len(np.unique(np.concatenate(hashes or [[]]))))


def _read_batch(
    status: MonitorStatus, request: Request, options: Options, note: Note
) -> tuple[MonitorStatus, list[LabelledBatch]]:
    """Count a file of scores at once. Return a labelled one, for the caller to count."""
    cert, task, name = status.cert, status.task, next(iter(request.files))
    with ExitStack() as stack:
        files = task.open_files(request, options, stack, cert)
        if request.named["id"] and not files.are_arrays:
            _check_ids_fit(files.reader)
        inputs = files.load()
        fed = status.state.batches if request.labelled else status.state.score_batches
        batch_id, rows_fed = file_ids.identify(files, inputs, fed)
        if batch_id in fed:
            note(f"{name} was already fed; skipped.")
            return status, []
        note(*files.remarks, *inputs.notes)
        if rows_fed:
            note(f"Skipped the first {count(rows_fed, 'row')} of {name}, fed before.")
            inputs = inputs.mapped(lambda column: column[rows_fed:])
        if not len(inputs.y_true if request.labelled else inputs.y_score):
            return status, []
        if not request.labelled:
            return feeding.after_scores(status, inputs, batch_id), []

        record = files.record()
        if "ids" not in inputs.columns and (record.left_out or 0) > record.blank_scores:
            note(_LABELS_TO_COME)
        return feeding.read_labels(status, inputs, lambda: record, options, batch_id)
