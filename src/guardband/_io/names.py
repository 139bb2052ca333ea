"""Finding columns: by the name the user gave, or by name and content where that is unambiguous."""

import re
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

from guardband._core.errors import InputError, listing, show
from guardband._core.labels import label_key, stems, truth
from guardband._io.cells import is_absent, is_number, numbers_by_decimal_mark
from guardband._io.sheet import Sheet, as_list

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
_NOT_A_SCORE = {"id", "index", "unnamed", "row", "year", "date", "time", "fold", "weight"}
USUAL_NAMES = frozenset(
    {*SCORE_WORDS, *LABEL_WORDS, "y true", "y score", "y pred", "id"} - {"true", "y"}
)
_ERROR_WORDS = {"error", "errors", "err", "wrong", "incorrect", "fail", "failed", "mistake", "loss"}
_SAMPLE_ROWS = 2000


class NoLabelError(InputError):
    """The file has no column that could be the label, or no label in it."""


def key(name: object) -> str:
    """Return a column's name without case or padding, and with spaces for underscores."""
    return " ".join(str(name).replace("_", " ").replace("\ufeff", "").casefold().split())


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
    if not found:
        raise InputError(f"{sheet.name} has no column {show(name)}. {_ask_for_column(sheet, flag)}")
    for chunk in sheet.chunks(found) if len(found) > 1 else ():
        first, *others = (as_list(sheet.cells(chunk, index)) for index in found)
        if any(repr(other) != repr(first) for other in others):
            raise InputError(
                f"{sheet.name} has {len(found)} columns named {show(name)}, which differ. Choose "
                f"one by its position with {flag}: {listing(f'#{index + 1}' for index in found)}."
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
        return list(zip(indices, stems([sheet.columns[i] for i in indices]), strict=True))
    found = []
    for pattern in patterns:
        if "*" not in pattern or matches(sheet, pattern):
            index = named(sheet, pattern, flag)
            found.append((index, sheet.columns[index].strip()))
        elif matched := _match_pattern(sheet, pattern):
            found += matched
        else:
            raise InputError(
                f"No column of {sheet.name} fits {show(pattern)}. {_ask_for_column(sheet, flag)}"
            )
    return found


def find_all(sheet: Sheet, columns: Sequence[str]) -> Columns:
    """Return these columns if the sheet has each of them once, and otherwise none."""
    found = [matches(sheet, column) for column in columns]
    if any(len(indices) != 1 for indices in found):
        return []
    return list(zip((indices[0] for indices in found), stems(columns), strict=True))


def find_by_class(sheet: Sheet, role: str) -> Columns:
    """Return columns like score_cat and score_dog, if the sheet has just one such set."""
    usual = sorted(SCORE_WORDS if role == "score" else LABEL_WORDS | {"right", "agrees"})
    patterns = [form for word in usual for form in (f"{word}_*", f"*_{word}")]
    column_sets = [
        found for pattern in patterns if len(found := _match_pattern(sheet, pattern)) > 1
    ]
    return column_sets[0] if len(column_sets) == 1 else []


def are_confidences(sheet: Sheet, scores: Columns, label: int) -> bool:
    """Return whether the label says if an answer was right, so that the scores are not by class."""
    values = {label_key(cell) for cell in sheet.sample(label, _SAMPLE_ROWS) if not is_absent(cell)}
    if any(truth(value) is None for value in values) or values <= {label_key(n) for _, n in scores}:
        return False
    name_words = words(sheet.columns[label]) | words(sheet.columns[scores[0][0]])
    return bool(name_words & {"correct", "right", "confidence"}) or not values <= {"0", "1"}


def guess(sheet: Sheet, role: str, taken: Sequence[int]) -> int:
    """Return the one column that can be the score or the label."""
    if sheet.head is None:
        raise InputError(f"{sheet.name} has no rows of data. Check that this is the right file.")
    free = [index for index in range(len(sheet.columns)) if index not in taken]
    name_words = {index: words(sheet.columns[index]) for index in free}

    def sample(index: int) -> list[Any]:
        return [cell for cell in sheet.sample(index, _SAMPLE_ROWS) if not is_absent(cell)]

    if any(key(sheet.columns[index]) == role for index in free):
        chosen = named(sheet, role, f"--{role}")
        # Pipelines often call their own prediction "label", beside a column with the truth.
        for rival in (i for i in free if role == "label" and name_words[i] & _TRUTH_WORDS):
            keys = [[label_key(cell) for cell in sample(index)] for index in (chosen, rival)]
            if keys[0] != keys[1] and _could_be_alike(*map(set, keys)):
                raise InputError(
                    f"{sheet.name} has both {show(sheet.columns[chosen])} and "
                    f"{show(sheet.columns[rival])}. Which is the true label, and not the model's "
                    "own prediction? Name it with --label."
                )
        return chosen
    if role == "score":
        possible = [i for i in free if not name_words[i] & _NOT_A_SCORE and _could_score(sample(i))]
        likely = [i for i in possible if name_words[i] & (SCORE_WORDS | PREDICTED_WORDS)]
        # A 0/1 column is a label, whatever its name. A bare run of whole numbers is an index.
        possible = [i for i in possible if name_words[i] - {"column"} or not _counts_up(sample(i))]
    else:
        free = [index for index in free if not name_words[index] & PREDICTED_WORDS]
        possible = [index for index in free if _could_label(sample(index))]
        likely = [i for i in free if name_words[i] & LABEL_WORDS and not _is_continuous(sample(i))]
    if len(likely or possible) != 1:
        is_absent_label = role == "label" and not (likely or possible)
        raise (NoLabelError if is_absent_label else InputError)(
            f"Cannot tell which column of {sheet.name} is the {role}. "
            f"{_ask_for_column(sheet, f'--{role}')}"
        )
    return (likely or possible)[0]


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
    """Split a name such as fraudScore_2 into its words, in lower case."""
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def _could_score(cells: list[Any]) -> bool:
    numeric = sum(map(is_number, cells))
    return numeric > len(cells) / 2 and any(truth(cell) is None for cell in cells)


def _could_label(cells: list[Any]) -> bool:
    distinct = {label_key(cell) for cell in cells}
    return len(distinct) == 2 or (bool(distinct) and all(truth(k) is not None for k in distinct))


def _could_be_alike(first: set[str], second: set[str]) -> bool:
    """Return whether two columns with these values could hold the same kind of label."""
    if len(first) <= 2 and 0 < len(second) <= 2:
        return len(second) == 2 or not first.isdisjoint(second)
    return 2 * len(first & second) > len(second)


def _is_continuous(cells: list[Any]) -> bool:
    return len({label_key(cell) for cell in cells if "." in label_key(cell)}) > 5


def _counts_up(cells: list[Any]) -> bool:
    values = [numbers_by_decimal_mark(str(cell)).get(".", 0.5) for cell in cells]
    return all(value % 1 == 0 for value in values) and values == sorted(set(values))


def _ask_for_column(sheet: Sheet, flag: str) -> str:
    return f"Its columns are {listing(sheet.columns, 40)}. Name one with {flag}."


def check_say_right(columns: Sequence[str], positive: object) -> None:
    """Refuse a column named like an error, which would be read as 1 for a right answer."""
    for column in columns if positive is None else ():
        if words(column) & _ERROR_WORDS:
            raise InputError(
                f"The column {show(column)} may hold 1 for a wrong answer. Name the value that "
                "means right, as in --positive 0."
            )
