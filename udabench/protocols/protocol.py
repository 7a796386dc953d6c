"""A suite applied to the data at hand."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from udabench.console import warn
from udabench.datasets.dataset import Dataset
from udabench.datasets.local import declaration
from udabench.errors import UdabenchError, some
from udabench.features.file import FeatureFile
from udabench.features.source import FeatureRequest, FeatureSource
from udabench.plugins.registry import Registry
from udabench.protocols.suite import Pair, Suite, select_pairs
from udabench.protocols.tasks import TaskFiles


@dataclass(frozen=True)
class Protocol:
    suite: Suite
    backbone: str
    size: int  # the number of tasks in the whole suite
    tasks: dict[Pair, TaskFiles]  # those that were asked for and can run
    remarks: dict[Pair, list[str]]  # what a table must say about each


def prepare(suite: Suite, tasks: Iterable[str], request: FeatureRequest, registry: Registry) -> Protocol:
    """Find the tasks' features, extracting those that are lacking."""
    dataset = declaration(suite.dataset, registry)
    source = FeatureSource(dataset, suite.backbone, request, registry)
    all_pairs = suite.pairs(dataset.domain_names or source.labelled_domains)
    wanted = select_pairs(all_pairs, tasks) if all_pairs else []
    pairs, absences = _runnable(suite, wanted, source.labelled_domains)

    files = source.files(dict.fromkeys(domain for pair in pairs for domain in suite.domains(pair)))
    about = {domain: _remarks(file, dataset) for domain, file in files.items()}
    ready = {pair: _task_files(suite, [files[domain] for domain in suite.domains(pair)]) for pair in pairs}
    remarks = {
        pair: [*absences, *(remark for domain in task.digests for remark in about[domain]), *task.remarks()]
        for pair, task in ready.items()
    }
    return Protocol(suite, str(source.label), len(all_pairs), ready, remarks)


def _task_files(suite: Suite, files: Sequence[FeatureFile]) -> TaskFiles:
    return TaskFiles(files[0], files[1], files[2] if suite.test_split else None, suite.target_classes)


def _remarks(file: FeatureFile, dataset: Dataset) -> list[str]:
    remarks = dataset.differences(file.found())
    if skipped := file.strings("skipped"):
        remarks.append(f"Unreadable images of {file.domain} were skipped: {some(skipped)}.")
    return remarks


def _runnable(suite: Suite, pairs: Sequence[Pair], present: Sequence[str]) -> tuple[list[Pair], list[str]]:
    """The pairs whose domains are there, and a remark if that is not all of them."""
    absent = sorted({domain for pair in pairs for domain in suite.domains(pair)} - set(present))
    runnable = [pair for pair in pairs if set(suite.domains(pair)) <= set(present)]
    if not runnable:
        lacking = f"; lacking: {some(absent)}" if absent else ""
        raise UdabenchError(
            f"A task needs two labelled domains. Present: {some(present) or 'none'}{lacking}."
        )
    if not absent:
        return runnable, []
    remark = f"No labelled data for {some(absent)}, so {len(pairs) - len(runnable)} of the tasks did not run."
    warn(remark)
    return runnable, [remark]
