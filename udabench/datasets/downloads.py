"""Getting one file from one address, over a connection that may break."""

import json
import shutil
import time
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import requests
import urllib3
from rich import progress
from rich.console import Console

from udabench.console import say, warn
from udabench.home import digest

_TIMEOUT = 30  # seconds of silence
_PAUSES = (1, 3, 10)  # seconds before each retry
_CHUNK = 2**16  # bytes
_DRIVE_HOST = "drive.google.com"


class DownloadFailed(Exception):
    """This address did not give the file."""


class _Interrupted(DownloadFailed):
    """A failure that may pass."""


def download(url: str, file: Path) -> bool:
    """Download to `file`, which appears only when it is whole. Returns whether it came in several pieces.

    A failure leaves what has arrived in a folder beside the file, and the next call continues from there.
    """
    unfinished = file.with_name(f"{file.name}.{digest(url)[:8]}.part")
    unfinished.mkdir(parents=True, exist_ok=True)
    content = unfinished / "content"
    try:
        resumed = _transfer_with_retries(url, content)
        content.replace(file)
    finally:
        if not _received(content):
            shutil.rmtree(unfinished)
    return resumed


def _transfer_with_retries(url: str, content: Path) -> bool:
    """Give up after the last pause. An attempt that gets further than all before it starts them anew."""
    pauses = iter(_PAUSES)
    furthest = 0
    while True:
        try:
            return _transfer(url, content)
        except _Interrupted as error:
            if _received(content) > furthest:
                pauses = iter(_PAUSES)
                furthest = _received(content)
            if (pause := next(pauses, None)) is None:
                raise
            warn(f"The download broke off: {error}. Trying again in {pause} s.")
            time.sleep(pause)


def _transfer(url: str, content: Path) -> bool:
    """One attempt. Returns whether it continued an earlier one."""
    try:
        client = _from_drive if urlsplit(url).hostname == _DRIVE_HOST else _from_server
        return client(url, content)
    except requests.HTTPError as error:
        status = error.response.status_code if error.response is not None else 0
        may_pass = status >= 500 or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
        failure = _Interrupted if may_pass else DownloadFailed
        raise failure(f"the server answered with status {status}") from error
    except (requests.Timeout, urllib3.exceptions.ReadTimeoutError) as error:
        raise _Interrupted(f"the server was silent for {_TIMEOUT} s") from error
    except (requests.ConnectionError, urllib3.exceptions.HTTPError) as error:
        raise _Interrupted(f"the connection failed ({_root_cause(error)})") from error
    except (requests.RequestException, ValueError) as error:  # the latter for a malformed address
        raise DownloadFailed(str(error)) from error


def _from_server(url: str, content: Path) -> bool:
    version = content.with_name("version")
    if version.exists() and (offset := _received(content)):
        with _get(url, offset) as response:
            if _continues(response, offset, version.read_text(errors="replace")):
                say(f"Resuming after {offset:,} bytes.")
                _append(response, content)
                return True
            if response.status_code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                response.raise_for_status()
        say("The server does not continue the unfinished file, so it starts again.")
    with _get(url) as response:
        response.raise_for_status()
        content.write_bytes(b"")
        version.write_text(_version(response, response.headers.get("Content-Length")))
        _append(response, content)
    return False


def _get(url: str, offset: int = 0) -> requests.Response:
    headers = {"Accept-Encoding": "identity"}  # so that offsets count the bytes on disk
    if offset:
        headers["Range"] = f"bytes={offset}-"
    return requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT)


def _continues(response: requests.Response, offset: int, version: str) -> bool:
    """Whether the response is the whole rest of the file that was begun."""
    span, _, size = response.headers.get("Content-Range", "").partition("/")
    return (
        response.status_code == HTTPStatus.PARTIAL_CONTENT
        and size.isdecimal()
        and span == f"bytes {offset}-{int(size) - 1}"
        and _version(response, size) == version
    )


def _version(response: requests.Response, size: str | None) -> str:
    """What changes when the file on the server does."""
    return json.dumps([response.headers.get("ETag"), response.headers.get("Last-Modified"), size])


def _append(response: requests.Response, content: Path) -> None:
    columns = progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn()
    bar = progress.Progress(*columns, progress.TimeRemainingColumn(), console=Console(stderr=True))
    with bar, content.open("ab") as file:
        remaining = response.raw.length_remaining
        total = None if remaining is None else file.tell() + remaining
        task = bar.add_task("", total=total, completed=file.tell())
        for chunk in response.raw.stream(_CHUNK, decode_content=False):
            bar.advance(task, file.write(chunk))


def _from_drive(url: str, content: Path) -> bool:
    """Google Drive asks for a confirmation first, which gdown gives."""
    import gdown
    from gdown.exceptions import DownloadError, FileURLRetrievalError

    before = _received(content)
    try:
        gdown.download(url, str(content), use_cookies=False, resume=True, timeout=_TIMEOUT)
    except FileURLRetrievalError as error:
        raise DownloadFailed(str(error)) from error
    except DownloadError as error:
        if not error.__cause__ and _received(content) == before:
            # Drive refuses to continue, and gdown would ask it the same every time.
            for piece in content.parent.iterdir():
                piece.unlink()
        raise _Interrupted("Google Drive did not send the rest of the file") from error
    return before > 0


def _received(content: Path) -> int:
    """The bytes that have arrived. gdown lengthens the name of an unfinished file."""
    return sum(file.stat().st_size for file in content.parent.glob(f"{content.name}*"))


def _root_cause(error: BaseException) -> BaseException:
    """The clients wrap a short message, such as "Connection refused", in several long ones."""
    while type(error).__module__.startswith(("requests", "urllib3")) and error.__context__:
        error = error.__context__
    return error
