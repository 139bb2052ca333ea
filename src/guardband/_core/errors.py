"""The two errors, a warning, and the wording that messages share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the remedy."""

    __module__ = "guardband"


class NotCertifiedError(RuntimeError):
    """A decision was asked of a rule that was not certified."""

    __module__ = "guardband"


class CertificateWarning(UserWarning):
    """A warning that the certificate also stores, and prints before its verdict."""


@contextmanager
def explain_read_errors(
    name: object, errors: tuple[type[Exception], ...], advice: str
) -> Iterator[None]:
    """Turn any of ``errors`` into an `InputError` that names the file and gives ``advice``."""
    try:
        yield
    except InputError:
        raise
    except errors as error:
        detail = getattr(error, "strerror", None) or str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot read {name}: {detail}. {advice}") from None


def show(value: object) -> str:
    """Format a user's value for a message: quoted, short and free of control characters."""
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        value = value.item()
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def listing(values: Iterable[object], limit: int = 12) -> str:
    """Format the first few of a user's values, and say how many more there are."""
    items = list(values)
    text = ", ".join(show(item) for item in items[:limit])
    return text if len(items) <= limit else f"{text} and {len(items) - limit:,} more"


def count(number: int, noun: str) -> str:
    """Format a number with its noun: '1 row', '2,000 rows'."""
    ending = "es" if noun.endswith(("ss", "ch")) else "s"
    return f"{number:,} {noun}{'' if number == 1 else ending}"


def percent(share: float) -> str:
    """Format a share as a percentage, keeping every digit that the user gave."""
    return f"{share * 100:.12g}%"


def printable(text: str) -> str:
    """Escape the control characters in some text, so that it cannot drive a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
