"""What is known about a published dataset, and how a copy compares with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from udabench.datasets.folders import read_folders
from udabench.datasets.images import Images
from udabench.datasets.names import unmatched
from udabench.errors import some


@dataclass(frozen=True)
class Found:
    """One domain as a user has it, in images or in features."""

    name: str
    size: int
    classes: Sequence[str]
    paths: Sequence[str]  # empty for features that came without them
    content: str  # the images' `content_digest`; empty for imported features


@dataclass(frozen=True)
class Domain:
    """A domain as published.

    `verify` tells it from a lookalike: it raises a `UdabenchError` for one, and returns a remark for
    the table where it cannot tell.
    """

    name: str
    size: int | None = None
    content: str = ""
    verify: Callable[[Found], str | None] | None = None


@dataclass(frozen=True)
class Dataset:
    """A dataset's declaration. A user's own has only a name: its domains are whatever is found."""

    name: str
    domains: tuple[Domain, ...] = ()
    classes: tuple[str, ...] = ()  # in the order that bare integer labels refer to
    citation: str = ""
    download: str = ""  # how to get it by hand
    reader: Callable[[Path, Sequence[str]], dict[str, Images]] = read_folders

    @property
    def domain_names(self) -> list[str]:
        return [domain.name for domain in self.domains]

    def read(self, root: Path) -> dict[str, Images]:
        return self.reader(root, self.domain_names)

    def differences(self, found: Found) -> list[str]:
        """How a domain departs from the published one. Tables repeat these remarks."""
        published = next((domain for domain in self.domains if domain.name == found.name), Domain(found.name))
        remarks = []
        if published.verify and (doubt := published.verify(found)):
            remarks.append(doubt)
        if published.size not in (None, found.size):
            remarks.append(f"Non-standard data: {found.name} has {found.size} rows, not {published.size}.")
        elif found.content and published.content not in ("", found.content):
            remarks.append(f"Non-standard data: the images of {found.name} are not the published files.")
        if self.classes and (strange := unmatched(found.classes, self.classes)):
            remarks.append(f"Non-standard data: {found.name} has unknown classes: {some(strange)}.")
        return remarks

    def how_to_get(self) -> str:
        steps = [
            f"Dataset '{self.name}' is not on this machine.",
            self.download,
            f"Register the folder:  udabench data add {self.name} PATH",
            f"Or bring features:    udabench import {self.name} --backbone LABEL DOMAIN=FILE.npz ...",
        ]
        return "\n".join(filter(None, steps))
