"""From feature files to a `Task` for the method, and an answer key that only scoring sees."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np
import torch

from udabench.backbones.name import BackboneName
from udabench.datasets.images import Images
from udabench.datasets.names import align, union, unmatched
from udabench.errors import UdabenchError, first_few
from udabench.features.file import FeatureFile
from udabench.features.side_by_side import named_in_records
from udabench.finetuning.images import TaskImages, places_of
from udabench.home import digest
from udabench.methods.method import ClassNames, Side, Task, as_fields, joined, rows_of, with_shots
from udabench.suites.preparation import AS_STORED, Preparation, StoredRows, content_order
from udabench.suites.split import Split, describe_split


@dataclass(frozen=True)
class AnswerKey:
    """The rows to predict, in the shuffled order in which a method sees them, with their answers."""

    features: torch.Tensor
    rows: np.ndarray  # where each lies in its feature file
    labels: np.ndarray  # classes that the source lacks have numbers beyond its own
    shared: int = 0  # how many of the rows the source has too
    preparation: str = ""  # what was done to the features, unless the protocol takes them as they are
    images: torch.Tensor | None = None  # when fine-tuning, each row's number in `task_images`
    task_images: TaskImages | None = None


@dataclass(frozen=True)
class Sources:
    """A task's source domains, one after the other. Most tasks have one."""

    files: Sequence[FeatureFile]
    split: Split = field(default_factory=Split)

    @property
    def domain(self) -> str:
        return "+".join(file.domain for file in self.files)

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    @property
    def width(self) -> int:
        return self.files[0].width

    @cached_property
    def classes(self) -> list[str]:
        classes = union(file.classes for file in self.files)
        return list(compress(classes, self.split.in_source(classes)))

    def class_names(self) -> ClassNames | None:
        rows: dict[int, np.ndarray] = {}
        for file in reversed(self.files):
            if (features := file.class_features()) is None:
                return None
            rows |= zip(align(file.classes, self.classes), features, strict=True)
        return ClassNames(
            self.classes, torch.from_numpy(np.stack([rows[n] for n in range(len(self.classes))]))
        )


