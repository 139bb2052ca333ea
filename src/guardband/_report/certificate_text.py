"""A certificate's headline, evidence and assumptions, in plain sentences."""

import re
from collections.abc import Mapping

from guardband._certificate.contents import Contents
from guardband._certificate.task_info import methods_used, task_info
from guardband._core.errors import count, percent
from guardband._core.metrics import weighs_rows
from guardband._core.vocabulary import BOUND_NAMES, PROCEDURE_NAMES, Nouns, Vocabulary, unit_noun
from guardband._evidence.designs.base import ScoreDesign
from guardband._report.sources import rests_on
from guardband._rules.base import FLAG_A_ROW


def status(cert: Contents) -> str:
    if cert.certified:
        return "Certified"
    return "Partly certified" if cert.rule.usable else "Not certified"


def headline(cert: Contents) -> str:
    """Say what was, or was not, shown to hold."""
    claims = _claims(cert) + criterion(cert.terms)
    if not cert.rule.usable:
        level = f"with {percent(cert.confidence)} confidence" if cert.confidence else "on average"
        return f"these {Nouns.from_terms(cert.terms).row}s do not show, {level}, that {claims}."
    data = "new data"
    if cert.counts.get("blank_scores"):
        data = "new rows that have a score"
    if cert.counts.get("not_run"):
        data = "new rows like those that it was run on"
    if cert.confidence is not None:
        tries = f" over {cert.attempts} declared attempts" if cert.attempts > 1 else ""
        return f"on {data}, {claims}, with {percent(cert.confidence)} confidence{tries}."
    average = "on average over calibrations"
    if cert.design.safest_has_loss or _has_grid(cert):
        average += ", where one that certifies nothing counts as having no loss"
    return f"on {data}, {claims}, {average}. CRC has no confidence level."


def criterion(terms: Mapping[str, str]) -> str:
    """Say what it takes to find an object, where a task has such a thing, after a comma."""
    return f", {terms['criterion']}" if "criterion" in terms else ""


def with_scope(claim: str, scope: str) -> str:
    """Add where a claim holds. A comma parts that from any words that follow the claim's limit."""
    ends_at_its_limit = re.search(r"(at least|at most|than) [^ ]+$", claim)
    return f"{claim}{' ' if ends_at_its_limit else ', '}{scope}" if scope else claim


def describe_rule(cert: Contents) -> list[str]:
    if not cert.rule.usable:
        return []
    blanks = [cert.rule.about_blanks] * cert.rule.blank_is_negative
    rule, action = cert.rule.describe(), cert.terms.get("action", FLAG_A_ROW)
    return [re.sub(f"^{FLAG_A_ROW}", lambda _: action, rule), *blanks]


def unit_of(cert: Contents) -> str:
    return unit_noun(cert.design.units, Nouns.from_terms(cert.terms).row)


def describe_sample(
    counts: Mapping[str, int], nouns: Nouns, words: Vocabulary, unit: str = "unit"
) -> str:
    """Say how many rows and units were labelled, with no full stop."""
    text = count(counts["rows"], f"labelled {nouns.row}")
    if "empty_rows" in counts:
        text += f" in {count(counts['units'], unit)}," if "units" in counts else ""
        text += f" with {count(counts.get('positives', 0), f'true {nouns.label}')} in all"
        return f"{text}; {counts['empty_rows']:,} of the {nouns.row}s have none"
    if "positives" in counts:
        text += f", {counts['positives']:,} of them {words.positives}"
    return f"{text}, in {count(counts['units'], unit)}" if "units" in counts else text


def describe_evidence(cert: Contents) -> str:
    counts, nouns = cert.counts, Nouns.from_terms(cert.terms)
    sample = describe_sample(counts, nouns, task_info(cert.task).words, unit_of(cert))
    if "units" in counts and cert.rule.part_noun == "group" and not cert.rule.decides_cells:
        sample += " (each counted once for every group that it is in)"
    if "pool" in counts:
        sample += f", chosen from a pool of {counts['pool']:,}"
    sentences = [f"{sample}." if counts["rows"] else "Your own p-values."]
    if unlabelled := counts.get("unlabelled"):
        sentences.append(f"With no label, and counted against the rule: {unlabelled:,} more.")
    if "rows_without_prediction" in counts:
        without = count(counts["rows_without_prediction"], nouns.row)
        sentences.append(f"With no prediction: {without}.")
    if counts.get("not_run"):
        sentences.append(f"The chosen candidate has no result for {counts['not_run']:,} of them.")
    if counts.get("left_out"):
        sentences.append(f"Left out for a blank cell: {count(counts['left_out'], 'more row')}.")
    return " ".join(sentences)


