"""Choosing the columns of a sheet for each role: the score, the label, the group and so on."""

from collections.abc import Sequence

from guardband._core import validate
from guardband._core.errors import InputError, listing
from guardband._core.pairing import order_by_name
from guardband._io import names
from guardband._io.names import Columns
from guardband._io.request import Request
from guardband._io.sheet import Sheet


def choose_columns(sheet: Sheet, request: Request, notes: list[str]) -> dict[str, Columns]:
    """Return the columns for each role, and add any warning about them to ``notes``."""
    layout = request.layout
    chosen = {
        role: names.expand(sheet, given, f"--{role}") for role, given in request.named.items()
    }
    for role in ("score", "label") if request.labelled else ("score",):
        remembered = request.remembered.get(role, ())
        as_before = names.find_all(sheet, remembered)
        if not chosen[role] and remembered and not as_before:
            if role == "score" and not _are_arrays(remembered):
                raise InputError(
                    f"The promise is about the scores in {listing(remembered, 4)}, which "
                    f"{sheet.name} lacks. {names.ask_for_column(sheet, '--score')}"
                )
            notes.append(f"Warning: the certificate's {role} was {listing(remembered, 4)}.")
        chosen[role] = chosen[role] or as_before or _find_unnamed(sheet, role, chosen, request)
        if role == "score" and as_before and dict(as_before).keys() != dict(chosen[role]).keys():
            notes.append(f"Warning: the promise is about the scores in {listing(remembered, 4)}.")
    for role, columns in chosen.items():
        takes_several = layout.several_columns and role in ("score", "label", "cost")
        if len(columns) > 1 and not takes_several and role != "group":
            raise InputError(f"This task takes one {role} column. For more, choose a --task.")
    if len(set(_indices(chosen))) < len(_indices(chosen)):
        raise InputError("The same column was chosen twice. Name different ones.")
    if layout.has_tiers:
        return chosen | {"score": [(index, sheet.columns[index]) for index, _ in chosen["score"]]}
    scores, labels = chosen["score"], _in_score_order(chosen["score"], chosen["label"])
    taken_as_classes = len(scores) > len(labels) == 1 and not request.named["score"]
    if (
        taken_as_classes
        and not layout.has_sets
        and names.are_confidences(sheet, scores, labels[0][0])
    ):
        found = listing(sheet.columns[index] for index, _ in scores)
        raise InputError(f"{sheet.name} has several confidences: {found}. Name one with --score.")
    if len(labels) > 1 and _is_from_array(sheet, scores):  # so only the labels have names
        scores = [(index, name) for (index, _), (_, name) in zip(scores, labels, strict=True)]
    predicted = _predicted(sheet, chosen, request)
    return chosen | {"score": scores, "label": labels, "predicted": predicted}


def _predicted(sheet: Sheet, chosen: dict[str, Columns], request: Request) -> Columns:
    """Return the column of answers, if rows are right where it agrees with their label."""
    has_one_each = len(chosen["score"]) == len(chosen["label"]) == 1
    can_compare = has_one_each and request.positive is None and not request.labels_are_numbers
    if not (request.layout.has_answers and can_compare):
        validate.unused(
            "except with one confidence, one true class and no --positive",
            **{"--predicted": chosen.get("predicted") or None},
        )
        return []
    ((label, _),), remembered = chosen["label"], request.remembered
    if chosen["predicted"] or [sheet.columns[label]] == list(remembered.get("label", ())):
        return chosen["predicted"] or names.expand(
            sheet, remembered.get("predicted", ()), "--predicted"
        )
    return names.find_predicted(sheet, label, _indices(chosen))


def _is_from_array(sheet: Sheet, scores: Columns) -> bool:
    return bool(sheet.origins) and sheet.origins[scores[0][0]].lower().endswith(".npy")


def _are_arrays(remembered: Sequence[str]) -> bool:
    """Return whether a certificate's scores came from an array, whose name no column would have."""
    return remembered[0] == "scores" or remembered[0].endswith(".npy")


def _indices(chosen: dict[str, Columns]) -> list[int]:
    return [index for columns in chosen.values() for index, _ in columns]


def _find_unnamed(sheet: Sheet, role: str, chosen: dict[str, Columns], request: Request) -> Columns:
    """Find the score or label columns when neither the user nor a certificate names them."""
    found = []
    if request.layout.several_columns and not names.matches(sheet, role):
        if role == "score":
            found = names.find_by_class(sheet, role)
        elif len(chosen["score"]) > 1 or request.layout.has_tiers:
            found = names.find_by_class(sheet, role) or names.find_all(sheet, ["tags"])
            if not found and _is_from_array(sheet, chosen["score"]):
                free = (
                    pair for pair in enumerate(sheet.columns) if pair[0] not in _indices(chosen)
                )
                found = [(j, name) for j, name in free if names.says_yes_or_no(sheet, j)]
    answers = names.answer_columns(sheet) if request.layout.has_answers else []
    taken = [*_indices(chosen), *(index for index, _ in answers)]
    return found or [(names.find_by_usual_name(sheet, role, taken), "")]


def _in_score_order(scores: Columns, labels: Columns) -> Columns:
    """Sort the label columns into the order of the score columns, where their names correspond."""
    if len(labels) < 2:
        return labels
    if len(labels) != len(scores):
        raise InputError(
            f"The score columns ({listing(name for _, name in scores)}) and the label columns "
            f"({listing(name for _, name in labels)}) do not pair up. Give one of each for a label."
        )
    try:
        order = order_by_name([name for _, name in labels], [name for _, name in scores])
    except InputError as error:
        raise InputError(f"The label and score columns do not pair up. {error}") from None
    return labels if order is None else [labels[position] for position in order]
