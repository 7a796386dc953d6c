"""Finding the features that a user has imported."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from udabench.datasets.dataset import Dataset
from udabench.datasets.local import dataset_files_near, declaration
from udabench.features.file import LONGEST_NAME, DamagedFileError, FeatureFile, readable_files
from udabench.home import DIGEST_LETTERS, data_folder, file_name, home, user_path
from udabench.plugins.registry import Registry
from udabench.writing import finish_writing


def imports_folder() -> Path:
    return data_folder() / "imported"


def import_paths(dataset: str | None = None) -> list[Path]:
    """The files that may be a dataset's. A shortened name may have lost the end of the dataset's own."""
    finish_writing(imports_folder())
    starts = {""}
    if dataset is not None:  # the two differ for a name that ends in a dash, which 0.1.0 did not escape
        starts = {file_name(dataset, "", limit=sys.maxsize), f"{file_name(dataset, limit=sys.maxsize)}--"}
    patterns = (f"{start[: LONGEST_NAME - DIGEST_LETTERS]}*.h5" for start in starts)
    return sorted({path for pattern in patterns for path in imports_folder().glob(pattern)})


def imported_files(dataset: str | None = None, backbone: str | None = None) -> list[FeatureFile]:
    """Those that can be read."""
    files = readable_files(import_paths(dataset))
    return [
        f for f in files if dataset in (None, f.facts["dataset"]) and backbone in (None, f.facts["backbone"])
    ]


def imported_datasets() -> set[str]:
    """Also those whose files are all damaged."""
    readable = {file.path: file.facts["dataset"] for file in imported_files()}
    paths = (path for path in import_paths() if path in readable or "--" in path.name)
    return {readable.get(path) or unquote(path.name.partition("--")[0]) for path in paths}


def as_sources(files: Iterable[Path]) -> list[str]:
    """How an import remembers what it read. A path inside the home is relative, so that it moves along."""
    paths = (Path(os.path.realpath(user_path(file))) for file in files)
    return [str(path.relative_to(home()) if path.is_relative_to(home()) else path) for path in paths]


def known_data_files(output: Path) -> Iterator[Path]:
    """The user's data that an output must not replace: imports, what they read, lists and images.

    Nothing is opened before the first file is asked for, and images only if `output` may be one of them.
    """
    for file in imported_files():
        yield file.path
        with suppress(DamagedFileError):
            yield from (home() / source for source in file.strings("sources"))
    yield from dataset_files_near(output)


def dataset_named(name: str, registry: Registry) -> Dataset:
    """What the name means in this home: a declared dataset, or a blank one for a user's own."""
    return declaration(name, registry, _imported_domains(name))


def _imported_domains(dataset: str) -> Iterator[str]:
    """The files are opened only if their domains are asked for."""
    yield from (file.domain for file in imported_files(dataset))


def check_imports(dataset: str, backbone: str = "") -> None:
    """Refuse a damaged file, which a run would take for an absent domain. Only its name says what it was."""
    for path in import_paths(dataset):
        if len(path.stem) == LONGEST_NAME or path.match(f"*--*--{file_name(backbone)}*.h5"):
            try:
                FeatureFile.open(path)
            except DamagedFileError as error:
                raise DamagedFileError(f"{path} is damaged. Import it again, with --replace.") from error
