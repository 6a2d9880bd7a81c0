"""From the user's words to input files, and from those to names for their annotated copies."""

from __future__ import annotations

import glob
import os
import re
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

from deployrt.errors import InputError
from deployrt.log import logger
from deployrt.media.addresses import without_password
from deployrt.media.marks import RECORD_NAME, digest_of, is_marked, original_stem, source_digest

IMAGE_SUFFIXES = {
    *(".avif", ".bmp", ".gif", ".heic", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"),
    *(".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
}
VIDEO_SUFFIXES = {
    *(".3gp", ".avi", ".flv", ".h264", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"),
    *(".mts", ".ogv", ".ts", ".webm", ".wmv"),
}
MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES

_LONGEST_STEM = 200  # Bytes. File systems allow 255 for the whole name.

FileId = tuple[int, int]


class Source(NamedTuple):
    path: Path
    relative: Path  # To the folder that the user named.

    @property
    def is_video(self) -> bool:
        return self.relative.suffix.lower() in VIDEO_SUFFIXES


def find_sources(
    words: Sequence[str | os.PathLike[str]], output: Path | None = None
) -> tuple[list[Source], list[InputError]]:
    """The files that ``words`` name, each once, and what was wrong with the other words.

    Folders and patterns leave out the annotated copies of earlier runs. ``output`` is where this
    run puts its own.
    """
    sources: list[Source] = []
    named: set[Path] = set()
    problems: list[InputError] = []
    for given in words:
        word = os.fspath(given)
        if names_several(word):
            found = list(_search(word, problems))
            if not found:
                shown = without_password(word)
                problems.append(InputError(f"No image or video was found in {shown}"))
            sources += found
        elif os.path.lexists(word):
            sources.append(Source(Path(word), Path(Path(word).name)))
            named.add(Path(word))
        else:
            hint = " A stream's address starts with rtsp:// or http://." if ":/" in word else ""
            problems.append(InputError(f"{without_password(word)} does not exist.{hint}"))
    kept = _each_once(_without_copies(sources, named, output))
    if sources and not kept:
        problems.append(InputError(f"No image or video was found but the copies in {output}"))
    return kept, list({str(problem): problem for problem in problems}.values())


def names_several(word: str) -> bool:
    """Whether it is a folder or a pattern."""
    return os.path.isdir(word) or bool(re.search(r"[*?[]", word) and not os.path.lexists(word))


def file_ids(paths: Iterable[Path]) -> set[FileId]:
    """What identifies these files under any name: through links, and in any letter case."""
    statuses = (path.stat() for path in paths if os.path.exists(path))
    return {(status.st_dev, status.st_ino) for status in statuses}


def name_copies(sources: Sequence[Source], output: Path, inputs: set[FileId]) -> dict[Path, Path]:
    """A path in ``output`` for each source's annotated copy. It is never an input's, nor that of
    another source's copy, whichever run made it."""
    copies: dict[Path, Path] = {}
    numbers: dict[str, Iterator[int]] = {}
    passed: dict[tuple[str, str], Path] = {}  # Earlier copies, by their name and their source.
    renamed, unknown = [], []
    for source in sources:
        is_png = source.relative.suffix.lower() == ".png"
        suffix = ".mp4" if source.is_video else ".png" if is_png else ".jpg"
        stem = source.relative.stem
        while len(os.fsencode(stem)) > _LONGEST_STEM:
            stem = stem[:-1]
        start = output / source.relative.parent / f"{stem}_annotated"
        name, is_displaced = f"{start}{suffix}".casefold(), False
        copy = passed.pop((name, digest_of(source.path)), None) if name in numbers else None
        while copy is None:
            number = next(numbers.setdefault(name, count(1)))
            path = Path(f"{start}{f'_{number}' if number > 1 else ''}{suffix}")
            if not (ids := file_ids([path])):
                copy = path
                renamed += [f"{path} for {source.path}"] * is_displaced
            elif not ids & inputs:
                if (owner := source_digest(path)) in (None, digest_of(source.path)):
                    copy = path
                    unknown += [path] * (owner is None)
                else:
                    passed[name, owner], is_displaced = path, True
        copies[source.path.absolute()] = copy
    if renamed:
        logger.warning(
            "%d copies get a number, since another file's copy has their name, such as %s",
            *(len(renamed), renamed[0]),
        )
    if unknown:
        logger.warning(
            "Replacing %d file(s) that do not say what they are a copy of, such as %s",
            *(len(unknown), unknown[0]),
        )
    return copies


def _search(word: str, problems: list[InputError]) -> Iterator[Source]:
    if os.path.isdir(word):
        root, matches = Path(word), [Path(word)]
    else:
        root = Path(os.path.dirname(re.split(r"[*?[]", word)[0]))
        matches = sorted(map(Path, glob.glob(word, recursive=True)))
    others, ours = Counter[str](), []

    @cache
    def is_ours(folder: Path) -> bool:
        below = folder not in (root, folder.parent)
        return below and (os.path.exists(folder / RECORD_NAME) or is_ours(folder.parent))

    for match in matches:
        for path in _walk(match, problems) if match.is_dir() else [match]:
            if is_ours(path.parent):
                ours.append(path)
            elif path.suffix.lower() not in MEDIA_SUFFIXES:
                others[path.suffix.lower() or "none"] += 1
            elif not os.path.isfile(path) and os.path.exists(path):
                problems.append(InputError(f"{path} is a pipe, socket or device, not a file."))
            else:
                inside = (part for part in path.relative_to(root).parts if part != "..")
                yield Source(path, Path(*inside))
    if ours:
        logger.info("Leaving out %d saved labels and crops, such as %s", len(ours), ours[0])
    if others:
        kinds = ", ".join(f"{number} {suffix}" for suffix, number in others.most_common(5))
        logger.info(
            "Passed over %d file(s) in %s for their suffix: %s%s",
            *(others.total(), word, kinds, ", ..." * (len(others) > 5)),
        )


def _walk(folder: Path, problems: list[InputError]) -> Iterator[Path]:
    def report(error: OSError) -> None:
        problems.append(InputError(f"Cannot list {error.filename}: {error.strerror}"))

    seen: set[FileId] = set()
    for parent, folders, files in os.walk(folder, onerror=report, followlinks=True):
        identity = file_ids([Path(parent)])
        if identity <= seen:  # A link has led back here.
            folders.clear()
            continue
        seen |= identity
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))


def _each_once(sources: Sequence[Source]) -> list[Source]:
    """One source for each name in a folder, and none for a link to another source.

    Several links to a file that is not itself a source, or hard links, are what the user put
    there. They all count, with a warning.
    """
    entries: dict[object, tuple[Source, FileId | None, bool]] = {}
    folder_id = cache(lambda name: tuple(file_ids([Path(name)])))
    for source in sources:
        path = source.path
        key: object = path
        file, is_link = None, False
        with suppress(OSError):  # Reading it will say what is wrong.
            own = path.lstat()
            is_link = stat.S_ISLNK(own.st_mode)
            key = (folder_id(os.path.dirname(path)), own.st_ino, path.name.casefold())
            status = path.stat() if is_link else own
            file = (status.st_dev, status.st_ino) if status.st_ino else None
        entries.setdefault(key, (source, file, is_link))
    present = {file for _, file, is_link in entries.values() if file and not is_link}
    first: dict[FileId, Path] = {}
    kept, repeats = [], []
    for source, file, is_link in entries.values():
        if not (is_link and file in present):
            kept.append(source)
            if file and first.setdefault(file, source.path) != source.path:
                repeats.append(f"{source.path} and {first[file]}")
    if repeats:
        logger.warning(
            "%d input(s) are links to the same file as another, and count again, such as %s",
            *(len(repeats), repeats[0]),
        )
    return kept


def _without_copies(sources: list[Source], named: set[Path], output: Path | None) -> list[Source]:
    """Copies that the user names, or that are all there is, stay, with a warning."""
    paths = [source.path for source in sources]
    alike = {path for path in paths if original_stem(path) is not None}
    if not alike:
        return sources
    copies = set(filter(is_marked, alike))
    home = output and output.resolve()
    at_home = {path for path in paths if home and home in path.resolve().parents}
    if at_home <= alike:  # A folder of nothing else, where the first release left no mark.
        copies |= at_home
    left_out = (copies & at_home if copies == set(paths) else copies) - named
    if left_out:
        logger.info("Leaving out %d annotated copies, such as %s", len(left_out), min(left_out))
    stems = {path.stem for path in paths}
    counted = (copies | {path for path in alike if original_stem(path) in stems}) - left_out
    if counted:
        logger.warning(
            "%d input(s) seem to be annotated copies, and are counted, such as %s",
            *(len(counted), min(counted)),
        )
    return [source for source in sources if source.path not in left_out]
