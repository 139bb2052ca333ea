"""Sets and masks in units, by group, and with a threshold for each class."""

import sqlite3
from pathlib import Path

import numpy as np
import pytest

import guardband as gb

RNG = np.random.default_rng(0)
PATIENT = RNG.permutation(np.repeat(np.arange(150), RNG.integers(1, 7, 150)))
SITE = np.array(["north", "south"])[PATIENT % 2]
LABELS = RNG.random((len(PATIENT), 4)) < 0.3
SHIFT = 3.0 * (SITE == "south")[:, None]
SCORES = (RNG.normal(size=LABELS.shape) + LABELS * RNG.normal(3, 0.6, 150)[PATIENT, None]).round(3)
MASKS = RNG.choice(3, (len(PATIENT), 5, 6), p=[0.6, 0.3, 0.1])
ONE_HOT = MASKS[:, None] == np.arange(3)[:, None, None]
LOGITS = (RNG.normal(size=ONE_HOT.shape) + ONE_HOT * np.array([3, 3, 5])[:, None, None]).round(3)
RECALL = "recall >= 0.8"


def metric_of(metric, labels, chosen, empty):
    hits, true, predicted = (labels & chosen).sum(), labels.sum(), chosen.sum()
    below = {"recall": true, "precision": predicted, "f1": (true + predicted) / 2}[metric]
    return hits / below if below else {"perfect": 1.0, "zero": 0.0}.get(empty)


def by_patient(metric, threshold, average="row", empty=None, cap=1, labels=LABELS, scores=SCORES):
    """Each patient's value and weight, by plain loops."""
    found = []
    for patient in np.unique(PATIENT):
        rows = np.flatnonzero(patient == PATIENT)
        values = [
            metric_of(metric, labels[each], scores[each] >= threshold, empty)
            for each in (rows if average == "row" else [rows])
        ]
        if values := [value for value in values if value is not None]:
            found.append((np.mean(values), min(len(values), cap) / cap))
    return np.transpose(found)


WAYS = [
    {},
    {"cap": 3},
    {"empty": "perfect"},
    {"empty": "zero", "cap": 2},
    {"average": "pooled"},
    {"average": "pooled", "empty": "perfect"},
    {"average": "pooled", "empty": "zero"},
]


@pytest.mark.parametrize("way", WAYS, ids=str)
@pytest.mark.parametrize("method", ["rcps", "crc"])
def test_recall_in_units_stops_where_the_patients_own_losses_do(way, method):
    alpha = 0.45 if way.get("empty") == "zero" else 0.2
    require = f"recall >= {1 - alpha:.2f}"
    cert = gb.certify_multilabel(LABELS, SCORES, require, units=PATIENT, method=method, **way)

    def passes(threshold):
        values, weights = by_patient("recall", threshold, **way)
        losses = (alpha + weights * (1 - values - alpha)).clip(0, 1)
        return gb.certify_losses(losses[:, None], alpha, method=method).certified

    steps = np.unique(SCORES[LABELS])
    assert passes(cert.threshold)
    assert not passes(steps[steps >= cert.threshold][1])
    values, weights = by_patient("recall", cert.threshold, **way)
    assert cert.estimates["recall"] == pytest.approx(np.average(values, weights=weights))
    assert cert.counts["units"] == 150


@pytest.mark.parametrize("way", WAYS, ids=str)
@pytest.mark.parametrize("metric", ["precision", "f1"])
def test_other_metrics_in_units_and_their_audit(way, metric):
    cert = gb.certify_multilabel(LABELS, SCORES, f"{metric} >= 0.5", units=PATIENT, **way)
    values, weights = by_patient(metric, cert.threshold, **way)
    assert cert.estimates[metric] == pytest.approx(np.average(values, weights=weights))
    assert cert.counts["set_aside"] == 30
    audit = gb.audit(LABELS[::-1], SCORES[::-1], cert, units=PATIENT[::-1])
    assert audit.estimates[metric] == pytest.approx(cert.estimates[metric])


@pytest.mark.parametrize("options", [{}, {"bound": "wsr"}, {"method": "ltt"}], ids=str)
def test_units_of_one_row_and_the_names_of_units(options):
    def threshold(units):
        return gb.certify_multilabel(LABELS, SCORES, RECALL, units=units, **options).threshold

    assert threshold(PATIENT) == threshold([f"p{150 - each}" for each in PATIENT])
    assert options or threshold(np.arange(len(LABELS))) == threshold(None)


def test_copies_within_a_unit_add_no_evidence():
    copies = (np.repeat(each, 5, axis=0) for each in (LABELS, SCORES))
    cert = gb.certify_multilabel(*copies, RECALL, units=np.repeat(np.arange(len(LABELS)), 5))
    assert cert.threshold == gb.certify_multilabel(LABELS, SCORES, RECALL).threshold
    assert "each unit weighing the same" in repr(cert)


