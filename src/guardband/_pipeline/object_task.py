"""What boxes and regions share: each object becomes a row with one score, and its image a unit.

See "Boxes and regions" in docs/mathematics.md.
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

import numpy as np

from guardband._certificate.contents import Contents, Finding, amended
from guardband._core import options as option_table
from guardband._core.arrays import as_column
from guardband._core.errors import InputError
from guardband._core.labels import plain
from guardband._core.options import FILE_FORMAT, SAMPLING, Options
from guardband._core.types import Array, Bools, Floats, Ints, Scalar
from guardband._evidence.designs.random_rows import RandomRows
from guardband._evidence.outcomes import Outcomes
from guardband._evidence.rows import as_units
from guardband._evidence.sample_record import SampleRecord, SomeRows, UnusedColumn
from guardband._evidence.source import Inputs, Source
from guardband._evidence.tally import Tallies
from guardband._io import unused
from guardband._io.files import FileSource
from guardband._io.request import Request
from guardband._methods.spec import ScoreSpec
from guardband._pipeline.checks.independence import shared_sources
from guardband._pipeline.checks.sample import Sample
from guardband._pipeline.score_task import ScoreTask
from guardband._pipeline.task import SourceT, Tested

# What an audit, a monitor or the reader of a table might be given.
_FOR_ROWS = ("groups", "baseline", "ids", "counts", "chances", "pos_label", *SAMPLING)
_FOR_TABLES = ("negative", "key", "blank_is_negative", "scores_only", *FILE_FORMAT)


@dataclass(frozen=True, kw_only=True)
class Objects:
    """The true objects and the false alarms in some images. One never found scores −inf."""

    images: int
    image: Ints  # of each
    is_true: Bools
    scores: Array
    units: Any = None  # of each image, unless each is its own
    unit_name: str | None = None
    fields: Mapping[str, Sequence[Any]]  # others that describe each image, and may name its source
    classes: tuple[Scalar, ...] = ()  # if each is to have its own threshold
    class_position: Ints | None = None  # of each, among those
    settings: Mapping[str, Scalar | None]  # that say what it takes to find an object
    notes: tuple[str, ...]
    noun: str = "image"


@dataclass(frozen=True, kw_only=True)
class ObjectRows(Inputs):
    objects: Objects
    unit_name: str
    dismissed: Sequence[str] = ()

    def column_name(self, option: str) -> str | None:
        return self.unit_name if option == "units" else super().column_name(option)

    def record(self) -> SampleRecord:
        return SampleRecord(dismissed=self.dismissed)


class _ObjectFiles(FileSource):
    def load(self) -> Inputs:
        return replace(super().load(), blank_is_negative=False)

    def column_name(self, option: str) -> str | None:
        return self.load().column_name(option)

    def count(self, *, sampled: bool) -> None:
        return None


class ObjectTask(ScoreTask):
    menu_metric = "recall"
    has_one_threshold = False  # a backtest takes rows, not images
    settings: ClassVar = {**ScoreTask.settings, "has_units": None}
    object_noun: ClassVar[str]

    @abstractmethod
    def find(self, truth: Any, predicted: Any, options: Options, cert: Contents | None) -> Objects:
        """Score each object, as the options say or else as was done for a certificate."""

    @abstractmethod
    def find_in_files(
        self, files: FileSource, unit: str | None, options: Options, cert: Contents | None
    ) -> Objects:
        """Do the same for files. ``unit`` says where each image's unit is to be read."""

    @abstractmethod
    def criterion(self, settings: Mapping[str, Any]) -> str:
        """Say what it takes to find an object, for the headline."""

    def arranged(self, source: SourceT, options: Options, cert: Contents | None = None) -> SourceT:
        if not isinstance(source, Inputs) or isinstance(source, ObjectRows):
            return source
        if source.y_true is None:
            raise InputError(f"To check {self.name}, give the truth too.")
        self._refuse(options, _FOR_ROWS, as_flags=False)
        objects = self.find(source.y_true, source.y_score, options, cert)
        return cast(SourceT, self._rows(objects, options, cert))

    def open_files(
        self, request: Request, options: Options, stack: ExitStack, cert: Contents | None = None
    ) -> FileSource:
        self._refuse(options, (*_FOR_ROWS, *_FOR_TABLES), as_flags=True)
        unit = options["units"]
        if unit is None and cert is not None and cert.settings.get("has_units"):
            unit = request.named["unit"][0]
        # A certificate's classes and images are no columns of these files.
        named = {**request.named, "group": [], "unit": [unit] if unit else []}
        return _ObjectFiles(
            replace(request, named=named),
            stack,
            lambda files: self._rows(self.find_in_files(files, unit, options, cert), options, cert),
        )

    def specify(self, options: Options, source: Source) -> ScoreSpec:
        pooled = [each for each in self.parse(options["require"], None) if not each.is_of_units]
        if pooled and options["cap"] is None:
            rows, unit = source.load(), source.column_name("units")
            sizes = np.bincount(rows.columns["units"], rows.y_true)
            high, most = np.quantile(sizes, [0.99, 1], method="higher")
            raise InputError(
                f"Give a cap (--cap) too: the most {self.object_noun}s that one {unit} counts for. "
                f"It is part of the promise, since one crowded {unit} that was never drawn could "
                f"otherwise decide {pooled[0].requirement.metric}. A lower cap needs fewer labels, "
                f"and 1 weighs each alike. Here 99% have at most "
                f"{high:,.0f}, and the most is {most:,.0f}."
            )
        return super().specify(options, source)

    def explain(self, tested: Tested, data: Tallies) -> Finding:
        finding = super().explain(tested, data)
        terms = {
            **finding.terms,
            "row": self.object_noun,
            "criterion": self.criterion(data.settings),
        }
        # The usual warnings compare the rule with chance, which needs true negatives.
        return amended(finding, counts=_of_true_objects(finding.counts), terms=terms, warnings=())

    def outcomes(self, cert: Contents, source: Source, options: Options) -> Outcomes:
        def recounted(each: Outcomes) -> Outcomes:
            parts = list(map(recounted, each.parts))
            return replace(each, counts=_of_true_objects(each.counts), parts=parts)

        return recounted(super().outcomes(cert, source, options))

    def _rows(self, objects: Objects, options: Options, cert: Contents | None) -> Inputs:
        rows, dismissed = _as_rows(objects, cert), options["unused"] or ()
        unused.check_exist(dismissed, list(objects.fields))
        before = [key.removeprefix("unused:") for key in (cert.settings if cert else ())]
        suspects = unused.suspects(list(objects.fields), before, dismissed)
        columns = [unused.described(name, objects.fields[name]) for name in suspects]
        if "folder" in objects.fields.keys() - {*before, *dismissed}:
            folders = np.unique(objects.fields["folder"], return_inverse=True)[1]
            columns.append(UnusedColumn("folder", "id", True, folders.astype(np.float64)))
        if objects.units is None and (known := list(filter(None, columns))):
            for outcome in _outcome_of_each_image(objects):
                record = SampleRecord(some_rows=SomeRows(outcome[:, None], unused=known))
                if refusal := shared_sources(Sample(record, self, RandomRows())):
                    raise InputError(refusal.reason.replace("The rows", f"The {objects.noun}s"))
        return replace(rows, dismissed=dismissed)

    def _refuse(self, options: Options, names: tuple[str, ...], *, as_flags: bool) -> None:
        others = [name for name in names if name not in self.options]
        option_table.refuse(options, others, f"with {self.name}", as_flags=as_flags)


