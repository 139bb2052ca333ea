"""Cascades, a choice of model and own losses under a design, where the true risk is known.

In each population the risk is just over the target, and much of it lies in rare heavy misses.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support import tolerated

import guardband as gb

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

ALPHA, RISK = 0.15, 0.151
QUEUE = "100% of score >= 0.2, 2% of the rest"


def units(rng):
    """One question in 20 is run once and always fails. The others are run 8 times, alike."""
    is_rare = np.sort(rng.random(120) < 0.05)
    question = np.repeat(np.arange(120), np.where(is_rare, 1, 8))
    fails = is_rare | (rng.random(120) < (RISK - 0.05) / 0.95)
    return fails[question], rng.random(len(question)), {"units": question}


def capped_units(rng):
    """One question in 100 is run 10 times and always fails. The others are run once."""
    is_rare = np.sort(rng.random(300) < 0.01)
    question = np.repeat(np.arange(300), np.where(is_rare, 10, 1))
    fails = is_rare | (rng.random(300) < (RISK * 1.09 - 0.1) / 0.99)
    return fails[question], rng.random(len(question)), {"units": question, "cap": 10}


def weights(rng):
    """One row in 200 counts for 20, and always fails."""
    is_rare = np.sort(rng.random(500) < 0.005)
    fails = is_rare | (rng.random(500) < (RISK * 1.095 - 0.1) / 0.995)
    return fails, rng.random(500), {"weights": np.where(is_rare, 50, 1), "cap": 20}


def queue(rng):
    """The least sure fifth of the rows is seldom labelled, and fails half of the time."""
    sure = np.sort(rng.random(900))
    fails = rng.random(900) < np.where(sure < 0.2, 0.5, (RISK - 0.1) / 0.8)
    kept = rng.random(900) < np.where(sure < 0.2, 0.02, 1)
    return fails[kept], sure[kept], {"sampled": QUEUE}


def chances(rng):
    """The same, with each row's chance in a column. Often no rare row is drawn at all."""
    fails, sure, _ = queue(rng)
    return fails, sure, {"sampled": np.where(sure < 0.2, 0.02, 1), "lowest_rate": 0.02}


def assert_valid_only_as_declared(population, certifies, draws):
    """Every rule is bad here, so any certificate is a false one."""
    rng, declared, ignored = np.random.default_rng(0), 0, 0
    for draw in range(draws):
        fails, sure, design = population(rng)
        declared += certifies(fails, sure, design)
        ignored += draw < 30 and certifies(fails, sure, {})
    assert declared / draws <= tolerated(0.1, draws)
    assert ignored / 30 > tolerated(0.1, 30)


@pytest.mark.parametrize("population", [units, capped_units, weights, queue, chances])
@pytest.mark.parametrize(("tiers", "draws"), [(2, 400), (3, 130)])
def test_a_cascade_that_always_just_fails(tiers, draws, population):
    def certifies(fails, sure, design):
        right = np.tile(~fails[:, None], tiers)
        sure = np.column_stack([sure, sure[::-1]])[:, : tiers - 1]
        return gb.certify_cascade(right, sure, f"error <= {ALPHA}", **design).certified

    assert_valid_only_as_declared(population, certifies, draws)


@pytest.mark.parametrize(("fwer", "draws"), [(None, 400), ("pilot", 150)])
def test_a_cascade_stops_before_its_risk_crosses_the_target(fwer, draws):
    """The first tier errs more as its confidence falls, and most of all on the heavy rows."""
    rng, failed, ignored, certified = np.random.default_rng(1), 0, 0, 0

    def is_bad(cert):
        answered = 1 - (1 if cert.thresholds[0] is None else cert.thresholds[0])
        light, heavy = (
            0.2 * answered**2 + 0.02 * (1 - answered),
            0.9 * answered + 0.02 * (1 - answered),
        )
        return cert.certified and (0.98 * light + 0.2 * heavy) / 1.18 > ALPHA

    for draw in range(draws):
        sure, is_heavy = np.sort(rng.random(800)), rng.random(800) < 0.02
        rates = np.column_stack([np.where(is_heavy, 0.9, 0.4 * (1 - sure)), np.full(800, 0.02)])
        asked = rng.random((800, 2)) >= rates, sure, f"error <= {ALPHA}"
        cert = gb.certify_cascade(*asked, fwer=fwer, weights=1 + 9 * is_heavy, cap=10)
        failed, certified = failed + is_bad(cert), certified + cert.certified
        ignored += draw < 30 and is_bad(gb.certify_cascade(*asked, fwer=fwer))
    assert failed / draws <= tolerated(0.1, draws)
    assert ignored / 30 > 0.5
    assert certified / draws > 0.9


