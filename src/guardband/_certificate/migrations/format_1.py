"""From format 1 to format 2, which added the rule and the design of a certificate."""

from typing import Any

_WRITTEN_BY = "0.1.0"


def upgrade_certificate(fields: dict[str, Any]) -> dict[str, Any]:
    return implied_fields(fields) | {"version": _WRITTEN_BY} | fields


def implied_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Work out the rule and the design from the task, the settings and the parts."""
    return {"rule": _rule(fields), "design": _design(fields)}


def _rule(fields: dict[str, Any]) -> dict[str, Any]:
    task, parts = fields["task"], fields.get("parts", ())
    if task == "losses":
        among = len(fields.get("candidates", ()))
        return {"kind": "candidate", "chosen": fields.get("candidate"), "among": among}
    column = {"score_column": fields.get("settings", {}).get("score_column", 1)}
    thresholds = [part.get("threshold") for part in parts]
    if task == "triage":
        low, high = thresholds
        return {"kind": "bands", "low": low, "high": high, **column}
    if parts:
        each = {"names": [part.get("name") for part in parts], "thresholds": thresholds}
        if task == "binary":
            return {"kind": "by_group", **each, **column}
        return {"kind": "by_column", **each}
    if task == "binary":
        return {"kind": "threshold", "threshold": fields.get("threshold"), **column}
    kind = "abstention" if task == "selective" else "set_threshold"
    return {
        "kind": kind,
        "threshold": fields.get("threshold"),
        "classes": fields.get("classes", ()),
    }


def _design(fields: dict[str, Any]) -> dict[str, Any]:
    settings = fields.get("settings", {})
    if fields["task"] == "losses":
        if not fields["counts"]["rows"]:
            return {"kind": "given_p_values"}
        metrics = [requirement["metric"] for requirement in fields["requirements"]]
        limits = {metric: settings[f"max_loss:{metric}"] for metric in metrics}
        return {"kind": "bounded_losses", "limits": limits}
    if fields["task"] != "multilabel":
        return {"kind": "random_rows"}
    ignore = {"ignore": settings.get("ignore")}
    if settings.get("average") == "row":
        return {"kind": "row_mean", "empty": settings["empty"], **ignore}
    if settings.get("average") == "pooled":
        return {"kind": "pooled", "most": settings["row_size"], **ignore}
    return {"kind": "each_label", **ignore}
