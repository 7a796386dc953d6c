"""Archives, and downloads from a server on the loopback interface. No test reaches a real address."""

import errno
import gzip
import hashlib
import io
import random
import shutil
import tarfile
import threading
import zipfile
from collections import defaultdict
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock

import udabench
from support import cli, runs, spawn, write_image, write_plugin, write_tree
from udabench.datasets import archives, catalog, downloads
from udabench.datasets.images import content_digest, file_hash

ATTEMPTS = 4
HALF = 2**20  # the bytes after which a transfer breaks


class _Server(ThreadingHTTPServer):
    """Serves the folder `site`. `faults` says, by file name, what goes wrong in its next answers."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = Path("site").resolve()
        self.faults = defaultdict(list)
        self.offsets = defaultdict(list)  # by file name, where each request asked to start
        self.honours_ranges = True
        self.closing = threading.Event()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name, server = self.path.lstrip("/"), self.server
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        server.offsets[name].append(start)
        fault = server.faults[name].pop(0) if server.faults[name] else None
        if fault == "silent":
            server.closing.wait()
        elif fault == "busy":
            self.send_error(503)
        elif not (server.folder / name).is_file():
            self.send_error(404)
        else:
            with suppress(ConnectionError):  # a client may hang up on an answer that it cannot use
                self._send((server.folder / name).read_bytes(), start if server.honours_ranges else 0, fault)

    def _send(self, data, start, fault):
        if start >= len(data):
            self.send_error(416)
            return
        self.send_response(206 if start else 200)
        self.send_header("ETag", f'"{hashlib.sha256(data).hexdigest()}"')
        self.send_header("Content-Length", len(data) - start)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")
        self.end_headers()
        self.wfile.write(data[start : HALF if fault else None])
        if fault == "stall":
            self.server.closing.wait()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "_PAUSES", [0] * len(downloads._PAUSES))
    write_tree("tree/Wrapper")
    shutil.make_archive("site/good", "zip", "tree")
    with _Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def site(server, monkeypatch):
    """The address of the folder `site`, which holds good.zip and stands in for GitHub."""
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr("udabench.datasets.dataset._GITHUB", address)
    return address


@pytest.fixture(params=["plain", "drive"])
def either_client(request, monkeypatch):
    """gdown takes any address, so the same server serves both clients."""
    if request.param == "drive":
        monkeypatch.setattr(downloads, "_DRIVE_HOST", "127.0.0.1")


def declare(pinned=None, contents=("", ""), **files):
    body = f"""
        from udabench.datasets.dataset import PinnedFolder

        PETS = udabench.Dataset(
            "pets",
            tuple(udabench.Domain(name, content=content) for name, content in zip("ab", {contents})),
            terms="Be kind.",
            download="Ask the vet.",
            files={ {name.replace("_", "."): mirrors for name, mirrors in files.items()} },
            pinned={pinned and f"PinnedFolder(*{pinned})"},
        )
    """
    return "--plugin", write_plugin(body, "udabench_datasets", "PETS")


def fetch(plugin, *options, code=0):
    return cli("data", "fetch", "pets", *plugin, *options, code=code)


def sha256(file):
    return "sha256:" + hashlib.sha256(Path(file).read_bytes()).hexdigest()


def kept(home):
    return [path for path in home.rglob("*") if path.is_file() and path.parent.name != ".locks"]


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


def write_halves(seed=0, size=2 * HALF):
    """a.zip and the large b.zip, which hold one domain each."""
    Path("tree/Wrapper/b/ballast").write_bytes(random.Random(seed).randbytes(size))
    for domain in "ab":
        shutil.make_archive(f"site/{domain}", "zip", "tree/Wrapper", domain)


@pytest.fixture
def halves(site):
    """The plugin for a dataset of two files without checksums."""
    write_halves()
    return declare(a_zip={f"{site}/a.zip": None}, b_zip={f"{site}/b.zip": None})


def break_off(server, plugin):
    """Fetch a.zip and a part of b.zip. Returns the message."""
    server.faults["b.zip"] = ["cut"] + ["busy"] * (ATTEMPTS - 1)
    message = fetch(plugin, code=1).stderr
    assert len(server.offsets["b.zip"]) == ATTEMPTS
    server.offsets.clear()
    return message


def assert_complete(home):
    ballast = (home / "data/unpacked/pets/b/ballast").read_bytes()
    assert ballast == Path("tree/Wrapper/b/ballast").read_bytes()
    assert not (home / "data/downloads/pets").exists()


@pytest.mark.usefixtures("either_client")
@pytest.mark.parametrize(("fault", "offset"), [("cut", HALF), ("stall", HALF), ("silent", 0), ("busy", 0)])
def test_a_broken_transfer_is_retried_from_where_it_stopped(server, halves, home, monkeypatch, fault, offset):
    monkeypatch.setattr(downloads, "_TIMEOUT", 1)
    server.faults["b.zip"] = [fault]
    assert "Trying again" in fetch(halves).stderr
    assert server.offsets["b.zip"][-1] == offset
    assert_complete(home)


@pytest.mark.usefixtures("either_client")
def test_the_next_fetch_continues_from_what_a_failure_kept(server, halves, home):
    message = break_off(server, halves)
    assert f"Kept in {home}/data/downloads/pets: part of b.zip, a.zip." in message
    assert "Ask the vet." in message
    fetch(halves)
    assert "a.zip" not in server.offsets
    assert server.offsets["b.zip"][-1] == HALF
    assert_complete(home)


def test_ctrl_c_keeps_what_was_downloaded(server, halves, home, monkeypatch, capsys):
    def interrupt_at_half(bar, task, _):
        if any(file.stat().st_size >= HALF for file in kept(home)):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("rich.progress.Progress.advance", interrupt_at_half)
        with pytest.raises(KeyboardInterrupt):
            udabench.fetch_dataset("pets", plugins=halves[1:])
    assert "part of b.zip, a.zip" in capsys.readouterr().err
    written = max(file.stat().st_size for file in kept(home))
    fetch(halves)
    assert written >= HALF
    assert server.offsets == {"a.zip": [0], "b.zip": [0, written]}
    assert_complete(home)


@pytest.mark.usefixtures("either_client")
@pytest.mark.parametrize("change", ["no ranges", "other bytes", "shorter"])
def test_a_part_that_cannot_be_continued_is_started_again(server, halves, home, change):
    break_off(server, halves)
    if change == "no ranges":
        server.honours_ranges = False
    else:
        write_halves(seed=1, size=100 if change == "shorter" else 2 * HALF)
    fetch(halves)
    assert server.offsets["b.zip"][-1] == 0
    assert_complete(home)


def test_two_versions_of_a_file_are_not_joined_where_no_check_would_notice(server, site):
    Path("site/list.txt").write_bytes(b"1" * 2 * HALF)
    server.faults["list.txt"] = ["cut"] * ATTEMPTS
    with pytest.raises(downloads.DownloadFailed, match="connection failed"):
        downloads.download(f"{site}/list.txt", Path("list.txt"))
    Path("site/list.txt").write_bytes(b"2" * 2 * HALF)
    downloads.download(f"{site}/list.txt", Path("list.txt"))
    assert set(Path("list.txt").read_text()) == {"2"}


@pytest.mark.usefixtures("either_client")
@pytest.mark.parametrize("damaged", ["a.zip", "b.zip.*/content*"])
def test_a_kept_file_that_is_corrupt_is_downloaded_again(server, halves, home, damaged):
    break_off(server, halves)
    (file,) = (home / "data/downloads/pets").glob(damaged)
    file.write_bytes(b"?" * file.stat().st_size)
    assert "is of no use" in fetch(halves).stderr
    assert_complete(home)


@pytest.mark.usefixtures("either_client")
def test_a_missing_file_and_a_bad_checksum_are_not_retried(server, site):
    plugin = declare(pets_zip={f"{site}/dead.zip": None, f"{site}/good.zip": "md5:0"})
    assert "Nothing was kept." in fetch(plugin, code=1).stderr
    assert server.offsets == {"dead.zip": [0], "good.zip": [0]}


def test_a_full_disk_is_not_blamed_on_the_download(server, halves, home, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=HALF))
        assert "Cannot unpack b.zip: it needs more than" in fetch(halves, code=1).stderr
    fetch(halves)
    assert server.offsets == {"a.zip": [0], "b.zip": [0]}
    assert_complete(home)


@pytest.mark.parametrize("failing", ["os.fsync", "shutil.copyfileobj"])
def test_nor_is_any_other_fault_of_this_disk(server, halves, home, monkeypatch, failing):
    def fail(*arguments):
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(failing, fail)
        assert "Kept in" in fetch(halves, code=1).stderr
    assert (home / "data/downloads/pets/a.zip").exists()


def test_a_fetch_deletes_no_unpacked_images_unasked(site, home):
    cli("data", "add", "own", "site/good.zip")
    cli("data", "add", "own", write_tree("gone"))
    shutil.rmtree("gone")
    assert "--replace" in cli("data", "fetch", "own", "--url", f"{site}/good.zip", code=1).stderr


def test_whole_files_that_make_no_dataset_do_not_block_the_next_fetch(site):
    shutil.make_archive("site/flat", "zip", "tree/Wrapper/a/cat")
    plugin = declare(pets_zip={f"{site}/flat.zip": None})
    assert "Nothing was kept." in fetch(plugin, code=1).stderr
    assert "cat, dog" in fetch(plugin, "--url", f"{site}/good.zip").stdout


def test_a_second_command_waits_for_the_first_and_uses_its_download(server, halves, home):
    (home / "data/downloads/.locks").mkdir(parents=True)
    with FileLock(home / "data/downloads/.locks/pets"):
        second = spawn("data", "fetch", "pets", *halves)
        assert any("Waiting for another process" in line for line in second.stderr)
        cli("data", "add", "pets", "site/good.zip", *halves)
    assert "cat, dog" in second.communicate()[0]
    assert not server.offsets


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_disk_without_locks_can_be_fetched_to(halves, home, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, "no locks")

    monkeypatch.setattr("fcntl.flock", refuse)
    fetch(halves)
    assert_complete(home)


def commit(**files):
    """Serve the folder `repository` as GitHub serves a commit. Returns the plugin that pins `tree` in it."""
    shutil.make_archive("site/owner/pets/archive/c0ffee", "gztar", ".", "repository")
    contents = [content_digest([*map(file_hash, Path("tree/Wrapper", d).rglob("*.png"))]) for d in "ab"]
    return declare(("owner/pets", "c0ffee", "data/Pets"), contents, **files)


@pytest.fixture
def repository(site):
    return shutil.copytree("tree/Wrapper", Path("repository/data/Pets"))


def test_only_the_pinned_folder_of_a_repository_is_kept(server, site, repository, home):
    write_tree("repository/data/Pets2", classes=("fish", "bird"))
    write_image(repository / "__MACOSX/a/cat/0.png", 0)
    Path("repository/link").symlink_to("data")
    fetch(commit(pets_zip={f"{site}/good.zip": None}))
    unpacked = home / "data/unpacked/pets"
    expected = {path.relative_to("tree/Wrapper") for path in Path("tree/Wrapper").rglob("*")}
    assert {path.relative_to(unpacked) for path in unpacked.rglob("*")} == expected
    assert "good.zip" not in server.offsets


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda folder: write_image(folder / "b/cat/0.png", 99), "images of b are not the published files"),
        (lambda folder: shutil.rmtree(folder / "b"), "lacks the domain b"),
        (lambda folder: folder.rename(folder.with_name("Moved")), "none of the domain folders"),
        (lambda folder: (folder / "a/cat/9.png").symlink_to("0.png"), "is a link"),
    ],
)
def test_a_pinned_folder_with_other_content_is_refused(repository, home, change, cause):
    change(repository)
    assert cause in fetch(commit(), code=1).stderr
    assert not kept(home)


def test_the_files_stand_in_for_a_commit_that_fails(site, repository, home):
    write_image(repository / "b/cat/9.png", 99)
    fetch(commit(pets_zip={f"{site}/good.zip": None}))
    assert len(list(home.rglob("*.png"))) == 12


def test_office31_comes_from_its_commit_or_from_the_official_archive_by_url(server, site):
    assert "resourcekey=" in cli("data", "fetch", "office31", code=1).stderr
    assert list(server.offsets) == [
        "syorami/DDC-transfer-learning/archive/9090f7fdd7c149c6158c5145b516abee97bb0944.tar.gz"
    ]
    write_tree("official", catalog.OFFICE31.domain_names, ("bike", "mug"), inner="images")
    shutil.make_archive("site/domain_adaptation_images", "gztar", "official")
    result = cli("data", "fetch", "office31", "--url", f"{site}/domain_adaptation_images.tar.gz")
    assert all(domain in result.stdout for domain in catalog.OFFICE31.domain_names)


@pytest.mark.parametrize("dataset", catalog.udabench_datasets(), ids=lambda dataset: dataset.name)
def test_no_dead_or_unverifiable_source_is_offered(dataset):
    sources = " ".join(url for mirrors in dataset.files.values() for url in mirrors)
    offered = " ".join([sources, dataset.how_to_get(), *dataset.ready_made.values()])
    dead = ["blob.core.windows.net", "cornell.box.com", "tsinghua.edu.cn", "1uY0pj7oFsjMxRwaD3Sxy0jgel0fs"]
    assert [address for address in dead if address in offered] == []
    assert "id=0B" not in offered  # an old Drive file, which needs a resource key that gdown drops
    if dataset.pinned:
        assert all(domain.content for domain in dataset.domains)


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("imageclef", "0B9kJH0-rJ2uRS3JILThaQXJhQlk"),
        ("office-home", "resourcekey=0-2SNWq0CDAuWOBRRBL7ZZsw"),
        ("office-caltech10", "the ten classes"),
    ],
)
def test_a_dataset_without_a_live_source_gives_the_manual_steps_at_once(monkeypatch, name, step):
    monkeypatch.setattr("udabench.datasets.fetching.download", lambda url, _: pytest.fail(f"tried {url}"))
    assert step in cli("data", "fetch", name, code=1).stderr
    message = cli("run", "1nn", "--suite", name, "--backbone", "pixels", "--yes", code=1).stderr
    assert step in message
    assert "data fetch" not in message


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


def _gzip_with_a_changed_byte():
    data = gzip.compress(_tar(), compresslevel=0)
    return data.replace(b"IHDR", b"IHDX", 1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: None, "404"),
        (lambda: b"\n<!DOCTYPE html><title>Quota exceeded</title>", "a web page"),
        (lambda: _zip("x")[:5000], "not a whole zip or tar"),
        (lambda: _tar(cut=True), "cut short"),
        (lambda: _zip("../../../escaped.png"), "leads outside"),
        (lambda: _zip("..\\..\\escaped.png"), "leads outside"),
        (_gzip_with_a_changed_byte, "CRC check failed"),
        (lambda: _tar(link=True), "is a link"),
        (lambda: _zip("zeros", bytes(2**22)), "expands to more than 100 times"),
    ],
)
def test_a_bad_download_keeps_nothing_and_gives_the_manual_steps(site, home, monkeypatch, content, cause):
    monkeypatch.setattr(archives, "_ALWAYS_ALLOWED", 0)
    if data := content():
        Path("site/bad.zip").write_bytes(data)
    message = fetch(declare(pets_zip={f"{site}/bad.zip": None}), code=1).stderr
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


def declare_features(site, monkeypatch):
    """The dataset `pets` as two tables in a repository, whose other files are never asked for."""
    monkeypatch.setattr("udabench.datasets.dataset._GITHUB_FILES", site)
    (folder := Path("site/vet/pets/abc/tables")).mkdir(parents=True)
    for shift, domain in enumerate("ab"):
        (folder / f"{domain}.csv").write_text(f"x,y,label\n1.{shift},0.5,cat\n0.5,1.{shift},dog\n")
    body = f"""
        PETS = udabench.Dataset(
            "pets",
            (udabench.Domain("a", 2), udabench.Domain("b", 2)),
            terms="Be kind.",
            files=udabench.PinnedFolder("vet/pets", "abc", "tables").files(
                { {file.name: file_hash(file, "sha256") for file in sorted(folder.iterdir())} }
            ),
            features=udabench.PublishedFeatures("sizes", lambda at: {{d: at / f"{{d}}.csv" for d in "ab"}}),
        )

        @udabench.hookimpl
        def udabench_suites():
            return [udabench.Suite("pets", "pets", backbone="sizes")]
    """
    return folder, ("--plugin", write_plugin(body, "udabench_datasets", "PETS"))


def test_published_features_are_fetched_once_and_only_their_import_is_kept(site, server, home, monkeypatch):
    _, plugin = declare_features(site, monkeypatch)
    assert "Rows" in fetch(plugin).stdout
    assert "already here" in fetch(plugin).stderr
    assert server.offsets == {"vet/pets/abc/tables/a.csv": [0], "vet/pets/abc/tables/b.csv": [0]}
    assert sorted(file.name for file in kept(home)) == ["pets--a--sizes.h5", "pets--b--sizes.h5"]
    kept(home)[0].write_bytes(b"damaged")
    assert "--replace" in fetch(plugin, code=1).stderr
    fetch(plugin, "--replace", "--url", f"{site}/vet/pets/abc/tables")
    assert [run["accuracy"] for run in runs("1nn", "--suite", "pets", "--seeds", 1, *plugin)] == [100, 100]


@pytest.mark.parametrize("choice", [[], ["--backbone", "sizes"]])
def test_run_fetches_published_features_only_with_consent(site, home, monkeypatch, choice):
    _, plugin = declare_features(site, monkeypatch)
    command = ["run", "1nn", "--suite", "pets", "--seeds", 1, "--jobs", 1, *plugin]
    assert "--yes" in cli(*command, *choice, code=1).stderr
    assert "only: sizes" in cli(*command, "--backbone", "pixels", "--yes", code=1).stderr
    assert (
        "has no images" in cli("extract", "--dataset", "pets", "--backbone", "pixels", *plugin, code=1).stderr
    )
    assert not kept(home)
    table = cli(*command, *choice, "--yes").stdout
    assert "100.0" in table
    assert "imported" not in table


def test_a_terminal_is_asked_before_features_are_fetched(site, home, monkeypatch):
    _, (_, plugin) = declare_features(site, monkeypatch)
    answers = iter([False, True])
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("click.confirm", lambda *_, **__: next(answers))
    run = partial(udabench.run, "1nn", "pets", seeds=1, jobs=1, plugins=[plugin])
    with pytest.raises(udabench.UdabenchError, match="data add pets"):
        run()
    assert not kept(home)
    assert len(run().records) == 2


def test_features_that_are_not_the_published_ones_are_never_imported(site, home, monkeypatch):
    folder, plugin = declare_features(site, monkeypatch)
    (folder / "b.csv").write_text("x,y,label\n1,0,dog\n0,1,cat\n")
    assert "checksum" in fetch(plugin, code=1).stderr
    assert "is not the published file" in cli("data", "add", "pets", folder, *plugin, code=1).stderr
    assert "missing: b.csv" in cli("data", "add", "pets", folder / "a.csv", *plugin, code=1).stderr
    assert not list(home.rglob("*.h5"))


def test_a_copy_of_published_features_is_added_without_a_download(site, server, monkeypatch):
    folder, plugin = declare_features(site, monkeypatch)
    cli("data", "add", "pets", folder.parent, *plugin)
    assert "--replace" in cli("data", "add", "pets", folder, *plugin, code=1).stderr
    cli("data", "add", "pets", *folder.iterdir(), "--replace", *plugin)
    assert len(runs("1nn", "--suite", "pets", "--seeds", 1, *plugin)) == 2
    assert not server.offsets


def test_published_features_need_files():
    with pytest.raises(udabench.UsageError, match="need `files`"):
        udabench.Dataset("pets", features=udabench.PublishedFeatures("sizes", dict))


def test_a_malformed_address_is_an_error_and_no_traceback():
    assert "not a valid address" in cli("data", "fetch", "mine", "--url", "http://[bad", code=2).stderr
    with pytest.raises(downloads.DownloadFailed):  # as when a plugin declares it
        downloads.download("http://[bad", Path("file.zip"))
