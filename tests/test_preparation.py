"""Every method gets the same features, in `run` and in `predict`, and the table says which."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, normalize

import udabench
from support import cli, mean_accuracy, shifted, slow


class Spy(udabench.Method):
    name = "spy"
    tasks = []

    def fit(self, task):
        self.tasks.append(task)
        return lambda rows: rows[:, :1].abs().expand(-1, task.num_classes) + 1


def table(domain, units=1):
    features, labels = shifted(domain, width=8)
    return pd.DataFrame(features * units).add_prefix("f").assign(label=labels)


def seen(source, target, scale=None, **options):
    """The source's and the target's features, which must be the same in both commands."""
    udabench.import_features("own", "x", {"a": source, "b": target}, replace=True, **options)
    results = udabench.run(Spy, "own", tasks="a:b", seeds=1, jobs=1, scale=scale, redo=True)
    udabench.predict(Spy, source, target, scale=scale, **options)
    in_run, in_predict = ((task.source_features, task.target_features) for task in Spy.tasks[-2:])
    torch.testing.assert_close(in_run, in_predict, rtol=0, atol=0)
    return in_run[0].numpy(), in_run[1].numpy(), " ".join(results.tables()[0].notes)


def assert_same_rows(found, expected):
    """In any order."""
    np.testing.assert_allclose(*(rows[np.lexsort(rows.round(3).T)] for rows in (found, expected)), atol=1e-5)


@pytest.mark.parametrize(
    ("scale", "oracle", "note"),
    [
        (None, lambda source, rows: rows, "not scaled"),
        ("unit-rows", lambda source, rows: normalize(rows), "scaled to rows of unit length"),
        (
            "source",
            lambda source, rows: StandardScaler().fit(source).transform(rows),
            "standardised by the source",
        ),
        (
            "each-domain",
            lambda source, rows: StandardScaler().fit_transform(rows),
            "standardised in each domain",
        ),
    ],
)
def test_each_scale_is_scikit_learns(scale, oracle, note):
    *found, notes = seen(table(0), table(1), scale)
    source, target = (shifted(domain, width=8)[0] for domain in (0, 1))
    for rows, own in zip(found, (source, target), strict=True):
        assert_same_rows(rows, oracle(source, own))
    assert f"Features are {note}." in notes


def test_categories_and_gaps_are_encoded_and_filled_from_the_source_alone():
    source = table(0).assign(town=["x", "y", None] * 20, code=[5, 7] * 30)
    target = table(1).assign(town=["y", "new", "a", None] * 15, code=7)
    source.loc[:5, "f0"] = target.loc[:20, ["f0", "f1"]] = np.nan
    source.to_csv("a.csv", index=False)
    target.iloc[:, ::-1].to_csv("b.csv", index=False, na_rep="?")
    *found, notes = seen("a.csv", "b.csv", "source", categorical=["town", "code"])
    oracle = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), [f"f{n}" for n in range(8)]),
        (OneHotEncoder(categories=[["x", "y"], [5, 7]], handle_unknown="ignore"), ["town", "code"]),
    ).fit(source)
    for rows, own in zip(found, (source, target), strict=True):
        assert_same_rows(rows, oracle.transform(own))
    assert "one-hot by the source's categories, filled with the source's medians and standardised" in notes


@pytest.mark.parametrize("scale", ["auto", "each-domain"])
def test_a_saved_model_prepares_new_rows_as_it_did_its_target(scale):
    source, target = (table(n, [1e4, *[1] * 7]).assign(town=["x", "y", "z"] * 20) for n in (0, 1))
    target.loc[0, "f1"] = np.nan
    saved = udabench.predict("linear", source, target, categorical="town", scale=scale, save="m")
    target[:2].to_csv("new.csv", index=False)
    later = udabench.load_model("m").predict("new.csv")
    np.testing.assert_allclose(later.method_probabilities, saved.method_probabilities[:2], atol=1e-5)


@pytest.mark.parametrize("units", [[1e4, *[1] * 7], slow([1000] * 5 + [1] * 3), slow([1e-3, *[1] * 7])])
def test_columns_in_unlike_units_cost_no_method_anything(units, precision):
    methods = ["linear", "1nn", "auto", f"source-only:steps=30,precision={precision}", "target-supervised"]
    accuracy = {}
    for name, (own_units, scale) in {"alike": (1, "source"), "unlike": (np.array(units), None)}.items():
        udabench.import_features(name, "x", {d: table(n, own_units) for n, d in enumerate("ab")})
        results = udabench.run(methods, name, seeds=2, jobs=1, scale=scale)
        accuracy[name] = mean_accuracy(results)
        assert "Features are standardised by the source." in results.tables()[0].notes
    np.testing.assert_allclose(accuracy["unlike"], accuracy["alike"], atol=1.5)


def test_each_scale_has_a_table_of_its_own(toy):
    command = ["run", "1nn", "--suite", "toy", "--seeds", 1]
    cli(*command)
    cli(*command, "--scale", "unit-rows")
    assert "0 of 2 runs" in cli(*command, "--backbone", "made-up@unit-rows").stderr
    titles = [table.title.partition(":")[0] for table in udabench.report("toy").tables()]
    assert sorted(titles) == ["toy, made-up", "toy, made-up@unit-rows"]
    assert not any(record.outdated for record in udabench.report("toy").records)


def test_a_published_protocol_takes_its_features_as_they_are():
    units = np.array([1e4, *[1] * 7])
    udabench.import_features("office31", "x", {"dslr": table(0, units), "webcam": table(1, units)})
    results = udabench.run(Spy, "office31", tasks="dslr:webcam", seeds=1, jobs=1, redo=True)
    assert Spy.tasks[-1].source_features.max() > 1e4
    assert results.records[0].preparation == ""


@pytest.mark.parametrize(
    "file",
    [
        "office31-resnet50/dslr.npz",
        "office31-clip/dslr.npz",
        "feature-files/dslr_decaf.mat",
        "amazon-400/dvd_400.mat",
    ],
)
def test_a_networks_features_and_word_counts_are_not_taken_for_unlike_units(real_data, file):
    assert udabench.predict(Spy, real_data / file, real_data / file).model.preparation.scale == "none"


@pytest.mark.parametrize(("source", "target"), [([1, 2], [1.0, 2.0]), (["m", "f"], ["M", "F"])])
def test_a_category_is_known_however_a_domain_writes_it(source, target):
    known = pd.DataFrame({"u": 0.5, "kind": source * 3, "label": ["a", "b"] * 3})
    unknown = pd.DataFrame({"u": 0.5, "kind": [*target * 2, None]})
    assert udabench.predict("1nn", known, unknown, categorical="kind").labels[:4].tolist() == ["a", "b"] * 2


def test_categories_that_cannot_be_matched_are_reported(capsys):
    known = pd.DataFrame({"u": 0.5, "kind": ["red", "blue"] * 3, "label": ["a", "b"] * 3})
    udabench.predict("1nn", known, known.assign(kind="rot"), categorical="kind")
    assert "the target has none of those of feature 2" in " ".join(capsys.readouterr().err.split())
    with pytest.raises(udabench.UdabenchError, match="--similar-labels"):
        udabench.predict("1nn", known.assign(kind=["red", "RED", "blue"] * 2), known, categorical="kind")
