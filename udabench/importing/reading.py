"""From a file, a data frame or an array to checked rows."""

import bz2
import gzip
import io
import re
import sys
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from udabench.datasets.delimited import Opener, find_layout
from udabench.datasets.files import errors_about
from udabench.datasets.names import ID_NAMES, LABEL_NAMES
from udabench.errors import UdabenchError, first_few
from udabench.home import user_path
from udabench.importing import arrays
from udabench.importing.request import ReadRequest
from udabench.importing.rows import NO_LABELS, Rows, check_size

if TYPE_CHECKING:
    from udabench.importing.tables import Table

Data = Any  # a path; or rows of features, as an array, a tensor, a sparse matrix or a data frame

ARRAY_FILES = {
    ".npz": arrays.load_npz,
    ".npy": arrays.load_npy,
    ".mat": arrays.load_mat,
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), arrays.load_hdf5),
    **dict.fromkeys((".pt", ".pth"), arrays.load_torch),
}
_TEXTS = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".svmlight", ".svm", ".libsvm", ".t", "")
_PARQUET = (".parquet", ".pq")
_PACKERS: dict[str, Callable] = {".gz": gzip.open, ".bz2": bz2.open}
_SVMLIGHT_LINE = re.compile(r"^[^\s#]+([ \t]+(qid|\d+):[-+.\deE]+)+[ \t]*(#.*)?$", re.MULTILINE)


def is_path(data: Data) -> bool:
    return isinstance(data, str | Path)


def split_path(data: str | Path) -> tuple[Path, str]:
    """`FILE:PART` names a sheet, a domain of a domain column, or the arrays `FEATURES,LABELS`."""
    whole = user_path(data).absolute()
    for colon in re.finditer(":", str(whole)):
        file = Path(str(whole)[: colon.start()])
        if file.is_file() and not whole.exists():
            return file, str(whole)[colon.end() :]
    return whole, ""


def chosen_part(parts: Mapping[str, Any], name: str, what: str) -> Any:
    """The sheet or array that `FILE:NAME` asks for. A file's only one needs no name."""
    if not name and len(parts) == 1:
        (name,) = parts
    if name not in parts:
        raise ValueError(f"name {what}: {first_few(parts) or 'empty'}")
    return parts[name]


@contextmanager
def errors_about_data(data: Data, role: str) -> Iterator[None]:
    """Name the file, or else the role of the data, in whatever goes wrong with it."""
    if is_path(data) and not split_path(data)[0].is_dir():
        with errors_about(split_path(data)[0]):
            yield
        return
    try:
        yield
    except (ValueError, TypeError) as error:
        raise UdabenchError(f"Cannot use {role}: {str(error).rstrip('.')}.") from error


def read_rows(data: Data, request: ReadRequest, count: int = 0) -> Rows:
    """The `count` of labels that come from elsewhere may tell which way round an array lies."""
    domain = ""
    if is_path(data):
        path, part = split_path(data)
        if request.domain_column:
            part, domain = _sheet_and_domain(path, part)
        rows = _file_rows(path, part, request, count)
    elif "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame):
        rows = _table_rows(frame_table(data), request)
    else:
        rows = arrays.array_rows({"features": arrays.as_array(data)}, request, count)
    if request.numbered_columns and rows.places is None:
        raise ValueError("it is no table, so --ignore, --categorical and --id-column cannot pick its columns")
    if not domain:
        return rows.checked()
    domains = rows.checked().by_domain()
    if domain not in domains:
        raise ValueError(f"it has no domain '{domain}', only: {first_few(domains, 10)}")
    return domains[domain]


def _file_rows(path: Path, part: str, request: ReadRequest, count: int) -> Rows:
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Add images with `udabench data add`")
    if load := ARRAY_FILES.get(path.suffix.lower()):
        features, _, labels = part.partition(",")
        if features:
            request = replace(request, features_key=features, label_column=labels or request.label_column)
        return arrays.array_rows(load(path), request, count)
    if path.suffix.lower() not in (*_PARQUET, ".xlsx"):
        with _text_opener(path)() as file:
            start = file.readline() + file.read(2**16)
        if _SVMLIGHT_LINE.search(start):
            return _svmlight_rows(path, start, request)
    return _table_rows(file_table(path, part, request), request)


def _sheet_and_domain(path: Path, part: str) -> tuple[str, str]:
    """From `DOMAIN`, or a workbook's `SHEET` or `SHEET:DOMAIN`."""
    if path.suffix.lower() != ".xlsx":
        return "", part
    import pandas as pd

    sheet, _, domain = part.partition(":")
    with pd.ExcelFile(path, engine="openpyxl") as book:
        return (sheet, domain) if sheet in book.sheet_names else ("", part)


