"""`udabench import`: ready-made features. Being the user's data, they live in `data/`, not the cache."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from udabench.console import warn
from udabench.datasets.dataset import Dataset, Found
from udabench.datasets.files import blaming
from udabench.datasets.local import declaration, warn_of_mismatches
from udabench.datasets.names import ordered, plain
from udabench.errors import UdabenchError, some, unknown
from udabench.features.file import FeatureFile, feature_path, readable_files, write_features
from udabench.features.label import Label
from udabench.features.reading import read_rows
from udabench.features.rows import Reading
from udabench.home import data_folder, file_name
from udabench.plugins.registry import PluginFiles, Registry


def import_features(
    name: str,
    backbone: str,
    files: Mapping[str, str | Path],
    *,
    labels: Mapping[str, str | Path] | None = None,
    features_key: str | None = None,
    label_column: str | None = None,
    labels_from: int | None = None,
    tuned_on: str | None = None,
    replace: bool = False,
    plugins: PluginFiles = (),
) -> list[FeatureFile]:
    """Store one file a domain as the features called `backbone`. All are checked before any is kept.

    `labels` gives a domain's labels in a file of their own. Features `tuned_on` a domain serve only tasks
    that have it as their source.
    """
    dataset, label = declaration(name, Registry(plugins)), str(Label.parse(backbone))
    inputs, label_files = dataset.by_domain(files), dataset.by_domain(labels or {})
    for domain in label_files.keys() - inputs.keys():
        raise unknown("domain among the files", domain, inputs)
    stored = imported_files(name, label)
    domains = {*dataset.domain_names, *inputs, *(file.domain for file in stored)}
    seen = {domain: _tuning(tuned_on, domain, file, dataset, domains) for domain, file in inputs.items()}
    paths = {d: feature_path(imports_folder(), name, d, label, *filter(None, [seen[d]])) for d in inputs}
    if not replace and (taken := [domain for domain, path in paths.items() if path.exists()]):
        raise UdabenchError(f"{name} already has {label} features of {some(taken)}. Pass --replace.")

    others = [file for file in stored if file.path not in paths.values()]
    columns = next(filter(None, (file.strings("columns") for file in others)), ())
    reading = Reading(features_key, label_column, columns=columns)
    rows, names = {}, {}
    for domain, file in inputs.items():
        rows[domain] = read_rows(file, reading, label_files.get(domain))
        reading = dataclasses.replace(reading, columns=reading.columns or rows[domain].columns)
        with blaming(file):
            names[domain] = dataset.class_names(rows[domain].class_names(dataset.classes, labels_from))
    _check_widths([(f.domain, f.width) for f in others] + [(d, r.features.shape[1]) for d, r in rows.items()])
    found = [Found(d, len(r.features), ordered(names[d]), r.paths, "") for d, r in rows.items()]
    found += {file.domain: file.found() for file in others if file.domain not in inputs}.values()
    if labels_from is None:
        _check_numbering(found)
    warn_of_mismatches(dataset, found)
    return [
        write_features(
            paths[domain],
            own.features,
            names[domain],
            {"dataset": name, "backbone": label, "domain": domain, "tuned_on": seen[domain]},
            paths=own.paths,
            columns=own.columns,
        )
        for domain, own in rows.items()
    ]


def imports_folder() -> Path:
    return data_folder() / "imported"


def imported_datasets() -> set[str]:
    return {file.facts["dataset"] for file in readable_files(imports_folder())}


def imported_files(dataset: str, backbone: str | None = None) -> list[FeatureFile]:
    files = map(FeatureFile.open, sorted(imports_folder().glob(f"{file_name(dataset)}--*.h5")))
    return [f for f in files if f.facts["dataset"] == dataset and backbone in (None, f.facts["backbone"])]


def _tuning(stated: str | None, domain: str, file: Path, dataset: Dataset, domains: Collection[str]) -> str:
    """The domain that a file's network was fine-tuned on. Published files say it as `<source>_<domain>`."""
    if stated:
        return "" if stated == "none" else dataset.domain_name(stated)
    spellings = {plain(name): name for name in domains} | dataset.spellings
    spellings = {name[0].lower(): name for name in dataset.domain_names} | spellings
    words = file.stem.split("_")
    for cut in range(1, len(words)):
        source = spellings.get(plain("_".join(words[:cut])))
        if source and spellings.get(plain(words[cut])) == domain:
            warn(f"By its name, {file.name} is fine-tuned on {source}. If it is not, pass --tuned-on none.")
            return source
    return ""


def _check_widths(widths: Sequence[tuple[str, int]]) -> None:
    if len({width for _, width in widths}) > 1:
        raise UdabenchError(f"Domains differ in width: {some(f'{d} has {w} columns' for d, w in widths)}.")


def _check_numbering(found: Sequence[Found]) -> None:
    """Classes 0 to 9 in one domain and 1 to 10 in another would be scored one apart."""
    for one in found:
        counted = list(map(str, range(len(one.classes) + 1)))
        shifted = [other.name for other in found if other.classes and other.classes == counted[1:]]
        if shifted and one.classes == counted[:-1]:
            raise UdabenchError(
                f"The labels of {one.name} count from 0, but those of {some(shifted)} from 1. "
                "Import each on its own, with --labels-from 0 or 1."
            )
