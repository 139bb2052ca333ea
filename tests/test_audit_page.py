import re
import shutil
import subprocess

import numpy as np
import pytest
from support import binormal, words

import guardband as gb

NAMES = [
    *("American Indian or Alaska Native", "Asian", "Black or African American"),
    *("Hispanic or Latino", "White"),
    "Native Hawaiian or Other Pacific Islander, as self-reported at intake",
]
Y, S = binormal(6000, seed=4)
GROUP = np.array(NAMES)[np.arange(6000) % 6]
WEAK = S - 1.0 * Y * (GROUP == "Asian")


@pytest.mark.parametrize(
    ("require", "headline"),
    [
        (
            ["recall >= 0.8", "precision >= 0.3"],
            "Broken: these rows show, with 90% confidence, that recall is less than 80% in the "
            "group 'Asian'.",
        ),
        (
            "recall_gap <= 0.05",
            "Broken: these rows show, with 90% confidence, that recall differs by more than 5 "
            "points from one group seen to another.",
        ),
        (
            "recall >= 0.61",
            "Undecided: these rows do not show, with 90% confidence, whether recall is at least "
            "61% in the group 'Asian'.",
        ),
        (
            ["recall >= 0.4", "fpr_gap <= 0.1"],
            "Holds: on new data, in every group seen, recall is at least 40% and false-positive "
            "rate differs by at most 10 points from one group seen to another, with 90% "
            "confidence.",
        ),
    ],
)
def test_the_verdict_names_what_fails_where(require, headline):
    assert words(gb.audit(Y, WEAK, 1.2, groups=GROUP, require=require)).startswith(headline)


def test_a_broken_share_of_units_and_a_broken_margin_are_turned_round():
    units = np.arange(6000) // 10
    found = gb.audit(Y, S, 1.2, units=units, require="recall >= 0.9 in 90% of units")
    assert "recall is at least 90% in less than 90% of" in words(found)
    found = gb.audit(Y, S, 2, baseline=S >= 1, margin={"recall": 0.01})
    assert "that recall is more than 1 point worse" in words(found)


def test_the_default_text_is_short():
    found = gb.audit(Y, S, 1.2, groups=np.arange(6000) % 6, require="specificity >= 0.8")
    assert len(str(found).splitlines()) <= 22
    assert "Clopper" not in str(found)
    assert "Clopper" in found.details()


@pytest.mark.parametrize(
    ("options", "uses_preprint"),
    [
        ({}, False),
        ({"groups": GROUP, "require": "f1_gap <= 0.2"}, False),
        ({"require": "f2 >= 0.5"}, True),
        ({"baseline": S >= 1}, True),
        ({"units": np.arange(6000) // 3, "cap": 3}, True),
    ],
)
def test_the_method_names_the_preprint_where_it_is_used(options, uses_preprint):
    text = words(gb.audit(Y, S, 1.2, **options).details())
    assert ("preprint" in text) == uses_preprint
    assert "no outside review" in text


def test_each_metric_gives_the_rows_or_units_that_it_rests_on():
    units = np.arange(6000) // 3
    plain, by_unit = gb.audit(Y, S, 1.2), gb.audit(Y, S, 1.2, units=units, cap=3)
    weighted = gb.audit(Y, S, 1.2, weights=1 + units % 7, cap=7)
    for metric, rows in {"recall": Y, "precision": S >= 1.2, "f1": Y | (S >= 1.2)}.items():
        assert plain.sizes[metric] == weighted.sizes[metric] == rows.sum()
        assert by_unit.sizes[metric] == len(set(units[rows]))
        assert f"{by_unit.sizes[metric]:,} units" in by_unit.details()


def test_the_fingerprint_follows_the_data_and_not_the_rule():
    def fingerprint(labels=Y, scores=S, threshold=1.2, groups=GROUP):
        return gb.audit(labels, scores, threshold, groups=groups).fingerprint

    assert fingerprint() == fingerprint(Y + 0, S.tolist(), 0.5, GROUP.astype(object))
    changed = [fingerprint(~Y), fingerprint(scores=WEAK), fingerprint(groups=GROUP[::-1])]
    assert len({fingerprint(), *changed}) == 4


def test_groups_stand_side_by_side_with_whole_names():
    found = gb.audit(Y, WEAK, 1.2, groups=GROUP, require="fnr <= 0.2")
    page = found.report()
    table = words(re.search(r"<table.*?</table>", page, re.DOTALL)[0])
    assert re.findall(r'"col">(.*?)<', table)[:2] == ["Group", "false-negative rate"]
    assert re.findall(r'"row">(.*?)<', table) == [*sorted(NAMES), "All rows", "Largest gap"]
    assert found.fingerprint in page
    drawn = [words(label.get_text()) for label in found.plot().get_yticklabels()]
    assert [name.replace("- ", "-") for name in drawn] == [*sorted(NAMES), "All"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_six_groups_print_on_three_pages(tmp_path):
    found = gb.audit(Y, WEAK, 1.2, groups=GROUP, require=["recall >= 0.8", "fpr_gap <= 0.05"])
    page, pdf = tmp_path / "audit.html", tmp_path / "audit.pdf"
    text = found.report(author="A. Person", intended_use="Triage", period="2026")
    page.write_text(text.replace("<style>", "<style>@page { size: A4; }"))
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    command = ["chromium", *flags, f"--user-data-dir={tmp_path}", f"--print-to-pdf={pdf}", page]
    subprocess.run(command, check=True, capture_output=True, timeout=120)
    assert 1 <= len(re.findall(rb"/Type\s*/Page\b", pdf.read_bytes())) <= 3
