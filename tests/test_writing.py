"""What udabench writes is whole, is what its name says, and never takes the place of an input."""

import ast
import errno
import json
import os
import shutil
import signal
import stat
import threading
import weakref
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
    wait_until,
    write_method,
    write_tree,
)
from udabench.backbones.encoder import Encoder
from udabench.datasets.local import registered_images
from udabench.features.imported import imported_files

PREDICT = ["predict", "1nn", "--source", "a.csv", "--target", "b.csv", "--label-column", "last"]
WRITERS = {
    "report": (["report", "--suite", "toy", "-o"], "out.md"),
    "plot": (["plot", "confusion", "--suite", "toy", "-o"], "out.svg"),
    "predict": ([*PREDICT, "-o"], "out.csv"),
    "save": ([*PREDICT, "--save"], "out.safetensors"),
}


@pytest.fixture
def study(toy):
    runs("1nn", "--suite", "toy", "--seeds", 1)
    for number, name in enumerate("ab"):
        np.savetxt(f"{name}.csv", np.c_[shifted(number)], delimiter=",")


def test_only_one_function_writes_files():
    """Downloads and archives stream into a scratch folder, which takes its place only when it is whole."""
    root, writers = Path(udabench.__file__).parent, set()
    for file in root.rglob("*.py"):
        for call in (
            node for node in ast.walk(ast.parse(file.read_text("utf-8"))) if isinstance(node, ast.Call)
        ):
            name, modes = ast.unparse(call.func).rpartition(".")[2], {ast.unparse(each) for each in call.args}
            opens = name == "open" and modes & {"'w'", "'wb'", "'a'", "'ab'", "'x'", "'xb'"}
            if opens or name in ("write_text", "write_bytes", "save_file", "copyfile", "to_excel"):
                writers.add(file.relative_to(root).as_posix())
    assert writers == {"writing.py", "datasets/archives.py", "datasets/downloads.py", "datasets/fetching.py"}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_full_disk_leaves_the_old_file(study, monkeypatch, writer):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    command, name = WRITERS[writer]
    Path(name).write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    assert f"{name}: No space left" in cli(*command, name, code=1).stderr
    assert Path(name).read_text() == "old"
    assert not list(Path().glob(".*.tmp"))


@pytest.mark.parametrize("writer", WRITERS)
def test_a_link_is_written_through_and_a_private_file_stays_private(study, writer):
    command, name = WRITERS[writer]
    Path("real").touch(0o600)
    Path(name).symlink_to("real")
    cli(*command, name)
    assert Path(name).is_symlink()
    assert Path("real").stat().st_size > 100
    assert stat.S_IMODE(Path("real").stat().st_mode) == 0o600


@pytest.mark.parametrize("writer", WRITERS)
def test_a_pipe_is_written_into(study, writer):
    command, name = WRITERS[writer]
    os.mkfifo(name)
    received = []
    reader = threading.Thread(target=lambda: received.append(Path(name).read_bytes()), daemon=True)
    reader.start()
    cli(*command, name)
    reader.join(30)
    assert Path(name).is_fifo()
    assert len(received[0]) > 100


@pytest.mark.parametrize(
    ("writer", "name"),
    [
        *(("report", name) for name in ("t.xlsx", "t.PDF", "t.docx", "t.tsv")),
        *(("predict", name) for name in ("p.xlsx", "p.json", "p.npy", "p.csv.gz")),
        *(("plot", "p.jpg"), ("save", "m.pt")),
    ],
)
def test_an_ending_that_promises_another_format_is_refused(study, writer, name):
    assert name in cli(*WRITERS[writer][0], name, code=2).stderr
    assert not Path(name).exists()


@pytest.mark.parametrize(
    ("command", "victim"),
    [
        (["run", "s.toml", "-o", "s.toml"], "s.toml"),
        (["run", "s.toml", "-o", "alias.txt"], "s.toml"),
        (["run", "mine", "--suite", "toy", "--plugin", "mine.py", "-o", "./mine.py"], "mine.py"),
        (["run", "s.toml", "-o", "plugin.txt"], "mine.py"),
        (["run", "s.toml", "-o", "label.json"], "label.json"),
        (
            ["sweep", "linear", "--grid", "c=1,2", "--suite", "toy", "--plugin", "mine.py", "-o", "mine.py"],
            "mine.py",
        ),
        ([*PREDICT, "-o", "hard.csv"], "a.csv"),
        ([*PREDICT, "--save", "b.csv"], "b.csv"),
        (["predict", "mine", *PREDICT[2:], "--plugin", "mine.py", "-o", "note.txt"], "note.txt"),
    ],
)
def test_an_input_is_never_replaced(study, command, victim):
    write_method("open('note.txt').read()\n" + predicting("int(open('label.json').read())"))
    for name in ("label.json", "note.txt"):
        Path(name).write_text("1")
    Path("s.toml").write_text('suites = "toy"\nmethods = "mine"\nplugins = "mine.py"\nseeds = 1')
    Path("alias.txt").symlink_to("s.toml")
    Path("plugin.txt").symlink_to("mine.py")
    Path("hard.csv").hardlink_to("a.csv")
    before = Path(victim).read_bytes()
    assert "one of the inputs" in cli(*command, code=2).stderr
    assert Path(victim).read_bytes() == before


