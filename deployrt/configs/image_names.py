"""Pairing the file names in annotations with files, where a labelling tool kept its own folders."""

from __future__ import annotations

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

from deployrt.errors import InputError
from deployrt.log import warn_once

Parts = tuple[str, ...]


def composed(text: str) -> str:
    """One form for an accent, which macOS often stores as a character of its own."""
    return unicodedata.normalize("NFC", text)


def find_files(names: Sequence[str], folder: Path, listed_in: Path) -> list[Path]:
    """Each name's file: as it is written, or else the one in ``folder`` that ends most like it."""
    paths = [folder / name for name in names]
    lost = [place for place, path in enumerate(paths) if not os.path.isfile(path)]
    if not lost:
        return paths
    files = [Path(parent, name) for parent, _, found in os.walk(folder) for name in found]
    endings = _Endings([_parts(file.as_posix())] for file in files)
    missing = []
    for place in lost:
        matches = endings.best(_spellings(names[place]))
        if len(matches) > 1:
            first, second = (files[match] for match in matches[:2])
            raise InputError(f"{names[place]} in {listed_in} could be {first} or {second}.")
        if matches:
            paths[place] = files[matches[0]]
        else:
            missing.append(paths[place])
    if missing:
        raise InputError(
            f"{len(missing)} of the {len(paths)} images in {listed_in} are missing, such as "
            f"{missing[0]}. Give the folder that holds them."
        )
    owners: dict[Path, str] = {}
    for name, path in zip(names, paths, strict=True):
        if owners.setdefault(path, name) != name:
            raise InputError(
                f"{owners[path]} and {name} in {listed_in} would both be the file {path}. "
                "Give the folder that its file names are relative to."
            )
    # With train/1.jpg taken for val/1.jpg, the score would be wrong and nothing else would show it.
    if guesses := [place for place in lost if paths[place].parent != folder]:
        warn_once(
            f"{len(guesses)} images are not where {listed_in} says, and were found by name, such "
            f"as {paths[guesses[0]]} for {names[guesses[0]]}. Check that they are the right ones."
        )
    return paths


def find_names(paths: Sequence[Path], names: Sequence[str], listed_in: Path) -> list[int]:
    """Each file's place among the names."""
    endings = _Endings(map(_spellings, names))
    places = []
    for path in paths:
        matches = endings.best([_parts(path.absolute().as_posix())])
        if not matches:
            raise InputError(f"{path} is not among the images in {listed_in}")
        if len({names[match] for match in matches}) > 1:
            first, second = (names[match] for match in matches[:2])
            raise InputError(f"{path} could be {first} or {second} in {listed_in}")
        places.append(matches[-1])
    if len(set(places)) < len(places):
        raise InputError(f"Several of the files have the name of one image in {listed_in}")
    return places


class _Endings:
    """Finds the paths that share the most last parts with another."""

    def __init__(self, spellings: Iterable[Sequence[Parts]]) -> None:
        self._whole: dict[Parts, list[int]] = defaultdict(list)
        self._ends: dict[Parts, list[int]] = defaultdict(list)
        for place, forms in enumerate(spellings):
            for parts in forms:
                self._whole[parts].append(place)
            for ending in {parts[start:] for parts in forms for start in range(len(parts))}:
                self._ends[ending].append(place)

    def best(self, forms: Sequence[Parts]) -> list[int]:
        for parts in forms:
            for start in range(len(parts)):
                if found := self._whole.get(parts[start:]) or self._ends.get(parts[start:]):
                    return found
        return []


def _spellings(name: str) -> list[Parts]:
    """A name as a path, and as the address that Label Studio writes for a file in storage."""
    address = re.sub(r"^.*/local-files/?\?d=", "", name).partition("?")[0]
    return list(dict.fromkeys([_parts(name), _parts(unquote(address).replace("\\", "/"))]))


def _parts(path: str) -> Parts:
    return tuple(part for part in composed(path).split("/") if part not in ("", ".", ".."))
