"""The list of tasks. Each is imported only when it is first used."""

from importlib import import_module
from typing import Any, NamedTuple

from guardband._core import validate


class Entry(NamedTuple):
    module: str  # defines the task as TASK
    on_command_line: bool = True


TASKS = {
    "binary": Entry("guardband._tasks.binary"),
    "multilabel": Entry("guardband._tasks.multilabel"),
    "selective": Entry("guardband._tasks.selective"),
    "triage": Entry("guardband._tasks.triage"),
    "cascade": Entry("guardband._tasks.cascade"),
    "boxes": Entry("guardband._tasks.boxes"),
    "regions": Entry("guardband._tasks.regions"),
    "choose": Entry("guardband._tasks.losses.choose"),
    "losses": Entry("guardband._tasks.losses", on_command_line=False),
}


def load_task(name: str) -> Any:
    """Return the task of this name."""
    return import_module(TASKS[validate.one_of(name, "task", TASKS)].module).TASK


def command_line_tasks() -> list[str]:
    return [name for name, entry in TASKS.items() if entry.on_command_line]
