"""Scores that point the wrong way or nowhere, and scores in which lower is positive."""

import warnings

import duckdb
import numpy as np
import pandas as pd
import pytest
from support import binormal

import guardband as gb

LABELS, SCORES = binormal(2000, shift=4)
SETS = binormal((400, 4))
GROUPS = np.tile(["a", "b"], 1000)


@pytest.mark.parametrize("require", ["fpr <= 0.01", "recall >= 0.9"])
@pytest.mark.parametrize(
    ("scores", "words"),
    [(-SCORES, "look reversed"), (np.random.default_rng(1).random(2000), "no better than chance")],
    ids=["reversed", "random"],
)
def test_a_useless_certificate_says_so_first(require, scores, words):
    with pytest.warns(UserWarning, match=words):
        cert = gb.certify(LABELS, scores, require)
    assert cert.certified
    for text in (" ".join(str(cert).split()), cert.report().partition("<body")[2]):
        assert text.index(words) < text.index("Certified")


def test_reversed_sets_and_groups():
    with pytest.warns(UserWarning, match="look reversed"):
        gb.certify_multilabel(SETS[0], -SETS[1], "recall >= 0.9")
    with pytest.warns(UserWarning, match="group 'b': The scores look reversed"):
        gb.certify(LABELS, np.where(GROUPS == "b", -SCORES, SCORES), "fpr <= 0.1", groups=GROUPS)


def test_a_useful_model_gets_no_warning():
    with warnings.catch_warnings(action="error"):
        for seed in range(50):
            for require in ("fpr <= 0.1", "recall >= 0.8", "precision >= 0.6"):
                assert not gb.certify(*binormal(500, seed, shift=1.5), require).warnings


CALLS = {
    "precision": lambda s, **o: gb.certify(LABELS, s * SCORES, "precision >= 0.95", **o),
    "pilot": lambda s, **o: gb.certify(LABELS, s * SCORES, "f1 >= 0.9", **o),
    "grid": lambda s, **o: gb.certify(
        LABELS, s * SCORES, "fpr <= 0.05", thresholds=[s * 1.0, s * 2.0, s * 3.0], **o
    ),
    "groups": lambda s, **o: gb.certify(LABELS, s * SCORES, "recall >= 0.9", groups=GROUPS, **o),
    "triage": lambda s, **o: gb.certify_triage(
        LABELS, s * SCORES, ["precision >= 0.98", "recall >= 0.99"], **o
    ),
    "selective": lambda s, **o: gb.certify_selective(LABELS, s * SCORES, "accuracy >= 0.9", **o),
    "sets": lambda s, **o: gb.certify_multilabel(SETS[0], s * SETS[1], "recall >= 0.9", **o),
    "labels": lambda s, **o: gb.certify_multilabel(
        SETS[0], s * SETS[1], "recall >= 0.8", average="label", **o
    ),
}


@pytest.mark.parametrize("kind", CALLS)
@pytest.mark.slow
def test_lower_is_positive_is_the_mirror_image(kind, tmp_path):
    usual, lower = CALLS[kind](1), CALLS[kind](-1, lower_is_positive=True)
    lower.save(tmp_path / "cert.json")
    lower = gb.load(tmp_path / "cert.json")
    labels, scores = SETS if usual.task == "multilabel" else (LABELS, SCORES)
    groups = {"groups": GROUPS} if kind == "groups" else {}
    assert usual.certified
    assert np.array_equal(lower.predict(-scores, **groups), usual.predict(scores, **groups))
    assert lower.estimates == usual.estimates
    assert "higher" not in str(lower)
    assert "<svg" in lower.report() or "image/svg" in lower.report()
    watches = gb.Monitor(usual), gb.Monitor(lower)
    for watch, sign in zip(watches, (1, -1), strict=True):
        watch.update(labels, sign * scores, **groups)
        watch.update(~labels, sign * scores, **groups)
    assert sorted(watches[0].alarms.values()) == sorted(watches[1].alarms.values()) != []
    if usual.task != "multilabel":
        rows = duckdb.from_df(pd.DataFrame({"s": -scores, "g": GROUPS}))
        found = rows.select(lower.sql("s", group="g" if groups else None)).fetchall()
        assert [each for (each,) in found] == usual.predict(scores, **groups).tolist()


def test_lower_is_positive_on_the_command_line(cli):
    pd.DataFrame({"distance": -SCORES, "label": LABELS}).to_csv("rows.csv", index=False)
    assert "--lower-is-positive" in cli("certify rows.csv --score distance -r fpr<=0.01").stdout
    assert (
        "or lower"
        in cli(
            "certify rows.csv --score distance -r fpr<=0.01 --lower-is-positive -o c.json"
        ).stdout
    )
    cli("apply c.json rows.csv -o out.csv")
    expected = gb.certify(LABELS, SCORES, "fpr <= 0.01").predict(SCORES)
    assert np.array_equal(pd.read_csv("out.csv").decision, expected)
    assert "No alarm" in cli("monitor c.json rows.csv").stdout
