"""The benchmarks' measure of memory."""

import sys
from pathlib import Path

import pytest

# An array of 0.4 GB that a forked child shares, and one of 0.2 GB in each of the two processes.
HOLDER = """
import multiprocessing, os, time
import numpy as np

shared, filled = np.ones(50_000_000), multiprocessing.get_context("fork").Barrier(2)
child = os.fork()
own = np.ones(25_000_000)
filled.wait()
time.sleep(3)
if child:
    os.wait()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux divides shared pages among processes")
def test_memory_counts_every_process_and_shared_pages_once(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent)
    from benchmarks.measure import measure

    assert 0.8 <= measure(["-c", HOLDER], tmp_path).gigabytes < 1.0
