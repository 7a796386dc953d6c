"""The frozen stages' outputs, kept on disk for as long as their task is in use."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import batched
from tempfile import TemporaryFile
from typing import IO, Self
from weakref import finalize

import torch
from torch import Tensor

from udabench.finetuning.images import Pick
from udabench.home import cache_folder
from udabench.plugins.reads import unwatched

_AT_ONCE = 16  # always, since another batch size may round otherwise
_BYTES_LEFT_FREE = 10 * 2**30


class KeptOutputs:
    """What does not fit the disk is computed again, with the same result. The file is a temporary one."""

    def __init__(self) -> None:
        self._offsets: dict[Pick, int] = {}
        self._like = torch.empty(0)
        self._file: IO[bytes] | None = None
        with suppress(OSError), unwatched():
            self._file = TemporaryFile(buffering=0, dir=cache_folder())  # noqa: SIM115
            finalize(self, self._file.close)

    def of(self, picks: Sequence[Pick], compute: Callable[[Sequence[Pick]], Tensor]) -> Tensor:
        missing = [pick for pick in dict.fromkeys(picks) if pick not in self._offsets]
        new: dict[Pick, Tensor] = {}
        for part in batched(missing, _AT_ONCE, strict=False):
            outputs = compute(part + part[:1] * (_AT_ONCE - len(part))).contiguous()
            new |= dict(zip(part, outputs, strict=False))
        with suppress(OSError):
            self._write(new)
        return torch.stack([new[pick] if pick in new else self._read(pick) for pick in picks])

    def _write(self, outputs: dict[Pick, Tensor]) -> None:
        if not (outputs and self._file) or shutil.disk_usage(cache_folder()).free < _BYTES_LEFT_FREE:
            return
        for pick, output in outputs.items():
            offset = self._file.seek(0, 2)
            if self._file.write(output.view(torch.uint8).numpy().data) == output.nbytes:
                self._offsets[pick], self._like = offset, output

    def _read(self, pick: Pick) -> Tensor:
        assert self._file
        self._file.seek(self._offsets[pick])
        content = bytearray(self._file.read(self._like.nbytes))
        return torch.frombuffer(content, dtype=self._like.dtype).view_as(self._like)

    def __deepcopy__(self, memo: dict) -> Self:
        return self
