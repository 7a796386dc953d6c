import base64
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from PIL import Image

import udabench
from support import cli, import_arrays, predicting, runs, shifted, write_method
from udabench.records.store import Store
from udabench.reports.figures import KINDS
from udabench.reports.page import command

QUICK = {"seeds": 2, "jobs": 1, "settings": {"steps": 4, "batch_size": 8}}
CLASSES = np.array(["$\\bad{$", "<b>", "_hidden", "z"])
DOMAINS = ["<img src=x onerror=alert(1)>", "it's $HOME^$"]


@pytest.fixture(scope="module")
def study_home(tmp_path_factory):
    """Runs and sweeps on a partial task, with names that matplotlib, a page or a shell might act on."""
    home = tmp_path_factory.mktemp("study")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UDABENCH_HOME", str(home))
        patch.chdir(home)
        (source, labels), (target, _) = shifted(0), shifted(1)
        arrays = [
            {"features": source, "labels": CLASSES[labels]},
            {"features": target[:45], "labels": CLASSES[labels[:45]]},
        ]
        import_arrays("s", dict(zip(DOMAINS, arrays, strict=True)))
        options = QUICK | {"tasks": [":".join(DOMAINS)]}
        udabench.run(["source-only", "wudm:particles=2", "linear", "target-supervised"], "s", **options)
        udabench.sweep("bjda", "s", {"weight": [0.1, 1], "lr": [0.001, 0.01, 0.1]}, **options | {"seeds": 1})
        udabench.sweep("linear", "s", {"c": [0.01, 1, 100]}, seeds=1, jobs=1, tasks=options["tasks"])
    return home


@pytest.fixture
def study(study_home, monkeypatch):
    monkeypatch.setenv("UDABENCH_HOME", str(study_home))


@pytest.mark.parametrize("kind", KINDS)
def test_each_plot_is_drawn_with_names_as_text(study, kind):
    methods = ["source-only:steps=4", "spl"] if kind == "embedding" else []
    assert cli("plot", kind, *methods, "--suite", "s").stdout == f"{kind}.png\n"
    assert np.asarray(Image.open(f"{kind}.png").convert("L")).std() > 10


@pytest.mark.parametrize(("file", "start"), [("a.pdf", b"%PDF"), ("a.SVG", b"<?xml")])
def test_vector_formats(study, file, start):
    udabench.plot("ranks", "s", output=file)
    assert Path(file).read_bytes().startswith(start)


def test_plots_hold_the_stored_numbers(study):
    frame, store = udabench.report("s").to_frame().set_index("label"), Store.of("s")
    matrix = udabench.plot("confusion", "s", methods=["source-only"]).axes[0].images[0].get_array()
    assert matrix.shape == (3, 4)
    assert matrix.diagonal().mean() == pytest.approx(frame[frame.method == "source-only"].accuracy.mean())

    heat = udabench.plot("sweep", "s", methods=["bjda"]).axes[0].images[0].get_array()
    oracle = frame[frame.uses_target_labels & (frame.method == "bjda")].iloc[0]
    np.testing.assert_allclose(heat.T.flatten(), store.arrays(oracle.key)["scores"])

    axes = udabench.plot("sweep", "s", methods=["linear"]).axes[0]
    line, ring = axes.lines
    assert line.get_xdata().tolist() == axes.get_xticks().tolist() == [0.01, 1, 100]
    chosen = frame[~frame.uses_target_labels & (frame.method == "linear")].settings
    assert ring.get_xdata()[0] in {settings["c"] for settings in chosen}

    total, *terms = (
        axes.lines[0].get_ydata() for axes in udabench.plot("curves", "s", methods=["bjda"]).axes
    )
    assert len(terms) == 3
    np.testing.assert_allclose(total, np.sum(terms, 0))

    bars = udabench.plot("weights", "s").axes[0].patches
    kept = [store.arrays(key)["diagnostic/class_weight"] for key in frame[frame.method == "wudm"].key]
    np.testing.assert_allclose([bar.get_height() for bar in bars], np.mean(kept, 0))
    assert len({bar.get_facecolor() for bar in bars[:3]} - {bars[3].get_facecolor()}) == 1

    names = [text.get_text() for text in udabench.plot("ranks", "s").axes[0].get_yticklabels()]
    assert len(names) == 5
    assert not any("†" in name for name in names)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["ranks", "-o", "a.jpg"], 2, ".png, .svg or .pdf"),
        (["ranks", "-o", "no/a.png"], 2, "no/a.png"),
        (["ranks", "wudm"], 1, "two ranked methods"),
        (["curves", "linear"], 1, "loss curves"),
        (["weights", "bjda"], 1, "class weights"),
        (["sweep", "wudm"], 1, "udabench sweep"),
        (["embedding"], 2, "at least one method"),
        (["embedding", "1nn"], 1, "lacks `embed`"),
    ],
)
def test_a_plot_that_cannot_be_drawn_says_why(study, arguments, code, message):
    assert message in cli("plot", *arguments, "--suite", "s", code=code).stderr


