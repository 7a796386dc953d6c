import json
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import udabench
from support import cli, import_arrays, make_task, runs, shifted, write_plugin
from udabench.plugins.registry import Registry
from udabench.records.store import Store
from udabench.selection import DEFAULT_VALIDATOR

VALIDATORS = Registry().validators
ONE = ["--task", "a:b", "--seeds", 1, "--jobs", 1]

# Nearest class mean, which `noise` spoils, `noise=9` breaks, and `tag` leaves alone.
NOISY = """
    @dataclass(frozen=True)
    class Mine(udabench.Method):
        name = "mine"
        noise: float = 0.0
        tag: int = 0

        def fit(self, task):
            assert self.noise != 9
            members = udabench.blocks.one_hot(task.source_labels, task.num_classes)
            means = udabench.blocks.class_means(task.source_features, members)[0]
            means = means + self.noise * torch.randn_like(means)
            return lambda x: (-torch.cdist(x, means)).softmax(1)
"""


def sweep(*arguments, code=0):
    """By label, the rows of a sweep on one task."""
    rows = json.loads(cli("sweep", *arguments, *ONE, "--format", "json", code=code).stdout)
    return {row["label"]: row for row in rows}


def noisy(*arguments, code=0):
    return sweep("mine", "--suite", "toy", "--plugin", write_plugin(NOISY), *arguments, code=code)


def validator(score, extra=""):
    body = f"""
        class Mine(udabench.Validator):
            name = "judge"
            {extra}
            def score(self, task, candidates):
                {score}
    """
    return ["--select", "judge", "--plugin", write_plugin(body, "udabench_validators", file="judge.py")]


def test_neither_target_labels_nor_their_order_change_a_score_or_a_choice():
    (source, labels), (target, _) = shifted(0), shifted(1)
    order, outcomes = np.random.default_rng(0).permutation(len(labels)), []
    for name, rows in {"true": target, "permuted": target[order]}.items():
        import_arrays(
            name, {"a": {"features": source, "labels": labels}, "b": {"features": rows, "labels": labels}}
        )
        found = sweep(
            "bjda:steps=4,batch_size=8", "--suite", name, "--grid", "lr=0.0001,0.003,0.03", "--select", "all"
        )
        arrays = {row["selection"]["validator"]: Store.of(name).arrays(row["key"]) for row in found.values()}
        outcomes.append(arrays)
    true, permuted = outcomes
    assert set(true) == {*VALIDATORS, "oracle"}
    assert not np.array_equal(true["oracle"]["scores"], permuted["oracle"]["scores"])
    for name in VALIDATORS:
        assert np.ptp(true[name]["scores"]) > 0
        np.testing.assert_array_equal(true[name]["scores"], permuted[name]["scores"])
        np.testing.assert_array_equal(true[name]["predicted"][order], permuted[name]["predicted"])


def test_validators_reject_a_ruined_setting(toy):
    found = noisy("--grid", "noise=3,0,0.01", "--select", "all")
    chosen = {row["selection"]["validator"]: row["settings"]["noise"] for row in found.values()}
    del chosen["snd"]  # it prefers predictions that collapse, as ruined ones do
    assert 3 not in chosen.values(), chosen


def test_validators_follow_their_formulas():
    task, even, sure = make_task(), torch.full((8, 4), 0.25), torch.eye(4).repeat(2, 1)
    candidates = [udabench.Candidate(probs, torch.zeros(0), torch.zeros(0)) for probs in (even, sure, sure)]

    def scores(name):
        return [float(score) for score in VALIDATORS[name]().score(task, candidates)][:2]

    assert scores("infomax") == pytest.approx([0, np.log(4)], abs=1e-6)
    assert scores("nuclear-norm") == pytest.approx([0.5, 2], abs=1e-5)
    assert scores("snd") == pytest.approx([np.log(7), 0], abs=1e-5)
    assert scores("ensv") == [0.25, 1]


