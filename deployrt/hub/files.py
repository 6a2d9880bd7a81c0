"""FastDeploy's functions for downloading any file."""

from __future__ import annotations

import os
from pathlib import Path
from urllib.parse import unquote

from deployrt.cache.files import put_in_place
from deployrt.errors import DownloadError, OptionError
from deployrt.hub.archive import is_archive_name, move_in, unpacked
from deployrt.hub.transfer import exclusive, fetched, md5_of


def download(
    url: str,
    path: str | os.PathLike[str],
    rename: str | None = None,
    md5sum: str | None = None,
    show_progress: bool = False,
) -> str:
    """Save ``url`` in the folder ``path`` and return the file's path.

    A file that is already there is reused, unless it fails ``md5sum``.
    """
    target = os.path.join(path, rename or _file_name(url))
    if not _is_there(Path(target), md5sum):
        with exclusive(Path(target)):
            if not _is_there(Path(target), md5sum):
                with fetched(url, Path(target), md5sum, show_progress) as file:
                    put_in_place(file, Path(target))
    return target


def download_and_decompress(
    url: str, path: str | os.PathLike[str] = ".", rename: str | None = None
) -> None:
    """Download into ``path`` and, if the file is an archive, unpack it there.

    Files that are already there are never replaced.
    """
    folder, name = Path(path), rename or _file_name(url)
    is_new = not (folder / name).exists()
    archive = Path(download(url, path, name, show_progress=True))
    if not is_archive_name(name) and not is_archive_name(_url_path(url)):
        return
    with exclusive(archive):
        try:
            with unpacked(archive, archive) as content:
                for entry in sorted(content.iterdir()):
                    move_in(entry, folder / entry.name)
        except DownloadError as error:
            if is_new:  # Or every later run would reuse it.
                archive.unlink(missing_ok=True)
            raise DownloadError(f"{error} Its address is {url}.") from error


def _is_there(target: Path, md5sum: str | None) -> bool:
    return target.is_file() and (not md5sum or md5_of(target) == md5sum.lower())


def _url_path(url: str) -> str:
    return unquote(url.partition("#")[0].partition("?")[0]).replace("\\", "/")


def _file_name(url: str) -> str:
    name = _url_path(url).rpartition("/")[2]
    if name in ("", ".", "..") or not name.isprintable():
        raise OptionError(f"{url} does not end in a file name. Give one as rename.")
    return name
