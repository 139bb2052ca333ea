"""Writes tumours.csv: out-of-fold scores for the breast cancer set bundled with scikit-learn.

Data: Breast Cancer Wisconsin (Diagnostic), by W. Wolberg, O. Mangasarian, N. Street and W. Street,
UCI Machine Learning Repository, 1993, CC BY 4.0. Label 1 is a malignant tumour.

The model sees three of the thirty features, so that the choice of threshold matters. Out-of-fold
scores come from five slightly different models, which is enough for an example. For a certificate
that you will rely on, score held-out rows with the one model that you deploy.
"""

from pathlib import Path

from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

data = load_breast_cancer(as_frame=True)
features = data.data[["mean radius", "mean texture", "mean smoothness"]]
malignant = 1 - data.target
model = make_pipeline(StandardScaler(), LogisticRegression())
folds = StratifiedKFold(5, shuffle=True, random_state=0)
scores = cross_val_predict(model, features, malignant, cv=folds, method="predict_proba")[:, 1]

lines = [f"{score:.6f},{label}\n" for score, label in zip(scores, malignant, strict=True)]
Path(__file__).with_name("tumours.csv").write_text("score,label\n" + "".join(lines))
