import base64
import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from kinds import GROUPS, MAKERS, ROW, SETS, made
from matplotlib.figure import Figure
from support import binormal

import guardband as gb

HOSTILE = "</title><img src=x onerror=document.title='ran'><script>x()</script>$\\frac{"

# A page that opens the report in a frame of a given width, and writes down what it finds there.
INSPECTOR = """<iframe src="report.html" width="%d" height="800" onload="
    const page = this.contentDocument, root = page.documentElement;
    document.body.textContent = JSON.stringify({
        text: page.body.innerText,
        title: page.title,
        scripts: page.scripts.length,
        images: [...page.images].map(image => image.naturalWidth > 0),
        fetched: this.contentWindow.performance.getEntriesByType('resource').length,
        overflow: root.scrollWidth - root.clientWidth,
    })"></iframe>"""


def chromium(folder):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("needs Chromium on the PATH")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    return [program, *flags.split(), f"--user-data-dir={folder / 'profile'}"]


def browser(folder, *arguments):
    command = [*chromium(folder), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


@pytest.mark.slow
@pytest.mark.parametrize("width", [360, 1100])
def test_in_a_browser_text_stays_text(cli, tmp_path, width):
    groups = np.where(GROUPS == "north", HOSTILE, GROUPS)
    rows = zip(ROW[1], ROW[0], groups, strict=True)
    Path("rows.csv").write_text(
        f"{HOSTILE},label,g\n" + "".join(f"{s},{y},{g}\n" for s, y, g in rows)
    )
    names = ["--score", HOSTILE, "--model", HOSTILE]
    cli("certify rows.csv -r recall>=0.9 --group g --report report.html", names, status=1)
    Path("inspector.html").write_text(INSPECTOR % width)
    address = (tmp_path / "inspector.html").as_uri()
    dom = browser(tmp_path, "--allow-file-access-from-files", "--dump-dom", address)
    found = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.S)[1]))
    assert found.pop("text").count(HOSTILE) >= 3
    assert found.pop("title") == "Partly certified: Certificate for recall >= 0.9"
    assert found == {"scripts": 0, "images": [True, True], "fetched": 0, "overflow": 0}


@pytest.mark.slow
def test_six_groups_print_on_three_pages(tmp_path):
    labels, scores = binormal(6000)
    groups = [f"The North-West Regional Hospital, site {row % 6}" for row in range(6000)]
    gb.certify(labels, scores, "recall >= 0.9", groups=groups).report(tmp_path / "report.html")
    browser(tmp_path, f"--print-to-pdf={tmp_path / 'r.pdf'}", (tmp_path / "report.html").as_uri())
    assert 1 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "r.pdf").read_bytes())) <= 3


@pytest.mark.parametrize("kind", MAKERS)
@pytest.mark.slow
def test_every_kind_has_a_self_contained_report(cli, kind):
    made(kind).save("cert.json")
    cli("report cert.json -o report.html")
    page = Path("report.html").read_text("utf-8")
    assert page == made(kind).report()
    verdict = str(made(kind)).partition(":")[0]
    order = [f">{verdict}</p>", "<h2>Evidence", "<h2>Method", "<h2>Assumptions", "<h2>How to"]
    assert sorted(order, key=page.index) == order
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    for picture in re.findall(r'base64,([^"]*)', page):
        assert ElementTree.fromstring(base64.b64decode(picture)).tag.endswith("svg")
    assert verdict in made(kind)._repr_html_()


def legend(plot, *arguments):
    """Draws on axes of our own, and returns the legend's text."""
    ax = Figure(layout="constrained").subplots()
    assert plot(*arguments, ax) is ax
    ax.figure.draw_without_rendering()
    return " | ".join(text.get_text() for text in ax.get_legend().get_texts())


def test_plots_show_their_figures():
    assert str(made("binary").threshold) in legend(made("binary").plot)
    assert "α = 0.1" in legend(gb.plots.risk, made("rcps"))
    assert "82.1%" in legend(gb.plots.feasible_region, 0.5)
    assert "90% quantile" in legend(gb.plots.backtest, gb.backtest(*ROW, "recall>=0.9", repeats=20))
    plan = gb.plan("precision >= 0.9", prevalence=0.3, auc=0.97)
    assert f"{plan.rows:,} rows" in legend(gb.plots.chance, plan)
    mask, scores = binormal((20, 20))
    missed = np.sum(mask & (scores < made("rcps").threshold))
    assert f"Missed: {missed} pixels" in legend(gb.plots.mask, made("rcps"), mask, scores)


def test_the_certified_zone_lies_within_the_one_that_looks_fine():
    curve = made("binary").curve
    fine = {x for x, looks in zip(curve.x, curve.looks_fine, strict=True) if looks}
    assert set() < {x for x, yes in zip(curve.x, curve.certified, strict=True) if yes} < fine


def text_of(page):
    body = page.partition("<body")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def test_a_report_has_its_date_version_size_and_rule():
    text = text_of(made("units").report())
    assert re.search(r"\d{4}-\d\d-\d\d", text)
    assert f"guardband {gb.__version__}" in text
    assert "1,000 labelled rows in 334 units" in text
    assert "Flag a row when" in text


def test_groups_stand_side_by_side_and_one_with_no_rule_is_listed():
    assert "tiny no rule" in text_of(made("groups").report())
    assert [part.name for part in made("groups").parts if not part.certified] == ["tiny"]
    assert re.search(r"north( \d+){4} south( \d+){4}", text_of(made("groups").report()))


def test_means_and_pooled_figures_say_which_they_are():
    text = text_of(gb.certify_multilabel(*SETS, "recall >= 0.9").report())
    assert "means per row" in text
    assert "Pooled so, they give recall" in text


def test_the_worst_images_are_named():
    masks, scores = binormal((60, 8, 8))
    scores[17] = -9
    assert re.search(
        r"worst are \D*17 \(0",
        text_of(gb.certify_multilabel(masks, scores, "recall >= 0.8").report()),
    )


def test_in_the_pages_of_audits_and_monitors_text_stays_text():
    groups = np.where(GROUPS == "north", HOSTILE, "south")
    monitor = gb.Monitor(gb.certify(*ROW, "recall >= 0.9", groups=groups, model=HOSTILE))
    monitor.update(*ROW, groups=groups)
    audit = gb.audit(*ROW, 1, groups=groups, baseline=ROW[1] > 2, model=HOSTILE)
    for page in (audit.report(), monitor.report()):
        assert HOSTILE in text_of(page)
        assert "<script" not in page
        for picture in re.findall(r'base64,([^"]*)', page):
            assert ElementTree.fromstring(base64.b64decode(picture)).tag.endswith("svg")


@pytest.mark.parametrize("sign", [1, -1])
def test_a_tagger_has_a_curve_of_all_its_labels_pooled(sign):
    labels, scores = SETS
    cert = gb.certify_multilabel(labels, sign * scores, "recall >= 0.9", lower_is_positive=sign < 0)
    assert cert.threshold in cert.profile.thresholds
    profile = cert.profile
    for threshold, *flagged in zip(
        profile.thresholds, profile.positives, profile.negatives, strict=True
    ):
        table = gb.tables.from_labels(labels.ravel(), scores.ravel() >= sign * threshold)
        assert flagged == [table.tp, table.fp]
    assert "the rule's point on it" in html.unescape(cert.report())
