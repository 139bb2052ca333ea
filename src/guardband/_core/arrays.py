"""Conversion of the caller's lists, frames and tensors to NumPy arrays, with no value changed."""

import numbers
from decimal import Decimal
from typing import Any

import numpy as np

from guardband._core.errors import InputError, show
from guardband._core.types import Array, Floats


def as_array(values: Any, name: str) -> Array:
    """Convert values to an array, without copying where possible. Masked entries become None."""
    if hasattr(values, "detach"):  # a tensor, perhaps attached to a graph
        values = values.detach().cpu()
        if "bfloat16" in str(values.dtype):
            values = values.float()
    elif hasattr(values, "toarray"):
        values = values.toarray()
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        return np.where(values.mask, np.array(None), values.data.astype(object))
    try:
        array = np.asarray(values)
    except (ValueError, TypeError):
        raise InputError(f"{name} must have the same number of values in every row.") from None
    if array.ndim == 0:
        raise InputError(
            f"{name} must be a list or array with an entry for each row, not {show(values)}."
        )
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        return np.array(values, dtype=object)  # NumPy would turn a NaN among words into 'nan'
    if array.dtype == bool and array.view(np.uint8).max(initial=0) > 1:
        return np.asarray(array.view(np.uint8) != 0)  # Pillow's 1-bit mode stores True as 255
    if array.dtype.name == "bfloat16":  # from JAX or TensorFlow
        return array.astype(np.float32)
    return array


def as_column(values: Any, name: str) -> Array:
    """Return one value for each row. A shape of (n, 1) is accepted; nothing is broadcast."""
    array = as_array(values, name)
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise InputError(
            f"{name} must hold one value a row, but has shape {array.shape}. "
            "For several labels a row use certify_multilabel."
        )
    return array


def as_list_of_rows(values: Any) -> Any:
    """Turn a column that holds a list or array in each row into a list. Leave anything else."""
    if len(getattr(values, "shape", ())) != 1 and not hasattr(values, "to_pylist"):
        return values
    if column_names(values) is not None or (array := as_array(values, "y_score")).ndim > 1:
        return values
    return array.tolist() if array.dtype == object else values


def blanks_as_nan(array: Array) -> Array:
    """Replace None, pandas' NA and blank text with NaN."""
    if array.dtype != object:
        return array

    def is_blank(value: Any) -> bool:
        if isinstance(value, str):
            return not value.strip()
        return value is None or type(value).__name__ == "NAType"

    return np.where(np.vectorize(is_blank, otypes=[bool])(array), np.nan, array)


def as_numbers(array: Array, name: str, *, first_row: int = 0) -> Floats:
    """Return the same numbers as float32 or float64. Refuse text, and a cast that would round."""
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind == "f" and size <= 8:
        return array.astype(np.float64 if size == 8 else np.float32, copy=False)
    if kind in "biu" and size <= 2:
        return array.astype(np.float32)
    if kind not in "iuf":
        for position, value in enumerate(array.flat):
            if not isinstance(value, numbers.Real | Decimal | np.bool_):
                raise InputError(
                    f"{name} is {show(value)} in row {_row_number(array, position, first_row)}, "
                    "which is not a number. Convert it to a number, or leave the row out."
                )
    result = array.astype(np.float64)
    if kind == "f":
        rounded = (result != array) & ~np.isnan(result)
    else:
        rounded = np.abs(result) >= 2**53
        rounded[rounded] = array[rounded].astype(object) != result[rounded].astype(object)
    if rounded.any():
        position = int(rounded.argmax())
        row = _row_number(array, position, first_row)
        raise InputError(
            f"{name} is {show(array.flat[position])} in row {row}, which a 64-bit float would "
            "round. Subtract an offset, or round it yourself."
        )
    return result


def finite_numbers(array: Array, name: str, *, first_row: int = 0) -> Floats:
    """Convert an array as `as_numbers` does. Refuse NaN and infinity, naming the row."""
    result = as_numbers(array, name, first_row=first_row)
    finite = np.isfinite(result)
    if not finite.all():
        position = int(finite.argmin())
        raise InputError(
            f"{name} is {result.flat[position]} in row {_row_number(result, position, first_row)} "
            "(counting from 0). Give every row a finite number, or leave the row out."
        )
    return result