def describe_method(cert: Contents) -> list[str]:
    """Name the method, and say what it rests on."""
    counts, nouns, tests = cert.counts, Nouns.from_terms(cert.terms), _name_the_tests(cert)
    sentences = [f"{tests[0].upper()}{tests[1:]}."]
    if counts.get("set_aside") and "pool" in counts:
        sentences.append(f"{count(counts['set_aside'], 'label')} were used to plan the test.")
    elif counts.get("set_aside"):
        sentences.append(
            f"{counts['set_aside']:,} of the {unit_of(cert) if 'units' in counts else nouns.row}s, "
            "picked at random, were set aside to choose the order of the tests."
        )
    if cert.p_value is not None:
        sentences.append(f"The p-value is {cert.p_value:.3g}.")
    published = [
        f"{each.description}, by {each.published_in}"
        for each in methods_used(cert)
        if each.published_in
    ]
    return [" ".join(sentences), rests_on(published, preprint=_uses_dirichlet_test(cert))]


def _uses_dirichlet_test(cert: Contents) -> bool:
    """Go by the methods and the bound. Where those leave it open, the design and metric decide."""
    bound, tests = cert.settings.get("bound"), {each.test for each in methods_used(cert)}
    if "dirichlet" in (bound, *tests):
        return True
    if cert.confidence is None or bound not in (None, "binomial"):
        return False
    design = cert.parts[0].design if cert.parts else cert.design
    if not isinstance(design, ScoreDesign):
        return False
    if any(weighs_rows(each.metric) for each in cert.requirements):
        return True
    weighing = design.is_sampled, design.prevalence, design.weights, design.units, design.cap
    return bound is None and None in tests and any(weighing)


def assumptions(cert: Contents) -> list[str]:
    nouns = Nouns.from_terms(cert.terms)
    rows = f"{nouns.row}s"
    kind = "exchangeable with" if cert.confidence is None else "independent draws like"
    lines = [
        f"{cert.design.independent_draws(nouns)} are {kind} those the rule will meet, and the "
        "model never saw them. The promise is about the long-run rate, not each batch."
    ]
    if cert.confidence is not None:
        draws = f"these {rows} and of seed {cert.seed}" if _uses_seed(cert) else f"these {rows}"
        tries = "one try" if cert.attempts == 1 else f"{cert.attempts} tries"
        lines.append(
            f"The confidence is over the draw of {draws}, and allows for {tries}. Any other try, "
            f"earlier or later, with other {rows} or settings, lowers it."
        )
    if _has_grid(cert):
        lines.append(f"The candidates were fixed without looking at these {rows}.")
    lines += cert.design.assumptions(nouns)
    if cert.rule.curve_axis and methods_used(cert)[0].needs_monotone_loss:
        lines.append("On any row, the loss never rises from one candidate to the next.")
    return lines


def _claims(cert: Contents) -> str:
    requirements, is_partial = cert.requirements, cert.rule.usable and not cert.certified
    if is_partial and not cert.rule.lists_parts:  # each side has a requirement of its own
        requirements = next(part.requirements for part in cert.parts if part.certified)
    task, nouns = task_info(cert.task), Nouns.from_terms(cert.terms)
    claims = " and ".join(
        cert.design.claim(task.subject(cert, each.metric), each, nouns) for each in requirements
    )
    if not cert.rule.lists_parts:
        return claims
    claims = with_scope(claims, cert.rule.scope(is_partial=is_partial))
    return claims if cert.confidence is None else f"{claims}, all at once"


def _name_the_tests(cert: Contents) -> str:
    method = " and ".join(method.description for method in methods_used(cert))
    bound = BOUND_NAMES.get(str(cert.settings.get("bound")))
    procedure = PROCEDURE_NAMES.get(str(cert.settings.get("fwer")))
    tools = " and ".join(filter(None, (bound, procedure)))
    return f"{method}, with {tools}" if tools else method


def _has_grid(cert: Contents) -> bool:
    return any(part.candidates for part in (cert, *cert.parts))


def _uses_seed(cert: Contents) -> bool:
    """Whether the seed can matter: for the order within a tie, a shuffle or rows set aside."""
    return (
        any(method.uses_seed for method in methods_used(cert))
        or any(part.settings.get("fwer") == "pilot" for part in (cert, *cert.parts))
        or cert.settings.get("bound") == "wsr"
        or "pool" in cert.counts
    )
