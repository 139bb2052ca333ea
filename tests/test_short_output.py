"""What is printed by default, what --verbose adds, and what heads a report."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest
from support import binormal

import guardband as gb

ABOUT = {"title": "Q3 <review>", "author": "Risk & Co", "intended_use": "Triage", "period": "2026"}


def test_the_default_is_short_and_its_next_step_works(cli, rows):
    text = cli("certify rows.csv -r precision>=0.8 -o", ["my cert.json"]).stdout
    assert re.findall(r"(?m)^\w+", text) == ["Certified", "Rule", "Keeps", "Next"]
    assert len(text.split()) < 60
    step = " ".join(text.split("guardband ")[1].split())
    cli(shlex.split(step.replace("FILE", "rows.csv").replace("OUTPUT", "out.csv")))
    assert "decision" in Path("out.csv").read_text()


def test_verbose_and_the_report_have_the_method_and_the_assumptions(cli, rows):
    text = cli("certify rows.csv -r precision>=0.8 --verbose -o c.json --report r.html").stdout
    assert text.strip() == gb.load("c.json").details().strip()
    for shown in (" ".join(text.split()), Path("r.html").read_text()):
        assert "rank walk" in shown
        assert "no outside review" in shown
        assert "independent draws" in shown
    assert "--verbose" not in gb.load("c.json").source.command


def test_no_requirement_points_to_explore(cli, rows):
    assert "guardband explore rows.csv" in cli("certify rows.csv", status=2).stderr


def test_choose_speaks_of_accuracy(cli):
    right = np.random.default_rng(0).random((400, 2)) < [0.7, 0.9]
    Path("r.csv").write_text("a,b\n" + "".join(f"{a:d},{b:d}\n" for a, b in right.tolist()))
    good = cli("certify r.csv --task choose -r accuracy>=0.8 -o c.json").stdout
    assert good.startswith("Certified: on new data, accuracy is at least 80%, with")
    bad = cli("certify r.csv --task choose -r accuracy>=0.99", status=1).stdout
    assert "error" not in good + bad + cli("monitor c.json r.csv").stdout
    assert gb.load("c.json").estimates["accuracy"] == pytest.approx(right[:, 1].mean())
    assert "mean error is at most 0.2" in cli("certify r.csv --task choose -r error<=0.2").stdout


@pytest.mark.parametrize(
    ("asked", "status", "opening"),
    [
        ("", 0, "Holds: on new data, accuracy is at least 80%, with"),
        ("-r error<=0.2", 0, "Holds: on new data, accuracy is at least 80%, with"),
        ("-r accuracy<=0.95", 0, "Holds: on new data, accuracy is at most 95%, with"),
        ("-r accuracy>=0.95", 1, "Broken: these rows show, with 90% confidence, that accuracy is"),
    ],
)
def test_an_audit_of_a_choice_speaks_of_accuracy(cli, asked, status, opening):
    for name, right in (("r.csv", 370), ("new.csv", 350)):
        Path(name).write_text(
            "a,b\n" + "1,1\n" * 200 + "0,1\n" * (right - 200) + "0,0\n" * (400 - right)
        )
    cli("certify r.csv --task choose -r accuracy>=0.8 -o c.json")
    shown = cli(f"audit c.json new.csv {asked}", status=status).stdout
    assert shown.startswith(opening)
    low, high = binomtest(350, 400).proportion_ci(0.9)
    assert f"87.5%  {low:.1%} to {high:.1%}" in shown
    assert "error" not in shown


@pytest.mark.parametrize("asked", ["precision >= 0.8", "recall >= 0.999"])
def test_an_audit_on_the_certified_rows_gives_no_bound(asked):
    labels, scores = binormal(900)
    cert = gb.certify(labels, scores, "precision >= 0.8")
    with pytest.warns(UserWarning, match="fresh rows"):
        audit = gb.audit(labels, scores, cert, require=asked)
    (check,) = audit.checks
    assert check.verdict == "undecided"
    assert check.bound < audit.estimates[check.metric]
    assert "rows show" not in str(audit)


def test_the_headline_names_the_cells_left_out():
    labels, scores = (each.reshape(300, 3) for each in binormal(900))
    labels = np.where(np.arange(900).reshape(300, 3) % 7 == 0, 255, labels)
    cert = gb.certify_multilabel(labels, scores, "recall >= 0.8", ignore=255)
    assert "leaving out cells marked 255" in " ".join(str(cert).split("\n\n")[0].split())


def test_passages_are_kept_not_flagged():
    labels, scores = binormal(3000)
    cert = gb.certify(labels, scores, "hit_rate >= 0.7", units=np.arange(3000) // 10)
    assert "Keep" in str(cert)
    assert "flag" not in cert.details().lower()


@pytest.mark.parametrize(
    ("options", "uses_it"),
    [({}, False), ({"prevalence": 0.1}, False), ({"weights": np.arange(900) % 3, "cap": 2}, True)],
)
def test_the_preprint_is_named_where_it_is_used(options, uses_it):
    details = gb.certify(*binormal(900), "precision >= 0.5", **options).details()
    assert ("preprint" in details) == uses_it


@pytest.mark.parametrize("options", [{}, {"thresholds": [0.1, 0.3]}])
def test_recall_at_a_prevalence_needs_no_preprint(options):
    cert = gb.certify(*binormal(900), "recall >= 0.5", prevalence=0.1, **options)
    assert "binomial test" in cert.details()
    assert "preprint" not in cert.details()


def test_the_preprint_is_named_for_graded_errors_and_for_accuracy_at_a_prevalence():
    labels, scores = binormal(900)
    asked = ["error <= 3", "accepted >= 0.1"]
    assert "preprint" in gb.certify_selective(2.5 * ~labels, scores, asked, cap=10).details()
    assert "preprint" in gb.certify(labels, scores, "accuracy >= 0.6", prevalence=0.1).details()


@pytest.mark.parametrize(
    ("asked", "options"),
    [
        ("f2 >= 0.5", {"bound": "wsr", "thresholds": [0, 1]}),
        ("recall >= 0.5", {"bound": "wsr", "units": np.arange(300) // 2}),
        ("recall >= 0.5", {"method": "crc", "units": np.arange(300) // 2}),
    ],
)
def test_sets_with_a_published_bound_do_not_name_the_preprint(asked, options):
    labels, scores = (each.reshape(300, 3) for each in binormal(900))
    assert "preprint" not in gb.certify_multilabel(labels, scores, asked, **options).details()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prevalence": 0.01}, "at a prevalence of 1%"),
        ({"units": np.arange(900) // 3, "cap": 1}, "each unit counting once"),
        ({"weights": np.arange(900) % 3, "cap": 2}, "at most 2"),
    ],
)
def test_an_audit_with_no_verdict_says_how_rows_are_weighed(options, words):
    assert words in " ".join(str(gb.audit(*binormal(900), 0.5, **options)).split())


def test_the_headline_says_how_empty_rows_count():
    labels, scores = (each.reshape(300, 3) for each in binormal(900))
    cert = gb.certify_multilabel(labels, scores, "recall >= 0.8", empty="perfect")
    assert "as perfect" in repr(cert)


def test_the_first_of_two_score_columns_is_not_taken_in_silence():
    labels, scores = binormal(900)
    right, p = np.where(labels, "correct", "incorrect"), 1 / (1 + np.exp(-scores))
    for result in (
        gb.certify(right, np.c_[p, 1 - p], "recall >= 0.8"),
        gb.audit(right, np.c_[1 - p, p], 0.5),
    ):
        assert "puts 'correct' before 'incorrect'" in " ".join(str(result).split())


def results(seed):
    labels, scores = binormal(400)
    scores = scores + seed * (np.arange(400) == 7) * 9
    cert = gb.certify(labels, scores, "precision >= 0.7")
    monitor = gb.Monitor(cert)
    monitor.update(labels, scores)
    human = np.where(np.arange(400) % 2, labels, np.nan)
    return [cert, monitor, gb.estimate(human, judge=scores)]


@pytest.mark.slow
def test_each_report_can_be_signed():
    for result, again, other in zip(results(0), results(0), results(1), strict=True):
        page = result.report(**ABOUT)
        assert "<h1>Q3 &lt;review&gt;</h1>" in page
        assert "<dt>Author</dt><dd>Risk &amp; Co</dd>" in page
        assert "no outside review" in page
        pages = (page, again.report(), other.report())
        first, same, changed = (re.search(r"Fingerprint</dt><dd>(\w{64})", p)[1] for p in pages)
        assert first == same != changed


def test_the_fields_are_flags_and_are_not_stored(cli, rows):
    flags = [word for name, text in ABOUT.items() for word in (f"--{name.replace('_', '-')}", text)]
    stored = cli(
        "certify rows.csv -r precision>=0.8 -o c.json --report a.html --json", flags
    ).stdout
    cli("report c.json -o b.html", flags)
    assert Path("a.html").read_text() == Path("b.html").read_text()
    assert "Triage" in Path("a.html").read_text()
    assert "Triage" not in json.dumps(json.loads(stored))


def test_each_estimate_gives_the_rows_it_rests_on():
    labels, scores = binormal(400)
    cert = gb.certify(labels, scores, "precision >= 0.7")
    page = cert.report()
    assert f"<td>{labels.sum()} positive rows</td>" in page
    assert f"<td>{cert.predict(scores).sum()} flagged rows</td>" in page
