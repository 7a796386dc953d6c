"""The trust report, calibrated confidence, and the page."""

import csv
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

import udabench
from support import cli, shifted, write_image, write_method, write_tree

SEEDS = pytest.mark.parametrize("seed", range(3))


def domains(seed, spread=1.0, rows=600):
    """Four classes, and a target of the same kind."""
    random = np.random.default_rng(seed)
    centres, labels = random.normal(size=(4, 10)), np.arange(rows) % 4
    source, target = centres[labels] + spread * random.normal(size=(2, rows, 10))
    return (source, labels), target, labels


@SEEDS
@pytest.mark.parametrize("method", ["auto", "1nn", "source-only:steps=50,batch_size=32"])
def test_without_a_shift_confidence_is_the_chance_of_being_right(seed, method):
    source, target, truth = domains(seed, spread=1.6, rows=1000)
    predictions = udabench.predict(method, source, target)
    right, confidence, trust = predictions.labels == truth, predictions.confidence, predictions.trust
    assert trust.shift == 0
    assert abs(trust.accuracy - 100 * right.mean()) < 7
    gaps = np.bincount((10 * confidence).astype(int), confidence - right)
    assert abs(gaps).sum() / len(right) < 0.1
    assert trust.unlike_source < 40


@SEEDS
def test_a_target_that_the_source_says_nothing_about_is_warned_of(seed, capsys):
    source, _, _ = domains(seed, spread=0.3)
    _, target, _ = domains(seed + 10, spread=1.0)
    predictions = udabench.predict("linear", source, target + 2)
    assert predictions.method_probabilities.max(1).mean() > 0.75
    assert predictions.confidence.mean() < 0.62
    assert predictions.unlike_source.mean() > 0.9
    assert f"Warning: {predictions.trust.warning}" in capsys.readouterr().err


@SEEDS
def test_a_shift_that_adapting_undoes_is_reported_without_a_warning(seed):
    source, target, truth = domains(seed, spread=0.5)
    predictions = udabench.predict("auto", source, target + np.random.default_rng(seed).normal(0, 2, 10))
    trust = predictions.trust
    assert np.mean(predictions.labels == truth) > 0.95
    assert (trust.shift > 0.2, trust.changed > 30, trust.warning) == (True, True, None)
    np.testing.assert_allclose(list(trust.shares.values()), 0.25, atol=0.05)


def test_auto_changes_no_row_if_only_the_shares_differ_and_says_which_classes_it_never_gave():
    source, target, truth = domains(0, spread=0.3)
    trust = udabench.predict("auto", source, target[truth < 3]).trust
    assert (trust.shift, trust.changed, trust.findings()["Never predicted"]) == (0, 0, "3")


@SEEDS
def test_a_row_unlike_the_source_is_flagged_also_alone_and_by_a_saved_model(seed):
    source, target, _ = domains(seed)
    target[7] = np.random.default_rng(seed).normal(0, 6, 10)
    predictions = udabench.predict("linear", source, target, save="m.safetensors")
    assert (predictions.unlike_source[7], predictions.confidence[7] < 0.5) == (True, True)
    model = udabench.load_model("m.safetensors")
    assert model.predict(target[7:8]).unlike_source.tolist() == [True]


def test_a_saved_model_holds_no_row_of_either_domain():
    source, target, _ = domains(0)
    copies = np.repeat(source[0], 6, axis=0), np.repeat(source[1], 6)
    udabench.predict("auto", copies, target + 1, save="m.safetensors", target_labels={1: 0, 2: 1})
    model = udabench.load_model("m.safetensors")
    rows = torch.tensor(np.r_[source[0], target + 1], dtype=torch.float32)
    assert torch.cdist(model.reference.landmarks, rows).min() > 0.1
    for encoder in (model.predictor[0], model.reference.unadapted.rich[0]):
        assert torch.cdist(encoder.kernel.landmarks, encoder.reduced(rows)).min() > 0.01


@given(st.integers(0, 99), st.integers(1, 6), st.integers(1, 5), st.sampled_from([0, 1e-20, 1, 1e15]))
def test_calibration_keeps_every_label_on_any_rows(seed, rows, width, size):
    random = np.random.default_rng(seed)
    source, target = size * random.integers(0, 3, (rows + 1, width)), size * random.normal(size=(rows, width))
    for method in ("1nn", "auto"):
        predictions = udabench.predict(method, (source, np.arange(rows + 1) % 3), target)
        np.testing.assert_allclose(predictions.probabilities.sum(1), 1, atol=1e-5)
        np.testing.assert_array_equal(
            predictions.probabilities.argmax(1), predictions.method_probabilities.argmax(1)
        )
        assert "nan" not in str(predictions.trust)