def test_too_many_pixels_to_hold_give_the_same_threshold(monkeypatch):
    def thresholds():
        ways = ({"units": PATIENT}, {"groups": SITE}, {"units": PATIENT, "average": "label"})
        return [gb.certify_multilabel(MASKS, LOGITS, RECALL, **way).rule.cutoffs for way in ways]

    held = thresholds()
    for name in ("counts._HELD_CELLS", "counts._HELD_POSITIVES", "inputs._BATCH_CELLS"):
        monkeypatch.setattr(f"guardband._tasks.multilabel.{name}", 500)
    assert thresholds() == held


def test_each_label_in_units():
    cert = gb.certify_multilabel(LABELS, SCORES, "f1 >= 0.5", units=PATIENT, average="label")
    for index, part in enumerate(cert.parts):
        column = {"labels": LABELS[:, index], "scores": SCORES[:, index]}
        values, _ = by_patient("f1", part.threshold, "pooled", **column)
        assert part.estimates["f1"] == pytest.approx(values.mean())
        assert part.confidence == 0.975
    audit = gb.audit(LABELS[::-1], SCORES[::-1], cert, units=PATIENT[::-1])
    assert audit.parts[3].estimates["f1"] == pytest.approx(cert.parts[3].estimates["f1"])


def test_a_monitor_counts_units():
    cert = gb.certify_multilabel(LABELS, SCORES, RECALL, units=PATIENT)
    monitor = gb.Monitor(cert)
    assert not monitor.update(LABELS[:60], SCORES[:60] - 2, units=np.zeros(60))
    assert "1 unit counted" in str(monitor)
    assert monitor.update(LABELS, SCORES - 2, units=PATIENT)
    for feed in (monitor.update, lambda *rows: gb.audit(*rows, cert)):
        with pytest.raises(gb.InputError, match="by their units"):
            feed(LABELS, SCORES)


def test_an_audit_may_declare_units_that_the_certificate_lacks():
    cert = gb.certify_multilabel(LABELS[::-1], SCORES[::-1], RECALL)
    audit = gb.audit(LABELS, SCORES, cert, units=PATIENT)
    assert audit.estimates["recall"] == pytest.approx(
        by_patient("recall", cert.threshold)[0].mean()
    )
    assert "each unit weighing the same" in str(audit)


@pytest.mark.parametrize(
    "options",
    [{}, {"average": "pooled"}, {"units": PATIENT}, {"method": "ltt"}, {"method": "crc"}],
    ids=lambda options: " ".join(options),
)
def test_each_group_is_certified_alone_with_its_share_of_delta(options, tmp_path):
    cert = gb.certify_multilabel(LABELS, SCORES + SHIFT, RECALL, groups=SITE, **options)
    for name, threshold in cert.thresholds.items():
        rows, alone = name == SITE, dict(options)
        alone |= {"units": PATIENT[rows]} if "units" in options else {}
        alone |= {} if options.get("method") == "crc" else {"confidence": 0.95}
        own = gb.certify_multilabel(LABELS[rows], (SCORES + SHIFT)[rows], RECALL, **alone)
        assert threshold == own.threshold is not None
    cert.save(tmp_path / "cert.json")
    assert gb.load(tmp_path / "cert.json") == cert


@pytest.mark.parametrize("sign", [1, -1])
def test_a_rule_by_group_decides_alike_everywhere(sign):
    scores = sign * (SCORES + SHIFT)
    cert = gb.certify_multilabel(LABELS, scores, RECALL, groups=SITE, lower_is_positive=sign < 0)
    expected = sign * scores >= sign * np.array([cert.thresholds[site] for site in SITE])[:, None]
    assert (cert.predict(scores, groups=SITE) == expected).all()
    assert (cert.predict(scores.reshape(-1, 2, 2), groups=SITE).reshape(-1, 4) == expected).all()
    ragged = cert.predict([scores[0], scores[1, :3]], groups=SITE[:2])
    assert ragged[1].tolist() == expected[1, :3].tolist()
    database = sqlite3.connect(":memory:")
    query = f"select {cert.sql('s', group='g', dialect='sqlite')} from (select ? as s, ? as g)"
    rows = zip(scores[:, 0], SITE, strict=True)
    decided = [database.execute(query, row).fetchone()[0] for row in rows]
    database.close()
    assert decided == expected[:, 0].tolist()
    with pytest.raises(gb.NotCertifiedError, match=r"'west' \(row 1\)"):
        cert.predict(scores[:2], groups=["north", "west"])
    audit = gb.audit(LABELS[::-1], scores[::-1], cert, groups=SITE[::-1])
    assert [part.table for part in audit.parts] == [part.table for part in cert.parts]


