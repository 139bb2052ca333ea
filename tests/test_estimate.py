"""Estimates from a judge and a few human labels, in Python and on the command line."""

import csv
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from support import real

import guardband as gb

RNG, ROWS = np.random.default_rng(3), 3000
EASE = RNG.normal(size=ROWS)
NEW, OLD = (EASE + 0.4 * RNG.normal(size=ROWS) > cut for cut in (-0.9, -0.3))
JUDGE, OLD_JUDGE = (each & (RNG.random(ROWS) > 0.08) for each in (NEW, OLD))
SCORE = (NEW + 0.4 * RNG.normal(size=ROWS)).round(2)


def labelled(values, where=np.arange(ROWS) >= ROWS - 300):  # noqa: B008
    return np.where(where, values, np.nan)


def width(ends):
    return ends[1] - ends[0]


def holds(ends, truth):
    return ends[0] < truth < ends[1]


def test_with_no_judge_it_is_the_exact_binomial_interval():
    found = gb.estimate(["pass"] * 45 + ["fail"] * 5 + [None] * 3)
    assert found.interval == pytest.approx(binomtest(45, 50).proportion_ci(0.9))
    assert (found.estimate, found.humans_only, found.worth) == (0.9, found.interval, None)


@pytest.mark.parametrize("judge", [JUDGE, ~JUDGE, SCORE], ids=["verdict", "reversed", "score"])
def test_a_judge_narrows_the_interval(judge):
    found = gb.estimate(labelled(NEW), judge=judge)
    assert holds(found.interval, NEW.mean())
    assert found.worth > 400
    assert found.judge_only == pytest.approx(judge.mean())
    assert pickle.loads(pickle.dumps(found)) == found


def test_a_useless_judge_costs_little():
    assert gb.estimate(labelled(NEW), judge=np.arange(ROWS) % 2).worth > 285


@pytest.mark.parametrize("value", [1, 0, None])
def test_a_constant_judge_costs_only_the_rare_side_that_it_may_have(value):
    found = gb.estimate(labelled(NEW), judge=[value] * ROWS)
    assert found.interval == pytest.approx(found.humans_only, abs=9 / ROWS)


@pytest.mark.parametrize("passed", [True, False])
def test_labels_that_are_all_alike(passed):
    low, high = gb.estimate(labelled(np.full(ROWS, passed)), judge=SCORE).interval
    assert (high, low > 0.97) == (1, True) if passed else (low, high < 0.03) == (0, True)


def test_a_verdict_is_written_as_the_labels_are():
    found = gb.estimate(labelled(~NEW), judge=~JUDGE, pos_label=0)
    assert found.judge_only == JUDGE.mean()
    assert found.agreement == (JUDGE == NEW)[-300:].mean()


def test_rows_picked_by_verdict_need_no_declaration():
    picked = np.where(JUDGE, JUDGE.cumsum(), (~JUDGE).cumsum()) <= 100
    found = gb.estimate(labelled(NEW, picked), judge=JUDGE)
    assert holds(found.interval, NEW.mean())
    assert found.humans_only is None


def test_labels_at_the_top_of_sorted_rows_are_refused():
    by_topic = np.argsort(EASE > 0, kind="stable")
    with pytest.raises(gb.InputError, match="bunched"):
        gb.estimate(labelled(NEW[by_topic]), judge=JUDGE[by_topic])


def test_rows_picked_by_a_score_must_be_declared():
    chances = np.where(SCORE >= 0.5, 0.05, 0.4)
    human = labelled(NEW, np.random.default_rng(0).random(ROWS) < chances)
    with pytest.raises(gb.InputError, match="no random sample"):
        gb.estimate(human, judge=SCORE)
    by_text = gb.estimate(human, judge=SCORE, sampled="5% of judge >= 0.5, 40% of the rest")
    by_column = gb.estimate(human, judge=SCORE, sampled=chances, lowest_rate=0.05)
    assert holds(by_text.interval, NEW.mean())
    assert holds(by_column.interval, NEW.mean())
    kept = ~np.isnan(human) | (np.arange(ROWS) < 300)
    with pytest.raises(gb.InputError, match="do not fit"):
        gb.estimate(human[kept], judge=SCORE[kept], sampled=chances[kept], lowest_rate=0.05)


def test_grades_are_on_their_own_scale():
    grades = np.digitize(EASE, [-1.5, -0.8, 0, 0.8]) + 1
    found = gb.estimate(labelled(grades), judge=grades * 2, scale=(1, 5), require="mean >= 3")
    assert holds(found.interval, grades.mean())
    assert (found.verdict, found.worth > 450) == ("holds", True)


@pytest.mark.parametrize(
    ("margin", "verdict"), [(0.02, "holds"), (-0.05, "holds"), (-0.4, "broken")]
)
def test_a_margin_of_either_sign(margin, verdict):
    found = gb.estimate(
        labelled(NEW), judge=JUDGE, baseline=labelled(OLD), baseline_judge=OLD_JUDGE, margin=margin
    )
    assert holds(found.difference, NEW.mean() - OLD.mean())
    assert found.verdict == verdict


