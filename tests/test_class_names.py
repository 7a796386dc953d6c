"""Backbones with a text side, and the methods that use the classes' names."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import udabench
from support import cli, make_task, predicting, runs, write_method, write_plugin, write_tree
from udabench.backbones.builtin import find_backbone
from udabench.plugins.registry import Registry
from udabench.runs.setup import Setup
from udabench_methods.auto import Auto
from udabench_methods.baselines import Linear
from udabench_methods.text import TextLinear, TransClip, ZeroShot

CLASSES = ("ant", "bumble_bee", "cat")
STRIPES = ["--backbone", "stripes", "--plugin", "stripes.py"]
ONE_RUN = ["--suite", "zoo", "--task", "a:b", "--seeds", 1]
SEEDS = pytest.mark.parametrize("seed", range(3))


@pytest.fixture(autouse=True)
def zoo():
    """The backbone gives each stripe's brightness, and knows which stripe a sentence means."""
    udabench.add_dataset("zoo", write_tree("zoo", classes=CLASSES, per_class=4))
    write_plugin(
        """
        from torchvision.transforms.functional import to_tensor

        STRIPES = {"a photo of a ant.": 0, "a photo of a bumble bee.": 1, "a photo of a cat.": 2}

        def brightness(image):
            return to_tensor(image).mean((0, 2)).view(8, 2).mean(1)

        class Stripes(udabench.Backbone):
            name = "stripes"
            def load(self, preprocess, image_size):
                encode = lambda texts: torch.eye(8)[[STRIPES[text] for text in texts]]
                return udabench.Extractor(torch.nn.Identity(), brightness, encode)
        """,
        hook="udabench_backbones",
        offers="Stripes()",
        file="stripes.py",
    )


def task_of(suite="zoo", backbone="stripes", **options):
    setup = Setup(suite, {"backbone": backbone, "plugins": ["stripes.py"], **options})
    return setup.resolved.tasks["a", "b"].load()[0]


def test_a_task_carries_the_sources_names_where_they_exist():
    assert task_of().class_names.features.equal(torch.eye(3, 8))
    assert task_of(backbone="pixels").class_names is None
    assert task_of(scale="source").class_names is None
    names = task_of("zoo:target-only=bumble_bee").class_names
    assert (names.names, names.features.argmax(1).tolist()) == (("ant", "cat"), [0, 2])
    beside = task_of(backbone="pixels@2+stripes").class_names.features
    assert beside.equal(torch.cat([torch.zeros(3, 4), torch.eye(3, 8)], 1))


@pytest.mark.parametrize("backbone", ["stripes", "pixels+stripes"])
def test_a_table_marks_just_the_rows_that_read_the_names(backbone):
    plugin = write_method(f"task.class_names.features\n{predicting(0)}")
    methods = "text", "auto", "auto:names=false", "linear", "jda", "mine"
    done = runs(*methods, *ONE_RUN, "--backbone", backbone, "--plugin", "stripes.py", "--plugin", plugin)
    marked = {run["label"] for run in done if run["uses_class_names"]}
    assert marked == {"zero-shot", "text-linear", "transclip", "auto", "mine"}
    assert all(run["accuracy"] == 100 for run in done if run["label"] in marked - {"mine"})
    report = cli("report", "--suite", "zoo").stdout
    assert "zero-shot §" in report
    assert "linear §" not in report.replace("text-linear", "")


def test_without_names_a_method_that_needs_them_is_refused_and_its_group_leaves_it_out():
    assert "text side" in cli("run", "zero-shot", "1nn", *ONE_RUN, "--backbone", "pixels", code=2).stderr
    assert [run["method"] for run in runs("text", "1nn", *ONE_RUN, "--backbone", "pixels")] == ["1nn"]


def test_auto_is_not_source_free_for_having_names():
    (run,) = runs("auto", "--suite", "zoo-source-free", "--task", "a:b", "--seeds", 1, *STRIPES, code=1)
    assert "It reads the source" in run["error"]


def test_changed_features_of_the_names_are_noticed_as_damage():
    import h5py

    file, _ = udabench.extract("stripes", "zoo", plugins="stripes.py")
    with h5py.File(file.path, "r+") as content:
        content["class_features"][0, 0] = 2
    with pytest.raises(udabench.UdabenchError, match="damaged"):
        file.load()


