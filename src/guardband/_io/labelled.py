"""Files read whole, as the arrays that the functions take."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from guardband._core import validate
from guardband._core.errors import InputError, count, listing, show
from guardband._core.labels import code_labels, each_label, is_named, joint_column, label_key
from guardband._evidence.classes import class_columns
from guardband._evidence.rows import describe_labels
from guardband._evidence.source import IS_ENTRY, Inputs
from guardband._evidence.tags import indicators
from guardband._io import array_files, names
from guardband._io.cells import tags_in
from guardband._io.reader import Block, Reader
from guardband._io.request import Request

_ARRAY_ROLES = {
    "score": names.SCORE_WORDS | names.PREDICTED_WORDS,
    "label": names.LABEL_WORDS | {"mask", "masks"},
}


def from_table(reader: Reader, ignore: object) -> Inputs:
    """Labels become booleans, unless one column of them names classes among several scores."""
    positive = reader.request.positive
    if "label" not in reader.columns:
        every = Block.joined(reader.blocks())
        block = every.take(np.all([every.has(role) for role in every], axis=0))
        reader.left_out = every.rows - block.rows
        reader.finish(block.rows)
        return _inputs(None, reader, block)
    if reader.request.labels_are_numbers:
        block = Block.joined(reader.complete(reader.blocks()))
        return _inputs(block["label"][:, 0], reader, block)
    if len(reader.columns["score"]) > len(reader.columns["label"]) == 1:
        validate.unused("when the label names a class", **{"--positive": positive})
        return _by_name(reader, ignore)
    if reader.request.keeps_unlabelled:
        every = Block.joined(reader.blocks())
        list(reader.complete([every]))  # for its counts
        needed = every.keys() - {"label", "weight"}  # a blank amount is an error later
        block = every.take(np.all([every.has(role) for role in needed], axis=0))
    elif is_named(np.nan, ignore):  # a blank is then an ignored cell, and its row stays
        every = Block.joined(reader.blocks())
        every["label"][every["label"] < 0] = len(reader.labels.values)
        block = Block.joined(reader.complete([every]))
    else:
        block = Block.joined(reader.complete(reader.blocks()))
    reader.labels.check(ignore)
    kept = [not is_named(v, ignore) for v in reader.labels.values]
    values, places = (
        list(compress(reader.labels.values, kept)),
        list(compress(reader.labels.places, kept)),
    )
    is_complete = not reader.request.is_fresh
    coding = code_labels(
        values, positive, places.__getitem__, option="--positive", complete=is_complete
    )
    meanings = np.array(coding.positive, dtype=bool)
    if ignore is not None:
        meanings = np.full(len(kept), each_label(ignore)[0], dtype=np.float64)
        meanings[kept] = coding.positive
    if (block["label"] < 0).any() or is_named(np.nan, ignore):
        meanings = np.append(meanings, np.nan)
    labels = meanings[block["label"] if block["label"].shape[1] > 1 else block["label"][:, 0]]
    settings, notes = describe_labels(coding, positive)
    return replace(_inputs(labels, reader, block), settings=settings, notes=notes)


def _inputs(labels: Any, reader: Reader, block: Block) -> Inputs:
    scores = block["score"][:, 0]
    if block["score"].shape[1] > 1:
        scores = pa.table(list(block["score"].T), names=reader.classes)
    columns = reader.other_columns(block)
    if (is_entry := columns.get(IS_ENTRY)) is not None:  # an empty list is never flagged
        labels = np.where(is_entry, labels, 0)
        scores = np.where(is_entry, scores, reader.request.blank_score)
    return Inputs(labels, scores, columns)


def _by_name(reader: Reader, ignore: object) -> Inputs:
    """Read one label column beside several scores. It has each row's class, or lists its tags."""
    block = Block.joined(reader.blocks())
    known = {label_key(name) for name in reader.classes}
    values = reader.labels.values
    listed = [[value] if label_key(value) in known else tags_in(value) for value in values]
    blanks = int((block["label"] < 0).sum())
    if all(list(map(str, tags)) == [str(v)] for tags, v in zip(listed, values, strict=True)):
        if not (reader.request.layout.has_sets and blanks):
            block = Block.joined(reader.complete([block]))
            _check_classes(reader, ignore)
            return _inputs(np.array(values, dtype=object)[block["label"][:, 0]], reader, block)
        if known.isdisjoint(map(label_key, values)) and all(label_key(v).isdigit() for v in values):
            _check_classes(reader, None)
            columns, _ = class_columns(np.array(values, dtype=object), len(known), None, None)
            listed = [[reader.classes[column]] for column in columns]
    # Leaving out the rows with no tag would flatter precision.
    notes = (f"A blank list of tags means that there are none ({count(blanks, 'row')}).",)
    block["label"][block["label"] < 0] = len(values)
    block = Block.joined(reader.complete([block]))
    marks, _ = indicators([*listed, []], reader.classes, reader.labels.places.__getitem__)
    inputs = _inputs(marks[block["label"][:, 0]], reader, block)
    return replace(inputs, notes=notes) if blanks else inputs


