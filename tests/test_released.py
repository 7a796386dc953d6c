"""What a release stored still opens, and its models predict as they did. See `released/store.py`."""

import dataclasses
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import udabench
import udabench_methods
from support import cli, runs, shifted, write_plugin
from udabench.plugins.registry import Registry
from udabench.records.store import Store

ARCHIVES = sorted((Path(__file__).parent / "released").glob("*.tar.xz"))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda archive: archive.name.removesuffix(".tar.xz"))
def release(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(request.param) as archive:
        archive.extractall(folder, filter="data")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def old_home(release, home):
    return shutil.copytree(release / "home", home)


@pytest.mark.parametrize("suite", ["toy", "pictures"])
def test_records_are_reported_whole(old_home, suite):
    stored = json.loads((old_home / f"{suite}.json").read_text())
    shown = cli("report", "--suite", suite, "--format", "json")
    assert "Warning" not in shown.stderr
    entries = json.loads(shown.stdout)
    assert [{name: entry[name] for name in stored[0]} for entry in entries] == stored
    assert not any(entry["outdated"] for entry in entries)
    done = [entry for entry in entries if entry["status"] == "ok"]
    assert all(len(Store.of(suite).arrays(entry["key"])["predicted"]) for entry in done)


@pytest.mark.parametrize("release", ARCHIVES[:1], ids=["0.1.0"], indirect=True)
def test_they_show_the_metrics_that_they_have_and_name_the_one_that_they_lack(old_home):
    assert "per-class" in cli("report", "--suite", "toy", "--metric", "mean_class_accuracy").stdout
    options = ["--suite", "toy", "--metric", "macro_f1"]
    assert "stored no macro-F1 for 1nn" in cli("report", *options, "--method", "1nn", code=1).stderr
    runs("1nn", *options, "--seeds", 2)
    assert "macro-F1 (%)" in cli("report", *options, "--method", "1nn").stdout


def test_their_plots_are_drawn(old_home):
    for kind, method in {"curves": "adda", "confusion": "1nn", "sweep": "linear"}.items():
        assert udabench.plot(kind, "toy", methods=[method]).axes


def test_caches_and_imports_serve_new_runs_with_the_same_scores(old_home):
    for suite, options in {"toy": [], "pictures": ["--backbone", "pixels"]}.items():
        stored = [
            entry for entry in json.loads((old_home / f"{suite}.json").read_text()) if entry["label"] == "1nn"
        ]
        again = cli("run", "1nn", "--suite", suite, "--seeds", 2, "--redo", "--format", "json", *options)
        assert "Loading" not in again.stderr
        assert [run["accuracy"] for run in json.loads(again.stdout)] == [
            entry["accuracy"] for entry in stored
        ]
    assert len(runs("1nn", "--suite", "Ж" * 36, "--seeds", 1)) == 2
    assert [file.domain for file in udabench.extract("pixels", "unpacked")] == ["c", "d"]
    assert not cli("list", "cache").stderr


def assert_models_predict_as_they_did(release):
    expected, files = np.load(release / "models/expected.npz"), sorted(release.glob("models/*.safetensors"))
    assert len(files) >= 42
    assert {file.stem for file in files} == {name.partition("/")[0] for name in expected}
    for file in files:
        probs = udabench.load_model(file).predict(expected[f"{file.stem}/rows"]).method_probabilities
        np.testing.assert_allclose(probs, expected[f"{file.stem}/probs"], atol=1e-4, err_msg=file.name)


def test_saved_models_predict_as_they_did(release):
    assert_models_predict_as_they_did(release)


def test_even_once_their_methods_have_lost_their_settings_and_refuse_the_rest(release, monkeypatch):
    def refuse(self):
        raise ValueError("No such setting is allowed any more.")

    later = []
    for cls in udabench_methods.udabench_methods():
        fields = {field.name: field for field in dataclasses.fields(cls)}
        other_defaults = dict.fromkeys(fields)
        later.append(
            type(cls.__name__, (cls,), {"name": cls.name, "__post_init__": refuse, **other_defaults})
        )
        later[-1].__dataclass_fields__ = {}
    monkeypatch.setattr(Registry, "methods", {cls.name: cls for cls in later})
    assert_models_predict_as_they_did(release)


def write_version(settings, build="pass"):
    return write_plugin(f"""
        class Scaled(torch.nn.Module):
            def __init__(self, inner, factor):
                super().__init__()
                self.inner, self.factor = inner, factor
            def forward(self, rows):
                return self.factor * self.inner(rows)

        @dataclass(frozen=True)
        class Mine(udabench.LossMethod):
            name = "mine"
            {settings}
            def build(self, model, task):
                {build}
    """)


SCALED = "model.encoder = Scaled(model.encoder, self.factor)"


def saved_by(plugin):
    settings = {"steps": 5, "batch_size": 8}
    return udabench.predict(
        "mine", shifted(0), shifted(1)[0], settings=settings, save="m.safetensors", plugins=plugin
    )


@pytest.mark.parametrize(
    ("then", "now"),
    [
        (("factor: float = 0.5", SCALED), ("factor: float = 9.0", SCALED)),
        (
            ("factor: float = 0.5; old: int = 1", SCALED),
            ("factor: float = 0.5", f"{SCALED}; model.new = torch.nn.Linear(1, 1)"),
        ),
        (("", "model.critic = torch.nn.Linear(1, 1)"), ("factor: float = 9.0", SCALED)),
    ],
    ids=["another default", "another setting and helper", "the shared head, under other code"],
)
def test_a_plugins_model_outlives_changes_to_the_plugin(then, now):
    saved = saved_by(write_version(*then))
    loaded = udabench.load_model("m.safetensors", plugins=write_version(*now))
    np.testing.assert_allclose(loaded.predict(shifted(1)[0]).probabilities, saved.probabilities, atol=1e-6)


@pytest.mark.parametrize("build", ["model.encoder = Scaled(model.encoder, 3)", "pass"])
def test_a_model_that_its_changed_plugin_cannot_rebuild_is_refused(build):
    saved_by(write_version("factor: float = 0.5", SCALED))
    with pytest.raises(udabench.UdabenchError, match=r"has changed|another model"):
        udabench.load_model("m.safetensors", plugins=write_version("", build))


def test_a_model_that_could_not_be_loaded_again_is_not_saved():
    plugin = write_version("", "model.encoder = Scaled(model.encoder, 4 * float(task.target_features[0, 0]))")
    with pytest.raises(udabench.UdabenchError, match="could not be loaded again"):
        saved_by(plugin)
    assert not Path("m.safetensors").exists()
