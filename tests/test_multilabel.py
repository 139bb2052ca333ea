import dask.array as da
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse
from support import binormal, real_arrays

import guardband as gb

RECALL = "recall >= 0.9"
LABELS, SCORES = binormal((300, 6))
MASKS, MAPS = binormal((60, 8, 9), 1)
MAPS = MAPS.astype(np.float32)


def recall_losses(labels, scores, thresholds):
    labels, scores = labels.reshape(len(labels), -1), scores.reshape(len(scores), -1)
    rows = labels.any(axis=1)
    missed = (labels[rows, :, None] & (scores[rows, :, None] < thresholds)).sum(axis=1)
    return missed / labels[rows].sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    "bound", [None, "dirichlet", "hoeffding", "bernstein", "hoeffding_bentkus"]
)
def test_recall_is_exact_over_every_threshold(bound):
    options = {"method": "rcps", "bound": bound} if bound else {"method": "crc"}
    every = np.sort(SCORES[LABELS])[::-1]
    best = gb.certify_losses(recall_losses(LABELS, SCORES, every), 0.1, candidates=every, **options)
    cert = gb.certify_multilabel(LABELS, SCORES, RECALL, **options)
    assert cert.threshold == pytest.approx(best.candidate, rel=1e-6)
    assert (cert.predict(SCORES) == (best.candidate <= SCORES)).all()


@pytest.mark.parametrize("seed", range(20))
def test_wsr_strides_never_leap_over_a_failure(seed):
    labels, scores = binormal((80, 4), seed)
    asked = labels, scores, "recall >= 0.8"
    stepped = gb.certify_multilabel(*asked, bound="wsr", thresholds=scores[labels])
    assert gb.certify_multilabel(*asked, bound="wsr").table == stepped.table


@pytest.mark.parametrize("require", [RECALL, "precision >= 0.8", "dice >= 0.7"])
@pytest.mark.parametrize("scale", [lambda s: s, lambda s: 1e-30 * np.exp(s), lambda s: 1e6 + s])
def test_any_scale_of_scores(require, scale):
    cert = gb.certify_multilabel(LABELS, scale(SCORES), require)
    assert cert.certified
    assert min(cert.estimates["recall"], cert.estimates["precision"]) > 0.6


def sources(folder):
    np.save(folder / "masks.npy", MASKS)
    np.save(folder / "maps.npy", MAPS)
    for name in ("masks", "maps"):
        (folder / name).mkdir()
    for index, (mask, scores) in enumerate(zip(MASKS, MAPS, strict=True)):
        Image.fromarray(mask.astype(np.uint8) * 255).save(folder / "masks" / f"{index:02}.png")
        np.save(folder / "maps" / f"{index:02}.npy", scores)
    yield MASKS * np.uint8(255), MAPS
    yield MASKS.reshape(60, 2, 4, 9).astype(float), MAPS.reshape(60, 2, 4, 9)
    yield MASKS[:, None], MAPS
    yield list(MASKS), list(MAPS)
    yield iter(MASKS), iter(MAPS)
    yield ((MASKS[i : i + 7], MAPS[i : i + 7]) for i in range(0, 60, 7)), None
    yield sparse.csr_matrix(MASKS.reshape(60, -1)), MAPS.reshape(60, -1)
    yield da.from_array(MASKS, chunks=11), da.from_array(MAPS, chunks=(7, 4, 9))
    yield np.load(folder / "masks.npy", mmap_mode="r"), folder / "maps.npy"
    yield folder / "masks", str(folder / "maps")


@pytest.mark.parametrize("require", [RECALL, "precision >= 0.7"])
def test_every_source_gives_the_same_certificate(require, tmp_path):
    expected = gb.certify_multilabel(MASKS, MAPS, require)
    assert expected.certified
    for labels, scores in sources(tmp_path):
        cert = gb.certify_multilabel(labels, scores, require)
        assert cert == expected
        assert cert.spread is None or cert.spread.quantiles == expected.spread.quantiles


@pytest.mark.slow
def test_more_true_pixels_than_are_held_still_give_the_exact_answer():
    labels, scores = binormal((100, 60_000), prevalence=0.9)
    weights = np.repeat(1 / labels.sum(axis=1), labels.sum(axis=1))
    order = np.argsort(scores[labels])
    missed = np.searchsorted(np.cumsum(weights[order]), 0.1 * 101 - 1, side="right")
    cert = gb.certify_multilabel(labels, scores, RECALL, method="crc")
    assert cert.threshold == pytest.approx(scores[labels][order][missed], rel=1e-6)
    assert 0.9 < gb.certify_multilabel(labels, scores, RECALL, bound="wsr").table.recall < 0.93
    threshold = gb.certify_multilabel(labels, scores, RECALL).threshold
    step = scores[labels & (scores >= threshold)].min()
    losses = recall_losses(labels, scores, [threshold, np.nextafter(step, 9)])
    passed, failed = gb.bounds.p_value(losses, 0.1, bound="dirichlet")
    assert passed < 0.1 <= failed


def test_images_of_different_sizes_equal_padded_ones_with_ignored_pixels():
    masks, maps = ([each[: 3 + i % 5] for i, each in enumerate(own)] for own in (MASKS, MAPS))
    padded, scores = MASKS.astype(np.uint8), MAPS.copy()
    for index in range(60):
        padded[index, 3 + index % 5 :], scores[index, 3 + index % 5 :] = 255, np.nan
    ragged = gb.certify_multilabel(masks, maps, RECALL, method="crc")
    assert (
        gb.certify_multilabel(padded, scores, RECALL, method="crc", ignore=255).table
        == ragged.table
    )
    assert [each.shape for each in ragged.predict(maps)] == [each.shape for each in maps]
    with pytest.raises(gb.InputError, match="cap"):
        gb.certify_multilabel(masks, maps, RECALL, average="pooled")
    with pytest.raises(gb.InputError, match="ignore to 255"):
        gb.certify_multilabel(padded, MAPS, RECALL)


