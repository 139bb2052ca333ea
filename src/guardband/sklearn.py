"""A scikit-learn classifier whose threshold is certified."""

from typing import Any

import numpy as np

from guardband._base import options
from guardband._base.errors import InputError, listing, show
from guardband._data.requirements import Require
from guardband._stats.seeding import generator
from guardband._tasks.binary import certify

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
    from sklearn.frozen import FrozenEstimator
    from sklearn.utils import _safe_indexing, get_tags, indexable
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, column_or_1d
except ImportError as error:
    raise ImportError(
        "guardband.sklearn needs scikit-learn. Install it with: pip install 'scikit-learn>=1.6.1'"
    ) from error

__all__ = ["CertifiedThresholdClassifier"]


def _offers(method: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), method))


class CertifiedThresholdClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Wrap a binary classifier, and predict with a threshold that `guardband.certify` found.

    A fitted model, given as a ``FrozenEstimator`` or with ``prefit=True``, is certified on all the
    rows passed to `fit`, which it must never have seen. Any other is cloned and fitted on part of
    the rows, certified on the rest, and never refitted. Put preprocessing inside ``estimator``:
    steps before this one in a pipeline would be fitted on the held-out rows too.

    Parameters
    ----------
    estimator
        A classifier with ``predict_proba`` or ``decision_function``.
    require, confidence, maximize, seed
        As for `guardband.certify`.
    pos_label
        The positive class; by default ``classes_[1]``.
    holdout
        The share of rows held out for certifying. They are drawn at random, not stratified, as the
        guarantee needs independent rows.
    response_method
        ``"auto"`` prefers ``"predict_proba"`` to ``"decision_function"``.

    Attributes
    ----------
    certificate_, threshold_, estimator_, classes_
        If nothing was certified, ``certificate_.reason`` says why, and `predict` raises
        `guardband.NotCertifiedError`.
    """

    def __init__(
        self,
        estimator: Any,
        require: Require,
        *,
        confidence: float = 0.9,
        maximize: str | None = None,
        pos_label: Any = None,
        prefit: bool = False,
        holdout: float = 0.3,
        response_method: str = "auto",
        seed: int = 0,
    ) -> None:
        self.estimator = estimator
        self.require = require
        self.confidence = confidence
        self.maximize = maximize
        self.pos_label = pos_label
        self.prefit = prefit
        self.holdout = holdout
        self.response_method = response_method
        self.seed = seed

    def fit(self, X: Any, y: Any) -> "CertifiedThresholdClassifier":
        """Fit the model unless it is fitted already, then certify on rows it has not seen."""
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        X, y = indexable(X, y)
        if self.prefit or isinstance(self.estimator, FrozenEstimator):
            check_is_fitted(self.estimator)
            model = self.estimator
        else:
            classes, codes = np.unique(y, return_inverse=True)
            _check_binary(classes)
            size = max(round(len(y) * options.share(self.holdout, "holdout")), 1)
            order = generator(options.whole(self.seed, "seed"), codes).permutation(len(y))
            held, train = np.sort(order[:size]), np.sort(order[size:])
            model = clone(self.estimator).fit(_safe_indexing(X, train), y[train])
            X, y = _safe_indexing(X, held), y[held]
        classes = np.asarray(model.classes_)
        _check_binary(classes)
        positive = classes[1] if self.pos_label is None else self.pos_label
        if strays := [v for v in [positive, *np.unique(y)] if v not in classes.tolist()]:
            raise InputError(f"{show(strays[0])} is none of the classes {listing(classes)}.")
        column = classes.tolist().index(positive)
        method = self._method_of(model)
        self.certificate_ = certify(
            y == classes[column],
            _scores(model, method, column, X),
            self.require,
            confidence=self.confidence,
            maximize=self.maximize,
            seed=self.seed,
            model=f"{type(model).__name__}.{method}, for the class {show(positive)}",
        )
        self.estimator_, self.classes_, self._response = model, classes, (method, column)
        self.threshold_ = self.certificate_.threshold
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(model, name):
                setattr(self, name, getattr(model, name))
        return self

    def predict(self, X: Any) -> Any:
        """The positive class where the score reaches the certified threshold."""
        check_is_fitted(self)
        method, column = self._response
        flagged = self.certificate_.predict(_scores(self.estimator_, method, column, X))
        return self.classes_[np.where(flagged, column, 1 - column)]

    @_offers("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """The model's own probabilities."""
        check_is_fitted(self)
        return self.estimator_.predict_proba(X)

    @_offers("decision_function")  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        """The model's own scores, not shifted by the threshold."""
        check_is_fitted(self)
        return self.estimator_.decision_function(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        inner = get_tags(self.estimator).input_tags
        tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags

    def _method_of(self, model: Any) -> str:
        known = ("predict_proba", "decision_function")
        asked = options.one_of(self.response_method, "response_method", ("auto", *known))
        for method in known if asked == "auto" else [asked]:
            if hasattr(model, method):
                return method
        raise InputError(f"The estimator must give scores by {' or '.join(known)}, as asked for.")


def _scores(model: Any, method: str, column: int, X: Any) -> Any:
    scores = np.asarray(getattr(model, method)(X))
    if scores.ndim == 2 and scores.shape[1] == 2:
        return scores[:, column]
    return scores if column == 1 else -scores


def _check_binary(classes: Any) -> None:
    if len(classes) != 2:
        raise InputError(
            f"Only binary classification is supported. Found {len(classes)} class(es): "
            f"{listing(classes)}. For more classes use certify_selective."
        )
