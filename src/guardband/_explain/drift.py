"""What a monitor says about rows that have no label yet."""

from guardband._base.errors import count, percent
from guardband._certificate.contents import Contents
from guardband._certificate.standing import Shares
from guardband._certificate.summary import share_in_digits
from guardband._routes.drift import Drift, Gauge


def warning(drift: Drift, cert: Contents) -> str | None:
    if (batch := drift.warning) is None:
        return None
    gauge = drift.gauges[batch.telling]
    now = batch.shares[batch.telling]
    return (
        f"The scores have moved. The {_name(gauge, cert)} was {share_in_digits(gauge.reference)} "
        f"in the reference, and {share_in_digits(now)} in the batch that set off this warning. "
        "This is a reason to label fresh rows, not proof that the promise is broken."
    )


def sentences(drift: Drift, cert: Contents, rate: float) -> tuple[str, ...]:
    noun = "unit" if getattr(cert.design, "units", None) else cert.terms.get("row", "row")
    source = "that were certified" if drift.reference_is_certificate else "of the first batch"
    reference = f"the {count(drift.reference_rows, noun)} {source}"
    if not drift.history:
        return (f"Scores: {reference} are the reference. Later batches are compared with it.",)
    gauge, latest = drift.gauges[0], drift.history[-1].shares[0]
    found = "" if drift.warning else ", with no sign so far that they have moved"
    return (
        f"Scores: {count(drift.rows, noun)} compared with {reference}{found}. The "
        f"{_name(gauge, cert)} was {share_in_digits(gauge.reference)} there, and is "
        f"{share_in_digits(latest)} in the latest batch.",
        f"The chance of ever warning falsely that they have moved is at most {percent(rate)}, if "
        f"the {noun}s are independent and are all, or a random sample, of those that the rule "
        "meets.",
    )


def shares(drift: Drift, cert: Contents) -> Shares | None:
    """Of the share that set off the warning, or else of the first that is watched."""
    if not drift.history:
        return None
    index = 0 if drift.warning is None else drift.warning.telling
    gauge = drift.gauges[index]
    points = tuple((batch.rows_so_far, batch.shares[index]) for batch in drift.history)
    warned_at = None if drift.warning is None else drift.warning.rows_so_far
    return Shares(_name(gauge, cert), gauge.reference, gauge.low, gauge.high, points, warned_at)


def _name(gauge: Gauge, cert: Contents) -> str:
    if gauge.mark is None:
        return f"share {gauge.decision}"
    if cert.rule.decides_cells:
        row = cert.terms.get("row", "row")
        label = cert.terms.get("label", "label")
        return f"share of {row}s with {gauge.mark:,.0f} or more {label}s included"
    if getattr(cert.rule, "lower_is_positive", False):
        return f"share scoring {0.0 - gauge.mark:.4g} or lower"
    return f"share scoring {gauge.mark:.4g} or higher"