def test_nor_from_python(study):
    before = Path("a.csv").read_bytes()
    with pytest.raises(udabench.UsageError, match="one of the inputs"):
        udabench.predict("1nn", source="a.csv", target="b.csv", label_column="last", save="a.csv")
    with pytest.raises(udabench.UsageError, match="one of the inputs"):
        udabench.predict("1nn", source="a.csv", target="b.csv", label_column="last").model.save("a.csv")
    assert Path("a.csv").read_bytes() == before


@pytest.mark.parametrize("victim", ["b.csv", "labels.txt"])
def test_nor_is_what_an_import_read_even_in_a_moved_home(home, monkeypatch, victim):
    home.mkdir()
    features, labels = shifted(1)
    np.savetxt(home / "b.csv", features, delimiter=",")
    np.savetxt(home / "labels.txt", labels, fmt="%d")
    udabench.import_features(
        "own", "x", {"a": shifted(0), "b": home / "b.csv"}, labels={"b": home / "labels.txt"}
    )
    moved = home.rename(home.with_name("moved"))
    monkeypatch.setenv("UDABENCH_HOME", str(moved))
    assert "not replaced" in cli("run", "1nn", "--suite", "own", "-o", moved / victim, code=2).stderr


def test_nor_are_records_links_images_or_archives(study, home):
    udabench.add_dataset("own", write_tree("tree"))
    udabench.add_dataset("packed", shutil.make_archive("tree", "zip", "tree"))
    archive = shutil.copy("tree.zip", home / "data/unpacked/packed")
    Path("tree/b.txt").write_text("b/cat/0.png cat\nb/dog/0.png dog\n")
    for command, victim in [
        (WRITERS["report"][0], next(home.glob("results/toy/*.json"))),
        (WRITERS["report"][0], home / "data/own.dataset.json"),
        (WRITERS["plot"][0], Path("tree/a/cat/0.png")),
        (WRITERS["report"][0], Path("tree/b.txt")),
        (["data", "add", "packed", "--replace"], Path(archive)),
    ]:
        before = victim.read_bytes()
        cli(*command, victim, code=2)
        assert victim.read_bytes() == before


@pytest.mark.parametrize("stop_at", range(5))
def test_a_stopped_import_replaces_all_domains_or_none(toy, monkeypatch, stop_at):
    def stopping(path, target):
        if next(renames) == stop_at:
            raise KeyboardInterrupt
        return rename(path, target)

    before = [run["accuracy"] for run in runs("1nn", "--suite", "toy", "--seeds", 1)]
    renames, rename = iter(range(99)), os.rename
    negated = {d: {"features": -shifted(n)[0], "labels": shifted(n)[1]} for n, d in enumerate("ab")}
    with monkeypatch.context() as patch:
        patch.setattr(os, "rename", stopping)
        patch.setattr(os, "replace", stopping)
        with pytest.raises(KeyboardInterrupt):
            import_arrays("toy", negated, replace=True)
    again = cli("run", "1nn", "--suite", "toy", "--seeds", 1, "--format", "json")
    assert [run["accuracy"] for run in json.loads(again.stdout)] == before
    assert f"{0 if stop_at < 3 else 2} of 2 runs to do" in again.stderr


def test_an_import_keeps_its_files_link_and_mode(toy, home):
    private, linked = sorted(home.glob("data/imported/*.h5"))
    private.chmod(0o600)
    linked.symlink_to(linked.rename("elsewhere.h5").resolve())
    import_arrays("toy", alike("ab", {"features": np.eye(4, 12), "labels": [0, 0, 1, 1]}), replace=True)
    assert (stat.S_IMODE(private.stat().st_mode), linked.is_symlink()) == (0o600, True)
    assert runs("1nn", "--suite", "toy")[0]["accuracy"] == 100


def test_a_format_and_an_ending_must_agree(study):
    assert "t.csv" in cli("report", "--suite", "toy", "--format", "latex", "-o", "t.csv", code=2).stderr


def test_homes_that_share_their_data_folder_read_the_same_images(home, monkeypatch):
    udabench.add_dataset("own", write_tree(home / "images"))
    write_tree("other/images", per_class=1)
    Path("other/data").symlink_to(home / "data")
    monkeypatch.setenv("UDABENCH_HOME", "other")
    assert [file.rows for file in udabench.extract("pixels")] == [6, 6]