def test_a_mask_is_predicted_alike_alone_and_in_a_batch():
    scores = (1 / (1 + np.exp(-MAPS))).astype(np.float16)
    cert = gb.certify_multilabel(MASKS, scores, RECALL)
    batch = cert.predict(np.stack([scores[0], scores[1] * 1.2]))
    assert (batch[0] == cert.predict(scores[0])).all()
    assert (batch[0] == (scores[0].astype(float) >= cert.threshold)).all()


def test_rows_without_a_label_are_counted_and_treated_as_asked():
    empty = int((~LABELS.any(axis=1)).sum())
    certs = {
        e: gb.certify_multilabel(LABELS, SCORES, "recall >= 0.8", empty=e)
        for e in ("zero", "skip", "perfect")
    }
    assert certs["zero"].threshold < certs["skip"].threshold < certs["perfect"].threshold
    assert certs["skip"].counts["empty_rows"] == empty > 0
    assert "over rows that have a label" in " ".join(str(certs["skip"]).split())
    assert certs["perfect"].settings["empty"] == "perfect"


def test_frames_pair_by_label_name():
    names = list("abcdef")
    labels, scores = pd.DataFrame(LABELS, columns=names), pd.DataFrame(SCORES, columns=names)
    cert = gb.certify_multilabel(labels[names[::-1]], scores, "recall >= 0.8", average="label")
    alone = gb.certify(LABELS[:, 1], SCORES[:, 1], "recall >= 0.8", confidence=1 - 0.1 / 6)
    assert cert.thresholds["b"] == alone.threshold
    assert (cert.predict(scores)[:, 1] == alone.predict(SCORES[:, 1])).all()
    assert (cert.predict(scores[names[::-1]]) == cert.predict(scores)[:, ::-1]).all()


def test_class_indices_give_prediction_sets():
    classes = SCORES.argmax(axis=1)
    noisy = SCORES + np.random.default_rng(0).normal(size=SCORES.shape)
    sets = gb.certify_multilabel(classes, noisy, RECALL).predict(noisy)
    assert 0.9 < sets[np.arange(300), classes].mean() < 0.95


def test_a_large_label_count_is_blamed_and_a_cap_helps():
    labels, scores = binormal((300, 400), prevalence=0.005, shift=5)
    assert gb.certify_multilabel(labels, scores, RECALL, average="pooled").cause == "large_cap"
    assert gb.certify_multilabel(labels, scores, RECALL, average="pooled", cap=10).certified
    with pytest.raises(gb.InputError, match="cap of 2"):
        gb.certify_multilabel(labels, scores, RECALL, average="pooled", cap=2)


@pytest.mark.parametrize(
    ("labels", "scores", "require", "options", "message"),
    [
        (LABELS, SCORES, "precision >= 0.8", {"method": "crc"}, "method='ltt'"),
        (LABELS, SCORES[:, :5], RECALL, {}, "shape"),
        (LABELS * 0.5, SCORES, RECALL, {}, "0.5 in row 0"),
        (LABELS[:, 0], SCORES[:, 0], RECALL, {}, "use certify"),
        (LABELS, np.where(LABELS, np.nan, 0), RECALL, {}, "nan in row 0"),
        (LABELS, SCORES, RECALL, {"bound": "binomial"}, "bound='dirichlet'"),
        (LABELS, SCORES, RECALL, {"cap": 3}, "cap"),
    ],
)
def test_refusals(labels, scores, require, options, message):
    with pytest.raises(gb.InputError, match=message):
        gb.certify_multilabel(labels, scores, require, **options)


@pytest.mark.parametrize(
    ("name", "empty"),
    [
        ("multilabel/bibtex", 0),
        ("multilabel/ecg", 681),
        ("multilabel/goemotions", 0),
        ("multilabel/yeast", 0),
        ("segmentation/membranes", 0),
        ("segmentation/nuclei", 21),
    ],
)
def test_real_files(name, empty):
    labels, scores = real_arrays(f"{name}.npz")
    for require, method in ((RECALL, "rcps"), (RECALL, "crc"), ("precision >= 0.7", "ltt")):
        cert = gb.certify_multilabel(labels, scores, require, method=method)
        assert (cert.certified, cert.counts["empty_rows"]) == (True, empty)
        assert cert.estimates[cert.requirements[0].metric] >= cert.requirements[0].target
        assert cert.table.tp == (cert.predict(scores) & labels).sum()


def test_the_note_on_a_row_over_the_cap():
    options = {"average": "pooled", "cap": 4, "thresholds": [2.0, -1.0], "fwer": "fixed_sequence"}
    cert = gb.certify_multilabel(LABELS[:50], SCORES[:50], "precision >= 0.5", **options)
    assert cert.threshold == 2
    assert "cap" in cert.notes[0]


def test_many_true_labels_with_an_infinite_score():
    labels = np.random.default_rng(0).random((300, 3)) < 0.6
    scores = np.where(labels, np.inf, 0.0)
    assert gb.certify_multilabel(labels, scores, "recall >= 0.6").predict(scores)[labels].all()
