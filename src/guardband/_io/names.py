"""Finding columns: by the name that the user gave, or by a short list of usual names."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from guardband._core.errors import InputError, listing, show
from guardband._core.labels import label_key, strip_shared_word, usual_meanings, yes_or_no
from guardband._io.cells import cell_key, is_absent, is_number
from guardband._io.sheet import Sheet, as_list, entries_in, take_cells
from guardband._io.source import UndecodableError

# Each column's index, with the class or tier that its name stands for: cat, for score_cat.
Columns: TypeAlias = list[tuple[int, str]]

SCORE_WORDS = {
    "score",
    "scores",
    "prob",
    "probability",
    "proba",
    "confidence",
    "logit",
    "p",
    "probs",
    "logits",
    "logprob",
}
LABEL_WORDS = {
    "label",
    "labels",
    "true",
    "truth",
    "actual",
    "target",
    "outcome",
    "y",
    "class",
    "correct",
    "gold",
    "result",
}
_TRUTH_WORDS = {"truth", "groundtruth", "gt", "true", "actual", "gold", "target"}
PREDICTED_WORDS = {"pred", "predicted", "prediction", "decision", "hat", "flagged"}
_ANSWER_NAMES = ({"pred"}, {"predicted"}, {"prediction"}, {"hat"})
_NOT_A_SCORE = {"id", "index", "unnamed", "row", "year", "date", "time", "fold", "weight"}
_NOT_A_SCORE |= {"threshold", "cutoff", "rank", "version", "value"}
_BOX_NAMES = {"bbox", "box", "boxes", "xmin", "x min", "bbox x"}
USUAL_NAMES = frozenset(
    {*SCORE_WORDS, *LABEL_WORDS, "y true", "y score", "y pred", "id"} - {"true", "y"}
)
_ERROR_WORDS = {"error", "errors", "err", "wrong", "incorrect", "fail", "failed", "mistake", "loss"}
_SAMPLE_ROWS = 2000


class NoLabelError(InputError):
    """The file has no column that could be the label, or no label in it."""


def key(name: object) -> str:
    """Return a column's name without case or padding, and with spaces for underscores."""
    text = unicodedata.normalize("NFC", str(name))
    return " ".join(text.replace("_", " ").replace("\ufeff", "").casefold().split())


def matches(sheet: Sheet, name: str) -> list[int]:
    """Return the columns with exactly this name or, failing that, nearly this name."""
    exact = [index for index, column in enumerate(sheet.columns) if column == name]
    return exact or [i for i, column in enumerate(sheet.columns) if key(column) == key(name)]


def named(sheet: Sheet, name: str, flag: str) -> int:
    """Return the column with this name, or at a position such as '#2'.

    Several columns may have the name if their cells are identical.
    """
    found = matches(sheet, name)
    if not found and re.fullmatch(r"#[1-9]\d{0,4}", name) and int(name[1:]) <= len(sheet.columns):
        return int(name[1:]) - 1
    if not found and ".*." in name and flag and name in _nested_paths(sheet.as_written):
        raise InputError(
            f"In {sheet.name}, {show(name)} is a list in each row, and {flag} takes one value. "
            f"Name an entry by its position from 0, as in {flag} {name.replace('.*.', '.0.')}"
        )
    if not found:
        raise InputError(f"{sheet.name} has no column {show(name)}. {ask_for_column(sheet, flag)}")
    for chunk in sheet.chunks(found) if len(found) > 1 else ():
        first, *others = (as_list(sheet.cells(chunk, index)) for index in found)
        if any(repr(other) != repr(first) for other in others):
            origins = [f" (in {origin})" for origin in sheet.origins] or [""] * len(sheet.columns)
            choices = " or ".join(f"{flag} '#{index + 1}'{origins[index]}" for index in found)
            raise InputError(
                f"{sheet.name} has {len(found)} columns named {show(name)}, which differ. Choose "
                f"one by its position: {choices}."
            )
    return found[0]