def test_each_rows_command_finds_that_row_again(study):
    for row in udabench.report("s").tables()[0].rows:
        again = cli(*shlex.split(command(row))[1:], "--format", "json")
        assert "Running" not in again.stderr
        assert {record.key for record in row.records} <= {run["key"] for run in json.loads(again.stdout)}


PROBE = """<script>
const table = document.querySelector("table"), header = table.tHead.rows[0].cells[2];
const column = () => [...table.tBodies[0].rows].map(row => parseFloat(row.cells[2].textContent));
onload = () => {
  const orders = [0, 1].map(() => (header.querySelector("button").click(), column()));
  document.body.textContent = encodeURIComponent(JSON.stringify({
    orders,
    widths: [...document.images].map(image => image.naturalWidth),
    last: table.rows[table.rows.length - 1].textContent,
    text: document.body.textContent,
  }));
};
</script>"""


def test_the_page_works_in_a_browser(study, tmp_path):
    cli("report", "--suite", "s", "--format", "html", "-o", "page.html")
    page = Path("page.html").read_text("utf-8")
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|srcset|href)="([^"]*)', page))
    assert DOMAINS[0] not in page
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    Path("page.html").write_text(page + PROBE, "utf-8")
    flags = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
        --disable-component-update --disable-sync --dump-dom""".split()  # noqa: SIM905
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    call = [chromium, *flags, f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "page.html").as_uri()]
    dom = subprocess.run(call, capture_output=True, text=True, timeout=180, check=True).stdout
    found = json.loads(unquote(re.search(r"<body>(.*?)</body>", dom, re.DOTALL)[1]))
    falling, rising = found["orders"]
    assert falling == sorted(rising, reverse=True) != rising == sorted(rising)
    assert len(found["widths"]) > 5
    assert min(found["widths"]) > 100
    assert "†" in found["last"]
    assert all(text in found["text"] for text in (DOMAINS[0], "udabench sweep bjda", "torch 2", "gain over"))


def test_plain_reports_and_finished_runs_load_no_heavy_library(toy):
    arguments = ["mine", "--suite", "toy", "--seeds", "1", "--plugin", write_method(predicting(0))]
    runs(*arguments)
    script = f"""
import sys
from udabench.cli import main
main(["report", "--suite", "toy"], standalone_mode=False)
assert not {{"torch", "scipy", "matplotlib", "jinja2"}} & set(sys.modules)
try:
    main({["run", *arguments]})
finally:
    assert not {{"scipy", "sklearn", "matplotlib"}} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_long_names_and_other_scripts_stay_apart():
    start = "a class whose name is far too long to be shown whole: "
    classes = np.array([f"{start}first", f"{start}second", "猫", "\U0010fffd"])
    arrays = (shifted(domain) for domain in (0, 1))
    udabench.import_features("odd", "f", {d: (x, classes[y]) for d, (x, y) in zip("ab", arrays, strict=True)})
    page = udabench.run("1nn", "odd", seeds=1, jobs=1).format("html")
    assert any("猫" in base64.b64decode(svg).decode() for svg in re.findall(r'base64,([^"]*)', page))
    labels = udabench.plot("confusion", "odd").axes[0].get_yticklabels()
    first, second, cat, unassigned = (label.get_text() for label in labels)
    assert (first[-5:], second[-6:], unassigned) == ("first", "second", r"\U0010fffd")
    assert cat == r"\u732b" or len(labels[2].get_fontfamily()) == 2
