"""A study of a pool whose rows come in units, each of which weighs the same."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import guardband as gb

PRECISE = "precision >= 0.8"


def customers(seed=0, size=1500):
    """Units of 1 to 8 rows that share most of their noise, and may be in both regions."""
    rng = np.random.default_rng(seed)
    unit = rng.permutation(np.repeat(np.arange(size), rng.integers(1, 9, size)))
    label = rng.random(len(unit)) < 0.3
    noise = 0.9 * rng.normal(size=size)[unit] + 0.4 * rng.normal(size=len(unit))
    table = {"score": (noise + 2.5 * label).round(6), "label": label}
    table |= {"customer_id": [f"c{each}" for each in unit], "key": np.arange(len(unit))}
    return pd.DataFrame(table | {"region": rng.choice(["north", "south"], len(unit))})


POOL, FRESH = customers(), customers(1, 400)


def study(require=PRECISE, **options):
    options = {"units": POOL.customer_id, "seed": 0} | options
    return gb.Study(POOL.score, require, budget=400, **options)


def finished(begun):
    return begun.run(POOL.label.to_numpy().__getitem__)


@pytest.fixture(scope="module")
def cert():
    return finished(study())


def table_by_hand(rows, threshold):
    weight = 1 / rows.groupby("customer_id").score.transform("size")
    flagged, label = rows.score >= threshold, rows.label
    cells = flagged & label, flagged & ~label, ~flagged & label, ~flagged & ~label
    return gb.tables.Table(*(weight[cell].sum() for cell in cells))


@pytest.mark.parametrize(
    "require", [PRECISE, "recall >= 0.7", "accuracy >= 0.8", [PRECISE, "npv >= 0.9"]], ids=str
)
@pytest.mark.filterwarnings("ignore:.*unlikely to be enough")
def test_it_labels_one_row_of_a_unit_and_says_so(require, tmp_path):
    cert = finished(begun := study(require))
    assert cert.certified
    assert POOL.customer_id[list(begun.labels)].is_unique
    assert "with each customer_id weighing the same" in " ".join(str(cert).split())
    assert (cert.counts["pool"], "blank_scores" in cert.counts) == (1500, False)
    assert "units=units" in cert.call
    cert.save(tmp_path / "cert.json")
    assert gb.load(tmp_path / "cert.json") == cert
    assert "</html>" in cert.report()
    found = gb.audit(FRESH.label, FRESH.score, cert, units=FRESH.customer_id)
    assert "each customer_id weighing the same" in " ".join(str(found).split())
    assert not gb.Monitor(cert).update(FRESH.label, FRESH.score, units=FRESH.customer_id)


def test_every_row_of_a_unit_is_as_likely():
    scores, units = np.arange(3000.0), np.arange(3000) // 3
    scores[::3] = np.nan
    rows = gb.Study(scores, "fpr <= 0.1", budget=1000, units=units, seed=0).ask()
    assert sorted(units[rows]) == list(range(1000))
    assert np.bincount(rows % 3) == pytest.approx([333] * 3, abs=50)


def test_an_audit_weighs_each_row_by_the_size_of_its_unit(cert):
    found = gb.audit(FRESH.label, FRESH.score, cert, units=FRESH.customer_id)
    expected = table_by_hand(FRESH, cert.threshold)
    assert tuple(found.table) == pytest.approx(tuple(expected))
    assert found.estimates == pytest.approx({n: expected.metric(n) for n in found.estimates})
    assert sum(found.profile.totals) == pytest.approx(400)
    assert pickle.loads(pickle.dumps(found)).design == found.design
    assert "</html>" in found.report()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"units": None}, "by their units"),
        ({"cap": 3}, "cap cannot be used"),
        ({"weights": FRESH.key}, "weights cannot be used"),
        ({"prevalence": 0.3}, "prevalence cannot be used"),
    ],
)
def test_an_audit_measures_nothing_else(cert, options, message):
    with pytest.raises(gb.InputError, match=message):
        gb.audit(FRESH.label, FRESH.score, cert, **{"units": FRESH.customer_id} | options)


@pytest.mark.parametrize(("small_are_wrong", "alarm"), [(True, True), (False, False)])
def test_a_monitor_weighs_units_alike(cert, small_are_wrong, alarm):
    """Either way most units have one row, and most rows are in large units."""
    units = np.repeat(np.arange(300), [1] * 270 + [100] * 30)
    labels, scores = (units >= 270) == small_are_wrong, np.full(len(units), cert.threshold + 0.1)
    scores[::2] -= 3 * (units[::2] >= 270)
    assert gb.Monitor(cert).update(labels, scores, units=units) == alarm


def test_a_unit_counts_once_in_each_of_its_groups():
    cert = finished(begun := study(groups=POOL.region))
    assert cert.certified
    assert not POOL.loc[list(begun.labels)].duplicated(["customer_id", "region"]).any()
    assert cert.counts["pool"] == len(POOL.drop_duplicates(["customer_id", "region"]))
    found = gb.audit(FRESH.label, FRESH.score, cert, units=FRESH.customer_id, groups=FRESH.region)
    for part in found.parts:
        expected = table_by_hand(FRESH[FRESH.region == part.name], part.threshold)
        assert tuple(part.table) == pytest.approx(tuple(expected))
    north = FRESH[FRESH.region == "north"]
    monitor = gb.Monitor(cert)
    assert not monitor.update(
        north.label, north.score, units=north.customer_id, groups=north.region
    )


def test_it_resumes_only_with_the_same_units(cert, tmp_path):
    begun, path = study(), tmp_path / "study.json"
    begun.tell(rows := begun.ask(), POOL.label[rows])
    begun.save(path)
    assert finished(gb.Study.load(path, POOL.score, units=POOL.customer_id + "renamed")) == cert
    with pytest.raises(gb.InputError, match="has changed"):
        gb.Study.load(path, POOL.score, units=POOL.customer_id.replace("c1", "c2"))
    with pytest.raises(gb.InputError, match="began with units"):
        gb.Study.load(path, POOL.score)
    study(units=None).save(tmp_path / "plain.json")
    with pytest.raises(gb.InputError, match="began without units"):
        gb.Study.load(tmp_path / "plain.json", POOL.score, units=POOL.customer_id)


@pytest.mark.parametrize(
    ("units", "message"),
    [([1, 2], "units"), (POOL.customer_id.replace("c1", None), "missing"), ("id", "values")],
)
def test_bad_units_are_refused(units, message):
    with pytest.raises(gb.InputError, match=message):
        study(units=units)


START = "sample pool.csv -r precision>=0.8 --budget 400 --seed 0 --state study.json"


def test_the_command_advises_units_and_then_agrees_with_python(cli, cert):
    POOL.drop(columns="label").to_csv("pool.csv", index=False)
    refusal = " ".join(cli(START, status=2).stderr.split())
    assert "--cap" not in refusal
    result = cli(START, "--unit", re.search(r"name '(\w+)' with --unit", refusal)[1])
    while "Then run" in result.stdout:
        sheet = pd.read_csv(path := max(Path().glob("study_round*.csv")))
        sheet.assign(label=POOL.label[sheet.key].to_numpy()).to_csv(path, index=False)
        result = cli("sample --state study.json")
    made = gb.load("study_certificate.json")
    assert (made.threshold, made.design, made.counts) == (cert.threshold, cert.design, cert.counts)

    FRESH.to_csv("new.csv", index=False)
    audited = cli("audit study_certificate.json new.csv", status=None).stdout
    assert "weighing the same" in " ".join(audited.split())
    cli("monitor study_certificate.json new.csv --state watch.json")
    POOL.drop(columns="label").replace("c1", "c2").to_csv("pool.csv", index=False)
    assert "has changed" in cli("sample --state study.json", status=2).stderr


def test_the_command_refuses_a_blank_unit(cli):
    POOL.drop(columns="label").replace("c1", None).to_csv("pool.csv", index=False)
    assert "unit is missing" in cli(START, "--unit customer_id", status=2).stderr
