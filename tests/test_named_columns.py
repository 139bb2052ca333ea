"""Frames and scikit-learn's outputs are paired as their names say."""

import numpy as np
import pytest
from kinds import ROW, SETS, made
from scipy.special import expit

import guardband as gb

pd = pytest.importorskip("pandas")

LABELS, SCORES = SETS
NAMES = np.array(["cat", "dog", "fox"])
FRAME = pd.DataFrame(SCORES, columns=NAMES).add_prefix("score_")


@pytest.mark.parametrize(
    "labels",
    [
        pd.DataFrame(LABELS, columns=NAMES).add_prefix("label_").iloc[:, ::-1],
        [NAMES[row].tolist() for row in LABELS],
        pd.Series([set(NAMES[row]) for row in LABELS]),
    ],
)
def test_labels_by_name(labels):
    cert = gb.certify_multilabel(labels, FRAME, "recall >= 0.9")
    assert (cert.threshold, cert.classes) == (made("rcps").threshold, tuple(NAMES))


def test_a_tag_with_no_column_is_named():
    with pytest.raises(gb.InputError, match="'eel' in row 1"):
        gb.certify_multilabel([["cat"], ["dog", "eel"]], FRAME[:2], "recall >= 0.9")


def test_classes_by_name():
    cert = gb.certify_selective(NAMES[SCORES.argmax(axis=1)], FRAME.iloc[:, ::-1], "accuracy>=0.9")
    assert cert.estimates == {"accuracy": 1, "accepted": 1}


def test_a_list_of_probabilities_for_each_label():
    each = [np.c_[expit(-column), expit(column)] for column in SCORES.T]
    cert = gb.certify_multilabel(LABELS, each, "recall >= 0.9")
    assert cert == gb.certify_multilabel(LABELS, expit(SCORES), "recall >= 0.9")
    assert (cert.predict(each) == cert.predict(expit(SCORES))).all()


def test_an_index_in_another_order_is_refused():
    with pytest.raises(gb.InputError, match="to_numpy"):
        gb.certify(pd.Series(ROW[0])[::-1], pd.Series(ROW[1]), "recall >= 0.9")