def name_for(sheet: Sheet, index: int) -> str:
    """Return a column's name, or its position if another column has that name too."""
    name = sheet.columns[index]
    return name if sheet.columns.count(name) == 1 else f"#{index + 1}"


def has_all(columns: Sequence[str], wanted: Collection[str]) -> bool:
    """Return whether the columns have the wanted names, and names for a score and a label."""
    name_words = set().union(*map(words, [*columns, *wanted]))
    present = {key(name) for name in wanted if "*" not in name and "." not in name} <= set(
        map(key, columns)
    )
    return present and bool(name_words & SCORE_WORDS and name_words & LABEL_WORDS)


def expand(sheet: Sheet, patterns: Sequence[str], flag: str) -> Columns:
    """Return the columns that match names or patterns like 'score_*', with what the * matched."""
    if not any("*" in pattern for pattern in patterns):
        indices = [named(sheet, pattern, flag) for pattern in patterns]
        return list(
            zip(indices, strip_shared_word([sheet.columns[i] for i in indices]), strict=True)
        )
    found = []
    for pattern in patterns:
        if "*" not in pattern or matches(sheet, pattern):
            index = named(sheet, pattern, flag)
            found.append((index, sheet.columns[index].strip()))
        elif matched := _match_pattern(sheet, pattern):
            found += matched
        else:
            raise InputError(
                f"No column of {sheet.name} fits {show(pattern)}. {ask_for_column(sheet, flag)}"
            )
    return found


def find_all(sheet: Sheet, columns: Sequence[str]) -> Columns:
    """Return these columns if the sheet has each of them once, and otherwise none."""
    found = [matches(sheet, column) for column in columns]
    if any(len(indices) != 1 for indices in found):
        return []
    return list(zip((indices[0] for indices in found), strip_shared_word(columns), strict=True))


def find_by_class(sheet: Sheet, role: str) -> Columns:
    """Return columns like score_cat and score_dog, if the sheet has just one such set."""
    usual = sorted(SCORE_WORDS if role == "score" else LABEL_WORDS | {"right", "agrees"})
    # A class may itself have a usual name, as in score_target and label_target.
    for form in ("{}_*", "*_{}"):
        found = (_match_pattern(sheet, form.format(word)) for word in usual)
        column_sets = [columns for columns in found if len(columns) > 1]
        if len(column_sets) > 1:
            raise InputError(
                f"{sheet.name} has several sets of {role} columns. Name one, as in --{role} "
                f"'{sheet.columns[column_sets[0][0][0]].replace(column_sets[0][0][1], '*', 1)}'."
            )
        if column_sets:
            return column_sets[0]
    return []


def are_confidences(sheet: Sheet, scores: Columns, label: int) -> bool:
    """Return whether the label says if an answer was right, so that the scores are not by class."""
    values = {label_key(cell) for cell in sheet.sample(label, _SAMPLE_ROWS) if not is_absent(cell)}
    if None in usual_meanings(list(values)) or values <= {label_key(n) for _, n in scores}:
        return False
    name_words = words(sheet.columns[label]) | words(sheet.columns[scores[0][0]])
    return bool(name_words & {"correct", "right", "confidence"}) or not values <= {"0", "1"}


def find_by_usual_name(sheet: Sheet, role: str, taken: Sequence[int]) -> int:
    """Return the one column with a usual name for a score or for a label, or ask for it.

    A column's cells can rule it out, or be a reason to ask. They never choose it.
    """
    if sheet.head is None:
        raise InputError(f"{sheet.name} has no rows of data. Check that this is the right file.")
    free = {index: name for index, name in enumerate(sheet.columns) if index not in taken}
    if role in map(key, free.values()):
        found = [named(sheet, role, f"--{role}")]
    elif role == "label":
        found = [i for i in free if _names_a_label(free[i]) and not _is_continuous(sheet, i)]
    elif any(map(_names_a_score, sheet.nested_fields())):
        found = []
    else:
        found = [i for i in free if _names_a_score(free[i]) and _could_score(sheet, i)]
    if len(found) != 1:
        has_none = role == "label" and not found and not _may_have_labels(sheet, free)
        raise (NoLabelError if has_none else InputError)(
            f"Cannot tell which column of {sheet.name} is the {role}. "
            f"{ask_for_column(sheet, f'--{role}')}"
        )
    if role == "label":
        _check_is_no_prediction(sheet, found[0], free)
    return found[0]


