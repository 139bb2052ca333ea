"""From format 2 to format 3, which records the Python call and implies less about parts."""

from typing import Any

from guardband._certificate.migrations import format_1
from guardband._core.options import python_call

_DATA = object()  # stands for an argument that was not stored, which the call then only names
_SETTINGS = ("pos_label", "average", "empty", "cap", "ignore", "maximize", "bound", "fwer")
_FUNCTIONS = {
    "binary": ("certify", "y_true", "y_score"),
    "triage": ("certify_triage", "y_true", "y_score"),
    "selective": ("certify_selective", "y_true", "y_score"),
    "multilabel": ("certify_multilabel", "y_true", "y_score"),
    "cascade": ("certify_cascade", "right", "sure"),
    "losses": ("certify_losses", "losses"),
}


def upgrade_certificate(fields: dict[str, Any]) -> dict[str, Any]:
    parts = [format_1.implied_fields(part) | part for part in fields.get("parts", ())]
    call = _call(fields) if fields["task"] in _FUNCTIONS and fields.get("name") is None else None
    return {"call": call} | fields | {"parts": parts}


def _call(fields: dict[str, Any]) -> str:
    """Work out the call from the other fields, as far as they record its options."""
    task, rule, design = fields["task"], fields["rule"], fields["design"]
    settings, (function, *arguments) = fields.get("settings", {}), _FUNCTIONS[task]
    asked = [f"{r['metric']} {r['direction']} {r['target']!r}" for r in fields["requirements"]]
    given = {"require": asked} | {name: settings.get(name) for name in _SETTINGS}
    given |= {name: fields.get(name) for name in ("confidence", "attempts", "seed")}
    given["lower_is_positive"] = rule.get("lower_is_positive")
    if rule["kind"] in ("by_group", "abstention_by_group", "shared") or rule.get("groups"):
        given |= {"groups": _DATA, "shared": rule["kind"] == "shared"}
    if task not in ("binary", "multilabel") or fields["method"] in ("rcps", "crc"):
        given["maximize"] = None
    if task in ("multilabel", "losses") and fields["method"] in ("rcps", "crc", "ltt"):
        given["method"] = fields["method"]
    if "cost_of_miss" in settings:
        given["costs"] = settings["cost_of_miss"], settings["cost_of_false_alarm"]
    if task == "cascade":
        given["costs"] = _DATA if "cost" in fields.get("estimates", {}) else None
        given["fwer"] = "pilot" if fields["method"] == "pilot" else None
    elif task == "losses":
        given |= _loss_options(fields)
        arguments = ["None"] if design["kind"] == "given_p_values" else arguments
    elif given["fwer"] == "pilot":  # what happens without thresholds
        given["fwer"] = None
    elif given["fwer"] is not None or fields.get("candidates"):
        given["thresholds"] = _DATA
    if design["kind"] == "weighted":
        given |= {name: design.get(name) for name in ("sampled", "prevalence", "cap")}
        given |= {name: _DATA for name in ("weights", "units") if design.get(name)}
    if design["kind"] == "chosen_rows":
        given |= {"budget": design["budget"]}
        return python_call("Study", ["y_score"], given)
    return python_call(function, arguments, given)


def _loss_options(fields: dict[str, Any]) -> dict[str, Any]:
    targets = {each["metric"]: each["target"] for each in fields["requirements"]}
    limits = fields["design"].get("limits")
    given: dict[str, Any] = {"require": None, "candidates": _DATA}
    given["alpha"] = targets if len(targets) > 1 else next(iter(targets.values()), None)
    if limits is None:
        return given | {"p_values": _DATA}
    given["max_loss"] = limits if len(limits) > 1 else max(limits.values(), default=None)
    return given | {"skip_missing": "not_run" in fields["counts"]}
