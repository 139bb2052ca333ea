"""A scikit-learn classifier whose threshold is certified."""

import copy
from typing import Any

import numpy as np

from guardband._certificate.migrations import pickles
from guardband._core import options as option_table
from guardband._core import validate
from guardband._core.arrays import as_column, same_length
from guardband._core.errors import InputError, listing, show
from guardband._core.labels import as_one_column, name_key
from guardband._core.requirements import Require
from guardband._evidence.rates import Rates
from guardband._evidence.rows import as_units
from guardband._evidence.sample_record import FIRST_ROWS
from guardband._evidence.source import Inputs
from guardband._explain.diagnosis import Refusal
from guardband._pipeline.assemble import revoke
from guardband._pipeline.certificate import Certificate
from guardband._stats import dependence
from guardband._stats.seeding import digest, generator
from guardband._tasks.binary import TASK, certify

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
    from sklearn.frozen import FrozenEstimator
    from sklearn.neighbors import NearestNeighbors
    from sklearn.preprocessing import StandardScaler
    from sklearn.utils import _safe_indexing, get_tags, indexable
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, column_or_1d
except ImportError as error:
    raise ImportError(
        "guardband.sklearn needs scikit-learn. Install it with: pip install 'scikit-learn>=1.6.1'"
    ) from error

__all__ = ["CertifiedThresholdClassifier"]

# The parameters that go to `certify` as they are, and the option that each of those of `fit` gives.
_OPTIONS = (
    *("require", "confidence", "maximize", "attempts", "seed", "costs", "shared"),
    *("sampled", "lowest_rate", "prevalence", "cap", *option_table.GRID),
)
_FIT_PARAMETERS = {
    "sample_weight": "weights",
    "groups": "units",
    "sampled": "sampled",
    "counts": "counts",
}
_FAILS_ON_ALL_ROWS = Refusal(
    "too_few_rows",
    "The threshold passed on the held-out rows, but not on all the rows, training ones too.",
)
_NEAR_COPIES = (
    "The rows are not independent: most come in sets of {} near-copies. Give fit the source of "
    "each as groups, and set cap to the most rows that one can have. A search or a pipeline passes "
    "groups on only after sklearn.set_config(enable_metadata_routing=True)."
)


def _offers(method: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), method))


class CertifiedThresholdClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Wrap a binary classifier, and predict with a threshold that `guardband.certify` found.

    A fitted model, given as a ``FrozenEstimator`` or with ``prefit=True``, is certified on all the
    rows passed to `fit`, which it must never have seen. It is copied, so fitting it again later
    changes nothing here. Any other is cloned and fitted on part of the rows, certified on the rest,
    and never refitted. Put preprocessing inside ``estimator``: steps before this one in a pipeline
    would be fitted on the held-out rows too.

    `predict` and the sign of `decision_function` follow the certified threshold, and so do the
    meta-estimators that use them. One that averages `predict_proba`, as soft voting does, makes a
    new model that no certificate covers: wrap that ensemble in this class instead.

    Parameters
    ----------
    estimator
        A classifier with ``predict_proba`` or ``decision_function``.
    require, confidence, maximize, costs, thresholds, fwer, starts, bound, attempts, seed
        As for `guardband.certify`.
    groups, shared
        The name or position of the column of ``X`` that holds each row's group. The promise then
        holds in every group, and each has its own threshold unless one is ``shared``.
    pos_label
        The positive class; by default ``classes_[1]``.
    holdout
        The share of rows held out for certifying. They are drawn at random, not stratified, as the
        guarantee needs independent rows.
    response_method
        ``"auto"`` prefers ``"predict_proba"`` to ``"decision_function"``.
    sampled, lowest_rate, prevalence, cap
        As for `guardband.certify`. `fit` takes the weights as ``sample_weight``, the units as
        ``groups``, each row's chance as ``sampled``, and ``counts``. Whole units are held out. The
        weights only shape the promise: to train on them too, fit the model yourself and pass it
        frozen.

    Attributes
    ----------
    certificate_, threshold_, estimator_, classes_
        If nothing was certified, ``certificate_.reason`` says why, and `predict` raises
        `guardband.NotCertifiedError`.

    References
    ----------
    As for `guardband.certify`.
    """

    # Routed weights and units must reach `fit`, or a pipeline would drop them unseen.
    __metadata_request__fit = dict.fromkeys(_FIT_PARAMETERS, True)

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
        sampled: str | None = None,
        prevalence: float | None = None,
        cap: float | None = None,
        attempts: int = 1,
        seed: int = 0,
        lowest_rate: float | None = None,
        costs: Any = None,
        thresholds: Any = None,
        fwer: str | None = None,
        starts: Any = None,
        bound: str | None = None,
        groups: str | int | None = None,
        shared: bool = False,
    ) -> None:
        self.estimator = estimator
        self.require = require
        self.confidence = confidence
        self.maximize = maximize
        self.pos_label = pos_label
        self.prefit = prefit
        self.holdout = holdout
        self.response_method = response_method
        self.sampled = sampled
        self.prevalence = prevalence
        self.cap = cap
        self.attempts = attempts
        self.seed = seed
        self.lowest_rate = lowest_rate
        self.costs = costs
        self.thresholds = thresholds
        self.fwer = fwer
        self.starts = starts
        self.bound = bound
        self.groups = groups
        self.shared = shared

    def fit(self, X: Any, y: Any, **params: Any) -> "CertifiedThresholdClassifier":
        """Fit the model unless it is fitted already, then certify on rows it has not seen."""
        by_row = {option: params.pop(name, None) for name, option in _FIT_PARAMETERS.items()}
        validate.unused(f"here, where only {', '.join(_FIT_PARAMETERS)} do", **params)
        asked = {name: getattr(self, name) for name in _OPTIONS}
        if by_row["weights"] is not None and self.cap is None:
            raise InputError("sample_weight needs a cap: the most that one row may count for.")
        if self.cap is not None and by_row["weights"] is None and by_row["units"] is None:
            raise InputError(
                "cap is set, but fit got no groups or sample_weight. A search or a pipeline passes "
                "them on only with routing: call sklearn.set_config(enable_metadata_routing=True)."
            )
        if by_row["sampled"] is not None:
            validate.unused("beside the chances given to fit", sampled=asked.pop("sampled"))
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        X, y = all_rows = indexable(X, y)
        held, by_row["groups"] = np.ones(len(y), dtype=bool), self._groups_in(X)
        by_row = {k: as_column(v, k) for k, v in by_row.items() if v is not None}
        same_length(y=y, **by_row)
        options = option_table.checked(asked | by_row)  # a mistake should show before a long fit
        TASK.specify(options, Inputs.from_arguments(y, np.zeros(len(y)), options))
        if self.prefit or isinstance(self.estimator, FrozenEstimator):
            check_is_fitted(self.estimator)
            model = copy.deepcopy(self.estimator)
        else:
            classes, codes = np.unique(y, return_inverse=True)
            _check_binary(classes)
            validate.unused("unless the model is fitted already", counts=by_row.get("counts"))
            if self.sampled is not None and Rates.parse(self.sampled).edges:
                raise InputError(
                    "Rates by score need the model that gave those scores. Pass it fitted."
                )
            held = self._held_out(X, codes, by_row.get("units"))
            train = np.flatnonzero(~held)
            model = clone(self.estimator).fit(_safe_indexing(X, train), y[train])
            X, y = _safe_indexing(X, np.flatnonzero(held)), y[held]
        classes = np.asarray(model.classes_)
        _check_binary(classes)
        positive = classes[1] if self.pos_label is None else self.pos_label
        if strays := [v for v in [positive, *np.unique(y)] if v not in classes.tolist()]:
            raise InputError(f"{show(strays[0])} is none of the classes {listing(classes)}.")
        column = classes.tolist().index(positive)
        method = self._method_of(model)
        asked["model"] = f"{type(model).__name__}.{method}, for the class {show(positive)}"
        scores = _scores(model, method, column, X)
        cert = certify(
            y == classes[column], scores, **asked, **{k: v[held] for k, v in by_row.items()}
        )
        # With few distinct scores there may be few possible data sets, too few for the draw of the
        # holdout to average out. So the threshold must then pass on all the rows as well.
        if cert.rule.usable and len(y) < len(all_rows[1]) and 2 * len(np.unique(scores)) <= len(y):
            every_score = _scores(model, method, column, all_rows[0])
            cert = _backstopped(cert, all_rows[1] == classes[column], every_score, asked | by_row)
        if "units" not in by_row and (copies := _near_copies(all_rows[0])):
            cert = revoke(cert, Refusal("dependent_rows", _NEAR_COPIES.format(copies)))
        self.certificate_ = cert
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
        flagged = self._flagged(_scores(self.estimator_, method, column, X), X)
        return self.classes_[np.where(flagged, column, 1 - column)]

    @_offers("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """The model's own probabilities."""
        check_is_fitted(self)
        return self.estimator_.predict_proba(X)

    def decision_function(self, X: Any) -> Any:
        """The score less the threshold, above 0 exactly where `predict` gives ``classes_[1]``.

        ``estimator_`` has the model's own scores.
        """
        check_is_fitted(self)
        method, column = self._response
        scores = _scores(self.estimator_, method, column, X)
        flagged, cert = self._flagged(scores, X), self.certificate_
        margins = scores.astype(np.float64) - (self.threshold_ or 0)
        for part in cert.parts if cert.rule.takes_groups else ():
            margins[_members(self._groups_in(X), part)] -= part.threshold or 0
        margins[flagged & (margins == 0)] = np.finfo(np.float64).tiny
        return margins if column == 1 else -margins

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(pickles.estimator_state(state))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        inner = get_tags(self.estimator).input_tags
        tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags

    def _groups_in(self, X: Any) -> Any:
        if self.groups is None:
            return None
        try:
            return as_column(as_one_column(_safe_indexing(X, self.groups, axis=1)), "groups")
        except (ValueError, IndexError, TypeError):
            raise InputError(
                f"groups must be the name or position of a column of X, not {show(self.groups)}."
            ) from None

    def _flagged(self, scores: Any, X: Any) -> Any:
        groups = self._groups_in(X) if self.certificate_.rule.takes_groups else None
        return self.certificate_.predict(scores, groups=groups)

    def _held_out(self, X: Any, codes: Any, units: Any) -> Any:
        """Which rows certify. They are drawn unit by unit, seeded by all the data."""
        unit = np.arange(len(codes)) if units is None else as_units(units, codes)
        assert unit is not None
        size = max(round((int(unit.max()) + 1) * validate.share(self.holdout, "holdout")), 1)
        rng = generator(validate.whole(self.seed, "seed"), codes, _digest_of(X))
        return np.isin(unit, rng.permutation(int(unit.max()) + 1)[:size])

    def _method_of(self, model: Any) -> str:
        known = ("predict_proba", "decision_function")
        asked = validate.one_of(self.response_method, "response_method", ("auto", *known))
        for method in known if asked == "auto" else [asked]:
            if hasattr(model, method):
                return method
        raise InputError(f"The estimator must give scores by {' or '.join(known)}, as asked for.")


