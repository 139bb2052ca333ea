"""A progress bar that appears on a terminal once a loop has proved to be slow."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import TypeVar

T = TypeVar("T")

_DELAY_SECONDS = 1.0


def track(
    items: Iterable[T], label: str, size: Callable[[T], int], total: int | None = None
) -> Iterator[T]:
    """Yield the items, each of which stands for ``size(item)`` of ``total`` rows."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield from items
        return
    start, done, bar = time.monotonic(), 0, None
    with ExitStack() as stack:
        for item in items:
            yield item
            done += size(item)
            if bar is None and time.monotonic() - start > _DELAY_SECONDS:
                from rich import console, progress

                bar = progress.Progress(
                    label,
                    progress.BarColumn(),
                    "{task.completed:,} rows",
                    progress.TimeRemainingColumn(),
                    console=console.Console(stderr=True),
                    transient=True,
                    redirect_stdout=False,
                )
                task = stack.enter_context(bar).add_task(label, total=total)
            if bar is not None:
                bar.update(task, completed=done)