def file_table(path: Path, sheet: str, request: ReadRequest) -> Table:
    import pandas as pd

    from udabench.importing.tables import Table
    from udabench.importing.text import blocks_of

    if path.suffix.lower() in _PARQUET:
        import pyarrow.parquet

        about = pyarrow.parquet.read_metadata(path)
        check_size([about.num_rows, about.num_columns])
        return frame_table(pd.read_parquet(path))
    opener = _sheet_opener(path, sheet) if path.suffix.lower() == ".xlsx" else _text_opener(path, sheet)
    names = {*LABEL_NAMES, *ID_NAMES, *request.ignore, *request.categorical}
    names.update(filter(None, [request.label_column, request.domain_column, request.id_column]))
    names.update(request.known.names if request.known else ())
    names -= {"y", "first", "last", "none"}  # which may be a sample's cells
    layout = find_layout(opener, {name.casefold() for name in names}, request.header)
    return Table(layout.header, layout.width, partial(blocks_of, opener, layout, strict=not request.labelled))


def _table_rows(table: Table, request: ReadRequest) -> Rows:
    from udabench.importing.tables import table_rows

    if not request.transpose or request.label_column not in (None, "none"):
        return table_rows(table, request)
    rows = table_rows(table, replace(request, label_column="none", known=None))
    if rows.categories:
        raise ValueError("a table with categories cannot be transposed")
    places = "column", np.arange(rows.features.shape[1]) + 1
    return Rows(
        rows.features.T, paths=rows.columns, columns=rows.paths, left_out=rows.left_out, places=places
    )


def frame_table(data: Data) -> Table:
    """As its CSV file would be, with an index of its own as the first column and vectors spread out."""
    import pandas as pd

    from udabench.importing.tables import Table

    frame = pd.DataFrame(data)
    columns = [] if frame.index.equals(pd.RangeIndex(len(frame))) else [("", frame.index.to_flat_index())]
    for name, column in frame.items():
        if len(column) and isinstance(column.iloc[0], np.ndarray | list):
            columns += [(f"{name}[{n}]", values) for n, values in enumerate(np.stack(list(column)).T)]
        else:
            columns.append((str(name).strip(), column.array))
    check_size([len(frame), len(columns)])
    block = pd.DataFrame(dict(enumerate(values for _, values in columns)), index=range(1, len(frame) + 1))
    declared = [column for column, kind in block.dtypes.items() if isinstance(kind, pd.CategoricalDtype)]
    header = [name for name, _ in columns]
    return Table(header, len(header), lambda _: [block.copy(deep=False)], unit="row", categorical=declared)


def _text_opener(path: Path, part: str = "") -> Opener:
    unpack = _PACKERS.get(path.suffix.lower())
    if Path(path.stem if unpack else path.name).suffix.lower() not in _TEXTS:
        formats = [*ARRAY_FILES, *_TEXTS[:4], ".svmlight", ".parquet", ".xlsx"]
        raise ValueError(f"save it in one of these formats: {first_few(formats, 20)}")
    if part:
        raise ValueError(f"':{part}' after its name needs --domain-column")
    return partial(unpack or open, path, "rt", encoding="utf-8-sig")


def _sheet_opener(path: Path, sheet: str) -> Opener:
    """A sheet is read as the text that it would be saved as, since it has titles and empty rows too."""
    import pandas as pd

    with zipfile.ZipFile(path) as members:
        check_size([sum(member.file_size for member in members.infolist())])
    book = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    sheets = {name: cells for name, cells in book.items() if cells.size}
    cells = chosen_part(sheets, sheet, f"one of its sheets, as {path.name}:SHEET. They are")
    filled = cells.loc[:, (cells != "").any()]
    return partial(io.StringIO, filled.to_csv(sep="\t", header=False, index=False))


def _svmlight_rows(path: Path, start: str, request: ReadRequest) -> Rows:
    from sklearn.datasets import load_svmlight_file

    if re.match(r"\S+;", start):
        command = f"sed 's/;[^ ]*//' {path.name} > NEW"
        raise ValueError(f"its labels have a second part, which `{command}` cuts off")
    sparse, labels = load_svmlight_file(path, dtype=np.float32, zero_based=True)
    first = int(sparse.indices.min() > 0)  # the number of its first column
    columns = [str(number) for number in range(first, sparse.shape[1])]
    labels = labels if request.labelled and request.label_column != "none" else NO_LABELS
    return Rows(arrays.as_array(sparse[:, first:]), labels, "each line's start", columns=columns, sparse=True)