@pytest.mark.parametrize("options", [{}, {"average": "pooled"}, {"units": PATIENT}], ids=list)
def test_a_monitor_keeps_groups_apart(options):
    cert = gb.certify_multilabel(LABELS, SCORES, RECALL, groups=SITE, **options)
    monitor, rows = gb.Monitor(cert), SITE == "south"
    given = {"groups": SITE[rows]} | ({"units": PATIENT[rows]} if "units" in options else {})
    assert gb.audit(LABELS[rows], SCORES[rows] + 1, cert, **given).verdict == "undecided"
    assert monitor.update(LABELS[rows], SCORES[rows] - 2, **given)
    assert ["south" in name for name in monitor.alarms] == [True]
    assert not monitor.update_scores(list(SCORES[rows]), **given)
    with pytest.warns(UserWarning, match="never saw"):
        monitor.update(LABELS[rows], SCORES[rows], **given | {"groups": ["west"] * rows.sum()})


def test_a_small_group_has_no_rule():
    groups = np.where(np.arange(len(SITE)) < 3, "west", SITE)
    cert = gb.certify_multilabel(MASKS, LOGITS, RECALL, groups=groups)
    assert not cert.certified
    assert [name for name, value in cert.thresholds.items() if value is None] == ["west"]
    assert "Left out 3 rows" in str(gb.audit(MASKS[::-1], LOGITS[::-1], cert, groups=groups))


@pytest.mark.parametrize("require", [RECALL, "dice >= 0.7"])
@pytest.mark.parametrize("units", [None, PATIENT], ids=["images", "units"])
def test_each_class_is_certified_as_a_mask_of_its_own(require, units, tmp_path):
    names = ["air", "liver", "tumour"]
    cert = gb.certify_multilabel(
        MASKS, LOGITS, require, average="label", classes=names, units=units
    )
    assert list(cert.thresholds) == names[1:]
    assert "for every class (not the background, 'air')" in repr(cert)
    included = cert.predict(LOGITS)
    assert not included[:, 0].any()
    for index in (1, 2):
        how = {"confidence": 0.95, "units": units, "average": "row" if units is None else "pooled"}
        own = gb.certify_multilabel(index == MASKS, LOGITS[:, index], require, **how)
        assert cert.thresholds[names[index]] == own.threshold
        assert (included[:, index] == (LOGITS[:, index] >= own.threshold)).all()
    cert.save(tmp_path / "cert.json")
    assert gb.load(tmp_path / "cert.json") == cert

    worse = LOGITS - 3 * (np.arange(3) == 2)[:, None, None]
    checks = gb.audit(MASKS, worse, cert, units=units).checks
    assert [check.part for check in checks if check.verdict == "broken"] == ["tumour"]
    monitor = gb.Monitor(cert)
    monitor.update(MASKS, worse, units=units)
    assert ["tumour" in name for name in monitor.alarms] == [True]
    assert not monitor.update_scores(LOGITS, units=units)


def test_classes_may_come_last_or_have_another_background():
    def certified(labels, scores, **options):
        return gb.certify_multilabel(labels, scores, RECALL, average="label", **options)

    cert, last = certified(MASKS, LOGITS), [np.moveaxis(each, 1, -1) for each in (ONE_HOT, LOGITS)]
    assert certified(*last).thresholds == cert.thresholds
    assert (certified(*last).predict(last[1]) == np.moveaxis(cert.predict(LOGITS), 1, -1)).all()
    assert certified(MASKS, LOGITS, background=1).thresholds[2] == cert.thresholds[2]
    assert list(certified(MASKS, LOGITS, background="none").thresholds) == [0, 1, 2]
    assert cert.predict([LOGITS[0], LOGITS[1, :, :2]])[1].shape == (3, 2, 6)
    with pytest.raises(gb.InputError, match="3 classes along axis 1"):
        cert.predict(LOGITS[0])


def test_a_class_that_never_occurs_has_no_rule():
    cert = gb.certify_multilabel(MASKS % 2, LOGITS, RECALL, average="label")
    assert cert.cause == "missing_class"
    with pytest.raises(gb.NotCertifiedError, match="class 2"):
        cert.predict(LOGITS)


