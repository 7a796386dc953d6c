"""Finding a dataset's features for a run: imported if there are any, otherwise extracted."""

from collections.abc import Collection
from dataclasses import dataclass

from udabench.console import warn
from udabench.datasets.dataset import Dataset
from udabench.datasets.images import Images
from udabench.datasets.local import image_root
from udabench.errors import UdabenchError, UsageError, some
from udabench.features.cache import Cache
from udabench.features.file import FeatureFile, readable_files
from udabench.features.importing import imported_files
from udabench.features.label import Label
from udabench.home import cache_folder
from udabench.plugins.registry import Registry


@dataclass(frozen=True)
class FeatureRequest:
    """The user's choices. What they leave open, the suite decides."""

    backbone: str | None = None
    preprocess: str | None = None
    image_size: int | None = None
    device: str | None = None
    skip_broken: bool = False
    yes: bool = False  # download a missing dataset without asking


class FeatureSource:
    """Knows which domains there are at once, and extracts only those that are asked for."""

    def __init__(self, dataset: Dataset, standard: str, request: FeatureRequest, registry: Registry) -> None:
        self._dataset = dataset
        self._images: dict[str, Images] = {}
        root = image_root(dataset.name)
        imports = sorted({file.facts["backbone"] for file in imported_files(dataset.name)})
        backbone = request.backbone or _default_backbone(standard, imports, has_images=root is not None)
        self.label = Label.parse(backbone, request.preprocess, request.image_size)
        self._files = {file.domain: file for file in imported_files(dataset.name, str(self.label))}
        if self._files:
            return
        if not root and imports:
            raise UdabenchError(
                f"{dataset.name} has no images and no {self.label} features, only: {some(imports)}."
            )
        if not root:
            raise UdabenchError(dataset.how_to_get())
        self._cache = Cache(self.label, registry, request.device, request.skip_broken)
        self.label = self._cache.label
        if root.is_dir():
            self._images = dataset.read(root)
            return
        cached = {f.domain for f in readable_files(cache_folder()) if f.facts["dataset"] == dataset.name}
        self._files = {
            domain: file for domain in cached if (file := self._cache.stored(dataset.name, domain))
        }
        if not self._files:
            raise UdabenchError(f"{root} has gone.\n{dataset.how_to_get()}")
        warn(f"{root} has gone, so the cached features are used without a check against the images.")

    @property
    def labelled_domains(self) -> list[str]:
        with_images = [domain for domain, images in self._images.items() if images.labelled]
        return sorted(with_images + [domain for domain, file in self._files.items() if file.classes])

    def files(self, domains: Collection[str]) -> dict[str, FeatureFile]:
        if self._images:
            return self._cache.update(
                self._dataset.name, {domain: self._images[domain] for domain in domains}
            )
        return {domain: self._files[domain] for domain in domains}


def _default_backbone(standard: str, imports: list[str], has_images: bool) -> str:
    if has_images or not imports or str(Label.parse(standard)) in imports:
        return standard
    if len(imports) > 1:
        raise UsageError(
            f"Several sets of features were imported. Choose one with --backbone: {some(imports)}."
        )
    return imports[0]
