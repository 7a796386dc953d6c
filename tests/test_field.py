"""The baselines as a user meets them: groups, listings, settings, hard inputs and published figures.

Run this file to bring the table in docs/methods.md up to date.
"""

import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch

import udabench
from support import (
    cli,
    import_shifted,
    make_task,
    mean_accuracy,
    predicting,
    runs,
    with_noisy_views,
    write_method,
)
from udabench.blocks import NearestNeighbour
from udabench.methods.overview import overview
from udabench.methods.settings import configure
from udabench.plugins.registry import Registry

PAGE = Path(__file__).parents[1] / "docs" / "methods.md"
BUILT_IN = {
    name: cls for name, cls in Registry().methods.items() if cls.__module__.startswith("udabench_methods")
}
DEEP = [name for name, cls in BUILT_IN.items() if issubclass(cls, udabench.LossMethod)]
SHALLOW = ["coral", "em-shift", "iw", "jda", "kgot", "kmm", "ot-gl", "sa", "spl", "standardise", "tca"]


def with_current_table(page):
    lines = ["| Method | Family | Idea | Paper | Settings | Presets |", "|:--" * 6 + "|"]
    for entry in overview(BUILT_IN):
        settings, presets = (" ".join(f"`{x}`" for x in items) for items in (entry.settings, entry.presets))
        lines.append(
            f"| `{entry.name}` | {entry.family} | {entry.idea} | {entry.paper} | {settings} | {presets} |"
        )
    return re.sub(
        r"(?s)(<!-- generated[^\n]*\n).*?(<!-- end)", lambda m: m[1] + "\n".join(lines) + "\n" + m[2], page
    )


def test_the_docs_table_is_current():
    page = PAGE.read_text("utf-8")
    assert all(f"| `{name}` |" in page for name in BUILT_IN)
    assert page == with_current_table(page), "Run `python tests/test_field.py`."


def test_list_methods_shows_family_paper_and_settings():
    listed = cli("list", "methods")
    assert re.search(r"(?s)\njda +shallow .*ICCV 2013.*dimensions=100.*\nkgot ", listed.stdout)
    assert "self-training" in listed.stderr


def test_a_group_runs_its_family_once_each(toy):
    done = runs("spl", "shallow", "--suite", "toy", "--task", "a:b", "--seeds", 1)
    assert sorted(run["method"] for run in done) == SHALLOW


def test_a_groups_settings_go_to_each_member(toy):
    done = runs("partial:steps=2,batch_size=4", "--suite", "toy", "--task", "a:b", "--seeds", 1)
    assert {run["method"]: run["settings"]["steps"] for run in done} == dict.fromkeys(
        ["etn", "iwan", "pada", "san"], 2
    )


def test_all_is_every_registered_method_with_the_baselines_first():
    known = Registry([write_method(predicting(0))]).methods
    ceiling = type("Ceiling", (known["mine"],), {"name": "top", "family": "ceiling"})
    methods = [variant.method for variant in configure(["all"], known | {"top": ceiling}, {}, {}, None)]
    assert sorted(method.name for method in methods) == sorted([*known, "source-only"])  # one for each head
    assert methods[0].family == "baseline"


def test_a_methods_name_wins_over_a_groups(toy):
    plugin = write_method(predicting(0), name="shallow")
    assert {run["method"] for run in runs("shallow", "--plugin", plugin, "--suite", "toy")} == {"shallow"}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("shalow", "Did you mean shallow"),
        ("coral:ridge=0", "ridge must be positive"),
        ("sa:dimensions=0", "dimensions must be positive"),
        ("standardise:c=0", "c must be positive"),
        ("em-shift:c=0", "c must be positive"),
        ("iw:domain_c=0", "domain_c must be positive"),
        ("kmm:scale=0", "scale must be positive"),
        ("kmm:bound=0.5", "bound must be at least 1"),
        ("tca:rounds=2", "tca setting 'rounds'"),
        ("spl:components=0", "components must be positive"),
        ("dann:weight=-1", "weight cannot be negative"),
        ("mcc:temperature=inf", "temperature must be finite"),
        ("jumbot:epsilon=0", "epsilon must be positive"),
        ("source-only:lr_decay=-1", "lr_decay cannot be negative"),
        ("wudm:prior=inf", "prior must be finite"),
        ("wudm:flow_step=0", "flow_step must be positive"),
        ("udm:particles=2", "udm setting 'particles'"),
        ("ruda:reweight=true", "ruda setting 'reweight'"),
    ],
)
def test_bad_requests_are_refused(toy, spec, message):
    assert message in cli("run", spec, "--suite", "toy", code=2).stderr


