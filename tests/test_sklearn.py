import subprocess
import sys

import joblib
import numpy as np
import pytest
import sklearn
from first_column import FirstColumn
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import binormal, tolerated

import guardband as gb
from guardband.sklearn import CertifiedThresholdClassifier

Y, X = binormal(2000)
X = X[:, None]
PRECISE = "precision >= 0.9"


@parametrize_with_checks(
    # The checks fit on a handful of rows, which can certify only a very weak promise.
    [
        CertifiedThresholdClassifier(
            LogisticRegression(), "flagged >= 0.5", confidence=0.01, maximize="accuracy"
        )
    ],
    # As for scikit-learn's own classifiers with a tuned threshold.
    expected_failed_checks=lambda _: {"check_classifiers_train": "the threshold is not 0.5"},
)
def test_estimator_checks(estimator, check):
    check(estimator)


class Remembering(LogisticRegression):
    def fit(self, X, y):
        self.seen_ = set(X[:, 0])
        return super().fit(X, y)

    def predict_proba(self, X):
        assert self.seen_.isdisjoint(X[:, 0])
        return super().predict_proba(X)


def test_it_certifies_on_held_out_rows_and_does_not_refit():
    model = CertifiedThresholdClassifier(Remembering(), PRECISE).fit(X, Y)
    assert (len(model.estimator_.seen_), model.certificate_.counts["rows"]) == (1400, 600)


@pytest.mark.slow
def test_the_promise_holds_for_a_model_that_memorises():
    failed = 0
    for seed in range(200):
        labels, scores = binormal(300, seed, 0.5, 0)  # no rule has a precision above 0.5
        model = CertifiedThresholdClassifier(DecisionTreeClassifier(), "precision >= 0.501")
        failed += model.fit(scores[:, None], labels).certificate_.certified
    assert failed / 200 <= tolerated(0.1, 200)


@pytest.mark.parametrize("frozen", [True, False])
def test_a_fitted_model_is_left_alone(frozen):
    base = LogisticRegression().fit(X[:500], Y[:500])
    model = CertifiedThresholdClassifier(
        FrozenEstimator(base) if frozen else base, PRECISE, prefit=not frozen
    )
    model = (clone(model) if frozen else model).fit(X[500:], Y[500:])
    assert model.threshold_ == gb.certify(Y[500:], base.predict_proba(X[500:]), PRECISE).threshold


@pytest.mark.slow
def test_string_labels_and_decision_function_in_a_pipeline_and_a_new_process(tmp_path):
    words = np.where(Y, "fraud", "ok")
    inner = make_pipeline(StandardScaler(), LinearSVC())
    certified = CertifiedThresholdClassifier(inner, PRECISE, pos_label="fraud")
    model = make_pipeline(FunctionTransformer(np.asarray), certified).fit(X, words)
    assert np.mean(words[model.predict(X) == "fraud"] == "fraud") > 0.9
    joblib.dump((model, X, model.predict(X)), tmp_path / "model")
    code = "import joblib; m, X, y = joblib.load('model'); assert (m.predict(X) == y).all()"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_predict_raises_when_nothing_is_certified():
    model = CertifiedThresholdClassifier(LogisticRegression(), PRECISE).fit(X[:40], Y[:40])
    with pytest.raises(gb.NotCertifiedError, match="Too few rows"):
        model.predict(X)


@pytest.mark.parametrize("meta", [OneVsRestClassifier, MultiOutputClassifier, ClassifierChain])
def test_meta_estimators_decide_by_the_certified_threshold(meta):
    labels, scores = binormal((3000, 3), prevalence=0.15, shift=1.2)
    model = meta(CertifiedThresholdClassifier(LogisticRegression(), "recall >= 0.95"))
    flagged = model.fit(scores, labels.astype(int)).predict(scores) == 1
    assert np.array_equal(flagged[:, 0], model.estimators_[0].predict(scores) == 1)
    assert flagged[labels].mean() > 0.95


def test_refitting_the_callers_model_changes_nothing():
    base = LogisticRegression().fit(X[:500], Y[:500])
    model = CertifiedThresholdClassifier(base, PRECISE, prefit=True).fit(X[500:], Y[500:])
    before = model.predict(X)
    base.fit(X, ~Y)
    assert np.array_equal(model.predict(X), before)


def test_routed_weights_are_never_dropped():
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        model = make_pipeline(scaler, CertifiedThresholdClassifier(LogisticRegression(), PRECISE))
        with pytest.raises(gb.InputError, match="sample_weight needs a cap"):
            model.fit(X, Y, sample_weight=np.ones(len(Y)))


def test_the_options_of_certify_give_its_certificate():
    labels, scores = binormal(3000)
    site, chances = np.arange(3000) % 2, np.where(labels, 1, 0.5)
    X, frozen = np.column_stack([scores, site]), FirstColumn().fit(scores[:, None], labels)
    for options, by_row in [
        ({"thresholds": [1.0, 1.5, 2.0], "fwer": "fixed_sequence", "starts": [2]}, {}),
        ({"costs": {"miss": 5, "false_alarm": 1}}, {}),
        ({"lowest_rate": 0.5}, {"sampled": chances}),
        ({}, {"counts": site + 1}),
    ]:
        model = CertifiedThresholdClassifier(frozen, "ppv >= 0.7", prefit=True, **options)
        expected = gb.certify(labels, scores, "ppv >= 0.7", **options, **by_row)
        assert model.fit(X, labels, **by_row).threshold_ == expected.threshold is not None
    for shared in (False, True):
        model = CertifiedThresholdClassifier(frozen, "recall >= 0.8", prefit=True, groups=1)
        model.set_params(shared=shared).fit(X, labels)
        expected = gb.certify(labels, scores, "recall >= 0.8", groups=site, shared=shared)
        flagged = expected.predict(scores, groups=None if shared else site)
        assert (model.predict(X) == flagged).all()
        assert ((model.decision_function(X) > 0) == flagged).all()