def find_predicted(sheet: Sheet, label: int, taken: Sequence[int]) -> Columns:
    """Return the column of answers that a column of true classes is to be compared with, if any."""
    name, truths = sheet.columns[label], set(_sampled_keys(sheet, label))
    found = [
        (index, each)
        for index, each in answer_columns(sheet)
        if index not in taken
        and not set(map(cell_key, truths)).isdisjoint(map(cell_key, _sampled_keys(sheet, index)))
    ]
    if not found or words(name) & {"correct", "right"}:
        return []
    may_say_right = says_yes_or_no(sheet, label) and not words(name) & _TRUTH_WORDS
    if len(found) > 1 or may_say_right:
        raise InputError(
            f"{sheet.name} has {listing(each for _, each in found)} beside {show(name)}. If an "
            "answer is right where it equals the label, name its column with --predicted. If the "
            "label itself says whether it is right, name that value, as in --positive 1."
        )
    return found


def score_and_label(sheet: Sheet, twins: Sequence[int]) -> tuple[int, int] | None:
    """Return which of two columns with one name is the score and which the label, if it is plain.

    A column of many fractions is no label, and one of two values is then no score.
    """
    for score, label in (twins, twins[::-1]):
        if _is_continuous(sheet, score) and len(set(_sampled_keys(sheet, label))) <= 2:
            return score, label
    return None


def has_usual_name(name: str) -> bool:
    return _names_a_score(name) or _names_a_label(name)


def says_yes_or_no(sheet: Sheet, column: int) -> bool:
    """Return whether all the labels in a sample of a column have a usual meaning."""
    keys = _sampled_keys(sheet, column)
    return bool(keys) and None not in usual_meanings(keys)


def answer_columns(sheet: Sheet) -> Columns:
    """Return the columns with names like pred_label or y_pred that do not hold fractions."""
    return [
        (index, name)
        for index, name in enumerate(sheet.columns)
        if words(name) - {"y", "model", "label", "class", "answer"} in _ANSWER_NAMES
        and not _is_continuous(sheet, index)
    ]


def _names_a_score(name: str) -> bool:
    """Return whether a name is like score, fraud_prob, p_spam or y_pred."""
    found = words(name)
    if found & _NOT_A_SCORE:
        return False
    is_prediction = bool(found & PREDICTED_WORDS) and found <= {*PREDICTED_WORDS, "y", "model"}
    return is_prediction or bool(found & SCORE_WORDS - {"p"}) or key(name).split()[:1] == ["p"]


def _names_a_label(name: str) -> bool:
    """Return whether a name is like label, y_true or is_correct, with no other word in it."""
    found = words(name) - {"is", "ground", "test", "human"}
    return bool(found) and found <= LABEL_WORDS | _TRUTH_WORDS


def _may_have_labels(sheet: Sheet, free: dict[int, str]) -> bool:
    """Return whether any column or nested field could be a label, by its name or by its cells."""
    if any(words(path) & LABEL_WORDS for path in sheet.nested_fields()):
        return True
    for index, name in free.items():
        if not words(name) & PREDICTED_WORDS:
            with suppress(UndecodableError):
                values = set(_sampled_keys(sheet, index))
                is_yes_or_no = len(values) < 5 and any(
                    yes_or_no(each) is not None for each in values
                )
                if is_yes_or_no or len(values) == 2 or (values and words(name) & LABEL_WORDS):
                    return True
    return False