def known_numbers(array: Array, name: str, *, first_row: int = 0, blanks: bool = False) -> Floats:
    """Convert an array as `as_numbers` does. Refuse NaN, naming the row, unless ``blanks`` is set.

    An infinite score is a score: no threshold flags −∞, and every threshold flags +∞.
    """
    result = as_numbers(array, name, first_row=first_row)
    if not blanks and result.size and np.isnan(result.min()):
        row = _row_number(result, int(np.isnan(result).argmax()), first_row)
        raise InputError(
            f"{name} is nan in row {row} (counting from 0). Give every row a number, with -inf for "
            "one that is never flagged. Leaving such rows out is safe only if they are at random."
        )
    return result


def as_scores(
    values: Any, name: str = "y_score", *, column: int = 1, blanks: bool = False
) -> Floats:
    """Return one score for each row. Of two columns from ``predict_proba``, take ``column``."""
    array = as_array(values, name)
    if array.ndim == 2 and array.shape[1] == 2:
        both = finite_numbers(array, name)
        if not np.allclose(both.sum(axis=1), 1, atol=0.011):
            raise InputError(
                f"{name} has two columns that do not sum to 1, so they are not from "
                "predict_proba. Pass the one column that scores the positive class."
            )
        return both[:, column]
    return known_numbers(as_column(array, name), name, blanks=blanks)


def finite_range(scores: Floats) -> tuple[float, float]:
    """Return the smallest and the largest finite score, or (∞, −∞) if there is none."""
    low = scores.min(initial=np.inf)
    high = scores.max(initial=-np.inf)
    if not (np.isfinite(low) and np.isfinite(high)):
        finite = scores[np.isfinite(scores)]
        low = finite.min(initial=np.inf)
        high = finite.max(initial=-np.inf)
    return float(low), float(high)


def positive_columns(values: Any) -> Any:
    """Stack the positive columns of scikit-learn's multilabel ``predict_proba`` as rows × labels.

    That output is a list with one two-column array for each label. Anything else is returned as it
    is.
    """
    if (
        isinstance(values, list)
        and len({getattr(array, "shape", ()) for array in values}) == 1
        and getattr(values[0], "shape", ())[1:] == (2,)
        and all(np.allclose(array.sum(axis=1), 1) for array in values)
    ):
        return np.column_stack([np.asarray(array)[:, 1] for array in values])
    return values


def check_same_order(y_true: Any, y_score: Any) -> None:
    """Ask how to pair the rows, if their pandas indexes and their positions disagree."""
    if not all(type(column).__module__.startswith("pandas") for column in (y_true, y_score)):
        return
    first, second = (getattr(column, "index", None) for column in (y_true, y_score))
    if first is None or second is None:
        return
    if not first.equals(second) and first.isin(second).all():
        raise InputError(
            "y_true and y_score have the same index in different orders. To pair their rows by "
            "index, pass y_true.loc[y_score.index]; by position, y_true.to_numpy()."
        )


def same_length(**columns: Any) -> int:
    """Return the number of rows, which must be the same in all columns and not zero."""
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        found = " and ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise InputError(f"The numbers of rows differ: {found}. Pass one entry of each a row.")
    rows = next(iter(lengths.values()))
    if rows == 0:
        raise InputError("There are no rows. Pass labelled rows that the model has not seen.")
    return rows


def column_names(values: Any) -> list[Any] | None:
    """Return the column names of a data frame, or None for anything else."""
    names = getattr(values, "column_names", None) or getattr(values, "columns", None)
    return None if names is None else list(names)


def _row_number(array: Array, position: int, first_row: int) -> int:
    """Return the row that holds a position of the flat array, counting from ``first_row``."""
    return first_row + position // (array.size // len(array))


def row_count(values: Any) -> int:
    """Count the rows of a list, an array or a frame, without converting what has a shape."""
    if isinstance(values, list | tuple):
        return len(values)
    return int((getattr(values, "shape", None) or as_array(values, "Each column").shape)[0])
