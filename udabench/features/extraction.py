"""`udabench extract`."""

from collections.abc import Iterable

from udabench.arguments import listed
from udabench.console import warn
from udabench.datasets.local import added_datasets, declaration, has_images, image_root, registered_images
from udabench.errors import UdabenchError, unknown
from udabench.features.cache import Cache
from udabench.features.file import FeatureFile
from udabench.features.label import Label
from udabench.plugins.registry import PluginFiles, Registry


def extract(
    backbone: str = "resnet50",
    datasets: str | Iterable[str] = (),
    *,
    preprocess: str | None = None,
    image_size: int | None = None,
    device: str | None = None,
    skip_broken: bool = False,
    plugins: PluginFiles = (),
) -> list[FeatureFile]:
    """Bring the cache up to date for the named datasets, or for all that are present."""
    registry = Registry(plugins)
    names = listed(datasets) or _present()
    if not names:
        raise UdabenchError("There is no dataset to extract. Add one with: udabench data add NAME PATH")
    labels = Label.parse(backbone, preprocess, image_size).parts
    caches = [Cache(label, registry, device, skip_broken) for label in labels]
    files: list[FeatureFile] = []
    for name in names:
        dataset = declaration(name, registry)
        if not image_root(name) and name not in registry.datasets:
            raise unknown("dataset", name, [*registry.datasets, *added_datasets()])
        images = registered_images(dataset)
        files += [file for cache in caches for file in cache.update(name, images).values()]
    return files


def _present() -> list[str]:
    names = []
    for name in added_datasets():
        if has_images(name):
            names.append(name)
        else:
            warn(f"Skipping {name}: its folder {image_root(name)} has gone.")
    return names
