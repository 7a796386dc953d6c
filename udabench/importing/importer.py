"""`udabench import`: ready-made features. Being the user's data, they live in `data/`, not the cache."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace as replaced
from pathlib import Path
from typing import Unpack

from udabench.backbones.name import BackboneName
from udabench.console import say, warn
from udabench.datasets.dataset import Dataset, DomainSummary
from udabench.datasets.local import added_domains, warn_of_mismatches
from udabench.datasets.names import align, ordered, plain
from udabench.errors import UdabenchError, UsageError, first_few, unknown
from udabench.features.file import FeatureFile, as_hdf5, feature_path
from udabench.features.imported import as_sources, dataset_named, imported_files, imports_folder
from udabench.importing.domains import (
    files_of,
    read_domain_rows,
    read_labelled_rows,
    refuse_one_array_twice,
    warn_of_label_copies,
    with_shared_columns,
)
from udabench.importing.reading import Data, errors_about_data
from udabench.importing.request import Columns, ReadingOptions, ReadRequest
from udabench.importing.rows import Rows
from udabench.plugins.registry import PluginFiles, Registry
from udabench.writing import write_together

_MAX_DOMAINS = 200  # in a domain column


def import_features(
    name: str,
    backbone: str,
    files: Mapping[str, Data] | Data,
    *,
    labels: Mapping[str, Data] | None = None,
    labels_from: int | None = None,
    tuned_on: str | None = None,
    replace: bool = False,
    plugins: PluginFiles = (),
    **options: Unpack[ReadingOptions],
) -> list[FeatureFile]:
    """Store each domain's rows as a dataset's features, so that `run` can use them.

    If any domain cannot be read, none is stored. The page "Your own data" gives the formats and the rules.

    Parameters
    ----------
    name : str
        A built-in dataset, or a new name, which becomes a suite too.
    backbone : str
        A name for this set of features.
    files : dict, or one table with a `domain_column`
        For each domain, a file, a data frame, an array of shape (n, d) or a pair (features, labels).
    labels : dict
        For each domain whose labels are not with its features, a file or a sequence of n labels.
    labels_from : 0 or 1
        The number of the first class.
    tuned_on : str
        The domain that the features were fine-tuned on. They then serve only tasks with that source.
    replace : bool
        Whether an earlier import may be overwritten.
    plugins : paths
        Files that declare the dataset.
    **options : as the command's options of the same names
        `label_column`, `id_column` and `domain_column` name a column or an array, and `features_key` an
        array. `categorical`, `numeric` and `ignore` name any number of columns. `header` and `transpose`
        are booleans, and `similar_labels` is "keep" or "merge".

    Returns
    -------
    list of feature files
        Each has its `domain`, its `path`, its `classes`, and its numbers of `rows` and columns (`width`).

    Examples
    --------
    >>> north = [[0.1, 0.9], [0.8, 0.2]], ["ill", "well"]
    >>> south = [[0.2, 0.7], [0.9, 0.4]], ["ill", "well"]
    >>> files = udabench.import_features("clinics", "chart", {"north": north, "south": south})
    >>> files[0].domain, files[0].classes
    ('north', ['ill', 'well'])
    """
    dataset, request = dataset_named(name, Registry(plugins)), ReadRequest.of(options)
    if scale := BackboneName.parse(backbone).scale:
        raise UsageError(f"Features are imported as they are. Pass --scale {scale} to `run`.")
    backbone = str(BackboneName.parse(backbone))
    if isinstance(files, Mapping):
        rows, inputs = {}, dataset.by_domain(files)
    else:
        rows = _split(files, request, dataset)
        inputs = dict.fromkeys(rows, files)
    unread = {domain: data for domain, data in inputs.items() if domain not in rows}
    labels = dataset.by_domain(labels or {})
    if strays := labels.keys() - unread.keys():
        raise unknown("domain among the files", min(strays), unread)
    refuse_one_array_twice(list(unread.values()), request)

    domains = {*dataset.domain_names, *added_domains(name), *inputs}
    domains.update(file.domain for file in imported_files(name))
    tuned = {domain: _tuned_on(tuned_on, domain, data, dataset, domains) for domain, data in inputs.items()}
    paths = {d: feature_path(imports_folder(), name, d, backbone, *filter(None, [tuned[d]])) for d in inputs}
    taken = [domain for domain, path in paths.items() if path.exists()]
    if taken and not replace:
        raise UdabenchError(f"{name} already has {backbone} features of {first_few(taken)}. Pass --replace.")

    earlier = [file for file in imported_files(name, backbone) if file.path not in paths.values()]
    request = replaced(request, known=_columns_of(earlier))
    known = request.known
    for domain, data in unread.items():
        rows[domain] = read_domain_rows(data, labels.get(domain), replaced(request, known=known), domain)
        known = known or rows[domain].feature_columns
    rows = with_shared_columns(rows, inputs, request)
    classes = {}
    for domain, own in rows.items():
        with errors_about_data(inputs[domain], domain):
            names = own.class_names(request.similar_labels, dataset.classes, labels_from)
        classes[domain] = dataset.class_names(names) if dataset.classes else names
        tuning = f"; fine-tuned on {tuned[domain]}" if tuned[domain] else ""
        say(f"{domain}: {own.summary(classes[domain])}{tuning}.")
    _check_classes(dataset, rows, classes, earlier, numbered_alike=labels_from is not None)

    def content(domain: str) -> memoryview:
        own = rows[domain]
        facts = {"dataset": name, "backbone": backbone, "domain": domain, "tuned_on": tuned[domain]}
        facts["remark"] = warn_of_label_copies(own, classes[domain], domain)
        sources = as_sources(files_of(inputs[domain], labels.get(domain)))
        lists = {"paths": own.paths, "columns": own.columns, "sources": sources}
        with errors_about_data(inputs[domain], domain):
            return as_hdf5(own.features, classes[domain], facts, own.categories, **lists)

    contents = ((paths[domain].name, content(domain)) for domain in rows)
    write_together(imports_folder(), contents, files_of(*inputs.values(), *labels.values()))
    return [FeatureFile.open(path) for path in paths.values()]


def _split(table: Data, request: ReadRequest, dataset: Dataset) -> dict[str, Rows]:
    if not request.domain_column:
        raise UsageError("Give each file with its domain, as DOMAIN=FILE; or name a --domain-column.")
    rows = read_labelled_rows(table, None, request, "the table")
    with errors_about_data(table, "the table"):
        if rows.domains is None or len(set(rows.domains.flat)) > _MAX_DOMAINS:
            raise ValueError(f"--domain-column needs a column or an array with at most {_MAX_DOMAINS} values")
        return dataset.by_domain(rows.by_domain())


def _columns_of(files: Sequence[FeatureFile]) -> Columns | None:
    """Those of the domains that were imported before."""
    known = [Columns(file.width, file.strings("columns"), file.categories) for file in files]
    return max(known, key=lambda columns: len(columns.names), default=None)


def _check_classes(
    dataset: Dataset,
    rows: Mapping[str, Rows],
    classes: Mapping[str, Sequence[str]],
    earlier: Sequence[FeatureFile],
    numbered_alike: bool,
) -> None:
    summaries = []
    for domain, own in rows.items():
        summaries.append(DomainSummary(domain, len(own.features), ordered(classes[domain]), own.paths, ""))
        if len(summaries[-1].classes) == 1:
            raise UdabenchError(f"The labels of {domain} name a single class; two are the least.")
    summaries += {file.domain: file.summary() for file in earlier if file.domain not in rows}.values()
    if not numbered_alike:
        _check_numbering(summaries)
    warn_of_mismatches(dataset, summaries)


def _tuned_on(stated: str | None, domain: str, data: Data, dataset: Dataset, domains: Collection[str]) -> str:
    """The domain that a file's network was fine-tuned on. Published files say it as `<source>_<domain>`."""
    if stated == "none":
        return ""
    if stated:
        known = sorted(domains)
        if (place := align([dataset.domain_name(stated)], known)[0]) < 0:
            raise unknown("--tuned-on domain", stated, known)
        return known[place]
    initials = {name[0].lower(): name for name in dataset.domain_names}
    spellings = initials | {plain(name): name for name in domains} | dataset.spellings
    file = next(iter(files_of(data)), Path())
    words = file.stem.split("_")
    for cut in range(1, len(words)):
        source = spellings.get(plain("_".join(words[:cut])))
        if source and spellings.get(plain(words[cut])) == domain:
            warn(f"By its name, {file.name} is fine-tuned on {source}. If it is not, pass --tuned-on none.")
            return source
    return ""


def _check_numbering(domains: Sequence[DomainSummary]) -> None:
    """Classes 0 to 9 in one domain and 1 to 10 in another would be scored one apart."""
    for one in domains:
        numbers = list(map(str, range(len(one.classes) + 1)))
        shifted = [other.name for other in domains if other.classes and other.classes == numbers[1:]]
        if shifted and one.classes == numbers[:-1]:
            raise UdabenchError(
                f"The labels of {one.name} count from 0, but those of {first_few(shifted)} from 1. "
                "Import each on its own, with --labels-from 0 or 1."
            )