@dataclass(frozen=True)
class TaskFiles:
    """A task before its features are loaded."""

    source: Sources
    target: FeatureFile
    test: FeatureFile | None = None  # scored in place of the target
    target_classes: Sequence[str] = ()  # if any, the target keeps only these
    histograms: bool = False  # see `Suite`
    scale: str = "none"
    shots: int = 0
    source_free: bool = False
    views: Mapping[str, Sequence[FeatureFile]] = field(
        default_factory=dict
    )  # by domain, if a method needs them
    images: Mapping[str, Images] = field(default_factory=dict)  # by domain, if a method fine-tunes

    @property
    def unknown(self) -> bool:
        return bool(self.source.split.target_only)

    @property
    def size(self) -> int:
        """The number of values in the task's features and their views."""
        copies = 1 + len(self.views.get(self.target.domain, ()))
        return copies * self.source.width * (self.source.rows + self.target.rows)

    @property
    def may_have_class_names(self) -> bool:
        """Standardised rows have left the space of the names. Only the rows settle the scale `auto`."""
        in_their_space = self.scale == "auto" or Preparation(self.scale).keeps_directions
        return in_their_space and not self.histograms and self.source.class_names() is not None

    @property
    def digests(self) -> dict[str, str]:
        """By domain."""
        files = (*self.source.files, self.target, self.test)
        views = {
            f"{domain}, up to {BackboneName.parse(own[-1].facts['backbone']).view}": digest(
                [f.digest for f in own]
            )
            for domain, own in self.views.items()
        }
        return {named_in_records(file): file.digest for file in files if file} | views

    def remarks(self, published_size: int | None = None) -> list[str]:
        """What a reader of the score must know. Refuses a task that cannot be scored."""
        scored = self.test or self.target
        source, target = self.source.domain, scored.domain
        self._refuse_twins(lambda file: file.digest)
        split = self.source.split
        split.refuse_strangers(union(file.classes for file in (*self.source.files, scored)))
        classes = list(compress(scored.classes, self._kept(scored)))
        if not classes:
            wanted = first_few(self.target_classes or split.shared)
            raise UdabenchError(
                f"{target} has none of the suite's classes: {wanted or 'the split leaves none'}."
            )
        if split.named and len(self.source.classes) < 2:
            raise UdabenchError(f"The split leaves {source} with fewer than two classes.")
        unseen = unmatched(classes, self.source.classes)
        if len(unseen) == len(classes):
            raise UdabenchError(
                f"{source} and {target} share no class name: "
                f"{first_few(self.source.classes)} against {first_few(classes)}."
            )
        if self.unknown and not unseen:
            raise UdabenchError(f"{target} has no class that {source} lacks. Choose other tasks with --task.")
        remarks = [describe_split(self.source.classes, classes)] if split.named else []
        if unseen and not self.unknown:
            remarks.append(f"{source} lacks classes of {target}, which count as errors: {first_few(unseen)}.")
        if absent := unmatched(self.target_classes, scored.classes):
            remarks.append(f"Non-standard data: {target} lacks classes of the suite: {first_few(absent)}.")
        elif published_size and (size := self._kept(scored)[scored.labels()].sum()) != published_size:
            remarks.append(
                f"Non-standard data: {target} has {size} rows of the suite's classes, not {published_size}."
            )
        return remarks

    def load(self) -> tuple[Task, AnswerKey]:
        contents: dict[str, list[int]] = {}  # by domain, a hash of each row as stored
        read = [self._source(file, contents) for file in self.source.files]
        sources, labels, source_rows = zip(*read, strict=True)
        preparation = Preparation.fit(sources, self.scale)
        target, answer_key = self._answer_key(self.target, contents)
        for_target = preparation.for_domain(target)
        places: list[tuple[Images, int]] = []
        blocks = [
            self._side(file, rows, stored, preparation.for_domain(stored), places)
            for file, rows, stored in zip(self.source.files, source_rows, sources, strict=True)
        ]
        unlabelled = self._side(self.target, answer_key.rows, target, for_target, places)
        given = _first_of_each_class(answer_key.labels, len(self.source.classes), self.shots)
        shots = rows_of(unlabelled, given), torch.from_numpy(answer_key.labels[given])
        if self.shots:
            unlabelled = rows_of(unlabelled, ~given)
            answer_key = replace(answer_key, rows=answer_key.rows[~given], labels=answer_key.labels[~given])
        test, answer_key = self._answer_key(self.test, contents) if self.test else (target, answer_key)
        self._refuse_twins(lambda file: sorted(contents[file.domain]))
        known = [row for file in self.source.files for row in contents[file.domain]]
        shared = np.isin(np.array(contents[(self.test or self.target).domain])[answer_key.rows], known)

        sizes = torch.tensor(list(map(len, labels)))
        several, has_names = len(blocks) > 1, self.may_have_class_names and preparation.keeps_directions
        task = Task(
            **as_fields(source=joined(blocks), target=unlabelled),
            source_labels=torch.from_numpy(np.concatenate(labels)),
            num_classes=len(self.source.classes),
            source_domains=torch.repeat_interleave(sizes) if several else None,
            unknown=self.unknown,
            class_names=self.source.class_names() if has_names else None,
            source_free=self.source_free,
        )
        if given.any():
            task = with_shots(task, *shots)
        scored = self._side(self.test, answer_key.rows, test, for_target, places) if self.test else unlabelled
        answer_key = replace(answer_key, images=scored.get("images"), task_images=TaskImages(places))
        told = preparation.describe([*sources, target, test])
        if self.scale == "none" and told == AS_STORED:
            told = ""
        return task, replace(
            answer_key, features=scored["features"], shared=int(shared.sum()), preparation=told
        )

    def _side(
        self,
        file: FeatureFile,
        rows: np.ndarray,
        stored: StoredRows,
        preparation: Preparation,
        places: list[tuple[Images, int]],
    ) -> Side:
        """These rows of a file, as a method gets them. Their images are appended to `places`."""
        side = {"features": torch.from_numpy(preparation(stored))}
        if views := self.views.get(file.domain):
            side["views"] = prepared_views([view.load()[0][rows] for view in views], preparation)
        if images := self.images.get(file.domain):
            side["images"] = torch.arange(len(places), len(places) + len(rows))
            names = file.strings("paths")
            places += places_of(images, [names[row] for row in rows])
        return side

    def _refuse_twins(self, content: Callable[[FeatureFile], object]) -> None:
        scored = self.test or self.target
        for file in self.source.files:
            if content(file) == content(scored):
                raise UdabenchError(
                    f"{file.domain} and {scored.domain} hold the same samples, so a method would be scored "
                    "on its own training data. Give each domain a file or folder of its own."
                )

    def _kept(self, file: FeatureFile) -> np.ndarray:
        """For each of a target's classes, whether the suite keeps it."""
        listed = (np.array(align(file.classes, self.target_classes)) >= 0) | (not self.target_classes)
        return listed & self.source.split.in_target(file.classes)

    def _source(
        self, file: FeatureFile, contents: dict[str, list[int]]
    ) -> tuple[StoredRows, np.ndarray, np.ndarray]:
        """The rows that the suite keeps, their labels, and where they lie in the file."""
        stored, labels = self._read(file, contents)
        if len(kept := np.flatnonzero(labels < len(self.source.classes))) == len(labels):
            return stored, labels, kept
        return replace(stored, features=stored.features[kept]), labels[kept], kept

    def _read(self, file: FeatureFile, contents: dict[str, list[int]]) -> tuple[StoredRows, np.ndarray]:
        """The features after any step of the protocol's own, and the labels as the source numbers them."""
        features, labels = file.load()
        contents[file.domain] = _row_hashes(StoredRows(features, file.categories))
        numbers = np.array(align(file.classes, self.source.classes))
        numbers = np.where(numbers < 0, len(self.source.classes) + np.arange(len(numbers)), numbers)
        features = _standardised_histograms(features) if self.histograms else features
        return StoredRows(features, file.categories), numbers[labels]

    def _answer_key(self, file: FeatureFile, contents: dict[str, list[int]]) -> tuple[StoredRows, AnswerKey]:
        """The rows that the suite keeps, shuffled; and their answer key, still without its features."""
        stored, labels = self._read(file, contents)
        rows = content_order(stored.features)
        is_kept = self._kept(file)[file.labels()]  # as one expression, mypy takes a minute over this
        rows = rows[is_kept[rows]]
        return replace(stored, features=stored.features[rows]), AnswerKey(torch.empty(0), rows, labels[rows])


