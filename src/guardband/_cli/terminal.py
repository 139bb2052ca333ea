"""Results to standard output, notes and errors to standard error, and the exit status."""

import itertools
import json
import os
import shlex
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn, TextIO

from guardband._core.atomic import write_text
from guardband._core.errors import InputError, NotCertifiedError, printable
from guardband._core.irreplaceable import check_replaceable
from guardband._core.options import ABOUT, Options, as_flags
from guardband._pipeline.certificate import Certificate, load
from guardband._report.result import Reportable

NO, BAD_INPUT, BUG = 1, 2, 70


def say(text: object) -> None:
    _write(sys.stdout, str(text))


def say_json(value: Any) -> None:
    import msgspec

    say(json.dumps(msgspec.to_builtins(value), indent=1, allow_nan=False))


def say_exactly(text: str) -> None:
    """Write text that a program will read, in UTF-8 and with nothing escaped for a terminal."""
    sys.stdout.buffer.write(text.encode("utf-8", "backslashreplace"))
    sys.stdout.buffer.flush()


def text_of(result: Reportable, options: Options, next_step: str = "") -> str:
    document = replace(result._document(), next_step=next_step)
    return document.as_text(verbose=options["verbose"])


def after_certifying(cert: Certificate, saved: Path | None) -> str:
    """Give the next step. A refusal has its own, in its reason."""
    if not cert.rule.usable:
        return ""
    if saved is None:
        return "Add -o cert.json to save the rule, or --verbose for the method and the assumptions."
    name = shlex.quote(str(saved))
    if not cert.rule.cutoffs:
        return f"To watch it on new results: guardband monitor {name} FILE"
    return f"To decide new rows: guardband apply {name} FILE -o OUTPUT"


def about(options: Options) -> dict[str, Any]:
    """Return the arguments of ``report`` that go at the head of the page."""
    return {name: options[name] for name in ABOUT}


def note(*texts: object) -> None:
    for text in texts:
        _write(sys.stderr, str(text))


def check_outputs(
    outputs: Iterable[Path | None], inputs: Iterable[str | Path], *, state: Path | None = None
) -> None:
    """Check that each output has a folder, and is no input, other output, state or label sheet.

    ``state`` is the command's own, which it reads before it writes it.
    """
    taken = [Path(name) for name in inputs if name != "-"]
    for path in filter(None, [state, *outputs]):
        target = Path(os.path.realpath(path))  # which is still a link only if it is in a loop
        if target.is_dir() or target.is_symlink() or not target.parent.is_dir():
            raise InputError(f"Cannot write {path}. Name a file in a folder that exists.")
        if any(_is_same_file(path, other) for other in taken):
            raise InputError(f"Writing {path} would destroy a file in use. Choose another name.")
        if path is not state:
            check_replaceable(path)
        taken.append(path)


@contextmanager
def locked(state: Path | None) -> Iterator[None]:
    """Wait until no other command is using a state file, and keep them waiting."""
    from filelock import FileLock

    with FileLock(f"{state.resolve()}.lock") if state else nullcontext():
        yield


def keep_a_good_one(path: Path, new: Certificate) -> None:
    """Copy a certified rule aside, if a refusal is about to be saved over it."""
    try:
        old = load(path) if path.is_file() and not new.certified else None
    except InputError:
        return
    if old is not None and old.rule.usable and old.rule != new.rule:
        names = (
            path.with_stem(f"{path.stem}.previous{n if n > 1 else ''}") for n in itertools.count(1)
        )
        kept = next(name for name in names if not name.exists())
        write_text(kept, path.read_text("utf-8"))
        note(f"{path} held a certified rule, which is kept as {kept}.")


def run_guarded(command: Callable[..., int | None], **given: Any) -> NoReturn:
    """Run a command, turning every failure into one message and an exit status."""
    try:
        with warnings.catch_warnings(), _cleaning_up_when_stopped():
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            status = command(**given)
    except NotCertifiedError as error:
        _fail(str(error), NO)
    except InputError as error:
        _fail(as_flags(str(error)), BAD_INPUT)
    except BrokenPipeError:
        _discard_output()
        status = 128 + 13
    except KeyboardInterrupt:
        _fail("Interrupted. Nothing was left half written.", 128 + signal.SIGINT)
    except OSError as error:
        _discard_output()
        where = f" ({error.filename})" if error.filename else ""
        advice = "Check the path, and that its disk and TMPDIR have room."
        _fail(f"{error.strerror or error}{where}. {advice}", BAD_INPUT)
    except MemoryError:
        _fail("Out of memory. Use fewer rows, or Parquet or NPY files, which stream.", BAD_INPUT)
    except Exception as error:
        if os.environ.get("GUARDBAND_TRACEBACK"):
            raise
        _fail(f"A bug in guardband: {error!r}. GUARDBAND_TRACEBACK=1 shows where.", BUG)
    sys.exit(status or 0)


def _is_same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.is_file() and first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


def _write(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    text = printable(text.rstrip("\n")).encode(encoding, "backslashreplace").decode(encoding)
    print(text, file=stream, flush=True)


def _fail(message: str, status: int) -> NoReturn:
    note(f"Error: {message}")
    sys.exit(status)


def _discard_output() -> None:
    """Redirect a broken output, or Python would try to flush it again as it exits."""
    with suppress(OSError, ValueError):
        try:
            sys.stdout.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def _cleaning_up_when_stopped() -> Iterator[None]:
    """Treat a hang-up or a request to end like Ctrl-C, so that temporary files are removed.

    DuckDB turns an interrupt into an error of its own, so any error after a signal counts as one.
    """
    stopped = threading.Event()

    def stop(*_: object) -> None:
        stopped.set()
        raise KeyboardInterrupt

    is_main = threading.current_thread() is threading.main_thread()
    numbers = {signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)}
    heeded = (n for n in numbers if signal.getsignal(n) != signal.SIG_IGN)
    before = {number: signal.signal(number, stop) for number in heeded if is_main}
    try:
        yield
    except Exception:
        if stopped.is_set():
            raise KeyboardInterrupt from None
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
