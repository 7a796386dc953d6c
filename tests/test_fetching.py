"""Archives, and downloads from a server on the loopback interface. No test reaches a real address."""

import hashlib
import io
import shutil
import tarfile
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

import udabench
from support import cli, runs, write_plugin, write_tree
from udabench.datasets import archives


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture
def site(monkeypatch):
    """The address of the folder `site`, which holds good.zip."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write_tree("tree/Wrapper")
    shutil.make_archive("site/good", "zip", "tree")
    with HTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=Path("site").resolve())) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def declare(**files):
    body = f"""
        PETS = udabench.Dataset(
            "pets", (udabench.Domain("a"), udabench.Domain("b")), terms="Be kind.", download="Ask the vet.",
            files={ {name.replace("_", "."): mirrors for name, mirrors in files.items()} },
        )
    """
    return "--plugin", write_plugin(body, "udabench_datasets", "PETS")


def sha256(file):
    return "sha256:" + hashlib.sha256(Path(file).read_bytes()).hexdigest()


def kept(home):
    return [path for path in home.rglob("*") if path.is_file()]


def test_run_goes_from_nothing_to_a_table_but_only_with_consent(site, home):
    plugin = declare(pets_zip={f"{site}/dead.zip": None, f"{site}/good.zip": sha256("site/good.zip")})
    command = ["1nn", "--suite", "pets", "--backbone", "pixels", "--seeds", 1, *plugin]
    assert "--yes" in cli("run", *command, code=1).stderr
    assert not kept(home)
    assert [run["accuracy"] for run in runs(*command, "--yes")] == [100, 100]
    assert "already here" in cli("data", "fetch", "pets", *plugin).stderr


@pytest.mark.parametrize("agreed", [True, False])
def test_a_terminal_is_asked_after_the_terms(site, home, monkeypatch, capsys, agreed):
    _, plugin = declare(pets_zip={f"{site}/good.zip": None})
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("click.confirm", lambda *_, **__: "Be kind." in capsys.readouterr().err and agreed)
    run = partial(udabench.run, "1nn", "pets", backbone="pixels", seeds=1, jobs=1, plugins=[plugin])
    if agreed:
        assert len(run().records) == 2
    else:
        with pytest.raises(udabench.UdabenchError, match="Ask the vet"):
            run()
        assert not kept(home)


def test_several_files_make_one_dataset_and_may_come_from_another_mirror(site):
    for domain in "ab":
        shutil.make_archive(f"site/{domain}", "tar", "tree/Wrapper", domain)
    plugin = declare(**{f"{d}_tar": {f"{site}/moved/{d}.tar": sha256(f"site/{d}.tar")} for d in "ab"})
    assert "cat, dog" in cli("data", "fetch", "pets", "--url", site, *plugin).stdout
    assert [domain.size for domain in udabench.add_dataset("own", "site/a.tar", "site/b.tar")] == [6, 6]


def test_google_drive_goes_through_gdown(site, monkeypatch):
    monkeypatch.setattr("gdown.download", lambda url, output, **_: shutil.copy("site/good.zip", output))
    monkeypatch.setattr("pooch.HTTPDownloader", None)
    plugin = declare(pets_zip={"https://drive.google.com/uc?id=x": sha256("site/good.zip")})
    assert "cat, dog" in cli("data", "fetch", "pets", *plugin).stdout


def _zip(name, content=b"x"):
    data = io.BytesIO(Path("site/good.zip").read_bytes())
    with zipfile.ZipFile(data, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return data.getvalue()


def _tar(link=False, cut=False):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        archive.add("tree")
        end = archive.offset
        info = tarfile.TarInfo("last")
        if link:
            info.type, info.linkname = tarfile.SYMTYPE, "../.."
        archive.addfile(info)
    return data.getvalue()[: end if cut else None]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: None, "404"),
        (lambda: b"\n<!DOCTYPE html><title>Quota exceeded</title>", "a web page"),
        (lambda: _zip("x")[:5000], "not a whole zip or tar"),
        (lambda: _tar(cut=True), "cut short"),
        (lambda: _zip("../../../escaped.png"), "leads outside"),
        (lambda: _zip("..\\..\\escaped.png"), "leads outside"),
        (lambda: _tar(link=True), "is a link"),
        (lambda: _zip("zeros", bytes(2**22)), "expands to more than 100 times"),
    ],
)
def test_a_bad_download_keeps_nothing_and_gives_the_manual_steps(site, home, monkeypatch, content, cause):
    monkeypatch.setattr(archives, "_ALWAYS_ALLOWED", 0)
    if data := content():
        Path("site/bad.zip").write_bytes(data)
    message = cli("data", "fetch", "pets", *declare(pets_zip={f"{site}/bad.zip": None}), code=1).stderr
    assert all(part in message for part in (cause, "Ask the vet.", "udabench data add pets PATH"))
    assert not kept(home)
    assert not list(Path().rglob("escaped.png"))


def test_a_built_in_checksum_applies_to_any_mirror(site, home):
    message = cli("data", "fetch", "office31-refurb", "--url", f"{site}/good.zip", code=1).stderr
    assert "not da02da26" in message
    assert not kept(home)


def test_a_bad_archive_leaves_the_earlier_copy_which_moves_with_the_home(site, home, monkeypatch):
    cli("data", "add", "own", "site/good.zip")
    shutil.make_archive("flat", "gztar", "tree/Wrapper/a/cat")
    assert "go in one command" in cli("data", "add", "own", "flat.tar.gz", code=1).stderr
    cli("data", "add", "own", "site/good.zip", "--replace")
    assert "no domains" in cli("data", "add", "own", "flat.tar.gz", "--replace", code=1).stderr
    monkeypatch.setenv("UDABENCH_HOME", str(home.rename("moved")))
    assert [file.rows for file in udabench.extract("pixels")] == [6, 6]
