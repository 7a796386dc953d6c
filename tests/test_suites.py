from pathlib import Path

import numpy as np
import pytest

import udabench
from support import alike, cli, import_arrays, import_shifted, runs, shifted, write_tree
from udabench.datasets import catalog, classes
from udabench.datasets.feature_readers import read_gas, read_reviews
from udabench.features.finder import FeatureRequest
from udabench.plugins.registry import Registry
from udabench.suites import catalog as suite_catalog
from udabench.suites.known import known_suites
from udabench.suites.resolved import resolve


def load(suite, task, backbone=None):
    registry = Registry()
    resolved = resolve(known_suites(registry)[suite], [task], FeatureRequest(backbone), registry)
    return next(iter(resolved.tasks.values())).load()[0]


@pytest.mark.parametrize("name", [name for name, suite in Registry().suites.items() if suite.tasks])
def test_every_suite_runs_and_says_that_made_up_data_is_not_standard(name):
    registry = Registry()
    suite = registry.suites[name]
    dataset = registry.datasets[suite.dataset]
    features, labels = shifted(0, classes=len(dataset.classes) or 4, per_class=1)
    pair = suite.tasks[-1]
    arrays = {"features": np.abs(features), "labels": labels}
    import_arrays(dataset.name, alike(suite.domains(pair), arrays), suite.backbone)
    results = udabench.run("1nn", name, tasks=[":".join(pair)], seeds=1, jobs=1)
    assert getattr(results.records[0], "known_recall" if suite.split.target_only else "accuracy") == 100
    assert "Non-standard data" in results.format()
    assert {domain for task in suite.tasks for domain in suite.domains(task)} <= set(dataset.domain_names)


def test_partial_visda_keeps_six_classes_and_scores_by_class():
    features, labels = shifted(0, classes=12, per_class=2)
    arrays = {"features": features, "labels": labels}
    import_arrays("visda", alike(["train", "validation"], arrays))
    task = load("visda-partial", "real:synthetic")
    assert (task.num_classes, len(task.target_features)) == (12, 12)
    table = " ".join(cli("run", "1nn", "--suite", "visda-partial", "--jobs", 1).stdout.split())
    assert "mean per-class accuracy" in table
    assert "real has 12 rows of the suite's classes, not 28978" in table


def test_partial_office_home_ends_at_fork():
    assert Registry().suites["office-home-partial"].target_classes[-1] == "Fork"
    assert len(classes.DOMAINNET) == 345


def test_multi_source_pools_classes_by_name_and_tells_the_sources_apart():
    names = {"a": ["cat", "dog"], "b": ["Dog", "eel", "eel"], "c": ["cat", "eel"]}
    rows = {"cat": [1, 0], "dog": [0, 1], "eel": [5, 5]}
    import_arrays(
        "own", {d: {"features": [rows[n.lower()] for n in own], "labels": own} for d, own in names.items()}
    )
    task = load("own-multi", "a+b:c")
    assert task.source_labels.tolist() == [0, 1, 1, 2, 2]
    assert task.source_domains.tolist() == [0, 0, 1, 1, 1]
    assert load("own", "a:c").source_domains is None
    done = runs("1nn", "source-only:steps=30", "--suite", "own-multi", "--seeds", 1)
    assert [(run["source"], run["accuracy"]) for run in done] == [
        ("b+c", 100),
        ("a+c", 100),
        ("a+b", 100),
    ] * 2


def test_two_domains_have_no_multi_source_suite(toy):
    assert "toy-multi" not in known_suites(Registry())


def test_backbones_side_by_side_are_each_of_unit_length(home):
    udabench.add_dataset("own", write_tree("tree"))
    assert len(udabench.extract("pixels@4+pixels@8")) == 4
    both = load("own", "a:b", "pixels@4+pixels@8").source_features
    small = load("own", "a:b", "pixels@4").source_features
    np.testing.assert_allclose(both[:, :16], small / small.norm(dim=1, keepdim=True), rtol=1e-6)
    np.testing.assert_allclose(both[:, 16:].norm(dim=1), 1, rtol=1e-6)
    runs("1nn", "--suite", "own", "--backbone", "pixels@4+pixels@8", "--seeds", 1)
    assert len(udabench.report("own", backbone="pixels@4+pixels@8").records) == 2
    assert len(list(home.glob("feature_cache/*.h5"))) == 4