def test_systems_labelled_on_different_rows_are_compared_unpaired():
    found = gb.estimate(labelled(NEW), baseline=labelled(OLD, np.arange(ROWS) < 300))
    assert holds(found.difference, NEW.mean() - OLD.mean())


def test_every_group_must_pass():
    found = gb.estimate(
        labelled(NEW), groups=np.where(EASE > 0, "easy", "hard"), require="rate>=0.8"
    )
    assert [part.verdict for part in found.parts] == ["holds", "broken"]
    assert (found.verdict, found.interval) == ("broken", None)
    assert "in the group 'hard'" in repr(found)


def test_repeated_runs_count_once():
    once = gb.estimate(labelled(NEW))
    runs = gb.estimate(np.repeat(labelled(NEW), 4), units=np.repeat(np.arange(ROWS), 4))
    assert runs.interval == pytest.approx(once.interval)


def test_runs_picked_by_the_judge_within_units_are_refused():
    judge = np.arange(ROWS) % 2
    with pytest.raises(gb.InputError, match="no random sample"):
        gb.estimate(labelled(NEW, judge == 1), judge=judge, units=np.arange(ROWS) // 2)


@pytest.mark.parametrize(
    ("human", "options", "message"),
    [
        ([None, None], {}, "--budget"),
        ([1, 3, 5], {}, "--scale"),
        ([1, 6], {"scale": (1, 5)}, "outside the scale"),
        ([1, 2], {"scale": (5, 1)}, "lowest and highest"),
        ([1, 0], {"judge": [1]}, "numbers of rows differ"),
        ([1, 0], {"judge": ["good", "bad"]}, "--positive"),
        ([1, 0], {"require": "recall >= 0.9"}, "measures 'rate'"),
        ([1, 0], {"require": "rate >= 90"}, "from 0 to 1"),
        ([1, 0], {"margin": 0.1}, "without a baseline"),
        ([1, 0], {"judge": [1, 0], "baseline": [1, 1]}, "both systems"),
        ([1, 0], {"sampled": "10% of negatives"}, "only by the judge"),
        ([1, 0], {"sampled": [0.5, 0.5]}, "lowest_rate"),
        ([1, None, 1], {"units": [1, 1, 2]}, "only some of their rows"),
    ],
)
def test_bad_input(human, options, message):
    with pytest.raises(gb.InputError, match=message):
        gb.estimate(human, **options)


def test_a_plan_gives_about_the_width_asked_for():
    plan = gb.plan(width=0.08, prevalence=0.8, agreement=0.9)
    rng, widths = np.random.default_rng(0), []
    for _ in range(6):
        passed = rng.random(20000) < 0.8
        judge = passed ^ (rng.random(20000) < np.where(passed, 0.05 / 0.8, 0.05 / 0.2))
        human = labelled(passed, np.arange(20000) < plan.rows)
        widths.append(width(gb.estimate(human, judge=judge).interval))
    assert np.mean(widths) == pytest.approx(0.08, rel=0.12)
    assert plan.rows_without_judge == gb.plan(width=0.08, prevalence=0.8).rows


def write_json_lines(labels):
    """The labels come last, so that the first lines do not show their field."""
    rows = [{"text": f"answer {i}", "grade": {"pass": bool(v)}} for i, v in enumerate(JUDGE)]
    for row in range(ROWS - labels, ROWS):
        rows[row]["review"] = {"result": "pass" if NEW[row] else "fail"}
    Path("evals.jsonl").write_text("\n".join(map(json.dumps, rows)))


@pytest.mark.parametrize(("target", "status"), [(0.7, 0), (0.8, 1), (0.9, 1)])
def test_the_command_reads_nested_fields_and_gates(cli, target, status):
    write_json_lines(300)
    command = f"estimate evals.jsonl --human review.result --judge grade.pass -r rate>={target}"
    found = json.loads(cli(command, "--json", status=status).stdout)
    assert tuple(found["interval"]) == gb.estimate(labelled(NEW), judge=JUDGE).interval


def test_a_sheet_goes_out_and_comes_back(cli):
    write_json_lines(0)
    command = "estimate evals.jsonl --judge grade.pass"
    cli(command, "--budget 100 -o sheet.csv")
    header, *rows = csv.reader(Path("sheet.csv").read_text("utf-8-sig").splitlines())
    assert (len(rows), "pass" in str(rows)) == (100, False)

    def fill(positions):
        for place, row in enumerate(rows):
            row[-1] = int(NEW[int(row[1].split()[1])]) if place in positions else ""
        with Path("sheet.csv").open("w", newline="") as stream:
            csv.writer(stream).writerows([header, *rows])

    fill(range(80))
    assert json.loads(cli(command, "--labels sheet.csv --json").stdout)["labels"] == 80
    assert "destroy" in cli(command, "--budget 100 -o sheet.csv", status=2).stderr
    assert "is none that" in cli(command, "--labels sheet.csv --seed 1", status=2).stderr
    fill(range(1, 80))
    assert "skips 1 row" in cli(command, "--labels sheet.csv", status=2).stderr


def test_an_unused_column_of_questions_meets_the_gate(cli):
    runs = np.repeat(np.arange(ROWS - 600, ROWS), 5)
    columns = {"human": labelled(NEW)[runs], "judge": JUDGE[runs], "question_id": runs}
    pd.DataFrame(columns).to_csv("runs.csv", index=False)
    assert "--unit" in cli("estimate runs.csv", status=2).stderr
    cli("estimate runs.csv --unit question_id --report page.html")
    assert "600 units" in Path("page.html").read_text("utf-8")


def test_a_biased_judge_on_real_data():
    rows = pd.read_csv(real("judge/xstest_refusal.csv")).sample(frac=1, random_state=0)
    found = gb.estimate(
        rows.human.where(np.arange(len(rows)) < 300), judge=rows.judge, confidence=0.99
    )
    assert holds(found.interval, 0.515)
    assert found.judge_only == pytest.approx(0.38, abs=0.001)


def biased_samples():
    """Ways of labelling that the rows reveal. Each gave an interval that missed nearly always."""
    rng, rows = np.random.default_rng(0), 20_000

    def picked(among, size):
        return np.isin(np.arange(rows), rng.choice(np.flatnonzero(among), size, replace=False))

    judge = rng.random(rows) < 0.7
    passes = rng.random(rows) < np.where(judge, 0.95, 0.2)
    fifty_each, only_passes = picked(judge, 50) | picked(~judge, 50), picked(judge, 300)
    is_blank = ~fifty_each & (rng.random(rows) < 0.03)
    yield labelled(passes, fifty_each), {"judge": np.where(is_blank, np.nan, judge)}
    rate = {"sampled": np.full(rows, 0.015), "lowest_rate": 0.015}
    yield labelled(passes, only_passes), {"judge": judge, **rate}
    in_fours = {"units": np.arange(rows) // 4, "sampled": "1.5%"}
    yield labelled(passes, only_passes), {"judge": judge, **in_fours}
    yield labelled(passes, only_passes), rate | {"sampled": 0.015 * judge}
    unit = np.where(np.arange(rows) < 18_000, np.arange(rows) // 10, np.arange(rows))
    yield passes[only_passes], {"units": unit[only_passes], "sampled": "1.5%"}
    yield labelled(passes, np.isin(unit, rng.choice(unit, 100))), {"units": unit}
    score = passes + rng.normal(size=rows) + (np.arange(rows) < 5000) / 5
    yield labelled(passes, np.arange(rows) < 300), {"judge": score}


@pytest.mark.parametrize(("human", "options"), list(biased_samples()))
def test_a_bias_that_the_rows_reveal_is_refused(human, options):
    with pytest.raises(gb.InputError):
        gb.estimate(human, **options)


def test_as_many_of_each_verdict_give_no_interval_for_the_humans_alone():
    rng = np.random.default_rng(0)
    judge = rng.random(ROWS) < 0.65
    rows = [rng.choice(np.flatnonzero(each), 50, replace=False) for each in (judge, ~judge)]
    result = gb.estimate(labelled(judge, np.isin(np.arange(ROWS), rows)), judge=judge)
    assert result.humans_only is None
    assert result.interval[0] < 0.65 < result.interval[1]


def test_labels_that_go_by_another_column(cli):
    is_easy, lots = EASE > 0, np.random.default_rng(0).random(ROWS)
    table = pd.DataFrame({"judge": JUDGE, "topic": np.where(is_easy, "faq", "law")})
    table.assign(human=labelled(NEW, lots < 0.1)).to_csv("fair.csv", index=False)
    table.assign(human=labelled(NEW, is_easy & (lots < 0.2))).to_csv("easy.csv", index=False)
    cli("estimate fair.csv")
    assert "'topic'" in cli("estimate easy.csv", status=2).stderr


def test_rates_must_say_what_became_of_the_other_rows():
    high = SCORE >= 0.5
    with pytest.raises(gb.InputError, match="what became of the other scores"):
        gb.estimate(NEW[high], judge=SCORE[high], sampled="10% of judge >= 0.5")


def test_a_unit_is_the_same_as_text_and_as_a_number():
    units = [*range(100), *map(str, range(100))]
    assert gb.estimate(np.tile(NEW[:100], 2), units=units).units == 100


def test_a_sheet_shows_no_judge_at_all(cli):
    row = {"new": {"answer": "A", "grade": 1}, "old": {"answer": "B", "grade": 0}, "judge_2": "no"}
    Path("log.jsonl").write_text("".join(json.dumps({"n": n, **row}) + "\n" for n in range(50)))
    cli("estimate log.jsonl --judge new.grade --unused n --budget 20 -o sheet.csv")
    sheet = Path("sheet.csv").read_text("utf-8")
    assert "answer" in sheet
    assert "grade" not in sheet
    assert "judge" not in sheet
