"""Menus of targets, and the certificates that are picked from them."""

import json
import pickle
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from objects import drawn_boxes, drawn_regions
from populations import DESIGNS, Population
from scipy.stats import binom
from support import binormal

import guardband as gb

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = binormal(1500)
FLOORS = [0.6, 0.7, 0.8, 0.9, 0.95, 0.97, 0.99]


def test_each_line_is_tested_at_its_share_of_the_error():
    labels, scores = ROWS
    menu = gb.explore(labels, scores, "recall", confidence=0.8, attempts=2)
    assert list(menu.lines) == FLOORS
    for target in FLOORS[:-1]:
        cert = menu.pick(target)
        allowed = binom.ppf(0.2 / 2 / 7, labels.sum(), 1 - target) - 1
        assert cert.table.fn == allowed == np.sum(labels & ~cert.predict(scores))
        assert (cert.confidence, cert.attempts) == (0.8, 2)
        assert cert.requirements == (gb.Requirement("recall", ">=", target),)


def test_a_menu_of_one_target_is_a_certificate():
    assert gb.explore(*ROWS, targets=0.9).pick("90%") == gb.certify(*ROWS, "precision >= 0.9")


def test_the_order_of_the_targets_changes_nothing():
    first, second = (gb.explore(*ROWS, targets=t) for t in ([0.9, 0.8], "80%,0.9,90%"))
    assert first == second
    assert list(first.lines) == [0.8, 0.9]


@pytest.mark.parametrize(
    ("metric", "loosest", "strictest"),
    [
        ("npv", "npv >= 0.6", "npv >= 0.99"),
        ("False positive rate", "fpr <= 0.2", "fpr <= 0.001"),
        ("fp/(tp+fp)", "fp/(tp+fp) <= 0.2", "fp/(tp+fp) <= 0.001"),
        ("flagged", "flagged <= 0.2", "flagged <= 0.001"),
        ("flagged >=", "flagged >= 0.6", "flagged >= 0.99"),
        ("fp_per_unit", "fp_per_unit <= 2", "fp_per_unit <= 0.1"),
        ("units with recall >= 0.8", *(f"recall >= 0.8 in {p}% of units" for p in (60, 99))),
    ],
)
def test_the_default_targets_suit_the_metric(metric, loosest, strictest):
    units = {"units": np.arange(1500) // 3, "cap": 3} if "unit" in metric else {}
    first, *_, last = gb.explore(*ROWS, metric, **units).lines.values()
    assert first.certified
    assert [str(each.requirements[0]) for each in (first, last)] == [loosest, strictest]


@pytest.mark.parametrize("design", DESIGNS)
def test_every_design_has_a_menu(design):
    labels, scores, declared = Population(design=design, rows=1200, lower=True).draw()
    menu = gb.explore(labels, scores, targets=[0.6, 0.7], **declared)
    twice = gb.certify(labels, scores, "precision >= 0.7", attempts=2, **declared)
    assert menu.pick(0.7).certified
    assert (menu.pick(0.7).design, menu.pick(0.7).rule) == (twice.design, twice.rule)
    assert repr(menu.pick(0.7).threshold) in str(menu)


@pytest.mark.parametrize("shared", [False, True])
def test_groups_share_the_error_with_the_lines(shared):
    options = {"groups": np.arange(1500) % 3, "shared": shared}
    menu = gb.explore(*ROWS, "recall", **options)
    alone = gb.certify(*ROWS, "recall >= 0.9", attempts=7, **options)
    assert menu.pick(0.9).rule == alone.rule


@pytest.mark.parametrize(
    ("task", "data", "require", "options"),
    [
        ("selective", Population("classes").draw()[:2], "accuracy >= 0.8", {}),
        ("multilabel", binormal((300, 5)), "recall >= 0.8", {}),
        ("multilabel", binormal((300, 5)), "recall >= 0.8", {"average": "label"}),
        ("boxes", drawn_boxes(300), "recall >= 0.8", {"cap": 3}),
        ("regions", drawn_regions(300), "recall >= 0.8", {"cap": 3, "overlap": 0.5}),
    ],
)
@pytest.mark.slow
def test_other_tasks_have_menus(task, data, require, options):
    menu = gb.explore(*data, task=task, **options)
    alone = getattr(gb, f"certify_{task}")(*data, require, attempts=7, **options)
    assert alone.certified
    assert (menu.pick(0.8).rule, menu.pick(0.8).requirements) == (alone.rule, alone.requirements)
    assert menu.report().count('type="radio"') == 7


def test_a_pick_is_an_ordinary_certificate(tmp_path):
    (y_true, y_score), fresh = ROWS, binormal(3000, seed=1)
    menu = pickle.loads(pickle.dumps(gb.explore(y_true, y_score, targets=(0.8, 0.9), seed=3)))
    cert = menu.pick(0.9)
    cert.save(tmp_path / "cert.json")
    assert gb.load(tmp_path / "cert.json") == cert
    assert eval(cert.call, {"guardband": gb, "y_true": y_true, "y_score": y_score}) == cert
    assert "menu of 2 targets" in cert.notes[-1]
    assert gb.audit(*fresh, cert).table.tp == np.sum(fresh[0] & cert.predict(fresh[1]))
    assert not gb.Monitor(cert).update(*fresh)
    assert gb.Monitor(cert).update(~fresh[0], fresh[1])


def test_a_frame_names_its_columns():
    frame = pd.DataFrame({"y": ROWS[0], "s": ROWS[1], "g": np.arange(1500) % 2})
    cert = gb.explore("y", "s", "recall", data=frame, groups="g").pick(0.9)
    assert cert.rule == gb.explore(*ROWS, "recall", groups=frame["g"]).pick(0.9).rule
    assert eval(cert.call, {"guardband": gb, "data": frame}) == cert


def test_a_line_with_no_rule_gives_its_reason():
    cert = gb.explore(*binormal(300)).pick(0.99)
    assert (cert.certified, cert.cause) == (False, "too_few_rows")


def test_the_checks_on_a_sample_void_every_line():
    menu = gb.explore(*(np.repeat(column, 4) for column in ROWS))
    assert {cert.cause for cert in menu.lines.values()} == {"dependent_rows"}
    assert str(menu).startswith("Not certified")
    assert "not independent" in str(menu)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metric": "precision >= 0.9"}, "metric alone"),
        ({"metric": "precison"}, "Unknown metric"),
        ({"metric": 0.9}, "must be a name"),
        ({"targets": []}, "from 1 to 30"),
        ({"targets": np.linspace(0.1, 0.9, 31)}, "from 1 to 30"),
        ({"targets": [0.8, 90]}, "write 0.9"),
        ({"targets": [0.8, float("nan")]}, "must be a number"),
        ({"metric": "cost", "costs": (5, 1)}, "list its targets"),
        ({"require": "recall >= 0.9"}, "does not take 'require'"),
        ({"task": "multilabel", "method": "crc"}, "picked after looking"),
        ({"task": "triage"}, "no menu"),
    ],
)
def test_bad_input_is_refused(options, cause):
    with pytest.raises(gb.InputError, match=cause):
        gb.explore(*ROWS, **options)


