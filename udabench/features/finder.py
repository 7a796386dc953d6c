"""Finding a dataset's features for a run: imported if there are any, otherwise extracted."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from udabench.backbones.name import BackboneName, View, joined
from udabench.console import warn
from udabench.datasets.dataset import Dataset
from udabench.datasets.fetching import offer_images
from udabench.datasets.images import Images
from udabench.datasets.local import added_domains, has_images, image_root, registered_images
from udabench.errors import UdabenchError, UsageError, first_few
from udabench.features.cache import Cache
from udabench.features.file import FeatureFile, cached_files
from udabench.features.imported import check_imports, imported_files
from udabench.features.side_by_side import side_by_side
from udabench.plugins.registry import Registry
from udabench.slurm import Slurm


@dataclass(frozen=True)
class FeatureRequest:
    """The user's choices. What they leave open, the suite decides."""

    backbone: str | None = None
    preprocess: str | None = None
    image_size: int | None = None
    device: str | None = None
    skip_broken: bool = False
    yes: bool = False  # download a missing dataset without asking
    slurm: Slurm | None = None  # extracts there, and not here
    scale: str | None = None


class FeatureFinder:
    """Knows which domains there are at once, and extracts only those that are asked for."""

    def __init__(self, dataset: Dataset, standard: str, request: FeatureRequest, registry: Registry) -> None:
        imports = sorted({file.facts["backbone"] for file in imported_files(dataset.name)})
        backbone = request.backbone or _default_backbone(dataset, standard, imports)
        name = BackboneName.parse(backbone, request.preprocess, request.image_size)
        scale = request.scale or name.scale
        name = replace(name, scale=None)
        if request.backbone:
            for each in {name, *name.parts}:
                check_imports(dataset.name, str(each))
        else:
            check_imports(dataset.name)
        parts = [name] if str(name) in imports else name.parts
        imported = [part for part in parts if str(part) in imports]
        self._parts = [
            _imported(dataset, part)
            if part in imported
            else _extracted(dataset, part, request, registry, imports)
            for part in parts
        ]
        exact_name = joined(part.name for part in self._parts)
        self.backbone = replace(exact_name, scale=None if scale == "auto" else scale)
        self.any_imported = bool(imported)
        # Whether a user's features stand where a reader would expect extracted ones.
        self.imported = any(not _is_ready_made(dataset, part) for part in imported)
        # Whether the features depend on the source.
        self.fine_tuned = any(file.tuned_on for part in self._parts for file in part.stored)

    def labelled_domains(self, source: str | None = None) -> list[str]:
        """Those that tasks from a source may read; without a source, those that any task may."""
        return sorted(set.intersection(*(part.labelled_domains(source) for part in self._parts)))

    def files(
        self, domains: Collection[str], source: str = "", view: View | None = None
    ) -> dict[str, FeatureFile]:
        parts = [part.files(domains, source, view) for part in self._parts]
        return {domain: side_by_side([files[domain] for files in parts]) for domain in domains}

    def has_view(self, domains: Collection[str], view: View) -> bool:
        caches = [(part.dataset, part.cache.of_view(view)) for part in self._parts if part.cache]
        return all(cache.stored(dataset, domain) for dataset, cache in caches for domain in domains)

    @property
    def images(self) -> Mapping[str, Images]:
        """By domain. It is empty unless all the features are extracted from images that are here."""
        return self._parts[0].images if all(part.cache for part in self._parts) else {}


def needs_published_features(dataset: Dataset, standard: str, request: FeatureRequest) -> bool:
    """Whether the user asks for them, or the suite does and no others were imported."""
    if not dataset.features or (not request.backbone and imported_files(dataset.name)):
        return False
    parts = BackboneName.parse(request.backbone or standard).parts
    return any(part.backbone == dataset.features.backbone for part in parts)


@dataclass(frozen=True)
class _Part:
    """One backbone's features: stored files that are taken as they are, or else those of images."""

    name: BackboneName
    stored: Sequence[FeatureFile] = ()
    images: Mapping[str, Images] = field(default_factory=dict)
    cache: Cache | None = None
    dataset: str = ""

    def labelled_domains(self, source: str | None) -> set[str]:
        with_images = {domain for domain, images in self.images.items() if images.labelled}
        return with_images | {file.domain for file in self._usable(source) if file.classes}

    def files(self, domains: Collection[str], source: str, view: View | None) -> dict[str, FeatureFile]:
        if self.cache:
            cache = self.cache.of_view(view) if view else self.cache
            return cache.update(self.dataset, {domain: self.images[domain] for domain in domains})
        return {file.domain: file for file in self._usable(source)}

    def _usable(self, source: str | None) -> list[FeatureFile]:
        """A network that has seen a domain's labels serves that source alone, and is never mixed."""
        own = [file for file in self.stored if source in (None, file.tuned_on)]
        return own or [file for file in self.stored if not file.tuned_on]


def _imported(dataset: Dataset, name: BackboneName) -> _Part:
    files = imported_files(dataset.name, str(name))
    if has_images(dataset.name) and not _is_ready_made(dataset, name):
        absent = sorted(set(added_domains(dataset.name)) - {file.domain for file in files})
        left_out = f" They leave out the domain {first_few(absent)}." if absent else ""
        warn(f"The imported {name} features of {dataset.name} are used, not its images.{left_out}")
    return _Part(name, stored=files)


def _extracted(
    dataset: Dataset, name: BackboneName, request: FeatureRequest, registry: Registry, imports: list[str]
) -> _Part:
    root = image_root(dataset.name)
    if where := dataset.ready_made.get(name.backbone):
        arguments = " ".join(f"{domain}=FILE" for domain in dataset.domain_names)
        raise UdabenchError(
            f"The {name} features of {dataset.name} are not on this machine. {where}\n"
            f"Import them:  udabench import {dataset.name} --backbone {name} {arguments}"
        )
    if dataset.features:
        known = first_few(sorted({dataset.features.backbone, *imports}))
        raise UdabenchError(f"{dataset.name} has no images and no {name} features, only: {known}.")
    if not root and imports and not (request.yes and dataset.fetchable):
        raise UdabenchError(
            f"{dataset.name} has no images and no {name} features, only: {first_few(imports)}."
        )
    cache = Cache(name, registry, request.device, request.skip_broken, request.slurm)
    if root and not root.is_dir():
        domains = {file.domain for file in cached_files() if file.facts["dataset"] == dataset.name}
        files = [file for domain in domains if (file := cache.stored(dataset.name, domain))]
        if files:
            warn(f"{root} has gone, so the cached features are used without a check against the images.")
            return _Part(cache.name, stored=files)
        warn(f"{root} has gone.")
    if not has_images(dataset.name):
        offer_images(dataset, request.yes)
    return _Part(cache.name, images=registered_images(dataset), cache=cache, dataset=dataset.name)


def _is_ready_made(dataset: Dataset, name: BackboneName) -> bool:
    if dataset.features and str(name) == dataset.features.backbone:
        return True
    return name.backbone.lower().startswith(tuple(dataset.ready_made))


def _default_backbone(dataset: Dataset, standard: str, imports: list[str]) -> str:
    if standard in dataset.ready_made:  # `decaf` may have been imported as `DeCAF6`
        imports = [name for name in imports if name.lower().startswith(standard)]
    elif image_root(dataset.name):
        return standard
    if not imports or str(BackboneName.parse(standard)) in imports:
        return standard
    if len(imports) > 1:
        raise UsageError(
            f"Several sets of features were imported. Choose one with --backbone: {first_few(imports)}."
        )
    return imports[0]
