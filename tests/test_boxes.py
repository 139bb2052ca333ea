"""Boxes, against pycocotools and the counts on the KAIST files."""

import copy
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from objects import as_coco, drawn_boxes
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import real

import guardband as gb

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TRUTH, FOUND = drawn_boxes(200)
CERTIFY = "certify found.json --label truth.json --task boxes -r recall>=0.7 --cap 5 -o cert.json"


def certify(truth=TRUTH, found=FOUND, require="recall >= 0.7", **options):
    return gb.certify_boxes(truth, found, require, **{"cap": 5} | options)


def counts_at(threshold, truth, found, iou=0.5, **options):
    cert = certify(truth, found, "recall >= 0.01", thresholds=[threshold], iou=iou, **options)
    return tuple(gb.audit(truth, found, cert).table)[:3]


def write_coco(seed=0, prefix=""):
    truth, found = as_coco(*drawn_boxes(200, seed))
    for image in truth["images"]:
        image["clip"] = image["id"] // 2
    Path(f"{prefix}truth.json").write_text(json.dumps(truth))
    Path(f"{prefix}found.json").write_text(json.dumps(found))
    return truth, found


def write_yolo():
    for folder, images in (("labels", TRUTH), ("predicted", FOUND)):
        Path(folder).mkdir()
        for index, image in enumerate(images):
            low, high = np.hsplit(image["boxes"] / [2000, 1500, 2000, 1500], 2)
            table = np.c_[image["labels"], (low + high) / 2, high - low]
            if folder == "labels" or len(table):
                table = np.c_[table, image["scores"]] if "scores" in image else table
                np.savetxt(f"{folder}/{index}.txt", table)
    Path("labels/classes.txt").write_text("person\ncar\n")


@pytest.mark.parametrize("iou", [0.3, 0.5, 0.75])
def test_crowded_scenes_count_as_in_pycocotools(iou):
    rng = np.random.default_rng(0)

    def boxes(number):
        return [
            {
                "image_id": int(rng.integers(1, 25)),
                "category_id": int(rng.integers(1, 3)),
                "bbox": [*rng.integers(0, 12, 2).tolist(), *rng.integers(15, 25, 2).tolist()],
            }
            for _ in range(number)
        ]

    truth = as_coco(TRUTH[:30], FOUND[:30])[0] | {"info": {}}
    truth["annotations"] = [
        each | {"id": i + 1, "area": 1, "iscrowd": int(i % 9 == 0)}
        for i, each in enumerate(boxes(200))
    ]
    found = [each | {"score": round(rng.random(), 1)} for each in boxes(6000)]  # over 100 a class
    reference = COCO()
    reference.dataset = copy.deepcopy(truth)
    reference.createIndex()
    evaluator = COCOeval(reference, reference.loadRes(copy.deepcopy(found)), "bbox")
    evaluator.params.iouThrs, evaluator.params.maxDets = [iou], [10**6]
    evaluator.params.areaRng = [[0, 1e10]]
    evaluator.evaluate()
    images = list(filter(None, evaluator.evalImgs))
    scores = np.hstack([each["dtScores"] for each in images])
    matched, ignored = (np.hstack([e[k][0] for e in images]) > 0 for k in ("dtMatches", "dtIgnore"))
    objects = sum(not each["iscrowd"] for each in truth["annotations"])
    for threshold in (0.05, 0.85):
        kept = (scores >= threshold) & ~ignored
        right = (kept & matched).sum()
        expected = right, (kept & ~matched).sum(), objects - right
        assert counts_at(threshold, truth, found, iou) == expected


def test_kaist():
    files = real("objects/kaist_truth.json"), real("objects/kaist_detections.json")
    with pytest.raises(gb.InputError, match=r"images are not independent.*'folder'"):
        certify(*files)
    assert counts_at(0.5, *files, unused="folder") == (2226, 155, 3390 - 2226)
    assert counts_at(0.3, *files, unused="folder") == (2472, 421, 3390 - 2472)
    by_video = certify(*files, units="folder")
    assert "Of 3,390 objects in 2,252 images, 515 are found at no threshold" in by_video.notes[0]


