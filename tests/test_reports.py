import csv
import io
import json
import re
import statistics
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import udabench
from support import cli, import_arrays, import_shifted, predicting, runs, shifted, write_method
from udabench.plugins.registry import Registry
from udabench.records.record import Record
from udabench.records.store import Store
from udabench.reports.published import SOURCES, Published
from udabench.reports.table import build_table


def records(method, scores, tasks=(("a", "b"), ("b", "a")), **changes):
    """`scores` has one list of seeds a task. None is a failed run."""
    fixed = {"suite": "s", "backbone": "f", "settings": {}, "changes": {}, "code": "1", "features": {}}
    fixed |= {"protocol": "1", "metric": "accuracy", "remarks": [], "suite_tasks": len(tasks), "created": "1"}
    fixed |= {"planned_tasks": [list(task) for task in tasks], "planned_seeds": max(map(len, scores))}
    return [
        Record(
            key=f"{method}{source}{target}{seed}{len(changes)}",
            method=method,
            source=source,
            target=target,
            seed=seed,
            status="failed" if score is None else "ok",
            accuracy=score,
            **fixed | changes,
        )
        for (source, target), seeds in zip(tasks, scores, strict=True)
        for seed, score in enumerate(seeds)
    ]


def stored(*groups):
    for record in (record for group in groups for record in group):
        Store.of("s").save(record, {})


def texts(row):
    return [cell.text for cell in row.cells[:-1]]


@given(st.lists(st.tuples(st.floats(0, 100), st.floats(0, 100)), min_size=2, max_size=6))
def test_cells_hold_the_mean_and_sample_deviation_over_seeds(seeds):
    columns = [*zip(*seeds, strict=True), [statistics.mean(pair) for pair in seeds]]
    (row,) = build_table(records("m", columns[:2])).rows
    for cell, values in zip(row.cells, columns, strict=False):
        assert cell.mean == pytest.approx(statistics.mean(values))
        assert float(cell.spread) == pytest.approx(statistics.stdev(values), abs=0.051)


def test_an_incomplete_mean_is_never_shown():
    table = build_table(records("good", [[50, 60], [70, 80]]) + records("bad", [[99, None], [99]]))
    assert [texts(row) for row in table.rows] == [["55.0", "75.0", "65.0"], ["failed", "1/2", "-"]]


def test_the_best_is_marked_with_its_ties():
    table = build_table(records("x", [[50.01], [60]]) + records("y", [[49.99], [70]]))
    assert [[cell.best for cell in row.cells[:-1]] for row in table.rows] == [
        [True, False, False],
        [True] * 3,
    ]


def test_twelve_tasks_are_readable_at_80_columns():
    tasks = list(permutations(["art", "clipart", "product", "real"], 2))
    both = [records(m, [[10 + n, 11 + n] for n in range(12)], tasks) for m in ("source-only", "bjda-triplet")]
    text = udabench.Results(both[0] + both[1]).format()
    assert max(map(len, text.splitlines())) <= 80
    assert all(text.count(f"{10.5 + n}*") == 2 for n in range(12))
    assert text.count("±0.7") == 2 * 13


def test_report_shows_only_the_newest_code_and_features():
    old_features = records("gone", [[1], [1]], features={"a": "old"})
    old_code = records("m", [[10, 10], [10, 10]], features={"a": "new"}, created="2")
    stored(old_features, old_code, records("m", [[20], [30]], features={"a": "new"}, created="3", code="2"))
    (table,) = udabench.report("s").tables()
    assert [(row.label, texts(row)) for row in table.rows] == [("m", ["20.0", "30.0", "25.0"])]


def test_report_filters():
    other = [
        replace(record, key="other" + record.key, backbone="g.tag") for record in records("x", [[5], [5]])
    ]
    stored(records("x", [[1, 2], [3]]), records("y", [[1], [2]]), other)
    assert len(udabench.report("s").tables()) == 2
    assert len(udabench.report("s", backbone="g").records) == 2
    (row,) = udabench.report("s", backbone="f", methods=["x"], tasks=["b:a"], seeds=1).tables()[0].rows
    assert texts(row) == ["3.0", "3.0"]


def test_report_reprints_what_run_printed(toy):
    for format_ in ("table", "markdown", "latex"):
        options = ["--suite", "toy", "--format", format_]
        assert cli("run", "1nn", "linear", *options, "--jobs", 1).stdout == cli("report", *options).stdout


def test_a_damaged_record_is_run_again(toy, home):
    (run,) = runs("1nn", "--suite", "toy", "--task", "a:b", "--seeds", 1)
    (home / f"results/toy/{run['key']}.json").write_text('{"format')
    assert runs("1nn", "--suite", "toy", "--task", "a:b", "--seeds", 1)[0]["accuracy"] == run["accuracy"]


def test_no_results_is_an_error():
    assert "udabench run" in cli("report", "--suite", "office31", code=1).stderr


