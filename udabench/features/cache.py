"""The feature cache: never stale, never half-written, and no image is encoded twice.

Rows are identified by the hash of their image. A rebuild takes every row that it can from files made
by the same recipe: an older version of the file, another dataset's, or the parts that a killed
extraction left behind.
"""

import shutil
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from udabench.backbones import augmentation
from udabench.backbones.backbone import Extractor
from udabench.backbones.builtin import find_backbone
from udabench.backbones.encoder import Encoder
from udabench.backbones.name import BackboneName, View
from udabench.console import progress_bar, say, warn
from udabench.datasets.images import Images, content_digest, listing_digest
from udabench.datasets.names import ordered
from udabench.devices import candidate_devices, choose_device, names_cuda
from udabench.errors import UdabenchError, first_few
from udabench.features.file import (
    DamagedFileError,
    FeatureFile,
    as_hdf5,
    cached_files,
    feature_path,
    readable_files,
)
from udabench.home import cache_folder
from udabench.interrupts import insistent_ctrl_c
from udabench.locks import take_turn
from udabench.plugins.registry import Registry
from udabench.slurm import Needs, Slurm, as_they_end
from udabench.writing import write

type _Rows = dict[str, np.ndarray]  # features by the hash of their image

_PACKAGES = ("udabench", "torch", "timm", "pillow")
_SECONDS_BETWEEN_PARTS = 2
_CPUS_ON_A_NODE = 8  # for decoding
_BYTES_ON_A_NODE = 8 * 2**30
_BYTES_AN_IMAGE = 2**16  # its features, in the few copies that writing a file takes