def test_importance_weights_favour_source_rows_like_the_target():
    task = make_task()
    task = udabench.Task(task.source_features, task.source_labels, task.source_features[:15], 4)  # class 0
    rows, truth = torch.arange(60), torch.eye(4)[task.source_labels]
    right_on = [truth.where((task.source_labels == c)[:, None], truth.roll(1, 1)) for c in (0, 1)]
    candidates = [udabench.Candidate(truth[:15], rows, probs) for probs in right_on]
    assert VALIDATORS["source-accuracy"]().score(task, candidates) == [0.25, 0.25]
    like, unlike = VALIDATORS["iwv"]().score(task, candidates)
    assert like > 2 * unlike


@pytest.mark.parametrize("reverse", [False, True])
def test_held_out_rows_are_unseen_and_cover_the_source(toy, reverse):
    """The method answers with class 1 for a row that its fit was given, and with class 0 for others."""
    spy = NOISY.replace(
        "return lambda x: (-torch.cdist(x, means)).softmax(1)",
        """seen = torch.cat([task.source_features, task.target_features])
            return lambda x: torch.eye(4)[(x[:, None] == seen).all(2).any(1).long()]""",
    )
    check = (
        "c = candidates[0]; assert sorted(c.held_out_rows.tolist()) == list(range(60)); "
        "assert c.held_out_probs[:, 0].all() and c.probs[:, 1].all(); return [0]"
    )
    options = ["--plugin", write_plugin(spy), *validator(check, f"folds = 3; reverse = {reverse}")]
    assert (
        sweep("mine", "--suite", "toy", "--grid", "tag=1", *options)["mine (tag by judge)"]["status"] == "ok"
    )


def test_the_table_shows_the_choice_with_the_oracle_marked_below_it(toy):
    options = ["--suite", "toy", "--grid", "noise=0,3", "--plugin", write_plugin(NOISY), *ONE]
    text = cli("sweep", "mine", "1nn", *options, *validator("return [0, 1]")).stdout
    baseline, chosen, oracle = (line for line in text.splitlines() if line.endswith("s"))
    assert baseline.startswith("1nn")
    assert oracle.startswith("mine (noise by oracle) †")
    assert "*" not in oracle + chosen
    assert "chose noise=3.0 (1 of 1)" in text
    assert cli("report", "--suite", "toy").stdout == text
    found = noisy("--grid", "noise=0,3", "--candidates", *validator("return [0, 1]"))
    assert found["mine (noise by judge)"]["accuracy"] == found["mine:noise=3.0"]["accuracy"]
    assert found["mine (noise by oracle) †"]["accuracy"] == found["mine"]["accuracy"] > 80


def test_a_sweep_resumes_and_reports_show_every_grid(toy):
    arguments = ["sweep", "linear", "--suite", "toy", *ONE, "--select", "reverse", "--grid"]
    cli(*arguments, "c=1,2")
    log = cli(*arguments, "c=1,2,3").stderr
    assert all(
        f"1 of 3 {noun} to do" in log for noun in ("candidates' runs", "held-out fits", "reverse fits")
    )
    labels = {row.label for row in udabench.report("toy").tables()[0].rows if row.ranked}
    assert labels == {f"linear (c by reverse) c={grid}" for grid in ("1,2", "1,2,3")}


def test_scores_are_reused_until_the_validator_is_edited(toy):
    def judged(scores):
        found = noisy(
            "--grid", "noise=0,3", *validator(f"open('calls', 'ab', 0).write(b'.'); return {scores}")
        )
        return found["mine (noise by judge)"]["settings"]["noise"], Path("calls").read_text()

    assert [judged([0, 1]), judged([0, 1]), judged([1, 0])] == [(3, "."), (3, "."), (0, "..")]


@pytest.mark.reproduce
def test_stacked_refits_agree_with_single_ones(toy, home):
    def scores(stack):
        results = udabench.sweep(
            "source-only:steps=3",
            "toy",
            {"lr": [0.01, 0.1]},
            select="transfer-cv",
            seeds=2,
            jobs=1,
            stack=stack,
        )
        found = [Store.of("toy").arrays(record.key)["scores"] for record in results.records]
        (home / "results").rename(home / f"results{stack}")
        return found

    stacked, single = np.array(scores(4)), np.array(scores(1))
    np.testing.assert_allclose(stacked[::2], single[::2], atol=0.05)
    np.testing.assert_allclose(stacked[1::2], single[1::2], atol=2)  # the oracle's are percentages
    assert len(list((home / "results4/toy/trials").glob("*.json"))) == 2 * 2 * 2 * 7


