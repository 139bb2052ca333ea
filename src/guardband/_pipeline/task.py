"""The interface of a task. The pipeline and every workflow ask it, and never which one it is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from guardband._certificate.contents import Contents, Finding
from guardband._certificate.task_info import TaskInfo
from guardband._core import options as option_table
from guardband._core import registry
from guardband._core.errors import InputError
from guardband._core.options import Options
from guardband._core.requirements import Goal
from guardband._core.types import Bools, Floats, Ints, Scalar
from guardband._evidence.evidence import CheckedInput
from guardband._evidence.outcomes import Outcomes
from guardband._evidence.rows import has_label
from guardband._evidence.source import Inputs, Layout, Source
from guardband._explain.diagnosis import Refusal
from guardband._methods.results import Result
from guardband._methods.spec import Spec
from guardband._pipeline.certificate import Certificate

if TYPE_CHECKING:
    from guardband._io.files import FileSource
    from guardband._io.request import Request

SpecT = TypeVar("SpecT", bound=Spec)
SourceT = TypeVar("SourceT", bound=Source)
DataT = TypeVar("DataT", bound=CheckedInput)


@dataclass(frozen=True)
class Tested:
    """The result for the whole sample, or for the group, label or side of this ``name``."""

    spec: Spec
    result: Result
    name: Scalar | None = None
    task: str | None = None  # whose kind of certificate the part is, if not the whole's
    with_curve: bool = True
    void: Refusal | None = None  # why it gets no rule, though it passed


class Promise(NamedTuple):
    """One certified requirement, of the whole or of a part."""

    part: Contents
    goal: Goal


class Population(ABC):
    """Rows that stand for the population in a backtest."""

    size: int

    @abstractmethod
    def calibrate(self, size: int, rng: np.random.Generator) -> dict[str, float | None]:
        """Draw so many rows, and return the threshold that each method finds on them."""

    @abstractmethod
    def metric_at(self, thresholds: Floats) -> list[float | None]: ...


class Task(TaskInfo, ABC, Generic[SpecT, DataT]):
    """One kind of model. Between `read` and `explain`, a higher score is always more positive."""

    function: ClassVar[str]  # the public one that certifies it
    arguments: ClassVar[tuple[str, ...]] = ("y_true", "y_score")  # that function's data
    options: ClassVar[tuple[str, ...]]  # from the table, beside those of every task
    has_one_threshold: ClassVar[bool] = False  # so that it can be backtested
    # Whether it has every design for one score a row: rates by class, sampled rows in units, and
    # units that need a cap. Otherwise each unit is whole, and weighs the same.
    has_score_designs: ClassVar[bool] = False
    # The default metric of a menu. Only a task whose `read` ignores the targets may have one.
    menu_metric: ClassVar[str | None] = None
    layout: ClassVar[Layout] = Layout()

    # The steps of the pipeline.

    @abstractmethod
    def specify(self, options: Options, source: Source) -> SpecT:
        """Check what was asked."""

    @abstractmethod
    def read(self, source: Source, spec: SpecT, stack: ExitStack) -> DataT:
        """Check the rows, and prepare them for the tests. What it opens lasts as ``stack`` does."""

    @abstractmethod
    def test(self, spec: SpecT, data: DataT) -> Iterable[Tested]:
        """Run the method, once or for each part."""

    @abstractmethod
    def explain(self, tested: Tested, data: DataT) -> Finding:
        """Make the rule, and describe what the rows show around it. This changes no threshold."""

    def combine(self, spec: SpecT, data: DataT, parts: Sequence[Certificate]) -> Certificate:
        """Join the certificates of named parts, if `test` gives any."""
        raise NotImplementedError

    def arranged(self, source: SourceT, options: Options, cert: Contents | None = None) -> SourceT:
        """Put the caller's arrays into the rows that the other steps take."""
        return source

    def read_files(self, files: "FileSource", options: Options, cert: Contents | None) -> Inputs:
        """Turn files into the arrays that the public function takes, or that a ``cert`` needs."""
        return files.read_columns()

    def open_files(
        self, request: "Request", options: Options, stack: ExitStack, cert: Contents | None = None
    ) -> "FileSource":
        from guardband._io.files import FileSource

        def read(files: FileSource) -> Inputs:
            inputs = self.read_files(files, options, cert)
            if cert is not None and files.opened_reader is not None:
                cert.rule.check_classes(files.reader.classes, cert.classes)
            return inputs

        return FileSource(request, stack, read)

    # For audits and monitors.

    @abstractmethod
    def outcomes(self, cert: Contents, source: Source, options: Options) -> Outcomes:
        """Apply a certificate's rule to fresh labelled rows."""

    def refuse_other_designs(self, options: Options, reason: str) -> None:
        """Raise if new rows are sampled, counted or compared in a way that this task lacks."""
        declared = (*option_table.SAMPLING, "counts", "groups", "baseline")
        option_table.refuse(
            options, [name for name in declared if name not in self.options], reason
        )

    def promises(self, cert: Contents) -> list[Promise]:
        """List what is certified, in the order in which a monitor stores it."""
        certified = (part for part in cert.parts or [cert] if part.certified)
        return [Promise(part, goal) for part in certified for goal in self.goals_in(part)]

    def has_label(self, cert: Contents, inputs: Inputs) -> Bools:
        return has_label(inputs.y_true)

    # For menus.

    def rows_flagged(
        self, spec: SpecT, data: DataT, part: Scalar | None, thresholds: Floats
    ) -> Ints | None:
        """Count the positive and negative rows that each flags, if its table may weigh them."""
        return None

    # For backtests.

    def check_can_backtest(self) -> None:
        if not self.has_one_threshold:
            raise InputError(f"A backtest follows one threshold, which the {self.name} task lacks.")

    def population(self, source: Source, spec: SpecT) -> Population:
        """Return the rows as a population, if the task has one threshold."""
        raise NotImplementedError


def task_named(name: str) -> Task[Spec, CheckedInput]:
    task: Task[Spec, CheckedInput] = registry.load_task(name)
    return task
