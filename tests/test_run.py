import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import udabench
from support import (
    alike,
    cli,
    import_arrays,
    import_shifted,
    predicting,
    runs,
    shifted,
    slow,
    spawn,
    wait_until,
    write_method,
)
from udabench.methods.settings import configure
from udabench.records.store import Store
from udabench_methods.bjda import Bjda

QUICK = ["--set", "steps=10", "--set", "batch_size=16"]


def outputs(suite):
    """Everything that the suite's runs predicted, by run."""
    store = Store.of(suite)
    return {
        (r.method, r.task, r.seed): {name: array.tolist() for name, array in store.arrays(r.key).items()}
        for r in store.records()
    }


def test_five_seeds_by_default_and_only_the_missing_are_run(toy):
    first = runs("source-only", "--suite", "toy", "--seeds", 2, *QUICK)
    result = cli("run", "source-only", "--suite", "toy", "--jobs", 1, "--format", "json", *QUICK)
    assert "6 of 10 runs to do" in result.stderr
    assert [run for run in json.loads(result.stdout) if run["seed"] < 2] == first
    assert len({tuple(out["confidence"]) for out in outputs("toy").values()}) == 10


def test_permuted_target_labels_change_no_prediction():
    (source, labels), (target, _) = shifted(0), shifted(1)
    for name, answers in {
        "true": labels,
        "permuted": np.random.default_rng(0).permutation(labels) % 3,
    }.items():
        domains = {"a": {"features": source, "labels": labels}, "b": {"features": target, "labels": answers}}
        import_arrays(name, domains)
        runs("bjda", "linear", "--suite", name, "--task", "a:b", "--seeds", 1, *QUICK)
    assert outputs("true") == outputs("permuted")


def test_the_order_of_target_rows_reaches_no_method():
    (source, labels), (target, _) = shifted(0), shifted(1)
    order = np.random.default_rng(0).permutation(len(target))
    confidences = []
    for name, rows in {"sorted": np.arange(len(target)), "mixed": order}.items():
        domains = {
            "a": {"features": source, "labels": labels},
            "b": {"features": target[rows], "labels": labels[rows]},
        }
        import_arrays(name, domains)
        (run,) = runs("bjda", "--suite", name, "--task", "a:b", "--seeds", 1, *QUICK)
        confidences.append(Store.of(name).arrays(run["key"])["confidence"])
    np.testing.assert_array_equal(confidences[0][order], confidences[1])


def test_predicting_from_the_row_index_gives_chance():
    import_shifted("toy", per_class=200)
    plugin = write_method("return lambda x: torch.eye(4)[4 * torch.arange(len(x)) // len(x)]")
    assert all(18 < run["accuracy"] < 32 for run in runs("mine", "--suite", "toy", "--plugin", plugin))


def test_results_ignore_the_process_the_jobs_and_the_order_of_methods():
    plugin = write_method("""
        import random, numpy
        noise = random.random() + numpy.random.rand()
        return lambda x: (torch.randn(len(x), 4) * noise).softmax(1)
    """)
    options = ["--seeds", 2, "--plugin", plugin, *QUICK]
    for name in ("here", "there"):
        import_shifted(name, width=300)
    runs("mine", "bjda", "--suite", "here", *options)
    process = spawn("run", "bjda", "mine", "--suite", "there", "--jobs", 2, *options)
    _, messages = process.communicate()
    assert process.returncode == 0, messages
    assert outputs("here") == outputs("there")