def test_only_a_target_on_the_menu_can_be_picked():
    with pytest.raises(gb.InputError, match=r"no line for 0\.85\. Pick one of 0\.6, 0\.7"):
        gb.explore(*ROWS).pick(0.85)


def test_the_command_is_short_and_its_next_step_works(cli, rows):
    text = " ".join(cli("explore rows.csv").stdout.split())
    assert re.match(r"Certified: \d of 7 targets, all together, so you may pick any\.", text)
    assert "declared beforehand keeps more, but takes new rows" in text
    assert len(text.split()) < 120
    cli("explore rows.csv", text.partition("add ")[2])
    cert = gb.load("cert.json")
    assert cert.rule == gb.explore(*rows).pick(cert.requirements[0].target).rule
    assert f"{cert.threshold!r} {cert.estimates['recall']:.1%}" in text
    cli("apply cert.json rows.csv -o decided.csv")
    assert "Method" in cli("explore rows.csv --verbose").stdout


def test_the_stored_command_gives_the_same_certificate(cli, rows):
    cli("explore rows.csv --metric fpr --targets 5%,10% --seed 4 --pick 10% -o a.json")
    cli(gb.load("a.json").source.command[1:], "-o b.json --report b.html")
    assert gb.load("a.json") == gb.load("b.json")
    assert shlex.join(gb.load("a.json").source.command) in Path("b.html").read_text()


def test_json_from_standard_input(cli, rows):
    lines = json.loads(cli("explore - --json", stdin=Path("rows.csv").read_text()).stdout)["lines"]
    expected = gb.explore(*rows).lines
    assert {line["target"]: line["threshold"] for line in lines} == {
        target: cert.threshold for target, cert in expected.items()
    }
    assert lines[0]["estimates"] == expected[0.6].estimates
    assert lines[-1]["cause"] == "too_few_rows"


def test_no_rule_is_status_one(cli, rows):
    cli("explore rows.csv --targets 0.999", status=1)
    cli("explore rows.csv --pick 0.99", status=1)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-o cert.json", "--pick"),
        ("--pick 0.85 -o cert.json", "no line"),
        ("--targets 0.8 --targets 0.9", "commas"),
        ("--iou 0.5", "no use"),
        ("--task cascade", "no menu"),
        ("--pick 0.8 -o rows.csv", "destroy"),
    ],
)
def test_a_bad_command_writes_nothing(cli, rows, flags, cause):
    assert cause in cli("explore rows.csv --report menu.html", flags, status=2).stderr
    assert [path.name for path in Path().iterdir()] == ["rows.csv"]
