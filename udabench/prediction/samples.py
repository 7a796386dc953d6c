"""Whatever a user has to learn from or to label: images, a feature file or arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from udabench.backbones.name import BackboneName, View, joined
from udabench.console import say
from udabench.datasets.dataset import Dataset
from udabench.datasets.folders import IMAGE_SUFFIXES, image_names, read_domain
from udabench.datasets.images import ImageFiles, Images
from udabench.datasets.lists import is_list, places_beside, read_list, with_class_names
from udabench.datasets.names import class_labels, counted
from udabench.errors import UdabenchError, UsageError
from udabench.features.cache import Cache
from udabench.features.side_by_side import names_side_by_side, side_by_side
from udabench.finetuning.images import places_of
from udabench.home import digest
from udabench.importing.domains import (
    lists_images,
    read_domain_rows,
    warn_of_label_copies,
    with_shared_columns,
)
from udabench.importing.labels import read_labels
from udabench.importing.matching import fitted_to
from udabench.importing.reading import Data, errors_about_data, is_path, split_path
from udabench.importing.request import Columns, ReadRequest
from udabench.importing.rows import Rows
from udabench.plugins.registry import Registry
from udabench.suites.preparation import StoredRows

SOURCE, TARGET = "the source", "the target"

_DATASET = "(predict)"  # in the cache


@dataclass(frozen=True)
class Samples:
    rows: Rows
    labels: Sequence[str] = ()
    weights: str = ""  # for images, a digest of the backbone's
    folder: Path | None = None  # for images, the one that their names start from
    class_features: np.ndarray | None = None  # of the labels in their order, if the backbone has a text side
    widths: Sequence[int] = ()  # for images, each backbone's
    places: Sequence[tuple[Images, int]] = ()  # for images, where each row's is
    views: Sequence[np.ndarray] = ()  # the features of augmented views, if a method needs them
    tuned: np.ndarray | None = None  # the features of a model's fine-tuned backbone

    @property
    def stored(self) -> StoredRows:
        return StoredRows(self.rows.features, self.rows.categories)


@dataclass(frozen=True)
class Reader:
    """Reads features as they are, and images through the cache."""

    backbone: BackboneName | None
    registry: Registry
    device: str | None
    skip_broken: bool
    request: ReadRequest
    views: Sequence[View] = ()

    @cached_property
    def _caches(self) -> list[Cache]:
        parts = self.backbone.parts if self.backbone else []
        return [Cache(part, self.registry, self.device, self.skip_broken) for part in parts]

    @property
    def exact_backbone(self) -> str | None:
        """The backbone's name in a form that holds in any working folder."""
        return str(joined(_anchored(cache.name) for cache in self._caches)) if self.backbone else None

    @property
    def checkpoints(self) -> list[Path]:
        return [part.checkpoint for part in self.backbone.parts if part.checkpoint] if self.backbone else []

    def both(self, source: Data, labels: Data, target: Data) -> tuple[Samples, Samples]:
        """With the same columns. The target comes without labels, even if the data has some."""
        labelled = self._source(source, labels)
        columns = labelled.rows.feature_columns
        unlabelled = self._target(target, columns)
        request = self.request if labelled.rows.sparse else replace(self.request, known=columns)
        rows = {SOURCE: labelled.rows, TARGET: unlabelled.rows}
        rows = with_shared_columns(rows, {SOURCE: source, TARGET: target}, request)
        warn_of_label_copies(rows[SOURCE], labelled.labels, SOURCE)
        say(f"Source: {rows[SOURCE].summary(labelled.labels)}.\nTarget: {rows[TARGET].summary(())}.")
        return replace(labelled, rows=rows[SOURCE]), replace(unlabelled, rows=rows[TARGET])

    def target(self, data: Data, columns: Columns) -> Samples:
        """For a model that exists."""
        samples = self._target(data, columns)
        with errors_about_data(data, TARGET):
            rows = fitted_to(samples.rows, columns)
        say(f"Target: {rows.summary(())}.")
        return replace(samples, rows=rows)

    def images(self, data: Data) -> Samples:
        """A target that has no source."""
        request = replace(self.request, labelled=False)
        if not are_images(data, request):
            raise UsageError(
                "With --classes the target must be images, for the backbone to compare with the names."
            )
        samples = self._encoded(_images(split_path(data)[0], request))
        say(f"Target: {samples.rows.summary(())}.")
        return samples

    def class_features(self, classes: Sequence[str], target: Samples) -> np.ndarray | None:
        blocks = [cache.class_features(classes) for cache in self._caches]
        return names_side_by_side(blocks, target.widths)

    def _source(self, data: Data, labels: Data) -> Samples:
        if are_images(data, self.request):
            samples = self._encoded(_labelled_images(split_path(data)[0], labels, self.request))
        else:
            rows = read_domain_rows(data, labels, self.request, SOURCE)
            with errors_about_data(data, SOURCE):
                samples = Samples(rows, rows.class_names(self.request.similar_labels))
        if not samples.labels:
            raise UdabenchError(
                "The source has no labels. Images need class folders or a list; features need a column or "
                "an array of labels (--label-column). Either may have a file of them (--source-labels)."
            )
        if len(set(samples.labels)) == 1:
            raise UdabenchError("The source's labels name a single class; two are the least.")
        return samples

    def _target(self, data: Data, columns: Columns) -> Samples:
        request = replace(self.request, known=columns, labelled=False)
        if are_images(data, request):
            return self._encoded(_images(split_path(data)[0], request))
        return Samples(read_domain_rows(data, None, request, TARGET))

    def _encoded(self, images: ImageFiles) -> Samples:
        if not images.names:
            raise UdabenchError(f"{images.folder} has no images.")
        if not self.backbone:
            raise UsageError("The source is features, so the target must be too; or name their --backbone.")
        domain = f"{images.origin.name}-{digest(str(images.origin), images.labelled)[:8]}"
        files = [cache.update(_DATASET, {domain: images})[domain] for cache in self._caches]
        joint = side_by_side(files)
        features, labels = joint.load()
        names = [files[0].classes[label] for label in labels]
        rows = Rows(features, label_name=images.origin.name, paths=files[0].strings("paths"))
        weights = digest([file.facts["weights"] for file in files])
        views = [
            side_by_side(
                [cache.of_view(view).update(_DATASET, {domain: images})[domain] for cache in self._caches]
            )
            for view in self.views
        ]
        return Samples(
            rows,
            names,
            weights,
            images.folder,
            joint.class_features(),
            widths=[file.width for file in files],
            places=places_of(images, rows.paths),
            views=[view.load()[0] for view in views],
        )


