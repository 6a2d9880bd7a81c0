"""Unpacking tar and zip files without trusting them, and without overwriting anything."""

from __future__ import annotations

import filecmp
import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO, Any, Literal, NamedTuple

from deployrt.cache.files import staging_folder
from deployrt.errors import DownloadError
from deployrt.log import logger

MAX_UNPACKED_BYTES = 8 << 30
MAX_MEMBERS = 200_000
MAX_PATH_DEPTH = 64
MAX_HEADER_BYTES = 1 << 20  # tarfile reads a long name or an extended header into memory.

_SUFFIXES = (".tgz", ".tar", ".tar.gz", ".tar.bz2", ".tar.xz", ".zip")
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError)


class _Refusal(Exception):
    """The archive holds something that we do not unpack."""


class _Member(NamedTuple):
    name: str
    kind: Literal["file", "folder", "other"]
    size: int
    open: Callable[[], Any]


def is_archive_name(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


@contextmanager
def unpacked(archive: Path, locked: Path, name: object = None) -> Iterator[Path]:
    """Unpack into a hidden folder, from which the caller moves what it wants.

    The folder lies beside ``locked``, whose ``exclusive`` lock the caller holds, so the next holder
    removes what a kill leaves. Errors call the archive ``name``, if that is given.
    """
    name = name or archive
    with staging_folder(locked) as folder:
        try:
            _extract(archive, folder)
        except _Refusal as refusal:
            raise DownloadError(f"{name} was not unpacked: {refusal}.") from None
        except (*_DAMAGE, OSError, RuntimeError) as error:
            if isinstance(error, OSError) and error.errno:
                raise DownloadError(f"Cannot unpack {name}: {error.strerror}.") from error
            detail = str(error).partition("\n")[0].rstrip(":")
            raise DownloadError(
                f"{name} is damaged, or is not a tar or zip file ({detail}). Fetch it again."
            ) from error
        yield folder


def innermost(folder: Path) -> Path:
    """Skip the folders that hold nothing but another folder."""
    entries = list(folder.iterdir())
    is_wrapper = len(entries) == 1 and entries[0].is_dir() and not entries[0].is_symlink()
    return innermost(entries[0]) if is_wrapper else folder


def move_in(source: Path, target: Path) -> None:
    """Give ``source`` its place with one rename or, where that is taken, add what is missing."""
    if not target.exists() and not target.is_symlink():
        source.rename(target)
    elif source.is_dir() and target.is_dir() and not target.is_symlink():
        for entry in sorted(source.iterdir()):
            move_in(entry, target / entry.name)
    elif not (target.is_file() and filecmp.cmp(source, target, shallow=False)):
        logger.warning("Kept your %s, which differs from the one in the archive", target)


def _extract(archive: Path, folder: Path) -> None:
    total = 0
    for count, member in enumerate(_members(archive), 1):
        total += max(member.size, 0)
        if total > MAX_UNPACKED_BYTES:
            raise _Refusal(f"it holds more than the limit of {MAX_UNPACKED_BYTES:,} bytes")
        if count > MAX_MEMBERS:
            raise _Refusal(f"it holds more than the limit of {MAX_MEMBERS:,} files")
        if member.kind == "other":
            raise _Refusal(f"{member.name!r} is a link or a device, not a plain file")
        parts = _safe_parts(member.name)
        if any(part in ("__MACOSX", ".DS_Store") or part.startswith("._") for part in parts):
            continue  # What macOS adds. "._model.pdmodel" would pass for a second model.
        path = folder.joinpath(*parts)
        (path if member.kind == "folder" else path.parent).mkdir(parents=True, exist_ok=True)
        if member.kind == "file":
            with member.open() as content, path.open("wb") as file:
                shutil.copyfileobj(content, file, 1 << 20)


def _safe_parts(name: str) -> tuple[str, ...]:
    path = PureWindowsPath(name)  # Knows both kinds of slash, and drives.
    if path.anchor or any(part == ".." or PureWindowsPath(part).drive for part in path.parts):
        raise _Refusal(f"{name!r} points outside its folder")
    if len(path.parts) > MAX_PATH_DEPTH:
        raise _Refusal(f"its folders nest deeper than the limit of {MAX_PATH_DEPTH}")
    return path.parts


def _members(archive: Path) -> Iterator[_Member]:
    with archive.open("rb") as file:
        is_zip = file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")
        file.seek(0)
        yield from _zip_members(file) if is_zip else _tar_members(file)


def _zip_members(file: IO[bytes]) -> Iterator[_Member]:
    with zipfile.ZipFile(file) as zipped:
        for info in zipped.infolist():
            is_link = stat.S_ISLNK(info.external_attr >> 16)
            yield _Member(
                info.filename,
                "other" if is_link else "folder" if info.is_dir() else "file",
                info.file_size,
                partial(zipped.open, info),
            )


class _BoundedHeader(tarfile.TarInfo):
    def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:
        # tarfile names this method as the one for subclasses to override.
        if not self.isreg() and self.size > MAX_HEADER_BYTES:
            raise _Refusal(f"a header is larger than the limit of {MAX_HEADER_BYTES:,} bytes")
        return super()._proc_member(tar)  # type: ignore[misc]


def _tar_members(file: IO[bytes]) -> Iterator[_Member]:
    with tarfile.open(fileobj=file, tarinfo=_BoundedHeader) as tar:
        for info in tar:
            yield _Member(
                info.name,
                "folder" if info.isdir() else "file" if info.isreg() else "other",
                info.size,
                partial(tar.extractfile, info),
            )
        # tarfile takes a cut or damaged header for the end, which is really zeros. Reading them
        # also makes gzip reach its checksum.
        assert tar.fileobj is not None
        ending = tar.fileobj.read(16 << 20)
        if not ending or ending.strip(b"\0"):
            raise tarfile.ReadError("it does not end as a tar file does")
