"""`udabench extract`."""

from collections.abc import Iterable, Mapping
from typing import Any

from udabench.arguments import listed
from udabench.backbones.name import Augmentation, BackboneName, views_up_to
from udabench.console import warn
from udabench.datasets.links import added_datasets
from udabench.datasets.local import declaration, has_images, image_root, registered_images
from udabench.errors import UdabenchError, unknown
from udabench.features.cache import Cache
from udabench.features.file import FeatureFile
from udabench.plugins.registry import PluginFiles, Registry
from udabench.slurm import Slurm


def extract(
    backbone: str = "resnet50",
    datasets: str | Iterable[str] = (),
    *,
    preprocess: str | None = None,
    image_size: int | None = None,
    views: int = 0,
    augmentation: Augmentation = "standard",
    device: str | None = None,
    skip_broken: bool = False,
    plugins: PluginFiles = (),
    slurm: Mapping[str, Any] | None = None,
) -> list[FeatureFile]:
    """Compute the features that the cache lacks for datasets of images.

    Parameters
    ----------
    backbone : str
        A name in any of the forms of docs/backbones.md.
    datasets : str or list of str
        By default, all that have images on this machine.
    preprocess : {"native", "squash"}, optional
    image_size : int, optional
    views : int
        Also cache this many weakly and this many strongly augmented views of each image.
    augmentation : {"standard", "mild"}
        Of the views, as the setting `image_augmentation` of a deep method.
    device : str, optional
        By default a GPU that works, or else the CPU.
    skip_broken : bool
        Leave out unreadable images, which otherwise stop the extraction.
    plugins : list of paths
    slurm : mapping, optional
        submitit's parameters. Each domain is then extracted in a job on the cluster.

    Returns
    -------
    list of FeatureFile
        One for each domain, backbone and view. Its `load()` gives the features and the labels.

    Examples
    --------
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> for colour in ("red", "blue"):
    ...     Path("paints/studio", colour).mkdir(parents=True)
    ...     Image.new("RGB", (32, 32), colour).save(f"paints/studio/{colour}/0.png")
    >>> Path("paints/street").mkdir()
    >>> [(domain.name, domain.classes) for domain in udabench.add_dataset("paints", "paints")]
    [('studio', ['blue', 'red'])]
    >>> features, labels = udabench.extract("pixels", "paints")[0].load()
    >>> features.shape, labels.tolist()
    ((2, 784), [0, 1])
    """
    registry = Registry(plugins)
    names = listed(datasets) or _present()
    if not names:
        raise UdabenchError("There is no dataset to extract. Add one with: udabench data add NAME PATH")
    parts = BackboneName.parse(backbone, preprocess, image_size).parts
    cluster = None if slurm is None else Slurm(slurm)
    caches = [Cache(part, registry, device, skip_broken, cluster) for part in parts]
    caches += [cache.of_view(view) for view in views_up_to(views, augmentation) for cache in caches]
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