def test_a_model_of_format_2_predicts_as_it_did_and_has_no_report():
    first = udabench.predict("linear", shifted(0), shifted(1)[0], save="new.safetensors")
    with safetensors.safe_open("new.safetensors", "pt") as file:
        about = json.loads(file.metadata()["udabench"]) | {"format_version": 2}
        state = {name: file.get_tensor(name) for name in list(file.keys()) if "reference" not in name}
    del about["target_moved"], about["checked"]
    safetensors.torch.save_file(state, "old.safetensors", {"udabench": json.dumps(about)})
    later = udabench.load_model("old.safetensors").predict(shifted(1)[0])
    np.testing.assert_allclose(later.probabilities, first.method_probabilities, atol=1e-6)
    assert (later.trust, later.to_csv().split()[0]) == (None, "sample,class,confidence")
    np.save("b.npy", shifted(1)[0])
    refusal = cli("predict", "--model", "old.safetensors", "--target", "b.npy", "--report", "r.html", code=1)
    assert "earlier udabench" in refusal.stderr


@pytest.mark.parametrize("method", ["auto", "rsda:steps=5,batch_size=8"])
def test_a_model_and_its_predictions_can_be_pickled(method):
    predictions = udabench.predict(method, shifted(0), shifted(1)[0])
    again = pickle.loads(pickle.dumps(predictions)).model.predict(shifted(1)[0])
    np.testing.assert_array_equal(again.probabilities, predictions.probabilities)


def test_predict_warns_of_a_loss_that_does_nothing_and_leaves_the_callers_random_numbers(capsys):
    class Idle(udabench.LossMethod):
        name = "idle"

        def loss(self, source, target, progress):
            return {"own": target.probs.detach().square().mean()}

    before = np.random.get_state()[1].copy()
    udabench.predict(Idle(steps=3), shifted(0), shifted(1)[0])
    assert "never moved a weight: own" in capsys.readouterr().err
    np.testing.assert_array_equal(np.random.get_state()[1], before)


def test_a_method_that_prints_or_overwrites_its_rows_spoils_neither_output_nor_report():
    np.savez("a.npz", features=shifted(0)[0], labels=shifted(0)[1])
    np.save("b.npy", shifted(1)[0])
    answer = "return lambda x: torch.eye(4)[x[:, :4].argmax(1)]"
    tidy, rude = (
        write_method(answer),
        write_method(f"print('hello'); task.source_features.zero_()\n{answer}", "b.py"),
    )
    command = ["predict", "mine", "--source", "a.npz", "--target", "b.npy", "--plugin"]
    assert cli(*command, rude).stdout == cli(*command, tidy).stdout


def test_the_page_shows_the_least_sure_images_and_keeps_names_as_text():
    write_tree("tree", ["a"], ["<b>cat", "dog"], per_class=8)
    for number in range(4):
        write_image(f"new/<i>{number}.png", number, stripe=number % 2)
    options = ["--source", "tree/a", "--target", "new", "--backbone", "pixels"]
    result = cli("predict", "auto", *options, "--report", "trust.html")
    assert "Trust report" in result.stderr
    rows = list(csv.DictReader(result.stdout.splitlines()))
    page = Path("trust.html").read_text()
    gallery = page.partition("The least sure samples")[2].partition("<h2>")[0]
    assert gallery.count("data:image/jpeg;base64,/9j/") == 4
    least_sure = min(rows, key=lambda row: float(row["confidence"]))
    assert f"{100 * float(least_sure['confidence']):.0f}%" in gallery.partition("</figure>")[0]
    assert "<b>cat" not in page
    assert "<i>0" not in page
    assert "each need a file" in cli("predict", "auto", *options, "--report", "x", "-o", "x", code=2).stderr


def test_results_and_predictions_are_tables_in_a_notebook(toy):
    assert udabench.run(["1nn", "linear"], "toy", seeds=1, jobs=1)._repr_html_().count("<tr>") == 3
    shown = udabench.predict("1nn", ([[0.0], [1.0]], ["<b>", "x"]), [[0.1]])._repr_html_()
    assert ("<table" in shown, "Trust report" in shown, "<b>" in shown) == (True, True, False)


@SEEDS
def test_one_absurd_cell_spoils_only_its_own_row(seed):
    source, target, _ = domains(seed, spread=0.5)
    target[7, 2] = 999_999
    predictions = udabench.predict("auto", source, target)
    assert (predictions.trust.shift, predictions.trust.accuracy > 95, predictions.unlike_source[7]) == (
        0,
        True,
        True,
    )


@SEEDS
def test_the_estimate_allows_for_a_class_that_is_rare_only_in_the_source(seed):
    labels, truth = np.arange(2000) < 60, np.arange(2000) < 1000
    source, target = (
        each[:, None] + np.random.default_rng([seed, n]).normal(size=(2000, 4))
        for n, each in enumerate([labels, truth])
    )
    predictions = udabench.predict("auto", (source, labels), target)
    assert predictions.trust.accuracy == pytest.approx(100 * np.mean(predictions.labels == truth), abs=12)
