"""Files read whole, as the arrays that the functions take."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from guardband._base import options
from guardband._base.errors import InputError, count, listing, show
from guardband._base.labels import as_labels, code_labels, label_key
from guardband._base.types import Floats
from guardband._data.columns import class_columns, describe_labels
from guardband._data.tags import indicators
from guardband._engines import array_files
from guardband._files import names
from guardband._files.cells import tags_in
from guardband._files.finding import holds_arrays
from guardband._files.joining import with_label_file
from guardband._files.reader import Block, Reader, open_reader
from guardband._files.request import Request

_ARRAY_ROLES = {
    "score": names.SCORE_WORDS | names.PREDICTED_WORDS,
    "label": names.LABEL_WORDS | {"mask", "masks"},
}


@dataclass(frozen=True)
class Labelled:
    """Labels and scores, the columns or arrays they came from, and how the labels were read."""

    y_true: Any
    y_score: Any
    columns: dict[str, list[str]]
    others: dict[str, Any] = field(default_factory=dict)  # groups, weights and the like, by option
    settings: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def read(
    request: Request,
    stack: ExitStack,
    positive: object,
    ignore: object = None,
    *,
    complete: bool = True,
) -> tuple[Labelled, Reader | None]:
    """Tables with their reader, or arrays. ``complete`` is False if positives may be absent."""
    if not are_arrays(request):
        reader = open_reader(request, stack)
        return _from_table(reader, positive, ignore, complete), reader
    data = from_arrays(request, stack)
    if positive is None:
        return data, None
    labels, coding = as_labels(data.y_true, positive, complete=complete)
    settings, notes = describe_labels(coding, positive)
    return replace(data, y_true=labels, settings=settings, notes=notes), None


def are_arrays(request: Request) -> bool:
    return all(map(holds_arrays, with_label_file(request).files))


def _from_table(reader: Reader, positive: object, ignore: object, complete: bool) -> Labelled:
    """Labels become booleans, unless one column of them names classes among several scores."""
    if len(reader.columns["score"]) > len(reader.columns["label"]) == 1:
        options.unused("when the label names a class", **{"--positive": positive})
        return _by_name(reader, ignore)
    block = Block.joined(reader.complete(reader.blocks()))
    scores = _score_table(reader, block) if block["score"].shape[1] > 1 else block["score"][:, 0]
    kept = [ignore is None or label_key(v) != label_key(ignore) for v in reader.labels.values]
    values, places = (
        [each for each, keep in zip(own, kept, strict=True) if keep]
        for own in (reader.labels.values, reader.labels.places)
    )
    coding = code_labels(
        values, positive, places.__getitem__, option="--positive", complete=complete
    )
    meanings = np.array(coding.positive, dtype=bool)
    if ignore is not None:
        meanings = np.full(len(kept), ignore, dtype=np.float64)
        meanings[kept] = coding.positive
    labels = meanings[block["label"] if block["label"].shape[1] > 1 else block["label"][:, 0]]
    return Labelled(
        labels,
        scores,
        reader.columns,
        others(reader, block),
        *describe_labels(coding, positive),
    )


def others(reader: Reader, block: Block) -> dict[str, Any]:
    """The columns in use beside the scores and labels, by the option that takes each."""
    roles = {"groups": "group", "weights": "weight", "baseline": "baseline", "ids": "id"}
    found = {option: reader.values(block, role) for option, role in roles.items()}
    found["units"] = block["unit"][:, 0] if "unit" in block else None  # only sameness matters
    return {option: values for option, values in found.items() if values is not None}


def results_of(reader: Reader, block: Block, positive: object) -> Floats:
    """Rows × tiers of 1 for right, 0 for wrong and NaN for a blank."""
    return np.array([*reader.coding(positive, complete=False).positive, np.nan])[block["label"]]


def scores_alone(request: Request, stack: ExitStack) -> tuple[Labelled, Reader | None]:
    """As `read`, for rows that have no label."""
    if are_arrays(request):
        return from_arrays(request, stack), None
    reader = open_reader(request, stack)
    every = Block.joined(reader.blocks())
    # A cascade's row has no confidence for a tier that it did not reach.
    needed = [every.has(role) for role in every if role != "score" or not request.tiers]
    block = every.take(np.all([np.ones(every.rows, dtype=bool), *needed], axis=0))
    reader.left_out = every.rows - block.rows
    reader.finish(block.rows)
    scores = block["score"]
    if not request.tiers:
        scores = _score_table(reader, block) if scores.shape[1] > 1 else scores[:, 0]
    return Labelled(None, scores, reader.columns, others(reader, block)), reader


def _score_table(reader: Reader, block: Block) -> Any:
    return pa.table(list(block["score"].T), names=reader.classes)


def _by_name(reader: Reader, ignore: object) -> Labelled:
    """One label column beside several scores: it holds each row's class, or lists its tags."""
    block = Block.joined(reader.blocks())
    known = {label_key(name) for name in reader.classes}
    values = reader.labels.values
    listed = [[value] if label_key(value) in known else tags_in(value) for value in values]
    blanks = int((block["label"] < 0).sum())
    if all(list(map(str, own)) == [str(v)] for own, v in zip(listed, values, strict=True)):
        if not (reader.request.sets and blanks):
            block = Block.joined(reader.complete([block]))
            return Labelled(
                _classes(reader, block, ignore),
                _score_table(reader, block),
                reader.columns,
                others(reader, block),
            )
        if known.isdisjoint(map(label_key, values)) and all(label_key(v).isdigit() for v in values):
            _check_classes(reader, None)
            columns, _ = class_columns(np.array(values, dtype=object), len(known), None, None)
            listed = [[reader.classes[column]] for column in columns]
    # Leaving out the rows with no tag would flatter precision.
    notes = (f"A blank list of tags means that there are none ({count(blanks, 'row')}).",)
    block["label"][block["label"] < 0] = len(values)
    block = Block.joined(reader.complete([block]))
    marks, _ = indicators([*listed, []], reader.classes, reader.labels.places.__getitem__)
    labels = marks[block["label"][:, 0]]
    return Labelled(
        labels,
        _score_table(reader, block),
        reader.columns,
        others(reader, block),
        notes=notes if blanks else (),
    )