def test_every_format_gives_one_certificate(cli):
    cert, coco = certify(), write_coco()
    write_yolo()
    for data in (coco, ("truth.json", "found.json"), ("labels", "predicted")):
        assert certify(*data).rule == cert.rule
        assert certify(*data).table == cert.table
    cli(CERTIFY)
    assert gb.load("cert.json").rule == cert.rule
    cli("certify predicted --label labels --task boxes -r recall>=0.7 --cap 5 -o yolo.json")
    assert gb.load("yolo.json").rule == cert.rule
    assert "skipped" not in cli("monitor yolo.json predicted --label labels --state s").output
    assert "skipped" in cli("monitor yolo.json predicted --label labels --state s").output
    assert "results file" in cli("apply yolo.json predicted", status=2).stderr


def test_empty_images_count():
    nothing = [{"boxes": []}] * 200
    for require in ("fp_per_unit <= 0.5", "clean_rate >= 0.7"):
        metric = require.split()[0]
        few, many = (
            certify(TRUTH + more, FOUND + more, require, thresholds=[1.5]).estimates[metric]
            for more in ([], nothing)
        )
        assert many == pytest.approx(few / 2 + (metric == "clean_rate") / 2)


@pytest.mark.parametrize("options", [[], ["--per-class"], ["--unit", "clip"]])
def test_the_commands(cli, options):
    _, found = write_coco()
    write_coco(1, "new_")
    assert "at IoU 0.6" in " ".join(cli(CERTIFY, "--iou 0.6", options).stdout.split())
    cert = gb.load("cert.json")
    cli(list(cert.source.command[1:]), "-o again.json")
    assert gb.load("again.json") == cert
    fresh = "cert.json new_found.json --label new_truth.json"
    audit = json.loads(cli("audit", fresh, "--json", status=None).stdout)
    assert audit["counts"]["units"] == (101 if "--unit" in options else 200)
    assert not {"specificity", "accuracy", "fpr", "npv"} & set(audit["estimates"])
    assert "No alarm" in cli("monitor", fresh).stdout
    cli("apply cert.json found.json -o kept.json")
    limits = cert.thresholds or dict.fromkeys((1, 2), cert.threshold)
    marked = [each | {"decision": each["score"] >= limits[each["category_id"]]} for each in found]
    assert json.loads(Path("kept.json").read_text()) == marked


def test_a_detector_that_stops_finding_raises_the_alarm():
    assert gb.Monitor(certify()).update(TRUTH, [{"boxes": []}] * 200)


def test_each_class_counts_every_image():
    truth, found = as_coco(TRUTH, FOUND)
    cert = certify(truth, found, "fp_per_unit <= 0.3", per_class=True)
    for part in cert.parts:
        own = [d["scores"][d["labels"] == part.name] for d in FOUND]
        kept = sum((scores >= part.threshold).sum() for scores in own)
        assert part.table.tp + part.table.fp == kept
        assert part.estimates["fp_per_unit"] == pytest.approx(part.table.fp / 200)
    assert list(certify(truth, found, per_class=True, classes=["car"]).thresholds) == [2]
    assert certify(per_class=True, classes=[2, 1, 10]).thresholds[10] is None


