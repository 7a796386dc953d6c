"""Unusable and several GPUs, memory limits and disks without locks. The GPUs and cgroups are simulated."""

import errno
import os
import re
import resource
from concurrent.futures import Future
from pathlib import Path

import pytest
import torch

import udabench
from support import cli, import_shifted, runs, spawn, write_method, write_tree
from udabench import memory
from udabench.console import warn_once
from udabench.devices import choose_device, has_bfloat16
from udabench.runs import starting, workers

GIB = 2**30


@pytest.fixture
def old_gpu(monkeypatch):
    def refuse(device):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore.")

    warn_once.cache_clear()
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "set_device", refuse)


def test_a_gpu_that_torch_cannot_use_gives_way_to_the_cpu(old_gpu):
    udabench.add_dataset("own", write_tree("tree"))
    done = cli(
        "run", "source-only:steps=2", "--suite", "own", "--backbone", "pixels", "--seeds", 1, "--jobs", 1
    )
    assert done.stderr.count("no kernel image") == 1
    assert {(record.status, record.device) for record in udabench.report("own").records} == {("ok", "cpu")}
    cli("plugin", "check", "1nn")
    cli("predict", "1nn", "--source", "tree/a", "--target", "tree/b", "--backbone", "pixels")


def test_unless_it_was_asked_for(toy, old_gpu):
    assert "no kernel image" in cli("run", "1nn", "--suite", "toy", "--device", "cuda", code=2).stderr


@pytest.fixture
def cards(monkeypatch):
    """Three GPUs that only workers may touch. Set each one's free memory, or its fault; then plan a table."""

    class Worker:
        def __init__(self):
            self.devices = set()

        def submit(self, function, *arguments):
            (device,) = (each for each in arguments if isinstance(each, torch.device))
            self.devices.add(device)
            assert len(self.devices) == 1
            state, future = states[device.index or 0], Future()
            if function is workers.execute_and_check:
                jobs.append((str(device), len(arguments[0])))
                future.set_result(([run.record for run in arguments[0]], True))
            else:
                future.set_result((state, 0) if isinstance(state, str) else ("", state))
            return future

        def shutdown(self, kill_workers):
            pass

    def plan(*given):
        states[:], jobs[:] = given, []
        udabench.run("bjda", "toy", seeds=6)
        return sorted(jobs)

    states, jobs = [], []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: pytest.fail("The parent opened a context."))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: pytest.fail("The parent opened a context."))
    monkeypatch.setattr("joblib.cpu_count", lambda only_physical_cores: 2)
    for module in (workers, starting):
        monkeypatch.setattr(module, "new_pool", Worker)
    return plan


def test_each_gpu_is_touched_by_its_own_worker_alone_and_stacks_fit_it(toy, cards):
    assert cards(64 * GIB, 64 * GIB, 64 * GIB) == [("cuda:0", 4), ("cuda:1", 4), ("cuda:2", 4)]
    assert [size for _, size in cards(64 * GIB, GIB // 4, GIB)] == [2] * 6
    assert cards("too old", 64 * GIB, 64 * GIB) == [("cuda:1", 6), ("cuda:2", 6)]
    assert {device for device, _ in cards("too old", "too old", "too old")} == {"cpu"}


def test_a_single_worker_takes_the_first_gpu_that_works(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr("udabench.devices.fault_of", lambda device: "too old" if device.index == 0 else "")
    assert choose_device(None) == torch.device("cuda", 1)


def test_a_run_that_ruins_its_device_is_the_only_one_to_fail(toy, monkeypatch):
    """As after an assertion on a GPU, nothing works in this process again."""
    plugin = write_method("import udabench_methods.baselines as b\nb.NearestNeighbour = None\n1 / 0")
    monkeypatch.setattr("udabench_methods.baselines.NearestNeighbour", udabench.blocks.NearestNeighbour)
    monkeypatch.setattr(starting, "can_fork", lambda: False)  # as with a GPU
    monkeypatch.setattr(workers, "fault_of", lambda device: "device-side assert triggered")
    done = runs("mine", "1nn", "--suite", "toy", "--task", "a:b", "--seeds", 1, "--plugin", plugin, code=1)
    assert [run["status"] for run in done] == ["failed", "ok"]


def test_bfloat16_is_asked_of_the_card_itself(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: [(7, 0), (9, 0)][device.index])
    assert [has_bfloat16(torch.device("cuda", index)) for index in (0, 1)] == [False, True]


def test_blocks_that_torch_has_cached_count_as_free(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (GIB, 16 * GIB))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 14 * GIB)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: 4 * GIB)
    assert memory.free_bytes(torch.device("cuda", 0)) == 11 * GIB


@pytest.mark.parametrize(
    ("membership", "folder", "names", "unlimited"),
    [
        ("0::/job/step", "", ("memory.max", "memory.current", "inactive_file"), "max"),
        (
            "4:memory:/job/step",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
            2**63,
        ),
    ],
)
def test_a_cgroups_limit_counts_and_its_cached_files_do_not(
    monkeypatch, membership, folder, names, unlimited
):
    Path("memberships").write_text(f"3:cpu:/elsewhere\n{membership}\n")
    for group, limit in {"job": 900, "job/step": unlimited}.items():
        (path := Path("cgroups", folder, group)).mkdir(parents=True)
        (path / names[0]).write_text(f"{limit}\n")
        (path / names[1]).write_text("800\n")
        (path / "memory.stat").write_text(f"anon 300\n{names[2]} 500\n")
    monkeypatch.setattr(memory, "_MEMBERSHIPS", Path("memberships"))
    monkeypatch.setattr(memory, "_CGROUPS", Path("cgroups"))
    assert memory.free_bytes(torch.device("cpu")) == memory.shared_free_bytes() == 600


def test_under_ulimit_a_plan_that_cannot_fit_is_refused_with_an_estimate():
    import_shifted("big", per_class=5000, width=4)
    plugin = write_method("torch.ones(2**33)")
    options = [
        "--suite",
        "big",
        "--task",
        "a:b",
        "--seeds",
        1,
        "--jobs",
        1,
        "--device",
        "cpu",
        "--plugin",
        plugin,
    ]
    process = spawn(
        *("run", "ot-gl", "mine", *options),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (12 * GIB, 12 * GIB)),
    )
    messages = process.communicate()[1]
    needed, free = map(float, re.search(r"needs about (\S+) GiB of memory, and (\S+) GiB", messages).groups())
    assert free < 12 < needed
    assert "more memory than this process may have" in messages


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_disk_without_locks_still_extracts(home, monkeypatch, code):
    def refuse(*arguments):
        raise OSError(code, os.strerror(code))

    udabench.add_dataset("own", write_tree("tree"))
    (home / "feature_cache/.locks").mkdir(parents=True)
    (home / "feature_cache/.locks/own--a--pixels").touch()  # as a killed process leaves it
    monkeypatch.setattr("fcntl.flock", refuse)
    assert runs("1nn", "--suite", "own", "--backbone", "pixels")[0]["status"] == "ok"