def _classes(reader: Reader, block: Block, ignore: object) -> Any:
    _check_classes(reader, ignore)
    return np.array(reader.labels.values, dtype=object)[block["label"][:, 0]]


def _check_classes(reader: Reader, ignore: object) -> None:
    """Each class must name a score column, or count them from 0."""
    keys = [label_key(value) for value in reader.labels.values]
    known = {label_key(name) for name in reader.classes}
    if known.isdisjoint(keys):
        known = {str(index) for index in range(len(reader.classes))}
    for key, value, place in zip(keys, reader.labels.values, reader.labels.places, strict=True):
        if key not in known and (ignore is None or key != label_key(ignore)):
            raise InputError(
                f"The label {show(value)} {place} is none of the classes "
                f"{listing(reader.classes)}. Name each score column after its class, as in "
                "score_cat, and choose them with --score 'score_*'."
            )


def from_arrays(request: Request, stack: ExitStack) -> Labelled:
    """One NPZ file, or NPY files or folders: the scores' and, if labelled, the labels'."""
    given: dict[str, Any] = {
        **request.named,
        "decimal": request.decimal,
        "sheet": request.sheet,
        "key": request.key,
    }
    given |= {"missing": request.missing, "encoding": request.encoding}
    scores, labels = request.named["score"], request.named["label"]
    del given["score"], given["label"]
    options.unused("with arrays", **{f"--{name}": value or None for name, value in given.items()})
    if not request.remembered and not np.isnan(request.blank_score):
        raise InputError(
            "--blank-is-negative is for tables. In an array, put -inf for such a score."
        )
    asked = {"score": scores} | ({"label": labels} if request.labelled else {})
    first = Path(next(iter(request.files)))
    if first.suffix.lower() == ".npz" and len(request.files) == 1:
        members = array_files.npz_names(first)
        chosen = {role: _member(members, role, own, str(first)) for role, own in asked.items()}
        arrays = {role: array_files.open_npz(first, name, stack) for role, name in chosen.items()}
        return Labelled(arrays.get("label"), arrays["score"], {r: [n] for r, n in chosen.items()})
    paths = list(dict.fromkeys([*request.files, *scores, *labels]))
    if len(paths) != len(asked):
        more = " with --label and the labels' path" if request.labelled else ""
        raise InputError(f"Pass one NPZ file, or the scores' NPY file or folder{more}.")
    if not request.labelled:
        return Labelled(None, array_files.open_path(Path(paths[0])), {"score": paths})
    label = _member([path for path in paths if path not in scores], "label", labels, "These files")
    score = paths[1 - paths.index(label)]
    return Labelled(*array_files.open_pair(label, score), {"score": [score], "label": [label]})


def _member(members: list[str], role: str, asked: Sequence[str], source: str) -> str:
    words = {name: names.words(Path(name).stem) for name in members}
    other = _ARRAY_ROLES["label" if role == "score" else "score"]
    own = [name for name in members if words[name] & _ARRAY_ROLES[role] - {"y"}]
    found = [name for name in members if name in asked] if asked else own
    if not asked and len(found) != 1:
        found = [name for name in own or members if not words[name] & other - {"y"}]
    if len(found) != 1:
        raise InputError(
            f"{source}: cannot tell which of {listing(members)} holds the {role}s. Name it with "
            f"--{role}."
        )
    return found[0]
