import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

from support import make_task
from udabench_methods.baselines import Linear, OneNearestNeighbour


def test_linear_is_scikit_learns_logistic_regression():
    task = make_task(dtype=torch.float64)
    oracle = LogisticRegression(alpha=1 / Linear.c, tol=1e-9, max_iter=5000)
    oracle.fit(normalize(task.source_features), task.source_labels)
    probs = Linear().fit(task)(task.target_features).detach()
    np.testing.assert_allclose(probs, oracle.predict_proba(normalize(task.target_features)), atol=2e-3)


def test_1nn_is_scikit_learns_even_far_from_the_origin(monkeypatch):
    monkeypatch.setattr("udabench.blocks.classifiers._DISTANCES_AT_ONCE", 500)
    task = make_task()
    task.source_features.add_(5000)
    task.target_features.add_(5000)
    oracle = KNeighborsClassifier(1).fit(task.source_features.double(), task.source_labels)
    predicted = OneNearestNeighbour().fit(task)(task.target_features).argmax(1)
    np.testing.assert_array_equal(predicted, oracle.predict(task.target_features.double()))