def test_a_constant_predictor_on_a_skewed_target():
    features = np.random.default_rng(0).normal(size=(100, 3))
    import_arrays("toy", alike("ab", {"features": features, "labels": np.arange(100) // 90}))
    run = runs("mine", "--suite", "toy", "--plugin", write_method(predicting(0)))[0]
    assert (run["accuracy"], run["mean_class_accuracy"]) == (90, 50)
    assert "accuracy (%)" in cli("report", "--suite", "toy").stdout


@pytest.mark.parametrize(
    ("fit", "cause"),
    [
        ("raise RuntimeError('boom')", 'mine.py", line 9, in fit'),
        ("raise SystemExit", "SystemExit"),
        ("return None", "must return a function"),
        ("return lambda x: torch.ones(len(x))", "shape"),
        ("return lambda x: torch.full((len(x), 4), torch.nan)", "not finite"),
        ("return lambda x: -torch.ones(len(x), 4)", "softmax"),
    ],
)
def test_a_failing_run_is_recorded_and_the_others_go_on(toy, fit, cause):
    failed, fine = runs(
        "mine", "1nn", "--suite", "toy", "--task", "a:b", "--seeds", 1, "--plugin", write_method(fit), code=1
    )
    assert (failed["status"], failed["accuracy"], fine["status"]) == ("failed", None, "ok")
    assert cause in failed["error"]


def test_a_diverging_run_is_never_scored(toy):
    (run,) = runs("bjda:lr=1e9,steps=30", "--suite", "toy", "--task", "a:b", "--seeds", 1, code=1)
    assert "diverged" in run["error"]


def test_a_worker_that_dies_takes_only_its_run(toy):
    plugin = write_method("import os; os._exit(1)")
    done = runs("mine", "1nn", "--suite", "toy", "--seeds", 1, "--plugin", plugin, "--jobs", 2, code=1)
    assert [run["status"] for run in done] == ["failed", "failed", "ok", "ok"]


def test_a_method_that_overwrites_its_inputs_harms_no_other_run(toy):
    plugin = write_method("task.source_features.numpy()[:] = 0\n" + predicting(0))
    assert runs("mine", "1nn", "--suite", "toy", "--task", "a:b", "--plugin", plugin)[-1]["accuracy"] > 50


@pytest.mark.parametrize("jobs", [slow(1), 2])
def test_ctrl_c_loses_only_the_runs_in_flight(toy, home, jobs):
    plugin = write_method("import time; time.sleep(0.2)\n" + predicting(0))
    command = ["run", "mine", "--suite", "toy", "--seeds", 200, "--plugin", plugin, "--jobs", jobs]
    process = spawn(*command, start_new_session=True, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL))
    wait_until(lambda: len(list(home.glob("results/toy/*.json"))) >= 3)
    os.killpg(process.pid, signal.SIGINT)
    _, messages = process.communicate(timeout=30)
    assert process.returncode == 130
    assert "Traceback" not in messages
    kept = Store.of("toy").records()
    assert len(kept) >= 3
    assert {record.status for record in kept} == {"ok"}
    assert "/200" in cli("report", "--suite", "toy").stdout


def test_settings_layer_from_the_general_to_the_particular(toy):
    settings = {"bjda.lr": 0.002, "lr": 0.004, "steps": 1, "batch_size": 4}
    methods = ["source-only", "bjda", "bjda:lr=0.005,weight=1", "1nn"]
    records = udabench.run(methods, "toy", seeds=1, tasks=["a:b"], settings=settings, jobs=1).records
    assert [record.settings.get("lr") for record in records] == [0.004, 0.002, 0.005, None]


def test_a_preset_is_a_row_of_its_own(toy):
    (run,) = runs("bjda:epochs=2", "--preset", "paper", "--suite", "toy", "--task", "a:b", "--seeds", 1)
    assert (run["label"], run["settings"]["lr"]) == ("bjda:preset=paper,epochs=2", 0.001)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["bjd"], "Did you mean bjda"),
        (["bjda:wieght=1"], "Did you mean weight"),
        (["1nn", "--set", "lr=1"], "Unknown setting 'lr'"),
        (["bjda", "--set", "dann.lr=1"], "'dann'"),
        (["bjda", "--set", "lr"], "KEY=VALUE"),
        (["bjda:lr=fast"], "lr must be of type float"),
        (["bjda:steps=0"], "steps must be"),
        (["bjda:precision=half"], "auto or float32"),
        (["1nn", "--preset", "paper"], "Unknown preset"),
        (["1nn", "--task", "a:c"], "Unknown task"),
        (["1nn", "--seeds", "0"], "seeds must be"),
        (["1nn", "--device", "tpu"], "not available"),
        (["1nn", "--plugin", "absent.py"], "absent.py"),
        (["1nn", "--suite", "ofice31"], "Did you mean office31"),
    ],
)
def test_misuse_names_its_cause(toy, arguments, cause):
    assert cause in cli("run", "--suite", "toy", *arguments, code=2).stderr


def test_a_suite_runs_the_tasks_that_it_can_and_says_so():
    import_shifted("office31", ["amazon", "dslr"])
    table = cli("run", "1nn", "--suite", "office31", "--jobs", 1).stdout
    assert "No labelled data for webcam" in table
    assert "Avg covers 2 of the suite's 6 tasks" in table
    features, labels = shifted(2)
    import_arrays("office31", {"webcam": {"features": features, "labels": labels}})
    runs("1nn", "--suite", "office31")
    assert "No labelled data" not in cli("report", "--suite", "office31").stdout


@pytest.mark.parametrize(
    "what", ["methods", "suites", "datasets", "backbones", "validators", "plugins", "cache"]
)
def test_lists_fit_the_terminal(toy, what):
    lines = cli("list", what).stdout.splitlines()
    assert len(lines) > 2
    assert max(map(len, lines)) <= 80