class ShuffledLoader(list):
    batch_size, sampler = 8, type("RandomSampler", (), {})()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"units": PATIENT[1:]}, "numbers of rows differ"),
        ({"groups": SITE[1:]}, "numbers of rows differ"),
        ({"units": [None, *PATIENT[1:]]}, "unit is missing in row 0"),
        ({"units": PATIENT, "bound": "binomial"}, "no units"),
        ({"units": PATIENT, "average": "pooled", "cap": 3}, "Leave the cap out"),
        ({"units": PATIENT, "average": "label", "empty": "zero"}, "empty has no use"),
        ({"units": PATIENT // 2, "groups": SITE}, "several groups"),
        ({"groups": SITE, "average": "label"}, "not both"),
        ({"y_true": ShuffledLoader([(LABELS, SCORES)]), "y_score": None, "units": PATIENT}, "shuf"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gb.InputError, match=message):
        gb.certify_multilabel(**{"y_true": LABELS, "y_score": SCORES} | options, require=RECALL)


ASK = "--task multilabel -r recall>=0.8 -o cert.json"


def test_units_and_groups_in_an_npz_file(cli):
    np.savez("rows.npz", masks=MASKS, logits=LOGITS, patient=PATIENT, site=SITE.astype("S"))
    np.savez("fresh.npz", masks=MASKS, logits=LOGITS + 1, patient=PATIENT, site=SITE)
    assert (
        "each patient weighing" in cli("certify rows.npz --unit patient --group site", ASK).output
    )
    cert = gb.load("cert.json")
    expected = gb.certify_multilabel(MASKS, LOGITS, RECALL, units=PATIENT, groups=SITE)
    assert (cert.design.units, cert.thresholds) == ("patient", expected.thresholds)
    assert "in 150 units" in cli("audit cert.json fresh.npz").output
    cli("monitor cert.json fresh.npz --state state.json")
    cli("apply cert.json rows.npz -o decided.npy")
    assert (np.load("decided.npy") == cert.predict(LOGITS, groups=SITE)).all()
    assert "'patient'" in cli("certify rows.npz --unit case", ASK, status=2).stderr


def test_units_beside_npy_files(cli):
    for name, array in {"masks": MASKS, "logits": LOGITS, "patient": PATIENT}.items():
        np.save(name, array)
    cli("certify logits.npy --label masks.npy --unit patient.npy --average label", ASK)
    expected = gb.certify_multilabel(MASKS, LOGITS, RECALL, units=PATIENT, average="label")
    assert gb.load("cert.json").thresholds == expected.thresholds
    cli("apply cert.json logits.npy -o decided.npy")
    assert (np.load("decided.npy") == expected.predict(LOGITS)).all()
    # New rows are never paired with the old file of units.
    assert "--unit FILE.npy" in cli("audit cert.json logits.npy --label masks.npy", status=2).stderr


def test_the_files_of_a_folder_are_paired_with_units_by_name(cli):
    for folder, images in {"masks": MASKS == 1, "scores": LOGITS[:, 1]}.items():
        Path(folder).mkdir()
        for index, image in enumerate(images[:120]):
            np.save(f"{folder}/{index}", image)
    units = {f"{index}.png": unit for index, unit in enumerate(PATIENT[:120])}
    lines = ["file,patient", *(f"{name},{unit}" for name, unit in units.items())]
    Path("slices.csv").write_text("\n".join(lines))
    command = "certify scores --label masks --unit slices.csv:patient"
    cli(command, ASK)
    expected = gb.certify_multilabel(MASKS[:120] == 1, LOGITS[:120, 1], RECALL, units=PATIENT[:120])
    in_python = gb.certify_multilabel("masks", "scores", RECALL, units=units)
    assert gb.load("cert.json").threshold == in_python.threshold == expected.threshold
    cli("monitor cert.json scores --label masks --unit slices.csv:patient --state state.json")
    with pytest.raises(gb.InputError, match="dict by the name"):
        gb.certify_multilabel("masks", "scores", RECALL, units=PATIENT[:120])
    Path("slices.csv").write_text("\n".join(lines[:-1]))
    assert "do not list '119'" in cli(command, ASK, status=2).stderr


@pytest.mark.parametrize("lowest_rate", [None, 0.1])
def test_a_column_of_chances_is_refused_and_not_ignored(lowest_rate):
    rng = np.random.default_rng(0)
    labels = rng.random((300, 5)) < 0.3
    scores = rng.random(labels.shape) + labels
    cert = gb.certify_multilabel(labels, scores, "recall >= 0.8")
    design = {"sampled": rng.uniform(0.1, 1, 300), "lowest_rate": lowest_rate}
    with pytest.raises(gb.InputError, match="sampled has no use"):
        gb.audit(labels, scores, cert, **design)
    with pytest.raises(gb.InputError, match="sampled has no use"):
        gb.Monitor(cert).update(labels, scores, **design)
    with pytest.raises(gb.InputError, match="has no use"):
        gb.backtest(labels, scores, "recall >= 0.8", task="multilabel", **design)