def test_a_stopped_unpacking_keeps_the_old_images(home, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    archive = shutil.make_archive("tree", "zip", write_tree("tree"))
    udabench.add_dataset("own", archive)
    monkeypatch.setattr(Path, "rename", stop)
    cli("data", "add", "own", archive, "--replace", code=130)
    assert len(list(home.glob("data/unpacked/own/*/*/*.png"))) == 12


@pytest.mark.parametrize("link_format", [1, 2])
def test_a_copied_home_reads_its_own_images_and_lists(home, monkeypatch, link_format):
    write_tree(home / "images")
    (home / "b.txt").write_text("b/cat/0.png cat\nb/cat/1.png cat\nb/dog/0.png dog\n")
    udabench.add_dataset("own", home / "images", lists={"b": home / "b.txt"})
    if link_format == 1:
        link = {
            "format_version": 1,
            "root": home / "images",
            "lists": {"b": home / "b.txt"},
            "domains": ["a", "b"],
        }
        (home / "data/own.dataset.json").write_text(json.dumps(link, default=str))
    copy = shutil.copytree(home, home.with_name("copy"))
    (copy / "images/a/cat/0.png").unlink()
    (copy / "b.txt").write_text("b/cat/0.png cat\nb/dog/0.png dog\n")
    assert [file.rows for file in udabench.extract("pixels")] == [6, 3]
    monkeypatch.setenv("UDABENCH_HOME", str(copy))
    assert [file.rows for file in udabench.extract("pixels")] == [5, 2]


def test_a_copied_home_does_not_follow_absolute_paths_into_the_original(home, monkeypatch, capsys):
    write_tree(home / "images")
    (home / "b.txt").write_text("".join(f"{f} {f.parent.name}\n" for f in home.glob("images/b/*/*.png")))
    udabench.add_dataset("own", home / "images", lists={"b": home / "b.txt"})
    copy = shutil.copytree(home, home.with_name("copy"))
    monkeypatch.setenv("UDABENCH_HOME", str(copy))
    assert all(file.is_relative_to(copy) for file in registered_images(udabench.Dataset("own"))["b"].files)
    (copy / "images/b/cat/0.png").unlink()
    registered_images(udabench.Dataset("own"))
    assert "this home lacks some" in capsys.readouterr().err


def test_names_that_differ_in_where_a_dash_stands_share_no_file():
    import_shifted("x-", ["a", "b"])
    import_shifted("x", ["-a", "-b"])
    assert [[file.domain for file in imported_files(name)] for name in ("x-", "x")] == [
        ["a", "b"],
        ["-a", "-b"],
    ]


@pytest.mark.parametrize("names", [[("x-", "a"), ("x", "-a")], [("x", "-a"), ("x-", "a")]])
def test_such_a_file_under_its_old_name_still_opens_and_only_its_owner_replaces_it(names):
    (dataset, domain), (other, other_domain) = names
    (file,) = udabench.import_features(dataset, "f", {domain: shifted(0)})
    old = file.path.rename(file.path.with_name("x---a--f.h5"))
    udabench.import_features(other, "f", {other_domain: shifted(1)}, replace=True)
    assert [each.digest for each in imported_files(dataset)] == [file.digest]
    udabench.import_features(dataset, "f", {domain: shifted(2, per_class=5)}, replace=True)
    assert [(each.path, each.rows) for each in imported_files(dataset)] == [(old, 20)]


@pytest.mark.parametrize("name", ["Ж" * 33, "Ж" * 46, "域" * 30, "x" * 300], ids=len)
def test_a_long_name_works_throughout(home, name):
    twin, pictures = name + "2", name + "3"
    import_shifted(name, [name + "a", name + "b"])
    import_shifted(twin, "abc")
    udabench.add_dataset(pictures, write_tree("tree"))
    for suite, options, tasks in ((name, [], 2), (twin, [], 6), (pictures, ["--backbone", "pixels"], 2)):
        assert len(runs("1nn", "--suite", suite, "--seeds", 1, *options)) == tasks
        assert len(udabench.report(suite).records) == tasks
    assert [file.facts["dataset"] for file in udabench.extract("pixels")] == [pictures] * 2
    assert twin in cli("report", "--suite", "absent", code=1).stderr


def in_a_callback():
    """As when Ctrl-C arrives while h5py frees an object."""
    weakref.finalize(set(), signal.raise_signal, signal.SIGINT)


def in_a_library_that_hides_it():
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        return


@pytest.mark.parametrize("swallow", [in_a_callback, in_a_library_that_hides_it])
def test_ctrl_c_stops_an_extraction_even_where_python_drops_it(home, monkeypatch, swallow):
    def encode(*arguments):
        yield next(real(*arguments))
        swallow()
        wait_until(lambda: False, seconds=30)

    udabench.add_dataset("own", write_tree("tree", per_class=10))
    real, handler = Encoder.encode, signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(Encoder, "encode", encode)
    try:
        assert "Interrupted" in cli("extract", "--backbone", "pixels", code=130).stderr
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)
    assert list(home.glob("feature_cache/*.parts/*.part"))


@pytest.mark.parametrize("option", ["-o", "--save"])
def test_predict_never_replaces_a_file_that_an_import_read(option):
    for number, name in enumerate("abc"):
        Path(f"{name}.txt").write_text(f"x,label\n0.1{number},cat\n0.9,dog\n")
    cli("import", "own", "--backbone", "table", "b=b.txt", "c=c.txt")
    refusal = cli("predict", "1nn", "--source", "a.txt", "--target", "b.txt", option, "c.txt", code=2)
    assert "one of the inputs" in refusal.stderr