def test_help_and_report_do_not_import_torch(toy):
    runs("1nn", "--suite", "toy")
    for arguments in (["--help"], ["report", "--suite", "toy"]):
        command = [sys.executable, "-X", "importtime", "-m", "udabench", *arguments]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
        imported = {line.rpartition("|")[2].strip() for line in lines}
        assert "click" in imported
        assert "torch" not in imported


def test_a_method_that_centres_the_target_in_place_is_scored_on_the_stored_rows(toy):
    def accuracy(rows):
        plugin = write_method(f"""
            rows, mean = {rows}, task.target_features.mean(0)
            rows -= mean
            source = task.source_features - task.source_features.mean(0)
            nearest = udabench.blocks.NearestNeighbour(source, task.source_labels, 4)
            return lambda x: nearest(x - mean)
        """)
        return [run["accuracy"] for run in runs("mine", "--suite", "toy", "--seeds", 1, "--plugin", plugin)]

    assert accuracy("task.target_features") == accuracy("task.target_features.clone()")


def test_after_an_edit_is_undone_the_report_shows_the_code_that_is_there(toy):
    for label in (0, 1, 0):
        (run, _) = runs("mine", "--suite", "toy", "--seeds", 1, "--plugin", write_method(predicting(label)))
        assert {record.code for record in udabench.report("toy").records} == {run["code"]}


def test_asking_for_side_files_loses_no_record(toy):
    plugin = write_method("import os\nif os.path.exists('stop'): raise KeyboardInterrupt\n" + predicting(0))
    runs("mine", "--suite", "toy", "--plugin", plugin)
    Path("stop").touch()
    cli("run", "mine", "--suite", "toy", "--plugin", plugin, "--keep", "probs", "--jobs", 1, code=130)
    assert len(udabench.report("toy").records) == 10


def test_a_copied_failure_does_not_replace_a_success(toy, home):
    plugin = write_method("import os\nassert os.path.exists('fine')\n" + predicting(0))
    runs("mine", "--suite", "toy", "--plugin", plugin, code=1)
    shutil.move(home / "results", "failed")
    Path("fine").touch()
    runs("mine", "--suite", "toy", "--plugin", plugin)
    shutil.copytree("failed", home / "results", dirs_exist_ok=True)
    assert [record.status for record in udabench.report("toy").records] == ["ok"] * 10


@pytest.mark.parametrize(
    ("spec", "settings", "preset", "expected"),
    [
        (Bjda(steps=300), {}, None, (300, 0)),
        (Bjda(weight=1.0), {}, None, (500, 0)),
        ("bjda:steps=5", {"epochs": 10}, None, (5, 0)),
        ("bjda:epochs=10", {"steps": 5}, None, (500, 10)),
        ("bjda", {"steps": 500}, "paper", (500, 0)),
    ],
)
def test_what_the_user_gives_beats_the_suites_budget(spec, settings, preset, expected):
    (variant,) = configure([spec], {"bjda": Bjda}, {"steps": 500}, settings, preset)
    assert (variant.method.steps, variant.method.epochs) == expected
    assert variant.changes.keys() - {"preset"}


def test_a_table_says_when_a_plugin_has_a_budget_of_its_own(toy):
    @dataclass(frozen=True)
    class Longer(udabench.LossMethod):
        name = "longer"
        steps: int = 2

    @dataclass(frozen=True)
    class Shorter(Longer):
        name = "shorter"
        steps: int = 1

    def notes(**settings):
        results = udabench.run([Longer, Shorter], "toy", settings=settings, tasks="a:b", seeds=1, jobs=1)
        return results.tables()[0].notes

    assert "Budgets differ. longer: steps=2; shorter: steps=1." in notes()
    assert "Budgets differ. longer: steps=2; shorter: steps=1." in notes(batch_size=8)
    assert "Budgets differ" not in " ".join(notes(epochs=1))


def test_an_instance_never_loses_what_it_was_given(toy):
    class Plain(udabench.Method):
        name = "plain"
        k = 0

        def fit(self, task):
            return lambda rows: rows[:, :4].softmax(1)

    class WithInit(Plain):
        def __init__(self, k=0):
            self.k = k

    assigned = Plain()
    assert not udabench.run(assigned, "toy", seeds=1, jobs=1).failed
    assigned.k = 1
    for method in (WithInit(1), WithInit(k=1), assigned):
        with pytest.raises(udabench.UsageError, match=r"'k' would be lost.*@dataclass"):
            udabench.run(method, "toy")
