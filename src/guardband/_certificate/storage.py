"""A certificate as JSON values, in the format that docs/certificates.md describes."""

import math
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, TypeVar, get_args

import numpy as np

from guardband._certificate import envelope
from guardband._certificate.contents import Cause, Contents, amended
from guardband._certificate.task_info import task_info
from guardband._core import registry
from guardband._core.errors import show
from guardband._rules.base import Rule

C = TypeVar("C", bound=Contents)

# These only inform or are derived, so a later release may add to them.
_HARMLESS = (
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


def to_fields(cert: Contents) -> dict[str, Any]:
    """Return the certificate as plain JSON values."""
    for part in (cert, *cert.parts):  # msgspec does not see a field that is still deferred
        _ = part.reason, part.cause, part.naive_threshold, part.naive_estimates
    fields = envelope.to_values(_with_candidates(cert, _encode))
    for part in fields["parts"]:
        for key, default in _defaults_of_a_part(part, fields).items():
            if part[key] == default:
                del part[key]
    # A convenience for other readers: loading derives it from the rule again.
    thresholds = cert.rule.by_part
    if isinstance(thresholds, dict):
        thresholds = {str(name): value for name, value in thresholds.items()}
    return {"certified": None, "threshold": None, "thresholds": thresholds, **fields}


def from_fields(fields: Any, kind: type[C], name: str) -> C:
    """Rebuild a certificate from the values that `to_fields` gives. ``name`` is the file's."""
    with envelope.checking_fields(name):
        parts = [_defaults_of_a_part(part, fields) | part for part in fields.get("parts", ())]
        fields = fields | {"parts": parts}
        unknown = next(filter(None, map(_unknown_name, [fields, *parts])), None)
    if unknown is not None:
        raise envelope.too_new(name, unknown)
    convert = partial(rule_or_design, {each["task"] for each in (fields, *parts)})
    cert = envelope.from_values(fields, kind, name, _HARMLESS, convert)
    try:
        _check_consistent(cert, is_part=False)
        for part in cert.parts:
            _check_consistent(part, is_part=True)
        return _with_candidates(cert, _decode)
    except (ValueError, TypeError) as error:
        raise envelope.damaged(name, str(error)) from None


def rule_or_design(tasks: Collection[str], base: type, fields: Mapping[str, Any]) -> Any:
    """Build the rule or the design that the fields describe, from the classes of these tasks."""
    import msgspec

    classes: list[Any]
    if base is Rule:
        classes = [c for task in tasks for c in task_info(task).rules if c.kind == fields["kind"]]
    else:
        classes = [c for task in tasks for c in task_info(task).designs if c.matches(fields)]
    if not classes:
        raise ValueError("the design declares nothing")
    return msgspec.convert(fields, classes[0])


def _defaults_of_a_part(part: dict[str, Any], whole: dict[str, Any]) -> dict[str, Any]:
    """Return the values that the file leaves out, as there may be thousands of parts."""
    plain_rule = {
        "kind": "threshold",
        "threshold": part.get("threshold"),
        "score_column": 1,
        "score_names": (),
        "lower_is_positive": False,
        "blank_is_negative": False,
    }
    return {
        "rule": plain_rule,
        "design": {"kind": "random_rows"},
        "version": whole.get("version"),
        "attempts": 1,
        "warnings": (),
        "terms": {},
        "call": None,
        "profile": None,
        "spread": None,
    }


def _unknown_name(fields: dict[str, Any]) -> str | None:
    """Name the first method, setting or the like that this release lacks, if there is one."""
    if fields["task"] not in registry.TASKS:
        return f"the task {show(fields['task'])}"
    task = task_info(fields["task"])
    named: list[tuple[str, Any, Any]] = [
        ("rule", fields["rule"]["kind"], [rule.kind for rule in task.rules]),
        ("design", fields["design"]["kind"], [design.kind for design in task.designs]),
        ("cause", fields.get("cause"), (None, *get_args(Cause))),
        *(("method", name, task.methods_by_name) for name in fields["method"].split("+")),
    ]
    for key, value in fields.get("settings", {}).items():
        named.append(("setting", key.partition(":")[0], task.settings))  # as in max_loss:error
        if task.settings.get(key) and value is not None:
            named.append((key, value, task.settings[key]))
    unknown = (f"the {what} {show(value)}" for what, value, known in named if value not in known)
    return next(unknown, None)


def _check_consistent(cert: Contents, *, is_part: bool) -> None:
    rule, parts = cert.rule, cert.parts
    is_decided = all(part.certified for part in parts) if parts else rule.usable
    if cert.certified != is_decided or cert.threshold != rule.threshold:
        raise ValueError("the threshold and the verdict disagree with the rule")
    if (rule.part_noun is None) == bool(parts) or (is_part and parts):
        raise ValueError("the rule and the parts disagree")
    if parts and rule.cutoffs != tuple(part.threshold for part in parts):
        raise ValueError("the rule and the parts' thresholds disagree")
    if rule.part_names != tuple(part.name for part in parts):
        raise ValueError("the rule and the parts have different names")
    if not cert.requirements or "rows" not in cert.counts:
        raise ValueError("there is no requirement or no row count")
    if cert.confidence is not None and not 0 < cert.confidence < 1:
        raise ValueError("the confidence is out of range")
    if cert.attempts < 1:
        raise ValueError("there is no attempt")
    if cert.curve is not None and len(cert.curve.series) != len(cert.requirements):
        raise ValueError("the curve and the requirements disagree")
    task_info(cert.task).check_stored(cert)


def _with_candidates(cert: C, change: Any) -> C:
    return amended(
        cert,
        rule=cert.rule.with_candidate(change),
        candidate=change(cert.candidate),
        candidates=tuple(map(change, cert.candidates)),
    )


def _encode(value: Any, depth: int = 0) -> Any:
    """Write a candidate as JSON. Tuples and dicts come back whole, other objects as their repr."""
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