def test_other_rows_are_never_put_side_by_side():
    import_shifted("own")
    features, labels = shifted(0)
    turned = {"features": features[::-1], "labels": labels[::-1]}
    import_arrays("own", {"a": turned, "b": turned}, "turned")
    assert "same rows" in cli("run", "1nn", "--suite", "own", "--backbone", "made-up+turned", code=1).stderr


@pytest.mark.parametrize("scale", [1e-4, 1e4])
@pytest.mark.parametrize("width", [8, 3000])
def test_the_shared_recipe_learns_at_any_scale_and_width(scale, width):
    features, labels = shifted(0, width=width)
    predicted = udabench.predict(
        "source-only:steps=15,batch_size=32", (features * scale, labels), features * scale
    )
    assert (predicted.labels == labels).mean() > 0.9


def test_a_suite_of_ready_made_features_takes_no_others():
    import_shifted("office-caltech10", ["amazon", "dslr"])
    message = cli("run", "1nn", "--suite", "office-caltech10-surf", code=1).stderr
    assert "udabench import office-caltech10 --backbone surf" in message


def test_1nn_on_surf_gives_the_published_row(surf):
    records = udabench.run("1nn", "office-caltech10-surf", seeds=1, jobs=1).records
    published = "26.0 25.5 29.8 23.7 25.5 25.8 28.5 26.3 63.4 23.0 19.9 59.2"
    assert " ".join(f"{record.accuracy:.1f}" for record in records) == published
    assert not any(record.remarks for record in records)


def test_gas_lines_lose_their_concentration():
    Path("batch4.dat").write_bytes(b"1;10.0 1:0.5 2:-2 \r\n6;250.0 1:3 2:4e1 \r\n")
    features, gases = read_gas(Path())["batch4"]
    assert (features.tolist(), gases) == ([[0.5, -2], [3, 40]], ["ethanol", "toluene"])


def test_reviews_share_their_columns_and_keep_their_splits_apart():
    Path("dvd_train.svmlight").write_text("1 0:2\n-1 7:1\n")
    Path("dvd_test.svmlight").write_text("-1 4999:3\n")
    domains = read_reviews(Path())
    (train, labels), (test, _) = domains["dvd"], domains["dvd-test"]
    assert (train.shape, train[0, 0], test[0, 4999]) == ((2, 5000), 2, 3)
    assert labels.tolist() == ["positive", "negative"]


def store_before_it_was_built_in(monkeypatch, name, domains, as_images):
    @udabench.hookimpl
    def nothing():
        return []

    with monkeypatch.context() as earlier:
        for module, hook in ((catalog, "udabench_datasets"), (suite_catalog, "udabench_suites")):
            earlier.setattr(module, hook, nothing)
        if as_images:
            udabench.add_dataset(name, write_tree("tree", domains))
        else:
            import_shifted(name, domains)


@pytest.mark.parametrize(
    ("name", "domains", "as_images"),
    [
        ("pacs", ["art", "photo", "sketch"], True),
        ("pacs", ["a", "c", "p"], False),
        ("coil20", ["coil1", "coil2"], True),
        ("amazon-reviews", ["books", "dvd"], False),
        ("gas-drift", ["batch1", "batch10"], False),
    ],
)
def test_a_users_dataset_keeps_a_name_that_became_built_in(monkeypatch, name, domains, as_images):
    store_before_it_was_built_in(monkeypatch, name, domains, as_images)
    monkeypatch.setattr("udabench.datasets.fetching.download", lambda url, _: pytest.fail(f"tried {url}"))
    results = udabench.run("1nn", name, backbone="pixels" if as_images else None, seeds=1, jobs=1)
    assert {record.task for record in results.records} == {(s, t) for s in domains for t in domains if s != t}
    assert "a dataset of your own" in results.format()
    assert (f"{name}-multi" in known_suites(Registry())) == (len(domains) > 2)
    assert "of your own" in cli("data", "fetch", name, "--replace", code=1).stderr


def test_a_users_features_that_fit_a_new_suite_run_under_its_rules(monkeypatch):
    store_before_it_was_built_in(monkeypatch, "gas-drift", ["batch1", "batch2"], as_images=False)
    results = udabench.run("1nn", "gas-drift", seeds=1, jobs=1)
    assert [record.task for record in results.records] == [("batch1", "batch2")]
    assert "The features were imported" in results.format()
