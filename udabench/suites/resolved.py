"""A suite applied to the data at hand: which of its tasks can run, and on which files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from udabench.backbones.name import View
from udabench.console import warn
from udabench.datasets.dataset import Dataset
from udabench.datasets.names import counted
from udabench.errors import UdabenchError, first_few
from udabench.features.file import FeatureFile
from udabench.features.finder import FeatureFinder, FeatureRequest, needs_published_features
from udabench.features.imported import dataset_named
from udabench.importing.published import offer_features
from udabench.plugins.registry import Registry
from udabench.suites.suite import NOT_THE_BUILT_IN, SOURCE_FREE, Pair, Suite, select_pairs
from udabench.suites.tasks import Sources, TaskFiles


@dataclass(frozen=True)
class ResolvedSuite:
    suite: Suite
    backbone: str
    size: int  # the number of tasks in the whole suite
    tasks: dict[Pair, TaskFiles]  # those that were asked for and can run
    remarks: dict[Pair, list[str]]  # what a table must say about each
    features: FeatureFinder

    def with_images(self) -> dict[Pair, TaskFiles]:
        images = self.features.images
        return {
            pair: replace(files, images={domain: images[domain] for domain in self.suite.domains(pair)})
            for pair, files in self.tasks.items()
        }

    def with_views(self, views: Sequence[View]) -> dict[Pair, TaskFiles]:
        """Those that are lacking are extracted."""
        domains = dict.fromkeys(chain(*map(self._trained_on, self.tasks)))
        found = [self.features.files(domains, view=view) for view in views]
        return {
            pair: replace(files, views={d: [each[d] for each in found] for d in self._trained_on(pair)})
            for pair, files in self.tasks.items()
        }

    def has_views(self, views: Sequence[View]) -> bool:
        domains = set(chain(*map(self._trained_on, self.tasks)))
        return all(self.features.has_view(domains, view) for view in views)

    def _trained_on(self, pair: Pair) -> list[str]:
        return [*self.suite.sources(pair), pair[1]]


def resolve(suite: Suite, tasks: Iterable[str], request: FeatureRequest, registry: Registry) -> ResolvedSuite:
    """Find the tasks' features, extracting those that are lacking."""
    dataset = dataset_named(suite.dataset, registry)
    if needs_published_features(dataset, suite.backbone, request):
        offer_features(dataset, request.yes, registry)
    features = FeatureFinder(dataset, suite.backbone, request, registry)
    all_pairs = suite.pairs(dataset.domain_names or features.labelled_domains())
    wanted = select_pairs(all_pairs, tasks) if all_pairs else []
    pairs, general = _runnable(suite, wanted, features)
    if dataset is not registry.datasets.get(dataset.name, dataset):
        general.append(NOT_THE_BUILT_IN.format(dataset.name))
    if suite.shots:
        given = f"{counted(suite.shots, 'labelled target row')} of each class, but at most half of a class"
        general.append(f"Uses target labels: every method was given {given}. Those are not scored.")
    if suite.source_free:
        general.append(SOURCE_FREE)

    scale = features.backbone.scale or (suite.scale if features.any_imported else "none")
    ready, remarks = {}, {}
    for group in [[pair] for pair in pairs] if features.fine_tuned else [pairs]:
        domains = dict.fromkeys(domain for pair in group for domain in suite.domains(pair))
        files = features.files(domains, source=group[0][0])
        about = {domain: _remarks(file, dataset) for domain, file in files.items()}
        for pair in group:
            task = ready[pair] = _task_files(suite, pair, files, scale)
            data = [remark for domain in suite.domains(pair) for remark in about[domain]]
            remarks[pair] = [*general, *data, *task.remarks(suite.target_sizes.get(pair[1]))]
            if features.imported:
                remarks[pair].append("The features were imported.")
    return ResolvedSuite(suite, str(features.backbone), len(all_pairs), ready, remarks, features)


def _task_files(suite: Suite, pair: Pair, files: Mapping[str, FeatureFile], scale: str) -> TaskFiles:
    sources = Sources([files[domain] for domain in suite.sources(pair)], suite.split)
    test = files[suite.domains(pair)[-1]] if suite.test_split else None
    return TaskFiles(
        sources,
        files[pair[1]],
        test,
        suite.target_classes,
        suite.histograms,
        scale,
        suite.shots,
        suite.source_free,
    )


def _remarks(file: FeatureFile, dataset: Dataset) -> list[str]:
    remarks = dataset.differences(file.summary())
    if skipped := file.strings("skipped"):
        remarks.append(f"Unreadable images of {file.domain} were skipped: {first_few(skipped)}.")
    if file.remark:
        remarks.append(file.remark)
    if file.tuned_on:
        remarks.append("The features come from networks fine-tuned on the source.")
    return remarks


def _runnable(suite: Suite, pairs: Sequence[Pair], features: FeatureFinder) -> tuple[list[Pair], list[str]]:
    """The pairs whose domains are there, and a remark if that is not all of them."""
    lacking = {pair: set(suite.domains(pair)) - set(features.labelled_domains(pair[0])) for pair in pairs}
    runnable = [pair for pair in pairs if not lacking[pair]]
    if pairs and runnable == list(pairs):
        return runnable, []
    if features.fine_tuned:
        failing = first_few(f"{source}:{target}" for source, target in pairs if lacking[source, target])
        cause = f"No features fine-tuned on the source for both domains of {failing or 'any task'}"
    else:
        absent = first_few(sorted(set().union(*lacking.values())))
        cause = f"No labelled data for {absent or 'a second domain'}"
    if not runnable:
        present = first_few(features.labelled_domains()) or "none"
        raise UdabenchError(f"A task needs two labelled domains. Present: {present}. {cause}.")
    remark = f"{cause}, so {len(pairs) - len(runnable)} of the tasks did not run."
    warn(remark)
    return runnable, [remark]