def _check_classes(reader: Reader, ignore: object) -> None:
    """Each class must name a score column, or count them from 0."""
    keys = [label_key(value) for value in reader.labels.values]
    known = {label_key(name) for name in reader.classes}
    if known.isdisjoint(keys):
        known = {str(index) for index in range(len(reader.classes))}
    for key, value, place in zip(keys, reader.labels.values, reader.labels.places, strict=True):
        if key not in known and not is_named(key, ignore):
            raise InputError(
                f"The label {show(value)} {place} is none of the classes "
                f"{listing(reader.classes)}. Name each score column after its class, as in "
                "score_cat, and choose them with --score 'score_*'."
            )


def from_arrays(request: Request, stack: ExitStack) -> tuple[Inputs, dict[str, list[str]]]:
    """Open one NPZ file, or NPY files or folders. Also return what was read for each role."""
    given: dict[str, Any] = {
        **request.named,
        "decimal": request.decimal,
        "sheet": request.sheet,
        "key": request.key,
    }
    given |= {
        "missing": request.missing,
        "negative": request.negative,
        "encoding": request.encoding,
    }
    scores, labels = request.named["score"], request.named["label"]
    del given["score"], given["label"]
    # Sets may have a group and a unit for each row.
    by_row = ("group", "unit") if request.layout.has_sets else ()
    others = [(role, name) for role in by_row for name in given.pop(role)]
    validate.unused("with arrays", **{f"--{name}": value or None for name, value in given.items()})
    if request.expects_blanks and "unit" not in dict(others):
        raise InputError(
            "--blank-is-negative is for tables. In an array, put -inf for such a score."
        )
    asked = {"score": scores} | ({"label": labels} if request.labelled else {})
    first = Path(next(iter(request.files)))
    if first.suffix.lower() == ".npz" and len(request.files) == 1:
        members = array_files.npz_names(first)
        named = [(role, _member(members, role, [name], str(first))) for role, name in others]
        members = [name for name in members if name not in {own for _, own in named}]
        chosen = {role: _member(members, role, own, str(first)) for role, own in asked.items()}
        arrays = {role: array_files.open_npz(first, name, stack) for role, name in chosen.items()}
        opened = [(role, name, array_files.open_npz(first, name, stack)) for role, name in named]
    else:
        chosen, arrays = _open_paths(request)
        opened = [(role, *_open_column(name, role, arrays["score"])) for role, name in others]
    used, columns = {role: [name] for role, name in chosen.items()}, {}
    for role in dict(others):
        used[role] = [name for own, name, _ in opened if own == role]
        values = [_decoded(column) for own, _, column in opened if own == role]
        columns[f"{role}s"] = joint_column(used[role], values)
    return Inputs(arrays.get("label"), arrays["score"], columns, request.positive), used


def _open_paths(request: Request) -> tuple[dict[str, str], dict[str, Any]]:
    """Return the path of the scores and of any labels, and what is there, by role."""
    scores, labels = request.named["score"], request.named["label"]
    paths = list(dict.fromkeys([*request.files, *scores, *labels]))
    if request.labelled and len(paths) == 1 and Path(paths[0]).is_dir():
        y_true, y_score = array_files.open_pair(paths[0], paths[0])
        return {"score": paths[0], "label": paths[0]}, {"score": y_score, "label": y_true}
    if len(paths) != 1 + request.labelled:
        more = " with --label and the labels' path" if request.labelled else ""
        raise InputError(f"Pass one NPZ file, or the scores' NPY file or folder{more}.")
    if not request.labelled:
        return {"score": paths[0]}, {"score": array_files.open_path(Path(paths[0]))}
    label = _member([path for path in paths if path not in scores], "label", labels, "These files")
    score = paths[1 - paths.index(label)]
    y_true, y_score = array_files.open_pair(label, score)
    return {"score": score, "label": label}, {"score": y_score, "label": y_true}


def _open_column(given: str, role: str, scores: Any) -> tuple[str, Any]:
    """Return the name and the values of a column that is in a file of its own.

    The name is no path, so that a certificate never pairs new rows with this file.
    """
    if isinstance(scores, array_files.ArrayFolder):
        path, _, column = given.rpartition(":")
        if not path.lower().endswith(".csv"):
            raise InputError(
                f"For a folder, give --{role} FILE.csv:COLUMN, where the first column of that file "
                "names each image."
            )
        by_name = array_files.read_by_file_name(Path(path), column)
        return column, array_files.for_each_file(scores, by_name, f"{role}s in {path}")
    if not given.lower().endswith(".npy"):
        raise InputError(f"For an NPY file, give --{role} FILE.npy, with each row's {role}.")
    return Path(given).stem, array_files.open_npy(Path(given))


def _decoded(column: Any) -> Any:
    values = np.array(column)
    return np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values


def _member(members: list[str], role: str, asked: Sequence[str], source: str) -> str:
    words = {name: names.words(Path(name).stem) for name in members}
    other = _ARRAY_ROLES["label" if role == "score" else "score"]
    own = [name for name in members if words[name] & _ARRAY_ROLES.get(role, set()) - {"y"}]
    found = [name for name in members if name in asked] if asked else own
    if not asked and len(found) != 1:
        found = [name for name in own or members if not words[name] & other - {"y"}]
    if len(found) != 1:
        raise InputError(
            f"{source}: cannot tell which of {listing(members)} holds the {role}s. Name it with "
            f"--{role}."
        )
    return found[0]
