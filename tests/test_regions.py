"""Regions, against counts made by flagging the cells and looking at each region."""

import json
import sys
from pathlib import Path

import nibabel
import numpy as np
import pyarrow
import pytest
from objects import drawn_regions
from pyarrow import parquet
from scipy import ndimage
from scipy.stats import binom

import guardband as gb

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def blobs(shape, images=40, seed=0):
    rng = np.random.default_rng(seed)
    fields = [ndimage.gaussian_filter(rng.normal(size=shape), 1) for _ in range(images)]
    masks = [field > 1.6 * field.std() for field in fields]
    return masks, [(2 * mask + rng.normal(size=shape)).astype(np.float32) for mask in masks]


def certify(masks, scores, require="recall >= 0.5", **options):
    return gb.certify_regions(masks, scores, require, **{"overlap": 0.5, "cap": 30} | options)


@pytest.mark.parametrize("overlap", [0, 0.1, 0.7, 1])
@pytest.mark.parametrize("shape", [(200,), (30, 30), (10, 12, 14)])
def test_recall_is_that_of_the_flagged_cells(shape, overlap):
    masks, scores = blobs(shape)
    cert, found = certify(masks, scores, overlap=overlap), []
    for mask, flagged in zip(masks, cert.predict(scores), strict=True):
        regions, number = ndimage.label(mask, np.ones([3] * len(shape)))
        for cells in (flagged[regions == index + 1] for index in range(number)):
            found.append(cells.any() and 10 * cells.sum() >= round(10 * overlap) * len(cells))
    assert cert.counts["rows"] == len(found)
    assert cert.estimates["recall"] == pytest.approx(np.mean(found))
    background = (np.array(scores)[~np.array(masks)] >= cert.threshold).mean()
    assert cert.estimates["background"] == pytest.approx(background, abs=0.02)
    assert certify(np.array(masks), np.array(scores), overlap=overlap).rule == cert.rule


def test_documents_fully_redacted(cli):
    masks, scores = drawn_regions(300, cells=3)
    ends = 4 * (1 + np.arange(300) % 3)
    rows = [
        {"labels": m[:end].tolist(), "scores": s[:end].tolist()}
        for m, s, end in zip(masks, scores, ends, strict=True)
    ]
    Path("documents.jsonl").write_text("\n".join(map(json.dumps, rows)))
    require = ["-r", "recall >= 1 in 95% of units"]
    said = cli("certify documents.jsonl --task regions --overlap 1 -o cert.json", require).stdout
    assert "once all of it is flagged" in " ".join(said.split())
    worst = [np.compress(r["labels"], r["scores"]).min() for r in rows if any(r["labels"])]
    leaks = (np.array(worst) < gb.load("cert.json").threshold).sum()
    assert binom.cdf(leaks, len(worst), 0.05) <= 0.1 < binom.cdf(leaks + 1, len(worst), 0.05)
    audit = json.loads(cli("audit cert.json documents.jsonl --json", status=1).stdout)
    assert set(audit["estimates"]) <= {"recall", "units with recall >= 1"}
    assert audit["table"] is None
    cli("monitor cert.json documents.jsonl")


def test_documents_of_one_author(cli):
    masks, scores = (np.repeat(each, 4, axis=0).tolist() for each in drawn_regions(80))
    table = {"tags": masks, "p": scores, "author": np.arange(320) // 4}
    parquet.write_table(pyarrow.table(table), "documents.parquet")
    command = "certify documents.parquet --task regions -r recall>=0.7 --overlap 1 --cap 12"
    assert "--label" in cli(command, status=2).stderr
    command += " --label tags --score p -o cert.json"
    assert "documents are not independent" in cli(command, status=2).stderr
    cli(command, "--unused author")
    cli("monitor cert.json documents.parquet")
    cli(command, "--unit author")
    assert "80 units" in cli("audit cert.json documents.parquet", status=1).stdout


def test_arrays_in_files(cli):
    masks, scores = map(np.array, blobs((30, 30)))
    np.savez("data.npz", masks=masks, scores=scores)
    np.save("scores.npy", scores)
    cli("certify data.npz --task regions -r hit_rate>=0.8 --overlap 0.5 -o cert.json")
    cli("apply cert.json scores.npy -o flagged.npy")
    assert (np.load("flagged.npy") == (scores >= gb.load("cert.json").threshold)).all()


def test_numbered_regions_and_classes():
    masks, scores = [[0, 1, 2, 2, 0, 1, -100]] * 50, [[0, 1, 2, 3, 0, 4, 0]] * 50
    with pytest.raises(gb.InputError, match="holds -100"):
        certify(masks, scores)
    with pytest.raises(gb.InputError, match=r"holds 1, 2. If each is one region"):
        certify(masks, scores, ignore=-100)
    for options, regions, lowest in [
        ({"regions": "numbered"}, 2, 3),
        ({"regions": "connected"}, 2, 2),
        ({"pos_label": 1}, 2, 1),
        ({"pos_label": 2}, 1, 3),
    ]:
        cert = certify(masks, scores, "recall >= 0.9", ignore=-100, cap=2, **options)
        assert cert.counts["rows"] == 50 * regions
        assert lowest - 1 < cert.threshold <= lowest
        assert gb.audit(masks, scores, cert).estimates["recall"] == 1


def write_nifti(folder, volumes):
    Path(folder).mkdir()
    for index, volume in enumerate(volumes):
        nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), f"{folder}/case.{index}.nii.gz")


