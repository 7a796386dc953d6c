"""`AdaptedClassifier`."""

import pickle

import numpy as np
import pytest
import scipy.sparse
import sklearn
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import udabench
from support import shifted, write_method
from udabench import AdaptedClassifier

(SOURCE, LABELS), (TARGET, TRUTH) = shifted(0), shifted(1)
BOTH, DOMAINS = np.r_[SOURCE, TARGET], np.repeat([1, -2], 60)


@parametrize_with_checks([AdaptedClassifier(), AdaptedClassifier("spl")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", ["auto", "spl", "dann:steps=10,batch_size=16"])
def test_both_conventions_give_what_predict_gives_and_survive_pickling(method):
    expected = udabench.predict(method, (SOURCE, LABELS), TARGET).method_probabilities
    apart = AdaptedClassifier(method).fit(SOURCE, LABELS, X_target=scipy.sparse.csr_array(TARGET))
    together = clone(apart).fit(BOTH, np.r_[LABELS, np.full(60, -1)], sample_domain=DOMAINS)
    for classifier in (apart, together, pickle.loads(pickle.dumps(together))):
        np.testing.assert_allclose(classifier.predict_proba(TARGET), expected, atol=1e-5)


@pytest.mark.parametrize("hidden", [TRUTH, np.full(60, 9), np.full(60, None), np.full(60, np.nan)])
def test_the_targets_entries_of_y_are_never_read(hidden):
    expected = AdaptedClassifier("spl").fit(SOURCE, LABELS, X_target=TARGET)
    fitted = AdaptedClassifier("spl").fit(BOTH, np.r_[LABELS, hidden], sample_domain=DOMAINS)
    np.testing.assert_array_equal(fitted.classes_, [0, 1, 2, 3])
    np.testing.assert_array_equal(fitted.predict_proba(TARGET), expected.predict_proba(TARGET))


@pytest.mark.parametrize("routing", [False, True])
def test_in_a_pipeline_the_target_goes_through_the_earlier_steps(routing):
    key = "sample_domain" if routing else "adaptedclassifier__sample_domain"
    with sklearn.config_context(enable_metadata_routing=routing):
        pipeline = make_pipeline(StandardScaler(), AdaptedClassifier("standardise"))
        pipeline.fit(np.r_[SOURCE, TARGET + 50], np.r_[LABELS, np.full(60, -1)], **{key: DOMAINS})
        assert pipeline.score(TARGET + 50, TRUTH) > 0.85


def test_several_sources_are_told_apart():
    plugin = write_method("""
        assert task.source_domains.tolist() == [1] * 30 + [0] * 30 and len(task.target_features) == 60
        return lambda x: torch.ones(len(x), task.num_classes)
    """)
    classifier = AdaptedClassifier("mine", plugins=[plugin])
    classifier.fit(BOTH, np.r_[LABELS, TRUTH], sample_domain=np.repeat([7, 2, -1, -3], 30))
    assert classifier.predict(TARGET).shape == (60,)


def test_masked_labels_without_sample_domain_are_warned_of():
    with pytest.warns(UserWarning, match="pass sample_domain"):
        AdaptedClassifier("1nn").fit(BOTH, np.r_[LABELS, np.full(60, -1)])


def test_a_target_that_a_pipeline_would_not_transform_is_refused():
    pipeline = make_pipeline(StandardScaler(), AdaptedClassifier("1nn"))
    unrouted = sklearn.config_context(enable_metadata_routing=False)  # importing skada turns routing on
    with unrouted, pytest.raises(ValueError, match="would not transform X_target"):
        pipeline.fit(SOURCE, LABELS, adaptedclassifier__X_target=TARGET)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline.set_params(transform_input=["X_target"]).fit(SOURCE, LABELS, X_target=TARGET)
    assert pipeline.score(TARGET, TRUTH) > 0.7


def test_masked_rows_are_not_scored_and_a_mask_is_no_sample_domain():
    masked = np.r_[LABELS, np.full(60, -1)]
    classifier = AdaptedClassifier("1nn").fit(BOTH, masked, sample_domain=DOMAINS)
    assert classifier.score(BOTH, masked, sample_domain=DOMAINS) == 1
    with pytest.raises(ValueError, match="negative for the target"):
        classifier.fit(BOTH, masked, sample_domain=DOMAINS < 0)
