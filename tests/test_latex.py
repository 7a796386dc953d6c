"""Every suite's table compiles, and fits the page as it is."""

import re
import shutil
import subprocess
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest

import udabench
from test_reports import records
from udabench.plugins.registry import Registry
from udabench.reports.published import SOURCES

REGISTRY = Registry()
LABELS = ["source-only", "bjda-triplet", "deep-coral"]
HAS_LATEX = shutil.which("kpsewhich") and subprocess.getoutput("kpsewhich IEEEtran.cls")
needs_latex = pytest.mark.skipif(not HAS_LATEX, reason="needs LaTeX with the class IEEEtran")


def results_of(tasks, methods=LABELS, suite="s"):
    random, runs = np.random.default_rng(0), []
    for number, method in enumerate(methods):
        settings = {"head": ["mlp", "bottleneck"][number % 2], "steps": 300, "epochs": 0, "batch_size": 128}
        changes = {"lr": 0.001, "margin_weight": 0.25, "alignment": "wasserstein"} if number == 1 else {}
        scores = random.uniform(70, 100, (len(tasks), 2)).tolist()
        options = {"settings": settings | changes, "changes": changes, "seconds": 12.3}
        runs += records(method, scores, tasks, suite=suite, **options)
    return udabench.Results(runs)


def tasks_of(suite):
    declared = [domain.name for domain in REGISTRY.datasets[suite.dataset].domains]
    return suite.pairs(declared or ["amazon", "caltech", "dslr", "webcam"])


def faults(source, start=r"\documentclass[conference]{IEEEtran}\usepackage{booktabs}"):
    """What TeX finds too wide or too tall. Each table has a page to itself."""
    body = source.replace(r"\end{table*}", r"\end{table*}\null\clearpage")
    Path("paper.tex").write_text(rf"{start}\begin{{document}}{body}\end{{document}}", "utf-8")
    call = ["pdflatex", "-no-shell-escape", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(call, capture_output=True, text=True, errors="replace", timeout=120)
    assert done.returncode == 0, done.stdout[-2000:]
    return re.findall(r"Overfull .*|.*Float too large.*", done.stdout)


@needs_latex
def test_every_suites_tables_fit_two_ieee_columns_unscaled():
    tables = [results_of(tasks_of(suite), suite=name) for name, suite in REGISTRY.suites.items()]
    source = "".join(results.format("latex", baseline="source-only") for results in tables)
    source += "".join(udabench.report(suite, published=True).format("latex") for suite in SOURCES)
    assert source.count(r"\begin{table*}") >= 2 * len(REGISTRY.suites) + len(SOURCES)
    assert faults(source) == []


@needs_latex
@pytest.mark.parametrize("suite", ["office31", "office-home", "domainnet"])
def test_all_methods_go_on_as_many_pages_as_they_need(suite):
    source = results_of(tasks_of(REGISTRY.suites[suite]), list(REGISTRY.methods)).format("latex")
    assert all(name in source for name in REGISTRY.methods)
    assert "Continued." in source
    assert faults(source) == []


@needs_latex
def test_a_narrow_page_needs_graphicx():
    source = results_of(tasks_of(REGISTRY.suites["office-home"])).format("latex")
    assert faults(source, r"\documentclass{article}\usepackage{booktabs}")
    assert faults(source, r"\documentclass{article}\usepackage{booktabs,graphicx}") == []


@needs_latex
def test_any_name_compiles_as_text():
    odd = r"[*]\input{x}$&#%_^~<|> λ=α×2 Δ−Λ≥"
    results = results_of([(odd, "b"), ("b", odd)], suite=odd)
    laid_out = results.arranged(names={"deep-coral": odd}, groups={odd: "deep-coral"})
    assert faults(laid_out.format("latex", baseline="source-only")) == []


def test_the_caption_is_a_sentence_and_the_notes_stand_apart():
    caption, rest = results_of([("amazon", "webcam")]).format("latex").split(r"\caption")[1].split("\n", 1)
    assert caption == r"{Accuracy (\%) on s with f features, as the mean $\pm$ s.d. over 2 seeds.}"
    assert "A: amazon, W: webcam." in rest.split(r"\end{tabular}")[1]


def test_many_domains_get_a_block_of_sources_by_targets():
    tasks = list(permutations("abcdef", 2))
    scores = [[10 * "abcdef".index(source) + "abcdef".index(target)] for source, target in tasks]
    source = udabench.Results(records("m", scores, tasks)).format("latex")
    assert r"B & 10.0 &  & 12.0 & 13.0 & 14.0 & 15.0 & 12.8 \\" in source
    assert r"Avg & 30.0 & 29.0 & 28.0 & 27.0 & 26.0 & 25.0 & 27.5 \\" in source
