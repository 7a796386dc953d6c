"""Make the archive that `test_released.py` opens. Run it under a release:

    PYTHONPATH=tests python tests/released/store.py tests/released/VERSION.tar.xz

The archive holds a home, and a saved model of every method with what the release predicts from it.
All data is generated. Large tensors repeat their first values, so that the models compress.
"""

import os
import shutil
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

import udabench
from support import import_arrays, import_shifted, shifted, write_plugin, write_tree
from udabench.plugins.registry import Registry

PERIOD = 31
LONG_NAME = "Ж" * 36
QUICK = {"steps": 3, "batch_size": 8}
OTHER_SHAPES = ["coral:classifier=svm", "mcd:hidden=7", "dann:head=lenet", "wudm:particles=2"]
OTHER_SHAPES += [f"source-only:head={head}" for head in ("linear", "sigmoid", "dann-cnn")]
WIDTHS = {"dann:head=lenet": 256, "source-only:head=dann-cnn": 256}
WITH_TEXT = """
    from torchvision.transforms.functional import to_tensor

    class Stripes(udabench.Backbone):
        name = "stripes"
        def load(self, preprocess, image_size):
            brightness = lambda image: to_tensor(image.convert('L').resize((1, 8)))
            return udabench.Extractor(torch.nn.Flatten(), brightness, lambda texts: torch.eye(len(texts), 8))
"""


def store_home():
    udabench.add_dataset("pictures", write_tree("home/data/pictures"))
    udabench.add_dataset("unpacked", shutil.make_archive("tree", "zip", write_tree("tree", "cd")))
    for name in ("toy", LONG_NAME):
        import_shifted(name)
    features, labels = shifted(0)
    import_arrays("tuned", {"a": {"features": features, "labels": labels}}, tuned_on="a")
    few = {"seeds": 2, "jobs": 1}
    udabench.run("1nn", "pictures", backbone="pixels", **few)
    udabench.run(["source-only", "adda", "1nn", "target-supervised"], "toy", settings=QUICK, **few)
    udabench.run("bjda:lr=1e30,steps=3", "toy", **few)
    udabench.sweep("linear", "toy", {"c": [1, 100]}, **few)
    udabench.extract("pixels@8", "pictures", views=1)
    udabench.run("linear", "toy", shots=2, **few)
    udabench.run("linear", "toy:target-only=3", **few)
    for suite in ("pictures", "toy"):
        Path(f"home/{suite}.json").write_text(udabench.report(suite).format("json"))


def models():
    """Each with a name, and rows to predict."""
    methods = Registry().methods
    pictures = "home/data/pictures/a", "home/data/pictures/b"
    plugin = write_plugin(WITH_TEXT, "udabench_backbones", "Stripes()")
    for spec in [*methods, *OTHER_SHAPES, "linear:c=2"]:
        cls = methods[spec.partition(":")[0]]
        settings = QUICK if issubclass(cls, udabench.LossMethod) else {}
        (source, labels), (target, _) = (shifted(n, width=WIDTHS.get(spec, 12)) for n in (0, 1))
        if spec == "linear:c=2":  # lopsided columns, which a model stores a rescaling for
            source[:, 0], target[:, 0] = 1000 * source[:, 0], 1000 * target[:, 0]
        if cls.needs_class_names or getattr(cls, "needs_views", False):
            predictions = udabench.predict(
                spec, *pictures, backbone="stripes", settings=settings, plugins=plugin
            )
            target = target[:, :8]
        else:
            predictions = udabench.predict(spec, (source, labels), target, settings=settings)
        yield spec.replace(":", "_"), predictions.model, target
    source, (target, _) = shifted(0), shifted(1)
    for spec, settings in {"auto": {}, "ovanet": QUICK}.items():
        yield (
            f"{spec}_unknown",
            udabench.predict(spec, source, target, unknown=True, settings=settings).model,
            target,
        )
    yield (
        "adapted",
        udabench.adapt(udabench.predict("linear", source, source[0] + 0.01).model, target + 1).model,
        target,
    )
    gaps = np.where(np.eye(*target.shape), np.nan, target)
    yield "gaps", udabench.predict("linear", source, gaps).model, gaps


def store_models():
    Path("models").mkdir()
    expected = {}
    for name, model, target in models():
        if isinstance(model.method, udabench.LossMethod):
            make_compressible(model.predictor)
        model.save(file := f"models/{name}.safetensors")
        expected[f"{name}/rows"] = target[::6]
        expected[f"{name}/probs"] = udabench.load_model(file).predict(target[::6]).method_probabilities
        assert np.isfinite(expected[f"{name}/probs"]).all(), name
    np.savez("models/expected.npz", **expected)


def make_compressible(network):
    """Batch norm's scales and variances stay as they are, since they must be positive."""
    for key, tensor in network.state_dict().items():
        if tensor.numel() > 200 and (tensor.dim() > 1 or key.endswith("bias")):
            first = tensor.flatten()[:PERIOD]
            repeating = (first - first.mean())[torch.arange(tensor.numel()) % PERIOD]
            tensor.copy_(repeating.view(tensor.shape))


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    archive = Path(sys.argv[1]).resolve()
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["UDABENCH_HOME"] = "home"
        store_home()
        os.environ["UDABENCH_HOME"] = "elsewhere"  # for the features that predicting caches
        store_models()
        with tarfile.open(archive, "w:xz") as tar:
            for name in ("home", "models"):
                tar.add(name, filter=anonymous)
