"""The command line's workers are forks of it, and must behave like new processes."""

import json
import os
import threading
from pathlib import Path

import pytest
import torch
from joblib.externals.loky.backend.process import LokyProcess

from support import cli, runs, write_method
from udabench.console import progress_bar
from udabench.devices import on_threads
from udabench.process import own_process
from udabench.runs import starting


@pytest.fixture
def pool():
    with own_process():
        if not starting.can_fork():
            pytest.skip("Workers are forked only on Linux without a GPU")
        with on_threads(2):
            torch.ones(2**20).exp()  # leaves OpenMP's threads waiting
        (pool,) = starting.first_pools(1)
    yield pool
    pool.shutdown(kill_workers=True)


def test_a_fork_starts_on_one_thread_and_can_use_more(pool):
    def work():
        threads = torch.get_num_threads()
        torch.set_num_threads(2)
        return threads, torch.ones(2**20).square().sum().item()

    assert pool.submit(work).result(timeout=60) == (1, 2**20)


def test_a_worker_that_replaces_a_fork_is_a_new_process(pool):
    assert isinstance(pool._context.Process(env={}), LokyProcess)


def test_a_program_that_imports_udabench_is_never_forked():
    assert not starting.can_fork()


def test_a_progress_bar_on_a_terminal_has_no_thread_that_could_hold_a_lock(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TTY_INTERACTIVE", "1")
    before = set(threading.enumerate())
    with progress_bar("Running", 3, "runs") as advance:
        advance(2)
        assert set(threading.enumerate()) <= before
        assert "2/3" in capsys.readouterr().err


def test_forks_give_the_results_of_one_process(toy):
    write_method(
        'import os\nopen(f"pid-{os.getpid()}", "w").close()\nreturn lambda rows: rows[:, :4].softmax(1)'
    )
    options = "dann:steps=5", "mine", "--plugin", "mine.py", "--suite", "toy", "--seeds", 2
    forked = json.loads(cli("run", *options, "--jobs", 2, "--format", "json").stdout)
    assert {file.name for file in Path().glob("pid-*")} - {f"pid-{os.getpid()}"}
    alone = runs(*options, "--redo")
    assert [run["calibration_error"] for run in forked] == [run["calibration_error"] for run in alone]