def test_a_failed_candidate_is_named_and_never_chosen(toy):
    found = noisy("--grid", "noise=9,0", code=1)
    assert [(row["status"], row["settings"]["noise"]) for row in found.values()] == [("ok", 0)] * 2
    assert [row["status"] for row in noisy("--grid", "noise=9", code=1).values()] == ["failed"] * 2


@pytest.mark.parametrize(
    ("score", "error"),
    [
        ("return 1 / 0", "ZeroDivisionError"),
        ("return [1]", "1 numbers for 2"),
        ("return [torch.nan] * 2", "score"),
    ],
)
def test_a_broken_validator_fails_its_own_row_only(toy, score, error):
    broken, oracle = noisy("--grid", "noise=0,1", *validator(score), code=1).values()
    assert error in broken["error"]
    assert (broken["accuracy"], oracle["status"]) == (None, "ok")


def test_a_random_budget_is_equal_repeatable_and_extensible(toy):
    def tried(budget):
        options = ["--grid", "c=0.01..100", "--grid", "noise=0..1", "--grid", "tag=1..9", "--budget", budget]
        rows = sweep(
            "linear", "mine", "--suite", "toy", "--plugin", write_plugin(NOISY), *options, "--candidates"
        )
        return [
            [r["settings"] for r in rows.values() if r["method"] == m and not r["selection"]]
            for m in ("linear", "mine")
        ]

    linear, mine = tried(4)
    assert len(linear) == len(mine) == 4
    assert all(0.01 <= s["c"] <= 100 for s in linear)
    assert all(0 <= s["noise"] <= 1 and s["tag"] in range(1, 10) for s in mine)
    assert tried(2) == [linear[:2], mine[:2]]


THOUSAND = ",".join(map(str, range(1, 1001)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--grid", "lrr=1,2"], "Did you mean lr"),
        (["--grid", "lr=1,x"], "not 'x'"),
        (["--grid", "lr=1,-1"], "lr must be positive"),
        (["--grid", "lr"], "KEY=VALUE"),
        (["--grid", "lr=1", "--grid", "lr=2"], "one --grid"),
        (["--grid", "lr=0.1..1"], "needs --budget"),
        (["--grid", "lr=1..0.1", "--budget", 2], "LOW..HIGH"),
        (["--grid", "lr=0.1..1", "--budget", 10**9], "from 1 to 1,000"),
        (["--grid", "lr=1,2", "--grid", "weight=1,2"], "bjda 4, source-only 2"),
        (["--grid", "lr=1", "--select", "ens"], "Did you mean ensv"),
        (["--grid", "lr=1", "--select", "oracle"], "reads target labels"),
        ([f"--grid={key}={THOUSAND}" for key in ("lr", "steps", "weight")], "1,000,000,000 points"),
        (["--grid", f"lr={THOUSAND[:499]}", "--seeds", 1000], "at most 200,000"),
    ],
)
def test_a_bad_sweep_is_refused(toy, arguments, message):
    assert message in cli("sweep", "bjda", "source-only", "--suite", "toy", *arguments, code=2).stderr


STUDY = """
suites = "toy"
seeds = 2
tasks = ["a:b"]
plugins = ["mine.py"]

[[run]]
methods = ["1nn", "linear:c=5", "mine"]
settings.mine.noise = 0.5

[[sweep]]
methods = "mine"
grid = { noise = [0, 1], tag = "1..5" }
budget = 3
"""


