"""From the user's words to input files, and from those to names for their annotated copies."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from deployrt.errors import InputError
from deployrt.log import logger

IMAGE_SUFFIXES = {
    *(".avif", ".bmp", ".gif", ".heic", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"),
    *(".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
}
VIDEO_SUFFIXES = {
    *(".3gp", ".avi", ".flv", ".h264", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"),
    *(".mts", ".ogv", ".ts", ".webm", ".wmv"),
}

_ANNOTATED = re.compile(r".*_annotated(_\d+)?", re.DOTALL)
_LONGEST_STEM = 200  # Bytes. File systems allow 255 for the whole name.

FileId = tuple[int, int]


class Source(NamedTuple):
    path: Path
    relative: Path  # To the folder that the user named.

    @property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in VIDEO_SUFFIXES


def find_sources(
    words: Sequence[str], output: Path | None = None
) -> tuple[list[Source], list[InputError]]:
    """The files that ``words`` name, each once, and what was wrong with the other words.

    Folders and patterns leave out the annotated copies that earlier runs put in ``output``.
    """
    sources: dict[str, Source] = {}
    problems: list[InputError] = []
    for word in words:
        if os.path.isdir(word) or (not os.path.lexists(word) and re.search(r"[*?[]", word)):
            found = _without_copies(list(_search(word, problems)), output)
            if not found:
                problems.append(InputError(f"No image or video was found in {word}"))
        elif os.path.lexists(word):
            found = [Source(Path(word), Path(Path(word).name))]
        else:
            found = []
            hint = " Only local files are read." if "://" in word else ""
            problems.append(InputError(f"{word} does not exist.{hint}"))
        for source in found:
            sources.setdefault(os.path.abspath(source.path), source)
    return list(sources.values()), problems


def file_ids(paths: Iterable[Path]) -> set[FileId]:
    """What identifies these files under any name: through links, and in any letter case."""
    statuses = (path.stat() for path in paths if os.path.exists(path))
    return {(status.st_dev, status.st_ino) for status in statuses}


def name_copies(sources: Sequence[Source], output: Path, inputs: set[FileId]) -> dict[Path, Path]:
    """A path in ``output`` for each source's annotated copy: its own, and never an input's."""
    copies: dict[Path, Path] = {}
    numbers: dict[str, Iterator[int]] = {}
    for source in sources:
        is_png = source.path.suffix.lower() == ".png"
        suffix = ".mp4" if source.is_video else ".png" if is_png else ".jpg"
        stem = source.relative.stem
        while len(os.fsencode(stem)) > _LONGEST_STEM:
            stem = stem[:-1]
        start = output / source.relative.parent / f"{stem}_annotated"
        for number in numbers.setdefault(f"{start}{suffix}".casefold(), count(1)):
            copy = Path(f"{start}{f'_{number}' if number > 1 else ''}{suffix}")
            if not file_ids([copy]) & inputs:
                break
        copies[source.path.absolute()] = copy
    return copies


def _search(word: str, problems: list[InputError]) -> Iterator[Source]:
    if os.path.isdir(word):
        root, matches = Path(word), [Path(word)]
    else:
        root = Path(os.path.dirname(re.split(r"[*?[]", word)[0]))
        matches = sorted(map(Path, glob.glob(word, recursive=True)))
    for match in matches:
        for path in _walk(match, problems) if match.is_dir() else [match]:
            if path.suffix.lower() in IMAGE_SUFFIXES or path.suffix.lower() in VIDEO_SUFFIXES:
                inside = (part for part in path.relative_to(root).parts if part != "..")
                yield Source(path, Path(*inside))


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


def _without_copies(sources: list[Source], output: Path | None) -> list[Source]:
    if output is None:
        return sources
    home = output.resolve()
    kept = [
        source
        for source in sources
        if not (_ANNOTATED.fullmatch(source.path.stem) and home in source.path.resolve().parents)
    ]
    if len(kept) < len(sources):
        logger.info("Leaving out %d annotated copies in %s", len(sources) - len(kept), output)
    return kept
