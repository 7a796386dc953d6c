"""Killing commands at random moments, and running two at once, changes no final table."""

import contextlib
import json
import os
import random
import signal
import time

import pytest

import udabench
from support import spawn, write_plugin, write_tree

SLOW_BACKBONE = """
    import time
    import numpy as np

    def transform(image):
        time.sleep(0.1)
        return torch.from_numpy(np.array(image)).float().flatten()

    class Slow(udabench.Backbone):
        name = "slow"
        def load(self, preprocess, image_size):
            return udabench.Extractor(torch.nn.Linear(768, 64).requires_grad_(False).apply(fill), transform)

    def fill(layer):
        layer.weight.copy_(torch.arange(768 * 64).view(64, 768).square().sin())
        layer.bias.zero_()
"""
FEATURES = ["--backbone", "slow", "--plugin", "mine.py"]
TABLE = [
    *FEATURES,
    "--suite",
    "own",
    "--jobs",
    2,
    "--set",
    "steps=60",
    "--set",
    "batch_size=16",
    "--format",
    "json",
]
COMMANDS = [
    ["extract", *FEATURES],
    ["run", "source-only", "bjda", "--seeds", 8, *TABLE],
    ["sweep", "deepjdot", "--grid", "lr=0.001,0.01,0.03", "--seeds", 6, *TABLE],
]


def finish(*processes):
    outputs = [process.communicate() for process in processes]
    assert not any(process.returncode for process in processes), outputs
    return outputs[0][0]


def table(text):
    return [{name: value for name, value in run.items() if name != "seconds"} for run in json.loads(text)]


def kill_at_work(command, rng):
    """Waits for the command's first message, so that the kill falls in its work and not in its imports."""
    process = spawn(*command, start_new_session=True)
    process.stderr.readline()
    time.sleep(rng.uniform(0, 2.6))
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    return process.returncode == -signal.SIGKILL


@pytest.mark.reproduce
def test_fifty_kills_and_two_at_once_leave_the_undisturbed_table(home, monkeypatch):
    write_plugin(SLOW_BACKBONE, "udabench_backbones", "Slow()")
    tree, rng = write_tree("tree", classes="wxyz", per_class=40), random.Random(0)
    udabench.add_dataset("own", tree)
    undisturbed = [finish(spawn(*command)) for command in COMMANDS]

    monkeypatch.setenv("UDABENCH_HOME", str(home.with_name("disturbed")))
    udabench.add_dataset("own", tree)
    kills, disturbed = 0, []
    for command, times in zip(COMMANDS, (14, 18, 18), strict=True):
        kills += sum(kill_at_work(command, rng) for _ in range(times))
        disturbed.append(finish(spawn(*command), spawn(*command)))
    print(f"{kills} kills landed")
    assert kills >= 45
    assert list(map(table, disturbed[1:])) == list(map(table, undisturbed[1:]))