def test_names_stay_text_in_every_format():
    names = ["[red]", "a_b&c", "<b>", "=1+1"]
    import_shifted("[/x]", names)
    runs(
        "m|\x1b[2J",
        "--suite",
        "[/x]",
        "--plugin",
        write_method(predicting(0), name="m|\x1b[2J"),
        "--seeds",
        1,
    )

    def report(format_):
        text = cli("report", "--suite", "[/x]", "--format", format_).stdout
        assert "\x1b" not in text
        return text

    assert all(name in report("table") for name in names)
    assert {run["source"] for run in json.loads(report("json"))} == set(names)
    assert {row["source"] for row in csv.DictReader(io.StringIO(report("csv")))} == {*names[:3], "'=1+1"}
    assert all(text in report("latex") for text in (r"a\_b\&c", r"\textless{}b\textgreater{}", "{[}red{]}"))
    assert all(text in report("markdown") for text in (r"\[red\]", r"\<b\>", r"m\|"))


def test_the_ceiling_is_marked_and_never_best(toy):
    text = cli("run", "target-supervised", "1nn", "linear", "--suite", "toy", "--jobs", 1).stdout
    *rivals, ceiling = (line for line in text.splitlines() if "±0.0" in line)
    assert ceiling.startswith("target-supervised †")
    assert "*" not in ceiling
    assert "*" in "".join(rivals)
    assert "† uses target labels" in text


def test_the_ceiling_learns_the_targets_labels_but_never_a_scored_rows_own():
    features, labels = shifted(0, width=200)
    source = {"features": features, "labels": labels}
    renamed = {"features": shifted(1, width=200)[0], "labels": (labels + 1) % 4}
    noise = {"features": np.random.default_rng(0).normal(size=features.shape), "labels": labels}
    import_arrays("own", {"a": source, "renamed": renamed, "noise": noise})
    found = runs(
        "target-supervised", "--suite", "own", "--task", "a:renamed", "--task", "a:noise", "--seeds", 1
    )
    accuracy = {run["target"]: run["accuracy"] for run in found if run["uses_target_labels"]}
    assert accuracy["renamed"] == 100
    assert accuracy["noise"] < 45


def test_side_files_are_kept_on_request_in_file_order(toy, home):
    arguments = ["source-only:steps=3", "--suite", "toy", "--task", "a:b", "--seeds", 1]
    (run,) = runs(*arguments)
    assert sum(file.stat().st_size for file in (home / "results/toy").iterdir()) < 4000
    assert runs(*arguments, "--keep", "probs", "--keep", "embedding")[0]["key"] == run["key"]
    store = Store.of("toy")
    predicted = store.arrays(run["key"], "probs")["probs"].argmax(1)
    assert predicted.tolist() == store.arrays(run["key"])["predicted"].tolist()
    assert store.arrays(run["key"], "embedding")["target"].shape == (60, 512)


@pytest.mark.parametrize("suite", SOURCES)
def test_published_tables_fit_their_suite_and_their_printed_averages(suite):
    published = Published.of(suite)
    assert set(published.tasks) == set(Registry().suites[suite].tasks)
    slips = {("office31-refurb", "DeepJDOT"): 87.0}
    for row, (method, printed) in zip(published.alone().rows, published.averages.items(), strict=True):
        assert row.cells[-2].mean == pytest.approx(slips.get((suite, method), printed), abs=0.21)


def test_published_rows_need_no_runs_and_are_never_ranked_with_ours():
    options = ["--suite", "office31-refurb", "--published", "--format", "markdown"]
    alone = cli("report", *options).stdout
    assert "| BJDA (published, ResNet-50) | 92.8 ± 0.1 |" in alone
    assert "DeepJDOT 86.0 for 87.0" in alone
    for method, score in {"source-only": 10, "x": 20}.items():
        for record in records(method, [[score]], [("dslr", "amazon")], suite="office31-refurb"):
            Store.of("office31-refurb").save(record, {})
    text = cli("report", *options, "--stats").stdout
    assert re.findall(r"\*\*(.*?)\*\*", text) == ["20.0", "20.0"]
    assert text.count("| BJDA (published, ResNet-50) | 92.5 ± 0.2 | 92.5 |") == text.count("BJDA (") == 1
    statuses = udabench.report("office31-refurb", published=True).to_frame().status
    assert statuses.value_counts().to_dict() == {"published": 60, "ok": 2}
    assert "only for" in cli("report", "--suite", "office31", "--published", code=2).stderr


def test_published_figures_without_runs_make_a_page_and_refuse_statistics():
    command = ["report", "--suite", "imageclef", "--published"]
    assert "BJDA (published, ResNet-50)" in cli(*command, "--format", "html").stdout
    for format_ in ("table", "csv"):
        assert "no source-only row" in cli(*command, "--stats", "--format", format_, code=2).stderr
