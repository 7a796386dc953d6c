"""Every deep method gets the same search for its defaults."""

from dataclasses import dataclass

import numpy as np
import pytest

import udabench
from support import cli, import_shifted, write_plugin
from udabench.methods.settings import configure
from udabench.plugins.registry import Registry
from udabench.selection import tuning

DEEP = {
    name: cls
    for name, cls in Registry().methods.items()
    if issubclass(cls, udabench.LossMethod) and cls.__module__.startswith("udabench_methods")
}
BRIEF = {"settings": {"steps": 10, "batch_size": 16}, "jobs": 1}


@pytest.fixture
def panel(monkeypatch):
    import_shifted("toy")
    import_shifted("other")
    panels = {"closed": {"toy": ("a:b", "b:a")}, "partial": {"other": ("a:b",)}}
    monkeypatch.setattr(tuning, "PANELS", panels)


@pytest.mark.parametrize("name", DEEP)
def test_each_built_in_method_has_eight_different_tries(name):
    assert len({DEEP[name](**settings) for settings in tuning.tries_of(DEEP[name]())}) == 8


def test_the_panels_have_four_tasks_of_development_data_or_the_two_with_images():
    for name, suites in tuning.PANELS.items():
        assert sum(map(len, suites.values())) == (2 if name == "views" else 4)
        assert not [suite for suite in suites if suite.startswith(("pacs", "coil20"))]


def test_a_plugins_weights_are_found_by_their_names():
    @dataclass(frozen=True)
    class Mine(udabench.LossMethod):
        weight: float = 2.0
        mmd_weight: float = 0.5
        off_weight: float = 0.0
        reweight: bool = True

    tries = tuning.tries_of(Mine())
    assert tries[1] == {"head": "mlp", "lr": 0.01, "weight": 0.6, "mmd_weight": 0.15}
    assert [each["head"] for each in tries] == ["mlp"] * 4 + ["bottleneck"] * 4


def test_one_wild_task_does_not_outvote_the_others():
    scores = np.tile(np.arange(8.0)[:, None], 4)
    scores[:, 3] = 0
    scores[0, 3] = 90
    scores[7, 1] = np.nan
    tries = list(tuning._ranked(DEEP["dann"](), list("abcd"), scores))
    assert [number for number, each in enumerate(tries) if each.chosen] == [6]


def test_a_try_scores_as_the_run_with_its_settings_does(panel):
    tries = udabench.tune(["pada", "ddc", "linear"], **BRIEF)
    assert [(each.method, list(each.scores)) for each in tries if each.chosen] == [
        ("pada", ["a:b"]),
        ("ddc", ["a:b", "b:a"]),
    ]
    for each in tries[-2:]:
        run = udabench.run("ddc", "toy", seeds=1, jobs=1, settings=BRIEF["settings"] | each.settings)
        assert [record.accuracy for record in run.records] == list(each.scores.values())
    assert len(udabench.report("toy").records) == 4  # and none of the tries


def test_the_command_tunes_a_plugin_whose_boldest_tries_fail(panel):
    plugin = write_plugin("""
        @dataclass(frozen=True)
        class Mine(udabench.LossMethod):
            name = "mine"
            weight: float = 1.0
            def loss(self, source, target, progress):
                return {"own": target.logits.square().mean() * (float("nan") if self.weight > 1 else 1e-3)}
    """)
    command = ["tune", "mine:steps=5", "--plugin", plugin, "--jobs", 1]
    first = cli(*command)
    assert first.stdout.count("failed") == 4
    assert "ranks last" in first.stderr
    chosen = first.stdout.partition("Chosen: ")[2].strip()
    assert "weight=3" not in chosen
    assert "steps=5" in chosen
    cli("run", chosen, "--suite", "toy", "--seeds", 1, "--plugin", plugin)
    assert "4 of 16 tries" in cli(*command).stderr  # those that failed
    assert "udabench sweep" in cli("tune", "linear", code=2).stderr


def test_a_method_is_searched_once_and_no_given_value_is_dropped_in_silence(panel):
    assert len(udabench.tune(["source-only", "source-only:head=bottleneck"], **BRIEF)) == 8
    assert "chooses lr, weight for ddc" in cli("tune", "ddc:lr=0.5,weight=7", code=2).stderr


@pytest.mark.parametrize("name", [name for name, cls in DEEP.items() if "paper" in cls.presets])
def test_a_papers_recipe_does_not_move_with_the_defaults(name):
    assert {"head", "lr", *DEEP[name].main_weights} <= DEEP[name].presets["paper"].keys()


@pytest.mark.parametrize("preset", [None, "paper"])
def test_a_suites_head_takes_the_place_of_a_tuned_one_or_a_papers(preset):
    recipe = {"head": "lenet", "lr": 0.5}
    cdan, own = configure(["cdan", "cdan:head=mlp"], DEEP, recipe, {}, preset)
    assert (cdan.method.head, own.method.head) == ("lenet", "mlp")
    assert cdan.method.lr == (0.01 if preset else 0.5)


@pytest.mark.parametrize("name", DEEP)
def test_a_built_in_methods_defaults_are_one_of_its_tries(name):
    method = DEEP[name]()
    assert method in [DEEP[name](**settings) for settings in tuning.tries_of(method)]
