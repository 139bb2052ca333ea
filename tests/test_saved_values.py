"""Values mean what the user saved: images, odd booleans, infinities, blanks and names."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from support import binormal

import guardband as gb

RECALL = "recall >= 0.9"
MASKS, LOGITS = binormal((40, 8, 8), prevalence=0.2)
LEVELS = np.clip(LOGITS * 20, -100, 100).round()  # whole numbers that every type holds
ROWS = binormal(2000, shift=4)


def in_palette(indices, greys):
    image = Image.fromarray(indices.astype(np.uint8)).convert("P")
    image.putpalette(np.repeat(greys, 3).astype(np.uint8).tolist())
    return image


def from_folders(cli, save_mask, save_scores, status=0):
    for folder, arrays, save in (("masks", MASKS, save_mask), ("scores", LEVELS, save_scores)):
        Path(folder).mkdir()
        for index, array in enumerate(arrays):
            save(f"{folder}/{index:02}", array)
    result = cli(
        "certify scores --label masks --task multilabel -r recall>=0.8 --json", status=status
    )
    return json.loads(result.stdout)["threshold"] if status == 0 else result.stderr


def test_true_stored_as_255():
    odd = np.stack([np.asarray(Image.fromarray(mask).convert("1")) for mask in MASKS])
    odd = (odd * np.uint8(255)).view(bool)
    assert odd.view(np.uint8).max() == 255
    for require in (RECALL, "precision >= 0.7"):
        plain = gb.certify_multilabel(MASKS, LOGITS, require)
        assert plain.certified
        assert gb.certify_multilabel(odd, LOGITS, require) == plain
        assert gb.certify_multilabel(list(odd), list(LOGITS), require).table == plain.table
    flat = odd.ravel(), LOGITS.ravel()
    assert gb.certify(*flat, RECALL) == gb.certify(MASKS.ravel(), flat[1], RECALL)


SAVED_MASKS = {
    "1-bit PNG": lambda name, mask: Image.fromarray(mask).save(f"{name}.png"),
    "white at index 0": lambda name, mask: in_palette(~mask, [255, 0]).save(f"{name}.png"),
    "black at index 0": lambda name, mask: in_palette(mask, [0, 255]).save(f"{name}.png"),
    "boolean TIFF": lambda name, mask: tifffile.imwrite(f"{name}.tif", mask),
    "1-bit TIFF": lambda name, mask: Image.fromarray(mask).save(f"{name}.tif"),
    "fax TIFF": lambda name, mask: Image.fromarray(mask).save(f"{name}.tif", compression="group4"),
    "0 and 65535": lambda name, mask: Image.fromarray(mask * np.uint16(65535)).save(f"{name}.png"),
    "opaque RGBA": lambda name, mask: Image.fromarray(mask).convert("RGBA").save(f"{name}.png"),
}


@pytest.mark.parametrize("kind", SAVED_MASKS)
def test_masks_are_read_as_a_viewer_shows_them(cli, kind):
    expected = gb.certify_multilabel(MASKS, LEVELS, "recall >= 0.8").threshold
    assert from_folders(cli, SAVED_MASKS[kind], np.save) == expected


def test_a_mask_in_the_alpha_channel_is_asked_about(cli):
    def save(name, mask):
        white = np.full(mask.shape, 255)
        Image.fromarray(np.dstack([white] * 3 + [mask * 255]).astype(np.uint8)).save(f"{name}.png")

    assert "alpha channel" in from_folders(cli, save, np.save, status=2)


@pytest.mark.parametrize("kind", ["int8", ">f4", "float64", "float16", "int64", ">i2"])
def test_scores_in_tiff_files(cli, kind):
    def save(name, scores):
        order = ">" if kind.startswith(">") else None
        tifffile.imwrite(f"{name}.tif", scores.astype(kind), byteorder=order)

    expected = gb.certify_multilabel(MASKS, LEVELS, "recall >= 0.8")
    threshold = from_folders(cli, np.save, save)
    assert np.array_equal(np.greater_equal(LEVELS, threshold), expected.predict(LEVELS))


def test_scores_in_a_palette(cli):
    greys = np.random.default_rng(0).permutation(256)

    def save(name, scores):
        in_palette(np.argsort(greys)[scores.astype(int) + 100], greys).save(f"{name}.png")

    expected = gb.certify_multilabel(MASKS, LEVELS + 100, "recall >= 0.8").threshold
    assert from_folders(cli, np.save, save) == expected


def test_blank_tags_are_rows_with_no_tag(cli):
    rng, names = np.random.default_rng(0), np.array(["cat", "dog", "fox", ""])
    tags = rng.choice(4, 1500, p=[0.15, 0.15, 0.15, 0.55])
    labels = tags[:, None] == np.arange(3)
    frame = pd.DataFrame(rng.normal(size=labels.shape) + 3 * labels)
    frame.columns = [f"score_{name}" for name in names[:3]]
    frame.assign(tags=names[tags]).to_csv("tags.csv", index=False)
    marks = {f"label_{name}": labels[:, j].astype(int) for j, name in enumerate(names[:3])}
    frame.assign(**marks).to_csv("marks.csv", index=False)
    watched = []
    for name in ("tags", "marks"):
        cli(f"certify {name}.csv --task multilabel -r precision>=0.8 -o {name}.json")
        watched.append(cli(f"monitor {name}.json {name}.csv").stdout)
    assert gb.load("tags.json").table == gb.load("marks.json").table
    assert watched[0] == watched[1]


def test_names_decide_which_column_is_which(cli):
    labels, scores = binormal((600, 3))
    names = ["cat", "dog", "fox"]
    cert = gb.certify_multilabel(
        labels, pd.DataFrame(scores, columns=names), RECALL, average="label"
    )
    cert.save("cert.json")
    other = pd.DataFrame(scores, columns=["dog", "fox", "kitten"])
    other.add_prefix("score_").to_csv("new.csv", index=False)
    assert "kitten" in cli("apply cert.json new.csv", status=2).stderr
    for use in (cert.predict, lambda frame: gb.Monitor(cert).update(labels, frame)):
        with pytest.raises(gb.InputError, match="kitten"):
            use(other)


@pytest.mark.parametrize("function", [gb.certify_selective, gb.certify_multilabel])
def test_classes_that_may_count_from_1(function):
    labels = np.tile([1, 2, 3], 100)
    require = "accuracy >= 0.9" if function is gb.certify_selective else RECALL
    assert function(labels, np.eye(4)[labels], require).certified
    with pytest.raises(gb.InputError, match="classes="):
        function(labels, np.eye(4)[labels - 1], require)
    assert function(labels, np.eye(4)[labels - 1], require, classes=[1, 2, 3, 4]).certified


class Loader:
    batch_size = 8

    def __init__(self, array):
        self.batches = np.split(array, 5)

    def __iter__(self):
        return iter(self.batches)


def test_two_loaders_count_images():
    cert = gb.certify_multilabel(Loader(MASKS), Loader(LOGITS), "recall >= 0.8")
    assert cert.counts["rows"] == 40
    assert cert.threshold == gb.certify_multilabel(MASKS, LOGITS, "recall >= 0.8").threshold


def with_a_quarter_of_positives(value):
    labels, scores = ROWS
    return labels, np.where(labels & (np.cumsum(labels) % 4 == 0), value, scores)


def test_infinite_scores_are_scores(cli):
    labels, scores = with_a_quarter_of_positives(-np.inf)
    assert not gb.certify(labels, scores, RECALL).certified
    assert not gb.certify_multilabel(labels[:, None], scores[:, None], RECALL).certified
    pd.DataFrame({"score": scores, "label": labels}).to_csv("rows.csv", index=False)
    cli("certify rows.csv -r recall>=0.9", status=1)
    cert = gb.certify(*with_a_quarter_of_positives(np.inf), RECALL)
    assert cert.predict([-np.inf, np.inf]).tolist() == [False, True]
    cert.save("cert.json")
    assert gb.load("cert.json") == cert


def test_blank_scores_that_are_all_positives(cli):
    labels, scores = with_a_quarter_of_positives(np.nan)
    pd.DataFrame({"score": scores, "label": labels}).to_csv("rows.csv", index=False)
    assert "151 blank scores" in cli("certify rows.csv -r recall>=0.9", status=1).stderr
    cli("certify rows.csv -r recall>=0.6 -o cert.json")
    decided = cli("apply cert.json -", stdin="id,score\na,\nb,9\n").stdout
    assert decided == "id,score,decision\na,,0\nb,9,1\n"


def test_a_label_that_may_be_the_models_own(cli):
    labels, scores = ROWS
    columns = {"score": scores, "label": scores > 2, "ground_truth": labels}
    pd.DataFrame(columns).to_csv("rows.csv", index=False)
    assert "ground_truth" in cli("certify rows.csv -r recall>=0.9", status=2).stderr
    cli("certify rows.csv -r recall>=0.9 --label ground_truth")


@pytest.mark.parametrize("lower", [False, True])
def test_half_precision_scores_can_be_compared_with_the_threshold(lower):
    for seed in range(30):
        labels, scores = binormal(3000, seed)
        scores = ((-1 if lower else 1) * (scores + 9)).astype(np.float16)
        for cert in (
            gb.certify(labels, scores, "precision >= 0.9", lower_is_positive=lower),
            gb.certify_multilabel(
                labels.reshape(-1, 5), scores.reshape(-1, 5), RECALL, lower_is_positive=lower
            ),
        ):
            threshold = np.float16(cert.threshold)
            flagged = scores <= threshold if lower else scores >= threshold
            assert np.array_equal(flagged, cert.predict(scores))


def test_class_indices_with_ignored_ones():
    rng = np.random.default_rng(0)
    for shape in ((300,), (60, 5, 5)):
        indices = rng.integers(-1, 3, shape)
        marks = np.moveaxis(indices[..., None] == np.arange(3), -1, 1)
        scores = rng.normal(size=marks.shape) + 3 * marks
        spelt_out = np.where((indices < 0)[:, None], -1, marks)
        with warnings.catch_warnings(action="error"):
            cert = gb.certify_multilabel(indices, scores, RECALL, ignore=-1)
        assert cert.certified
        assert cert.table == gb.certify_multilabel(spelt_out, scores, RECALL, ignore=-1).table


def test_a_cap_on_misses_is_met_with_few_flags():
    labels, scores = binormal(5000, prevalence=0.25, shift=2)
    cert = gb.certify(labels, scores, "fn/(tp+fp+fn+tn) <= 0.05")
    assert cert.method == "order_statistics"
    assert 0.25 < cert.estimates["flagged"] < 0.35