def prepared_views(views: Sequence[np.ndarray], preparation: Preparation) -> torch.Tensor:
    """From the weak views' features and then the strong ones', to the shape that a task has."""
    stacked = np.stack([preparation(StoredRows(view)) for view in views], axis=1)
    return torch.from_numpy(stacked).unflatten(1, (2, -1))


def _first_of_each_class(labels: np.ndarray, classes: int, count: int) -> np.ndarray:
    """A mask of up to `count` rows for each of the source's classes, and never over half of a class."""
    chosen = np.zeros(len(labels), bool)
    for label in range(classes if count else 0):
        members = np.flatnonzero(labels == label)
        chosen[members[: min(count, len(members) // 2)]] = True
    return chosen


def _row_hashes(domain: StoredRows) -> list[int]:
    """A category counts by its name, since each file has codes of its own."""
    features = domain.features.copy() if domain.categories else domain.features
    for column, names in domain.categories.items():
        marks = np.array([*(hash(name) % 2**24 for name in names), -1])
        features[:, column] = marks[np.nan_to_num(features[:, column], nan=-1).astype(int)]
    return [hash(row.tobytes()) for row in features]


def _standardised_histograms(counts: np.ndarray) -> np.ndarray:
    """As Gong et al. prepared SURF. Sums run in `content_order`, so the file's order changes no digit."""
    totals = counts.sum(1, np.float64, keepdims=True)
    shares = counts / np.where(totals, totals, 1)
    shuffled = shares[content_order(counts)]
    spread = shuffled.std(0, ddof=1)
    return ((shares - shuffled.mean(0)) / np.where(spread > 0, spread, 1)).astype(np.float32)