def _as_rows(objects: Objects, cert: Contents | None) -> ObjectRows:
    """Add a negative that is never flagged to each image and class, so that empty ones count."""
    has_units, size = objects.units is not None, objects.images
    if not size or (cert is None and not objects.is_true.any()):
        raise InputError("The truth has nothing to find. Check that it is the labelled one.")
    if cert is not None and has_units != bool(cert.settings.get("has_units")):
        raise InputError(
            f"This certificate counts by {cert.design.units}. "
            + ("Leave the units out." if has_units else f"Give each {objects.noun}'s unit too.")
        )
    unit_of_image, name = np.arange(size), objects.noun
    if has_units:
        if (given := len(as_column(objects.units, "units"))) != size:
            raise InputError(f"Give one unit for each of the {size:,} {name}s, not {given:,}.")
        unit_of_image = np.asarray(as_units(objects.units, np.ones(size, dtype=bool)))
        name = str(plain(objects.unit_name or getattr(objects.units, "name", None) or "unit"))
    padded_class, padded_image = np.divmod(np.arange(size * max(len(objects.classes), 1)), size)
    columns: dict[str, Array] = {"units": unit_of_image[np.r_[objects.image, padded_image]]}
    if objects.classes:
        columns["groups"] = np.array(objects.classes)[np.r_[objects.class_position, padded_class]]
    never = np.full(len(padded_image), -np.inf, dtype=np.float16)  # it keeps the scores' type
    return ObjectRows(
        np.r_[objects.is_true, np.zeros(len(never), dtype=bool)],
        np.r_[objects.scores, never],
        columns,
        settings={**objects.settings, "has_units": has_units},
        notes=objects.notes,
        objects=objects,
        unit_name=name,
    )


def _outcome_of_each_image(objects: Objects) -> Iterator[Floats]:
    """Yield how well each image's true objects score, and then how high its false alarms do."""
    ranks = np.unique(objects.scores, return_inverse=True)[1]
    true, false = (
        np.bincount(objects.image, ranks * rows, objects.images)
        for rows in (objects.is_true, ~objects.is_true)
    )
    with np.errstate(invalid="ignore"):
        means = true / np.bincount(objects.image, objects.is_true, objects.images)
    yield from (means, false.astype(np.float64))


def _of_true_objects(counts: Mapping[str, int]) -> dict[str, int]:
    """Count the true objects as the labelled rows, without false alarms and padding."""
    others = {name: number for name, number in counts.items() if name != "positives"}
    return others | {"rows": counts["positives"]}
