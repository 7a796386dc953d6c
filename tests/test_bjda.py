import numpy as np
import pytest
import scipy.stats
import torch

from support import make_task
from udabench import Batch
from udabench_methods.bjda import Bjda


def test_the_dynamic_margin_is_equation_8_row_by_row():
    task = make_task(dtype=torch.float64)
    model = Bjda().new_model(task)
    source = Batch(model, task.source_features[:45], {"labels": task.source_labels[:45]})  # class 3 is absent
    target = Batch(model, task.target_features, {})
    with torch.no_grad():
        prototypes = [source.embedding[source.labels == label].mean(0) for label in range(3)]
        terms = []
        for batch, labels in ((source, source.labels), (target, target.probs.argmax(1))):
            for row, probs, label in zip(batch.embedding, batch.probs, labels, strict=True):
                gaps = [np.linalg.norm(row - prototype) for prototype in prototypes]
                if label < 3:
                    terms.append(max(0, gaps.pop(label) - min(gaps) + scipy.stats.entropy(probs)))
        assert Bjda().margin_loss(source, target, torch.ones(64, dtype=torch.bool)).item() == pytest.approx(
            np.mean(terms)
        )