@pytest.mark.parametrize("method", [[], ["auto"], ["transclip"]])
def test_a_folder_is_labelled_by_names_alone(method):
    arguments = "--classes", "cat, bumble bee,ant", "--target", "zoo/b", *STRIPES, "--save", "m.safetensors"
    result = cli("predict", *method, *arguments)
    rows = [line.split(",") for line in result.stdout.splitlines()[1:]]
    assert [Path(row[0]).parent.name.replace("_", " ") for row in rows] == [row[1] for row in rows]
    assert len(rows) == 12
    again = cli("predict", "--model", "m.safetensors", "--target", "zoo/b", "--plugin", "stripes.py")
    assert again.stdout == result.stdout


def test_predict_has_the_names_of_a_source_of_images():
    options = {"backbone": "stripes", "plugins": "stripes.py", "save": "m.safetensors"}
    predictions = udabench.predict("zero-shot", "zoo/a", "zoo/b", **options)
    assert predictions.labels.tolist() == np.repeat(CLASSES, 4).tolist()


@pytest.mark.parametrize(
    ("arguments", "message", "code"),
    [
        (["--classes", "cat", *STRIPES], "from 2 to", 2),
        (["--classes", "cat,Cat", *STRIPES], "twice", 2),
        (["--classes", "cat,ant", "--backbone", "pixels"], "text side", 2),
        (["--classes", "cat,ant", "--source", "zoo/a"], "either a source or classes", 2),
        (["linear", "--classes", "cat,ant", *STRIPES], "It reads the source", 1),
        (["zero-shot", "--source", "zoo/a", "--backbone", "pixels"], "text side", 1),
        (["--classes", "cat,ant", "--report", "r.html"], "need a source", 2),
    ],
)
def test_a_wrong_request_with_names_is_refused(arguments, message, code):
    assert message in " ".join(cli("predict", *arguments, "--target", "zoo/b", code=code).stderr.split())


def named_task(seed, noise, per_class=30):
    """Six classes of 40 columns. Names are their centres with noise, and the source has two rows of each."""
    generator, labels = torch.Generator().manual_seed(seed), torch.arange(6 * per_class) % 6
    centres = torch.randn(6, 40, generator=generator)
    source, target = centres[labels] + 1.5 * torch.randn(2, len(labels), 40, generator=generator)
    names = udabench.ClassNames("abcdef", 20 + centres + noise * torch.randn(6, 40, generator=generator))
    return udabench.Task(20 + source[:12], labels[:12], 20 + target, 6, class_names=names), labels


def accuracy(method, task, labels):
    return (method.fit(task)(task.target_features).argmax(1) == labels).float().mean().item()


def test_text_linear_runs_from_linear_to_zero_shot():
    task, _ = named_task(0, 0.5)
    for mix, end in {0.0: Linear(), 1.0: ZeroShot()}.items():
        torch.testing.assert_close(
            *(each.fit(task)(task.target_features) for each in (TextLinear(mix=mix), end))
        )


def test_the_targets_structure_improves_on_zero_shot_and_good_names_improve_auto():
    def mean(method, noise):
        return np.mean([accuracy(method, *named_task(seed, noise)) for seed in range(4)])

    assert mean(TransClip(), 1.0) > mean(ZeroShot(), 1.0) + 0.03
    assert mean(Auto(), 0.2) > mean(Auto(names=False), 0.2) + 0.03


@SEEDS
def test_auto_ignores_names_that_do_not_fit_the_source(seed):
    task = make_task(seed)
    means, _ = udabench.blocks.class_means(
        task.source_features, udabench.blocks.one_hot(task.source_labels, 4)
    )
    misnamed = replace(task, class_names=udabench.ClassNames("abcd", means.roll(1 + seed, 0)))
    assert Auto().fit(misnamed)(task.target_features).equal(Auto().fit(task)(task.target_features))


def test_an_unknown_open_clip_model_gets_a_suggestion():
    with pytest.raises(udabench.UsageError, match="ViT-B-32/openai"):
        find_backbone("open-clip:ViT-B-32/openia", Registry()).load("native", None)


@pytest.mark.reproduce
def test_clips_features_equal_open_clips():
    import open_clip

    try:
        model, transform = open_clip.create_model_from_pretrained("ViT-B-32-quickgelu", "openai")
    except OSError, RuntimeError:
        pytest.skip("needs the weights of CLIP")
    write_tree("few", classes=CLASSES[:2], per_class=1)
    udabench.add_dataset("few", "few")
    file, _ = udabench.extract("clip-vit-b32", "few", device="cpu")
    images = torch.stack([transform(Image.open(f"few/a/{path}")) for path in file.strings("paths")])
    tokens = open_clip.tokenize(["a photo of a ant.", "a photo of a bumble bee."])
    with torch.no_grad():
        np.testing.assert_allclose(file.load()[0], model.eval().encode_image(images), atol=1e-4)
        np.testing.assert_allclose(file.class_features(), model.encode_text(tokens), atol=1e-4)