def test_nifti_folders(cli, monkeypatch):
    masks, scores = blobs((10, 12, 14))
    write_nifti("masks", np.uint8(masks))
    write_nifti("maps", scores)
    Path("cases.csv").write_text(
        "file,patient\n" + "".join(f"case.{i},{i // 2}\n" for i in range(40))
    )
    command = "certify maps --label masks --task regions -r recall>=0.5 --overlap 50% --cap 30"
    cli(command, "-o cert.json")
    assert gb.load("cert.json").rule == certify(masks, scores).rule == certify("masks", "maps").rule
    cli("monitor cert.json maps --label masks")
    cli(command, "--unit cases.csv:patient -o cert.json")
    assert gb.load("cert.json").rule == certify(masks, scores, units=np.arange(40) // 2).rule
    assert "--unit FILE.csv:COLUMN" in cli("audit cert.json maps --label masks", status=2).stderr
    cli("audit cert.json maps --label masks --unit cases.csv:patient", status=1)

    nibabel.save(nibabel.Nifti1Image(scores[0], np.diag([-1, 1, 1, 1])), "maps/case.0.nii.gz")
    assert "orientation" in cli(command, status=2).stderr
    nibabel.save(nibabel.Nifti1Image(scores[0].T, np.eye(4)), "maps/case.0.nii.gz")
    assert "case.0.nii.gz has the shape (10, 12, 14)" in cli(command, status=2).stderr
    Path("maps/case.0.nii.gz").write_text("no volume")
    assert "Cannot read" in cli(command, status=2).stderr
    monkeypatch.setitem(sys.modules, "nibabel", None)
    assert 'pip install "guardband[nifti]"' in cli(command, status=2).stderr


@pytest.mark.parametrize(
    "require",
    [
        "clean_rate >= 0.9",
        "fp_per_unit <= 1",
        "fp_per_unit <= 1 in 90% of units",
        "precision >= 0.9",
    ],
)
def test_nothing_is_promised_of_false_regions(require):
    data = drawn_regions(100)
    with pytest.raises(gb.InputError, match=r"Cannot promise|Unknown metric"):
        certify(*data, require)
    with pytest.raises(gb.InputError, match=r"Cannot promise|Unknown metric"):
        gb.audit(*data, certify(*data, cap=3), require=require)


def test_bad_input():
    masks, scores = drawn_regions(50)
    for data, options, message in [
        ((masks, scores), {"overlap": None}, "Give overlap"),
        ((scores, masks), {}, "not swapped"),
        ((masks, scores[1:]), {}, "scores for every mask"),
        ((masks, scores * np.nan), {}, "must all be numbers"),
        ((masks[0], scores[0]), {}, "not a single one"),
        ((masks * 0, scores), {}, "nothing to find"),
    ]:
        with pytest.raises(gb.InputError, match=message):
            certify(*data, **options)


def test_a_rule_that_flags_the_background_has_a_warning():
    masks, scores = drawn_regions(100)
    assert "of the background" in certify(masks, -scores, cap=3).warnings[0]


def test_a_span_goes_on_past_an_ignored_token():
    scores = np.random.default_rng(0).random((500, 5))
    masks = np.tile([0, 1, -100, 1, 0], (500, 1))
    cert = gb.certify_regions(masks, scores, "recall >= 0.8", overlap=1, cap=1, ignore=-100)
    found = scores[:, [1, 3]].min(axis=1) >= cert.threshold
    assert (cert.counts["rows"], cert.estimates["recall"]) == (500, pytest.approx(found.mean()))