def test_an_experiment_file_is_a_whole_study(toy):
    Path("paper").mkdir()
    write_plugin(NOISY, file="paper/mine.py")
    Path("paper/study.toml").write_text(STUDY)
    swept = [f"mine (noise, tag by {DEFAULT_VALIDATOR})", "mine (noise, tag by oracle) †"]
    found = runs("paper/study.toml")
    assert sorted(run["label"] for run in found) == sorted(
        ["1nn", "linear:c=5.0", "mine:noise=0.5", *swept] * 2
    )
    again = cli("run", "paper/study.toml", "--seeds", 1, "--format", "json")
    assert json.loads(again.stdout) == [run for run in found if run["seed"] == 0]
    assert "Running" not in again.stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds = 2", "seed = 2", "Did you mean seeds"),
        ("seeds = 2", "seeds = true", "seeds must be a whole number"),
        ("seeds = 2", "seeds 2", "line 3"),
        ('suites = "toy"', "", "needs `suites`"),
        ("[[sweep]]", "[sweep]", "[[sweep]]"),
        ('methods = "mine"', "methods = [1]", "list of names"),
        ("tag =", "tog =", "Unknown setting 'tog'"),
    ],
)
def test_a_bad_experiment_is_refused_before_any_run(toy, home, old, new, message):
    write_plugin(NOISY)
    Path("study.toml").write_text(STUDY.replace(old, new))
    assert message in cli("run", "study.toml", code=2).stderr
    assert not (home / "results").exists()


@pytest.mark.reproduce
def test_the_default_validators_regret_on_the_office_datasets(real_data, office31, surf):
    """It was chosen on the study's methods, and not on the other methods or on DINOv2's features."""
    study = tomllib.loads((Path(__file__).parent.parent / "benchmarks/regret.toml").read_text())
    grid = {f"{method}.{key}": values for method, own in study["grid"].items() for key, values in own.items()}
    suites = "office31", "office31-partial", "office-caltech10-surf"
    sweeps = [udabench.sweep(study["methods"], suite, grid, seeds=1) for suite in suites]
    sweeps.append(udabench.sweep("coral", suites[2], {"c": [0.0001, 0.01, 1, 100, 10000]}, seeds=1))
    udabench.add_dataset("office31", real_data / "office31")
    others, dinov2 = ["deepjdot:steps=100,batch_size=64", "jda"], "vit_small_patch14_dinov2.lvd142m@224"
    grid = {"deepjdot.alpha": [0.0001, 0.001, 0.01, 0.1, 1], "jda.dimensions": [4, 8, 16, 32, 128]}
    sweeps += [udabench.sweep(others, suite, grid, seeds=1, backbone=dinov2) for suite in suites[:2]]
    runs = pd.concat(each.to_frame() for each in sweeps)
    means = runs.groupby(runs.selection.str["validator"]).accuracy.mean()
    assert means["oracle"] - means[DEFAULT_VALIDATOR] <= 1


def test_a_class_without_source_sweeps_into_one_row(toy):
    @dataclass(frozen=True)
    class Local(udabench.LossMethod):
        name = "local"

    udabench.sweep(Local, "toy", {"steps": [1, 3, 6]}, seeds=3, settings={"batch_size": 8}, jobs=1)
    assert len(udabench.report("toy").tables()[0].rows) == 2
    cli("plot", "curves", "--suite", "toy", "--task", "a:b")  # its seeds may choose other lengths


def test_a_studys_shared_setting_goes_to_the_blocks_that_have_it(toy):
    blocks = '[[run]]\nmethods = ["linear"]\n[[run]]\nmethods = ["source-only"]'
    Path("study.toml").write_text(f'suites = ["toy"]\nseeds = 1\n{blocks}')
    cli("run", "study.toml", "--set", "steps=3", "--jobs", 1, "-o", "out.json")
    assert [run["settings"].get("steps") for run in json.loads(Path("out.json").read_text())] == [
        None,
        None,
        3,
        3,
    ]
    assert "Unknown setting 'step'" in cli("run", "study.toml", "--set", "step=3", code=2).stderr


def test_sweeping_a_group_leaves_out_the_members_that_need_images(toy):
    options = {"settings": {"steps": 2}, "seeds": 1, "tasks": "a:b", "jobs": 1, "select": "infomax"}
    methods = set(udabench.sweep("self-training", "toy", {"lr": [0.01, 0.03]}, **options).to_frame().method)
    assert methods
    assert not methods & {"fixmatch", "adamatch"}