@pytest.mark.parametrize(
    ("name", "preset"), [(n, preset) for n, cls in BUILT_IN.items() for preset in cls.presets]
)
def test_each_preset_fits(name, preset):
    method, task = (
        BUILT_IN[name](**BUILT_IN[name].presets[preset]),
        make_task(width=256 if preset == "mnist-m" else 12),
    )
    if isinstance(method, udabench.LossMethod):
        method = replace(method, steps=2, epochs=0, batch_size=4)
    predictor = method.fit(task)
    probs = method.restore(predictor.state_dict())(task.target_features)
    torch.testing.assert_close(probs, predictor(task.target_features))


def rates_at(progress, method):
    """Each stage's learning rates."""
    return [
        [optimizer.lr_at(progress) for update in stage.updates for optimizer in update.trains.values()]
        for stage in method.stages()
    ]


@pytest.mark.parametrize("name", DEEP)
def test_lr_decay_slows_every_optimiser_of_every_stage(name):
    for settings in [{}, *BUILT_IN[name].presets.values()]:
        constant, decayed = (BUILT_IN[name](**settings | {"lr_decay": decay}) for decay in (0.0, 20.0))
        factors = [1 / 8] * len(constant.stages())  # (1 + 20 · 0.75)^-0.75
        if name in ("shot", "nrc", "aad"):
            factors[0] = 1  # it starts from the model of source-only
        rates = rates_at(0.75, constant), rates_at(0.75, decayed)
        for factor, before, after in zip(factors, *rates, strict=True):
            assert after == pytest.approx([factor * rate for rate in before])


@pytest.mark.parametrize("name", DEEP)
def test_lr_decay_changes_the_predictions(name):
    task, settings = with_noisy_views(make_task()), {"steps": 4, "batch_size": 8, "precision": "float32"}
    constant, decayed = (BUILT_IN[name](**settings, lr_decay=decay).fit(task) for decay in (0.0, 20.0))
    assert not torch.allclose(constant(task.target_features), decayed(task.target_features))


def test_a_source_stage_with_lr_decay_is_not_handed_to_a_method_without():
    task, settings = make_task(seed=78), {"steps": 4, "batch_size": 8, "head": "mlp", "lr": 0.01}
    BUILT_IN["adda"](**settings, lr_decay=20.0).fit(task)
    assert BUILT_IN["source-only"](**settings).fit(task).shared_seconds == 0
    assert BUILT_IN["adda"](**settings).fit(task).shared_seconds > 0


def test_coral_on_20_rows_by_2048_columns_with_constant_ones():
    task = make_task(per_class=5, width=2048)
    for features in (task.source_features, task.target_features):
        features[:, ::2] = 7
    probs = BUILT_IN["coral"]().fit(task)(task.target_features)
    assert probs.isfinite().all()
    assert probs.argmax(1).tolist() == torch.arange(4).repeat_interleave(6).tolist()


def test_60000_rows_finish_or_are_refused_with_an_estimate(monkeypatch):
    memory = psutil.virtual_memory()._asdict() | {"available": 32 * 2**30}
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(**memory))
    import_shifted("big", per_class=15_000, width=4)
    done = runs(
        "kgot",
        "ot-gl",
        "coral",
        "spl:rounds=1",
        "--suite",
        "big",
        "--task",
        "a:b",
        "--seeds",
        1,
        "--device",
        "cpu",
        code=1,
    )
    assert [run["status"] for run in done] == ["failed", "failed", "ok", "ok"]
    assert all(re.search(r"60,000 rows needs about 1\d\d\.\d GiB", run["error"]) for run in done[:2])


@pytest.mark.parametrize("seed", range(3))
def test_jda_on_a_large_task_is_accurate_and_compares_few_pairs(monkeypatch, seed):
    random, labels = torch.Generator().manual_seed(seed), torch.arange(12_000) % 10
    source, target = 0.6 * torch.randn(10, 64, generator=random)[labels] + torch.randn(
        2, 12_000, 64, generator=random
    )
    references, search = [], NearestNeighbour.forward
    monkeypatch.setattr(
        NearestNeighbour, "forward", lambda *given: references.append(len(given[0].rows)) or search(*given)
    )
    predictor = BUILT_IN["jda"]().fit(udabench.Task(source, labels, target + 0.3, 10))
    assert (predictor(target[:1000] + 0.3).argmax(1) == labels[:1000]).float().mean() > 0.85
    assert references == [3000] * 9 + [12_000]  # between the ten rounds, and then to predict


@pytest.mark.reproduce
def test_spl_reaches_89_on_office31(office31):
    assert mean_accuracy(udabench.run("spl", "office31", seeds=1, jobs=1))["spl"] >= 89


@pytest.mark.reproduce
@pytest.mark.parametrize(("name", "published", "within"), [("jda", 46.8, 1), ("coral", 48.8, 1.5)])
def test_published_means_on_surf_features(surf, name, published, within):
    results = udabench.run(name, "office-caltech10-surf", preset="paper", seeds=1, jobs=1)
    assert mean_accuracy(results).item() == pytest.approx(published, abs=within)


if __name__ == "__main__":
    PAGE.write_text(with_current_table(PAGE.read_text("utf-8")), "utf-8")