def _backstopped(cert: Certificate, labels: Any, scores: Any, asked: dict[str, Any]) -> Certificate:
    """Training rows can only withhold a certificate here, never grant one."""
    for part in (part for part in cert.parts or [cert] if part.certified):
        asked = asked | {"thresholds": [part.threshold], "starts": None}
        check = certify(labels, scores, **asked)
        if not {each.name: each for each in check.parts}.get(part.name, check).certified:
            return revoke(cert, _FAILS_ON_ALL_ROWS)
    return cert


def _members(groups: Any, part: Certificate) -> Any:
    return np.array([name_key(group) == name_key(part.name) for group in groups.tolist()])


def _near_copies(X: Any) -> int | None:
    """Return how many near-copies the rows come in, if they are numbers and plainly do."""
    try:
        rows = np.asarray(X)[:FIRST_ROWS]
    except (ValueError, IndexError):  # rows of different lengths, or a sparse matrix
        return None
    if rows.ndim != 2 or rows.dtype.kind not in "biuf" or len(rows) < 200:
        return None
    rows = np.nan_to_num(rows[:, :100].astype(np.float64), posinf=0, neginf=0)
    rows = StandardScaler().fit_transform(rows)
    search = NearestNeighbors(n_neighbors=min(len(rows) // 10, 60), algorithm="brute").fit(rows)
    distances, _ = search.kneighbors(rows[:: len(rows) // 200])
    return dependence.size_of_clusters(distances[:, 1:])


def _digest_of(X: Any) -> str:
    """The same for an array, a list or a frame of the same numbers."""
    if hasattr(X, "tocsr"):
        X = X.tocsr()
        return digest(X.data, X.indices, X.indptr)
    try:
        rows = np.asarray(X)
    except ValueError:  # rows of different lengths
        rows = X
    if isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf":
        return digest(rows.astype(np.float64, copy=False))
    return digest(*(str(row.tolist() if isinstance(row, np.ndarray) else row) for row in rows))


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
