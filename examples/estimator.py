"""scikit-learn: fit on some rows, certify on the others, and predict with the threshold."""

from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from guardband.sklearn import CertifiedThresholdClassifier

data = load_breast_cancer()
diagnoses = data.target_names[data.target]
model = make_pipeline(StandardScaler(), LogisticRegression())

screen = CertifiedThresholdClassifier(model, "recall >= 0.9", pos_label="malignant")
print(screen.fit(data.data, diagnoses).certificate_)
print(screen.predict(data.data[-2:]))
