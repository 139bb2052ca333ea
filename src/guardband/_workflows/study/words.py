"""What the words that labellers write mean. A label cannot be changed, so none is guessed."""

import difflib
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from guardband._core.errors import InputError, listing, show
from guardband._core.labels import (
    code_labels,
    doubtful_label,
    each_label,
    is_missing,
    is_positive,
    is_undecided,
    label_key,
    ranges_in,
    yes_or_no,
)
from guardband._workflows.study.state import StudyState

_NEGATION = r"(not|non|no|un|in|im|ir|il|ab|dis)[ _-]?"


def declare_negative(state: StudyState, words: Iterable[Any]) -> None:
    """Accept these words as negative labels from now on."""
    positive = state.terms.pos_label
    for word in words:
        if positive is None or _is_positive(word, positive):
            raise InputError(
                f"For {show(word)} to mean negative, the study needs another word as its positive "
                "label: pos_label, or --positive."
            )
        if label_key(word) not in state.negative_words:
            state.negative_words.append(label_key(word))


def meanings(
    state: StudyState, values: Sequence[Any], where: Callable[[int], str], *, as_flags: bool
) -> tuple[list[bool | None], list[Any]]:
    """Return whether each label is positive, or None for no label; and the distinct words used.

    ``where(i)`` describes the place of ``values[i]``.
    """
    positive = state.terms.pos_label
    first_by_key: dict[str, int] = {}
    for index, value in enumerate(values):
        if not is_missing(value) and not _gives_no_label(value, positive):
            first_by_key.setdefault(label_key(value), index)
    firsts = list(first_by_key.values())
    words = [values[index] for index in firsts]
    if positive is None:
        option = "--positive" if as_flags else "pos_label="
        coded = code_labels(words, None, lambda i: where(firsts[i]), option=option).positive
    else:
        coded = [_is_positive(word, positive) for word in words]
        if unknown := _unknown_words(state, words):
            place = where(first_by_key[label_key(unknown[0])])
            raise InputError(_question(unknown, place, positive, as_flags=as_flags))
    by_key = dict(zip(first_by_key, coded, strict=True))
    return [None if is_missing(each) else by_key.get(label_key(each)) for each in values], words


def _gives_no_label(word: Any, positive: Any) -> bool:
    """Labellers are told to put one question mark. Several may mean that they want to ask."""
    return is_undecided(word, positive) and not label_key(word).startswith("??")


def _is_positive(word: Any, positive: Any) -> bool:
    """Match the positive label. Beside 0, −1 is no synonym: it may be a code for no label."""
    return is_positive(word, positive) and {label_key(word), label_key(positive)} != {"0", "-1"}


def _unknown_words(state: StudyState, words: Sequence[Any]) -> list[Any]:
    """List the words to ask about. The first one beside the positive label means negative."""
    positive = state.terms.pos_label
    if ranges_in(positive):  # it decides every number
        seen = [*words, *state.words]
        index = doubtful_label(seen, positive, state.words + state.negative_words)
        return [] if index is None else [seen[index]]
    known = [key for key in state.words + state.negative_words if not _is_positive(key, positive)]
    others = [word for word in words if not _is_positive(word, positive)]
    new = [word for word in others if label_key(word) not in known]
    is_first = not known and len(new) == 1
    if is_first and not any(_may_not_be_negative(new[0], each) for each in each_label(positive)):
        return []
    if yes_or_no(positive) is not None:  # then no, false and 0 are one word
        return [word for word in new if yes_or_no(word) is None or label_key(word) == "-1"]
    return new


def _may_not_be_negative(word: Any, positive: Any) -> bool:
    """Spot a yes, a mark such as ??, or a misspelling of the positive label."""
    key, positive_key = label_key(word), label_key(positive)
    if not re.search(r"\w", key):
        return True
    if not re.search(r"[^\W\d]", positive_key) or yes_or_no(positive) is not None:
        return yes_or_no(positive) is not None and yes_or_no(word) is None
    is_similar = difflib.SequenceMatcher(None, key, positive_key).ratio() >= 0.6
    is_negation = re.fullmatch(_NEGATION + re.escape(positive_key), key)
    return bool(yes_or_no(word)) or (is_similar and not is_negation)


def _question(unknown: Sequence[Any], place: str, positive: Any, *, as_flags: bool) -> str:
    example = show(str(unknown[0]) if as_flags else unknown[0])
    option = f"--negative {example}" if as_flags else f"negative=[{example}]"
    if _is_positive(unknown[0], positive):
        return (
            f"The label {example} {place} may be a code for no label, so none of these labels was "
            "recorded. Where nobody can tell write ?, and otherwise another positive grade."
        )
    positives = " or ".join(map(show, each_label(positive)))
    positives = f"a number {positives}" if ranges_in(positive) else positives
    more = f", nor {listing(unknown[1:])}" if unknown[1:] else ""
    return (
        f"This study does not know the label {show(unknown[0])} {place}{more}. None of these "
        f"labels was recorded. For positive write {positives}, and where nobody can tell "
        f"write ?. If {example} does mean negative, add {option}"
        f"{', and likewise for the others' if more else ''}."
    )
