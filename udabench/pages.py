"""Filling a package's `page.html`, in which users' text stays text."""

from importlib.resources import files
from typing import Any

import jinja2

from udabench.console import printable


def filled_page(package: str, **values: Any) -> str:
    environment = jinja2.Environment(autoescape=True, finalize=_text, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string((files(package) / "page.html").read_text("utf-8")).render(**values)


def _text(value: Any) -> Any:
    return printable(value) if type(value) is str else value  # a macro's markup stays markup
