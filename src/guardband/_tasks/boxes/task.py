"""The boxes task: from one matching to rows, and the words for a detector."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from guardband._certificate.contents import Contents, Finding, amended
from guardband._core import validate
from guardband._core.errors import InputError, count, listing, show
from guardband._core.metrics import METRICS
from guardband._core.options import Options
from guardband._core.requirements import FLAGGED, NEGATIVES, POSITIVES
from guardband._core.vocabulary import Vocabulary
from guardband._evidence.source import Layout
from guardband._evidence.tally import Tallies
from guardband._io import array_files
from guardband._io.files import FileSource
from guardband._methods.spec import ScoreSpec
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.object_task import Objects, ObjectTask
from guardband._pipeline.score_task import names_and_thresholds
from guardband._pipeline.task import Tested
from guardband._rules.base import Rule
from guardband._rules.by_group import ByGroup
from guardband._rules.threshold import Threshold
from guardband._tasks.boxes import conventions, formats
from guardband._tasks.boxes.formats import Dataset
from guardband._tasks.boxes.matching import match

_AFTER_THE_DETECTOR = (
    "The threshold applies after the detector's own suppression, lowest score and limit on boxes. "
    "Keep those as they were for these detections."
)


@dataclass(frozen=True, kw_only=True)
class BoxThreshold(Threshold):
    verb = "kept"

    def _action(self) -> str:
        return "Keep a box when its score"


@dataclass(frozen=True, kw_only=True)
class ByClass(ByGroup):
    part_noun = "class"
    verb = "kept"

    def describe(self) -> str:
        return "Keep a box when its score is at least its class's threshold."

    def scope(self, *, is_partial: bool) -> str:
        return f"in every class {'that has a rule' if is_partial else 'listed'}"


class BoxesTask(ObjectTask):
    name = "boxes"
    function = "certify_boxes"
    arguments = ("truth", "detections")
    options = (
        *("require", "iou", "per_class", "classes", "units", "unused", "cap", "maximize"),
        *("thresholds", "fwer", "starts"),
    )
    layout = Layout(has_boxes=True)
    rules = (BoxThreshold, ByClass)
    settings: ClassVar = {**ObjectTask.settings, "iou": None}
    metrics: ClassVar = {name: METRICS[name] for name in ("recall", "precision", "f1")}
    estimated = ("recall", "precision")
    audited = ("recall", "precision", "f1")
    object_noun = "object"
    words = Vocabulary(
        positives="true",
        table_columns=("Object", "No object"),
        table_rows=("Box kept", "No box kept"),
        curve_axes={"fp_per_unit": "False boxes per image (or other unit)", "recall": "Recall"},
        margin_metrics=("recall", "precision"),
        has_true_negatives=False,
        rows_in={
            FLAGGED: "kept detection",
            POSITIVES: "true object",
            NEGATIVES: "false detection",
            FLAGGED | POSITIVES: "true or detected object",
        },
    )

    def find(self, truth: Any, predicted: Any, options: Options, cert: Contents | None) -> Objects:
        iou = _checked_iou(options["iou"] if cert is None else cert.settings["iou"])
        data = formats.read(truth, predicted)
        conventions.check_shapes(data)
        matches = match(data.truth, data.detections, iou)
        conventions.check_no_better_reading(data, iou, int(matches.is_right.sum()))
        certified = () if cert is None else [p.name for p in cert.parts if p.certified]
        classes = _classes(data, options) if cert is None else tuple(map(_class_id, certified))
        found, missed = (
            data.detections.take(~matches.is_ignored),
            data.truth.take(matches.is_missed),
        )
        never = np.full(len(missed.image), -np.inf)
        image, named = np.r_[found.image, missed.image], np.r_[found.classes, missed.classes]
        is_true = np.r_[matches.is_right[~matches.is_ignored], never < 0]
        kept = np.isin(named, classes) if classes else np.ones(len(named), dtype=bool)
        fields = _fields(data.images)
        unit_name, units = _units(fields, len(data.images), options["units"])
        notes = [_describe(data, int(matches.is_ignored.sum()), len(never), iou)]
        if classes and data.categories:
            names = ", ".join(f"{k} {v}" for k, v in data.categories.items() if k in classes)
            notes.append(f"The classes are {names}.")
        return Objects(
            images=len(data.images),
            image=image[kept],
            is_true=is_true[kept],
            scores=np.r_[found.values, never][kept],
            units=units,
            unit_name=unit_name,
            fields=fields,
            classes=classes,
            class_position=np.searchsorted(np.sort(classes), named[kept]),
            settings={"iou": iou},
            notes=(*notes, _AFTER_THE_DETECTOR),
        )

    def find_in_files(
        self, files: FileSource, unit: str | None, options: Options, cert: Contents | None
    ) -> Objects:
        validate.unused("with boxes", **{"--score": options["score"]})
        if len(truth := files.request.named["label"]) != 1:
            raise InputError("Name the truth once with --label: COCO's JSON or a YOLO folder.")
        detections = next(iter(files.request.files))
        objects = self.find(truth[0], detections, {**options, "units": unit}, cert)
        # These are the columns of a results file that `apply` reads.
        files.columns = {"score": ["score"], "group": ["category_id"] * bool(objects.classes)}
        files.columns |= {"label": list(truth), "unit": [objects.unit_name or ""] * bool(unit)}
        return objects

    def explain(self, tested: Tested, data: Tallies) -> Finding:
        finding, term = super().explain(tested, data), f"false boxes per {tested.spec.design.units}"
        return amended(finding, terms={**finding.terms, "fp_per_unit": term})

    def threshold_rule(self, threshold: float | None, data: Tallies) -> Rule:
        return BoxThreshold(threshold=threshold)

    def group_rule(self, spec: ScoreSpec, data: Tallies, parts: Sequence[Certificate]) -> Rule:
        names, thresholds = names_and_thresholds(parts)
        return ByClass(names=names, thresholds=thresholds)

    def combine(self, spec: ScoreSpec, data: Tallies, parts: Sequence[Certificate]) -> Certificate:
        cert = self.join_groups(spec, data, sorted(parts, key=lambda part: _class_id(part.name)))
        return amended(cert, counts={**cert.counts, "units": parts[0].counts["units"]})

    def criterion(self, settings: Mapping[str, Any]) -> str:
        return f"at IoU {settings['iou']:.12g}"


def _class_id(name: Any) -> int:
    return int(name)


def _checked_iou(iou: Any) -> float:
    return float(validate.share(0.5 if iou is None else iou, "iou"))


def _describe(data: Dataset, ignored: int, missed: int, iou: float) -> str:
    crowds, images = int((data.truth.values != 0).sum()), len(data.images)
    text = (
        f"Of {count(len(data.truth.image) - crowds, 'object')} in {count(images, 'image')}, "
        f"{missed:,} are found at no threshold, at IoU {iou:.12g}."
    )
    if without := images - len(np.unique(data.detections.image)):
        text += (
            f" The detector is taken to have run and found nothing in {without:,} of the images."
        )
    if crowds:
        text += f" Not counted: {crowds:,} crowd or ignore boxes, and {ignored:,} detections there."
    return text


def _classes(data: Dataset, options: Options) -> tuple[int, ...]:
    """Return the ids of the classes that each get a threshold. They never come from the boxes."""
    given = options["classes"]
    if not options["per_class"]:
        validate.unused("without per_class (--per-class)", classes=given)
        return ()
    if given is None and not data.categories:
        raise InputError(
            "A threshold for each class needs the classes fixed beforehand. List their numbers "
            "with classes (--classes)."
        )
    ids = {name: key for key, name in data.categories.items()}
    chosen = set()
    for each in data.categories if given is None else given:
        key = int(each) if str(each).isdecimal() else ids.get(str(each))
        if key is None or (data.categories and key not in data.categories):
            known = listing(data.categories.values()) or "numbers"
            raise InputError(f"There is no class {show(each)}. The classes are {known}.")
        chosen.add(key)
    return tuple(sorted(chosen))


def _fields(images: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Return each field that every image has one value of, and the folder in its file's name."""
    fields = {}
    for key in images[0] if images else ():
        values: list[Any] = [image.get(key) for image in images]
        values = [each.item() if getattr(each, "ndim", 1) == 0 else each for each in values]
        if all(isinstance(each, str | int | float) for each in values):
            fields[key] = values
    names = _names(fields, len(images))
    if all("/" in name for name in names):
        fields.setdefault("folder", [name.rpartition("/")[0] for name in names])
    return fields


def _names(fields: Mapping[str, list[Any]], images: int) -> list[str]:
    named = (fields[key] for key in ("file_name", "im_name", "image_id", "id") if key in fields)
    return list(map(str, next(named, range(images))))


def _units(fields: Mapping[str, list[Any]], images: int, units: Any) -> tuple[str | None, Any]:
    """Return the name of the units, if it is known, and each image's unit."""
    if isinstance(units, Mapping):
        return None, array_files.for_each_name(_names(fields, images), units, "units")
    if not isinstance(units, str):
        return None, units
    if units in fields:
        return units, fields[units]
    path, _, column = units.rpartition(":")
    if not path.lower().endswith(".csv"):
        raise InputError(
            f"Not every image has {show(units)}. As the unit, name a field of the images "
            f"({listing(fields) or 'there are none'}), or FILE.csv:COLUMN, where the first column "
            "of that file names each image."
        )
    by_name = array_files.read_by_file_name(Path(path), column)
    return column, array_files.for_each_name(_names(fields, images), by_name, f"units in {path}")
