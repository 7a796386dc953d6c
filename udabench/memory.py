"""How much memory this process may really take, which on a cluster is far less than the machine has."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
import torch

_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
# By controller: the files with the limit and the use, and the prefix of the totals in memory.stat.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}

_MALLOC_SETTINGS = {-1: 2**28, -3: 2**25}  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD, in bytes


def free_bytes(device: torch.device) -> int:
    """What this process can still allocate there. On a GPU, blocks that torch has cached count as free."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return min([shared_free_bytes(), *_room_under_ulimits()])


def shared_free_bytes() -> int:
    """What this process and its workers can still take together."""
    return min([psutil.virtual_memory().available, *_room_in_cgroups()])


def _room_under_ulimits() -> Iterator[int]:
    if not hasattr(psutil, "RLIMIT_AS"):
        return
    process = psutil.Process()
    used = process.memory_info()
    for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            yield max(0, limit - taken)


def _room_in_cgroups() -> Iterator[int]:
    """In each group that holds this process, as Slurm and containers make them. Cached files give way."""
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit, used, total = _CGROUP_FILES[controller]
        own = Path(group.lstrip("/"))
        for folder in (_CGROUPS / controller / level for level in (own, *own.parents)):
            with suppress(OSError, ValueError):  # the group is not mounted, or its limit is "max"
                statistics = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                room = int((folder / limit).read_text()) - int((folder / used).read_text())
                cached = sum(int(statistics.get(f"{total}{age}_file", 0)) for age in ("active", "inactive"))
                yield max(0, room + cached)


def keep_freed_memory() -> None:
    """glibc would hand back what a training step frees, and the next step would fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        for setting, value in _MALLOC_SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, value)
