"""The verdict of an audit and its checks, in sentences. Estimates share the general ones."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from guardband._certificate.task_info import task_info
from guardband._core.errors import count, percent
from guardband._core.types import Scalar
from guardband._core.vocabulary import Nouns, limit_in_words, metric_name
from guardband._evidence.design import Design
from guardband._report.certificate_text import criterion, with_scope
from guardband._report.document import SHOWN_PARTS
from guardband._workflows.audit.findings import Findings, figure, in_points
from guardband._workflows.audit.verdicts import Check, Verdict, worst

_NAMED_PARTS = 4  # in one clause


def status(found: Findings) -> str:
    return (found.verdict or "measured").capitalize()


def headline(found: Findings) -> str:
    level = f"with {percent(found.confidence)} confidence"
    if found.verdict is None:
        where = " for rows that have a score" if found.counts.get("blank_scores") else ""
        where += _weighing(found) + criterion(found.terms)
        return f"each interval below holds{where} {level}, separately."
    is_alike = all(found.design.qualifies_alike(check.metric) for check in found.checks)
    claim = partial(_claim, found, Design() if is_alike else found.design)
    claims = claims_behind(found.checks, claim, str(found.part_noun), _covered(found))
    if is_alike:
        claims += _weighing(found)
    claims += criterion(found.terms)
    if found.counts.get("blank_scores"):
        claims = f"among rows that have a score, {claims}"
    return headline_for(found.verdict, claims, level)


def _weighing(found: Findings) -> str:
    """Say in brackets how the metrics are averaged or weighted, if rows do not count alike."""
    design, nouns = found.design, Nouns.from_terms(found.terms)
    is_alike = design.qualifies_alike("")
    words = design.qualified("", "", nouns).strip(" ,") if is_alike else design.averaging(nouns)
    return f" ({words})" if words else ""


def headline_for(verdict: Verdict, claims: str, level: str) -> str:
    if verdict == "holds":
        return f"on new data, {claims}, {level}."
    if verdict == "broken":
        return f"these rows show, {level}, that {claims}."
    return f"these rows do not show, {level}, whether {claims}."


def claims_behind(
    checks: Sequence[Check], claim: Callable[[Check], str], noun: str, every: str
) -> str:
    """Join the claims of the checks that decide the verdict, and say where each one does."""
    verdict, places = worst(checks), dict[str, list[Scalar]]()
    for check in checks:
        if check.verdict == verdict:
            places.setdefault(claim(check), []).extend([] if check.part is None else [check.part])
    if verdict == "holds":
        return f"in every {every}, " * any(places.values()) + " and ".join(places)
    joint = ", and that " if verdict == "broken" else ", or whether "
    return joint.join(with_scope(text, _where(parts, noun)) for text, parts in places.items())


def side(check: Check) -> str:
    """Say on which side of its target a check puts the metric: the wrong one if it is broken."""
    if check.requirement.direction == ">=":
        return "less than" if check.verdict == "broken" else "at least"
    return "more than" if check.verdict == "broken" else "at most"


def describe_checks(found: Findings) -> list[str]:
    """Give each check a sentence, the worst first. Parts in which one holds share a sentence."""
    holding: dict[object, list[Check]] = {}
    for check in found.checks:
        if check.verdict == "holds":
            holding.setdefault((check.requirement, check.of_difference), []).append(check)
    others = sorted((c for c in found.checks if c.verdict != "holds"), key=lambda c: c.verdict)
    lines = [_describe_check(found, [check]) for check in others[:SHOWN_PARTS]]
    if len(others) > SHOWN_PARTS:
        lines.append(f"And {len(others) - SHOWN_PARTS:,} more that do not hold, in the JSON.")
    return lines + [_describe_check(found, alike) for alike in holding.values()]


def describe_verdict(
    check: Check, subject: str, target: str, bound: str | None, parts: str = ""
) -> str:
    """``parts`` counts those that this check stands for, if it is the closest of several.

    There is no ``bound`` where a warning says why the rows cannot give one.
    """
    where = "" if check.part is None else f" in {parts or repr(check.part)}"
    asked, other = "at least", "at most"
    if check.requirement.direction == "<=":
        asked, other = other, asked
    text = f"{check.verdict.capitalize()}{where}: {subject} should be {asked} {target}."
    if bound is None:
        return f"{text} These rows cannot show that: see the warning."
    return (
        f"{text} {'In the closest, the' if parts else 'The'} rows show "
        f"{other if check.verdict == 'broken' else asked} {bound} (one-sided)."
    )


def _where(parts: Sequence[Scalar], noun: str) -> str:
    if len(parts) < 2:
        return f"in the {noun} {parts[0]!r}" if parts else ""
    names = [repr(part) for part in parts[:_NAMED_PARTS]]
    last = f"{len(parts) - len(names):,} more" if len(parts) > len(names) else names.pop()
    return f"in {count(len(parts), noun)} ({', '.join(names)} and {last})"


def _covered(found: Findings) -> str:
    """Name one of the parts that the audit is about, to follow "every" or "one"."""
    has_own_rules = found.threshold is None and any(p.threshold is not None for p in found.parts)
    return f"{found.part_noun} {'that has a rule' if has_own_rules else 'seen'}"


def _claim(found: Findings, design: Design, check: Check) -> str:
    metric, nouns = check.metric, Nouns.from_terms(found.terms)
    subject = task_info(found.task).words.subject(metric, found.terms)
    is_share, size = found.design.is_share(metric), abs(check.requirement.target)
    by = f"{size * 100:.12g} point{'s' * (size != 0.01)}" if is_share else f"{size:.12g}"
    if check.of_difference:
        if found.design.units is not None:
            subject = design.qualified(subject, metric, nouns)
        no = "no " * (check.verdict != "broken")
        return f"{subject} is {no}more than {by} worse than the baseline's"
    # The design words the whole claim. Only the limit in it is then changed.
    asked = replace(check.requirement, metric=metric)
    limit = limit_in_words(asked, design.is_share(metric))
    before, _, after = design.claim(subject, asked, nouns).rpartition(limit)
    if check.of_gap:
        between = f"from one {_covered(found)} to another"
        return f"{before.removesuffix('is ')}differs by {side(check)} {by} {between}{after}"
    return f"{before}{side(check)} {limit.split()[-1]}{after}"


def _describe_check(found: Findings, alike: Sequence[Check]) -> str:
    check = min(alike, key=lambda each: abs(each.bound - each.requirement.target))
    metric, is_change = check.metric, check.of_difference
    subject = "the change in " * is_change + metric_name(metric, found.terms)
    write = in_points if check.of_gap else partial(figure, signed=is_change)
    points = " points" * ((is_change or check.of_gap) and found.design.is_share(metric))
    target = write(found, metric, check.requirement.target) + points
    is_void = found.warnings and check.verdict == "undecided"
    bound = None if is_void else write(found, metric, check.bound) + points
    if check.of_gap:
        text = describe_verdict(check, f"the largest gap in {subject}", target, bound)
        return text + _about_the_gap(found, metric)
    parts = count(len(alike), str(found.part_noun)) if len(alike) > 1 else ""
    return describe_verdict(check, subject, target, bound, parts)


def _about_the_gap(found: Findings, metric: str) -> str:
    values = {p.name: value for p in found.parts if (value := p.estimates[metric]) is not None}
    if unknown := [p.name for p in found.parts if p.name is not None and p.name not in values]:
        return f" These rows give no estimate {_where(unknown, str(found.part_noun))}."
    lowest, *_, highest = sorted(values, key=values.__getitem__)
    if values[lowest] == values[highest]:
        return ""
    return f" The estimate is highest in {highest!r} and lowest in {lowest!r}."
