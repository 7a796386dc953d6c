"""Savings that are safe only in a process of udabench's own, and not in a program that imports it."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_is_own = False


@contextmanager
def own_process() -> Iterator[None]:
    """For the command line, where no thread or state of a user's program exists."""
    global _is_own
    before, _is_own = _is_own, True
    atexit.register(_skip_last_collection)
    try:
        yield
    finally:
        _is_own = before


def is_own_process() -> bool:
    return _is_own


def write_directly() -> None:
    """After a fork: the parent's progress bar stands in for both streams, and would be drawn again."""
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__


def _skip_last_collection() -> None:
    """Collecting torch's objects at the exit takes up to a second. Triton would report them as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()
