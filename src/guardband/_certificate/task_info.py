"""What a task knows about its certificates, for the code that stores and describes them."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import ClassVar

from guardband._certificate.contents import Contents
from guardband._core import registry
from guardband._core.metrics import Ratio
from guardband._core.requirements import Goal, Require, parse_goals
from guardband._core.vocabulary import BOUND_NAMES, PROCEDURE_NAMES, MethodInfo, Vocabulary
from guardband._evidence.design import Design
from guardband._rules.base import Rule


class TaskInfo:
    """The part of a task that is data. `Task` adds the steps of the pipeline."""

    name: ClassVar[str]  # as its certificates store it
    metrics: ClassVar[Mapping[str, Ratio]]  # that a requirement may name
    # What a requirement may be asked of one by one, as in "in 90% of units": "units" or "rows".
    among: ClassVar[str | None] = None
    words: ClassVar[Vocabulary] = Vocabulary()
    # What its certificates may hold. A file with anything else was made by a newer release.
    rules: ClassVar[tuple[type[Rule], ...]]
    designs: ClassVar[tuple[type[Design], ...]]
    methods: ClassVar[tuple[MethodInfo, ...]]
    # Each setting, with its possible values where those are names that this release must know.
    settings: ClassVar[Mapping[str, Collection[str] | None]] = {
        "bound": BOUND_NAMES,
        "fwer": PROCEDURE_NAMES,
        "maximize": None,
        "pos_label": None,
        "unused": None,
    }

    @cached_property
    def methods_by_name(self) -> dict[str, MethodInfo]:
        return {method.name: method for method in self.methods}

    def goals_in(self, cert: Contents, require: Require | None = None) -> tuple[Goal, ...]:
        """Return the goals of a certificate as they were tested, or others for the same rule."""
        goals = parse_goals(require or cert.requirements, self.metrics, among=self.among)
        return cert.design.as_tested(goals)

    def subject(self, cert: Contents, metric: str) -> str:
        """Name a metric as the subject of the headline."""
        return self.words.subject(metric, cert.terms)

    def name_side(self, cert: Contents, part: Contents) -> tuple[str, tuple[str, str]]:
        """Name a part that is no group or label, and the two rows of its confusion table."""
        return str(part.name), self.words.table_rows

    def check_stored(self, cert: Contents) -> None:
        """Raise a ValueError if the fields that are particular to this task disagree."""


def task_info(name: str) -> TaskInfo:
    task: TaskInfo = registry.load_task(name)
    return task


def methods_used(cert: Contents) -> list[MethodInfo]:
    known = task_info(cert.task).methods_by_name
    return [known[name] for name in cert.method.split("+")]
