"""The model inside the pickled estimators, which look for it under this name."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


class FirstColumn(ClassifierMixin, BaseEstimator):
    """Its score is the first feature. It keeps nothing that depends on scikit-learn."""

    def fit(self, X, y):
        self.classes_ = np.unique(y).tolist()
        return self

    def decision_function(self, X):
        return np.asarray(X)[:, 0]
