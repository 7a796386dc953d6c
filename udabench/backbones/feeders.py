"""Keeping a GPU supplied with images. Threads cannot, since they hold up the one that drives it."""

import gc
import multiprocessing
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import torch
from torch.utils.data import DataLoader, Dataset

from udabench.console import warn_once
from udabench.errors import UdabenchError
from udabench.plugins.reads import unwatched
from udabench.process import write_directly

_SHARED_MEMORY = Path("/dev/shm")  # only Linux has it
_SHARED_BYTES_A_FEEDER = 2**28  # for the batches that it has ready


def feeders_for(device: torch.device) -> int:
    """How many processes may prepare its images. They are forked, so that any transform will do."""
    if device.type != "cuda" or not _SHARED_MEMORY.is_dir() or multiprocessing.current_process().daemon:
        return 0
    if not (room := shutil.disk_usage(_SHARED_MEMORY).free // _SHARED_BYTES_A_FEEDER):
        warn_once(f"{_SHARED_MEMORY} is too small to keep the GPU supplied. In Docker, pass --shm-size 8g.")
    return min(joblib.cpu_count(), room)


def fed[Order, Prepared](
    prepare: Callable[[Order], Prepared], orders: Iterable[Order], feeders: int
) -> Iterator[Prepared]:
    """`map(prepare, orders)`, with other processes working ahead. They end when the iterator is dropped."""
    loader = DataLoader(
        _Preparing(prepare),
        batch_size=None,
        sampler=orders,
        num_workers=feeders,
        collate_fn=_as_it_is,
        pin_memory=torch.cuda.is_initialized(),
        worker_init_fn=lambda feeder: write_directly(),
        multiprocessing_context="fork",
        generator=torch.Generator(),  # or it would draw from the run's
    )
    gc.freeze()  # a feeder must not free what its parent has on the GPU
    try:
        with unwatched(), torch.device("cpu"):
            return map(_unless_failed, iter(loader))
    finally:
        gc.unfreeze()


@dataclass
class _Preparing(Dataset):
    prepare: Callable

    def __getitem__(self, order: Any) -> Any:
        try:
            return self.prepare(order)
        except UdabenchError as error:  # raised here, it would get a traceback for a message
            return error


def _as_it_is(prepared: Any) -> Any:
    return prepared


def _unless_failed(prepared: Any) -> Any:
    if isinstance(prepared, UdabenchError):
        raise UdabenchError(str(prepared))  # a new one, or a cycle would keep the feeders alive
    return prepared
