"""Slurm, through submitit's local executor and a stand-in for `sbatch`."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

import udabench
from support import cli, predicting, runs, slow, write_method, write_tree
from udabench.backbones.encoder import Encoder
from udabench.records.store import Store
from udabench.slurm import Slurm

LOCAL = ["--slurm", "cluster=local"]
ONE_TASK = ["--suite", "toy", "--task", "a:b"]


@pytest.fixture
def sbatch(monkeypatch):
    """It keeps its script as `submitted.sh`, and refuses it."""
    Path("bin").mkdir()
    Path("bin/srun").touch(0o755)
    Path("bin/sbatch").touch(0o755)
    Path("bin/sbatch").write_text(
        '#!/bin/sh\ncp "$1" submitted.sh\necho "invalid partition: gpus" >&2\nexit 1\n'
    )
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}{os.pathsep}{os.environ['PATH']}")


def requested():
    return dict(re.findall(r"#SBATCH --([\w-]+)=(\S+)", Path("submitted.sh").read_text()))


def test_a_refusal_is_a_message_and_the_request_was_sensible(toy, home, sbatch):
    command = ["run", "source-only", "--suite", "toy", "--slurm", "slurm_partition=gpus"]
    assert "invalid partition: gpus" in cli(*command, "--device", "cuda", code=1).stderr
    assert {"cpus-per-task": "4", "mem": "11GB", "gpus-per-node": "1"}.items() <= requested().items()
    assert not list(home.glob("results/toy/*.json"))

    own = ["--slurm", "slurm_mem_per_cpu=1G", "--slurm", "cpus_per_task=2", "--slurm", "slurm_gres=gpu:1"]
    cli(*command, "--device", "cuda", *own, code=1)
    assert requested()["cpus-per-task"] == "2"
    assert not requested().keys() & {"mem", "gpus-per-node"}


def test_parameters_of_every_type_reach_the_script(toy, sbatch):
    parameters = ["slurm_setup=module load cuda", "slurm_setup=echo 1", "mem_gb=1.5", "slurm_exclusive=true"]
    cli("run", "1nn", "--suite", "toy", *(f"--slurm={each}" for each in parameters), code=1)
    script = Path("submitted.sh").read_text()
    assert all(line in script for line in ("module load cuda\necho 1\n", "--mem=1536MB", "--exclusive\n"))
    for bad in ("slurm_partition", "slurm_cpus_per_task=4x"):
        cli("run", "1nn", "--suite", "toy", "--slurm", bad, code=2)


def test_redo_keeps_the_old_records_if_nothing_could_run(toy, sbatch):
    before = runs("1nn", *ONE_TASK)
    cli("run", "1nn", *ONE_TASK, "--redo", "--slurm", "slurm_partition=gpus", code=1)
    assert runs("1nn", *ONE_TASK) == before


def test_a_bad_parameter_is_refused_at_once(toy):
    assert (
        "partiton"
        in cli("run", "1nn", "--suite", "toy", *LOCAL, "--slurm", "slurm_partiton=x", code=2).stderr
    )


@pytest.mark.parametrize("command", [slow(["extract"]), ["run", "1nn", "--suite", "own", "--task", "a:b"]])
def test_features_are_extracted_on_a_node(home, monkeypatch, command):
    udabench.add_dataset("own", write_tree("tree"))
    monkeypatch.setattr(Encoder, "__init__", lambda *_: pytest.fail("Extracted on the login node."))
    cli(*command, "--backbone", "pixels", *LOCAL)
    assert len(list(home.glob("feature_cache/*.h5"))) == 2
    assert "Submitted" not in cli(*command, "--backbone", "pixels", *LOCAL).stderr


@pytest.mark.reproduce
def test_a_nodes_error_reaches_the_user():
    udabench.add_dataset("own", write_tree("tree"))
    Path("tree/a/cat/0.png").write_text("no image")
    assert "--skip-broken" in cli("extract", "--backbone", "pixels", *LOCAL, code=1).stderr


def signalling_its_job(number):
    """A method that sends the signal in its second fit, once, and notes each fit."""
    return write_method(f"""
        import os, time
        print("fit", file=open("fits.txt", "a"), flush=True)
        if os.path.getsize("fits.txt") == 2 * len("fit" + os.linesep):
            os.kill(os.getppid(), {int(number)})
            time.sleep(3)
            os._exit(1)
        {predicting(0)}
    """)


@pytest.mark.reproduce
def test_a_job_that_times_out_is_requeued_and_repeats_nothing(toy):
    done = runs("mine", *ONE_TASK, "--seeds", 3, "--plugin", signalling_its_job(signal.SIGUSR2), *LOCAL)
    assert [run["accuracy"] for run in done] == [25] * 3
    assert len(Path("fits.txt").read_text().split()) == 4


@pytest.mark.reproduce
def test_a_job_that_is_killed_is_not_blamed_on_the_method(toy):
    command = ["mine", *ONE_TASK, "--seeds", 3, "--plugin", signalling_its_job(signal.SIGKILL), "--jobs", 1]
    assert "ended early" in cli("run", *command, *LOCAL, code=1).stderr
    assert [record.status for record in Store.of("toy").records()] == ["ok"]
    assert "2 of 3 runs to do" in cli("run", *command).stderr


@pytest.mark.parametrize("installed", [True, slow(False)])
def test_an_edit_while_jobs_queue_is_never_stored_under_the_old_key(toy, monkeypatch, installed):
    def edit_and_submit(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr("subprocess.Popen.__init__", edit_and_start)
            return submit(*arguments)

    def edit_and_start(*arguments, **options):
        write_method(
            "return udabench.blocks.NearestNeighbour(task.source_features, task.source_labels, 4)", file
        )
        start(*arguments, **options)

    submit, start = Slurm.submit, subprocess.Popen.__init__
    file = write_method(predicting(0), "queued_plugin.py")
    if installed:
        Path("queued-1.dist-info").mkdir()
        Path("queued-1.dist-info/METADATA").write_text("Name: queued\nVersion: 1\n")
        Path("queued-1.dist-info/entry_points.txt").write_text("[udabench]\nqueued = queued_plugin\n")
        monkeypatch.syspath_prepend(Path.cwd())
        monkeypatch.setenv("PYTHONPATH", str(Path.cwd()), os.pathsep)
    monkeypatch.setattr(Slurm, "submit", edit_and_submit)
    plugins = [] if installed else ["--plugin", file]
    (run,) = runs("mine", *ONE_TASK, "--seeds", 1, *plugins, *LOCAL, code=1 if installed else 0)
    if installed:
        assert "queued_plugin.py changed after the command began" in run["error"]
    else:  # a plugin file travels as its code
        assert run["accuracy"] == 25


def test_a_node_with_another_udabench_runs_nothing(toy, monkeypatch):
    monkeypatch.setattr("udabench.runs.plan.core_digest", lambda: "0" * 64)
    (run,) = runs("1nn", *ONE_TASK, "--seeds", 1, code=1)
    assert "udabench changed after the command began" in run["error"]
