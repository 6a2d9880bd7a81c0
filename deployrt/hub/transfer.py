"""Fetching one file over HTTP: resumed, retried, checked, and only then given its name."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse, InvalidURL
from pathlib import Path
from string import punctuation
from typing import Literal
from urllib.error import HTTPError, URLError
from urllib.parse import quote
from urllib.request import Request, urlopen

import msgspec
from tqdm import tqdm

from deployrt import __version__
from deployrt.cache.files import sole_writer
from deployrt.errors import DownloadError
from deployrt.log import logger

MAX_DOWNLOAD_BYTES = 16 << 30
MAX_FRUITLESS_TRIES = 3  # In a row. A try that gets further than any before it is not counted.
TIMEOUT_SECONDS = 30.0
RETRY_PAUSE_SECONDS = 1.0

_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


class _PassingFailure(Exception):
    """Another try may succeed."""


class _Record(msgspec.Struct):
    version: Literal[1]
    url: str  # A digest, because an address may hold a token.
    validator: str
    total: int


def partial_files(target: Path) -> tuple[Path, Path]:
    """Where an unfinished download of ``target`` keeps its bytes, and its record."""
    return target.with_name(f".{target.name}.part"), target.with_name(f".{target.name}.part.json")


class _Partial:
    """The start of a download, and a record of which version of which file it is the start of."""

    def __init__(self, url: str, target: Path) -> None:
        self.data, self._record = partial_files(target)
        self._url = hashlib.sha256(url.encode()).hexdigest()

    def begin(self, validator: str | None, total: int | None) -> None:
        self.discard()
        if validator and total:
            self._record.write_bytes(msgspec.json.encode(_Record(1, self._url, validator, total)))

    def resume_point(self) -> tuple[int, str, int]:
        """The bytes held, the server's validator and the full size. Zero held means start anew."""
        with suppress(OSError, ValueError, msgspec.DecodeError):
            record = msgspec.json.decode(self._record.read_bytes(), type=_Record)
            held = self.data.stat().st_size
            if record.url == self._url and held < record.total:
                return held, record.validator, record.total
        return 0, "", 0

    def discard(self) -> None:
        self._record.unlink(missing_ok=True)
        self.data.unlink(missing_ok=True)


@contextmanager
def exclusive(target: Path) -> Iterator[None]:
    """Let one thread or process at a time make ``target``."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with sole_writer(target, required=True):  # Two downloads would append to one file.
            yield
    except OSError as error:
        raise DownloadError(f"Cannot write {target}: {error.strerror or error}.") from error


@contextmanager
def fetched(
    url: str, target: Path, md5sum: str | None = None, show_progress: bool = False
) -> Iterator[Path]:
    """Download ``url`` to a hidden file, which is removed unless the block puts it in its place.

    It lies beside ``target``, whose ``exclusive`` lock the caller holds.
    """
    if not url.lower().startswith(("http://", "https://")):
        raise DownloadError(f"Cannot download {url}: it is not an http or https address.")
    logger.info("Downloading %s", url)
    partial = _Partial(url, target)
    furthest, fruitless = partial.resume_point()[0], 0
    while True:
        try:
            _transfer(url, partial, target.name, show_progress)
            if md5sum and (found := md5_of(partial.data)) != md5sum.lower():
                partial.discard()
                raise _PassingFailure(f"its MD5 checksum is {found}, not {md5sum}")
            break
        except _PassingFailure as failure:
            held = partial.resume_point()[0]
            furthest, fruitless = (held, 0) if held > furthest else (furthest, fruitless + 1)
            if not held:
                partial.discard()
            if fruitless == MAX_FRUITLESS_TRIES:
                raise DownloadError(f"Cannot download {url}: {failure}.") from failure
            logger.info("Trying again: %s", failure)
            time.sleep(RETRY_PAUSE_SECONDS * fruitless)
    try:
        yield partial.data
    finally:
        partial.discard()


def md5_of(path: Path) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _transfer(url: str, partial: _Partial, label: str, show_progress: bool) -> None:
    total: int | None
    held, validator, total = partial.resume_point()
    headers = {"Range": f"bytes={held}-", "If-Range": validator} if held else {}
    with _open(url, headers, partial) as response:
        if response.status != HTTPStatus.PARTIAL_CONTENT:
            held, total = 0, response.length
            _check_size(url, total or 0, partial)
            partial.begin(_validator(response), total)
        elif (
            # Some servers honour Range but not If-Range, so their word is not enough.
            response.headers["Content-Range"] != f"bytes {held}-{total - 1}/{total}"
            or _validator(response) != validator
        ):
            partial.discard()
            raise _PassingFailure("the file changed on the server")
        bar = tqdm(
            desc=label,
            total=total,
            initial=held,
            unit="B",
            unit_scale=True,
            disable=not show_progress,
        )
        with bar, partial.data.open("ab") as file:
            while block := _read(response):
                held += len(block)
                _check_size(url, held, partial)
                file.write(block)
                bar.update(len(block))
    if total is not None and held != total:
        raise _PassingFailure(f"the server sent {held} of {total} bytes")


def _open(url: str, headers: dict[str, str], partial: _Partial) -> HTTPResponse:
    headers = {"User-Agent": f"deployrt/{__version__}", **headers}
    try:
        request = Request(quote(url, safe=punctuation), headers=headers)
        return urlopen(request, timeout=TIMEOUT_SECONDS)
    except HTTPError as error:
        error.close()
        answer = f"the server answered {error.code} {error.reason}"
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            partial.discard()
        elif error.code not in _PASSING_STATUSES:
            raise DownloadError(f"Cannot download {url}: {answer}.") from error
        raise _PassingFailure(answer) from error
    except (InvalidURL, ValueError) as error:
        raise DownloadError(f"Cannot download {url}: {error}.") from error
    except (OSError, HTTPException) as error:
        raise _PassingFailure(error.reason if isinstance(error, URLError) else error) from error


def _read(response: HTTPResponse) -> bytes:
    try:
        return response.read1(1 << 20)
    except (OSError, HTTPException) as error:
        raise _PassingFailure(f"the connection broke ({error})") from error


def _validator(response: HTTPResponse) -> str | None:
    """What tells this version of the file from the next. A weak ETag does not."""
    tag = response.headers["ETag"]
    return tag if tag and not tag.startswith("W/") else response.headers["Last-Modified"]


def _check_size(url: str, size: int, partial: _Partial) -> None:
    if size > MAX_DOWNLOAD_BYTES:
        partial.discard()
        raise DownloadError(f"{url} is larger than the limit of {MAX_DOWNLOAD_BYTES:,} bytes.")
