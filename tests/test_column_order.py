"""Names decide which column is which, in every task."""

import numpy as np
import pandas as pd
import pytest
from kinds import TIERS
from scipy.special import softmax

import guardband as gb


def classified(names, seed=0):
    rng = np.random.default_rng(seed)
    indices = rng.integers(len(names), size=1500)
    logits = rng.normal(size=(1500, len(names))) + 2.5 * np.eye(len(names))[indices]
    return indices, pd.DataFrame(softmax(logits, axis=1), columns=names)


MAIL, PETS = np.array(["ham", "spam"]), np.array(["fox", "cat", "dog"])
SIDES, SITES = ["precision >= 0.9", "npv >= 0.9"], np.arange(1500) % 2


@pytest.mark.parametrize(
    ("function", "require", "options"),
    [
        (gb.certify, "precision >= 0.9", {}),
        (gb.certify, "precision >= 0.9", {"groups": SITES}),
        (gb.certify, "precision >= 0.9", {"groups": SITES, "shared": True}),
        (gb.certify_triage, SIDES, {}),
        (gb.certify_selective, "accuracy >= 0.98", {}),
        (gb.certify_selective, "precision >= 0.9", {}),
    ],
)
def test_a_frame_may_come_in_another_order(function, require, options, tmp_path):
    function(*classified(MAIL), require, **options).save(tmp_path / "cert.json")
    cert, (labels, frame) = gb.load(tmp_path / "cert.json"), classified(MAIL, 1)
    swapped, groups = frame[["spam", "ham"]], {"groups": options.get("groups")}
    assert (cert.predict(swapped, **groups) == cert.predict(frame.to_numpy(), **groups)).all()
    assert gb.audit(labels, swapped, cert, **groups) == gb.audit(labels, frame, cert, **groups)
    assert not gb.Monitor(cert).update(labels, swapped, **groups)


@pytest.mark.parametrize("header", [["spam", "ham"], ["probSpam", "probHam"], ["spam", "not_spam"]])
def test_the_positive_column_is_found_by_its_name(header):
    indices, frame = classified(MAIL)
    asked = {"require": "precision >= 0.9", "pos_label": "spam"}
    expected = gb.certify(MAIL[indices], frame.to_numpy(), **asked)
    swapped = frame[["spam", "ham"]]
    cert = gb.certify(MAIL[indices], swapped.set_axis(header, axis=1), **asked)
    assert cert.threshold == expected.threshold
    assert (expected.predict(swapped) == expected.predict(frame["spam"])).all()


@pytest.mark.parametrize("average", ["row", "label"])
def test_sets_of_labels_in_another_order(cli, average):
    cert = gb.certify_multilabel(*classified(PETS), "recall >= 0.8", average=average)
    indices, frame = classified(PETS, 1)
    moved, marks = frame[["cat", "dog", "fox"]], pd.get_dummies(PETS[indices])
    assert (cert.predict(moved) == cert.predict(frame)[:, [1, 2, 0]]).all()
    expected = gb.audit(indices, frame, cert)
    for labels in (indices, PETS[indices], marks):
        assert gb.audit(labels, moved, cert) == expected
    with pytest.raises(gb.InputError, match="in the order"):
        gb.audit(marks.to_numpy(), moved, cert)

    cert.save("cert.json")
    printed = []
    for scores in (frame, moved):
        table = scores.add_prefix("score_").join(marks.add_prefix("label_") * 1)
        table.to_csv("new.csv", index=False)
        printed.append(cli("audit cert.json new.csv", status=None).stdout)
        cli("apply cert.json new.csv -o out.csv")
        assert (pd.read_csv("out.csv")["decision_fox"] == cert.predict(frame)[:, 0]).all()
    assert printed[0] == printed[1] != ""


def test_routing_a_file_in_another_order(cli):
    indices, frame = classified(PETS)
    cert = gb.certify_selective(indices, frame, "precision >= 0.97")
    cert.save("cert.json")
    frame.iloc[:, ::-1].add_prefix("score_").to_csv("new.csv", index=False)
    cli("apply cert.json new.csv -o out.csv")
    found = pd.read_csv("out.csv")
    assert (found["decision"] == cert.predict(frame)).all()
    assert (found["answer"] == frame.idxmax(axis=1))[found["decision"] == 1].all()


@pytest.mark.parametrize(
    ("function", "task", "require"),
    [
        (gb.certify_multilabel, "multilabel", "recall>=0.9"),
        (gb.certify_selective, "selective", "accuracy>=0.97"),
    ],
)
def test_class_names_with_bare_scores(cli, function, task, require):
    indices, frame = classified(PETS)
    labels, scores = PETS[indices], frame.to_numpy()
    expected = function(labels, frame, require).threshold
    with pytest.raises(gb.InputError, match="classes="):
        function(labels, scores, require)
    assert function(labels, scores, require, classes=PETS).threshold == expected
    in_order = frame[sorted(PETS)].to_numpy()
    assert function(labels, in_order, require).threshold == expected
    assert function(labels, -in_order, require, lower_is_positive=True).threshold == -expected

    np.savez("pets.npz", labels=labels, scores=scores)
    command = f"certify pets.npz --task {task} -r {require} -o cert.json"
    assert "--classes" in cli(command, status=2).stderr
    cli(command, "--classes fox,cat,dog")
    assert gb.load("cert.json").threshold == expected


RIGHT = pd.DataFrame(TIERS[0] * 1, columns=["small", "medium", "large"]).add_prefix("correct_")
SURE = pd.DataFrame(TIERS[1], columns=["small", "medium"]).add_prefix("confidence_")
ACCURACY = "accuracy>=0.85"


@pytest.mark.filterwarnings("ignore:These look like the rows")
@pytest.mark.parametrize("tiers", [["small", "large"], ["small", "medium", "large"]])
def test_the_tier_with_no_confidence_is_the_last(cli, tiers):
    right, sure = RIGHT[[f"correct_{tier}" for tier in tiers]], SURE.iloc[:, : len(tiers) - 1]
    expected = gb.certify_cascade(right, sure, ACCURACY)
    backwards = right.iloc[:, ::-1]
    assert gb.certify_cascade(backwards, sure.squeeze(), ACCURACY) == expected
    sure.join(backwards).to_csv("tiers.csv", index=False)
    cli("certify tiers.csv --task cascade -o cert.json -r", ACCURACY)
    assert gb.load("cert.json").rule == expected.rule

    moved = sure.iloc[:, ::-1]
    assert gb.audit(backwards, moved, expected) == gb.audit(right, sure, expected)
    assert expected.sql(list(moved)) == expected.sql(list(sure))
    expected.save("python.json")
    moved.join(backwards).to_csv("moved.csv", index=False)
    for name in ("cert.json", "python.json"):
        cli("apply", name, "moved.csv -o out.csv")
        assert (pd.read_csv("out.csv")["tier"] == expected.predict(moved)).all()
        cli("monitor", name, "moved.csv")


def test_named_costs_reveal_tiers_out_of_order():
    right, costs = RIGHT[["correct_large", "correct_small"]], {"small": 1, "large": 50}
    with pytest.raises(gb.InputError, match="confidence_small"):
        gb.certify_cascade(right, TIERS[1][:, 0], ACCURACY, costs=costs)
    assert gb.certify_cascade(right, SURE["confidence_small"], ACCURACY, costs=costs).certified
