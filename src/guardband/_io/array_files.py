"""Arrays on disk: NPY, NPZ and folders of masks. Nothing is ever unpickled."""

import csv
import os
import re
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from guardband._core.errors import InputError, explain_read_errors, listing, show
from guardband._core.types import Array
from guardband._io import images

SUFFIXES = (".npy", ".npz")
IN_FOLDERS = (".npy", ".png", ".tif", ".tiff", ".bmp", *images.NIFTI)
# A word at either end of a file's name may say what it holds, as in 7_gt and 7_prob.
_MASK_WORDS = "masks?|gt|labels?|seg|segmentation|truth|true|target"
_SCORE_WORDS = "scores?|probs?|proba|probability|preds?|prediction|logits?"
_WORDS = f"(?:{_MASK_WORDS}|{_SCORE_WORDS})"
_ROLE_IN_NAME = re.compile(rf"^({_WORDS}[-_. ])+|([-_. ]{_WORDS})+$", re.IGNORECASE)
_MAX_BYTES_IN_MEMORY = 1 << 26  # a larger member of an NPZ file is unpacked to disk and mapped
_MAX_BYTES = 1 << 36
_UNREADABLE = (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
_MALFORMED = (ValueError, SyntaxError, TokenError, OverflowError)


class ArrayFolder(Sequence[Array]):
    """A sequence of one array for each file. A file is read when its array is asked for."""

    def __init__(self, paths: list[Path], *, holds_masks: bool) -> None:
        self.paths, self._holds_masks = paths, holds_masks

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        path = self.paths[index]
        if path.suffix.lower() == ".npy":
            return np.array(open_npy(path))
        if images.is_nifti(path):
            with _reading(path):
                return images.read_nifti(path)
        from PIL.Image import DecompressionBombError

        with _reading(path, DecompressionBombError, IndexError, KeyError, struct.error):
            return images.read(path, is_mask=self._holds_masks)


def open_pair(labels: Any, scores: Any) -> tuple[Any, Any]:
    """Open the labels and the scores if they are paths. Files in folders are paired by name."""
    if isinstance(labels, str | os.PathLike):
        labels = open_path(Path(labels), holds_masks=True)
    if isinstance(scores, str | os.PathLike):
        scores = open_path(Path(scores))
    if isinstance(labels, ArrayFolder) and isinstance(scores, ArrayFolder):
        first, second = ([_stem(p.name) for p in folder.paths] for folder in (labels, scores))
        if labels.paths == scores.paths:
            raise InputError(
                f"Cannot tell the masks in {labels.paths[0].parent} from the scores. Name them as "
                "in 7_mask.png, or give the masks' own folder with --label."
            )
        if not labels.paths[0].parent.samefile(scores.paths[0].parent):
            _check_holds_only_scores(scores)
        if first != second:
            first, second = ([_subject(stem) for stem in stems] for stems in (first, second))
            if unpaired := (Counter(first) | Counter(second)) - Counter(set(first) & set(second)):
                raise InputError(
                    f"No single mask and file of scores pair up for {listing(sorted(unpaired))}. "
                    "Give them the same name, or names such as 7_mask and 7_prob."
                )
            by_subject = dict(zip(first, labels.paths, strict=True))
            labels = ArrayFolder([by_subject[subject] for subject in second], holds_masks=True)
        for pair in zip(labels.paths, scores.paths, strict=True):
            if all(map(images.is_nifti, pair)):
                with _reading(pair[0]):
                    images.check_same_grid(*pair)
    return labels, scores


def file_names(images: Any) -> list[str]:
    """Return the images' file names if they come from a folder, and otherwise an empty list."""
    return [path.name for path in images.paths] if isinstance(images, ArrayFolder) else []


def for_each_file(folder: ArrayFolder, values: Mapping[Any, Any], what: str) -> list[Any]:
    return for_each_name(file_names(folder), values, what)


def for_each_name(names: Sequence[str], values: Mapping[Any, Any], what: str) -> list[Any]:
    """Look up each file by its name, with or without an ending."""
    by_stem: dict[str, Any] = {}
    for name, value in values.items():
        if by_stem.setdefault(stem := _stem(str(name)), value) != value:
            raise InputError(f"The {what} give {show(stem)} two values. Keep one.")
    stems = [stem if stem in by_stem else _subject(stem) for stem in map(_stem, names)]
    if lacking := [stem for stem in stems if stem not in by_stem]:
        raise InputError(f"The {what} do not list {listing(lacking)}. Give every file a value.")
    return [by_stem[stem] for stem in stems]


def read_by_file_name(path: Path, column: str) -> dict[str, str]:
    """Read one column of a CSV file whose first column names files."""
    with _reading(path, csv.Error), path.open(encoding="utf-8-sig", newline="") as file:
        lines = [[cell.strip() for cell in line] for line in csv.reader(file) if line] or [[]]
    if column not in lines[0][1:]:
        raise InputError(
            f"{path} has the columns {listing(lines[0])}. It needs the files' names first, and "
            f"then {show(column)}, with commas between them."
        )
    index, values = lines[0].index(column, 1), dict[str, str]()
    for line in lines[1:]:
        if len(line) != len(lines[0]) or values.setdefault(line[0], line[index]) != line[index]:
            raise InputError(f"{path} must give {show(line[0])} one value in each column.")
    return values


def _stem(name: str) -> str:
    endings = filter(name.lower().endswith, (*IN_FOLDERS, ".jpg", ".jpeg"))
    return name[: len(name) - len(next(endings, ""))]


def _subject(stem: str) -> str:
    return _ROLE_IN_NAME.sub("", stem)


def _is_named_as_mask(path: Path) -> bool:
    role = "".join(found[0] for found in _ROLE_IN_NAME.finditer(_stem(path.name)))
    return bool(role) and not re.search(_SCORE_WORDS, role, re.IGNORECASE)


def _images_in(folder: Path) -> list[Path]:
    with _reading(folder):
        files = [f for f in folder.iterdir() if f.name.lower().endswith(IN_FOLDERS)]
    return sorted((f for f in files if not f.name.startswith(".")), key=lambda f: _stem(f.name))


def _check_holds_only_scores(scores: ArrayFolder) -> None:
    """With the true masks elsewhere, 7_seg.png beside 7.png may be the model's own output."""
    first = scores.paths[0]
    others = sorted(set(_images_in(first.parent)) - set(scores.paths))
    if others and not _ROLE_IN_NAME.search(_stem(first.name)):
        raise InputError(
            f"Cannot tell whether {first.name} or {others[0].name} in {first.parent} holds the "
            "scores. Keep the scores in a folder of their own."
        )


def open_path(path: Path, *, holds_masks: bool = False) -> Any:
    """Open an NPY file, or a folder of images. One folder may hold both masks and scores."""
    if not path.is_dir():
        return open_npy(path)
    files = _images_in(path)
    masks = [file for file in files if _is_named_as_mask(file)]
    others = [file for file in files if not _is_named_as_mask(file)]
    if masks and not {_subject(_stem(f.name)) for f in masks}.isdisjoint(
        _subject(_stem(f.name)) for f in others
    ):
        files = masks if holds_masks else others
    if not files or len({_stem(file.name) for file in files}) < len(files):
        raise InputError(f"{path} must hold one NPY, PNG, TIFF, BMP or NIfTI file for each name.")
    return ArrayFolder(files, holds_masks=holds_masks)


def save_mask(mask: Array, like: Path, folder: Path) -> None:
    """Save the decisions for a file of scores under its name: as NIfTI, as PNG or else as NPY."""
    if images.is_nifti(like):
        images.write_nifti(mask, like, folder / like.name)
    elif like.suffix.lower() != ".npy" and mask.ndim == 2:
        from PIL import Image

        Image.fromarray(mask.astype(np.uint8) * 255).save(folder / f"{_stem(like.name)}.png")
    else:
        np.save(folder / f"{_stem(like.name)}.npy", mask)


def open_npy(path: Path) -> Array:
    """Open an NPY file as a read-only memory map."""
    with _reading(path):
        return np.lib.format.open_memmap(path, mode="r")


def npz_names(path: Path) -> list[str]:
    """Return the names of the arrays in an NPZ file."""
    with _reading(path), zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def open_npz(path: Path, name: str, stack: ExitStack) -> Array:
    """Open one array of an NPZ file. A large one is valid only until ``stack`` closes."""
    with _reading(path), zipfile.ZipFile(path) as archive:
        size = archive.getinfo(f"{name}.npy").file_size
        if size > _MAX_BYTES:
            raise InputError(f"{show(name)} in {path} exceeds 64 GB. Save it as an NPY file.")
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        with archive.open(f"{name}.npy") as member, (Path(folder) / "array").open("wb") as copy:
            shutil.copyfileobj(member, copy)
        array = np.lib.format.open_memmap(copy.name, mode="r")
        return np.array(array) if size <= _MAX_BYTES_IN_MEMORY else array


def _reading(path: Path, *other_errors: type[Exception]) -> AbstractContextManager[None]:
    """Turn a library's error about a damaged file into an `InputError`."""
    advice = "Check that it is whole and holds plain numbers; pickled objects are never loaded."
    return explain_read_errors(path, (*_UNREADABLE, *_MALFORMED, *other_errors), advice)
