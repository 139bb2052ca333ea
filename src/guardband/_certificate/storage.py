"""A certificate as JSON values, in the format that docs/certificates.md describes."""

import math
from dataclasses import replace
from typing import Any, TypeVar, get_args

import numpy as np

from guardband._base.errors import show
from guardband._base.frozen import Frozen
from guardband._certificate import envelope, format_1
from guardband._certificate.contents import Cause, Contents
from guardband._certificate.rules import RULES, Bands, Candidate, Rule, ScoreRule, Tiers
from guardband._certificate.vocabulary import BOUND_NAMES, METHODS, PROCEDURE_NAMES, VOCABULARIES
from guardband._data.design import AVERAGES, DESIGNS, EMPTIES, BoundedLosses, Design

C = TypeVar("C", bound=Contents)

# These only inform or are derived, so a later release may add to them.
HARMLESS: tuple[str, ...] = (
    "thresholds",
    "counts",
    "estimates",
    "naive_estimates",
    "terms",
    "source",
    "curve",
    "profile",
    "spread",
)
# Each setting, with its possible values where those are names that this release must know.
_SETTINGS = {
    "bound": BOUND_NAMES,
    "fwer": PROCEDURE_NAMES,
    "average": AVERAGES,
    "empty": EMPTIES,
    **dict.fromkeys(("maximize", "pos_label", "score_column", "ignore", "cap", "row_size")),
    **dict.fromkeys(("cost_of_miss", "cost_of_false_alarm")),
}


def fields_of(cert: Contents) -> dict[str, Any]:
    """The certificate as plain JSON values."""
    import msgspec

    for part in cert.parts:
        part.__getstate__()  # every field must be worked out before it is written
    fields = msgspec.to_builtins(_with_candidates(cert, _encode))
    for part in fields["parts"]:
        for key, implied in _implied(part, fields).items():
            if part[key] == implied:
                del part[key]
    # A convenience for other readers: loading derives it from the rule again.
    thresholds = cert.rule.by_part
    if isinstance(thresholds, dict):
        thresholds = {str(name): value for name, value in thresholds.items()}
    return {"certified": None, "threshold": None, "thresholds": thresholds, **fields}


def certificate_from(fields: Any, version: int, kind: type[C], name: str) -> C:
    """The inverse of `fields_of`, for any version of the format. ``name`` is the file's."""
    import msgspec

    try:
        if version == 1:
            fields = format_1.added_to(fields) | fields
        parts = [_implied(part, fields) | part for part in fields.get("parts", ())]
        fields = fields | {"parts": parts}
        unknown = _unknown_name(fields)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise envelope.damaged(name, "a field is missing or has the wrong type") from None
    if unknown is not None:
        raise envelope.too_new(name, unknown)
    cert = envelope.convert(fields, kind, name, _by_kind)
    envelope.refuse_unread(fields, msgspec.to_builtins(cert), name, HARMLESS)
    try:
        _check_consistent(cert, is_part=False)
        for part in cert.parts:
            _check_consistent(part, is_part=True)
        return _with_candidates(cert, _decode)
    except (ValueError, TypeError) as error:
        raise envelope.damaged(name, str(error)) from None


def added_to_pickle(state: dict[str, Any]) -> dict[str, Any]:
    """The attributes that a certificate lacks if it was pickled by the release of format 1."""
    fields = {
        **state,
        "requirements": [vars(requirement) for requirement in state["requirements"]],
        "parts": [vars(part) for part in state["parts"]],
    }
    added = format_1.added_to(fields)
    rule = _by_kind(Rule, added["rule"])
    design = _by_kind(Design, added["design"])
    return added | {"rule": rule, "design": design, "terms": Frozen()}


def _implied(part: dict[str, Any], whole: dict[str, Any]) -> dict[str, Any]:
    """What a part has where it does not say. There may be thousands, so they say little."""
    added = format_1.added_to(part)
    return {
        "rule": added["rule"] | {"lower_is_positive": False, "blank_is_negative": False},
        "design": added["design"],
        "version": whole.get("version"),
        "attempts": 1,
        "warnings": (),
        "terms": {},
        "profile": None,
        "spread": None,
    }