@dataclass
class Cache:
    """The cached features of one backbone. Its weights are loaded only when something must be encoded."""

    name: BackboneName
    registry: Registry
    device: str | None
    skip_broken: bool = False
    slurm: Slurm | None = None

    def __post_init__(self) -> None:
        if not self.slurm:
            candidate_devices(self.device)  # refuses a wrong name at once
        self._backbone = find_backbone(self.name.backbone, self.registry)
        self._revision = self._backbone.revision + (f"/{augmentation.REVISION}" if self.name.view else "")
        self.name = replace(self.name, backbone=self._backbone.name)  # with timm's exact tag

    def of_view(self, view: View) -> Cache:
        return replace(self, name=replace(self.name, view=view))

    def stored(self, dataset: str, domain: str) -> FeatureFile | None:
        """The file as it is, without a look at the images."""
        try:
            file = FeatureFile.open(self._path(dataset, domain))
        except DamagedFileError:
            return None
        return file if file.facts["revision"] == self._revision else None

    def update(self, dataset: str, domains: Mapping[str, Images]) -> dict[str, FeatureFile]:
        """Files that match the images, extracted where they do not."""
        fresh = {domain: self._fresh(dataset, domain, images) for domain, images in domains.items()}
        built = self._build_all(dataset, {domain: domains[domain] for domain in domains if not fresh[domain]})
        files = {domain: file or built[domain] for domain, file in fresh.items()}
        if len({(file.facts["weights"], file.facts["transform"]) for file in files.values()}) > 1:
            # One name stood for other weights when some of these were made.
            files = self._build_all(dataset, domains)
        return files

    def class_features(self, classes: Sequence[str]) -> np.ndarray | None:
        """The names as the backbone's text side sees them, if it has one."""
        return self._encoder.encode_classes(classes)

    @cached_property
    def _encoder(self) -> Encoder:
        device = choose_device(self.device)
        say(f"Loading {self.name} on {device}.")
        extractor = self._backbone.load(self.name.preprocess, self.name.image_size)
        if self.name.view:
            extractor = Extractor(
                extractor.network, augmentation.FixedView(extractor.transform, self.name.view)
            )
        return Encoder(extractor, device)

    @cached_property
    def _recipe(self) -> dict[str, str]:
        """The facts that a file must share for its rows to be reused."""
        return {"backbone": str(self.name), "revision": self._revision, **self._encoder.recipe}

    def _build_all(self, dataset: str, domains: Mapping[str, Images]) -> dict[str, FeatureFile]:
        if self.slurm and domains:
            self._build_on_cluster(self.slurm, dataset, domains)
        else:
            with insistent_ctrl_c():
                for domain, images in domains.items():
                    self._build(dataset, domain, images)
        return {domain: FeatureFile.open(self._path(dataset, domain)) for domain in domains}

    def _build_on_cluster(self, slurm: Slurm, dataset: str, domains: Mapping[str, Images]) -> None:
        local_cache = partial(Cache, self.name, device=self.device, skip_broken=self.skip_broken)
        plugins = self.registry.files  # a registry cannot be pickled, so each node loads its own

        def build(domain: str, images: Images) -> None:
            local_cache(Registry(plugins))._build(dataset, domain, images)

        rows = max(len(images.names) for images in domains.values())
        needs = Needs(_CPUS_ON_A_NODE, _BYTES_ON_A_NODE + rows * _BYTES_AN_IMAGE, names_cuda(self.device))
        say(f"Extracting {first_few(domains)} of {dataset} on the cluster.")
        folder = cache_folder()
        jobs = slurm.submit([partial(build, *each) for each in domains.items()], needs, folder / ".logs")
        list(as_they_end(jobs))  # waits for all
        if not all(self._path(dataset, domain).exists() for domain in domains):
            raise UdabenchError(f"The jobs left no features in {folder}. Do the nodes see that folder?")

    def _path(self, dataset: str, domain: str) -> Path:
        return feature_path(cache_folder(), dataset, domain, str(self.name))

    def _fresh(self, dataset: str, domain: str, images: Images) -> FeatureFile | None:
        file, signature = self.stored(dataset, domain), images.signature()
        if file and file.facts["signature"] == signature:
            return file
        if file and file.facts["listing"] == listing_digest(images, images.hashes()):
            # The same images, copied or touched. A read-only cache must hash them each time.
            with suppress(UdabenchError, OSError), _locked(file.path):
                if self.stored(dataset, domain) == file:
                    file.restamp(signature)
            return file
        return None

    def _build(self, dataset: str, domain: str, images: Images) -> None:
        path = self._path(dataset, domain)
        parts = path.with_suffix(".parts")
        title = f"{dataset}/{domain}"
        facts = {**self._recipe, "dataset": dataset, "domain": domain}
        with _locked(path):
            facts["signature"] = images.signature()  # first, so that a change during the work shows later
            hashes = images.hashes()
            facts["images"] = content_digest(hashes)
            facts["listing"] = listing_digest(images, hashes)
            facts["made_with"] = ", ".join(f"{package} {version(package)}" for package in _PACKAGES)
            features = _reusable_rows(self._recipe, set(hashes))
            broken = self._encode(title, images, hashes, features, parts)
            if broken:
                self._report_unreadable(title, broken, anything_left=bool(features))
            kept = [row for row, image in enumerate(hashes) if image in features]
            labels = [images.labels[row] for row in kept] if images.labelled else []
            content = as_hdf5(
                np.stack([features[hashes[row]] for row in kept]),
                labels,
                facts,
                {},
                self.class_features(ordered(labels)),
                paths=[images.names[row] for row in kept],
                sha256=[hashes[row] for row in kept],
                skipped=list(broken),
            )
            write(path, content)
            shutil.rmtree(parts, ignore_errors=True)

    def _encode(
        self, title: str, images: Images, hashes: Sequence[str], known: _Rows, parts: Path
    ) -> dict[str, str]:
        """Add the missing rows to `known`, saving them as they come. Returns errors by image name."""
        if done := sum(image in known for image in hashes):
            say(f"{title}: {done} of {len(hashes)} images are done already.")
        rows = sorted({image: row for row, image in enumerate(hashes) if image not in known}.values())
        if not rows:
            return {}
        errors: dict[str, str] = {}
        unsaved: _Rows = {}
        saved_at = time.monotonic()
        with progress_bar(title, len(rows), "images") as advance:
            try:
                for encoded, unreadable in self._encoder.encode(images, rows):
                    errors |= {hashes[row]: reason for row, reason in unreadable.items()}
                    new = {hashes[row]: features for row, features in encoded.items()}
                    known |= new
                    unsaved |= new
                    advance(len(encoded) + len(unreadable))
                    if time.monotonic() - saved_at > _SECONDS_BETWEEN_PARTS:
                        _save_part(parts, unsaved, self._recipe)
                        saved_at = time.monotonic()
            finally:
                _save_part(parts, unsaved, self._recipe)
        return {name: errors[h] for name, h in zip(images.names, hashes, strict=True) if h in errors}

    def _report_unreadable(self, title: str, broken: Mapping[str, str], anything_left: bool) -> None:
        listing = first_few((f"{name} ({reason})" for name, reason in broken.items()), 10)
        if not (self.skip_broken and anything_left):
            raise UdabenchError(
                f"Unreadable images in {title}: {listing}.\n"
                "The other images' features are kept. Replace these files, or pass --skip-broken."
            )
        warn(f"Skipped unreadable images in {title}: {listing}.")


def _save_part(parts: Path, rows: _Rows, recipe: Mapping[str, str]) -> None:
    if rows:
        path = parts / f"{uuid.uuid4().hex}.part"
        with suppress(UdabenchError):  # it only serves a later resumption
            write(path, as_hdf5(np.stack(list(rows.values())), [], recipe, sha256=list(rows)))
        rows.clear()


def _reusable_rows(recipe: Mapping[str, str], wanted: set[str]) -> _Rows:
    rows: _Rows = {}
    for file in (*cached_files(), *readable_files(cache_folder().glob("*.parts/*.part"))):
        if recipe.items() <= file.facts.items():
            with suppress(UdabenchError):
                useful = {image: row for row, image in enumerate(file.strings("sha256")) if image in wanted}
                if useful.keys() - rows.keys():
                    rows |= zip(useful, file.load()[0][list(useful.values())], strict=True)
    return rows


def _locked(path: Path) -> AbstractContextManager[object]:
    """The lock only saves work: without one, two processes write the same file, each of them whole."""
    try:
        return take_turn(path.with_suffix(""), f"extracting {path.name}")
    except OSError as error:
        raise UdabenchError(
            f"{path.name} must be extracted, but the cache is not writable: {error}"
        ) from error
