"""`udabench data fetch` and `udabench data add`, for datasets of images and of features alike."""

from collections.abc import Mapping
from pathlib import Path

from udabench.datasets.dataset import DomainSummary
from udabench.datasets.fetching import fetch_images
from udabench.datasets.local import add_images
from udabench.datasets.names import SimilarLabels
from udabench.errors import UdabenchError, UsageError, refuse_unknown
from udabench.features.imported import dataset_named
from udabench.home import user_path
from udabench.importing.published import add_features, fetch_features
from udabench.plugins.registry import PluginFiles, Registry


def fetch_dataset(
    name: str, *, url: str | None = None, replace: bool = False, plugins: PluginFiles = ()
) -> list[DomainSummary]:
    """Download a dataset into `data/`, unless it is there. After a failure, the next call continues.

    Images are unpacked, and published features are imported.

    Parameters
    ----------
    name : str
        A dataset or a suite. docs/images.md lists those that can be fetched.
    url : str, optional
        A mirror of your own: the archive or, for a dataset of several files, their folder.
    replace : bool
        Download it even if it is there, and delete the earlier download.
    plugins : list of paths

    Returns
    -------
    list of DomainSummary
        The domains, as from `add_dataset`.
    """
    registry = Registry(plugins)
    if name in registry.suites:
        name = registry.suites[name].dataset
    if not url:
        refuse_unknown("dataset", [name], registry.datasets)
    dataset = dataset_named(name, registry)
    if not url and dataset is not registry.datasets[name]:
        raise UdabenchError(
            f"This home has a dataset of your own named {name}. To get the built-in one, "
            "set UDABENCH_HOME to another folder."
        )
    if dataset.features:
        return fetch_features(dataset, url, replace, registry)
    return fetch_images(dataset, url, replace)


def add_dataset(
    name: str,
    *paths: str | Path,
    lists: Mapping[str, str | Path] | None = None,
    replace: bool = False,
    similar_labels: SimilarLabels = None,
    plugins: PluginFiles = (),
) -> list[DomainSummary]:
    """Use a folder of images in place, or unpack archives. docs/images.md describes the layouts.

    For a dataset that was published as features, check a copy of its files and import them.

    Parameters
    ----------
    name : str
        A name that is not known makes a dataset, and a suite, of your own.
    *paths : path
        One folder, or any number of zip and tar archives. For features, their folder or their files.
    lists : mapping of str to path, optional
        Each domain's image list. By default lists are looked for among the images; `{}` ignores them.
    replace : bool
        Let archives or features take the place of what was unpacked, imported or fetched before.
    similar_labels : {"keep", "merge"}, optional
        What to do if a list has labels such as `Cat` and `cat`. By default that is an error.
    plugins : list of paths

    Returns
    -------
    list of DomainSummary
        Each domain's `name`, `size`, `classes`, and the `content` hash of its images.
    """
    registry = Registry(plugins)
    dataset = dataset_named(name, registry)
    places = [user_path(path) for path in paths]
    if not dataset.features:
        return add_images(dataset, [place.resolve() for place in places], lists, replace, similar_labels)
    if lists:
        raise UsageError(f"{name} has no images, so it takes no lists of them.")
    return add_features(dataset, places, replace, registry)
