"""MAPIE and BARGAIN. Each function returns its threshold, or None."""

import warnings

import BARGAIN
import numpy as np
from mapie import risk_control
from mapie.risk_control.risks import build_precision_ovr

DEFAULT = "bonferroni_holm"
PROCEDURES = (DEFAULT, "bonferroni", "fixed_sequence", "split_fixed_sequence")
_LEARNED_ON = 0.3


def fair_grid(unlabelled, metric):
    """100 quantiles of the scores: even for recall, and closer at the top for precision."""
    levels = np.arange(100) / 100 if metric == "recall" else 1 - np.geomspace(1, 1e-3, 100)
    return np.unique(np.quantile(unlabelled, levels, method="inverted_cdf"))


@np.errstate(all="ignore")
def binary(labels, scores, metric, target, procedure=DEFAULT, grid=None):
    options = {} if grid is None else {"list_predict_params": grid}
    peer = risk_control.BinaryClassificationController(
        lambda X: X, metric, target, fwer_method=procedure, **options
    )
    both, labels, start = np.c_[1 - scores, scores], labels.astype(int), 0
    with warnings.catch_warnings(action="ignore"):
        if procedure == "split_fixed_sequence":
            start = int(_LEARNED_ON * len(labels))
            peer.learn_fixed_sequence_order(both[:start], labels[:start], binary=True)
        return peer.calibrate(both[start:], labels[start:]).best_predict_param


def sets(labels, scores, metric, target, method):
    """Its rule for sets is score > threshold, so this returns the next float up."""
    labelled = labels.reshape(len(labels), -1).any(axis=1)
    if not labelled.all():  # it refuses such rows
        labels, scores = labels[labelled], scores[labelled]
    options = {"crc": {}, "rcps": {"rcps_bound": "wsr"}, "ltt": {}}[method]
    options |= {} if method == "crc" else {"confidence_level": 0.9}
    masks, labels = labels.ndim > 2, labels.astype(int)
    kind = "SemanticSegmentation" if masks else "MultiLabelClassification"
    peer = getattr(risk_control, f"{kind}Controller")(
        lambda X: X, metric, method, target, **options
    )
    with warnings.catch_warnings(action="ignore"):
        if masks:  # in batches of five, as all at once takes more than 8 GB
            for at in range(0, len(labels), 5):
                peer.compute_risks(scores[at : at + 5, None], labels[at : at + 5, None])
            peer.compute_best_predict_param()
        else:
            peer.calibrate(scores, labels)
    best = peer.best_predict_param[0]
    return None if best is None or np.isnan(best) else np.nextafter(best, 2)


@np.errstate(all="ignore")
def routing(labels, scores, target):
    """One threshold for the top score, which must give this precision in every class."""
    classes = np.arange(scores.shape[1])
    peer = risk_control.MultiClassificationLTTController(
        lambda X: X,
        risks=build_precision_ovr(classes),
        target_level=[target] * len(classes),
        classes=classes,
    )
    with warnings.catch_warnings(action="ignore"):
        return peer.calibrate(scores, labels).best_predict_param


@np.errstate(all="ignore")
def bargain(labels, scores, target, budget, cuts):
    """The score at its cut in the ranking. It also returns labelled positives from below that."""

    class Proxy(BARGAIN.Proxy):
        def get_preds_and_scores(self, indices, records):
            return np.ones(len(records)), scores[records]

    class Oracle(BARGAIN.Oracle):
        def get_pred(self, records, indices=None):
            return labels[records].astype(int)

    peer = BARGAIN.BARGAIN_P(Proxy(), Oracle(), delta=0.1, target=target, budget=budget, M=cuts)
    falling, step = np.argsort(scores)[::-1], len(scores) // cuts
    returned = np.isin(falling, peer.process(np.arange(len(scores))))
    cut = (np.append(returned, False).argmin() + 1) // step * step
    return scores[falling[cut - 1]] if cut else None