def _check_is_no_prediction(sheet: Sheet, chosen: int, free: dict[int, str]) -> None:
    """Ask if a column such as 'label' may be the model's own prediction, as pipelines name it."""
    name = sheet.columns[chosen]
    if words(name) <= {"label", "labels", "class"} and _BOX_NAMES & set(map(key, sheet.columns)):
        raise InputError(
            f"{sheet.name} has boxes, so {show(name)} may be the class that was detected. Name the "
            "column that says whether each is right with --label."
        )
    for rival in (i for i in free if i != chosen and words(free[i]) & _TRUTH_WORDS):
        first, second = _sampled_keys(sheet, chosen), _sampled_keys(sheet, rival)
        if first != second and _could_be_alike(set(first), set(second)):
            raise InputError(
                f"{sheet.name} has both {show(name)} and {show(free[rival])}. Which is the true "
                "label, and not the model's own prediction? Name it with --label."
            )


def _sampled_keys(sheet: Sheet, column: int) -> list[str]:
    return [label_key(cell) for cell in sheet.sample(column, _SAMPLE_ROWS) if not is_absent(cell)]


def _match_pattern(sheet: Sheet, pattern: str) -> Columns:
    before, _, after = (part.replace("_", " ") for part in pattern.partition("*"))
    found = []
    for index, column in enumerate(sheet.columns):
        name = column.strip()
        text = name.replace("_", " ").lower()
        if text.startswith(before.lower()) and text[len(before) :].endswith(after.lower()):
            found.append((index, name[len(before) : len(name) - len(after)]))
    return found


def words(name: str) -> set[str]:
    return set(words_in_order(name))


def words_in_order(name: str) -> list[str]:
    """Split a name such as fraudScore_2 into its words, in lower case."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _could_score(sheet: Sheet, column: int) -> bool:
    """Return whether a column holds numbers, and not just decisions of 0 and 1."""
    cells = _sampled_keys(sheet, column)
    is_numeric = sum(map(is_number, cells)) > len(cells) / 2
    return is_numeric and any(yes_or_no(cell) is None for cell in cells)


def _could_be_alike(first: set[str], second: set[str]) -> bool:
    """Return whether two columns with these values could hold the same kind of label."""
    if len(first) <= 2 and 0 < len(second) <= 2:
        return len(second) == 2 or not first.isdisjoint(second)
    return 2 * len(first & second) > len(second)


def _is_continuous(sheet: Sheet, column: int) -> bool:
    return len({cell for cell in _sampled_keys(sheet, column) if "." in cell}) > 5


def ask_for_column(sheet: Sheet, flag: str) -> str:
    """Return the end of an error that asks for a column. Raise if the names cannot be shown."""
    if sheet.unreadable_header:
        raise sheet.unreadable_header()
    sheet = sheet.as_written
    nested = [path for path in _nested_paths(sheet) if path not in sheet.columns]
    also = f", and its nested fields {listing(nested, 40)}" if nested else ""
    return f"Its columns are {listing(sheet.columns, 40)}{also}. Name one with {flag}."


def _nested_paths(sheet: Sheet) -> Iterator[str]:
    """Yield the nested fields, and names such as 'probs.1' for the first entries of lists."""
    yield from sheet.nested_fields()
    for index, name in enumerate(sheet.columns[: sheet.width] if sheet.head else ()):
        assert sheet.head is not None
        (cell,) = take_cells(sheet.head.lenient_column(index), np.zeros(1, dtype=np.intp))
        if all(map(is_number, entries := (entries_in(cell) or [])[:3])):
            yield from (f"{name}.{position}" for position in range(len(entries)))


def check_say_right(columns: Sequence[str], positive: object) -> None:
    """Refuse a column named like an error, which would be read as 1 for a right answer."""
    for column in columns if positive is None else ():
        if words(column) & _ERROR_WORDS:
            raise InputError(
                f"The column {show(column)} may hold 1 for a wrong answer. Name the value that "
                "means right, as in --positive 0."
            )