def _by_kind(base: type, fields: Any) -> Any:
    """The rule or the design of the kind that the fields name."""
    import msgspec

    known: dict[str, Any] = RULES if base is Rule else DESIGNS
    return msgspec.convert(fields, known[fields["kind"]])


def _unknown_name(fields: dict[str, Any]) -> str | None:
    """The first method, setting or the like that this release lacks, in words."""
    named: list[tuple[str, Any, Any]] = [
        ("task", fields["task"], VOCABULARIES),
        ("rule", fields["rule"]["kind"], RULES),
        ("design", fields["design"]["kind"], DESIGNS),
        ("cause", fields.get("cause"), (None, *get_args(Cause))),
        *(("method", method, METHODS) for method in fields["method"].split("+")),
    ]
    limits = [format_1.limit_key(each["metric"]) for each in fields["requirements"]]
    for key, value in fields.get("settings", {}).items():
        named.append(("setting", key, [*_SETTINGS, *limits]))
        if _SETTINGS.get(key) and value is not None:
            named.append((key, value, _SETTINGS[key]))
    for what, value, known in named:
        if value not in known:
            return f"the {what} {show(value)}"
    return next(filter(None, map(_unknown_name, fields.get("parts", ()))), None)


def _check_consistent(cert: Contents, *, is_part: bool) -> None:
    rule, parts, design = cert.rule, cert.parts, cert.design
    names = tuple(part.name for part in parts)
    metrics = {requirement.metric for requirement in cert.requirements}
    if isinstance(rule, Candidate):
        decided = rule.usable and cert.threshold is None
        agrees = (rule.chosen, rule.among) == (cert.candidate, len(cert.candidates))
    elif isinstance(rule, Tiers):
        decided, agrees = rule.usable, cert.threshold is None
    else:
        assert isinstance(rule, ScoreRule)
        decided = all(each.threshold is not None for each in parts or [cert])
        agrees = rule.cutoffs == tuple(each.threshold for each in parts or [cert])
    if cert.certified != decided or (parts and cert.threshold != getattr(rule, "threshold", None)):
        raise ValueError("the threshold and the verdict disagree")
    if not agrees:
        raise ValueError("the rule and the other fields disagree")
    if (rule.part_noun is None) == bool(parts) or (is_part and parts):
        raise ValueError("the rule and the parts disagree")
    if parts and names != (("low", "high") if isinstance(rule, Bands) else tuple(rule.by_part)):
        raise ValueError("the rule and the parts have different names")
    if getattr(rule, "score_column", 1) not in (0, 1):
        raise ValueError("the score column is neither 0 nor 1")
    if isinstance(design, BoundedLosses) and set(design.limits) != metrics:
        raise ValueError("the limits and the requirements disagree")
    if not cert.requirements or "rows" not in cert.counts:
        raise ValueError("there is no requirement or no row count")
    if cert.confidence is not None and not 0 < cert.confidence < 1:
        raise ValueError("the confidence is out of range")
    if cert.attempts < 1:
        raise ValueError("there is no attempt")
    if cert.curve is not None and len(cert.curve.series) != len(cert.requirements):
        raise ValueError("the curve and the requirements disagree")


def _with_candidates(cert: C, change: Any) -> C:
    rule = cert.rule
    if isinstance(rule, Candidate):
        rule = replace(rule, chosen=change(rule.chosen))
    candidates = tuple(map(change, cert.candidates))
    return replace(cert, rule=rule, candidate=change(cert.candidate), candidates=candidates)


def _encode(value: Any, depth: int = 0) -> Any:
    """A candidate as JSON. Tuples and dicts come back as they were, other objects as their repr."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": repr(value)}
    if value is None or isinstance(value, int | str):
        return value
    if depth > 8 or not isinstance(value, list | tuple | dict):
        return repr(value)
    if isinstance(value, dict):
        return {"dict": [[_encode(part, depth + 1) for part in pair] for pair in value.items()]}
    items = [_encode(item, depth + 1) for item in value]
    return items if isinstance(value, list) else {"tuple": items}


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag not in ("float", "tuple", "dict"):
        raise ValueError("a candidate is of an unknown kind")
    return {"float": float, "tuple": tuple, "dict": dict}[tag](_decode(content))
