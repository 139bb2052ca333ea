"""A mapping for immutable results."""

from copy import deepcopy
from typing import Any, NoReturn, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Frozen(dict[K, V]):
    """A dict that cannot be changed."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A certificate cannot be changed.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Frozen[K, V]":
        return Frozen(deepcopy(dict(self), memo))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a plain dict, so that no pickle names this private module."""
        return dict, (dict(self),)
