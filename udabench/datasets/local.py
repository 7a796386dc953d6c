"""The datasets that this home has images for."""

import json
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from udabench.console import warn
from udabench.datasets.dataset import Dataset, Found
from udabench.datasets.folders import read_folders
from udabench.datasets.images import Images, content_digest
from udabench.datasets.names import ordered, unmatched
from udabench.errors import UdabenchError, UsageError, some
from udabench.home import data_folder, file_name, write_atomically
from udabench.plugins.registry import PluginFiles, Registry

FORMAT_VERSION = 1
_SUFFIX = ".dataset.json"


def add_dataset(name: str, path: str | Path, *, plugins: PluginFiles = ()) -> list[Found]:
    """Use a folder of images in place. An unknown name makes a dataset, and a suite, of your own."""
    root = Path(path).expanduser().resolve()
    if not root.is_dir():
        raise UsageError(f"{root} is not a folder.")
    dataset = declaration(name, Registry(plugins))
    found = [describe(domain, images) for domain, images in _read(dataset, root).items()]
    warn_of_mismatches(dataset, found)
    link = {"format_version": FORMAT_VERSION, "root": str(root), "domains": [d.name for d in found]}
    write_atomically(_link(name), json.dumps(link).encode())
    return found


def declaration(name: str, registry: Registry) -> Dataset:
    """A plugin's declaration of the dataset, or a blank one for a user's own."""
    if name in registry.datasets:
        return registry.datasets[name]
    if name in registry.suites and (dataset := registry.suites[name].dataset) != name:
        raise UsageError(f"'{name}' is a suite. Its data is the dataset '{dataset}'.")
    if not name.strip():
        raise UsageError("A dataset needs a name.")
    return Dataset(name)


def describe(domain: str, images: Images) -> Found:
    content = content_digest(images.hashes())
    return Found(domain, len(images.names), ordered(images.labels), images.names, content)


def warn_of_mismatches(dataset: Dataset, found: Sequence[Found]) -> None:
    """Report departures from the published data, and classes that only some domains have."""
    remarks = [remark for domain in found for remark in dataset.differences(domain)]
    if absent := set(dataset.domain_names) - {domain.name for domain in found}:
        remarks.append(f"Domains not found: {some(sorted(absent))}.")
    labelled = [domain for domain in found if domain.classes]
    for domain in labelled:
        missing = {name for other in labelled for name in unmatched(other.classes, domain.classes)}
        if missing:
            remarks.append(f"{domain.name} lacks classes that other domains have: {some(ordered(missing))}.")
    for remark in remarks:
        warn(remark)


def added_datasets() -> list[str]:
    return sorted(unquote(link.name.removesuffix(_SUFFIX)) for link in data_folder().glob(f"*{_SUFFIX}"))


def image_root(name: str) -> Path | None:
    """The folder that was registered for a dataset; it may since have gone."""
    if not (link := _link(name)).exists():
        return None
    try:
        return Path(json.loads(link.read_bytes())["root"])
    except (ValueError, KeyError, TypeError):
        raise UdabenchError(f"{link} is damaged. Run: udabench data add {name} PATH") from None


def _link(name: str) -> Path:
    return data_folder() / (file_name(name) + _SUFFIX)


def added_domains(name: str) -> list[str]:
    return json.loads(_link(name).read_bytes()).get("domains", []) if image_root(name) else []


def registered_images(dataset: Dataset) -> dict[str, Images]:
    if not (root := image_root(dataset.name)) or not root.is_dir():
        raise UdabenchError(dataset.how_to_get())
    return _read(dataset, root)


def _read(dataset: Dataset, root: Path) -> dict[str, Images]:
    return (dataset.reader or read_folders)(root, dataset.domain_names)