def are_images(data: Data, request: ReadRequest) -> bool:
    if not is_path(data):
        return False
    path, part = split_path(data)
    if not path.exists():
        raise UsageError(f"There is no file or folder {data}.")
    is_listed = lists_images(path, request)
    if is_listed and (part or request.domain_column):
        raise UsageError(f"{path.name} is a list of images, which is taken whole. Give each domain its own.")
    return is_listed or path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES


def _anchored(name: BackboneName) -> BackboneName:
    if not name.checkpoint:
        return name
    return replace(name, backbone=f"{name.backbone.partition(':')[0]}:{name.checkpoint.absolute()}")


def _images(path: Path, request: ReadRequest) -> ImageFiles:
    """All in a list, or below a folder."""
    if path.is_dir():
        return ImageFiles(path, image_names(path), [])
    if is_list(path):
        column = request.label_column if request.labelled else "none"
        return read_list(path, [*places_beside(path), Path.cwd()], column, request.similar_labels)
    return ImageFiles(path.parent, [path.name], [], path)


def _labelled_images(path: Path, labels: Data, request: ReadRequest) -> ImageFiles:
    if labels is None and path.is_dir():
        return read_domain(path)
    if labels is None:
        return with_class_names({"": _images(path, request)}, Dataset(""))[""]
    if path.is_dir() and is_path(labels) and is_list(split_path(labels)[0]):
        return read_list(split_path(labels)[0], [path], request.label_column, request.similar_labels)
    images = _images(path, replace(request, labelled=False))
    with errors_about_data(labels, f"the labels of {SOURCE}"):
        given, _ = read_labels(labels, request).for_rows(images.names, len(images.names))
        if given.size != len(images.names):
            raise ValueError(
                f"it has {counted(given.size, 'label')} for {counted(len(images.names), 'image')}"
            )
        classes = class_labels(given.ravel().tolist(), request.similar_labels, images.names.__getitem__)
        return replace(images, labels=classes)