@pytest.mark.parametrize("population", [units, capped_units, weights, chances])
@pytest.mark.parametrize(
    "options", [{"method": "ltt"}, {"method": "ltt", "fwer": "pilot"}, {"method": "rcps"}], ids=str
)
def test_own_losses_that_just_fail(options, population):
    def certifies(fails, sure, design):
        return gb.certify_losses(fails * 1.0, ALPHA, **options, **design).certified

    assert_valid_only_as_declared(population, certifies, 400)


def test_crc_by_weight():
    """Candidate k fails the rows below k/50, and the heavy rows are all below 0.1."""
    rng, cuts, risks = np.random.default_rng(2), np.arange(50)[::-1] / 50, []
    for _ in range(300):
        is_heavy = rng.random(200) < 0.02
        losses = (rng.random(200) * np.where(is_heavy, 0.1, 1))[:, None] < cuts
        for design in ({"weights": 1 + 9 * is_heavy, "cap": 10}, {}):
            cut = gb.certify_losses(losses, 0.3, method="crc", candidates=cuts, **design).candidate
            risks.append((0.98 * cut + 0.2 * min(10 * cut, 1)) / 1.18)
    declared, ignored = np.reshape(risks, (-1, 2)).mean(axis=0)
    assert declared <= 0.3 < ignored


def test_choosing_on_repeated_runs(cli):
    def certifies(fails, sure, design):
        lines = zip(design.get("units", range(len(fails))), ~fails, strict=True)
        Path("rows.csv").write_text(
            "question,model,correct\n" + "".join(f"q{q},a,{r:d}\n" for q, r in lines)
        )
        command = f"certify rows.csv --task choose -r accuracy>={1 - ALPHA}"
        return not cli(command, "--unit question" * bool(design), status=None).exit_code

    assert_valid_only_as_declared(units, certifies, 80)


@pytest.mark.parametrize("population", [units, weights, chances])
def test_audits_and_monitors_of_a_cascade(population):
    """The risk is just over a target of 0.15, and just under one of 0.152."""
    rng, holds, alarms = np.random.default_rng(3), 0, 0
    fails, sure, design = population(rng)
    perfect = np.ones((len(fails), 2), dtype=bool)
    cert = gb.certify_cascade(perfect, sure, "error <= 0.152", **design, confidence=0.5)
    for _ in range(50):
        monitor = gb.Monitor(cert)
        for _ in range(5):
            fails, sure, design = population(rng)
            columns = {name: design[name] for name in design.keys() - {"cap"}}
            monitor.update(~fails, sure, **columns)
        alarms += monitor.alarm
        holds += (
            gb.audit(~fails, sure, cert, require=f"error <= {ALPHA}", **columns).verdict == "holds"
        )
    assert holds / 50 <= tolerated(0.1, 50)
    assert alarms / 50 <= tolerated(0.05, 50)


def test_a_lowest_rate_taken_from_the_rows_would_fail():
    """The hard tenth of the rows is kept so seldom that most samples hold none."""
    rng, declared, from_the_rows = np.random.default_rng(4), 0, 0
    for _ in range(200):
        is_hard = rng.random(300) < 0.1
        rates = np.where(is_hard, 0.01, 0.9)
        kept = rng.random(300) < rates
        fails = (is_hard | (rng.random(300) < (RISK - 0.1) / 0.9))[kept]
        certify = partial(gb.certify_losses, fails, ALPHA, method="ltt", sampled=rates[kept])
        declared += certify(lowest_rate=0.01).certified
        from_the_rows += certify(lowest_rate=rates[kept].min()).certified
    assert declared / 200 <= tolerated(0.1, 200) < from_the_rows / 200
