"""Sphinx's settings. The source folder is the repository, so that links work as they do on GitHub."""

import ast
import inspect
import re
import shutil
from collections.abc import Iterator
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType

from sphinx.application import Sphinx
from sphinx.pycode import ModuleAnalyzer

project = html_title = "udabench"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "feature_cache/README.md"]
exclude_patterns = [".*", "build", "data", "results"]  # large folders, not worth searching

html_theme = "furo"
html_show_copyright = html_copy_source = False
myst_heading_anchors = 3
myst_ref_domains = ["std"]  # or a broken anchor could pass for the name of a function
smartquotes_action = "D"  # dashes only: quotes may be code
highlight_language = "none"
default_role = "literal"

# scikit-learn adds these to an estimator, with docstrings that link into its own manual.
_SKLEARNS_OWN = "set_fit_request, set_predict_proba_request, set_predict_request, set_score_request"
autodoc_default_options = {"members": True, "exclude-members": _SKLEARNS_OWN}
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give types and shapes
autodoc_preserve_defaults = True
autodoc_inherit_docstrings = False
napoleon_google_docstring = napoleon_use_param = napoleon_use_rtype = False
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

REFERENCES = {"docs/api": "udabench", "docs/blocks": "udabench.blocks"}  # by the page that each ends


def complete_page(app: Sphinx, page: str, source: list[str]) -> None:
    """Append what only the site can show: the navigation, and the API reference."""
    if page == root_doc:
        links = re.findall(r"\[([^]]+)\]\((\S+)\.md\)", source[0].partition("\n## Docs\n")[2])
        entries = "".join(f"{title} <{target}>\n" for title, target in links)
        source[0] += f"\n```{{toctree}}\n:hidden:\n{entries}```\n"
    if page in REFERENCES:
        entries = "\n\n".join(reference_entries(import_module(REFERENCES[page])))
        source[0] += f"\n## Reference\n\n````{{eval-rst}}\n{entries}\n````\n"


def reference_entries(package: ModuleType) -> Iterator[str]:
    """A directive for each name that the package's stub makes public."""
    stub = ast.parse(Path(inspect.getfile(package)).with_suffix(".pyi").read_text())
    origins = {
        alias.name: resolve_name("." * line.level + (line.module or ""), package.__name__)
        for line in stub.body
        if isinstance(line, ast.ImportFrom)
        for alias in line.names
    }
    for name in sorted(origins, key=str.lower):
        value, public_name = getattr(package, name), f"{package.__name__}.{name}"
        if inspect.isclass(value):
            yield f".. autoclass:: {public_name}"
        elif inspect.isroutine(value):
            yield f".. autofunction:: {public_name}"
        elif not inspect.ismodule(value):  # a constant or an alias, whose docstring is only in the source
            lines = ModuleAnalyzer.for_module(origins[name]).find_attr_docs().get(("", name), [])
            yield "\n   ".join([f".. py:data:: {public_name}", "", *as_rst(lines)])


def as_rst(lines: list[str]) -> Iterator[str]:
    """A docstring's plain text, with its indented formulas kept as typed and its bars and stars escaped."""
    margin, verbatim, after_blank = 0, False, True
    for line in lines:
        if line.strip():
            depth = len(line) - len(line.lstrip())
            if after_blank:
                if depth > margin and not verbatim:
                    yield from (" " * margin + "::", "")
                verbatim = depth > margin or line.lstrip().startswith(">>>")
            if not verbatim:
                margin = depth
                line = re.sub(r"`[^`]+`\w?|[|*]", escaped, line)
        after_blank = not line.strip()
        yield line


def escaped(match: re.Match[str]) -> str:
    """A bar or a star with a backslash; or code, set off from an ending as in `Update`s."""
    text = match[0]
    if text in "|*":
        return "\\" + text
    return text if text.endswith("`") else rf"{text[:-1]}\ {text[-1]}"


def convert_docstring(
    app: Sphinx, kind: str, name: str, value: object, options: object, lines: list[str]
) -> None:
    lines[:] = list(as_rst(lines))


def add_index(app: Sphinx, error: Exception | None) -> None:
    if not error:
        shutil.copy(app.outdir / "README.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    app.connect("source-read", complete_page)
    app.connect("autodoc-process-docstring", convert_docstring, priority=400)  # before napoleon
    app.connect("build-finished", add_index)