def test_frames_of_one_video(cli):
    truth, found = as_coco(*([each for each in data for _ in range(5)] for data in (TRUTH, FOUND)))
    videos = {image["file_name"]: (image["id"] - 1) // 5 for image in truth["images"]}
    for image in truth["images"]:
        image["video_id"] = videos[image["file_name"]]
    with pytest.raises(gb.InputError, match=r"not independent.*video_id"):
        certify(truth, found)
    Path("videos.csv").write_text("file,video\n" + "".join(f"{k},{v}\n" for k, v in videos.items()))
    for units in ("video_id", videos, list(videos.values()), "videos.csv:video"):
        cert = certify(truth, found, units=units, cap=25)
        assert cert.threshold == certify().threshold
    named = [each | {"video": np.int64(index // 2)} for index, each in enumerate(TRUTH)]
    assert certify(named, units="video").counts["units"] == 100
    with pytest.raises(gb.InputError, match="counts by video"):
        gb.audit(truth, found, cert)


def changed(records, change):
    return [each | change(each) for each in records]


def corners(record):
    x, y, width, height = record["bbox"]
    return {"bbox": [x, y, x + width, y + height]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: {"image_id": str(d["image_id"])}, "image ids that are not in the truth: '1'"),
        (lambda d: {"category_id": d["category_id"] - 1}, "category ids that are not in the truth"),
        (corners, "last two numbers were a corner"),
        (lambda d: {"bbox": np.add(d["bbox"], [20, 30, 0, 0])}, "first two numbers were a centre"),
        (lambda d: {"bbox": np.divide(d["bbox"], 2000)}, "shares of the image"),
        (lambda d: {"bbox": d["bbox"][:3]}, "Cannot read the detections"),
        (lambda d: {"score": None}, "blank or infinite"),
    ],
)
def test_bad_results(change, message):
    truth, found = as_coco(TRUTH, FOUND)
    with pytest.raises(gb.InputError, match=message):
        certify(truth, changed(found, change))


def test_other_bad_input(monkeypatch):
    truth, found = as_coco(TRUTH, FOUND)
    small = changed(truth["images"], lambda _: {"width": 260, "height": 300})
    in_corners = truth | {"annotations": changed(truth["annotations"], corners), "images": small}
    sizes = changed(
        FOUND, lambda d: {"boxes": d["boxes"] - d["boxes"][:, [0, 1] * 2] * [0, 0, 1, 1]}
    )
    for data, options, message in [
        ((in_corners, changed(found, corners)), {}, "boxes reach far outside"),
        ((TRUTH, sizes), {}, "negative width"),
        ((TRUTH, changed(FOUND, lambda d: {"labels": d["labels"] + 1})), {}, "one lower"),
        ((TRUTH, FOUND[1:]), {}, "200 images and the detections 199"),
        ((found, truth), {}, "not swapped"),
        ((FOUND, TRUTH), {}, "scores"),
        ((), {"require": "specificity >= 0.9"}, "Unknown metric"),
        ((), {"require": "tn/(tn+fp) >= 0.9"}, "Unknown metric"),
        ((), {"per_class": True}, "fixed beforehand"),
        ((), {"units": [1, 2]}, "one unit for each"),
        ((), {"cap": None}, "objects that one image counts for.*the most is 3"),
        ((), {"iou": 50}, "iou"),
    ]:
        with pytest.raises(gb.InputError, match=message):
            certify(*data, **options)
    with pytest.raises(gb.InputError, match="weights has no use"):
        gb.audit(TRUTH, FOUND, certify(), weights=np.ones(200))
    monkeypatch.setitem(sys.modules, "hotcoco", None)
    with pytest.raises(gb.InputError, match=r'pip install "guardband\[boxes\]"'):
        certify()


def test_bad_files(cli):
    write_coco()
    write_yolo()
    assert "--label" in cli(CERTIFY.replace("--label truth.json", ""), status=2).stderr
    assert "--label" in cli(CERTIFY.replace("--label", ""), status=2).stderr
    with pytest.raises(gb.InputError, match="5 numbers, not 6"):
        certify("labels", "labels")
    Path("predicted/new.txt").write_text("")
    with pytest.raises(gb.InputError, match="not in the truth: 'new'"):
        certify("labels", "predicted")


@pytest.mark.slow
def test_the_reports_have_a_froc_curve():
    from guardband._report import certificate_document

    cert = certify()
    sections = certificate_document.certificate_document(cert).sections()
    (picture,) = [p for s in sections for p in s.items if "model's curve" in getattr(p, "alt", "")]
    rule = picture.draw().lines[1].get_xydata()
    assert rule.tolist() == [[cert.table.fp / 200, cert.table.metric("recall")]]
    for shown in (cert, certify(*as_coco(TRUTH, FOUND), per_class=True)):
        assert "<img" in shown.report()
        assert "<img" in gb.audit(*drawn_boxes(200, 1), shown).report()
